"""Runs that differ in their code or in their settings never share a mean."""

import json

import pytest
from levels import Project, reported

from ofenet_exp import load_runs
from ofenet_exp.runs.folder import find_runs
from ofenet_exp.tracking.description import name_sweep

SEARCH = "agent=steady agent.level=choice(0.3,-0.5) search.trials=2 search.rungs=1 search.test_seeds=[7]"


def test_an_edit_is_refused_until_the_stale_runs_are_trained_again(levels):
    levels.launch("agent=idea seed=0")
    levels.edit("idea.py", "0.2", "0.8")
    refusal = levels.launch("agent=idea seed=0,1", status=2)
    assert all(word in refusal for word in ("idea.py", "rerun=stale", "edits=harmless"))
    assert "idea.py" in levels.launch("agent=idea seed=1", status=2)
    assert "stale" in levels.ofenet("status multirun")
    assert [run["stale"] for run in json.loads(levels.ofenet("status multirun --json"))] == [["idea.py"]]
    levels.launch("agent=idea seed=0,1 rerun=stale")
    assert levels.scores() == [[4, 4]]
    assert "2 finished" in levels.launch("agent=idea seed=0,1 rerun=stale")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("from steady", "# My idea\nfrom steady"),
        ("(Steady):\n", '(Steady):\n    """Plays a fifth."""\n\n'),
        (
            "(setup, extractor, level=0.2)",
            "(\n            setup, extractor,\n            level = .2,\n        )",
        ),
        ("\n", "\r\n"),
    ],
)
def test_comments_docstrings_and_layout_are_no_change(levels, old, new):
    levels.launch("agent=idea seed=0")
    levels.edit("idea.py", old, new)
    assert "idea.py" not in levels.launch("agent=idea seed=0,1") + levels.ofenet("status multirun")
    assert levels.scores() == [[1, 1]]


def test_a_helper_that_a_constructor_imports_from_elsewhere_counts(levels):
    levels.write("elsewhere/helper.py", "LEVEL = 0.2\n")
    levels.edit("idea.py", "super()", "from helper import LEVEL\n        super()")
    levels.edit("idea.py", "0.2", "LEVEL")
    levels.launch("agent=idea")
    levels.edit("elsewhere/helper.py", "0.2", "0.8")
    assert "helper.py" in levels.launch("agent=idea", status=2)
    levels.launch("agent=idea rerun=stale")
    assert levels.scores() == [[4]]


@pytest.mark.parametrize(
    ("before", "after"), [("local.py", "local/__init__.py"), (None, "local.py"), ("local.py", None)]
)
def test_a_file_that_comes_or_goes_is_a_change(levels, before, after):
    optional = "try:\n    from local import LEVEL\nexcept ImportError:\n    LEVEL = 0.2\n"
    levels.edit("idea.py", "0.2", "LEVEL")
    levels.edit("idea.py", "class Idea", f"{optional}class Idea")
    if before:
        levels.write(before, "LEVEL = 0.4\n")
    levels.launch("agent=idea")
    if before:
        (levels.folder / before).unlink()
    if after:
        levels.write(after, "LEVEL = 0.8\n")
    assert (after or before) in levels.launch("agent=idea seed=0,1", status=2)
    levels.launch("agent=idea edits=harmless")
    assert "1 finished" in levels.launch("agent=idea")


def test_a_mistaken_word_ends_with_the_runs_that_it_was_about(levels):
    levels.launch("agent=idea")
    levels.edit("idea.py", "0.2", "0.8")
    levels.launch("agent=idea edits=harmless")
    levels.launch("agent=idea rerun=all")
    levels.edit("idea.py", "0.8", "0.2")
    levels.launch("agent=idea seed=0,1", status=2)


def test_an_edit_to_a_file_that_the_runs_never_imported_is_none_of_theirs(levels):
    levels.launch("agent=steady")
    levels.edit("idea.py", "0.2", "0.8")
    assert "1 finished" in levels.launch("agent=steady")


def test_a_search_does_not_keep_the_winner_of_other_code(levels):
    levels.launch(SEARCH)
    assert levels.scores() == [[1.5]]
    levels.edit("steady.py", "fill_(level)", "fill_(-level)")
    assert "steady.py" in levels.launch(SEARCH, status=2)
    levels.launch(f"{SEARCH} rerun=stale")
    assert levels.scores() == [[2.5]]


def test_two_projects_classes_of_one_name_are_two_methods(levels, tmp_path):
    other = Project(tmp_path / "other")
    other.edit("idea.py", "0.2", "0.8")
    levels.launch("agent=idea seed=0")
    other.launch("agent=idea seed=1")
    assert sorted(reported(levels.sweep(), other.sweep()).values()) == [[1], [4]]
    with pytest.warns(UserWarning, match="idea.py differs"):
        assert load_runs(levels.sweep(), other.sweep())["arm"].nunique() == 2


def test_stale_seeds_that_a_launch_leaves_out_stay_apart(levels):
    levels.launch("agent=idea seed=0,1")
    levels.edit("idea.py", "0.2", "0.8")
    levels.launch("agent=idea seed=1 rerun=stale")
    assert levels.scores() == [[1], [4]]
    assert len({names.group for names in name_sweep(find_runs(levels.sweep())).values()}) == 2


def test_a_default_that_moves_leaves_the_older_runs_their_value(levels):
    levels.launch("agent=idea seed=0")
    levels.edit("idea.py", "extractor):", "extractor, *, gain: float = 0.2):")
    levels.edit("idea.py", "level=0.2", "level=gain")
    levels.launch("agent=idea seed=1 edits=harmless")
    levels.edit("idea.py", "float = 0.2", "float = 0.8")
    assert "3 new" in levels.launch("agent=idea agent.gain=0.8 seed=0,1,2")
    assert "2 finished" in levels.launch("agent=idea agent.gain=0.2 seed=0,1 edits=harmless")
    assert levels.scores() == [[1, 1], [4, 4, 4]]


def test_a_harmless_edit_is_declared_once_and_joins_the_seeds_of_two_folders(levels):
    levels.launch("agent=idea seed=0")
    levels.edit("idea.py", "extractor):", "extractor, *, unused: int = 1):")
    levels.launch("agent=idea seed=1 name=later edits=harmless")
    assert levels.scores("default", "later") == [[1, 1]]
    assert "1 finished" in levels.launch("agent=idea seed=0")


def test_a_search_goes_on_after_a_harmless_edit(levels):
    levels.launch(SEARCH)
    levels.edit("steady.py", "drift: float = 0.0,", "drift: float = 0.0, unused: int = 1,")
    levels.launch(f"{SEARCH} search.test_seeds=[7,8] edits=harmless")
    assert levels.scores() == [[1.5, 1.5]]


def test_an_edited_yaml_file_is_named_by_its_key(levels):
    levels.write("conf/agent/steady.yaml", "_target_: steady.Steady\nlevel: 0.2\n")
    levels.launch("agent=steady")
    levels.edit("conf/agent/steady.yaml", "0.2", "0.4")
    assert "agent.level was 0.2 and is now 0.4" in levels.launch("agent=steady")
    status = levels.ofenet("status multirun")
    assert "agent.level=0.2" in status
    assert "agent.level=0.4" in status


def test_a_winners_tuning_seeds_are_no_results_in_another_folder(levels):
    levels.launch(f"{SEARCH} env.kwargs.luck=0.5 seed=0,1")
    levels.launch("agent=steady agent.level=0.3 env.kwargs.luck=0.5 seed=0,1,2 name=again")
    assert [len(scores) for scores in levels.scores("default", "again")] == [2]  # seeds 2 and 7


def test_a_search_takes_nothing_from_a_sweep(levels):
    levels.launch("agent=steady agent.level=0.3,-0.5 seed=0,1")
    assert "a name of its own" in levels.launch(SEARCH, status=2)
    assert levels.scores() == [[-2.5, -2.5], [1.5, 1.5]]


def test_a_pruned_search_whose_leader_diverges_finds_the_next_best(levels):
    search = "agent=steady agent.level=choice(0.3,0.2) agent.breaks_above=0.25 search.trials=2 search.rungs=2"
    search += " search.reduction=2 search.test_seeds=[7] train.steps=40"
    levels.launch(f"{search} launcher.workers=2", status=130)
    levels.ofenet("prune multirun/default")
    levels.launch(search)
    assert levels.scores() == [[1]]
