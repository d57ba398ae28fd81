"""Smoothing, bands, the aggregate curve, and the steps to the baseline's final score."""

import csv
import math
import random

import numpy as np
import pytest
from report_inputs import HEADER, make_arm, make_run, rising, rows_of, sheets_of

from ofenet_exp.report.documents.tables import build_tables
from ofenet_exp.report.figures import curves
from ofenet_exp.report.figures.drawing import arm_looks
from ofenet_exp.report.findings import analyse
from ofenet_exp.report.inputs.trials import Series
from ofenet_exp.report.publish import write_report
from ofenet_exp.report.statistics.alignment import smoothed, window_for
from ofenet_exp.report.statistics.estimates import resampled_iqms

TASKS = ("cheetah-run", "walker-walk")  # normalised by 1,000
# For each method and task, each seed's returns at steps 100, 200 and so on.
BY_HAND = {
    ("Base", TASKS[0]): [[0, 200, 400, 500], [100, 300, 300, 900]],
    ("Base", TASKS[1]): [[200, 100, 500, 700], [900, 400, 600, 100]],
    ("Fast", TASKS[0]): [[100, 500, 300, 900], [200, 700, 400, 900]],
    ("Fast", TASKS[1]): [[300, 0, 500, 900], [400, 990, 600, 900]],
    ("Slow", TASKS[0]): [[0, 0, 100, 100], [0, 0, 100, 200]],
    ("Slow", TASKS[1]): [[0, 0, 100, 300], [0, 0, 100, 400]],
}


def write_curves(path, runs):
    with path.open("w", newline="") as file:
        file.write(HEADER)
        for (method, env), seeds in runs.items():
            for seed, values in enumerate(seeds):
                csv.writer(file).writerows([method, env, seed, 100 * at, y] for at, y in enumerate(values, 1))
    return path


def iqms(sheets, method):
    return [float(row["iqm"]) for row in rows_of(sheets["aggregate_curves.csv"]) if row["method"] == method]


@pytest.fixture
def drawn(monkeypatch):
    """Each figure and its caption, by its title, without the time that saving takes."""
    monkeypatch.setattr(curves, "save", lambda figure, name, title, caption, *_: (title, (figure, caption)))

    def draw(path, smooth=None):
        comparison = analyse([path]).comparison
        return dict(curves.draw_curves(comparison, arm_looks(comparison.methods), smooth))

    return draw


@pytest.mark.parametrize(
    ("window", "expected"),
    [(1, [0, 3, 9, 6, 12]), (2, [0, 1.5, 6, 7.5, 12]), (3, [0, 4, 6, 9, 12]), (99, [0, 4, 6, 9, 12])],
)
def test_smoothing_by_hand(window, expected):
    assert smoothed(Series(np.arange(5), np.array([0.0, 3, 9, 6, 12])), window).y.tolist() == expected


def test_one_huge_loss_spoils_only_its_neighbours():
    assert smoothed(Series(np.arange(6), np.array([1e30, 1, 1, 1, 1, 1])), 3).y[2:].tolist() == [1] * 4


def test_only_dense_curves_are_smoothed_unasked():
    assert [window_for(points, None) for points in (10, 49, 50, 200)] == [1, 1, 3, 11]


def test_a_dense_curve_is_smoothed_and_its_caption_says_so(tmp_path, drawn):
    path = write_curves(tmp_path / "s.csv", {("A", "E"): [[0, 11] * 100]})
    figure, caption = drawn(path)["Learning curves"]
    assert set(figure.axes[0].lines[0].get_ydata()[5:-5]) == {5, 6}
    assert "centred mean over 11 evaluations" in caption
    figure, caption = drawn(path, 1)["Learning curves"]
    assert set(figure.axes[0].lines[0].get_ydata()) == {0, 11} and "smoothed" not in caption


def test_a_band_is_the_whole_interval_however_few_the_seeds(tmp_path, drawn):
    make_arm(tmp_path, [10, 12])
    (axes,) = drawn(tmp_path)["Learning curves"][0].axes
    # t(0.975, 1) = 12.706, and the standard error is 1.
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(11 + 12.706, abs=1e-3)
    assert 12 < axes.get_ylim()[1] < 15


def test_every_logged_loss_is_on_the_page_and_no_name_of_one_makes_a_file(tmp_path, drawn):
    names = ["loss/critic", "loss/../<i>", "world/loss"]
    rows = [{"step": 500, "glossiness": 9, **{name: place for place, name in enumerate(names)}}]
    make_run(tmp_path, 0, rising(1), rows=rows)
    figures = drawn(tmp_path)
    assert set(figures) == {"Learning curves", "Against wall time", *names}
    assert figures["world/loss"][0].axes[0].lines[0].get_xydata().tolist() == [[500, 2]]


@pytest.mark.slow
def test_the_losses_are_pictures_of_the_page_alone(tmp_path):
    make_run(tmp_path, 0, rising(1), rows=[{"step": 500, "loss/../<i>": 1}])
    page = write_report([tmp_path])
    assert '<img alt="loss/../&lt;i&gt;"' in page.read_text()
    assert {path.stem for path in tmp_path.rglob("*.p[nd][gf]")} == {"curves", "curves_time"}


def test_the_aggregate_curve_and_the_steps_to_the_baseline_by_hand(tmp_path):
    path = write_curves(tmp_path / "s.csv", BY_HAND)
    sheets = sheets_of(path)
    assert sheets["aggregate_curves.csv"].startswith("method,step,iqm,iqm_low,iqm_high\nBase,100,")
    # Each is the mean of the middle two of four runs.
    assert iqms(sheets, "Base") == pytest.approx([0.15, 0.25, 0.45, 0.6])
    assert iqms(sheets, "Fast") == pytest.approx([0.25, 0.6, 0.45, 0.9])
    # One draw in 16 has 100, 100, 300, 300 for Slow, and one has 200, 200, 400, 400.
    last = rows_of(sheets["aggregate_curves.csv"])[-1]
    assert [float(last[name]) for name in ("iqm", "iqm_low", "iqm_high")] == pytest.approx([0.25, 0.2, 0.3])
    reached = rows_of(sheets["steps_to_baseline.csv"])
    assert [(row["method"], row["steps"]) for row in reached] == [
        ("Base", "400"),
        ("Fast", "200"),
        ("Slow", ""),
    ]
    assert [row[1] for row in build_tables(analyse([path]))[-1].rows] == ["400", "200", "not reached"]


def test_the_interval_of_the_steps_by_hand(tmp_path):
    # The baseline is 500 throughout. An IQM is 500 where three of the four runs are: in 5 draws of 16.
    runs = {("Base", task): [[500] * 3] * 2 for task in TASKS}
    runs |= {("New", task): [[500, 500, 500], [0, 0, 500]] for task in TASKS}
    runs |= {("Unsure", task): [[0, 500, 500], [0, 0, 0]] for task in TASKS}
    reached = analyse([write_curves(tmp_path / "s.csv", runs)]).aggregate_curves.reached
    assert reached == {"Base": (100, 100, 100), "New": (300, 100, 300), "Unsure": (math.inf, 200, math.inf)}


def test_the_baselines_final_score_follows_the_score_but_is_never_an_area(tmp_path):
    path = write_curves(tmp_path / "s.csv", BY_HAND)
    # The means of the last two evaluations are 450, 600, 600 and 350.
    targets = [analyse([path], score=score).aggregate_curves.target for score in ("mean:2", "auc")]
    assert targets == pytest.approx([0.525, 0.6])


def test_smoothing_changes_the_curves_and_nothing_else(tmp_path):
    path = write_curves(tmp_path / "s.csv", BY_HAND)
    plain, smooth = sheets_of(path), sheets_of(path, smooth=3)
    assert [name for name in plain if plain[name] != smooth[name]] == ["aggregate_curves.csv"]
    # At step 200, the runs' means are 200, 233, 267 and 633.
    assert iqms(smooth, "Base")[1] == pytest.approx(0.25)
    assert iqms(smooth, "Fast")[1] == pytest.approx((300 + 1300 / 3) / 2000)


def test_the_csv_of_a_dense_curve_is_not_smoothed_unasked(tmp_path):
    path = write_curves(tmp_path / "s.csv", {("A", task): [[0, 900] * 30] for task in TASKS})
    assert set(iqms(sheets_of(path), "A")) == {0, 0.9}
    assert analyse([path]).aggregate_curves.drawn["A"].iqm[1:3] == pytest.approx([0.3, 0.6])


@pytest.mark.parametrize("seeds", [(3, 3), (2, 5)])
def test_the_curve_ends_at_the_tables_iqm_and_near_its_interval(tmp_path, seeds):
    rng = np.random.default_rng(0)
    runs = {("A", task): rng.uniform(0, 1000, (count, 3)) for task, count in zip(TASKS, seeds, strict=True)}
    sheets = sheets_of(write_curves(tmp_path / "s.csv", runs))
    last, (table,) = rows_of(sheets["aggregate_curves.csv"])[-1], rows_of(sheets["aggregate.csv"])
    assert float(last["iqm"]) == pytest.approx(float(table["iqm"]))
    for end in ("iqm_low", "iqm_high"):
        assert float(last[end]) == pytest.approx(float(table[end]), abs=0.03)


def test_resampled_iqms_agree_with_a_plain_bootstrap():
    tasks, generator = list(np.random.default_rng(0).normal(size=(3, 1, 5))), random.Random(0)
    draws = (sorted(x for task in tasks for x in generator.choices(task[0], k=5)) for _ in range(5000))
    plain = [sum(draw[3:-3]) / 9 for draw in draws]
    shares = [0.025, 0.5, 0.975]
    assert np.quantile(resampled_iqms(tasks), shares) == pytest.approx(np.quantile(plain, shares), abs=0.04)


def test_tasks_of_unlike_budgets_meet_at_the_shortest_and_say_so(tmp_path):
    runs = {(method, TASKS[0]): [[100, 200]] for method in "AB"}
    runs |= {(method, TASKS[1]): [[300, 400, 999]] for method in "AB"}
    path = write_curves(tmp_path / "s.csv", runs)
    assert iqms(sheets_of(path), "A") == pytest.approx([0.2, 0.3])
    assert "up to step 200, the last of cheetah-run" in build_tables(analyse([path]))[-1].caption


def test_tasks_with_no_stretch_in_common_have_no_curve(tmp_path):
    (tmp_path / "s.csv").write_text(HEADER + "A,X,0,100,1\nA,Y,0,300,1\n")
    assert "aggregate_curves.csv" not in sheets_of(tmp_path / "s.csv")
