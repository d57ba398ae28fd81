"""TD3, DDPG and soft Q-learning, against values worked by hand."""

import copy
import math

import numpy as np
import pytest
import torch
from parts import fill, make_agent

from ofenet_exp.agents.sql import SoftQ, soft_value, stein_direction
from ofenet_exp.agents.td3 import TD3
from ofenet_exp.interfaces import Batch, Transition


def one_transition(actions=1):
    obs = torch.zeros(1, 3)
    return Batch(obs, torch.zeros(1, actions), torch.tensor([1.0]), obs, torch.tensor([0.5]))


@pytest.mark.parametrize(("smoothing", "next_action"), [(0.1, 0.9), (0.5, 1.0)])
def test_td3s_target_is_the_lower_critic_at_the_smoothed_action(smoothing, next_action):
    agent = make_agent(TD3, action_size=1, batch_size=1)
    agent.target_actor[-1].bias.data[:] = math.atanh(0.8)
    agent.targets.forward = lambda z_sa, _: torch.stack([4 * z_sa[:, -1], 2 * z_sa[:, -1]])
    agent.noise = lambda rows: torch.tensor([[smoothing / 0.2]])
    metrics = agent.learn(one_transition())
    assert metrics == {"loss/critic": pytest.approx((1 + 0.5 * 2 * next_action) ** 2)}


def test_the_smoothing_noise_is_clipped():
    noise = make_agent(TD3).next_action(torch.zeros(5000, 3))[0].detach()  # the actor gives 0 there
    assert (noise.abs().max(), noise.std().item()) == (0.5, pytest.approx(0.198, abs=0.005))


def test_the_actor_and_the_targets_move_at_every_second_update():
    agent = make_agent(TD3, tau=0.25)
    fill(agent, 20)
    before = copy.deepcopy(agent.state_dict())
    agent.update()
    moved = {
        name.partition(".")[0] for name, value in agent.state_dict().items() if not value.equal(before[name])
    }
    assert moved == {"critics"}
    agent.update()
    after = agent.state_dict()
    for slow, fast in (
        ("targets.weights.0", "critics.weights.0"),
        ("target_actor.0.weight", "policy.actor.0.weight"),
    ):
        assert not after[fast].equal(before[fast])
        torch.testing.assert_close(after[slow], 0.75 * before[slow] + 0.25 * after[fast])


def test_the_first_critic_alone_judges_the_actor():
    agent = make_agent(TD3, action_size=1, batch_size=1, policy_delay=1, optimizer={"lr": 1e-9})
    agent.critics.biases[-1].data = torch.tensor([[5.0], [-3.0]])
    assert agent.learn(one_transition())["loss/actor"] == pytest.approx(-5)


@pytest.mark.parametrize(("exploration", "correlation"), [("gaussian", 0.0), ("ou", 0.85)])
def test_exploration_noise_and_its_reset(exploration, correlation):
    agent = make_agent(TD3, action_size=1, num_envs=8000, exploration=exploration, exploration_noise=0.1)
    obs, ended = np.zeros((8000, 3), "f"), np.arange(8000) < 4000
    first = agent.act(obs)
    agent.observe(Transition(obs, first, obs[:, 0], obs, ended & False, ended, ended))
    second = agent.act(obs)
    assert first.std() == pytest.approx(0.1, abs=0.003)
    slopes = [np.polyfit(first[envs, 0], second[envs, 0], 1)[0] for envs in (ended, ~ended)]
    assert slopes == pytest.approx([0, correlation], abs=0.05)


def test_the_soft_value():
    assert soft_value(torch.full((1, 16), 3.0), 2).item() == pytest.approx(3 + 2 * math.log(2))
    assert soft_value(torch.tensor([[1.0, 5.0]]).log(), 1).item() == pytest.approx(math.log(3 * 2))


def test_the_critic_regresses_to_the_scaled_reward_and_the_soft_value():
    agent = make_agent(SoftQ, reward_scale=2.0)
    agent.target.weights[-1].data.zero_()
    agent.target.biases[-1].data[:] = 3.0
    assert agent.fit_critic(one_transition(2)).item() == pytest.approx((2 + 0.5 * (3 + 2 * math.log(2))) ** 2)


def test_the_stein_direction_attracts_and_repels():
    fixed, scores = torch.tensor([[[0.0], [2.0], [4.0]]]), torch.tensor([[[1.0], [-2.0], [5.0]]])
    # From 1, the squared distances are 1, 1 and 9. Their median makes the kernel 3^−distance².
    kernel, slope = np.array([1 / 3, 1 / 3, 3.0**-9]), 2 * math.log(3)
    by_hand = (kernel @ [1, -2, 5] + slope * kernel @ [1, -1, -3]) / 3
    assert stein_direction(fixed, scores, torch.tensor([[[1.0]]])).item() == pytest.approx(by_hand, rel=1e-5)
    pushed = stein_direction(fixed, 0 * scores, torch.tensor([[[-1.0], [5.0]]])).flatten()
    assert pushed[0] < 0 < pushed[1]


def sampler_fitted_to(q):
    agent = make_agent(SoftQ, action_size=1, hidden=[32, 32], actor_lr_share=1.0, optimizer={"lr": 3e-3})
    agent.policy.critic.forward = lambda z_sa: q(z_sa[:, -1])[None]
    for _ in range(400):
        agent.fit_sampler(torch.zeros(8, 3))
    return agent, agent.act(np.zeros((4000, 3), "f"))[:, 0]


def test_the_samples_cover_both_bumps_and_evaluation_takes_the_best():
    def q(action):
        return torch.logaddexp(-(((action + 0.5) / 0.15) ** 2) / 2, 0.1 - ((action - 0.5) / 0.15) ** 2 / 2)

    agent, actions = sampler_fitted_to(q)
    assert min((np.abs(actions - centre) < 0.3).mean() for centre in (-0.5, 0.5)) > 0.3
    assert (np.abs(actions) < 0.2).mean() < 0.15
    assert agent.policy(torch.zeros(1, 3)).item() == pytest.approx(0.5, abs=0.07)


def test_under_a_flat_q_the_samples_are_uniform():
    """Without the tanh's Jacobian they would crowd at the bounds."""
    quartiles = np.quantile(sampler_fitted_to(lambda action: 0 * action)[1], [0.25, 0.5, 0.75])
    assert quartiles == pytest.approx([-0.5, 0, 0.5], abs=0.13)
