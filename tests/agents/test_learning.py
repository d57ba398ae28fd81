"""Each agent's defaults learn the small tasks. A run ends early once it has reached its goal."""

import contextlib

import pytest
import torch
from support import plan

from ofenet_exp.training.trainer import Trainer

pytestmark = pytest.mark.slow
DISCRETE = ["dqn", "c51", "qrdqn", "rainbow", "ppo", "a2c", "trpo"]
GOALS = [
    *(("pendulum", agent, "dummy", goal) for agent, goal in {"td3": -200, "ddpg": -200, "sql": -300}.items()),
    *(("pendulum", agent, "ofenet", -300) for agent in ("td3", "ddpg", "sql", "ppo")),
    *(("cartpole", agent, "dummy", 450) for agent in DISCRETE),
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


@pytest.mark.parametrize(("env", "agent", "extractor", "goal"), GOALS)
def test_two_of_three_seeds_reach_the_goal(tmp_path, env, agent, extractor, goal):
    runs = plan(tmp_path, f"env={env}", f"agent={agent}", f"extractor={extractor}", "seed=0,1,2").runs
    first, second = (reaches(goal, run.config) for run in runs[:2])
    assert (first and second) or ((first or second) and reaches(goal, runs[2].config))
