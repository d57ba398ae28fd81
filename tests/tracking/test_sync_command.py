"""`ofenet sync`, with the real client and a stand-in server."""

import json

import pytest
from drawn_views import curves, only_view, panels, scores
from mirrored_runs import curve, logged, make_run, processes_of, record, sync, uid
from support import ofenet, wait_for

from ofenet_exp.cli import main
from ofenet_exp.runs.identity import flatten
from ofenet_exp.tracking.snapshot import claim


def test_a_sweep_arrives_whole_and_a_second_sync_adds_nothing(tmp_path, server, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", "offline")  # as in many a cluster's shell profile
    finished = [record(make_run(tmp_path, seed=seed), curve(30, seed), "finished") for seed in (0, 2)]
    diverged = record(make_run(tmp_path, "dummy"), curve(20), "diverged", "non-finite loss")
    killed = record(make_run(tmp_path, "dummy", seed=1), curve(10), "running")
    killed.update(launcher="gone")
    waiting = make_run(tmp_path, "dummy", seed=2)

    output = sync(tmp_path)

    assert {key: (copy.state, copy.summary["state"]) for key, copy in server.runs.items()} == {
        uid(finished[0]): ("finished", "finished"),
        uid(finished[1]): ("finished", "finished"),
        uid(diverged): ("failed", "diverged"),
        uid(killed): ("preempted", "interrupted"),
    }
    copy = server.runs[uid(finished[1])]
    assert logged(copy.history) == curve(30, 2)
    assert copy.fields["groupName"] == finished[0].arm
    assert copy.fields["displayName"] == "Pendulum-v1 extractor=ofenet seed=2"
    assert flatten(copy.config).items() >= flatten(finished[1].settings()).items()
    assert (copy.summary["eval/return"], copy.summary["step"]) == (32, 30)
    assert server.runs[uid(diverged)].summary["reason"] == "non-finite loss"

    view = only_view(server)
    assert curves(server, view) == {
        ("extractor=ofenet", finished[0].arm): set(map(uid, finished)),
        ("extractor=dummy", diverged.arm): {uid(diverged), uid(killed)},
    }
    shown = json.dumps(view["runSets"][0]["filters"])
    assert all(uid(run) in shown for run in (*finished, diverged, killed, waiting))
    evaluation = panels(view)[0]
    assert (evaluation["metrics"], evaluation["xAxis"]) == (["eval/return"], "step")
    assert (evaluation["groupAgg"], evaluation["groupArea"]) == ("mean", "stderr")
    assert "| extractor=ofenet | 30 | 31.0 | 1.4 | 2 |" in scores(view)
    assert "1 diverged, 1 interrupted, 1 queued" in scores(view)
    link = output.splitlines()[-1].split()[-1]
    assert link.startswith(f"{server.url}/researcher/paper?nw=")

    again = sync(tmp_path)

    assert again.count("up to date") == 4
    assert again.endswith(link + "\n")
    assert logged(copy.history) == curve(30, 2)
    assert panels(only_view(server)) == panels(view)


@pytest.mark.slow
def test_rows_are_sent_once_through_a_kill_a_resume_and_an_extension(tmp_path, server):
    run = make_run(tmp_path)
    run.mark("running")
    sync(run.path)
    sync(run.path, "--recheck")
    record(run, curve(40)[:-1], "running")
    sync(run.path)
    copy = server.runs[uid(run)]
    assert copy.state == "running"

    record(run, curve(20), "interrupted")  # cut back to its checkpoint
    assert "sent 0 rows" in sync(run.path)

    closing = [{"step": 45, "loss/critic": 1.0}, {"step": 45, "eval/return": 45.0}]
    record(run, [*curve(40), *closing], "finished")
    sync(run.path)
    assert logged(copy.history) == [*curve(40), *closing]

    extension = [{"step": 46, "train/return": 46.0}, *curve(60)[8:]]
    record(run, [*curve(40), *extension], "finished")
    sync(run.path)
    assert "sent 0 rows" in sync(run.path, "--recheck")
    assert logged(copy.history) == [*curve(40), *closing, *extension]
    assert (copy.state, copy.summary["eval/return"], copy.summary["step"]) == ("finished", 60, 60)
    assert "| 60 | 60.0 |" in scores(only_view(server))


@pytest.mark.slow
@pytest.mark.parametrize("lost", ["history", "summary"])
def test_the_server_decides_what_is_missing(tmp_path, server, lost):
    run = record(make_run(tmp_path), curve(30), "finished")
    sync(run.path)
    copy = server.runs[uid(run)]
    if lost == "history":  # a client that is killed may have sent either without the other
        del copy.history[3:], copy.summary["_step"]  # the client adds `_step` after the other keys
    else:
        copy.summary = copy.history[1]

    sync(run.path, "--recheck")

    assert logged(copy.history) == curve(30)
    assert (copy.summary["eval/return"], copy.summary["step"]) == (30, 30)


@pytest.mark.slow
def test_the_workspace_keeps_a_users_panel_and_drops_a_run_set_aside(tmp_path, server):
    old = record(make_run(tmp_path), curve(10), "finished")
    old_uid = uid(old)
    sync(tmp_path)
    (stored,) = server.views.values()
    spec = json.loads(stored["spec"])
    spec["section"]["panelBankConfig"]["sections"][0]["panels"][0]["config"]["smoothingWeight"] = 0.7
    stored["spec"] = json.dumps(spec)
    old.set_aside()
    new = record(make_run(tmp_path), curve(20), "finished")

    sync(tmp_path)

    view = only_view(server)
    assert panels(view)[0]["smoothingWeight"] == 0.7
    assert uid(new) in json.dumps(view) and old_uid not in json.dumps(view)
    server.views.clear()
    sync(tmp_path)
    assert uid(new) in json.dumps(only_view(server))


@pytest.mark.slow
def test_each_task_has_a_workspace_in_the_chosen_project(tmp_path, server):
    for env in ("Pendulum-v1", "Hopper-v5"):
        record(make_run(tmp_path, env=env), curve(10), "finished")
    (tmp_path / "study").rename(tmp_path / "étude 🎉")

    sync(tmp_path, "--project", "thesis", "--entity", "lab")

    assert [(run.fields["entity"], run.fields["project"]) for run in server.runs.values()] == 2 * [
        ("lab", "thesis")
    ]
    views = server.views.values()
    assert {view["displayName"] for view in views} == {"étude on Pendulum-v1", "étude on Hopper-v5"}
    assert {(view["entityName"], view["projectName"]) for view in views} == {("lab", "thesis")}


@pytest.mark.slow
def test_a_damaged_run_is_named_a_busy_one_is_left_and_the_others_are_sent(tmp_path, server):
    damaged, busy, sound = (record(make_run(tmp_path, seed=seed), curve(10), "finished") for seed in range(3))
    damaged.metrics_path.write_text('oops\n{"step": 1}\n')
    (sound.path / ".mirrors.json").write_text("{")

    with claim(busy):
        result = ofenet("sync", tmp_path)

    assert result.returncode == 2
    assert f"{damaged.metrics_path}, line 1" in result.stderr
    assert "seed=1: another process is sending it" in result.stdout
    assert list(server.runs) == [uid(sound)]


@pytest.mark.slow
@pytest.mark.parametrize("trouble", ["silent", "bad key", "data refused"])
def test_trouble_with_the_server_is_an_error_that_the_next_sync_mends(tmp_path, server, monkeypatch, trouble):
    run = record(make_run(tmp_path), curve(20), "finished")
    with monkeypatch.context() as patch:
        if trouble == "silent":
            patch.setenv("WANDB_INIT_TIMEOUT", "2")
            server.answering.clear()
        server.refusal = 401 if trouble == "bad key" else None
        server.stream_refusal = 403 if trouble == "data refused" else None
        result = ofenet("sync", tmp_path)

    assert result.returncode == 1
    assert "error: wandb failed" in result.stderr and "Traceback" not in result.stderr
    wait_for(lambda: not processes_of(tmp_path))
    server.answering.set()
    server.refusal = server.stream_refusal = None
    sync(tmp_path)
    assert logged(server.runs[uid(run)].history) == curve(20)


def test_without_a_login_it_says_how_to_log_in(tmp_path):
    record(make_run(tmp_path), curve(10), "finished")
    result = ofenet("sync", tmp_path)
    assert result.returncode == 2
    assert "`wandb login`" in result.stderr


def test_a_bad_path_or_project_is_refused(tmp_path, capsys):
    assert main(["sync", str(tmp_path)]) == 2
    assert "There are no runs" in capsys.readouterr().err
    make_run(tmp_path)
    assert main(["sync", str(tmp_path), "--project", "a/b"]) == 2
    assert "--project a/b" in capsys.readouterr().err
