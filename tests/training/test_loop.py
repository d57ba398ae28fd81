"""When the loop learns, and what the rows that it writes mean."""

import itertools
import shutil
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from support import assert_same_run, tiny, train_here, untimed_metrics, weights

from ofenet_exp import load_policy
from ofenet_exp.agents.td3 import TD3
from ofenet_exp.envs.episodes import Stream, derive_seed
from ofenet_exp.runs.metrics import read_metrics
from ofenet_exp.training import session
from ofenet_exp.training.policy_file import read_policy

SIZES = tiny("td3", "dummy")


@pytest.mark.parametrize("num_envs", [1, 2])
def test_each_step_after_the_random_ones_has_one_update_and_is_logged_once(tmp_path, monkeypatch, num_envs):
    calls = itertools.count(1)
    monkeypatch.setattr(TD3, "update", lambda self: {"call": next(calls)})
    run = train_here(tmp_path, f"env.num_envs={num_envs}", sizes=SIZES)
    logged = [(row["step"], row["call"]) for row in untimed_metrics(run) if "call" in row]
    assert logged == [(30, 5.5), (40, 15.5), (50, 25.5), (60, 35.5)]


def test_an_evaluation_is_the_mean_and_spread_of_different_episodes(tmp_path):
    run = train_here(tmp_path, "train.eval_episodes=3", sizes=SIZES)
    policy, env, returns = load_policy(run.path), gym.make("Pendulum-v1"), np.zeros(3)
    for number in range(3):
        obs, _ = env.reset(seed=derive_seed(0, Stream.EVALUATION_EPISODES, number))
        for _ in range(17):
            obs, reward, *_ = env.step(policy(obs))
            returns[number] += reward
    row = untimed_metrics(run)[-1]
    assert [row["eval/return"], row["eval/return_std"]] == pytest.approx([returns.mean(), returns.std()])


def test_the_policy_that_is_evaluated_and_saved_has_the_latest_weights(tmp_path):
    run = train_here(tmp_path, sizes=SIZES)
    trained, saved = weights(run), read_policy(run.policy_path)[1]
    torch.testing.assert_close(saved, {name: trained[f"policy.{name}"] for name in saved}, rtol=0, atol=0)


def test_elapsed_time_is_summed_over_resumes_without_the_pause(tmp_path, monkeypatch):
    clock, update = [0.0], TD3.update

    def update_for_a_second(self):
        clock[0] += 1
        return update(self)

    monkeypatch.setattr(TD3, "update", update_for_a_second)
    monkeypatch.setattr(session, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    train_here(tmp_path, "train.steps=30", sizes=SIZES)
    clock[0] += 500
    rows = read_metrics(train_here(tmp_path, sizes=SIZES).metrics_path)
    assert [row["time/elapsed"] for row in rows if "eval/return" in row] == [10, 40]


def test_a_run_that_lost_its_checkpoints_starts_its_metrics_again(tmp_path):
    shutil.rmtree(train_here(tmp_path, sizes=SIZES, stop_after=25).checkpoints_path)
    assert_same_run(train_here(tmp_path, sizes=SIZES), train_here(tmp_path / "twin", sizes=SIZES))
