"""What `ofenet reproduce` calls agreement. The new run trains in this process."""

import shutil

import pytest
from support import tiny, train_here

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.sweep.reproduce import Reproduction
from ofenet_exp.training import feature_health
from ofenet_exp.training.feature_health import FeatureProbe

SIZES = tiny("sac", "dummy")


def difference(tmp_path, run, *words):
    job = Reproduction(run, tmp_path / "again")
    twin = train_here(tmp_path / "twin", f"train.steps={job.stages[-1].until_step}", *words, sizes=SIZES)
    shutil.copytree(twin.path, job.copy.path, dirs_exist_ok=True)
    return job.first_difference()


def test_a_run_that_logged_nothing_is_not_said_to_agree(tmp_path):
    run = train_here(tmp_path, sizes=SIZES, stop_after=10)
    with pytest.raises(UsageError, match="no metrics to compare"):
        Reproduction(run, tmp_path / "again")
    assert not (tmp_path / "again").exists()


def test_the_rows_of_an_interrupted_runs_last_step_are_compared(tmp_path):
    run = train_here(tmp_path, sizes=SIZES, stop_after=17)  # its first episode has just ended
    assert difference(tmp_path / "same", run) is None
    assert difference(tmp_path / "other", run, "seed=1").startswith("at step 17, train/return was")


def test_a_run_that_diverged_has_to_do_so_at_the_same_step(tmp_path):
    run = train_here(tmp_path, sizes=SIZES, stop_after=10)
    run.mark("diverged", "non-finite reward at step 10")
    job = Reproduction(run, tmp_path / "again")
    shutil.copytree(run.path, job.copy.path, dirs_exist_ok=True)
    assert job.first_difference() is None
    job.copy.mark("diverged", "non-finite reward at step 12", step=12)
    assert job.first_difference() == "it diverged at step 10, and now ends at step 12"


def test_a_run_from_before_the_features_were_measured_agrees(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(FeatureProbe, "measure", lambda *_: {})
        run = train_here(tmp_path, "train.steps=30", sizes=SIZES)
    assert difference(tmp_path / "same", run) is None
    with monkeypatch.context() as patch:
        patch.setattr(feature_health, "states_to_keep", lambda *_: 5)
        run = train_here(tmp_path / "fewer", "train.steps=30", sizes=SIZES)
    assert "features/" in difference(tmp_path / "other", run)
