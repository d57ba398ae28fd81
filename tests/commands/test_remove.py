"""`ofenet remove` and `ofenet restore`, and a launch of runs that another name has finished."""

import shlex
import shutil

import pytest
from searching import X, search
from support import plan, tiny, train_here

from ofenet_exp.cli import main
from ofenet_exp.report.findings import analyse
from ofenet_exp.runs.folder import find_runs

SIZES = [*tiny("sac", "dummy"), "train.steps=22"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    for word in ("seed=0", "seed=1", "agent.tau=0.1"):
        train_here(root, word, sizes=SIZES)
    (root / "default/arms.yaml").write_text("arms: {agent.tau=0.1: Quick}")
    return root


@pytest.fixture
def sweep(tmp_path, trained, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return shutil.copytree(trained, tmp_path / "my runs") / "default"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*") if path.name != ".lock"}


def left(sweep):
    return sorted((run.config()["agent"]["tau"], run.seed) for run in find_runs(sweep))


@pytest.mark.parametrize(
    ("words", "kept"),
    [
        ("Quick", [(0.005, 0), (0.005, 1)]),
        ("agent.tau=5e-3", [(0.1, 0)]),
        ("agent.tau=0.005 seed=0", [(0.005, 1), (0.1, 0)]),
        ("seed=0", [(0.005, 1)]),
    ],
)
def test_the_command_that_a_removal_prints_undoes_it(sweep, capsys, words, kept):
    before = contents(sweep)
    assert main(["remove", str(sweep), *words.split()]) == 0
    assert left(sweep) == kept
    assert len(analyse([sweep]).comparison.trials) == len(kept)
    assert main(shlex.split(capsys.readouterr().out.rpartition(": ofenet ")[2])) == 0
    assert contents(sweep) == before


def test_a_damaged_run_can_be_removed_by_its_seed_or_its_folder(sweep):
    first, second = (run for run in find_runs(sweep) if run.config()["agent"]["tau"] == 0.005)
    (second.path / "config.yaml").write_text("{")
    assert main(["remove", str(sweep), "seed=1"]) == 0
    (first.path / "config.yaml").write_text("{")
    assert main(["remove", str(first.path)]) == 0
    assert left(sweep) == [(0.1, 0)]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (["remove"], "is a whole sweep"),
        (["remove", "Quik"], "Did you mean Quick?"),
        (["remove", "Quick", "seed=1"], "seed=1 fits no run here. Give one or more of seed=0."),
        (["remove", ""], "fits no arm"),
        (["restore"], "is not a folder that `ofenet remove` made"),
    ],
)
def test_bad_words_move_nothing(sweep, capsys, command, message):
    before = contents(sweep)
    assert main([command[0], str(sweep), *command[1:]]) == 2
    assert message in capsys.readouterr().err
    assert contents(sweep) == before


def test_nothing_moves_while_one_of_the_runs_is_in_use(sweep, capsys):
    with [run for run in find_runs(sweep) if run.seed == 0][-1].lock():
        assert main(["remove", str(sweep), "seed=0"]) == 2
    assert "ofenet cancel" in capsys.readouterr().err
    assert len(left(sweep)) == 3


def test_a_removed_run_is_trained_anew_and_is_then_not_restored_over(sweep, capsys):
    assert main(["remove", str(sweep), "Quick"]) == 0
    train_here(sweep.parent, "agent.tau=0.1", "agent.gamma=0.99", sizes=SIZES)  # under another label
    before = contents(sweep)
    assert main(["restore", str(sweep / "_set_aside/removed-1")]) == 2
    assert "has been launched again" in capsys.readouterr().err
    assert contents(sweep) == before


@pytest.mark.slow
def test_a_search_keeps_its_runs(tmp_path, capsys):
    sweep = search(tmp_path, X, "seed=0", "search.trials=2", "search.test_seeds=[9]")[0].sweep
    assert main(["remove", str(sweep), "seed=9"]) == 2
    assert "is a search" in capsys.readouterr().err


def notes_elsewhere(sweep, *words):
    notes = plan(sweep.parent, *SIZES, "name=again", *words).notes
    return [note for note in notes if "already finished" in note]


def test_a_launch_names_the_runs_that_another_name_has_finished(sweep):
    (note,) = notes_elsewhere(sweep, "seed=0,1,2")
    assert note.startswith("name=default has already finished 2 of the runs")
    train_here(sweep.parent, "name=again", "seed=2", sizes=SIZES)
    command, *paths, flag, _ = shlex.split(note.rpartition(": ofenet ")[2])
    assert (command, paths, flag) == ("report", [str(sweep), str(sweep.with_name("again"))], "--out")
    assert len(analyse([sweep, sweep.with_name("again")]).comparison.trials) == 4


def test_a_launch_is_silent_on_runs_that_are_other_shorter_or_damaged(sweep):
    assert not notes_elsewhere(sweep, "agent.tau=0.2") + notes_elsewhere(sweep, "train.steps=23")
    for run in find_runs(sweep):
        run.metrics_path.write_text("")
    assert not notes_elsewhere(sweep)


def test_a_launch_is_silent_on_runs_that_trained_with_other_code(levels):
    levels.launch("agent=idea")
    assert "already finished" in levels.launch("agent=idea name=second")
    levels.edit("idea.py", "0.2", "0.8")
    assert "already finished" not in levels.launch("agent=idea name=third")


def test_an_arm_that_is_linked_in_stays_in_its_own_sweep(sweep, capsys):
    arm, before = find_runs(sweep)[0].path.parent, contents(sweep)
    (other := sweep.with_name("other")).mkdir()
    (other / arm.name).symlink_to(arm)
    assert main(["remove", str(other), "seed=0"]) == 2
    assert "Delete the link" in capsys.readouterr().err
    assert contents(sweep) == before


def test_a_restored_seed_joins_its_arm_under_a_newer_label(sweep):
    assert main(["remove", str(sweep), "seed=1"]) == 0
    (arm,) = (run.path.parent for run in find_runs(sweep) if run.config()["agent"]["tau"] == 0.005)
    renamed = arm.rename(arm.with_name(f"other-{arm.name.rpartition('-')[2]}"))
    assert main(["restore", str(sweep / "_set_aside/removed-1")]) == 0
    assert sorted(path.name for path in renamed.glob("seed*")) == ["seed0", "seed1"]
    assert not arm.exists()
