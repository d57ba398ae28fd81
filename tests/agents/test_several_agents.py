"""The mathematics of independent PPO, MAPPO and the central actor-critic, and that they learn."""

import contextlib
import itertools

import pytest
import torch
from support import plan

from ofenet_exp.agents.maac import centred_terms
from ofenet_exp.nets.stochastic import GaussianActor, SoftmaxActor
from ofenet_exp.training.trainer import Trainer

SMALL = "env=pettingzoo extractor=dummy env.isolation=none train.random_steps=0 train.eval_every=1e9"


def trainer_for(tmp_path, words):
    config = plan(tmp_path, *SMALL.split(), *words.split()).shared
    return contextlib.closing(Trainer(config, torch.device("cpu"), config["train"]["steps"], pytest.fail))


def collect(trainer, steps):
    """Each group's part of a rollout that nothing has learned from."""
    agent = trainer.agent
    for _ in range(steps):
        agent.observe(trainer.envs.step(agent.act(trainer.envs.obs))[0])
    rollout = agent.rollout.drain()
    return agent.steps_by_group(*map(torch.tensor, (rollout.obs, rollout.action, rollout.next_obs)))


@pytest.mark.parametrize(
    ("words", "unexplained"),
    [
        ("agent=ppo env.kwargs.state=true", 0.25),
        ("agent=mappo env.kwargs.state=true", 0),
        ("agent=mappo", 0),
        ("agent=mappo env.kwargs.of_actions=true agent.entropy_weight=100", 0.25),
        ("agent=maac env.kwargs.of_actions=true agent.entropy_weight=100", 0),
    ],
)
def test_only_a_critic_that_sees_both_sides_explains_an_xor(tmp_path, words, unexplained):
    sizes = "env.num_envs=1 agent.rollout_steps=200 agent.hidden=[16] agent.epochs=30 optim.lr=0.02"
    task = "env.id=toy_teams env.kwargs.game=xor agent.normalize_reward=false agent.normalize_features=false"
    with trainer_for(tmp_path, f"{task} {sizes} {words}") as trainer:
        team = collect(trainer, 200)
        losses = [trainer.agent.learn(0, team)["loss/critic"] for _ in range(2)]
    assert losses[-1] == pytest.approx(unexplained, abs=0.02)


def test_returns_end_with_each_agent_and_bootstrap_at_its_time_limit(tmp_path):
    words = "agent.gamma=0.5 agent.gae_lambda=0.5 agent.normalize_reward=false env.num_envs=1"
    with trainer_for(tmp_path, f"env.id=toy_teams agent=mappo {words}") as trainer:
        (steps,) = collect(trainer, 5)
        samples = trainer.agent.samples(0, steps, *torch.full((2, 5, 1, 3), 8.0))
    # G = r + 4 where nothing follows, and r + 2 + G′/4 elsewhere. Only `early` terminates.
    early, cut, late = [3.25, 1], [15.875, 15.5, 14], [128, 104]
    expected = [early[0], cut[0], early[1], cut[1], cut[2], late[0], late[1], 1 + 4, 10 + 4]
    assert samples.value_target.tolist() == expected


@pytest.mark.parametrize("choices", [(), (2, 3)])
def test_the_baseline_is_the_mean_over_the_agents_allowed_choices(choices):
    torch.manual_seed(0)
    actor, features = SoftmaxActor(6, [4], 5, choices, masked=True), torch.tensor([[0.3, 1, 1, 0, 1, 1]])
    torch.nn.init.normal_(actor.net[-1].weight)
    actions = torch.tensor(list(itertools.product(*map(range, choices))) if choices else range(5))
    features = features.expand(len(actions), -1)
    chances, terms = actor(features).log_prob(actions).exp(), centred_terms(actor, features, actions)
    assert len(terms.unique(dim=0)) == len(actions)
    assert (chances @ terms).abs().max() < 1e-6


def test_the_baseline_is_the_mean_over_a_gaussian():
    torch.manual_seed(0)
    actor, features = GaussianActor(1, [4], 2), torch.ones(40_000, 1)
    actor.net[-1].bias.data, actor.log_std.data = torch.tensor([0.7, -0.4]), torch.tensor([-0.5, -1])
    assert centred_terms(actor, features, actor.sample(features)).mean(0).abs().max() < 0.02


def test_q_sees_the_others_actions_and_follows_the_actions_that_were_taken(tmp_path):
    with trainer_for(tmp_path, "env.id=toy_teams agent=maac env.num_envs=1") as trainer:
        team = collect(trainer, 4)
        steps, q, next_q = trainer.agent.sarsa(0, team)
    seen = steps.now.inputs[:, 0, :, :15].unflatten(-1, (3, 5)).sum(-1) / 2  # [time, critic, whose action]
    assert seen[0].tolist() == [[0, 1, 0], [1, 0, 0], [1, 1, 0]]
    assert seen[2].tolist() == [[0, 1, 1], [0, 0, 1], [0, 1, 0]]
    torch.testing.assert_close(next_q[:2][steps.then.seats.acts[:2]], q[1:3][steps.now.seats.acts[1:3]])


def test_an_actor_sees_its_own_seat_alone(tmp_path):
    with trainer_for(tmp_path, "env.id=harbour agent=mappo env.num_envs=1") as trainer:
        obs = torch.tensor(trainer.envs.obs, requires_grad=True)
        assert [group.agents for group in trainer.agent.spaces.groups] == [2, 1]
        trainer.agent.policy(obs)[0, 1].backward()
    assert obs.grad[0].nonzero().flatten().tolist() == [7, 8, 9, 10]


def test_an_extractors_sequences_are_steps_that_one_agent_took(tmp_path):
    words = "env.id=toy_teams agent=mappo extractor=ofenet extractor.pretrain_steps=0 env.num_envs=2"
    with trainer_for(tmp_path, words) as trainer:
        collect(trainer, 9)
        extractor, batches = trainer.agent.extractor, []
        extractor.sequence_length, extractor.groups[0].update = 2, batches.append
        trainer.agent.update_extractor()
    (batch,) = batches
    seen = torch.cat([batch.obs[..., 0], batch.next_obs[..., 0], batch.reward, batch.discount], 1)
    assert seen.unique(dim=0).tolist() == [
        [0, 1, 1, 2, 1, 1, 1, 0],
        [0, 1, 1, 2, 10, 10, 1, 1],
        [1, 2, 2, 3, 10, 10, 1, 1],
        [2, 3, 3, 4, 100, 100, 1, 1],
    ]


def last_evaluation(tmp_path, words):
    with trainer_for(tmp_path, words) as trainer:
        while trainer.phase != "done":
            trainer.advance()
        return trainer.evaluate()[-1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "steps", "seed"),
    [("ppo", 12_000, 0), ("mappo", 12_000, 0), ("maac", 24_000, 31)],
)
def test_the_defaults_dock_both_boats(tmp_path, agent, steps, seed):
    """Random play gets about −39, and boats that all sail one way about −25."""
    row = last_evaluation(
        tmp_path, f"env.id=harbour agent={agent} train.steps={steps} train.random_steps=1000 seed={seed}"
    )
    assert row["eval/success"] >= 0.7
    assert row["eval/return"] > -17


@pytest.mark.survey
def test_maac_learns_a_task_that_it_was_not_tuned_on(tmp_path):
    """Random play gets about −184, and a scripted thermostat −23."""
    words = "env.id=greenhouse agent=maac train.steps=24_000 train.random_steps=1000 seed=31"
    assert last_evaluation(tmp_path, words)["eval/return"] > -100
