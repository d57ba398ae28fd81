"""A metric that is sometimes absent, and tasks with unequal numbers of seeds."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from levels import reported
from scipy import stats
from support import untimed_metrics

from ofenet_exp import load_metrics, load_runs
from ofenet_exp.report.findings import analyse
from ofenet_exp.report.statistics.estimates import centres
from ofenet_exp.runs.folder import find_runs


def test_a_seed_that_never_succeeds_counts_as_zero(levels):
    levels.launch("agent=steady env.kwargs.goal=0 seed=range(5)")
    won = [
        float(any("eval/success" in row for row in untimed_metrics(run))) for run in find_runs(levels.sweep())
    ]
    assert 0 < sum(won) < 5
    assert levels.scores(metric="eval/success") == [sorted(won)]
    assert list(load_runs(levels.sweep())["eval/success"]) == won
    assert load_metrics(levels.sweep())["eval/success"].mean() == pytest.approx(np.mean(won))


def test_a_task_that_never_speaks_of_success_gets_no_zeros(levels):
    levels.launch("agent=steady env.kwargs.goal=-2")
    levels.launch("agent=steady env.id=meter:Unending-v0 env.kwargs.max_episode_steps=5")
    assert list(reported(levels.sweep(), metric="eval/success").values()) == [[1]]
    assert load_runs(levels.sweep())["eval/success"].isna().sum() == 1


def test_a_success_that_is_lost_is_not_the_earlier_one(levels):
    words = "agent=steady env.kwargs.goal=0.3 agent.level=1 agent.drift=-0.03 train.eval_episodes=10"
    levels.launch(f"{words} train.steps=20")
    levels.launch(f"{words} train.steps=70")
    successes = [
        row["eval/success"] for row in untimed_metrics(find_runs(levels.sweep())[0]) if "eval/return" in row
    ]
    assert (successes[0] > 0, successes[-1]) == (True, 0)
    assert (levels.scores(metric="eval/success"), load_runs(levels.sweep())["eval/success"].item()) == (
        [[0]],
        0,
    )


def test_seeds_that_are_spread_unevenly_give_no_lead(tmp_path):
    seeds = {("Old", "Easy"): 5, ("Old", "Hard"): 20, ("New", "Easy"): 20, ("New", "Hard"): 5}
    rows = [
        f"{method},{env},{seed},1000,{(88 if env == 'Easy' else 18) + seed % 5}"
        for (method, env), count in seeds.items()
        for seed in range(count)
    ]
    (scores := tmp_path / "scores.csv").write_text("\n".join(["method,env,seed,step,return", *rows]))
    (scales := tmp_path / "scales.csv").write_text("env,low,high\nEasy,0,100\nHard,0,100\n")
    found = analyse([scores], baseline="Old", normalise=scales)
    assert ("are level" in found.verdict.headline, found.verdict.strength) == (True, "unsupported")
    for bootstrap in found.aggregate.bootstraps.values():
        iqm = bootstrap.estimate("iqm")  # of 20, 21, 21, 22, 22 and 88, 88, 89, 89, 90
        assert (iqm.value, iqm.low > 0.53, iqm.high < 0.57) == (pytest.approx(0.55), True, True)


@given(st.lists(st.lists(st.integers(-9, 9), min_size=1, max_size=4), min_size=1, max_size=4))
def test_the_iqm_is_that_of_runs_repeated_until_each_task_has_as_many(tasks):
    equal = len(set(map(len, tasks))) == 1
    repeated = np.concatenate([np.repeat(task, 1 if equal else 12 // len(task)) for task in tasks])
    found = centres([np.array(task, float) for task in tasks])["iqm"]
    assert found == pytest.approx(stats.trim_mean(repeated, 0.25))


@pytest.mark.parametrize("seeds", [(6, 5, 5), (4, 4, 4), (6, 6, 6)])
def test_another_number_of_seeds_is_no_lead(tmp_path, seeds):
    rows = [
        f"{method},{env},{seed},1000,{score}"
        for method, counts in (("Old", (5, 5, 5)), ("New", seeds))
        for env, score, count in zip("abc", (0, 10, 100), counts, strict=True)
        for seed in range(count)
    ]
    (scores := tmp_path / "scores.csv").write_text("\n".join(["method,env,seed,step,return", *rows]))
    (scales := tmp_path / "scales.csv").write_text("env,low,high\na,0,100\nb,0,100\nc,0,100\n")
    assert "are level" in analyse([scores], normalise=scales).verdict.headline
