"""The mirror's process, following folders that the tests fill."""

import random
import signal
import subprocess
import sys

import pytest
from mirrored_runs import curve, logged, make_run, processes_of, record, service_of, uid
from support import ofenet, wait_for
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from wandb_files import offline_run

from ofenet_exp.runs.metrics import read_metrics
from ofenet_exp.tracking import mirror


def to_stderr(text):
    print(text, file=sys.stderr, flush=True)


def following(*runs, ignored_uids=()):
    return mirror.for_sweep(runs[0].config(), runs, to_stderr, ignored_uids)


def wait_for_rows(server, run, count):
    wait_for(lambda: uid(run) in server.runs and len(server.runs[uid(run)].history) >= count)


def warnings(text):
    return [line for line in text.splitlines() if line.startswith("warning:")]


def test_without_a_login_each_run_becomes_one_offline_run(tmp_path, capsys):
    finished, interrupted, failed, waiting, replaced = (make_run(tmp_path, seed=seed) for seed in range(5))
    record(replaced, curve(10), "finished")
    generator = random.getstate()

    with following(finished, interrupted, failed, waiting, replaced, ignored_uids=[uid(replaced)]):
        record(finished, curve(3000), "finished")
        record(interrupted, curve(20), "interrupted")
        record(failed, curve(10), "failed", "the simulator broke")

    copy = offline_run(finished)
    assert logged(copy.history) == curve(3000)
    assert (copy.info.run_id, copy.info.run_group, copy.info.project) == (
        uid(finished),
        finished.arm,
        "paper",
    )
    assert copy.config.items() >= finished.config().items()
    assert (copy.axes["*"], copy.axes["pretrain/loss"]) == ("step", "pretrain/update")
    assert (copy.exit_code, copy.summary["state"], copy.summary["eval/return"]) == (0, "finished", 3000)
    assert offline_run(interrupted).preempted
    assert (offline_run(failed).exit_code, offline_run(failed).summary["reason"]) == (
        1,
        "the simulator broke",
    )
    assert not (waiting.path / "wandb").exists() and not (replaced.path / "wandb").exists()
    assert random.getstate() == generator
    assert capsys.readouterr().err == ""
    wait_for(lambda: not processes_of(tmp_path))


def test_with_a_login_rows_arrive_while_the_run_trains(tmp_path, server, capsys):
    run = make_run(tmp_path)
    with following(run):
        record(run, curve(20), "running")
        wait_for_rows(server, run, 4)
        assert server.runs[uid(run)].state == "running"
        record(run, curve(40), "finished")

    assert logged(server.runs[uid(run)].history) == curve(40)
    assert server.runs[uid(run)].state == "finished"
    link = f"wandb: {server.url}/researcher/paper\n"
    assert capsys.readouterr().err == run.log_path.read_text() == link


def test_disabled_starts_no_process(tmp_path, server, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "disabled")
    with following(record(make_run(tmp_path), curve(10), "finished")):
        assert processes_of(tmp_path) == []


def test_tensorboard_follows_a_record_that_is_cut_back(tmp_path):
    run = make_run(tmp_path, mode="disabled", tensorboard=True)

    def points(tag):
        events = EventAccumulator(str(run.path / "tensorboard")).Reload()
        return [(point.step, point.value) for point in events.Scalars(tag)]

    pretraining = [{"step": 0, "pretrain/update": update, "pretrain/loss": 0.5} for update in (100, 200)]
    with following(run):
        record(run, [*pretraining, *curve(30, offset=5)], "running")
        wait_for(lambda: any(b"eval/return" in path.read_bytes() for path in run.path.glob("tensorboard/*")))
        record(run, [*pretraining, *curve(20)], "finished")

    assert points("eval/return") == [(10, 10), (20, 20)]
    assert points("pretrain/loss") == [(100, 0.5), (200, 0.5)]
    assert not (run.path / "wandb").exists()


@pytest.mark.slow
@pytest.mark.parametrize("how", ["variable", "command"])
def test_auto_stays_offline_when_wandb_was_told_to(tmp_path, server, monkeypatch, how):
    monkeypatch.chdir(tmp_path)
    if how == "variable":
        monkeypatch.setenv("WANDB_MODE", "offline")
    else:
        subprocess.run([sys.executable, "-m", "wandb", "offline"], check=True, capture_output=True)
    with following(run := make_run(tmp_path)):
        record(run, curve(10), "finished")
    assert logged(offline_run(run).history) == curve(10)
    assert server.requests == []


@pytest.mark.slow
@pytest.mark.parametrize("trouble", ["silent", "bad key", "falls silent", "service dies"])
def test_trouble_falls_back_to_offline_with_one_warning(tmp_path, server, monkeypatch, capsys, trouble):
    monkeypatch.setenv("WANDB_INIT_TIMEOUT", {"silent": "2", "falls silent": "5"}.get(trouble, "60"))
    runs = [make_run(tmp_path, seed=seed) for seed in (0, 1)]
    if trouble == "silent":
        server.answering.clear()
    server.refusal = 401 if trouble == "bad key" else None

    with following(*runs):
        record(runs[0], curve(20), "running")
        if trouble == "falls silent":
            wait_for_rows(server, runs[0], 4)
            server.answering.clear()
        elif trouble == "service dies":
            wait_for_rows(server, runs[0], 4)
            service_of(tmp_path).kill()
        for run in runs:
            record(run, curve(40), "finished")

    (warning,) = warnings(capsys.readouterr().err)
    assert "offline from here on" in warning
    for run in runs:
        assert logged(offline_run(run).history) == curve(40)
        assert warnings(run.log_path.read_text()) == [warning]
    wait_for(lambda: not processes_of(tmp_path))

    server.refusal = None
    server.answering.set()
    monkeypatch.delenv("WANDB_INIT_TIMEOUT")
    assert ofenet("sync", tmp_path).returncode == 0
    assert [logged(server.runs[uid(run)].history) for run in runs] == 2 * [curve(40)]


@pytest.mark.slow
def test_a_stopped_worker_does_not_wait_for_a_silent_server(tmp_path, server, monkeypatch, capsys):
    monkeypatch.setenv("WANDB_INIT_TIMEOUT", "9999")
    server.answering.clear()
    run = make_run(tmp_path)
    with mirror.for_run(run, stop_reason=lambda: "stopped by SIGTERM", say=to_stderr):
        record(run, curve(10), "running")
        wait_for(lambda: server.requests)
        record(run, curve(10), "interrupted")
    assert "`ofenet sync`" in capsys.readouterr().err
    wait_for(lambda: not processes_of(tmp_path))


@pytest.mark.slow
def test_a_term_to_every_process_still_lets_the_state_reach_the_server(tmp_path, server):
    run = make_run(tmp_path)
    with mirror.for_run(run, stop_reason=lambda: None, say=to_stderr):
        record(run, curve(20), "running")
        wait_for_rows(server, run, 4)
        for process in processes_of(tmp_path):
            process.send_signal(signal.SIGTERM)
        record(run, curve(30), "interrupted", "stopped by SIGTERM")

    copy = server.runs[uid(run)]
    assert (copy.state, logged(copy.history)) == ("preempted", curve(30))
    assert warnings(run.log_path.read_text()) == []


@pytest.mark.slow
def test_a_term_to_every_process_still_leaves_offline_files(tmp_path):
    done, stopped = record(make_run(tmp_path), curve(10), "finished"), make_run(tmp_path, seed=1)
    with following(done, stopped):
        wait_for((done.path / ".mirrors.json").exists)
        assert service_of(tmp_path)
        for process in processes_of(tmp_path):
            process.send_signal(signal.SIGTERM)
        record(stopped, curve(30), "interrupted", "stopped by SIGTERM")
    assert logged(offline_run(stopped).history) == curve(30)
    assert warnings(stopped.log_path.read_text()) == []


@pytest.mark.slow
def test_two_launchers_of_one_run_send_each_row_once(tmp_path, server):
    run = make_run(tmp_path)
    with mirror.Mirror(run.config(), [run], to_stderr).following(aloud=False), following(run):
        record(run, curve(20), "running")
        wait_for_rows(server, run, 4)
        record(run, curve(30), "finished")
    assert logged(server.runs[uid(run)].history) == curve(30)


@pytest.mark.slow
def test_one_damaged_run_does_not_end_the_mirror(tmp_path):
    damaged, sound = (record(make_run(tmp_path, seed=seed), curve(10), "finished") for seed in (0, 1))
    damaged.metrics_path.write_text('oops\n{"step": 1}\n')
    with following(damaged, sound):
        pass
    assert "line 1" in damaged.log_path.read_text()
    assert logged(offline_run(sound).history) == read_metrics(sound.metrics_path)


@pytest.mark.slow
def test_wandbs_own_sync_takes_the_offline_files_and_ofenet_sync_adds_the_rest(tmp_path, server):
    with following(run := make_run(tmp_path, mode="offline")):
        record(run, curve(20), "interrupted")
    (folder,) = run.path.glob("wandb/offline-run-*")
    subprocess.run([sys.executable, "-m", "wandb", "sync", folder], check=True, cwd=tmp_path, timeout=300)
    assert logged(server.runs[uid(run)].history) == curve(20)

    record(run, curve(30), "finished")
    assert "sent 2 rows" in ofenet("sync", run.path).stdout
    assert logged(server.runs[uid(run)].history) == curve(30)


def test_a_mirror_that_crashes_says_why(tmp_path, monkeypatch):
    run, said = record(make_run(tmp_path), curve(10), "finished"), []
    (tmp_path / "tensorboard.py").write_text("raise RuntimeError('a broken installation')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with mirror.Mirror({**run.config(), "tensorboard": True}, [run], said.append).following(aloud=True):
        pass
    assert "the mirror stopped with RuntimeError: a broken installation" in "".join(said)
    assert "a broken installation" in run.log_path.read_text()
