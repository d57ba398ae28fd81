"""What a sweep will cost, and how many runs fit."""

import itertools
import time
import types

import pytest
from support import TINY, plan, tiny

from ofenet_exp.backends.cpu import native
from ofenet_exp.backends.cpu.replay.tape import Tape
from ofenet_exp.cli import main
from ofenet_exp.launchers.machine import Machine
from ofenet_exp.sweep import estimate


def test_a_dry_run_measures_the_cost_and_writes_nothing(tmp_path, capsys):
    assert main(["launch", "-m", f"root={tmp_path}", *TINY, "extractor=ofenet,dummy", "dry_run=true"]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert "from timing 2 of 2 workloads" in lines[-4]
    assert [line.split()[0] for line in lines[-3:]] == ["time", "memory", "disk"]
    assert not list(tmp_path.iterdir())


def test_a_dry_run_times_every_agent_and_extractor_however_slow(tmp_path, monkeypatch):
    monkeypatch.setattr(estimate, "_BUDGET_SECONDS", 0)
    planned = plan(tmp_path, *TINY, "agent=sac,droq", "extractor=dummy", "agent.batch_size=4,8")
    cost = estimate.estimate(planned)
    assert (cost.timed, cost.workloads, len(cost.seconds)) == (2, 4, 4)


@pytest.mark.skipif(not native.library(), reason="nothing is recorded without the kernels")
@pytest.mark.parametrize("pair", ["sac ofenet", "flashsac sale", "xqc dummy", "td3 dummy", "td7 sale"])
def test_recording_an_update_once_is_not_counted_for_every_step(tmp_path, monkeypatch, pair):
    """On this clock a recording takes a year, and anything else a tenth of a second."""
    recordings, ticks, record = [], itertools.count(), Tape.recording
    monkeypatch.setattr(Tape, "recording", lambda tape: recordings.append(tape) or record(tape))
    clock = {"perf_counter": lambda: 0.1 * next(ticks) + 3e7 * len(recordings), "monotonic": time.monotonic}
    monkeypatch.setattr(estimate, "time", types.SimpleNamespace(**clock))
    (seconds,) = estimate.estimate(plan(tmp_path, *tiny(*pair.split()))).seconds
    assert recordings
    assert seconds < 1e6


@pytest.mark.parametrize(
    ("seconds", "at_once", "wall"),
    [([8, 8, 19], 2, 27), ([19, 8, 8], 2, 19), ([5, 5, 5], 2, 10), ([1, 2, 3], 1, 6), ([1, 2, 3], 3, 3)],
)
def test_the_estimated_wall_time_follows_the_queue(seconds, at_once, wall):
    assert estimate.wall_seconds(seconds, at_once) == wall


def test_workers_fit_the_cores_the_memory_and_the_gpus():
    machine = Machine(cores=32, memory=100 * 10**9, gpus=("3", "5"))
    assert machine.runs_that_fit(threads=2, storage_bytes=0, device="cpu") == 16
    assert machine.runs_that_fit(threads=1, storage_bytes=29 * 10**9, device="cpu") == 3
    assert machine.runs_that_fit(threads=1, storage_bytes=0, device="auto") == 8
    assert (machine.gpus_for("cuda:1"), machine.gpus_for("cuda:2")) == (("5",), ())
