"""What reaches the test cluster's queue. The jobs are held, so nothing trains."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from slurm_support import (
    HELD,
    SLURM,
    await_empty_queue,
    job_field,
    launch_here,
    queue,
    slurm,
    states_of,
    status_of,
    write_command,
)
from support import TINY, launch, ofenet, start, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("slurm"), pytest.mark.usefixtures("cluster")]


def assert_one_job_for_each_run(root, count):
    statuses = status_of(root)
    assert [status["state"] for status in statuses] == ["queued"] * count
    assert sorted(status["job"] for status in statuses) == sorted(queue())


def path_with_sbatch_that(folder, on_second_submission):
    """The real sbatch, which `$real` names, does everything else."""
    body = f"""real={shutil.which("sbatch")}
case "$*" in *--test-only*) exec $real "$@";; esac
mkdir {folder}/first 2>/dev/null && exec $real "$@"
{on_second_submission}"""
    write_command(folder, "sbatch", body)
    return f"{folder}{os.pathsep}{os.environ['PATH']}"


@pytest.mark.parametrize(
    ("overrides", "cause"),
    [
        (["launcher.partition=nowhere"], "invalid partition"),
        (["launcher.gpus_per_node=9"], "--gpus-per-node=9"),
        (["launcher.mem_gb=900"], "--mem=921600M"),
        (["launcher.partition=lenient", "launcher.timeout_min=121"], "time limit"),
        (["+launcher.additional_parameters.colour=red"], "unrecognized option"),
        (["launcher.partition=nowhere", "dry_run=true"], "invalid partition"),
    ],
)
def test_what_the_cluster_would_refuse_queues_and_writes_nothing(tmp_path, capsys, overrides, cause):
    assert launch_here(tmp_path, *SLURM, *overrides) == 2
    assert cause in capsys.readouterr().err
    assert (queue(), list(tmp_path.iterdir())) == ({}, [])


def test_a_cluster_file_and_hydras_spelling_reach_slurm(tmp_path, monkeypatch):
    (tmp_path / "launcher").mkdir()
    (tmp_path / "launcher/ours.yaml").write_text(
        "defaults: [slurm]\npartition: [lenient, main]\ngres: gpu:2\nmem_gb: 1.5\nname: my paper\n"
        'comment: it\'s \\ 50% "$HOME" done\nsetup:\n- echo one\n- exit 7\n'
        "additional_parameters: {hold: true, nice: 5, exclusive: false}\n"
    )
    monkeypatch.setenv("SBATCH_PARTITION", "urgent")
    root = tmp_path / "runs"
    overrides = ["hydra/launcher=ours", "hydra.launcher.timeout_min=45", "hydra.launcher.cpus_per_task=3"]
    assert launch_here(root, "--config-dir", str(tmp_path), *overrides) == 0
    (job,) = queue()
    expected = {
        "Partition": "lenient,main",
        "TimeLimit": "00:45:00",
        "TresPerNode": "gres:gpu:2",
        "MinMemoryNode": "1.50G",
        "NumCPUs": "3",
        "Nice": "5",
        "Comment": 'it\'s \\ 50% "$HOME" done',
    }
    assert {field: job_field(job, field) for field in expected} == expected
    assert job_field(job, "JobName").startswith("my_paper-")
    assert f"{job} PENDING (JobHeld" in ofenet("status", root).stdout

    slurm("scontrol", "release", job)
    await_empty_queue()
    (status,) = status_of(root)
    assert (status["state"], status["reason"]) == ("interrupted", f"its job {job} ended as FAILED")
    assert Path(status["job_log"]).read_text() == "one\n"
    assert status["job_log"] in ofenet("status", root).stdout


def test_a_sweep_above_the_array_limit_is_split_and_keeps_its_parallelism(tmp_path):
    assert launch_here(tmp_path, *HELD, "seed=range(9)", "launcher.array_parallelism=2") == 0
    assert_one_job_for_each_run(tmp_path, 9)
    first, second, third = sorted({job.partition("_")[0] for job in queue()}, key=int)
    assert job_field(f"{first}_0", "ArrayTaskThrottle") == "2"
    assert job_field(f"{second}_0", "Dependency").startswith(f"afterany:{first}")
    assert job_field(f"{third}_0", "Dependency").startswith(f"afterany:{second}")


def test_submitting_again_queues_only_what_is_not_there(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("SQUEUE_PARTITION", "urgent")  # a filter in the user's profile hides nothing
    assert launch_here(tmp_path, *HELD, "seed=0,1") == 0
    assert launch_here(tmp_path, *HELD, "seed=0,1,2", "train.steps=90") == 0
    assert "keep train.steps=60" in capsys.readouterr().out
    monkeypatch.delenv("SQUEUE_PARTITION")
    assert_one_job_for_each_run(tmp_path, 3)
    assert [status["steps"] for status in status_of(tmp_path)] == [60, 60, 90]

    slurm("scancel", status_of(tmp_path)[1]["job"])
    assert states_of(tmp_path) == ["queued", "interrupted", "queued"]
    assert launch_here(tmp_path, *HELD, "seed=0,1,2") == 0
    assert_one_job_for_each_run(tmp_path, 3)

    assert launch_here(tmp_path, *HELD, "rerun=all") == 2
    assert "ofenet cancel" in capsys.readouterr().err
    assert ofenet("cancel", tmp_path).returncode == 0
    assert launch(tmp_path, *TINY, *HELD, "seed=0,1,2", "rerun=all").returncode == 0
    assert_one_job_for_each_run(tmp_path, 3)
    assert len(list(tmp_path.glob("default/_set_aside/*/*"))) == 3


def test_two_submissions_at_once_queue_each_run_once(tmp_path):
    root = tmp_path / "runs"
    slow = {**os.environ, "PATH": path_with_sbatch_that(tmp_path / "bin", 'sleep 4; exec $real "$@"')}
    submitters = [start(root, *TINY, *HELD, "seed=range(10)", env=slow) for _ in range(2)]
    outputs = [submitter.communicate(timeout=180)[0] for submitter in submitters]
    assert [submitter.returncode for submitter in submitters] == [0, 0], outputs
    assert_one_job_for_each_run(root, 10)


@pytest.mark.parametrize(
    ("mishap", "exit_status"),
    [
        pytest.param("kill -KILL $PPID", -signal.SIGKILL, id="killed before sbatch"),
        pytest.param('kill -KILL $PPID; sleep 3; $real "$@" >/dev/null', -signal.SIGKILL, id="killed in it"),
        pytest.param("echo Slurm temporarily unable to accept job >&2; exit 1", 1, id="refused"),
        pytest.param('$real "$@"; echo Socket timed out >&2; exit 1', 1, id="taken without an answer"),
    ],
)
def test_the_same_command_completes_a_submission_that_was_cut_short(tmp_path, mishap, exit_status):
    root, sweep = tmp_path / "runs", [*HELD, "seed=range(10)"]
    unlucky = {**os.environ, "PATH": path_with_sbatch_that(tmp_path / "bin", mishap)}
    assert launch(root, *TINY, *sweep, env=unlucky).returncode == exit_status
    assert 4 <= len(queue()) < 10
    assert launch_here(root, *sweep) == 0
    assert_one_job_for_each_run(root, 10)


def test_cancel_stops_one_sweep_and_not_its_namesake_or_its_original(tmp_path):
    for root in ("a", "b"):
        assert launch_here(tmp_path / root, *HELD, "seed=0,1") == 0
    shutil.copytree(tmp_path / "b", tmp_path / "copy")
    assert ofenet("cancel", tmp_path / "copy").returncode == 0
    assert len(queue()) == 4

    assert "Stopped 2 runs" in ofenet("cancel", tmp_path / "a").stdout
    assert states_of(tmp_path / "a") == ["interrupted"] * 2
    assert_one_job_for_each_run(tmp_path / "b", 2)


def test_a_job_leaves_alone_a_run_that_was_taken_from_it(tmp_path):
    assert launch_here(tmp_path, *HELD) == 0
    (job,) = queue()
    assert ofenet("cancel", "--force", tmp_path, env={**os.environ, "PATH": str(tmp_path)}).returncode == 0
    slurm("scontrol", "release", job)
    await_empty_queue()
    (status,) = status_of(tmp_path)
    assert (status["state"], Path(status["log"]).read_text()) == ("interrupted", "")
    assert job_field(job, "JobState") == "COMPLETED"


def test_ctrl_c_ends_the_waiting_and_leaves_the_jobs(tmp_path):
    with start(tmp_path, *TINY, *HELD, "launcher.wait=true") as follower:
        wait_for(lambda: "1 queued" in follower.stdout.readline() or follower.poll() is not None)
        os.killpg(follower.pid, signal.SIGINT)
        assert "The jobs go on" in follower.stdout.read()
    assert follower.returncode == 130
    assert_one_job_for_each_run(tmp_path, 1)
