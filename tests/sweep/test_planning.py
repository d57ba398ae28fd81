"""From settings to a plan: collapsing, identity, and what is on disk."""

import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import TINY, plan, train_here

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.cli import main


def folder(root, overrides=""):
    (planned,) = plan(root, *overrides.split()).runs
    return planned.run.path


def arm_hash(root, overrides=""):
    return folder(root, overrides).parent.name[-10:]


def test_a_setting_that_does_not_apply_collapses_the_arm(tmp_path):
    axes = "extractor=ofenet,dummy extractor.batch_norm=true,false extractor.activation=SiLU,ReLU seed=0,1"
    planned = plan(tmp_path, *axes.split())
    assert "10 runs in 5 arms: 10 new, 0 resumed, 0 finished" in planned.describe()
    assert "extractor.batch_norm does not apply to extractor=dummy, and is ignored there." in planned.notes
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "overrides",
    [
        "train.steps=1e6 train.checkpoint_every=1_000 device=cpu threads=2 rerun=all name=007",
        "backend=autograd wandb.mode=offline wandb.project=x launcher.workers=3 hydra.launcher.workers=2",
        "extractor.batch_norm=1 extractor.activation=SILU extractor.target_dim=3 agent.target_entropy=-1",
        "optim.lr=0.001 extractor.lr=1e-3 agent.buffer_size=1e6 agent.reward_scale=1 agent.hidden=[64,64]",
        "optim.momentum=0.5 +agent.utd=20 optim.weight_decay=0 agent.hidden.0=64 ~agent.n_step",
    ],
)
def test_these_are_the_default_run(tmp_path, overrides):
    assert arm_hash(tmp_path, overrides) == arm_hash(tmp_path)


def test_these_are_other_runs(tmp_path):
    changes = [
        "",
        "agent.utd=19",
        "optim.lr=0.01",
        "env.kwargs.g=5",
        "train.eval_every=9",
        "+trial=2",
        "optim=adamw",
    ]
    assert len({arm_hash(tmp_path, change) for change in changes}) == len(changes)


def test_the_folder_is_readable_and_stored_runs_keep_theirs(tmp_path):
    path = folder(tmp_path, "agent=sac extractor.batch_norm=0 seed=3")
    assert path.parts[-3::2] == ("default", "seed3")
    assert path.parent.name.startswith("pendulum-sac-ofenet-batch_norm=false-")
    run = train_here(tmp_path)
    assert plan(tmp_path, *reversed(TINY), "agent.tau=0.005").runs[0].run == run


def test_the_plan_counts_what_is_on_disk(tmp_path):
    train_here(tmp_path, "seed=0")
    train_here(tmp_path, "seed=1", stop_after=5)
    assert (
        "3 runs in 1 arm: 1 new, 1 resumed, 1 finished" in plan(tmp_path, *TINY, "seed=range(3)").describe()
    )
    assert [run.action for run in plan(tmp_path, *TINY, "seed=0,1", "train.steps=61").runs] == [
        "extended",
        "resumed",
    ]
    assert plan(tmp_path, *TINY, "train.steps=30").runs[0].action == "finished"
    assert plan(tmp_path, *TINY, "seed=1", "threads=2").shared["threads"] == 1


def test_a_pruned_run_keeps_its_results_and_cannot_be_extended(tmp_path, capsys):
    finished, unfinished = train_here(tmp_path), train_here(tmp_path, "seed=1", stop_after=5)
    assert main(["prune", str(tmp_path)]) == 0
    assert "from 1 finished run" in capsys.readouterr().out
    assert (finished.replay_path.exists(), unfinished.replay_path.exists()) == (False, True)
    assert finished.policy_path.exists()
    assert plan(tmp_path, *TINY).pending == []
    with pytest.raises(UsageError, match=r"pruned.*rerun=all"):
        plan(tmp_path, *TINY, "train.steps=61")


@settings(max_examples=12)
@given(text=st.text("./\\~ %$é*?-a", min_size=1, max_size=12) | st.just("../" * 150))
def test_no_text_leaves_the_sweeps_folder(tmp_path_factory, text):
    root, quoted = tmp_path_factory.getbasetemp(), "'" + text.replace("\\", "\\\\") + "'"
    (planned,) = plan(root, f"+tag={quoted}").runs
    assert planned.run.path.resolve().parent.parent == root / "default"
    assert len(planned.run.arm.encode()) < 255
    try:
        assert plan(root, f"name={quoted}").sweep.resolve().parent == root
    except UsageError as error:
        assert "it should name one folder" in str(error)


def test_a_finished_run_without_checkpoints_is_not_silently_restarted(tmp_path):
    shutil.rmtree(train_here(tmp_path).checkpoints_path)
    with pytest.raises(UsageError, match="lost its checkpoints"):
        plan(tmp_path, *TINY, "train.steps=61")


def test_an_arm_is_found_in_a_renamed_folder(tmp_path):
    train_here(tmp_path).path.parent.rename(tmp_path / "default/baseline")
    assert plan(tmp_path, *TINY).pending == []


def test_launchers_that_spell_a_new_arm_differently_share_its_folder(tmp_path):
    plans = plan(tmp_path, "seed=0,1"), plan(tmp_path, "seed=0,1", "agent.gamma=0.99")
    for planned in plans:
        planned.claim_folders()
    assert [run.run for run in plans[0].runs] == [run.run for run in plans[1].runs]


def test_an_infinite_argument_reaches_the_environment(tmp_path):
    run = train_here(
        tmp_path, "env.kwargs.max_episode_steps=1e1", "env=hopper", "env.kwargs.healthy_z_range=[0.8,inf]"
    )
    assert run.config()["env"]["kwargs"] == {"max_episode_steps": 10, "healthy_z_range": [0.8, float("inf")]}


def test_status_keeps_the_sweeps_of_a_root_apart(tmp_path, capsys):
    train_here(tmp_path, "name=a"), train_here(tmp_path, "name=b")
    assert main(["status", str(tmp_path)]) == 0
    assert capsys.readouterr().out.splitlines().count("1 finished") == 2
