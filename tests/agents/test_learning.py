"""Each agent's defaults learn the small tasks, judged as users judge them: by the last evaluation."""

import contextlib

import pytest
import torch
from support import plan

from ofenet_exp.training.trainer import Trainer

DISCRETE = ["dqn", "c51", "qrdqn", "rainbow", "ppo", "a2c", "trpo"]
# One of each family. tests/test_slow.py has REDQ's.
EVERY_TIME = [
    *(("pendulum", agent, "dummy", -300) for agent in ("sql", "xqc")),
    ("pendulum", "td3", "ofenet", -300),
    ("pendulum", "crossq", "dummy", -200),
    ("pendulum", "td7", "sale", -200),
    ("pendulum", "ppo", "ofenet", -300),
    ("cartpole", "trpo", "dummy", 450),
    ("catch", "dqn", "cnn", 8),
]
PAIRS = [
    *(("pendulum", agent, "dummy", -200) for agent in ("td3", "ddpg")),
    *(("pendulum", agent, "dummy", -300) for agent in ("ppo", "sac", "td7", "simba_v2", "flashsac")),
    ("pendulum", "narrow_flashsac", "dummy", -300),
    *(("pendulum", agent, "ofenet", -300) for agent in ("ddpg", "trpo", "sql")),
    *(("cartpole", agent, "dummy", 450) for agent in (*DISCRETE, "a3c")),
    *(("cartpole", agent, "ofenet", 300) for agent in DISCRETE),
    *(("acrobot", agent, "dummy", -150) for agent in (*DISCRETE, "a3c")),
    ("mountaincar", "imel", "dummy", 90),
]
GOALS = [
    *(pytest.param(*goal, marks=pytest.mark.slow) for goal in EVERY_TIME),
    *(pytest.param(*goal, marks=pytest.mark.survey) for goal in PAIRS if goal not in EVERY_TIME),
]
# About one seed in five falls short here, and the processor's rounding decides which.
MORE_SEEDS = {("cartpole", "ppo", "dummy"): 7}
TANKS = "agent=imel env.id=everyday_tasks:Tanks-v0 train.steps=41000"
TIERS = {"kernel": "slow", "neural_process": "survey", "attentive": "survey", "mlp": "survey"}


def last_return(config):
    trainer = Trainer(config, torch.device("cpu"), config["train"]["steps"], pytest.fail)
    with contextlib.closing(trainer):
        while trainer.phase != "done":
            trainer.advance()
        return trainer.evaluate()[-1]["eval/return"]


@pytest.mark.parametrize(("env", "agent", "extractor", "goal"), GOALS)
def test_the_median_seed_ends_above_the_goal(tmp_path, env, agent, extractor, goal):
    seeds, returns = MORE_SEEDS.get((env, agent, extractor), 3), []
    words = [f"env={env}", f"agent={agent}", f"extractor={extractor}", f"seed=range({seeds})"]
    for run in plan(tmp_path, *words, "train.eval_every=1e9").runs:  # earlier evaluations change nothing
        returns.append(last_return(run.config))
        reached = sum(value >= goal for value in returns)
        if max(reached, len(returns) - reached) > seeds / 2:  # the other seeds cannot change the verdict
            break
    assert reached > seeds / 2, returns


@pytest.mark.slow
def test_sac_keeps_its_values_when_sale_renews_its_encoder(tmp_path):
    """Without `agent.realign` it ends between −13 and −30."""
    task = "env=gym env.id=everyday_tasks:Courier-v0 env.isolation=none train.random_steps=1000"
    sizes = "agent.hidden=[64,64] env.preset.batch_size=64 extractor.width=32 train.steps=8000"
    (run,) = plan(tmp_path, "agent=sac", "extractor=sale", "seed=1", *f"{task} {sizes}".split()).runs
    assert last_return(run.config) > -12


@pytest.mark.parametrize(
    ("words", "goal"),
    [
        pytest.param(
            "agent=a3c env.id=everyday_tasks:Bakery-v0 train.steps=8000", 1200, marks=pytest.mark.slow
        ),
        *(
            pytest.param(f"{TANKS} agent.interpolator={name}", -7000, marks=getattr(pytest.mark, tier))
            for name, tier in TIERS.items()
        ),
    ],
)
def test_the_defaults_learn_a_task_that_they_were_not_tuned_on(tmp_path, words, goal):
    """Random actions get about 650 in the bakery, and −13,500 at the tanks."""
    plain = [
        "env=gym",
        "env.isolation=none",
        "extractor=dummy",
        "train.random_steps=0",
        "train.eval_every=1e9",
    ]
    assert last_return(plan(tmp_path, *plain, *words.split()).runs[0].config) > goal
