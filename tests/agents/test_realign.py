"""A network computes what it did before its features moved."""

import pytest
import torch
from parts import fill, make_agent
from torch import nn

from ofenet_exp.agents.realign import first_layers, realigned
from ofenet_exp.agents.td3 import TD3
from ofenet_exp.nets.ensemble import CriticEnsemble


@pytest.mark.parametrize("build", [lambda: nn.Linear(5, 2), lambda: CriticEnsemble(2, 5, [4])])
def test_a_linear_move_of_the_leading_inputs_is_undone(build):
    torch.manual_seed(0)
    network, features, others = build(), [torch.randn(500, 3)], torch.randn(500, 2)
    before = network(torch.cat([features[0], others], 1))
    with realigned(lambda: list(features), [first_layers([network])]):
        features[0] = features[0] @ torch.tensor([[0.0, 2, 0], [-1, 0, 0], [1, 0, 3]]) + 4
    torch.testing.assert_close(network(torch.cat([features[0], others], 1)), before, atol=0.02, rtol=0)


def test_features_that_stay_leave_the_weights_alone_even_where_they_are_constant():
    layer, features = nn.Linear(3, 2), torch.ones(10, 3)
    before = layer.weight.clone()
    with realigned(lambda: [features], [first_layers([layer])]):
        pass
    assert layer.weight.equal(before)


@pytest.mark.parametrize("backend", ["autograd", "auto"])
def test_a_renewal_of_sale_moves_the_policy_far_less(backend):
    moves = []
    for realign in (False, True):
        agent = make_agent(TD3, sale={"fixed_for": 20, "lr": 0.03}, realign=realign, backend=backend)
        fill(agent, 300)
        obs = torch.randn(100, 3)
        before = agent.policy(obs).detach()
        for _ in range(41):
            agent.update_extractor()
        moves.append((agent.policy(obs) - before).abs().mean().item())
    assert 0 < moves[1] < moves[0] / 3
