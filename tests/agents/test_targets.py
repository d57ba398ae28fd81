"""What each learner regresses to: which observation, which network, and with what discount and weight."""

import copy
import math

import numpy as np
import pytest
import torch
from parts import fill, make_agent, make_setup

from ofenet_exp.agents.dqn import DQN
from ofenet_exp.agents.redq import REDQ
from ofenet_exp.agents.sql import SoftQ
from ofenet_exp.agents.td3 import TD3
from ofenet_exp.extractors.ofenet import OFENet
from ofenet_exp.interfaces import Batch, Transition

STILL = {"kind": torch.optim.SGD, "lr": 0.0}


def observe(agent, obs=0.0, reward=0.0, next_obs=0.0, terminated=False):
    obs, next_obs = np.full((1, 3), obs), np.full((1, 3), next_obs)
    action, ended = np.zeros((1, agent.buffer.widths[1])), np.array([terminated])
    agent.observe(Transition(obs, action, np.array([reward]), next_obs, ended, ended & False, ended))


def answer(layer, value):
    """Make this last layer ignore its input."""
    layer.weight.data.zero_()
    layer.bias.data.fill_(value)


def test_ofenet_predicts_the_first_entries_of_the_next_observation():
    net = OFENet(make_setup(3, 1), layers=1, units=1, target_dim=2)
    answer(net.head, 1.0)
    next_obs = torch.tensor([[2.0, 3.0, 99.0], [4.0, 5.0, 99.0]])
    batch = Batch(torch.zeros(2, 3), torch.zeros(2, 1), torch.zeros(2), next_obs, torch.ones(2))
    assert net.update(batch)["loss/aux"].item() == pytest.approx((1 + 4 + 9 + 16) / 4)


@pytest.mark.parametrize(("kind", "settings"), [(REDQ, {"utd": 1, "alpha": 1e-30}), (TD3, {})])
def test_the_critics_regress_to_the_discounted_value_of_the_next_observation(kind, settings):
    agent = make_agent(kind, gamma=0.5, reward_scale=2.0, **settings)
    agent.targets.forward = lambda z_sa, *_: z_sa[None, :, 0]  # Q(s, a) = s, while the critics give 0
    observe(agent, obs=0.0, reward=1.0, next_obs=6.0)
    assert agent.update()["loss/critic"].item() == pytest.approx((2 * 1 + 0.5 * 6) ** 2)


def test_the_soft_value_integrates_over_the_whole_range_of_actions():
    agent = make_agent(SoftQ, action_size=1, gamma=0.5, batch_size=4, value_samples=20_000)
    agent.target.forward = lambda z_sa: 2 * z_sa[None, :, -1]  # ∫ exp 2a da from −1 to 1 is sinh 2
    observe(agent)
    assert agent.update()["loss/critic"].sqrt().item() == pytest.approx(
        0.5 * math.log(math.sinh(2)), rel=0.02
    )


def test_soft_qs_target_follows_the_critic_at_its_own_interval():
    agent = make_agent(SoftQ, target_every=2, tau=0.25, optimizer=STILL)
    agent.policy.critic.biases[-1].data[:] = 8.0
    fill(agent, 5)
    followed = []
    for _ in range(4):
        agent.update()
        followed.append(agent.target.biases[-1].item())
    assert followed == [0, 2, 2, 3.5]


def test_an_extractor_that_dqn_trains_reaches_the_target_only_at_a_sync():
    ofenet = {"aux_loss": False, "batch_norm": False}
    agent = make_agent(DQN, ofenet=ofenet, gamma=0.5, train_every=1, target_every=2, optimizer=STILL)
    old = copy.deepcopy(agent.policy)
    agent.extractor.state_branch.layers[0][0].bias.data += 5
    answer(agent.policy.network.advantage[-1], 0.0)
    observe(agent, reward=10.0, next_obs=1.0)
    value = old.network(old.extractor.encode(torch.ones(1, 3))).max().item()
    assert agent.update()["loss/critic"].item() == pytest.approx(10 + 0.5 * value - 0.5)  # Huber's loss
    agent.update()
    torch.testing.assert_close(agent.target_extractor.state_dict(), agent.extractor.state_dict())


@pytest.mark.parametrize(("correction_steps", "correction"), [(8, 0.625), (2, 1.0)])
def test_dqn_replays_by_its_last_errors_with_a_correction_that_rises_to_one(correction_steps, correction):
    schedule = {"priority_correction": 0.5, "correction_steps": correction_steps}
    agent = make_agent(DQN, prioritized=True, batch_size=4, optimizer=STILL, **schedule)
    answer(agent.policy.network.advantage[-1], 0.0)
    for reward in (1.0, 9.0):
        observe(agent, reward=reward, terminated=True)
    # Huber's losses are 0.5 and 8.5. The priorities start level, and become √1 and √9.
    assert agent.replay().item() == pytest.approx((0.5 + 8.5) / 2)
    assert agent.replay().item() == pytest.approx((0.5 + 3 * 8.5 * 3**-correction) / 4)


def test_the_q_bias_counts_later_entropy_as_part_of_the_true_value():
    agent = make_agent(action_size=1, q_bias_episodes=1, alpha=2.0, gamma=0.5)
    agent.noise = lambda *shape: torch.zeros(*shape, 1)  # so Q = 0 and log π = −log(2π)/2

    def play(act):
        obs = np.zeros((1, 3), "f")
        yield [Transition(obs, act(obs), [0.0], obs, [last], [False], [not last]) for last in (False, True)]

    truths = [0.5 * 2.0 * math.log(2 * math.pi) / 2, 0]
    assert agent.diagnose(play)["q_bias/mean"] == pytest.approx(-np.mean(truths) / 10)
