import random

import numpy as np
import pytest
from scipy import stats

from ofenet_exp.report.statistics import estimates
from ofenet_exp.report.statistics.estimates import Bootstrap

SAMPLES = [np.random.default_rng(seed).normal(seed, 1 + seed, 2 + 2 * seed) for seed in range(5)]


def tasks(*samples):
    return [np.array(sample, dtype=float) for sample in samples]


def middle_half(values):
    cut = len(values) // 4
    return np.mean(sorted(values)[cut : len(values) - cut])


def test_mean_interval_by_hand():
    # t(0.975, 2) = 4.3027, and the standard error is 1 / sqrt(3).
    assert estimates.mean_interval(np.array([1.0, 2, 3])) == pytest.approx((2, -0.4841, 4.4841), abs=1e-4)


@pytest.mark.parametrize(("level", "t"), [(0.95, 2.7764), (0.99, 4.6041)])
def test_welch_by_hand(level, t):
    # Equal variances of 1 in three seeds each: 4 degrees of freedom, and a standard error of sqrt(2 / 3).
    margin = t * np.sqrt(2 / 3)
    found = estimates.welch_difference(*tasks([4, 5, 6], [1, 2, 3]), level)
    assert found == pytest.approx((3, 3 - margin, 3 + margin), abs=1e-3)


@pytest.mark.filterwarnings("error")
def test_welch_beside_an_arm_without_spread_is_the_other_arms_own_interval():
    # Student's pooled test would have 5 degrees of freedom here, and Welch's has 2.
    found = estimates.welch_difference(*tasks([1, 2, 3], [500] * 4))
    assert found == pytest.approx((-498, -498 - 2.4841, -498 + 2.4841), abs=1e-4)
    assert estimates.mean_interval(np.full(3, 500.0)) == (500, 500, 500)


def test_seeds_that_all_agree_give_an_interval_of_no_width():
    assert estimates.welch_difference(*tasks([500, 500], [200, 200])) == (300, 300, 300)


def test_one_seed_anywhere_gives_no_interval():
    lone, full = tasks([1, 2, 3], [4]), tasks([0, 1, 2], [3, 5])
    assert estimates.mean_interval(lone[1]) == (4, None, None)
    assert estimates.welch_difference(full[1], lone[1]) == (0, None, None)
    assert Bootstrap(lone).estimate("iqm") == (pytest.approx(10 / 3), None, None)
    assert Bootstrap(full).iqm_minus(Bootstrap(lone)) == (pytest.approx(-1), None, None)
    assert estimates.probability_of_improvement(full, lone).low is None
    assert estimates.performance_profile(lone, np.array([0.0]))[1] is None


def test_centres_by_hand():
    # In 36ths, the middle half has 3 of the 2, 6 each of the 3 and the 4, and 3 of the 10.
    # Task means: 1, 3.5 and 130 / 3.
    found = estimates.centres(tasks([0, 1, 2], [3, 4], [10, 20, 100]))
    assert found == pytest.approx({"iqm": 78 / 18, "median": 3.5, "mean": (4.5 + 130 / 3) / 3})


@pytest.mark.parametrize("count", range(1, 10))
def test_iqm_leaves_out_a_quarter_at_each_end_rounded_down(count):
    sample = SAMPLES[4][:count]
    assert estimates.centres([sample])["iqm"] == pytest.approx(middle_half(sample))


def test_bootstrap_agrees_with_a_plain_one():
    samples, generator = [sample[: min(map(len, SAMPLES[2:]))] for sample in SAMPLES[2:]], random.Random(0)
    draws = [middle_half([x for s in samples for x in generator.choices(s, k=len(s))]) for _ in range(20_000)]
    assert Bootstrap(samples).estimate("iqm")[1:] == pytest.approx(
        np.quantile(draws, [0.025, 0.975]), abs=0.1
    )


def test_runs_are_resampled_within_their_own_task():
    assert Bootstrap(tasks([0, 0, 0, 0], [10, 10, 10, 10])).estimate("iqm") == (5, 5, 5)


def test_two_arms_are_resampled_independently():
    arm = Bootstrap(tasks(range(20), range(20)))
    _, low, high = arm.estimate("iqm")
    gap = arm.iqm_minus(Bootstrap(tasks(range(20), range(20))))
    assert gap.high - gap.low == pytest.approx(np.sqrt(2) * (high - low), rel=0.06)


def test_a_higher_level_widens_the_gap_between_iqms_as_it_would_a_normal_one():
    arm = Bootstrap(tasks(range(20), range(20)))
    usual, corrected = (np.ptp(arm.iqm_minus(arm, level)[1:]) for level in (0.95, 0.99))
    assert corrected / usual == pytest.approx(2.576 / 1.960, rel=0.05)


def test_probability_of_improvement_by_hand():
    # The first task has one win, one tie and two losses of four; the second has only wins.
    found = estimates.probability_of_improvement(tasks([1, 2], [7, 8, 9]), tasks([1, 3], [0, 1]))
    assert found.value == pytest.approx((1.5 / 4 + 1) / 2)


def test_probability_of_improvement_agrees_with_a_bootstrap_of_the_u_statistic():
    ours, theirs = SAMPLES[4], SAMPLES[3]

    def share(first, second, axis=-1):
        return stats.mannwhitneyu(first, second, axis=axis, method="asymptotic").statistic / 80

    interval = stats.bootstrap((ours, theirs), share, method="percentile", random_state=1).confidence_interval
    found = estimates.probability_of_improvement([ours], [theirs])
    assert found.value == pytest.approx(share(ours, theirs))
    assert found[1:] == pytest.approx(interval, abs=0.03)


def test_a_profile_weighs_tasks_equally():
    shares, band = estimates.performance_profile(tasks([0, 1], [1, 2, 2, 2]), np.array([-1, 0.5, 1, 2]))
    assert shares.tolist() == [1, 0.75, 0.375, 0]
    assert band[:, 1].tolist() == [0.5, 1]
