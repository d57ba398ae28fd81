"""The mathematics of the plain path, against hand-worked values and independent versions."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from parts import fill, make_agent, make_setup
from torch import distributions, nn

from ofenet_exp.agents.actor_critic.q_bias import normalised_q_bias
from ofenet_exp.buffers.replay import ReplayBuffer
from ofenet_exp.extractors.ofenet import OFENet
from ofenet_exp.interfaces import Transition
from ofenet_exp.nets.ensemble import CriticEnsemble
from ofenet_exp.nets.gaussian import SquashedGaussian
from ofenet_exp.nets.mlp import mlp


def test_ofenet_has_the_known_size():
    net = OFENet(make_setup(26, 6), layers=8, units=30, target_dim=17)
    assert sum(parameter.numel() for parameter in net.parameters()) == 132_081
    z = net.encode(torch.zeros(1, 26))
    assert (z.shape[1], net.encode_action(z, torch.zeros(1, 6)).shape[1]) == (26 + 240, 26 + 6 + 480)


def test_an_ofenet_layer_by_hand():
    net = OFENet(make_setup(1, 1), layers=1, units=1)
    linear, norm, _ = net.state_branch.layers[0]
    linear.weight.data.fill_(2.0)
    norm.running_mean.fill_(1.0)
    norm.running_var.fill_(4.0 - 1e-3)
    normal = (2 * 3 - 1) / 2
    assert net.encode(torch.tensor([[3.0]]))[0].tolist() == pytest.approx(
        [3, normal / (1 + math.exp(-normal))]
    )


def test_log_probability_equals_torchs_transformed_normal():
    torch.manual_seed(0)
    actor, z, noise = (
        SquashedGaussian(mlp(3, [8], 4)).double(),
        torch.randn(5, 3).double(),
        torch.randn(5, 2).double(),
    )
    action, log_prob = actor(z, noise)
    mean, log_std = actor.net(z).chunk(2, -1)
    squashed = distributions.TransformedDistribution(
        distributions.Normal(mean, log_std.exp()), distributions.TanhTransform()
    )
    torch.testing.assert_close(log_prob, squashed.log_prob(action).sum(-1))
    assert actor(z, 1e3 * noise)[1].isfinite().all()


def test_the_ensemble_equals_separate_networks():
    torch.manual_seed(0)
    critics, x = CriticEnsemble(3, 4, [5], layer_norm=True), torch.randn(6, 4)
    for parameter in critics.parameters():
        parameter.data.normal_()
    alone = nn.Sequential(nn.Linear(4, 5), nn.LayerNorm(5), nn.ReLU(), nn.Linear(5, 1))
    parts = [*critics.weights, *critics.biases, *critics.gains, *critics.shifts]
    for name, part in zip(
        ["0.weight", "3.weight", "0.bias", "3.bias", "1.weight", "1.bias"], parts, strict=True
    ):
        alone.get_parameter(name).data = part[2]
    torch.testing.assert_close(critics(x)[2], alone(x)[:, 0])
    torch.testing.assert_close(critics(x, torch.tensor([2, 0])), critics(x)[[2, 0]])


def make_constant(critics, values):
    for parameter in critics.parameters():
        parameter.data.zero_()
    critics.biases[-1].data[:, 0] = torch.tensor(values)


@pytest.mark.parametrize(("actor_value", "value"), [("mean", 2.5), ("min", 1.0)])
def test_one_update_by_hand(actor_value, value):
    """Constant critics, and an actor whose every action is 0 with log π = −log(2π)/2."""
    agent = make_agent(
        action_size=1,
        optimizer={"kind": torch.optim.SGD, "lr": 0.0},
        utd=1,
        n_target_critics=3,
        gamma=0.9,
        tau=0.1,
        reward_scale=2.0,
        alpha=0.5,
        alpha_lr=0.1,
        target_entropy=-1.0,
        actor_value=actor_value,
    )
    make_constant(agent.critics, [1.0, 2.0, 3.0, 4.0])
    make_constant(agent.targets, [-9.0, 7.0, 5.0, 6.0])
    agent.policy.actor.net[-1].weight.data.zero_()
    one = np.ones((1, 3))
    agent.observe(Transition(one, one[:, :1], [1.5], one, [False], [True], [True]))
    agent.noise, agent.subsets = lambda rows: torch.zeros(rows, 1), lambda _: torch.tensor([[1, 3, 2]])
    metrics = {name: float(tensor) for name, tensor in agent.update().items()}

    entropy = math.log(2 * math.pi) / 2
    target = 2.0 * 1.5 + 0.9 * (5.0 + 0.5 * entropy)
    assert metrics["loss/critic"] == pytest.approx(np.mean([(q - target) ** 2 for q in (1, 2, 3, 4)]))
    assert metrics["loss/actor"] == pytest.approx(-0.5 * entropy - value)
    assert agent.targets.biases[-1][:, 0].tolist() == pytest.approx([-8.0, 6.5, 4.8, 5.8])
    assert agent.log_alpha.item() == pytest.approx(math.log(0.5) - 0.1 * (entropy + 1))


def test_each_update_draws_its_own_batch_and_subset():
    agent = make_agent(n_critics=5, n_target_critics=3, utd=300)
    fill(agent, 50)
    seen = []
    agent.fit_critics = lambda *steps: seen.append(steps)
    agent.update()
    subsets = {frozenset(steps[-1].tolist()) for steps in seen}
    assert {len(subset) for subset in subsets} == {3}
    assert len(subsets) == math.comb(5, 3)
    assert len(torch.stack([steps[0] for steps in seen]).unique(dim=0)) == 300


@given(
    envs=st.integers(1, 3),
    n_step=st.integers(1, 4),
    size=st.integers(3, 40),
    endings=st.lists(st.sampled_from(["", "", "", "terminated", "truncated"]), min_size=3, max_size=45),
)
def test_n_step_returns_equal_a_plain_loop(envs, n_step, size, endings):
    endings = endings[: len(endings) // envs * envs]
    buffer = ReplayBuffer(make_setup(1, 1, envs), size)
    for first in range(0, len(endings), envs):
        numbers = np.arange(first, first + envs)
        now = np.array(endings)[numbers]
        began = [number < envs or endings[number - envs] != "" for number in numbers]
        column = numbers[:, None]
        buffer.add(
            Transition(column, -column, numbers, column + 0.5, now == "terminated", now == "truncated", began)
        )

    stored = range(max(0, len(endings) - size), len(endings))
    batch = buffer.gather(torch.tensor(stored), gamma=0.5, n_step=n_step)
    for row, number in enumerate(stored):
        chain = [number]
        while len(chain) < n_step and not endings[chain[-1]] and chain[-1] + envs < len(endings):
            chain.append(chain[-1] + envs)
        reward = sum(0.5**k * later for k, later in enumerate(chain))
        discount = 0.0 if endings[chain[-1]] == "terminated" else 0.5 ** len(chain)
        assert [part[row].item() for part in batch] == [number, -number, reward, chain[-1] + 0.5, discount]


def test_the_extractor_gets_one_step_transitions_under_n_step_returns():
    agent = make_agent(ofenet={"batch_size": 64}, n_step=3)
    fill(agent, 30)
    stored = agent.buffer.gather(torch.arange(30))
    batch = agent.extractor_batch()
    pairs = torch.cat([stored.obs, stored.next_obs], 1).tolist()
    assert all(pair in pairs for pair in torch.cat([batch.obs, batch.next_obs], 1).tolist())


def episode(rewards, terminated):
    last = len(rewards) - 1
    return [Transition(0, 0, [r], 0, [terminated and t == last], 0, 0) for t, r in enumerate(rewards)]


def test_q_bias_by_hand():
    # Truths: 40 + 0.5 × (20 + 4) = 52, and 20. Of the episode that a time limit cut, only the first step: 6.
    episodes = [episode([20, 10], terminated=True), episode([1, 3], terminated=False)]
    bias = normalised_q_bias(episodes, [65, 20, 19, 999], [999, 4, 999, 2], gamma=0.5, reward_scale=2)
    assert bias == pytest.approx({"q_bias/mean": (26 / 3) / 26, "q_bias/std": np.std([13, 0, 13]) / 26})
    assert normalised_q_bias([episode([1], True)], [3], [0], 0.5, 1)["q_bias/mean"] == pytest.approx(2 / 10)
