"""Real launches and real training, mirrored."""

import os
import signal
import sys

import pytest
from mirrored_runs import logged, processes_of, uid
from support import TINY, assert_same_run, launch, ofenet, plan, start, train_here, wait_for
from wandb_files import offline_run

from ofenet_exp.basics.errors import TaskFailed, UsageError
from ofenet_exp.runs.folder import find_runs
from ofenet_exp.runs.metrics import read_metrics

DRIFT = ["env=gym", "env.id=toy_envs:Drift-v0"]


def start_slowly(root, *overrides):
    """A launch that is some way in, and slow for as long as the returned file exists."""
    gate = root.parent / "gate"
    gate.touch()
    overrides = [*TINY, *DRIFT, f"+env.kwargs.gate={gate}", "train.steps=150", "agent.utd=1", *overrides]
    launcher = start(root, *overrides)
    wait_for(lambda: any(b"eval/return" in path.read_bytes() for path in root.glob("*/*/*/metrics.jsonl")))
    return launcher, gate, overrides


@pytest.mark.parametrize(
    ("override", "variable", "message"),
    [
        ("wandb.mode=online", None, r"wandb.mode=online: you are not logged in.*`wandb login`"),
        ("wandb.mode=auto", "ofline", "WANDB_MODE=ofline: it should be online, offline or disabled"),
        ("wandb.project=a/b", None, "wandb.project=a/b: .*none of /"),
        ("tensorboard=true", None, "pip install tensorboard"),
    ],
)
def test_what_cannot_be_mirrored_is_refused_at_the_start(tmp_path, monkeypatch, override, variable, message):
    monkeypatch.setitem(sys.modules, "tensorboard", None)  # as if it were not installed
    if variable:
        monkeypatch.setenv("WANDB_MODE", variable)
    with pytest.raises(UsageError, match=message):
        plan(tmp_path / "runs", override)
    assert not (tmp_path / "runs").exists()


@pytest.mark.slow
def test_an_interrupted_sweep_has_the_right_offline_files_before_and_after_it_resumes(tmp_path):
    root = tmp_path / "runs"
    launcher, gate, overrides = start_slowly(root, "extractor=ofenet,dummy", "launcher.workers=1")
    os.killpg(launcher.pid, signal.SIGINT)
    launcher.communicate()
    assert launcher.returncode == 130
    (stopped,) = [run for run in find_runs(root) if read_metrics(run.metrics_path)]
    assert logged(offline_run(stopped).history) == read_metrics(stopped.metrics_path)
    assert offline_run(stopped).summary["state"] == "interrupted"

    gate.unlink()
    assert launch(root, *overrides).returncode == 0

    for run, extractor in zip(find_runs(root), ("dummy", "ofenet"), strict=True):
        copy = offline_run(run)
        assert logged(copy.history) == read_metrics(run.metrics_path)
        assert (copy.info.run_id, copy.info.run_group, copy.exit_code) == (uid(run), run.arm, 0)
        assert copy.info.display_name == f"toy_envs:Drift-v0 extractor={extractor} seed=0"
        assert copy.config.items() >= run.config().items()
        assert copy.summary["eval/return"] == run.status()["return"]
        assert {"features/effective_rank", "features/dormant_share"} <= copy.summary.keys()
    wait_for(lambda: not processes_of(tmp_path))


@pytest.mark.slow
def test_a_killed_sweep_leaves_no_process_and_sync_puts_wandb_right(tmp_path, server):
    root = tmp_path / "runs"
    launcher, gate, overrides = start_slowly(root, "wandb.mode=online")
    (run,) = find_runs(root)
    wait_for(lambda: uid(run) in server.runs and server.runs[uid(run)].history)
    server.answering.clear()  # so that wandb's service has a reason to linger
    launcher.kill()
    launcher.communicate()
    wait_for(lambda: not processes_of(tmp_path))
    server.answering.set()
    copy = server.runs[uid(run)]
    assert copy.state == "running"

    assert ofenet("sync", root).returncode == 0
    assert (copy.state, logged(copy.history)) == ("preempted", read_metrics(run.metrics_path))

    gate.unlink()
    assert launch(root, *overrides).returncode == 0
    assert list(server.runs) == [uid(run)]
    assert (copy.state, logged(copy.history)) == ("finished", read_metrics(run.metrics_path))
    assert "finished, up to date" in ofenet("sync", root).stdout


@pytest.mark.slow
def test_a_segfault_under_a_local_launcher_reaches_wandb_as_failed(tmp_path, server):
    assert launch(tmp_path / "runs", *TINY, *DRIFT, "+env.kwargs.fault=segfault").returncode == 1
    (copy,) = server.runs.values()
    assert copy.state == "failed"
    assert "SIGSEGV" in copy.summary["reason"]


@pytest.mark.slow
def test_a_worker_with_its_own_mirror_trains_exactly_as_one_without(tmp_path, server):
    assert train_here(tmp_path / "mirrored", "tensorboard=true", stop_after=60).status()["step"] < 45
    run = train_here(tmp_path / "mirrored", "tensorboard=true", "train.steps=45")
    first = read_metrics(run.metrics_path)
    run = train_here(tmp_path / "mirrored", "tensorboard=true")

    assert_same_run(run, train_here(tmp_path / "plain", "wandb.mode=disabled"))
    (copy,) = server.runs.values()
    assert logged(copy.history) == first + [row for row in read_metrics(run.metrics_path) if row["step"] > 45]
    assert copy.config["train"]["steps"] == 60


@pytest.mark.slow
def test_a_worker_that_raises_tells_its_own_mirror(tmp_path, server):
    with pytest.raises(TaskFailed, match="the simulator broke"):
        train_here(tmp_path / "runs", *DRIFT, "+env.kwargs.fault=raise")
    (copy,) = server.runs.values()
    assert copy.state == "failed"
    assert "RuntimeError: the simulator broke" in copy.summary["reason"]
