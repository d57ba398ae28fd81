"""The entropy bonus, decay, clipping and normalisation, against values worked by hand."""

import numpy as np
import pytest
import torch
from parts import make_agent, make_setup

from ofenet_exp.agents.a2c import A2C
from ofenet_exp.agents.dqn import DQN
from ofenet_exp.agents.on_policy import Samples
from ofenet_exp.agents.ppo import PPO
from ofenet_exp.interfaces import Transition

SGD = {"kind": torch.optim.SGD, "lr": 1.0}
ONE_PLAIN_STEP = {"optimizer": SGD, "max_grad_norm": None}


def step(obs, reward, action=None):
    """With an environment for each reward, and no episode's start or end."""
    obs, no = np.array(obs, "f"), np.zeros(len(reward), bool)
    action = np.zeros(len(reward)) if action is None else action
    return Transition(obs, action, np.array(reward, "f"), obs, no, no, no)


def two_samples(agent, action, ratios, advantages):
    features = torch.zeros(2, 3)
    log_prob = agent.policy.actor(features).log_prob(action).detach() - torch.tensor(ratios).log()
    return Samples(features, features, action, log_prob, torch.tensor(advantages), torch.tensor([1.0, 3.0]))


@pytest.mark.parametrize(("kind", "settings"), [(A2C, {}), (PPO, {"epochs": 1})])
def test_the_entropy_bonus_widens_the_policy(kind, settings):
    agent = make_agent(kind, entropy_weight=0.1, **ONE_PLAIN_STEP, **settings)
    agent.learn(two_samples(agent, torch.zeros(2, 2), [1.0, 1.0], [0.0, 0.0]))
    # A Gaussian's entropy has a slope of 1 in each log σ.
    assert agent.policy.actor.log_std.tolist() == pytest.approx([0.1, 0.1])


@pytest.mark.parametrize(("steps", "share"), [(5, 0.51), (10, 0.02), (30, 0.02)])
def test_ppos_clip_and_rate_decay_to_two_percent(steps, share):
    agent = make_agent(PPO, discrete=True, epochs=1, decay_steps=10, **ONE_PLAIN_STEP)
    for _ in range(steps):
        agent.observe(step([[0, 0, 0]], [0]))
    metrics = agent.learn(two_samples(agent, torch.tensor([0, 1]), [1.5, 0.5], [1.0, -1.0]))
    # Both ratios are clipped, and at the full rate the critic would move by its mean error of 2.
    assert metrics["loss/actor"].item() == pytest.approx(-0.2 * share, abs=1e-6)
    assert agent.critic[-1].bias.item() == pytest.approx(2 * share)


@pytest.mark.parametrize(("max_norm", "moved"), [(1.0, [0.6, -0.8]), (6.0, [3, -4])])
def test_a_long_gradient_is_shortened_and_keeps_its_direction(max_norm, moved):
    weights = torch.nn.Parameter(torch.zeros(2))
    make_setup(optimizer=SGD).optimizer([weights]).minimize(weights @ torch.tensor([-3.0, 4.0]), max_norm)
    assert weights.tolist() == pytest.approx(moved)


def test_rewards_are_clipped_on_both_sides():
    obs, rewards, clipped = np.zeros((4, 3), "f"), [-5, -1, 0.5, 5], [-2, -1, 0.5, 2]
    dqn, ppo = (make_agent(kind, num_envs=4, reward_clip=2.0) for kind in (DQN, PPO))
    for agent in (dqn, ppo):
        agent.observe(step(obs, rewards, agent.act(obs)))
    assert dqn.buffer.gather(torch.arange(4)).reward.tolist() == clipped
    assert ppo.rollout.drain().reward.tolist() == [clipped]


def test_the_statistics_of_features_and_returns_span_the_rollouts():
    agent = make_agent(A2C, obs_size=1, rollout_steps=2, gamma=0.5)
    for number in (1, 3, 5, 11):
        obs = np.full((1, 1), number, "f")
        agent.observe(step(obs, [8], agent.act(obs)))
        agent.update()
    features = agent.policy.normalizer
    assert [features.mean.item(), features.variance.item()] == pytest.approx([5, 14])
    assert agent.return_scale.variance.item() == pytest.approx(np.var([8, 12, 14, 15]))
