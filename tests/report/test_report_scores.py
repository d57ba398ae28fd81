"""`--score`, `--exclude`, the default normalisers, and the seeds that would settle a lead."""

import numpy as np
import pytest
from report_inputs import HEADER, make_arm, make_run, rising, rows_of, sheets_of, summary_of, write_scores
from scipy import stats

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.report.documents.tables import build_tables
from ofenet_exp.report.findings import analyse
from ofenet_exp.report.inputs.benchmarks import benchmark_named
from ofenet_exp.report.statistics.estimates import Bootstrap, seeds_to_settle

ENV, PLAIN, OFENET = "Pendulum-v1", "extractor=dummy", "extractor=ofenet"
HOPPER = (18.791, 3226)


@pytest.mark.parametrize(
    ("score", "expected", "words"),
    [
        ("last", 40, "at step 1,000, ±"),
        ("mean:2", 30, "the mean of its last 2 evaluations"),
        ("auc", (10 * 100 + 20 * 300 + 40 * 600) / 1000, "the area under its curve"),
    ],
)
def test_a_score_by_hand_ends_at_the_compared_step(tmp_path, score, expected, words):
    make_run(tmp_path, 0, {100: 10, 400: 20, 1000: 40, 1100: 9999})
    findings, sheets = (
        analyse([tmp_path], step=1000, score=score),
        sheets_of(tmp_path, step=1000, score=score),
    )
    assert float(rows_of(sheets["summary.csv"])[0]["mean"]) == expected
    assert float(rows_of(sheets["runs.csv"])[0]["return"]) == expected
    assert words in build_tables(findings)[0].caption


def test_the_score_decides_the_verdict(tmp_path):
    make_run(tmp_path, 0, {500: 8, 1000: 8}, extractor="dummy")
    make_run(tmp_path, 0, {500: 0, 1000: 10})
    assert f"{OFENET} is ahead" in analyse([tmp_path]).verdict.headline
    by_area = analyse([tmp_path], score="auc").verdict.headline
    assert f"scored by area under the curve, {PLAIN} is ahead of {OFENET} by 3.000" in by_area


@pytest.mark.parametrize(("score", "words"), [("auc", "2 to 10 evaluations"), ("mean:2", "100 to 500 steps")])
def test_scores_from_unlike_grids_are_doubted(tmp_path, score, words):
    make_run(tmp_path, 0, {500: 5, 1000: 10}, extractor="dummy")
    make_run(tmp_path, 0, rising(10))
    assert words in " ".join(analyse([tmp_path], score=score).caveats)
    assert words not in " ".join(analyse([tmp_path]).caveats)


def test_a_published_final_mean_never_stands_beside_areas(tmp_path):
    scores = write_scores(tmp_path / "s.csv", {("A", "E"): [1]})
    (tmp_path / "paper.csv").write_text("method,env,step,mean\nX,E,1000,5\n")
    paths = [scores, tmp_path / "paper.csv"]
    assert len(analyse(paths).comparison.references) == 1
    assert not analyse(paths, score="auc").comparison.references
    assert not analyse(paths, exclude=[["X (published)"]]).comparison.references


def test_exclusion_keeps_the_names_and_says_what_went(tmp_path):
    for agent in ("redq", "sac"):
        for extractor in ("dummy", "ofenet"):
            make_arm(tmp_path, [1, 2, 6], agent=agent, extractor=extractor)
    (tmp_path / "arms.yaml").write_text("arms: {agent=redq extractor=ofenet: Ours}")
    without_sac = analyse([tmp_path], exclude=[["agent=sac"]])
    assert without_sac.comparison.methods == ["Ours", "agent=redq extractor=dummy"]
    assert "--exclude agent=sac leaves out 6 runs of agent=sac extractor=dummy; " in without_sac.choices[0]
    for words in (["Ours", "seed=1,2"], ["agent=redq extractor=ofenet seed=1,2"], [f"Ours {ENV} seed=1,2"]):
        findings = analyse([tmp_path], exclude=[words, ["agent=sac", "extractor=dummy"]])
        assert [mean for *_, mean in summary_of(findings).values()] == [1, 3, 3]
        assert "leaves out 2 runs of Ours" in findings.caveats[0]


def test_known_tasks_keep_their_scale_when_an_arm_is_added(tmp_path):
    finals = {("A", "Hopper-v4"): [3226, 18.791], ("A", "cheetah_run"): [250, 750], ("A", "Mine"): [2, 4]}
    added = {("B", env): [5000, 6000] for _, env in finals}
    alone, beside = (analyse([write_scores(tmp_path / "s.csv", each)]) for each in (finals, finals | added))
    assert alone.aggregate.scales == {"Hopper-v4": HOPPER, "Mine": (1, 4), "cheetah_run": (0, 1000)}
    assert beside.aggregate.scales == alone.aggregate.scales | {"Mine": (1, 6000)}
    assert [task.tolist() for task in alone.aggregate.tasks["A"][::2]] == [[0, 1], [0.25, 0.75]]
    caption = build_tables(beside)[2].caption
    assert "Fujimoto et al., 2025; measured on the MuJoCo v4 tasks)" in caption
    assert "cheetah_run are normalised from 0 to 1,000" in caption
    assert "No normalisers were given for Mine" in caption


@pytest.mark.parametrize(
    "name", ["Hopper", "HopperBulletEnv-v0", "Hopper-v5 x=1", "dm_control/lqr-lqr_2_1-v0"]
)
def test_a_task_that_only_looks_known_is_not(name):
    assert benchmark_named(name) is None


@pytest.mark.parametrize(
    ("settings", "is_known"),
    [
        ({"env.name": "The hopper"}, True),
        ({"env.kwargs.max_episode_steps": 1000, "env.action_repeat": 2}, True),
        ({"env.wrappers": ["gymnasium.wrappers.TimeAwareObservation"]}, True),
        ({"env.kwargs.max_episode_steps": 100}, False),
        ({"env.eval_kwargs": {"healthy_reward": 0}}, False),
        ({"env.wrappers": [{"_target_": "gymnasium.wrappers.ClipReward", "max_reward": 1}]}, False),
    ],
)
def test_a_runs_settings_say_whether_its_task_is_the_known_one_even_in_its_scores(
    tmp_path, settings, is_known
):
    make_arm(tmp_path / "sweep", [10, 20], env="Hopper-v5", untyped=settings)
    findings = analyse([tmp_path / "sweep"])
    assert list(findings.aggregate.scales.values()) == [HOPPER if is_known else (1, 20)]
    assert ("applied here to v5" in findings.choices[-1]) == is_known
    (tmp_path / "scores.csv").write_text(sheets_of(tmp_path / "sweep")["scores.csv"])
    assert analyse([tmp_path / "scores.csv"]).aggregate.scales == findings.aggregate.scales


def test_a_renamed_task_keeps_its_scale_and_another_metric_has_none(tmp_path):
    make_run(tmp_path, 0, rising(10), env="Hopper-v4")
    assert analyse([tmp_path], rename_env={"Hopper-v4": "Hop"}).aggregate.scales == {"Hop": HOPPER}
    assert analyse([tmp_path], metric="time/elapsed").aggregate.scales == {"Hopper-v4": (100, 10)}


@pytest.mark.parametrize("title", ["normalise_as", "Normalize as"])
def test_a_csv_cannot_name_a_benchmark_that_has_no_scale(tmp_path, title):
    (tmp_path / "s.csv").write_text(f"{HEADER.strip()},{title}\nA,E,0,1,1,Hopper\n")
    with pytest.raises(UsageError, match="line 2: normalise_as is 'Hopper'"):
        analyse([tmp_path / "s.csv"])


@pytest.mark.slow
def test_every_task_of_the_control_suite_is_known_but_lqr():
    tasks = pytest.importorskip("dm_control.suite").ALL_TASKS
    assert {domain for domain, task in tasks if not benchmark_named(f"dm_control/{domain}-{task}-v0")} == {
        "lqr"
    }


@pytest.mark.parametrize(("gap", "seeds"), [(0.5, 64), (0.8, 26), (1.0, 17), (9.0, 5), (0.1, None)])
def test_seeds_to_settle_a_gap_are_those_of_the_tables_of_power(gap, seeds):
    # For a gap of one standard deviation: (t(0.975, 32) + t(0.8, 32))² × 2 = (2.037 + 0.853)² × 2 = 16.7.
    assert seeds_to_settle(gap, 1, 1) == seeds


def test_that_many_seeds_show_the_gap_four_times_in_five():
    seeds, rng = seeds_to_settle(2, 9, 1), np.random.default_rng(0)
    ours, theirs = rng.normal(2, 3, (seeds, 4000)), rng.normal(0, 1, (seeds, 4000))
    assert (stats.ttest_ind(ours, theirs, equal_var=False).pvalue < 0.05).mean() == pytest.approx(
        0.81, abs=0.03
    )


def test_the_variance_of_one_seed_in_an_iqm_by_hand():
    # Three runs lose none to trimming, so this is their sample variance.
    assert Bootstrap([np.array([1.0, 2, 6])]).seed_variance() == pytest.approx(7, rel=0.03)


@pytest.mark.parametrize(
    ("ours", "others", "words"),
    [
        # Both variances are 2.5: (1.990 + 0.846)² × 5 = 40.2 at 80 degrees of freedom.
        ([2, 3, 4, 5, 6], 0, "includes zero. About 41 seeds of each would settle a gap of that size"),
        # At the level 1 - 0.05 / 5: (2.618 + 0.845)² × 5 = 59.95.
        ([2, 3, 4, 5, 6], 4, "About 60 seeds"),
        ([11, 12, 13], 0, "About 5 seeds"),
        ([11], 0, "Run at least 5 seeds of each."),
        ([1.01, 2, 3, 4, 5], 0, "over 1,000 seeds"),
        ([11, 12, 13, 14, 15], 0, "with at least 5 seeds each."),
    ],
)
def test_the_verdict_says_how_many_seeds_it_takes(tmp_path, ours, others, words):
    finals = {
        ("A", "E"): [1, 2, 3, 4, 5],
        ("B", "E"): ours,
        **{(f"C{k}", "E"): [0, 1] for k in range(others)},
    }
    verdict = analyse([write_scores(tmp_path / "s.csv", finals)]).verdict
    assert words in verdict.support
    assert verdict.support.endswith("with at least 5 seeds each.") == (verdict.strength == "supported")
