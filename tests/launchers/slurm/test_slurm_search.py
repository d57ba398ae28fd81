"""A search whose rounds are submitted by its own jobs."""

import sys

import pytest
from searching import BOWL, X, outputs, search
from slurm_support import await_empty_queue, job_logs, queue, quoted
from support import assert_same_run

from ofenet_exp import cli
from ofenet_exp.runs.folder import find_runs
from ofenet_exp.sweep.job import next_round_command
from ofenet_exp.sweep.search import next_round

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("slurm"), pytest.mark.usefixtures("cluster")]
# The first trial always goes on, and here it is the best.
SEARCH = [X, "env.kwargs.peak=1", "search.trials=2", "search.rungs=2", "search.test_seeds=[50]"]


def test_a_search_on_the_cluster_equals_the_local_one(tmp_path, capsys):
    here, there = tmp_path / "here", tmp_path / "there"
    command = ["launch", "-m", f"root={quoted(there)}", *BOWL, *SEARCH, "launcher=slurm"]
    assert cli.main([*command, "+launcher.additional_parameters.hold=true"]) == 0
    assert (len(queue()), cli.main(["status", str(there)])) == (2, 0)
    assert "Nothing is training" not in capsys.readouterr().out
    assert (cli.main(["cancel", str(there / "default")]), queue()) == (0, {})

    assert cli.main([*command, "launcher.runs_per_job=2"]) == 0  # and nothing of it stays on this machine
    search(here, *SEARCH)
    await_empty_queue()
    assert (there / "default/report/search.pdf").exists(), job_logs(there)
    assert outputs(there) == outputs(here)
    for run, twin in zip(find_runs(there), find_runs(here), strict=True):
        assert "SLURM job" in run.log_path.read_text()
        assert_same_run(run, twin)


def test_a_job_that_cannot_submit_leaves_the_reason_for_status(tmp_path, monkeypatch, capsys):
    held = ["launcher=slurm", "+launcher.additional_parameters.hold=true"]
    assert cli.main(["launch", "-m", f"root={quoted(tmp_path)}", *BOWL, *SEARCH, *held]) == 0
    sweep = tmp_path / "default"
    assert next_round_command(sweep, find_runs(sweep)) is None  # the jobs in the queue will see to it
    cli.main(["cancel", str(sweep)])
    assert next_round_command(sweep, []) is None  # a job of another launch must not revive it
    with monkeypatch.context() as as_in_a_container:
        as_in_a_container.setattr(sys, "argv", next_round_command(sweep, find_runs(sweep))[-2:])
        as_in_a_container.setattr(sys, "path", [*sys.path])
        as_in_a_container.setenv("PATH", "")
        assert next_round.main() == 1
    capsys.readouterr()
    cli.main(["status", str(sweep)])
    assert "could not submit the next round: launcher=slurm: sbatch is not" in capsys.readouterr().out
