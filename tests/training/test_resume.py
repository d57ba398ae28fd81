"""Every environment, stopped and continued in this process, against a run that never stopped."""

import errno
import itertools
import json
import math
import os
import shutil

import pytest
import torch
from support import TINY, assert_same_run, choices_of, plan, train_here, untimed_metrics

from ofenet_exp import load_policy
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.runs import provenance, row_store
from ofenet_exp.runs.checkpoints import Checkpoints

NOT_FOR_REDQ = {"gym", "cartpole", "acrobot", "catch", "atari", "pettingzoo", "spread"}
ENVS = sorted(choices_of("env") - NOT_FOR_REDQ)
DRIFT = ["env=gym", "env.id=toy_envs:Drift-v0"]


def train_in_pieces(root, *overrides, stops):
    for stop_after in stops:
        assert train_here(root, *overrides, stop_after=stop_after).status()["state"] == "interrupted"
    return train_here(root, *overrides)


@pytest.mark.parametrize(("env", "extractor"), [*zip(ENVS, itertools.cycle(["ofenet", "dummy"]))])
def test_every_environment_trains_and_resumes_exactly(tmp_path, env, extractor):
    overrides = [f"env={env}", f"extractor={extractor}"]
    run = train_in_pieces(tmp_path, *overrides, stops=[90 if extractor == "ofenet" else 19])
    assert_same_run(run, train_here(tmp_path / "twin", *overrides))
    assert "notes" not in run.status()
    names = {name for row in untimed_metrics(run) for name in row}
    assert names >= {"eval/return", "train/return", "loss/critic", "loss/actor", "alpha"}
    assert (names >= {"loss/aux", "pretrain/loss", "pretrain/update"}) == (extractor == "ofenet")


@pytest.mark.parametrize(
    "overrides",
    [
        "agent=droq agent.dropout=0.1 agent.q_bias_episodes=1",
        "agent=droq agent.dropout=0.1 backend=autograd",
        "agent=sac agent.target=value agent.n_step=3 env.num_envs=3 train.steps=130",
        "agent.buffer_size=13 train.checkpoint_every=5",
        "agent.buffer_size=13 train.checkpoint_every=40",
        "extractor.batch_norm=false extractor.activation=relu optim=rmsprop",
        "env=gym env.id=toy_envs:Nested-v0 optim=sgd",
    ],
)
def test_stopping_in_every_phase_changes_nothing(tmp_path, overrides):
    # In warm-up, pretraining, training, an evaluation, and training again.
    run = train_in_pieces(tmp_path, *overrides.split(), stops=[0, 5, 28, 22, 12, 27])
    assert_same_run(run, train_here(tmp_path / "twin", *overrides.split()))


@pytest.mark.parametrize("first_budget", [10, 20, 30, 47])
def test_an_extended_run_equals_one_that_was_never_cut(tmp_path, first_budget):
    short = train_here(tmp_path, f"train.steps={first_budget}")
    assert untimed_metrics(short)[-1].keys() >= {"eval/return"}
    assert untimed_metrics(short)[-1]["step"] == first_budget
    assert_same_run(train_here(tmp_path), train_here(tmp_path / "twin"))


def test_an_environment_that_cannot_be_replayed_starts_a_new_episode_and_says_so(tmp_path):
    run = train_in_pieces(tmp_path, *DRIFT, "env.kwargs.fault=unseeded", stops=[10])
    assert run.status()["state"] == "finished"
    assert "could not be replayed to step 10" in run.status()["notes"][0]
    assert [row["step"] for row in untimed_metrics(run) if "train/return" in row] == [27, 44]


def test_continuing_under_another_commit_is_noted(tmp_path, monkeypatch):
    train_here(tmp_path, stop_after=10)
    monkeypatch.setattr(provenance, "commit", lambda: "abc123")
    status = train_here(tmp_path).status()
    assert "step 10 with different commit" in status["notes"][0]
    assert status["commit"] == "abc123"


@pytest.mark.parametrize("harm", ["flip", "truncate", "delete"])
def test_any_one_damaged_file_costs_at_most_an_interval(tmp_path, harm):
    twin, whole = train_here(tmp_path / "twin"), train_here(tmp_path / "whole", "train.steps=55")
    files = [path.relative_to(tmp_path / "whole") for path in whole.checkpoints_path.rglob("*.*")]
    assert {file.suffix for file in files} == {".safetensors", ".rows", ".parity"}
    for number, file in enumerate(files):
        root = shutil.copytree(tmp_path / "whole", tmp_path / str(number))
        content = bytearray((root / file).read_bytes())
        content[len(content) // 2] ^= 1
        (root / file).write_bytes(content if harm == "flip" else content[:40])
        if harm == "delete":
            (root / file).unlink()
        (planned,) = plan(root, *TINY).runs
        warnings = []
        assert Checkpoints(planned.run, warnings.append).load()["trainer"]["counters"]["step"] >= 50
        if file.suffix == ".rows" or (
            harm != "delete" and file == max(f for f in files if f.suffix == ".safetensors")
        ):
            assert "damaged" in warnings[0]
            assert file.name in warnings[0]
        assert_same_run(train_here(root), twin)


def test_with_every_checkpoint_damaged_nothing_is_overwritten(tmp_path):
    run = train_here(tmp_path, "train.steps=55")
    record = run.metrics_path.read_bytes()
    for path in run.checkpoints_path.glob("*.safetensors"):
        path.write_bytes(b"")
    with pytest.raises(UsageError, match=r"Every checkpoint is damaged.*delete"):
        train_here(tmp_path)
    assert run.metrics_path.read_bytes() == record


@pytest.mark.parametrize("failing_write", range(1, 5))
def test_a_write_that_fails_leaves_the_last_checkpoint_whole(tmp_path, monkeypatch, failing_write):
    train_here(tmp_path, "extractor=dummy", stop_after=10)
    calls = iter(range(1, 99))

    def fsync(descriptor):
        if next(calls) == 2 * failing_write - 1:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", fsync)
        train_here(tmp_path, "extractor=dummy")
    assert_same_run(train_here(tmp_path, "extractor=dummy"), train_here(tmp_path / "twin", "extractor=dummy"))


def test_a_checkpoint_writes_only_new_rows_and_forgets_overwritten_ones(tmp_path, monkeypatch):
    monkeypatch.setattr(row_store, "SEGMENT_BYTES", 400)  # ten rows of Pendulum
    run = train_here(tmp_path, "train.steps=50", "agent.buffer_size=70")
    before = {path: path.stat().st_mtime_ns for path in run.replay_path.glob("*.rows")}
    train_here(tmp_path, "train.steps=60", "agent.buffer_size=70")
    assert {path: path.stat().st_mtime_ns for path in before} == before
    assert sum(path.stat().st_size for path in run.replay_path.glob("*.rows")) == 60 * 40
    train_here(tmp_path, "train.steps=300", "agent.buffer_size=70")
    assert sum(path.stat().st_size for path in run.replay_path.glob("*.rows")) <= (70 + 25 + 10) * 40


@pytest.mark.parametrize(
    ("fault", "quantity"),
    [("observation", "observation"), ("reward", "reward"), ("huge_reward", "loss/critic")],
)
def test_divergence_names_its_step_and_quantity_and_keeps_the_last_good_checkpoint(tmp_path, fault, quantity):
    # Batches this large are sure to hold the faulty transition at once.
    run = train_here(tmp_path, *DRIFT, f"env.kwargs.fault={fault}", "agent.batch_size=512")
    status = run.status()
    assert (status["state"], status["reason"]) == (
        "diverged",
        f"non-finite {quantity} at step {status['step']}",
    )
    assert status["step"] == 40
    kept = Checkpoints(run, pytest.fail).load()["trainer"]
    assert kept["counters"]["step"] == 25
    assert all(torch.isfinite(tensor).all() for tensor in kept["agent"]["weights"].values())
    assert all(map(math.isfinite, load_policy(run.path)([0.0, 0.0])))
    for line in run.metrics_path.read_text().splitlines():
        json.loads(line, parse_constant=pytest.fail)
