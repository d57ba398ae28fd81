"""Submitting and inspecting sweeps, for the tests in this folder."""

import json
import re
import subprocess
from pathlib import Path

from support import TINY, ofenet, wait_for

from ofenet_exp import cli

PACED = ["env=gym", "env.id=launchers.slurm.paced_env:Paced-v0", "env.kwargs.max_episode_steps=5"]
SLURM = ["device=auto", "launcher=slurm"]
HELD = [*SLURM, "+launcher.additional_parameters.hold=true"]


def quoted(path):
    """As a value in Hydra's grammar."""
    return "'" + str(path).replace("'", "\\'") + "'"


def launch_here(root, *overrides):
    """The exit status of a launch in this process, which has torch imported already."""
    return cli.main(["launch", "-m", f"root={quoted(root)}", *TINY, *overrides])


def status_of(path, **options):
    done = ofenet("status", path, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def states_of(path, **options):
    return [status["state"] for status in status_of(path, **options)]


def slurm(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def queue():
    """The state of each unfinished job, by id."""
    return dict(line.split() for line in slurm("squeue", "-h", "-r", "-o", "%i %T").splitlines())


def job_field(job, field):
    return re.search(rf"\b{field}=(.*?)(?= \S+=| *$)", slurm("scontrol", "show", "job", job), re.M)[1]


def await_empty_queue():
    wait_for(lambda: not queue(), seconds=300, pause=0.5)


def crawls(run):
    """The job and GPU of each attempt that got as far as the brake."""
    return re.findall(r"crawling job=(\S+) gpu=(\S*)", run.log_path.read_text())


def await_crawls(runs, count):
    wait_for(lambda: all(len(crawls(run)) >= count for run in runs), seconds=300, pause=0.5)


def job_logs(root):
    return "".join(path.read_text() for path in sorted(Path(root).glob("*/_slurm/*/*.log")))


def write_command(folder, name, body):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(f"#!/bin/sh\n{body}\n")
    (folder / name).chmod(0o755)
