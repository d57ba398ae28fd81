"""Where `flock` holds only within a node, the other node's lock is a file that this one never sees."""

import json
import os
import time

import pytest
from support import TINY, start, statuses, wait_for

from ofenet_exp.runs import run_lock
from ofenet_exp.runs.folder import Run, find_runs


@pytest.fixture
def held_elsewhere(tmp_path, monkeypatch):
    run = Run(tmp_path / "sweep/arm/seed0")
    with monkeypatch.context() as patch:
        patch.setattr(run_lock.socket, "gethostname", lambda: "another-node")
        lock = run.lock()
    (run.path / ".lock").unlink()
    with lock:
        yield run, lock


def test_a_run_that_another_node_trains_is_neither_taken_nor_shown_as_abandoned(held_elsewhere):
    run, lock = held_elsewhere
    run.mark("running", step=5, launcher="far")
    assert (run.lock(), run.status()["state"]) == (None, "running")
    lock.close()
    with run.lock():
        assert run.is_locked()


def test_the_run_of_a_node_that_died_is_free_after_two_minutes(held_elsewhere):
    run, theirs = held_elsewhere
    os.utime(run.path / ".lease", (time.time() - 121,) * 2)
    with run.lock() as ours:
        assert (ours.is_ours(), theirs.is_ours()) == (True, False)
        theirs.close()
        assert (run.path / ".lease").exists()


@pytest.mark.slow
def test_a_worker_renews_its_lease_and_stops_writing_once_it_has_lost_it(tmp_path):
    with start(tmp_path, *TINY, "train.steps=1e7") as launcher:
        wait_for(lambda: any(status["step"] for status in statuses(tmp_path)))
        lease = find_runs(tmp_path)[0].path / ".lease"
        taken = lease.stat().st_mtime
        wait_for(lambda: lease.stat().st_mtime > taken, seconds=30)
        lease.write_text(json.dumps({"node": "another-node"}))
        printed = launcher.communicate(timeout=60)[0]
    assert "interrupted at step" in printed
    assert (statuses(tmp_path)[0]["state"], lease.exists()) == ("running", True)
