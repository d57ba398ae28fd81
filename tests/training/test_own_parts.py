"""A user's extractor and agent: their modes, and sequences of steps."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from parts import make_setup
from support import tiny, train_here, weights

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.buffers.replay import ReplayBuffer
from ofenet_exp.interfaces import Transition


def with_extractor(name, agent="sac"):
    return [*tiny(agent, "dummy"), f"extractor._target_=toy_parts.{name}"]


@pytest.mark.parametrize("agent", ["sac", "td3", "ppo", "dqn"])
def test_an_extractor_learns_in_training_mode_and_is_used_in_eval_mode(tmp_path, agent):
    task = ["env=cartpole"] * (agent == "dqn")
    runs = [
        train_here(tmp_path, *task, f"+extractor.dropout={p}", sizes=with_extractor("Noisy", agent))
        for p in (0, 0.9)
    ]
    calm, noisy = map(weights, runs)
    assert not calm["policy.extractor.body.0.weight"].equal(noisy["policy.extractor.body.0.weight"])
    assert calm["policy.extractor.body.1.num_batches_tracked"] == calm["policy.extractor.updates"] > 5
    assert calm["policy.extractor.frozen.num_batches_tracked"] == 0


def test_an_agent_acts_in_eval_mode_and_learns_in_training_mode(tmp_path):
    run = train_here(tmp_path, "agent._target_=toy_parts.Watchful", sizes=tiny("sac", "dummy"))
    assert weights(run)["norm.num_batches_tracked"] == 40


def test_actions_of_the_wrong_kind_fail_at_the_first_step(tmp_path):
    with pytest.raises(UsageError, match=r"gave int64 of shape \(1,\).*continuous_actions = False"):
        train_here(tmp_path, "agent._target_=toy_parts.Indexing", sizes=tiny("sac", "dummy"))


def filled(lengths, num_envs, size):
    """An observation is its environment, its episode and its step."""
    buffer = ReplayBuffer(make_setup(3, 2, num_envs, discrete=True), size)
    places = [(episode, step) for episode, length in enumerate(lengths) for step in range(length)]
    for time in range(len(places)):
        obs = np.float32([[env, *places[(time + env * lengths[0]) % len(places)]] for env in range(num_envs)])
        zeros = np.zeros(num_envs)
        buffer.add(Transition(obs, zeros + 1, zeros, obs + np.eye(3)[2], zeros, zeros, obs[:, 2] == 0))
    return buffer


@given(
    st.lists(st.integers(1, 6), min_size=1, max_size=6),
    st.integers(1, 2),
    st.integers(12, 40),
    st.integers(1, 4),
)
def test_sequences_are_all_those_that_lie_within_an_episode(lengths, num_envs, size, steps):
    buffer = filled(lengths, num_envs, size)
    kept = buffer.gather(torch.arange(buffer.count - len(buffer), buffer.count)).obs.int().tolist()
    windows = [kept[start : start + num_envs * steps : num_envs] for start in range(len(kept))]
    expected = {str(w) for w in windows if w == [[*w[0][:2], w[0][2] + t] for t in range(steps)]}
    if not expected:
        with pytest.raises(UsageError, match="no episode so far has that many"):
            buffer.sample_for_extractor(4, steps)
        return
    torch.manual_seed(0)
    batch = buffer.sample_for_extractor(1000, steps)
    assert set(map(str, batch.obs.int().tolist())) == expected
    assert batch.next_obs[:, :-1].equal(batch.obs[:, 1:])
    assert batch.action.tolist() == [[[0, 1]] * steps] * 1000


def test_the_rare_sequences_among_short_episodes_are_found():
    assert filled([1] * 200 + [3], 1, 1000).sample_for_extractor(50, 3).obs[:, :, 1].unique().tolist() == [
        200
    ]
