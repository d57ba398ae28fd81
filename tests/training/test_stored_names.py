"""A class or an attribute that is renamed keeps its stored runs."""

import pytest
from support import assert_same_run, plan, tiny, train_here

from ofenet_exp import load_policy
from ofenet_exp.basics.errors import UsageError

SIZES = tiny("sac", "dummy")


def parts(agent, extractor):
    return [f"agent._target_=toy_parts.{agent}", f"extractor._target_=toy_parts.{extractor}"]


BEFORE, AFTER = parts("Counting", "Fourier"), parts("RenamedCounting", "RenamedFourier")


@pytest.mark.parametrize(("first", "then"), [(BEFORE, AFTER), (AFTER, BEFORE)])
def test_a_run_is_found_and_extended_under_the_other_name(tmp_path, first, then):
    run = train_here(tmp_path, *first, "train.steps=40", sizes=SIZES)
    with pytest.raises(UsageError, match="edits=harmless"):
        plan(tmp_path, *SIZES, *then)
    assert train_here(tmp_path, *then, "edits=harmless", sizes=SIZES) == run
    assert_same_run(run, train_here(tmp_path / "twin", *first, sizes=SIZES))


def test_a_policy_plays_through_the_renamed_class(tmp_path):
    path, obs = train_here(tmp_path, *BEFORE, sizes=SIZES).path, [0.6, 0.8, -1.0]
    renamed = load_policy(path, allow=["toy_parts.RenamedFourier"])
    assert type(renamed.network.extractor).__name__ == "RenamedFourier"
    assert renamed(obs) == load_policy(path, allow=["toy_parts.Fourier"])(obs)
    with pytest.raises(UsageError, match=r"uses toy_parts.Fourier"):
        load_policy(path, allow=["toy_parts.ChildOfRenamed"])
    with pytest.raises(UsageError, match="allow it by its new name"):
        load_policy(path, allow=["toy_parts.NoLongerThere"])


def test_a_subclass_is_another_method_and_another_import_path_is_not(tmp_path):
    train_here(tmp_path, *BEFORE, sizes=SIZES)
    assert plan(tmp_path, *SIZES, *parts("Counting", "ChildOfRenamed")).runs[0].action == "new"
    train_here(tmp_path, sizes=SIZES)
    assert plan(tmp_path, *SIZES, "agent._target_=toy_parts.REDQ").runs[0].action == "finished"
