"""`ofenet eval` on a changed task."""

import shutil

import gymnasium as gym
import numpy as np
import pytest
from support import train_here

from ofenet_exp import load_policy
from ofenet_exp.cli import main
from ofenet_exp.envs.episodes import Stream, derive_seed


class Motor(gym.Env):
    """Pays the action that it gets, and truncates by itself after `horizon` steps."""

    def __init__(self, low=10.0, high=12.0, sensors=("a", "b"), horizon=1_000):
        self.observation_space = gym.spaces.Dict([(name, gym.spaces.Box(0, 1, (1,))) for name in sensors])
        self.action_space, self._horizon = gym.spaces.Box(low, high, (1,)), horizon

    def reset(self, seed=None, options=None):
        self._steps = 0
        return {name: np.ones(1, np.float32) for name in self.observation_space}, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self._steps += 1
        return dict.fromkeys("ab", np.ones(1, np.float32)), action[0], False, self._steps == self._horizon, {}


gym.register("Motor-v0", Motor)


@pytest.fixture(scope="module")
def swing(tmp_path_factory):
    return train_here(tmp_path_factory.mktemp("swing"), "train.steps=30", "env.eval_kwargs.g=3")


@pytest.fixture(scope="module")
def motor(tmp_path_factory):
    words = ["env=gym", "env.id=Motor-v0", "env.isolation=none", "train.steps=30"]
    return train_here(tmp_path_factory.mktemp("motor"), *words)


def by_hand(run, steps, **kwargs):
    policy, env, total = load_policy(run.path), gym.make("Pendulum-v1", max_episode_steps=steps, **kwargs), 0
    obs, _ = env.reset(seed=derive_seed(0, Stream.EVALUATION_EPISODES, 0))
    for _ in range(steps):
        obs, reward, *_ = env.step(policy(obs))
        total += reward
    return total


@pytest.mark.parametrize(
    ("word", "steps", "kwargs"),
    [
        ("env.kwargs.g=20", 17, {"g": 20}),
        ("env.eval_kwargs.g=20", 17, {"g": 20}),
        ("~env.kwargs.g", 17, {}),
        ("env.kwargs.max_episode_steps=2.1e2", 210, {"g": 3}),
    ],
)
def test_the_score_is_that_of_the_changed_task(swing, tmp_path, capsys, word, steps, kwargs):
    before = {path: path.read_bytes() for path in swing.path.rglob("*") if path.is_file()}
    for path in (swing.path, shutil.copy(swing.policy_path, tmp_path)):
        assert main(["eval", str(path), "--episodes", "1", word]) == 0
        expected = f"mean return {by_hand(swing, steps, **kwargs):.2f} over 1 episode of Pendulum-v1 ({word})"
        assert expected in capsys.readouterr().out
    assert before == {path: path.read_bytes() for path in swing.path.rglob("*") if path.is_file()}


def test_actions_keep_their_units_under_other_bounds(motor, capsys):
    own = load_policy(motor.path)({"a": [1], "b": [1]})[0]
    for word, each in (("env.kwargs.high=100", own), ("env.kwargs.high=10.01", 10.01)):
        assert main(["eval", str(motor.path), word]) == 0
        printed = capsys.readouterr().out
        assert f"mean return {17 * float(each):.2f}" in printed
        assert "keep their units" in printed


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("env.kwargs.hihg=3", "unexpected keyword argument 'hihg'"),
        ("env.kwargs.high=13,14", "give one value"),
        ("agent.gamma=0.5", "only the task can change"),
        ("env.action_repeat=0", "env.action_repeat=0: it should be"),
        ("~env.kwargs.high", "none to delete"),
        ("env.kwargs.sensors=[b,a]", "which are not the policy's"),
        ("env.id=Pendulum-v1", "which are not the policy's"),
        ("env.kwargs.horizon=5 env.kwargs.max_episode_steps=30", "at step 5 by itself"),
    ],
)
def test_a_change_that_would_mislead_is_refused(motor, capsys, words, cause):
    assert main(["eval", str(motor.path), *words.split()]) == 2
    printed = capsys.readouterr()
    assert cause in printed.err
    assert "mean return" not in printed.out
