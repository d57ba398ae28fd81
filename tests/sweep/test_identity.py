"""Which requests are one run, and which stored runs a launch finds or starts afresh."""

import shutil

import pytest
from support import plan, tiny, train_here

from ofenet_exp.runs.identity import arm_folder_name

SIZES = tiny("td3", "dummy")


def test_the_warm_ups_length_makes_another_run(tmp_path):
    assert len(plan(tmp_path, "train.random_steps=300,400").runs) == 2


@pytest.mark.parametrize("budgets", ["3000,4000", "4000,3000"])
def test_runs_that_differ_only_in_their_budget_are_one_with_the_longest(tmp_path, budgets):
    (planned,) = plan(tmp_path, f"train.steps={budgets}").runs
    assert planned.config["train"]["steps"] == 4000


def test_a_pretrained_extractor_counts_by_its_weights_and_not_by_its_path(tmp_path):
    sizes = [*tiny("td3", "ofenet"), "extractor.pretrain_steps=1", "train.steps=20"]
    source = train_here(tmp_path / "source", sizes=sizes).path
    copy = shutil.copytree(source, tmp_path / "copy")
    assert len(plan(tmp_path, *sizes, f"extractor.pretrained='{source}','{copy}'").runs) == 1


def test_a_stored_run_without_the_later_keys_is_found(tmp_path):
    sizes = [*SIZES, "train.steps=21"]
    run = train_here(tmp_path, sizes=sizes)
    config = run.config()
    del config["env"]["wrappers"], config["tf32"], config["agent"]["realign"]
    run.freeze(config)
    run.update(owner={})
    run.path.parent.rename(run.sweep / arm_folder_name(config))  # as the earlier release would have named it
    assert plan(tmp_path, *sizes).runs[0].action == "finished"


def test_rerun_diverged_leaves_the_other_runs_alone(tmp_path):
    sizes = [*SIZES, "train.steps=21"]
    train_here(tmp_path, "seed=0", sizes=sizes).mark("diverged")
    train_here(tmp_path, "seed=1", sizes=sizes)
    train_here(tmp_path, "seed=2", sizes=sizes, stop_after=5)
    runs = plan(tmp_path, *sizes, "seed=0,1,2", "rerun=diverged").runs
    assert [planned.action for planned in runs] == ["restarted", "finished", "resumed"]
