"""`ofenet status --watch`."""

import json
import os
import pty
import subprocess
import sys
import time

import pytest
from support import TINY, start

from ofenet_exp.cli import main
from ofenet_exp.commands import sparklines, watch, watch_view
from ofenet_exp.runs import launchers, run_lock
from ofenet_exp.runs.folder import Run
from ofenet_exp.runs.following import Follower
from ofenet_exp.runs.identity import arm_folder_name


def make_run(sweep, rate, seed, returns, state, env="Task-v0", **status):
    config = {"seed": seed, "env": {"id": env}, "optim": {"lr": rate}, "origin": {"typed": ["optim.lr"]}}
    run = Run(sweep / arm_folder_name(config) / f"seed{seed}")
    run.path.mkdir(parents=True)
    run.freeze(config)
    run.mark(state, step=100 * len(returns), steps=1000, **status)
    log(run, returns)
    return run


def log(run, returns, mode="w", first=1):
    with run.metrics_path.open(mode) as file:
        for at, value in enumerate(returns, first):
            file.write(json.dumps({"step": 100 * at, "eval/return": value}) + "\n")


def view(sweep, width=80, height=None):
    (follower := Follower(sweep)).look()
    places = watch_view.places_of({run: followed.status for run, followed in follower.runs.items()})
    return watch_view.pages(follower.runs, places, width, height)


def test_a_curve_by_hand():
    runs = [{100: 1, 200: 3, 300: 5, 400: 7}, {200: 10}, {}]
    assert sparklines.mean_curve(runs, end=800, width=4) == [6, 6]
    assert sparklines.mean_curve([{400: 7}], end=800, width=4) == [7, 7]
    assert sparklines.bars([0, 3, 7], 0, 7, height=1) == ["▁▄█"]
    assert sparklines.bars([0, 7, 9, 15], 0, 15, height=2) == ["  ▂█", "▁███"]


@pytest.mark.parametrize(
    ("runs", "expected"),
    [
        ([range(10)], 2),
        ([range(10, 0, -1), range(20, 0, -2)], -3),
        ([[0, 9, 0, 9, 0, 9, 0, 8, 1, 9]], 0),
        ([range(0, 30, 3), range(10, 0, -1)], 0),
        ([[1, 2, 3]], None),
    ],
)
def test_a_trend_by_hand(runs, expected):
    assert sparklines.trend([dict(enumerate(run)) for run in runs]) == expected


def test_the_view_has_each_arms_curve_trend_time_and_failures(tmp_path, monkeypatch):
    monkeypatch.setattr(run_lock, "is_held", lambda folder: pytest.fail("it tried a run's lock"))
    with launchers.register(tmp_path) as launcher:
        pace = {"launcher": launcher, "steps_per_s": 1.0}
        make_run(tmp_path, 1, 0, [0, 10, 20, 30, 40], "running", seconds_left=600, **pace)
        make_run(tmp_path, 1, 1, [], "queued", launcher=launcher)
        make_run(tmp_path, 2, 0, [70] * 10, "finished")
        make_run(tmp_path, 2, 1, [70], "diverged", reason="loss/critic was \x1b[2Jnan")
        (lines,) = view(tmp_path, width=72)
    assert lines == [
        "4 runs: 1 diverged, 1 finished, 1 queued, 1 running. About 27 min left.",  # 600 s and 1,000 s
        "arm         curve       return  trend  done  left         runs",
        "== Task-v0: 1,000 steps, returns from 0 to 70",
        "optim.lr=1  ▁▂▃▄▅       40      up 20  25%   over 10 min  1 queued, 1 running",
        "optim.lr=2  ██████████  70      flat   55%   -            1 diverged, 1 finished",
        "Task-v0 optim.lr=2 seed=1 diverged: loss/critic was  [2Jnan",
        "`ofenet status` without --watch names the logs.",
    ]


def test_every_arm_is_on_some_page_that_fits_the_screen(tmp_path):
    for env in "AB":
        for rate in range(12):
            make_run(tmp_path, rate, 0, [rate], "failed" if rate % 2 else "finished", env)
    pages = view(tmp_path, height=16)
    assert max(map(len, pages)) <= 16 and pages[-1][0].endswith(f"Page {len(pages)} of {len(pages)}.")
    assert sum(line.startswith("optim.lr=") for page in pages for line in page) == 24
    assert all(page[2].startswith("== ") and page[-1].startswith("8 more are in trouble") for page in pages)


def test_a_long_name_leaves_the_curve_on_the_screen(tmp_path):
    for letter in "ab":
        make_run(tmp_path, letter * 70, 0, [1] * 10, "finished")
    (lines,) = view(tmp_path, width=92)
    assert max(map(len, lines)) <= 92 and "".join(lines[3:]).count("b") == 70


def test_a_follower_reads_only_what_is_new_and_starts_again_after_a_resume(tmp_path):
    run, follower = make_run(tmp_path, 1, 0, [1, 2], "running"), Follower(tmp_path)

    def returns():
        follower.look()
        return list(follower.runs[run].returns.values())

    assert returns() == [1, 2]
    log(run, [7, 2, 3])
    with run.metrics_path.open("a") as file:
        file.write('{"step": 400, "eval/return": 4')
    assert returns() == [1, 2, 3]
    with run.metrics_path.open("a") as file:
        file.write("4}\n")
    assert returns() == [1, 2, 3, 44]
    log(run, [1, 5, 6, 7, 8])
    assert returns() == [1, 5, 6, 7, 8]


def test_a_log_gets_a_view_for_each_change_until_the_runs_end_and_nothing_is_written(
    tmp_path, monkeypatch, capsys
):
    run = make_run(tmp_path, 1, 0, [1], "running")
    events = [lambda: None, lambda: log(run, [5], "a", first=2), lambda: run.mark("finished")]
    monkeypatch.setattr(watch.time, "sleep", lambda seconds: events.pop(0)())
    monkeypatch.setattr(watch, "_IDLE_SHARE", 0)
    before = set(tmp_path.rglob("*"))
    assert main(["status", str(tmp_path), "--watch"]) == 0
    states = [line for line in capsys.readouterr().out.splitlines() if line.startswith("1 run")]
    assert states == ["1 run: 1 running.", "1 run: 1 running.", "1 run: 1 finished."]
    assert set(tmp_path.rglob("*")) == before


@pytest.mark.slow
def test_a_terminal_follows_a_real_launch_to_its_end_without_torch(tmp_path):
    launcher = start(tmp_path, "-m", *TINY, "seed=0,1", "launcher.workers=1")
    while not list(tmp_path.glob("default/*/seed1/status.json")):
        assert launcher.poll() is None
        time.sleep(0.05)
    code = (
        "import sys; from ofenet_exp.cli import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    )
    ours, theirs = pty.openpty()
    terminal = os.environ | {"TERM": "xterm", "COLUMNS": "100", "LINES": "20", "PYTHONUTF8": "1"}
    command = [sys.executable, "-c", code, "status", tmp_path, "--watch"]
    assert subprocess.run(command, stdout=theirs, env=terminal, timeout=120).returncode == 0
    os.set_blocking(ours, False)
    with open(ours, "rb") as screen, open(theirs, "wb"):
        live, _, last = screen.read().decode().partition("\x1b[?1049l")  # it leaves the alternate screen
    assert "queued" in live and "2 runs: 2 finished." in last and "█" in last
    assert launcher.wait() == 0
