"""What real sites do: a submit limit, containers, and several clusters."""

import os
import shutil
import sys

import pytest
from slurm_support import (
    HELD,
    PACED,
    SLURM,
    await_crawls,
    await_empty_queue,
    job_field,
    launch_here,
    queue,
    slurm,
    states_of,
    status_of,
    write_command,
)
from support import assert_same_run, ofenet, train_here, wait_for

from ofenet_exp.launchers.slurm.batch import submit_limit
from ofenet_exp.runs.folder import find_runs

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("slurm"), pytest.mark.usefixtures("cluster")]
FEW = "launcher.qos=few"


def test_24_runs_finish_under_a_submit_limit_of_5_through_a_time_limit_in_a_container(tmp_path, brake):
    """As with `apptainer exec --cleanenv`, Python has neither SLURM's commands nor its variables."""
    # This variable chooses how NumPy rounds, so the local twins and the jobs must agree on it.
    blas = '${OPENBLAS_CORETYPE:+OPENBLAS_CORETYPE="$OPENBLAS_CORETYPE"}'
    write_command(
        tmp_path / "bin",
        "container",
        f'exec env -i HOME="$HOME" PATH=/nowhere PYTHONPATH="$PYTHONPATH" {blas} {sys.executable} "$@"',
    )
    root, study = (
        tmp_path / "cluster",
        [*PACED, f"env.kwargs.brake={brake}", "extractor=dummy", "wandb.mode=disabled"],
    )
    site = [*SLURM, FEW, f"launcher.python={tmp_path}/bin/container", "launcher.gpus_per_node=0"]
    assert launch_here(root, *study, "seed=range(24)", *site) == 0
    runs, jobs = find_runs(root), list(queue())
    assert len(jobs) == 5
    await_crawls(runs[:5], 1)
    assert states_of(root) == ["running"] * 5 + ["queued"] * 19

    for job in jobs:
        slurm(
            "scontrol",
            "update",
            f"JobId={job}",
            f"TimeLimit={int(job_field(job, 'RunTime').split(':')[1]) + 2}",
        )
    for job in jobs:
        wait_for(lambda job=job: job_field(job, "Restarts") == "1", pause=0.5)
        slurm("scontrol", "update", f"JobId={job}", "TimeLimit=60")
    brake.unlink()
    await_empty_queue()

    assert [("interrupted at" in run.log_path.read_text()) for run in runs] == [True] * 5 + [False] * 19
    for run in runs:
        assert_same_run(run, train_here(tmp_path / "local", *study, f"seed={run.seed}"))


def test_a_sweep_takes_the_room_that_other_jobs_leave_and_says_when_there_is_none(tmp_path, capsys):
    slurm("sbatch", "--qos=few", "--hold", "--array=0-2", "--output=/dev/null", "--wrap=true")
    assert launch_here(tmp_path / "a", *HELD, FEW, "extractor=ofenet,dummy", "seed=range(4)") == 0
    assert "these train the other 6 runs in turn" in capsys.readouterr().out
    jobs = [status["job"] for status in status_of(tmp_path / "a")]
    assert len(queue()) == 5
    assert sorted(map(jobs[:4].count, set(jobs))) == sorted(map(jobs[4:].count, set(jobs))) == [2, 2]

    assert launch_here(tmp_path / "b", *HELD, FEW) == 2
    assert "fill the cluster's submit limit" in capsys.readouterr().err
    assert not (tmp_path / "b").exists()


def far_jobs():
    return [
        line for line in slurm("squeue", "-M", "ofenet-far", "-h", "-o", "%i").splitlines() if "_" in line
    ]


@pytest.mark.parametrize("how", ["SBATCH_CLUSTERS", "its own login node"])
def test_status_and_cancel_follow_a_job_to_another_cluster(tmp_path, monkeypatch, how):
    with monkeypatch.context() as patch:
        far = os.environ["SLURM_CONF"].replace("slurm.conf", "far.conf")
        patch.setenv(*((how, "ofenet-far") if how == "SBATCH_CLUSTERS" else ("SLURM_CONF", far)))
        assert launch_here(tmp_path, *HELD) == 0
    assert (queue(), len(far_jobs())) == ({}, 1)
    assert [(status["state"], status["job_state"]) for status in status_of(tmp_path)] == [
        ("queued", "PENDING")
    ]
    assert ofenet("cancel", tmp_path).returncode == 0
    assert far_jobs() == []


def test_the_controller_is_asked_only_for_our_own_jobs(tmp_path):
    assert launch_here(tmp_path / "runs", *HELD) == 0
    write_command(
        tmp_path / "bin", "squeue", f'echo "$@" >>{tmp_path}/calls; exec {shutil.which("squeue")} "$@"'
    )
    variables = {**os.environ, "PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    assert states_of(tmp_path / "runs", env=variables) == ["queued"]
    (call,) = (tmp_path / "calls").read_text().splitlines()
    assert f"--user={os.getuid()}" in call


def test_doctor_gives_the_submit_limit():
    assert submit_limit() is None
    slurm("sacctmgr", "-i", "modify", "qos", "normal", "set", "MaxSubmitJobsPerUser=70")
    try:
        assert "you may submit 70 jobs" in ofenet("doctor").stdout
    finally:
        slurm("sacctmgr", "-i", "modify", "qos", "normal", "set", "MaxSubmitJobsPerUser=-1")
