"""What a search makes of its words, and those that it refuses."""

import pytest
from searching import BOWL, X
from support import plan

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.config.request import show_config
from ofenet_exp.config.source import ConfigSource

REFUSED = {
    f"{X} seed=0,1 search.test_seeds=[1,2]": "tuned on seed 1 too",
    "agent.gama=interval(0.9,0.99)": "no such key. Did you mean agent.gamma",
    "agent.batch_size=interval(2,64)": r"whole number. Write 'agent.batch_size=int\(interval\(2,64\)\)'",
    "agent.batch_size=tag(log,interval(2.5,64))": "whole number",
    "agent.gamma=interval(0.9,0.9)": "the interval is empty",
    "agent.gamma=interval(0.99,0.9)": "the interval is empty",
    "agent.gamma=interval(0.9,inf)": "has no end",
    "agent.gamma=interval(0.9,1.5)": "agent.gamma=1.5: it should be less",
    "agent.gamma=0.9,7,0.99": "agent.gamma=7",
    "optim.lr=tag(log,interval(0,1))": "starts above 0",
    "optim.lr=tag(lg,interval(0.1,1))": "Did you mean log",
    "optim.lr=tag(log,choice(0.1,1))": "only an interval",
    "threads=1,2": "makes no difference",
    "train.eval_every=2,4": "compared at the same steps",
    "seed=0,1 env.kwargs.x=0,1": "nothing to search",
    f"{X} seed=interval(0,5)": "seeds are not searched",
    f"{X} search.trials=0": "search.trials=0: it should be greater",
    f"{X} search.trials=3,4": "one value",
    f"{X} search.trials=1000 seed=range(11)": "11,000 runs",
    f"{X} search.scor=auc": "Did you mean search.score",
    f"{X} search.test_seeds=[-1]": "search.test_seeds",
    f"{X} hydra.sweeper.direction=minimize": "maximizes",
    f"{X} rerun=all": "give another name",
}


@pytest.mark.parametrize("typed", REFUSED)
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, typed):
    with pytest.raises(UsageError, match=REFUSED[typed]):
        plan(tmp_path, *BOWL, "search.trials=4", *typed.split())
    assert list(tmp_path.iterdir()) == []


def test_a_key_of_a_search_needs_a_search(tmp_path):
    with pytest.raises(UsageError, match=r"Add search\.trials"):
        plan(tmp_path, *BOWL, "search.score=auc")


def test_seeds_and_tasks_score_a_trial_and_the_rest_is_searched(tmp_path):
    axes = [
        "seed=1000,1",
        "env.kwargs.peak=0,1",
        "env.kwargs.x=tag(search,choice(0,1))",
        "agent.n_step=range(1,9)",
    ]
    planned = plan(tmp_path, *BOWL, *axes, "hydra/sweeper=optuna", "hydra.sweeper.n_jobs=2")
    record = planned.record
    assert list(record.space) == ["env.kwargs.x", "agent.n_step"]
    assert record.tasks == ["bowl_env:Bowl-v0 peak=0", "bowl_env:Bowl-v0 peak=1"]
    assert (record.wanted, record.seeds, record.test_seeds) == (20, [1, 1000], [1001, 1002, 1003])
    assert [run.config["train"]["steps"] for run in planned.runs] == [4] * 8
    assert "The space has 16 points" in planned.notes[-1]
    assert "peak=1 at step 4, then 8, then 12. " in planned.describe()
    assert list(tmp_path.iterdir()) == []


def test_a_short_rung_keeps_the_schedule_of_the_whole_run(tmp_path):
    (run,) = plan(tmp_path, *BOWL, X, "hydra.sweeper.n_trials=1", "agent.decay_steps=${train.steps}").runs
    assert (run.config["train"]["steps"], run.config["agent"]["decay_steps"]) == (4, 12)


def test_a_dry_run_costs_the_usual_share_of_each_rung(tmp_path):
    batches = plan(tmp_path, *BOWL, X, "search.trials=10", "search.test_seeds=range(5,7)").outlook()
    steps = [[run.config["train"]["steps"] for run in batch] for batch in batches]
    assert steps == [[12, 4, 4, 8, 4, 4, 8, 4], [4, 12], [12, 12]]


def test_the_config_of_a_search_is_shown():
    assert (
        show_config(ConfigSource(), ["optim.lr=interval(0.1,1)", "search.trials=7"], False, "search.trials")
        == "7\n"
    )
