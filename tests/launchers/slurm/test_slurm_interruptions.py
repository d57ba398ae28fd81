"""Jobs that train, on the test cluster."""

import os
import re
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
from mirrored_runs import logged
from slurm_support import (
    HELD,
    PACED,
    SLURM,
    await_crawls,
    await_empty_queue,
    crawls,
    job_field,
    job_logs,
    launch_here,
    queue,
    slurm,
    states_of,
    status_of,
)
from support import CHECKOUT, TINY, assert_same_run, ofenet, start, train_here, wait_for
from wandb_files import offline_run

from ofenet_exp.runs.folder import find_runs
from ofenet_exp.runs.metrics import read_metrics

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("slurm"), pytest.mark.usefixtures("cluster")]
STUDY = [*PACED, "train.steps=300", "train.eval_every=100", "train.checkpoint_every=1000"]


def preempt_everything():
    return slurm("sbatch", "--parsable", "-p", "urgent", "-c", "16", "-o", "/dev/null", "--wrap", "sleep 1")


def bring_the_time_limit_near(root, jobs):
    """SLURM itself then sends the warning. The limit is put back for the next attempt."""
    for job in jobs:
        minutes = int(job_field(job, "RunTime").split(":")[1])
        slurm("scontrol", "update", f"JobId={job}", f"TimeLimit={minutes + 2}")
    wait_for(lambda: job_logs(root).count("The time limit is near") == len(jobs), pause=0.5)
    for job in jobs:
        slurm("scontrol", "update", f"JobId={job}", "TimeLimit=60")


def assert_equal_to_local_runs(runs, root, *study):
    for run in runs:
        extractor = run.config()["origin"]["choices"]["extractor"]
        assert_same_run(run, train_here(root, *study, f"extractor={extractor}", f"seed={run.seed}"))


def assert_no_step_was_lost(run, interruptions):
    log = run.log_path.read_text()
    stops = re.findall(r"interrupted at step (\d+)", log)
    assert re.findall(r"continuing from step (\d+)", log) == stops
    assert len(set(stops)) == len(stops) == interruptions


def test_six_runs_survive_a_time_limit_a_preemption_and_a_cancel(tmp_path, brake):
    root = tmp_path / "cluster"
    sweep = [*STUDY, f"env.kwargs.brake={brake}", "extractor=ofenet,dummy", "seed=0,1,2", *SLURM]
    assert launch_here(root, *sweep, "launcher.runs_per_job=2") == 0
    runs, jobs = find_runs(root), list(queue())
    await_crawls(runs, 1)
    packed = [crawls(run)[0] for run in runs]
    assert len(jobs) == len(set(packed)) == len({gpu for _, gpu in packed}) == 3
    assert all(packed.count(place) == 2 and place[1].isdigit() for place in packed)
    assert states_of(root) == ["running"] * 6

    bring_the_time_limit_near(root, jobs)
    await_crawls(runs, 2)

    preempt_everything()
    wait_for(lambda: states_of(root) == ["queued"] * 6, pause=0.5)
    assert launch_here(root, *sweep) == 0
    await_crawls(runs, 3)
    assert queue() == dict.fromkeys(jobs, "RUNNING")
    assert [job_field(job, "Restarts") for job in jobs] == ["2"] * 3

    cancelled = ofenet("cancel", root / "default")
    assert (cancelled.returncode, queue()) == (0, {})
    assert "Stopped 6 runs" in cancelled.stdout
    assert states_of(root) == ["interrupted"] * 6

    assert launch_here(root, *sweep) == 0
    assert len(queue()) == 6
    wait_for(lambda: sum(len(crawls(run)) == 4 for run in runs) == 4, seconds=300, pause=0.5)
    assert sorted(crawls(run)[3][1] for run in runs if len(crawls(run)) == 4) == ["0", "1", "2", "3"]
    brake.unlink()
    await_empty_queue()

    for run in runs:
        assert_no_step_was_lost(run, interruptions=3)
    assert_equal_to_local_runs(runs, tmp_path / "local", *STUDY, f"env.kwargs.brake={brake}")


def test_a_run_survives_a_grace_time_and_a_job_that_is_killed_outright(tmp_path, brake):
    root = tmp_path / "cluster"
    sweep = [*STUDY, f"env.kwargs.brake={brake}", *SLURM, "launcher.partition=lenient", "wandb.mode=offline"]
    assert launch_here(root, *sweep) == 0
    runs, (job,) = find_runs(root), queue()
    await_crawls(runs, 1)

    preempt_everything()  # SLURM would not requeue a job that just exits in its grace time
    await_crawls(runs, 2)
    assert offline_run(runs[0]).summary["state"] == "interrupted"

    worker = psutil.Process(runs[0].recorded_status()["pid"])
    supervisor = worker.parent()
    supervisor.suspend()  # so that neither outlives the other long enough to record anything
    worker.kill()
    supervisor.kill()
    await_empty_queue()
    assert runs[0].recorded_status()["state"] == "running"
    (status,) = status_of(root)
    assert status["state"] == "interrupted"
    assert f"its job {job} ended" in status["reason"]

    brake.unlink()
    assert launch_here(root, *sweep, "launcher.wait=true") == 0
    assert_equal_to_local_runs(runs, tmp_path / "local", *STUDY, f"env.kwargs.brake={brake}")
    await_empty_queue()
    mirrored = offline_run(runs[0])
    assert (mirrored.info.run_group, mirrored.config["agent"]) == (runs[0].arm, runs[0].config()["agent"])
    assert logged(mirrored.history) == read_metrics(runs[0].metrics_path)


def test_requeues_without_progress_are_capped(tmp_path):
    one_second = ["launcher.timeout_min=1", "launcher.signal_delay_s=59", "launcher.max_num_timeout=1"]
    assert launch_here(tmp_path, *SLURM, *one_second) == 0
    (job,) = queue()
    await_empty_queue()
    (status,) = status_of(tmp_path)
    assert status["state"] == "failed"
    assert "no progress in 2 attempts" in status["reason"]
    assert (job_field(job, "JobState"), job_field(job, "Restarts")) == ("FAILED", "2")


def test_a_crash_fails_its_job_and_spares_the_run_beside_it(tmp_path, capsys):
    root = tmp_path / 'it\'s 100%j "$HOME" `id`;\nnext line'
    sweep = [*PACED, "env.kwargs.fault=segfault,null", "name='a %A $b'", *SLURM, "launcher.runs_per_job=2"]
    assert launch_here(root, *sweep, "launcher.gpus_per_node=2", "launcher.wait=true") == 1
    assert "killed by SIGSEGV" in capsys.readouterr().out
    await_empty_queue()
    assert sorted(states_of(root)) == ["failed", "finished"]
    (log,) = (root / "a %A $b").glob("_slurm/*/*.log")
    assert job_field(log.stem, "JobState") == "FAILED"
    logs = [run.log_path.read_text() for run in find_runs(root)]
    assert len({re.search(r"GPU (\d)\n", log)[1] for log in logs}) == 2


def test_a_gpu_that_torch_cannot_see_fails_cuda_and_is_noted_for_auto(tmp_path):
    root = tmp_path / "back\\slash %j"
    for device in ("auto", "cuda"):
        hidden = "launcher.srun_args=[env,'CUDA_VISIBLE_DEVICES=']"
        assert launch_here(root, *SLURM, hidden, f"device={device}", f"name={device}") == 0
    await_empty_queue()
    auto, cuda = status_of(root)
    assert (auto["state"], cuda["state"]) == ("finished", "failed")
    assert "trained on the CPU" in " ".join(auto["notes"])
    assert re.match("device=cuda: torch .* sees no GPU", cuda["reason"])
    assert "finished at step 60" in job_logs(root)


def test_a_queued_job_ignores_edited_yaml_and_warns_of_edited_code(tmp_path):
    checkout, root = tmp_path / "checkout", tmp_path / "runs"
    for folder in ("ofenet_exp", "conf"):
        shutil.copytree(CHECKOUT / folder, checkout / folder)
    shutil.copy(CHECKOUT / "launch.py", checkout)
    subprocess.run([sys.executable, "launch.py", f"root={root}", *TINY, *HELD], cwd=checkout, check=True)

    (checkout / "conf/agent/redq.yaml").write_text("_target_: nothing.At.All\n")
    with (checkout / "ofenet_exp/text.py").open("a") as source:
        source.write("# edited\n")
    slurm("scontrol", "release", *queue())
    await_empty_queue()

    assert "The code changed after this run was submitted" in ofenet("status", root).stdout
    assert_same_run(find_runs(root)[0], train_here(tmp_path / "local"))


def test_local_and_slurm_launches_share_a_sweep_without_training_a_run_twice(tmp_path, brake):
    root, sweep = tmp_path / "runs", [*PACED, f"env.kwargs.brake={brake}", "train.steps=300"]
    assert launch_here(root, *sweep, *HELD, "seed=0") == 0
    with start(root, *TINY, *sweep, "seed=0,1") as local:
        try:
            wait_for(lambda: states_of(root) == ["queued", "running"], pause=0.5)
            assert launch_here(root, *sweep, *SLURM, "seed=0,1") == 0
            (job,) = queue()
            brake.unlink()
            wait_for(lambda: states_of(root) == ["queued", "finished"], pause=0.5)
            slurm("scontrol", "release", job)
            output = local.communicate(timeout=180)[0]
        finally:
            if local.poll() is None:
                os.killpg(local.pid, signal.SIGKILL)
    assert local.returncode == 0
    assert "Waiting for runs that are in SLURM" in output
    logs = [run.log_path.read_text() for run in find_runs(root)]
    assert [(log.count("SLURM job"), log.count("starting at"), log.count("finished at")) for log in logs] == [
        (1, 1, 1),
        (0, 1, 1),
    ]
