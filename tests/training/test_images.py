"""Frames, the CNN, and the pixel tasks."""

import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st
from parts import make_setup
from support import assert_same_run, plan, tiny, train_here, weights

from ofenet_exp import load_policy
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.buffers.replay import ReplayBuffer
from ofenet_exp.cli import main
from ofenet_exp.envs.build import make_env
from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.episodes import Episode, TrainingEnvs
from ofenet_exp.extractors.cnn import CNN

CATCH = "ofenet/Catch-v0"


def codec_of(env, frames):
    return Codec.of(env.observation_space, env.action_space, frames)


def test_stacks_equal_gymnasiums():
    env, stacked = make_env(CATCH, {}), gym.wrappers.FrameStackObservation(make_env(CATCH, {}), 3)
    episode, observation = Episode(env, codec_of(env, 3), seed=1), stacked.reset(seed=1)[0]
    for _ in range(5):
        assert episode.obs.tolist() == observation.ravel().tolist()
        episode.step(np.array(2))
        observation = stacked.step(2)[0]


@pytest.mark.parametrize("axes", [(0, 1, 2), (1, 2, 0)])
def test_the_networks_get_channels_first(axes):
    picture = np.arange(60, dtype=np.uint8).reshape(3, 4, 5)
    given = picture.transpose(axes)
    codec = Codec.of(gym.spaces.Box(0, 255, given.shape, np.uint8), gym.spaces.Discrete(2), frames=1)
    assert (codec.spaces.image, codec.flatten(given).tolist()) == ((3, 4, 5), list(range(60)))


@given(
    frames=st.integers(1, 4),
    num_envs=st.integers(1, 3),
    size=st.integers(3, 40),
    limit=st.integers(1, 9),
    n_step=st.integers(1, 3),
)
def test_frames_stored_once_give_the_batches_of_whole_stacks(frames, num_envs, size, limit, n_step):
    made = [
        make_env("toy_envs:Switched-v0", {"painted": True, "max_episode_steps": limit + n})
        for n in range(num_envs)
    ]
    envs = TrainingEnvs(made, codec_of(made[0], frames), seed=0)
    plain, compact, restored = (
        ReplayBuffer(make_setup(60 * frames, 3, num_envs, discrete=True, **spaces), size)
        for spaces in ({}, *[{"image": (3, 5, 4), "frames": frames}] * 2)
    )
    for step in range(20):
        transition = envs.step(np.full(num_envs, step % 3))[0]
        plain.add(transition)
        compact.add(transition)
    restored.load_state_dict(compact.state_dict())
    numbers = torch.arange(plain.count - len(plain), plain.count)[None]
    torch.testing.assert_close(
        restored.gather(numbers, 0.9, n_step), plain.gather(numbers, 0.9, n_step), rtol=0, atol=0
    )


def test_the_cnn_is_natures_on_ataris_frames():
    net = CNN(make_setup(4 * 84 * 84, image=(1, 84, 84), frames=4))
    assert sum(parameter.numel() for parameter in net.parameters()) == 8224 + 32832 + 36928
    assert net.encode(torch.zeros(2, 4 * 84 * 84)).shape == (2, net.state_size) == (2, 3136)


@pytest.mark.parametrize("agent", ["dqn", "ppo", "trpo", "td3", "sac", "sql"])
def test_the_value_loss_trains_the_cnn(tmp_path, agent):
    task = ["env=catch"] if agent == "dqn" else ["env=gym", "env.id=toy_envs:Painted-v0"]
    before, after = (
        weights(train_here(tmp_path, *task, f"train.steps={steps}", sizes=tiny(agent, "cnn")))
        for steps in (20, 40)
    )
    assert not after["policy.extractor.net.0.weight"].equal(before["policy.extractor.net.0.weight"])


def test_catch_is_a_sound_task_and_every_ball_can_be_caught():
    env = make_env(CATCH, {}).unwrapped
    check_env(env, skip_render_check=True)
    env.reset(seed=0)
    total, over = 0, False
    while not over:
        column, drift = env._column, env._drift
        for _ in range(9 - env._row):
            drift = drift if 0 <= column + drift < 10 else -drift
            column += drift
        _, reward, over, *_ = env.step(1 + np.sign(column - env._paddle))
        total += reward
    assert total == 10


@pytest.mark.slow
def test_atari_trains_resumes_and_stores_a_frame_a_step(tmp_path, capsys):
    sizes = [*tiny("rainbow", "cnn"), "env=atari", "train.steps=40"]
    train_here(tmp_path, sizes=sizes, stop_after=27)
    run = train_here(tmp_path, sizes=sizes)
    assert_same_run(run, train_here(tmp_path / "twin", sizes=sizes))
    assert "notes" not in run.status()
    assert sum(path.stat().st_size for path in run.replay_path.glob("*.frames-*.rows")) == 40 * 84 * 84
    assert load_policy(run.path)(np.zeros((84, 84), np.uint8)) in range(6)
    assert main(["eval", str(run.path)]) == 0
    assert f"mean return {run.status()['return']:.2f}" in capsys.readouterr().out


def test_atari_without_its_extra_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ale_py", None)
    with pytest.raises(UsageError, match=r"pip install 'ofenet-exp\[atari\]'"):
        plan(tmp_path, "env=atari", "agent=dqn")
    assert len(plan(tmp_path, "env=glob([atari,pendulum])").runs) == 1
