"""PPO, A2C, TRPO and curiosity, against values worked by hand."""

import copy
import math

import numpy as np
import pytest
import torch
from parts import interact, make_agent, make_setup
from torch.distributions import kl_divergence

from ofenet_exp.agents.a2c import A2C
from ofenet_exp.agents.on_policy import Samples
from ofenet_exp.agents.on_policy.curiosity import Curiosity
from ofenet_exp.agents.ppo import PPO
from ofenet_exp.agents.trpo import TRPO, conjugate_gradient
from ofenet_exp.interfaces import Transition
from ofenet_exp.nets.normalizer import Normalizer
from ofenet_exp.nets.stochastic import GaussianActor, SoftmaxActor

RAW = {"normalize_features": False, "normalize_reward": False}


def steps(obs, next_obs, reward, terminated, truncated):
    """Of one environment with one observed number."""
    column = lambda values, kind: np.array(values, kind)[:, None]  # noqa: E731
    ended = column(terminated, bool) | column(truncated, bool)
    return Transition(
        *(column(obs, "f")[..., None], np.zeros((len(obs), 1, 2), "f"), column(reward, "f")),
        *(column(next_obs, "f")[..., None], column(terminated, bool), column(truncated, bool)),
        first=np.roll(ended, 1),
    )


def test_gae_bootstraps_at_a_time_limit_and_a_cut_but_not_at_a_termination():
    agent = make_agent(PPO, obs_size=1, gamma=0.5, gae_lambda=0.5, **RAW)
    agent.critic = torch.nn.Identity()  # V(s) = s
    rollout = steps(
        obs=[1, 2, 3, 4, 5],
        next_obs=[2, 10, 4, 99, 8],
        reward=[1, 1, 2, 1, 3],
        terminated=[0, 0, 0, 1, 0],
        truncated=[0, 1, 0, 0, 0],
    )
    samples = agent.appraise(rollout)[0]
    # The one-step errors are 1, 4 (from the last observation, 10), 1, −3 and 2.
    assert samples.advantage.tolist() == [1 + 4 / 4, 4, 1 - 3 / 4, -3, 2]
    assert samples.value_target.tolist() == [3, 6, 3.25, 1, 7]


def test_rewards_are_divided_by_the_spread_of_the_discounted_return():
    agent = make_agent(A2C, obs_size=1, gamma=0.5, gae_lambda=0.0, normalize_features=False)
    agent.critic = torch.nn.Identity()
    samples = agent.appraise(steps([0] * 4, [0] * 4, [2, 2, 2, 4], [0, 1, 0, 0], [0] * 4))[0]
    assert samples.advantage.tolist() == pytest.approx(np.array([2, 2, 2, 4]) / np.std([2, 3, 2, 5]))


def test_running_moments_equal_those_of_all_the_rows():
    rows, normalizer = 5 + 3 * torch.randn(30, 2, generator=torch.Generator().manual_seed(0)), Normalizer(2)
    for part in rows.split([1, 9, 20]):
        normalizer.update(part)
    torch.testing.assert_close(normalizer(rows), (rows - rows.mean(0)) / rows.std(0, correction=0))


def test_a_log_probability_sums_over_the_actions_entries():
    actor = GaussianActor(1, [2], 2)
    actor.log_std.data[:] = math.log(2)
    log_prob = actor(torch.zeros(1, 1)).log_prob(torch.tensor([[2.0, -4.0]]))
    assert log_prob.tolist() == pytest.approx([-0.5 - 2 - 2 * math.log(2) - math.log(2 * math.pi)])


def test_discrete_actions_are_drawn_by_the_softmax():
    torch.manual_seed(0)
    actor = SoftmaxActor(1, [2], 3)
    actor.net[-1].bias.data = torch.tensor([0.1, 0.3, 0.6]).log()
    assert (actor.sample(torch.zeros(20_000, 1)).bincount() / 20_000).tolist() == pytest.approx(
        [0.1, 0.3, 0.6], abs=0.01
    )


def test_the_rollout_keeps_drawn_actions_and_the_environment_gets_clipped_ones():
    agent = make_agent(PPO, num_envs=50, rollout_steps=2)
    obs, no = np.zeros((50, 3), "f"), np.zeros(50, bool)
    agent.observe(Transition(obs, np.zeros((50, 2)), obs[:, 0], obs, no, no, no))  # a random step
    action = agent.act(obs)
    agent.observe(Transition(obs, action, obs[:, 0], obs, no, no, no))
    (drawn,) = agent.rollout.drain().action
    assert np.abs(drawn).max() > 1
    assert (drawn.clip(-1, 1) == action).all()


def test_the_ratio_starts_at_one_while_the_features_change():
    agent, acted, gaps = make_agent(PPO, ofenet={}, rollout_steps=8, optimizer={"lr": 0.05}), [], []
    actor, learn = agent.policy.actor, agent.learn

    def sample(x):
        action = GaussianActor.sample(actor, x)
        acted.append(actor(x).log_prob(action))
        return action

    def check_then_learn(samples):
        gaps.append((samples.log_prob - torch.cat(acted[-8:])).abs().max().item())
        return learn(samples)

    actor.sample, agent.learn = sample, check_then_learn
    assert all("loss/aux" in metrics for metrics in interact(agent, 24))
    assert gaps == pytest.approx([0] * 3, abs=1e-4)
    assert agent.extractor.state_branch.layers[0][1].num_batches_tracked == 24


def test_with_features_first_ppo_learns_on_what_it_will_act_on_against_the_policy_that_acted():
    agent = make_agent(PPO, ofenet={}, rollout_steps=8, optimizer={"lr": 0.05}, features_first=True)
    policy, learn, acted, learned = agent.policy, agent.learn, [], []

    def sample(x):
        action = GaussianActor.sample(policy.actor, x)
        acted.append(policy.actor(x).log_prob(action))
        return action

    policy.actor.sample, agent.learn = sample, lambda samples: learned.append(samples) or learn(samples)
    assert all("loss/aux" in metrics for metrics in interact(agent, 24))
    last = learned[-1]
    torch.testing.assert_close(last.features, policy.features(agent.extractor.encode(last.obs), last.obs))
    torch.testing.assert_close(last.log_prob, torch.cat(acted[-8:]), atol=1e-4, rtol=0)
    assert policy.normalizer.count == agent.extractor.state_branch.layers[0][1].num_batches_tracked == 24


def two_samples(agent, ratios, advantages):
    features, action = torch.zeros(2, 3), torch.tensor([0, 1])
    log_prob = agent.policy.actor(features).log_prob(action).detach() - torch.tensor(ratios).log()
    return Samples(features, features, action, log_prob, torch.tensor(advantages), torch.tensor([1.0, 3.0]))


@pytest.mark.parametrize(
    ("ratios", "loss", "moves"), [((1.5, 0.5), -(1.2 - 0.8) / 2, False), ((0.5, 1.5), -(0.5 - 1.5) / 2, True)]
)
def test_ppo_clips_only_the_gains(ratios, loss, moves):
    agent = make_agent(PPO, discrete=True, epochs=1, **RAW)
    metrics = agent.learn(two_samples(agent, ratios, [7.0, 3.0]))  # standardised, 1 and −1
    assert [metrics["loss/actor"], metrics["loss/critic"]] == pytest.approx([loss, 5])
    assert agent.policy.actor.net[-1].bias.any() == moves


def test_a2c_takes_the_plain_policy_gradient():
    sgd = {"kind": torch.optim.SGD, "lr": 1.0}
    agent = make_agent(A2C, discrete=True, max_grad_norm=None, optimizer=sgd, **RAW)
    agent.learn(two_samples(agent, (1.0, 1.0), [4.0, 2.0]))
    # The mean of advantage × (one-hot − ½), and half of 2 × the mean error of 2.
    assert agent.policy.actor.net[-1].bias.tolist() == pytest.approx([0.5, -0.5])
    assert agent.critic[-1].bias.tolist() == pytest.approx([2])


def test_conjugate_gradient_solves_a_small_system():
    matrix = torch.tensor([[4.0, 1.0], [1.0, 3.0]])
    assert conjugate_gradient(matrix.mv, torch.tensor([1.0, 2.0]), 5).tolist() == pytest.approx(
        [1 / 11, 7 / 11]
    )


def test_trpos_step_on_a_coin_has_the_length_that_the_bound_gives():
    agent = make_agent(TRPO, discrete=True, max_kl=0.01, **RAW)
    kl = agent.improve_actor(two_samples(agent, (1.0, 1.0), [1.0, -1.0]))["kl"]
    # Logits that are d apart have KL = log cosh(d/2) ≈ d²/8 from a fair coin, and damping adds 0.1 d²/4.
    gap = math.sqrt(0.01 / (1 / 8 + 0.1 / 4))
    assert agent.policy.actor.net[-1].bias.tolist() == pytest.approx([gap / 2, -gap / 2], rel=1e-3)
    assert kl == pytest.approx(math.log(math.cosh(gap / 2)), rel=1e-3)


@pytest.mark.parametrize("max_kl", [0.01, 2.0])
@pytest.mark.parametrize("discrete", [False, True])
def test_trpo_keeps_within_its_bound_and_uses_it(discrete, max_kl):
    agent, distances = make_agent(TRPO, discrete=discrete, rollout_steps=40, max_kl=max_kl, damping=1e-3), []
    improve = agent.improve_actor

    def measured(samples):
        before = copy.deepcopy(agent.policy.actor)
        metrics = improve(samples)
        distances.append(
            kl_divergence(before(samples.features), agent.policy.actor(samples.features)).mean().item()
        )
        return metrics

    agent.improve_actor = measured
    interact(agent, 160)
    assert max_kl / 3 < max(distances) <= max_kl


def test_trpo_stays_put_when_no_step_helps():
    agent = make_agent(TRPO, discrete=True, **RAW)
    before = copy.deepcopy(agent.policy.state_dict())
    assert agent.improve_actor(two_samples(agent, (1.0, 1.0), [0.0, 0.0]))["kl"] == 0
    torch.testing.assert_close(agent.policy.state_dict(), before, rtol=0, atol=0)


def test_curiosity_adds_its_share_of_the_forward_error_to_the_reward():
    agent = make_agent(A2C, obs_size=1, gamma=0.0, icm=True, **RAW)
    agent.curiosity.forward_model[-1].bias.data[:] = 0.5  # at zero input, the 32 features are zero
    samples, _, metrics = agent.appraise(steps([0], [0], [1], [0], [0]))
    assert [samples.advantage.item(), metrics["icm/bonus"]] == pytest.approx([1 + 0.02 * 4, 0.02 * 4])
    assert metrics["loss/icm"] == pytest.approx(0.2 * 4)


def test_curiosity_tires_of_what_it_has_seen():
    torch.manual_seed(0)
    curiosity = Curiosity(make_setup(discrete=True, optimizer={"lr": 3e-3}), 3)
    z, action = torch.randn(256, 3), torch.randint(2, (256,))
    next_z = z + action[:, None]
    for _ in range(60):
        curiosity.surprise_then_learn(z, action, next_z)
    (known, inverse), (strange, _) = curiosity.errors(z, action, next_z), curiosity.errors(z, action, -next_z)
    assert inverse.mean() < 0.1
    assert 5 * known.mean() < strange.mean()
