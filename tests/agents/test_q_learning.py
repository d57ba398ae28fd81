"""DQN, C51, QR-DQN and Rainbow's parts, against values worked by hand."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from parts import interact, make_agent

from ofenet_exp.agents.c51 import C51, project
from ofenet_exp.agents.dqn import DQN
from ofenet_exp.agents.qrdqn import QRDQN, quantile_losses
from ofenet_exp.buffers.priorities import Priorities
from ofenet_exp.buffers.ring import Ring
from ofenet_exp.interfaces import Batch
from ofenet_exp.nets.q_network import NoisyLinear, QNetwork

SUPPORT = torch.tensor([-1.0, 0.0, 1.0, 2.0])


def answer(layer, outputs):
    """Make this last layer ignore its input."""
    layer.weight.data.zero_()
    layer.bias.data = torch.tensor(outputs).flatten().float()


def one_step(agent, online, target, reward=1.0, discount=0.5, weights=None):
    """The loss and the error for action 0."""
    answer(agent.policy.network.advantage[-1], online)
    answer(agent.target.advantage[-1], target)
    obs = torch.zeros(1, 3)
    batch = Batch(obs, torch.zeros(1, 1), torch.tensor([reward]), obs, torch.tensor([discount]))
    return [value.item() for value in agent.learn(batch, weights)]


@pytest.mark.parametrize(("double", "error"), [(False, 1 + 8 / 2 - 1), (True, 1 + 4 / 2 - 1)])
def test_double_q_lets_the_online_network_choose_and_the_target_judge(double, error):
    assert one_step(make_agent(DQN, double=double), [1, 2], [8, 4]) == [error - 0.5, error]


def test_a_termination_has_no_future_and_a_weight_scales_only_the_loss():
    result = one_step(make_agent(DQN), [1, 2], [8, 4], reward=1.5, discount=0.0, weights=torch.tensor([0.5]))
    assert result == [0.5 * 0.125, 0.5]


def test_the_target_sync_and_the_updates_count_environment_steps():
    agent, syncs = make_agent(DQN, num_envs=4, target_every=6, train_every=8, updates=3), []
    agent.target.register_load_state_dict_post_hook(lambda *_: syncs.append(agent.learning_steps.count))
    assert len(interact(agent, 5, envs=4)) == 2
    assert syncs == [6, 12, 18]
    assert agent.optimizer.state_dict()["state"][0]["step"] == 6


def test_epsilon_falls_over_its_own_horizon():
    agent = make_agent(DQN, final_epsilon=0.2, epsilon_steps=8, train_every=4)
    assert [metrics["epsilon"] for metrics in interact(agent, 12)] == pytest.approx([0.6, 0.2, 0.2])
    answer(agent.policy.network.advantage[-1], [1, 0])
    np.random.seed(0)
    assert agent.act(np.zeros((10_000, 3), "f")).mean() == pytest.approx(0.1, abs=0.01)


@pytest.mark.parametrize(
    ("returns", "projected"),
    [
        ([-0.25, 0.25, 0.75, 1.25], [0.025, 0.075 + 0.15 + 0.075, 0.05 + 0.225 + 0.3, 0.1]),
        ([-1.0, 0.0, 1.0, 2.0], [0.1, 0.2, 0.3, 0.4]),  # on the atoms
        ([-9.0, -1.0, 2.0, 9.0], [0.3, 0, 0, 0.7]),
        ([1.0] * 4, [0, 0, 1, 0]),  # a termination
    ],
)
def test_the_categorical_projection(returns, projected):
    result = project(torch.tensor([returns]), torch.tensor([[0.1, 0.2, 0.3, 0.4]]), SUPPORT)
    assert result[0].tolist() == pytest.approx(projected, abs=1e-6)


@given(st.lists(st.floats(-3, 4, width=32), min_size=4, max_size=4))
def test_a_projection_keeps_the_mass_and_the_clipped_mean(returns):
    returns, probabilities = torch.tensor([returns]), torch.tensor([[0.1, 0.2, 0.3, 0.4]])
    result = project(returns, probabilities, SUPPORT)[0]
    mean = (returns.clamp(-1, 2) * probabilities).sum().item()
    assert [result.sum().item(), (result @ SUPPORT).item()] == pytest.approx([1, mean], abs=1e-5)


def test_c51_follows_the_action_of_the_higher_mean():
    agent = make_agent(C51, atoms=3, v_min=0.0, v_max=2.0)
    # Action 1 surely returns 2, so the target is 0.5 + 0.5 × 2: half on 1 and half on 2.
    loss, _ = one_step(agent, [[0, 0, 0]] * 2, [[99, 0, 0], [0, 0, 50]], reward=0.5)
    assert loss == pytest.approx(math.log(3) - math.log(2))


def test_the_quantile_loss_covers_all_pairs():
    # The levels are ¼ and ¾. From 0, the errors are 0.5 and 3; from 1, they are −0.5 and 2.
    by_hand = (0.25 * 0.125 + 0.25 * 2.5) / 2 + (0.25 * 0.125 + 0.75 * 1.5) / 2
    assert quantile_losses(torch.tensor([[0.0, 1.0]]), torch.tensor([[0.5, 3.0]])).tolist() == [by_hand]
    agent = make_agent(QRDQN, quantiles=2)
    assert one_step(agent, [[0, 1], [9, 9]], [[5, -9], [-1, 4]])[0] == by_hand


def test_dueling_centres_the_advantages():
    network = QNetwork(3, [4], action_size=3, outputs=1, dueling=True, noisy=False)
    answer(network.advantage[-1], [1, 2, 6])
    answer(network.value[-1], [10])
    assert network(torch.ones(1, 3)).flatten().tolist() == [8, 9, 13]


def test_a_noisy_layer_has_the_spread_of_factorised_noise():
    torch.manual_seed(0)
    layer, x = NoisyLinear(4, 500), torch.ones(1, 4)
    with torch.no_grad():
        noise = torch.cat([layer.noisy(x) - layer(x) for _ in range(2000)])
    # Each factor has a mean square of E|ε| = √(2/π), and σ is 0.5 / √4.
    factor = math.sqrt(2 / math.pi)
    assert noise.square().mean().item() == pytest.approx(0.25**2 * factor * (4 * factor + 1), rel=0.06)


def test_noise_explores_and_evaluation_has_none():
    agent, obs = make_agent(DQN, noisy=True), np.ones((1, 3), "f")
    assert agent.epsilon == 0
    assert {agent.act(obs).item() for _ in range(50)} == {0, 1}
    assert len({agent.policy(torch.tensor(obs)).item() for _ in range(50)}) == 1


def stored(capacity, count):
    ring = Ring(torch.zeros(capacity, 1))
    priorities = Priorities(ring, exponent=0.5)
    ring.append(torch.zeros(count, 1))
    priorities.admit(count)
    return ring, priorities


def test_priorities_give_their_shares_and_weights():
    ring, priorities = stored(capacity=4, count=6)
    priorities.revise(np.arange(2, 6), np.array([1.0, 4.0, 9.0, 16.0]))
    numbers, weights = priorities.sample(10, correction=0.5)
    assert sorted(numbers) == [2, 3, 3, 4, 4, 4, 5, 5, 5, 5]
    assert weights == pytest.approx((numbers - 1) ** -0.5)
    ring.append(torch.zeros(1, 1))
    priorities.admit(1)  # number 6 replaces number 2, at the highest priority
    assert np.bincount(priorities.sample(13, correction=1.0)[0]).tolist() == [0, 0, 0, 2, 3, 4, 4]


def test_a_new_transition_gets_the_highest_priority_so_far_and_not_the_latest():
    ring, priorities = stored(capacity=4, count=2)
    priorities.revise(np.array([0]), np.array([9.0]))
    priorities.revise(np.array([1]), np.array([4.0]))
    ring.append(torch.zeros(1, 1))
    priorities.admit(1)
    assert np.bincount(priorities.sample(8, correction=1.0)[0]).tolist() == [3, 2, 3]


def test_priorities_across_blocks_equal_a_plain_search():
    _, priorities = stored(capacity=5000, count=700)
    errors = np.random.default_rng(0).exponential(size=700) ** 4 + 1e-3
    priorities.revise(np.arange(700), errors)
    np.random.seed(0)
    points = (np.arange(64) + np.random.random(64)) / 64 * np.sqrt(errors).sum()
    np.random.seed(0)
    assert priorities.sample(64, 1.0)[0].tolist() == np.sqrt(errors).cumsum().searchsorted(points).tolist()


@pytest.mark.parametrize(
    "without",
    [
        {"double": False},
        {"dueling": False},
        {"noisy": False},
        {"n_step": 1},
        {"prioritized": False},
        {"categorical": False},
    ],
)
def test_each_of_rainbows_parts_changes_what_it_learns(without):
    parts = {"double": True, "dueling": True, "noisy": True, "n_step": 3, "prioritized": True}
    losses = []
    for settings in (parts, parts, parts | without):
        np.random.seed(0)
        losses.append([metrics["loss/critic"] for metrics in interact(make_agent(C51, **settings), 20)])
    assert losses[0] == losses[1] != losses[2]


def test_the_extractor_gets_one_hot_actions_and_single_steps():
    agent, batches = make_agent(DQN, ofenet={}, action_size=3, n_step=3, train_every=2), []
    agent.extractor.update = lambda batch: batches.append(batch) or {}
    interact(agent, 10)
    rows = {tuple(row[:7].tolist()) for row in agent.buffer.table[:10]}
    assert len(batches) == 10
    for batch in batches:
        assert batch.action.sum(1).tolist() == [1] * 8
        given = torch.cat([batch.obs, batch.action.argmax(1, keepdim=True), batch.next_obs], 1)
        assert set(map(tuple, given.tolist())) <= rows


@pytest.mark.parametrize(("activation", "lives"), [("auto", True), ("relu", False)])
def test_a_noisy_streams_units_cannot_die(activation, lives):
    network = make_agent(DQN, noisy=True, last_activation=activation).policy.network
    network.advantage[0].bias.data.fill_(-4)
    network(torch.ones(1, 3)).sum().backward()
    assert network.advantage[0].bias.grad.any() == lives
