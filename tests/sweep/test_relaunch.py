"""One arm again, while the sweep's other arms and names stay as they were."""

import csv
import shutil
from pathlib import Path

import pytest
from searching import X, search
from support import TESTS, TINY, ofenet, plan, train_planned, untimed_metrics

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.config.source import ConfigSource
from ofenet_exp.report.findings import analyse
from ofenet_exp.runs.folder import find_runs
from ofenet_exp.sweep.relaunch import prepare_again

EXPERIMENT = """# @package _global_
name: study
study:
  overrides: [agent=sac, "seed=0,1"]
  baseline: plain
  arms:
    slow: {name: Slow, overrides: [extractor=ofenet, extractor.lr=1e-4]}
    plain: {name: SAC, overrides: [extractor=dummy]}
"""
SIZES = [word for word in TINY if not word.startswith("agent.n_critics")] + ["train.steps=22", "+trial=2"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("relaunch")
    (root / "experiment").mkdir()
    (root / "experiment/study.yaml").write_text(EXPERIMENT)
    words = [*SIZES, "extractor.pretrain_steps=1", "experiment=study"]
    first = plan(root, *words, source=ConfigSource(extra=root))
    first.study.write_names(first.sweep)
    for planned in first.runs:
        train_planned(planned)
    return root, words


@pytest.fixture
def sweep(trained, tmp_path):
    """Moved, and without the experiment's file."""
    return shutil.copytree(trained[0] / "study", tmp_path / "moved")


def again(path, *words):
    return prepare_again(ConfigSource(), path, words)[0]


def actions(planned):
    return [(p.config["origin"]["study"]["arm"], p.config["seed"], p.action) for p in planned.runs]


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_one_arm_trains_afresh_to_the_same_result_and_nothing_else_changes(sweep):
    (slow,), (plain,) = sweep.glob("*-ofenet-*"), sweep.glob("*-dummy-*")
    before, kept = analyse([sweep]), (files(plain), (sweep / "arms.yaml").read_bytes())
    metrics = [untimed_metrics(run) for run in find_runs(slow)]
    planned = again(sweep, "Slow", "rerun=all")
    planned.study.write_names(sweep)
    assert actions(planned) == [("slow", 0, "restarted"), ("slow", 1, "restarted")]
    assert [untimed_metrics(train_planned(each)) for each in planned.runs] == metrics
    assert (files(plain), (sweep / "arms.yaml").read_bytes()) == kept
    after = analyse([sweep])
    assert (after.comparison.methods, after.baseline, after.verdict) == (
        ["Slow", "SAC"],
        "SAC",
        before.verdict,
    )


@pytest.mark.parametrize("name", ["slow", "extractor.lr=1e-4"])
def test_an_arm_goes_by_its_key_its_name_or_its_settings(sweep, name):
    assert actions(again(sweep, name, "Pendulum-v1", "seed=1")) == [("slow", 1, "finished")]


def test_a_folder_is_enough_and_seeds_budget_and_launcher_may_change(sweep):
    (plain,) = sweep.glob("*-dummy-*")
    assert actions(again(plain / "seed1", "train.steps=30")) == [("plain", 1, "extended")]
    assert actions(again(plain, "seed=1,2")) == [("plain", 1, "finished"), ("plain", 2, "new")]
    assert again(plain, "launcher.workers=1", "launcher=local").shared["launcher"]["workers"] == 1


def test_a_damaged_run_takes_the_settings_of_its_arm(sweep):
    (slow,), (plain,) = sweep.glob("*-ofenet-*"), sweep.glob("*-dummy-*")
    shutil.copytree(slow / "seed0", plain / "seed0", dirs_exist_ok=True)
    assert actions(again(sweep, "SAC", "rerun=damaged")) == [
        ("plain", 0, "restarted"),
        ("plain", 1, "finished"),
    ]


def test_a_backup_is_never_taken_for_its_original(sweep):
    (plain,) = sweep.glob("*-dummy-*")
    backup = shutil.copytree(plain, f"{plain}.bak")
    with pytest.raises(UsageError, match="It is a copy"):
        prepare_again(ConfigSource(), Path(backup), ["rerun=all"])
    assert {planned.run.path.parent for planned in again(sweep, "SAC").runs} == {plain}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("rerun=all", "leaves 2 arms. Name one of: SAC; Slow"),
        ("Slwo", "Did you mean Slow"),
        ("SAC agent.tau=0.3", "agent.tau=0.3 fits no arm"),
        ("SAC name=other", "keeps its folder"),
        ("SAC train.steps=30,40", "give one value"),
        ("SAC rerun=everything", "rerun=everything"),
        ("SAC launcher=slrum", "Did you mean slurm"),
    ],
)
def test_bad_words_are_explained(sweep, words, message):
    with pytest.raises(UsageError, match=message):
        again(sweep, *words.split())


@pytest.mark.parametrize(
    "narrowing", ["~study.arms.slow", "~study.arms.plain study.baseline=null", "extractor=dummy"]
)
def test_a_launch_of_part_of_an_experiment_keeps_its_names_and_order(trained, sweep, narrowing):
    root, words = trained
    words = [
        *words,
        *narrowing.split(),
        "name=moved",
        "seed=0",
        "rerun=all",
    ]
    planned = plan(sweep.parent, *words, source=ConfigSource(extra=root))
    planned.study.write_names(sweep)
    train_planned(*planned.runs)
    findings = analyse([sweep])
    assert (findings.comparison.methods, findings.baseline) == (["Slow", "SAC"], "SAC")
    assert "No baseline was given" not in " ".join(findings.choices)


@pytest.mark.slow
def test_a_search_is_continued_whole_and_as_it_was(tmp_path):
    done, _ = search(tmp_path, X, "search.trials=2", "search.test_seeds=[5]")
    with pytest.raises(UsageError, match="is a search"):
        again(done.sweep, "agent=dqn")
    with pytest.raises(UsageError, match=r"holds another search: train\.steps"):
        again(done.sweep, "train.steps=99")


@pytest.mark.slow
def test_the_arms_of_earlier_releases_are_found_again(tmp_path, monkeypatch):
    sweep = shutil.copytree(TESTS / "stored/5f0f7be/runs", tmp_path / "runs")
    for arm in (arm for arm in sweep.iterdir() if not arm.name.startswith("slider")):
        (planned,) = again(arm, "train.steps=1000").runs
        assert (planned.run.path.parent, planned.action) == (arm, "extended")


@pytest.mark.slow
def test_the_command(sweep):
    done = ofenet("relaunch", sweep, "SAC", "seed=2")
    assert done.returncode == 0, done.stdout + done.stderr
    with (sweep / "report/summary.csv").open() as file:
        assert {row["seeds"] for row in csv.DictReader(file) if row["method"] == "SAC"} == {"3"}
