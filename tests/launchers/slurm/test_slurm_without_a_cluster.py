"""Settings, requests and status, where SLURM is absent or a stand-in answers for it."""

import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
from slurm_support import SLURM, launch_here, states_of, status_of, write_command
from support import TINY, ofenet, plan

from ofenet_exp.config.source import ConfigSource
from ofenet_exp.launchers.slurm import scheduler, submissions
from ofenet_exp.runs.folder import find_runs
from ofenet_exp.sweep.launch import prepare

pytestmark = pytest.mark.usefixtures("commands")


def request(root, *overrides, source=None):
    overrides = [f"root={root}", *TINY, "device=auto", "dry_run=true", *overrides]
    notes = prepare(source or ConfigSource(), overrides)[0].notes
    (note,) = (note for note in notes if note.startswith("Each job would ask for"))
    return dict(word[2:].partition("=")[::2] for word in note.split() if word.startswith("--"))


def submitted(root, *states):
    """A sweep as its submitter and jobs left it, with one run for each task of array 7."""
    runs = plan(root, *TINY, f"seed=range({len(states)})").runs
    for task, (planned, state) in enumerate(zip(runs, states, strict=True)):
        with planned.run.lock():
            planned.enqueue(slurm={"submission": "default-abc", "task": task})
            planned.run.mark(state)
    folder = root / "default/_slurm/default-abc"
    folder.mkdir(parents=True)
    (folder / "submission.json").write_text(json.dumps({"format": 1, "array": "7"}))
    return folder


def test_no_sbatch_is_refused_but_a_dry_run_gives_the_cost(tmp_path, capsys):
    assert launch_here(tmp_path / "runs", *SLURM) == 2
    assert "sbatch is not on the PATH" in capsys.readouterr().err
    assert launch_here(tmp_path / "runs", *SLURM, "device=cuda", "dry_run=true") == 0
    assert "Estimate" in capsys.readouterr().out
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (["launcher.timeout_min=2"], "launcher.signal_delay_s=120 seconds before its limit"),
        (["launcher.runs_per_job=0"], "launcher.runs_per_job=0"),
        (["launcher.partiton=gpu"], "Did you mean launcher.partition?"),
        (["launcher.nodes=2"], "launcher.nodes=2"),
        (["launcher.comment='a\nb'"], "one line"),
        (["launcher.additional_parameters.time=5"], "Set launcher.timeout_min"),
        (["launcher.additional_parameters.mail_user='a\nb'"], "one line"),
        (["launcher.mem_gb=0.01", "train.steps=1e6", "agent.buffer_size=1e6"], "replay buffers"),
        (["launcher.gpus_per_node=0", "device=cuda"], "asks for no GPU"),
        (["device=cuda:1"], "SLURM chooses"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(tmp_path, capsys, overrides, message):
    assert launch_here(tmp_path, *SLURM, "dry_run=true", *overrides) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ([], {"gpus-per-node": "1", "cpus-per-task": "1"}),
        (["seed=range(5)", "threads=2", "launcher.runs_per_job=3"], {"cpus-per-task": "6"}),
        (["launcher.gres='gpu:a100:1'"], {"gpus-per-node": None, "gres": "gpu:a100:1"}),
        (["launcher.gres='scratch:10'"], {"gpus-per-node": "1"}),
        (["launcher.gpus_per_node=0"], {"gpus-per-node": None}),
        (["launcher.gpus_per_node=null", "device=cuda"], {"gpus-per-node": None}),
        (["launcher.mem_per_cpu=4G", "launcher.cpus_per_gpu=2"], {"mem": None, "cpus-per-task": None}),
        (["hydra.launcher.account=0123x", "hydra.launcher.mem_gb=8"], {"account": "0123x", "mem": "8192M"}),
    ],
)
def test_automatic_requests_fit_the_runs_and_give_way(tmp_path, overrides, expected):
    asked = request(tmp_path, "hydra/launcher=submitit_slurm", *overrides)
    assert {key: asked.get(key) for key in expected} == expected


def test_automatic_memory_holds_the_buffers_of_a_packed_job(tmp_path):
    large = ["train.steps=1e8", "agent.buffer_size=1e8", "seed=0,1", "launcher=slurm"]
    buffer = plan(tmp_path, *TINY, *large, "dry_run=true").runs[0].checked.storage_bytes()
    alone, packed = (request(tmp_path, *large, f"launcher.runs_per_job={n}")["mem"] for n in (1, 2))
    assert buffer < int(alone[:-1]) * 2**20 < int(packed[:-1]) * 2**20 - buffer


def test_a_cluster_file_saved_on_windows_is_read(tmp_path):
    (tmp_path / "launcher").mkdir()
    text = "defaults: [slurm]\r\npartition: gpu\r\naccount: 1234\r\nsetup: module load cuda\r\n"
    (tmp_path / "launcher/ours.yaml").write_bytes(text.encode("utf-8-sig"))
    asked = request(tmp_path, "launcher=ours", source=ConfigSource(extra=tmp_path))
    assert (asked["partition"], asked["account"]) == ("gpu", "1234")


@pytest.mark.parametrize(
    ("text", "seconds"), [("0:07", 7), ("1:02:03", 3723), ("2-00:00:01", 172801), ("UNLIMITED", None)]
)
def test_time_left_is_read_as_squeue_prints_it(text, seconds):
    assert scheduler.seconds(text) == seconds


def test_status_joins_the_folders_with_the_queue(tmp_path, commands):
    submitted(tmp_path, "running", "running", "running", "interrupted", "queued", "queued", "failed")
    answer = [
        "default-abc|7|0|RUNNING|9:00|None",
        "other-123|7|1|RUNNING|9:00|None",
        "default-abc|7|2|PENDING|9:00|BeginTime",
        "default-abc|7|3|PENDING|9:00|Priority",
        "default-abc|7|4-5%2|CANCELLED|9:00|None",
    ]
    write_command(commands, "squeue", "\n".join(f"echo '{line}'" for line in answer))
    assert [(status["state"], status["job_state"]) for status in status_of(tmp_path)] == [
        ("running", "RUNNING"),
        ("interrupted", "VANISHED"),
        ("queued", "PENDING"),
        ("queued", "PENDING"),
        ("interrupted", "CANCELLED"),
        ("interrupted", "CANCELLED"),
        ("failed", None),
    ]
    assert "7_3 PENDING (Priority)" in ofenet("status", tmp_path).stdout


@pytest.mark.parametrize("squeue", [None, "echo Unable to contact slurm controller >&2; exit 1"])
def test_without_an_answer_from_squeue_no_job_is_taken_for_gone(tmp_path, commands, capsys, squeue):
    submitted(tmp_path, "running", "queued")
    for name in ("sbatch", "srun"):
        write_command(commands, name, "exit 0")
    if squeue:
        write_command(commands, "squeue", squeue)
    assert states_of(tmp_path) == ["running", "queued"]
    assert "shown as last recorded, since squeue" in ofenet("status", tmp_path).stdout
    for launcher in ("slurm", "local"):
        assert launch_here(tmp_path, f"launcher={launcher}", "seed=0,1") == 2
        assert "may still be there" in capsys.readouterr().err

    assert ofenet("cancel", tmp_path).returncode == 1
    assert states_of(tmp_path) == ["running", "queued"]
    assert ofenet("cancel", "--force", tmp_path).returncode == 0
    assert [planned.action for planned in plan(tmp_path, *TINY, "seed=0,1").runs] == ["resumed"] * 2


def test_status_asks_slurm_once_and_imports_nothing_heavy(tmp_path, commands):
    submitted(tmp_path, *["queued"] * 50)
    write_command(commands, "squeue", f"echo asked >>{tmp_path}/calls")
    command = [sys.executable, "-X", "importtime", "-m", "ofenet_exp.cli", "status", tmp_path]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "50 interrupted" in done.stdout
    assert (tmp_path / "calls").read_text() == "asked\n"
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "yaml" in imported
    assert not imported & {"torch", "submitit", "numpy"}


def test_a_submission_from_a_later_release_is_refused(tmp_path):
    (submitted(tmp_path, "queued") / "submission.json").write_text('{"format": 99}')
    done = ofenet("status", tmp_path)
    assert done.returncode == 2
    assert "Upgrade" in done.stderr


def test_a_long_watch_asks_less_and_less_often(tmp_path, commands, monkeypatch):
    submitted(tmp_path, "queued")
    write_command(commands, "squeue", f"echo asked >>{tmp_path}/calls")
    (run,) = find_runs(tmp_path)
    for second in range(3600):
        monkeypatch.setattr(submissions, "time", SimpleNamespace(monotonic=lambda second=second: second))
        submissions.join(run.sweep, {"state": "queued", "slurm": {"submission": "default-abc", "task": 0}})
    assert 60 < len((tmp_path / "calls").read_text().split()) < 80
