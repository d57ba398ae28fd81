"""Each agent's defaults learn the small tasks. A run ends early once it has reached its goal."""

import contextlib

import pytest
import torch
from support import plan

from ofenet_exp.training.trainer import Trainer

pytestmark = pytest.mark.slow
DISCRETE = ["dqn", "c51", "qrdqn", "rainbow", "ppo", "a2c", "trpo"]
SOLVES = [
    *(("pendulum", agent, goal) for agent, goal in {"td3": -200, "ddpg": -200, "sql": -300}.items()),
    *(("cartpole", agent, 450) for agent in DISCRETE),
]
# Far beyond what random actions get: about -1,200, 20, -500 and 3.
LEARNS = [
    *(("pendulum", agent, "ofenet", -300) for agent in ("td3", "ddpg", "sql", "ppo")),
    *(("cartpole", agent, "ofenet", 300) for agent in DISCRETE),
    *(("acrobot", agent, "dummy", -150) for agent in DISCRETE),
    ("catch", "dqn", "cnn", 8),
]


def reaches(goal, config):
    trainer = Trainer(config, torch.device("cpu"), config["train"]["steps"], pytest.fail)
    with contextlib.closing(trainer):
        while trainer.phase != "done":
            if any(row["eval/return"] >= goal for row in trainer.advance() if "eval/return" in row):
                return True
    return False


@pytest.mark.parametrize(("env", "agent", "goal"), SOLVES)
def test_two_of_three_seeds_solve_the_task(tmp_path, env, agent, goal):
    runs = plan(tmp_path, f"env={env}", f"agent={agent}", "extractor=dummy", "seed=0,1,2").runs
    first, second = (reaches(goal, run.config) for run in runs[:2])
    assert (first and second) or ((first or second) and reaches(goal, runs[2].config))


@pytest.mark.parametrize(("env", "agent", "extractor", "goal"), LEARNS)
def test_other_tasks_and_extractors_are_learned(tmp_path, env, agent, extractor, goal):
    runs = plan(tmp_path, f"env={env}", f"agent={agent}", f"extractor={extractor}", "seed=0,1,2").runs
    assert any(reaches(goal, run.config) for run in runs)
