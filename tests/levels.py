"""A user's project in which every score is known: an agent that plays `level` gets five times that."""

import contextlib
import io
import multiprocessing
import os
import sys
from typing import NamedTuple

import ofenet_exp.commands.launch_sweep  # once, and not in each command's process
import ofenet_exp.report.publish
from ofenet_exp.cli import main
from ofenet_exp.report.findings import analyse

FILES = {
    "meter.py": """
import gymnasium as gym
import numpy as np


class Meter(gym.Env):
    observation_space = action_space = gym.spaces.Box(-1, 1, (1,))

    def __init__(self, luck=0.0, goal=None):
        self.luck, self.goal = luck, goal

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.draw = self.np_random.uniform(-1, 1)
        return np.float32([self.draw]), {}

    def step(self, action):
        info = {"is_success": True} if self.goal is not None and action[0] + self.draw > self.goal else {}
        return np.float32([self.draw]), float(action[0]) + self.luck * self.draw, False, False, info


gym.register("Meter-v0", Meter, max_episode_steps=5)
gym.register("Unending-v0", Meter)
""",
    "steady.py": """
import torch

from ofenet_exp.interfaces import Agent, Policy


class Dial(Policy):
    def __init__(self, extractor):
        super().__init__(extractor)
        self.level = torch.nn.Parameter(torch.zeros(1))

    def forward(self, obs):
        return self.level.expand(len(obs), 1).clamp(-1, 1)


class Steady(Agent):
    def __init__(self, setup, extractor, *, level: float = 0.0, drift: float = 0.0, breaks_above: float = 9):
        super().__init__()
        self.policy, self.drift, self.breaks, self.age = Dial(extractor), drift, level > breaks_above, 0
        self.policy.level.data.fill_(level)

    def act_on_device(self, obs):
        return self.policy(obs)

    def observe(self, transition):
        pass

    def update_extractor(self):
        return {}

    def update(self):
        self.age += 1
        self.policy.level.data += self.drift
        return {"loss/critic": float("nan") if self.breaks and self.age > 30 else 0.0}
""",
    "idea.py": """
from steady import Steady


class Idea(Steady):
    def __init__(self, setup, extractor):
        super().__init__(setup, extractor, level=0.2)
""",
    "conf/agent/steady.yaml": "_target_: steady.Steady\n",
    "conf/agent/idea.yaml": "_target_: idea.Idea\n",
    "conf/env/meter.yaml": """
id: meter:Meter-v0
isolation: none
preset: {steps: 20, random_steps: 0, eval_every: 10, extractor: dummy}
""",
}
LAUNCH = "launch -m env=meter device=cpu train.eval_episodes=1 wandb.mode=disabled"


class Result(NamedTuple):
    status: int
    text: str


def _command(folder, arguments, answer):
    os.chdir(folder)
    sys.path.append(str(folder / "elsewhere"))
    ofenet_exp.report.publish.write_report = lambda paths: paths[0]  # figures take longer than all else
    with contextlib.redirect_stdout(text := io.StringIO()), contextlib.redirect_stderr(text):
        status = main(arguments)
    answer.send((status, " ".join(text.getvalue().split())))


class Project:
    """Each command has a forked process, which imports the project's modules afresh."""

    def __init__(self, folder):
        self.folder = folder
        for name, text in FILES.items():
            self.write(name, text)

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))

    def ofenet(self, words, status=0):
        context = multiprocessing.get_context("fork")
        question, answer = context.Pipe(duplex=False)
        process = context.Process(target=_command, args=(self.folder, words.split(), answer))
        process.start()
        answer.close()
        result = Result(*question.recv())
        process.join()
        assert result.status == status, result.text
        return result.text

    def launch(self, words, status=0):
        return self.ofenet(f"{LAUNCH} launcher._target_=searching.Here {words}", status)

    def sweep(self, name="default"):
        return self.folder / "multirun" / name

    def scores(self, *names, **options):
        return sorted(reported(*map(self.sweep, names or ["default"]), **options).values())


def reported(*sweeps, **options):
    """Each method's scores."""
    cells = analyse(list(sweeps), **options).comparison.cells
    return {method: cell.scores.round(4).tolist() for (method, _), cell in cells.items()}
