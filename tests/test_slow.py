"""What takes minutes: learning, and being killed again and again."""

import functools
import os
import random
import signal
import time

import pytest
from support import (
    TINY,
    assert_same_run,
    launch,
    start,
    statuses,
    train_here,
    untimed_metrics,
    wait_for,
)

from ofenet_exp.runs.folder import find_runs

pytestmark = pytest.mark.slow


def test_the_default_sweep_learns_pendulum(tmp_path):
    assert launch(tmp_path, "extractor=ofenet,dummy", "launcher.workers=1").returncode == 0
    assert [status["return"] > -250 for status in statuses(tmp_path)] == [True, True]


def test_pretraining_reaches_the_known_loss(tmp_path):
    overrides = [
        "env=halfcheetah_bullet",
        "extractor.target_dim=17",
        "train.steps=10_000",
        "train.eval_episodes=1",
    ]
    assert launch(tmp_path, *overrides).returncode == 0
    last = [row for row in untimed_metrics(find_runs(tmp_path)[0]) if "pretrain/loss" in row][-1]
    assert last["pretrain/update"] == 10_000
    assert last["pretrain/loss"] <= 0.005


def test_killed_at_ten_random_moments_a_run_equals_its_twin(tmp_path):
    """Each blow falls soon after the record passes a drawn length, so every phase is hit on any machine."""
    env = "walker2d_bullet"
    overrides = [f"env={env}", "train.steps=6000", "train.random_steps=1500", "extractor.pretrain_steps=2500"]
    overrides += ["env.kwargs.max_episode_steps=150", "train.eval_every=250", "train.checkpoint_every=40"]
    twin = train_here(tmp_path / "twin", *overrides)
    generator, rows = random.Random(env), untimed_metrics(twin)
    pretraining = [number for number, row in enumerate(rows) if "pretrain/loss" in row]
    moments = [
        *generator.sample(range(1, pretraining[0]), 2),
        *generator.sample(pretraining, 2),
        *generator.sample(range(pretraining[-1], int(0.8 * len(rows))), 6),
    ]
    root = tmp_path / "killed"

    def reached(moment, launcher, earlier_worker):
        assert launcher.poll() is None, launcher.stdout.read()
        running = any(s["state"] == "running" and s["pid"] != earlier_worker for s in statuses(root))
        return running and find_runs(root)[0].metrics_path.read_bytes().count(b"\n") >= moment

    for moment in sorted(moments):
        earlier_worker = next((status["pid"] for status in statuses(root)), None)
        with start(root, *TINY, *overrides) as launcher:
            wait_for(functools.partial(reached, moment, launcher, earlier_worker), pause=0.005)
            time.sleep(generator.uniform(0, 0.03))
            os.killpg(launcher.pid, generator.choice([signal.SIGKILL] * 3 + [signal.SIGTERM, signal.SIGINT]))
            launcher.communicate(timeout=120)
        wait_for(lambda: find_runs(root)[0].status()["state"] == "interrupted")
    assert launch(root, *TINY, *overrides).returncode == 0
    assert_same_run(find_runs(root)[0], twin)
    assert not [note for note in find_runs(root)[0].status().get("notes", []) if "commit" not in note]
