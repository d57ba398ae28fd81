"""The edges of the common step: who has a say in it, and what lies beyond it."""

from report_inputs import make_arm, make_run, rising, summary_of

from ofenet_exp.report.findings import analyse

ENV, PLAIN, OFENET = "Pendulum-v1", "extractor=dummy", "extractor=ofenet"


def test_exactly_half_of_an_arms_runs_hold_the_step(tmp_path):
    make_arm(tmp_path, [10, 20, 30], extractor="dummy")
    make_run(tmp_path, 0, rising(40))
    make_run(tmp_path, 1, rising(60, 700), "running")
    assert summary_of(analyse([tmp_path])) == {(PLAIN, ENV): (1000, 3, 20), (OFENET, ENV): (1000, 1, 40)}


def test_a_run_has_a_say_from_halfway_to_the_shortest_finished_arm(tmp_path):
    make_run(tmp_path, 0, rising(10), extractor="dummy")
    make_run(tmp_path, 0, rising(10, 3000), agent="sac")
    make_run(tmp_path, 0, rising(10, 500), "running")
    assert analyse([tmp_path]).comparison.steps == {ENV: 500}


def test_returns_after_the_step_do_not_stretch_the_scale(tmp_path):
    make_arm(tmp_path, [10, 30])
    assert analyse([tmp_path], step=500).aggregate.scales == {ENV: (1, 15)}


def test_an_earlier_copy_of_a_finished_run_does_not_make_it_unfinished(tmp_path):
    make_run(tmp_path / "backup", 0, rising(10, 300), "interrupted")
    make_run(tmp_path / "sweep", 0, rising(10))
    (trial,) = analyse([tmp_path]).comparison.trials
    assert (trial.state, trial.last_step) == ("finished", 1000)
