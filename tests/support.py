"""Ways to launch and inspect runs, in this process (quick) or as a user would."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import torch

from ofenet_exp.config.source import ConfigSource
from ofenet_exp.runs.checkpoints import Checkpoints
from ofenet_exp.runs.metrics import read_metrics
from ofenet_exp.sweep.launch import prepare
from ofenet_exp.sweep.relaunch import prepare_again
from ofenet_exp.training.session import train

CHECKOUT = Path(__file__).parents[1]
# Launches start here, so that `toy_envs` and `toy_parts` are modules in the user's folder.
TESTS = CHECKOUT / "tests"
TINY = [
    "device=cpu",
    "train.steps=60",
    "train.random_steps=20",
    "train.eval_every=30",
    "train.eval_episodes=1",
    "train.log_every=10",
    "train.checkpoint_every=25",
    "agent.hidden=[8,8]",
    "agent.batch_size=8",
    "agent.n_critics=3",
    "agent.utd=2",
    "extractor.layers=2",
    "extractor.units=4",
    "extractor.batch_size=8",
    "extractor.pretrain_steps=30",
    "env.kwargs.max_episode_steps=17",
]


TEAMS = ("mappo", "maac")
_ON_POLICY = ["agent.rollout_steps=7", "env.num_envs=2"]
_Q_LEARNING = ["agent.batch_size=8", "agent.train_every=2", "agent.target_every=9", "agent.epsilon_steps=40"]
# Sizes at which each agent learns several times within a tiny run.
_TINY_AGENTS = {
    **{agent: ["agent.batch_size=8", "agent.utd=2"] for agent in ("redq", "sac", "droq", "rlpd")},
    **{agent: ["agent.batch_size=8"] for agent in ("td3", "ddpg")},
    "hiro": ["agent.batch_size=8", "agent.horizon=4", "agent.worker_every=1", "agent.subgoal=[0,1]"],
    "crossq": ["agent.batch_size=8", "agent.critic_hidden=[8]"],
    **dict.fromkeys(
        ("xqc", "simba_v2", "flashsac", "narrow_flashsac"), ("agent.batch_size=8", "agent.critic_hidden=[8]")
    ),
    "td7": ["agent.batch_size=8", "agent.target_every=9"],
    "sql": ["agent.batch_size=8", "agent.target_every=9"],
    **{agent: [*_ON_POLICY, "agent.batch_size=8", "agent.epochs=2"] for agent in ("ppo", "trpo")},
    **dict.fromkeys(("a2c", "a3c"), _ON_POLICY),
    "imel": [*_ON_POLICY, "agent.memory_size=21", "agent.context_points=8", "agent.critic_hidden=[8]"],
    **{agent: [*_ON_POLICY, "agent.batch_size=16", "agent.epochs=2"] for agent in TEAMS},
    **dict.fromkeys(("dqn", "c51", "qrdqn", "rainbow"), _Q_LEARNING),
}


def tiny(agent, extractor):
    """Without keys of other choices, which cost a launch the time to read those choices."""
    foreign = ("agent.",) if extractor == "ofenet" else ("agent.", "extractor.")
    sizes = [text for text in TINY if not text.startswith(foreign)]
    sizes += ["extractor.width=4", "extractor.batch_size=8", "extractor.fixed_for=9"] * (extractor == "sale")
    return [*sizes, f"agent={agent}", f"extractor={extractor}", "agent.hidden=[8,8]", *_TINY_AGENTS[agent]]


def task(discrete, extractor):
    if discrete:
        return ["env=catch" if extractor == "cnn" else "env=cartpole"]
    return (
        ["env=gym", "env.id=toy_envs:Painted-v0", "env.isolation=none"]
        if extractor == "cnn"
        else ["env=pendulum"]
    )


def team_task(extractor):
    pictures = ["env.kwargs.pictures=true"] * (extractor == "cnn")
    return ["env=pettingzoo", "env.id=harbour", "env.isolation=none", *pictures]


def plan(root, *overrides, source=None):
    return prepare(source or ConfigSource(), [f"root={root}", *overrides])[0]


def train_here(root, *overrides, stop_after=None, sizes=TINY):
    """Train one tiny run in this process. `stop_after` interrupts it at that many stopping places."""
    (planned,) = plan(root, *sizes, *overrides).runs
    calls = 0

    def stop_reason():
        nonlocal calls
        calls += 1
        return "asked to stop" if stop_after is not None and calls > stop_after else None

    return train_planned(planned, stop_reason)


def write_examples(page, folder):
    """Each block of the page that starts with its file's name."""
    for block in re.findall(
        r"```(?:python|yaml)\n(.*?)```", (CHECKOUT / "docs" / page).read_text(), re.DOTALL
    ):
        path = folder / block.partition("\n")[0].removeprefix("# ")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(block)


def train_planned(planned, stop_reason=lambda: None):
    planned.set_aside_if_restarted()
    with planned.run.lock():
        planned.enqueue()
        train(planned.run, stop_reason, print)
    return planned.run


def launch_command(root, *overrides):
    return [sys.executable, str(CHECKOUT / "launch.py"), "-m", f"root={root}", *overrides]


def launch(root, *overrides, **options):
    options = {"cwd": TESTS, "capture_output": True, "text": True, "timeout": 600, **options}
    return subprocess.run(launch_command(root, *overrides), **options)


def start(root, *overrides, **options):
    """A launcher in a process group of its own, as a shell would start it."""
    options = {"cwd": TESTS, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, **options}
    return subprocess.Popen(launch_command(root, *overrides), start_new_session=True, **options)


def ofenet(*arguments, **options):
    options = {"cwd": TESTS, "capture_output": True, "text": True, "timeout": 600, **options}
    return subprocess.run([sys.executable, "-m", "ofenet_exp.cli", *map(str, arguments)], **options)


def wait_for(condition, seconds=180, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(pause)
    return result


def statuses(root):
    return [json.loads(path.read_text()) for path in sorted(Path(root).glob("*/*/seed*/status.json"))]


def untimed_metrics(run, without=()):
    """`without` has the beginnings of other names to leave out."""
    return [
        {k: v for k, v in row.items() if not k.startswith(("time/", *without))}
        for row in read_metrics(run.metrics_path)
    ]


def weights(run):
    return Checkpoints(run, print).load()["trainer"]["agent"]["weights"]


def assert_same_run(run, twin):
    assert run.status()["state"] == twin.status()["state"] == "finished"
    assert untimed_metrics(run) == untimed_metrics(twin) != []
    torch.testing.assert_close(weights(run), weights(twin), rtol=0, atol=0)
    assert run.policy_path.read_bytes() == twin.policy_path.read_bytes()


def relaunched(run, *words):
    (planned,) = prepare_again(ConfigSource(), run.path, words)[0].runs
    assert planned.run == run
    return planned


def choices_of(group):
    return {file.stem for file in (CHECKOUT / "conf" / group).glob("*.yaml")}
