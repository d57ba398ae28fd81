"""CrossQ and batch renormalisation, against plain versions of their formulas."""

import copy

import pytest
import torch
from parts import fill, make_agent

from ofenet_exp.agents.crossq import CrossQ
from ofenet_exp.nets.renorm import BatchRenorm


def plain_renorm(x, layer):
    mean, spread = x.mean(0), (x.var(0, correction=0) + 1e-3).sqrt()
    running_spread, r, d = (layer.variance + 1e-3).sqrt(), 1, 0
    if layer.passes >= 100_000:
        r = (spread / running_spread).detach().clamp(1 / 3, 3)
        d = ((mean - layer.mean) / running_spread).detach().clamp(-5, 5)
    return layer.weight * (r * (x - mean) / spread + d) + layer.bias


@pytest.mark.parametrize("passes", [0, 99_999, 100_000])
def test_renorm_and_its_gradient_follow_the_formula_within_and_beyond_its_limits(passes):
    torch.manual_seed(0)
    layer = BatchRenorm(5)
    layer.weight.data.normal_(), layer.bias.data.normal_(), layer.passes.fill_(passes)
    x = (
        torch.randn(9, 5) * torch.tensor([1, 9, 0.01, 1, 1]) + torch.tensor([1, 0, 0, 9, -9])
    ).requires_grad_()
    weights, before = torch.randn(9, 5), copy.deepcopy(layer)
    found, expected = layer(x), plain_renorm(x, before)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
    torch.testing.assert_close(
        torch.autograd.grad((found * weights).sum(), [x, layer.weight]),
        torch.autograd.grad((expected * weights).sum(), [x, before.weight]),
        rtol=1e-4,
        atol=1e-4,
    )
    torch.testing.assert_close(layer.mean, 0.01 * x.mean(0))
    torch.testing.assert_close(layer.variance, 0.99 + 0.01 * x.var(0, correction=0))
    assert layer.state_dict()["passes"] == passes + 1


@pytest.fixture
def agent():
    fill(agent := make_agent(CrossQ, critic_hidden=[6], batch_size=8, reward_scale=2.0, alpha=0.3), 30)
    return agent


def test_both_ends_of_a_step_pass_the_critics_as_one_batch_and_only_the_target_is_detached(agent):
    batch, twin = agent.buffer.sample(8, gamma=0.9), copy.deepcopy(agent)
    torch.manual_seed(1)
    loss = agent.learn(batch)["loss/critic"]
    torch.manual_seed(1)
    action, log_prob = twin.policy.actor.eval()(batch.next_obs, torch.randn(8, 2))
    both = torch.cat(
        [torch.cat([batch.obs, batch.action], 1), torch.cat([batch.next_obs, action.detach()], 1)]
    )
    first, second = (critic.train()(both)[:, 0] for critic in twin.critics)
    target = (2 * batch.reward + batch.discount * (first[8:].minimum(second[8:]) - 0.3 * log_prob)).detach()
    expected = ((first[:8] - target).square().mean() + (second[:8] - target).square().mean()) / 2
    gradients = torch.autograd.grad(expected, list(twin.critics.parameters()))
    torch.testing.assert_close(loss, expected.detach())
    torch.testing.assert_close([each.grad for each in agent.critics.parameters()], list(gradients))


def test_each_network_counts_only_the_passes_in_which_it_learns(agent):
    actors_turns = ["loss/actor" in agent.update() for _ in range(7)]
    agent.act(torch.zeros(1, 3).numpy())
    assert actors_turns == [False, False, True, False, False, True, False]
    assert (agent.critics[1][0].passes, agent.policy.actor.net[0].passes) == (7, 2)


def test_only_the_networks_take_the_short_momentum(agent):
    optimizers = agent.actor_optimizer, agent.critic_optimizer, agent.alpha_optimizer
    assert [each.engine.defaults["betas"] for each in optimizers] == [
        (0.5, 0.999),
        (0.5, 0.999),
        (0.9, 0.999),
    ]
