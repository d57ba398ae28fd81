"""Other people's results in a report: unlike grids, unlike spellings, and means with no seeds."""

import pytest
from report_inputs import HEADER, make_arm, make_run, sheets_of, summary_of, write_scores

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.report.documents.tables import build_tables
from ofenet_exp.report.figures import curves
from ofenet_exp.report.figures.drawing import arm_looks
from ofenet_exp.report.findings import analyse

M = 1_000_000


def on_grids(path, **grids):
    """Each arm's seeds, as their steps. A return is its step, so a score tells which one was taken."""
    rows = [
        f"{arm},E,{seed},{step},{step}\n"
        for arm, seeds in grids.items()
        for seed, steps in enumerate(seeds)
        for step in steps
    ]
    (path := path / "s.csv").write_text(HEADER + "".join(rows))
    return path


@pytest.mark.parametrize(
    ("theirs", "ours", "step", "their_step"),
    [
        ([1, 499_980, 999_960, 1_016_626], [0, 500_000, M], M, 999_960),
        ([499_980, 999_960, 1_004_000], [500_000, M], M, 999_960),
        ([500_000, 1_001_472], [500_000, M], M, 1_001_472),
        ([499_980, 999_960], range(0, 2 * M, 5_000), M, 999_960),
        ([500_000, M], range(0, 2 * M, 5_000), M, M),
        ([500_000, M, 1_001_472], [500_000, M], M, M),
        ([990_002, 995_001, 1_000_002], range(0, M + 1, 5_000), M, 1_000_002),
        (range(0, 1_005_001, 5_000), range(0, 2 * M, 5_000), 1_005_000, 1_005_000),
        (range(0, M, 5_000), range(0, M + 1, 5_000), 995_000, 995_000),
        ([500_000, 1_020_000], [500_000, M], 500_000, 500_000),
    ],
)
def test_grids_that_nearly_agree_meet(tmp_path, theirs, ours, step, their_step):
    findings = analyse([on_grids(tmp_path, A=[theirs], B=[ours])])
    assert summary_of(findings) == {("A", "E"): (step, 1, their_step), ("B", "E"): (step, 1, step)}
    notes = [note for note in findings.caveats if "is scored at" in note]
    assert len(notes) == (step != their_step)
    assert all(f"{abs(step - their_step):,} steps" in text for text in notes)


def test_a_given_step_takes_near_evaluations_and_every_file_agrees(tmp_path):
    path = on_grids(tmp_path, A=[[500, 999_960], [500, 999_980]])
    findings = analyse([path], step=M)
    assert summary_of(findings) == {("A", "E"): (M, 2, 999_970)}
    assert "steps 999,960 to 999,980, up to 40 steps from" in findings.caveats[0]
    assert "up to 40 steps from it" in build_tables(findings)[0].caption
    assert "yes,999960.0" in sheets_of(path, step=M)["runs.csv"]


def test_a_run_that_broke_one_evaluation_early_is_not_near(tmp_path):
    make_run(tmp_path, 0, {990_000: 1, 995_000: 1, M: 1})
    make_run(tmp_path, 1, {990_000: 9, 995_000: 9}, "diverged")
    assert list(summary_of(analyse([tmp_path])).values()) == [(M, 1, 1)]


@pytest.mark.parametrize(
    ("ours", "theirs", "hint"),
    [
        ("Hopper-v4", "Hopper_v4", "look like one name"),
        ("Half Cheetah", "halfcheetah", "look like one name"),
        ("Hopper-v5", "hopper", "versions of a task"),
        ("dm_control/cheetah-run-v0", "cheetah_run", "versions of a task"),
        ("ALE/Pong-v5", "PongNoFrameskip-v4", "versions of a task"),
        ("Hopper-v4", "Walker2d-v4", None),
        ("E g=-1.5", "E g=15", None),
    ],
)
def test_two_spellings_of_a_task_get_a_hint_and_merge_only_when_told(tmp_path, ours, theirs, hint):
    path = write_scores(tmp_path / "s.csv", {("A", ours): [1], ("B", theirs): [2]})
    apart = analyse([path])
    hints = [note for note in apart.caveats if "--rename-env" in note]
    assert (len(apart.comparison.envs), [hint in note for note in hints]) == (2, [True] * bool(hint))
    (tmp_path / "arms.yaml").write_text(f"envs:\n  {theirs}: {ours}\n")
    for options in ({"rename_env": {theirs: ours}}, {"arms": tmp_path / "arms.yaml"}):
        merged = analyse([path], **options)
        assert summary_of(merged) == {("A", ours): (1000, 1, 1), ("B", ours): (1000, 1, 2)}
        assert "count as one task" in " ".join(merged.choices)


def test_a_merger_must_name_a_task_and_may_not_overwrite_a_seed(tmp_path):
    path = write_scores(tmp_path / "s.csv", {("A", "Ant-v4"): [1], ("A", "Ant-v5"): [2]})
    assert "--rename-env" not in " ".join(analyse([path]).caveats)
    with pytest.raises(UsageError, match="Did you mean Ant-v4"):
        analyse([path], rename_env={"Ant_v4": "Ant-v5"})
    with pytest.raises(UsageError, match="two returns"):
        analyse([path], rename_env={"Ant-v4": "Ant-v5"})


def test_a_namesake_from_elsewhere_never_joins_our_runs_in_silence(tmp_path):
    make_run(tmp_path / "sweep", 0, {500: 1, 1000: 1}, env="E")
    theirs, name = tmp_path / "theirs.csv", "agent=redq extractor=ofenet"
    theirs.write_text(f"{HEADER}{name},E,0,501,9\n{name},E,0,999,9\n")
    with pytest.raises(UsageError, match="these are two runs"):
        analyse([tmp_path / "sweep", theirs])
    theirs.write_text(f"{HEADER}{name},E,1,1000,9\n")
    assert "pools runs with seeds from" in " ".join(analyse([tmp_path / "sweep", theirs]).caveats)


@pytest.fixture
def published(tmp_path):
    make_arm(tmp_path / "sweep", [10, 20, 30], env="E")
    make_arm(tmp_path / "sweep", [20, 30, 40], env="E", extractor="dummy")
    (tmp_path / "paper.csv").write_text(
        "Method,Env,Step,Mean,Std,SEM,Seeds\nX,E,500,50,1,,5\nX,E,1000,99,2,,5\nY,E,3000000,70,,4,\nY,e,9,1,,,\n"
    )
    return [tmp_path / "sweep", tmp_path / "paper.csv"]


def test_a_published_mean_is_shown_and_changes_no_statistic(published, tmp_path):
    findings, sheets = analyse(published), sheets_of(*published)
    table = build_tables(findings)[0]
    assert table.rows[2:] == [
        ["X (published)", "99.00 ± 2.00 (n=5, s.d.)"],
        ["Y (published)", "70.00 ± 4.00 (s.e., at 3,000,000)"],
    ]
    assert table.bold == {("extractor=dummy", 1)}
    assert findings.verdict == analyse(published[:1]).verdict
    said = " ".join(findings.caveats)
    assert all(words in said for words in ("is of step 3,000,000", "on e are not shown", "--rename-env e E"))
    (tmp_path / "again.csv").write_text(sheets.pop("references.csv"))
    assert sheets == sheets_of(published[0])
    assert build_tables(analyse([published[0], tmp_path / "again.csv"]))[0] == table


def test_a_published_mean_is_drawn_hollow_and_does_not_stretch_the_curves(published, monkeypatch):
    monkeypatch.setattr(curves, "save", lambda figure, *_: figure)
    comparison = analyse(published).comparison
    figure, against_time = curves.draw_curves(comparison, arm_looks(comparison.methods))
    assert not against_time.axes[0].containers
    marks = [bar.lines[0] for bar in figure.axes[0].containers]
    assert [mark.get_xydata().tolist() for mark in marks] == [[[500, 50]], [[1000, 99]], [[1080, 70]]]
    assert {mark.get_markerfacecolor() for mark in marks} == {"white"}
    assert [text.get_text() for text in figure.axes[0].texts] == ["at 3M"]


@pytest.mark.parametrize(
    ("rows", "message"),
    [("X,E,5,1,-1", "line 2: .*cannot be negative"), ("X,E,5,1,1\nX,E,5,2,1", "two published results")],
)
def test_bad_published_means(published, rows, message):
    published[1].write_text(f"method,env,step,mean,std\n{rows}\n")
    with pytest.raises(UsageError, match=message):
        analyse(published)


def test_published_means_alone_make_no_report(published):
    with pytest.raises(UsageError, match="beside runs or scores"):
        analyse(published[1:])
