"""Action masks, actions of several parts, an image beside a vector, and observations in odd units."""

import math

import numpy as np
import pytest
import torch
from awkward import Acts, Cameras, Masked
from awkward_runs import on, returns
from parts import make_setup
from support import assert_same_run, train_here, untimed_metrics, weights

from ofenet_exp import load_policy
from ofenet_exp.agents.dqn import DQN
from ofenet_exp.buffers.replay import ReplayBuffer
from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.episodes import TrainingEnvs
from ofenet_exp.extractors.dummy import Dummy
from ofenet_exp.interfaces import Batch
from ofenet_exp.nets.stochastic import SoftmaxActor

IN_PROCESS = "env.isolation=none"  # which is quicker


@pytest.mark.parametrize(
    ("agent", "extractor", "kwargs"),
    [
        *((agent, "dummy", {}) for agent in ("dqn", "c51", "qrdqn", "rainbow", "ppo", "a2c", "trpo")),
        ("dqn", "ofenet", {"where": "method"}),
        ("dqn", "cnn", {"where": "observation", "camera": 1}),
        ("ppo", "cnn", {"where": "observation", "camera": 1, "multi": 1}),
        ("trpo", "ofenet", {"multi": 1}),
        ("a3c", "dummy", {"multi": 1}),
    ],
)
def test_no_agent_ever_plays_a_forbidden_action(tmp_path, agent, extractor, kwargs):
    more = [IN_PROCESS] if extractor == "dummy" else ["agent.normalize_features=true"]
    run = train_here(tmp_path, *more, sizes=on("Masked", agent, extractor, **kwargs))
    assert (run.status()["state"], returns(run)) == ("finished", {10})
    env, policy = Masked(**kwargs), load_policy(run.path)
    observation, _ = env.reset(seed=0)
    for _ in range(10):
        observation, *_ = env.step(policy(observation, *[env.mask] * (kwargs.get("where") != "observation")))
    if not kwargs:
        with pytest.raises(ValueError, match="obeys an action mask"):
            policy(observation)


def test_a_mask_can_be_ignored_as_it_was_by_earlier_runs(tmp_path):
    with pytest.raises(AssertionError, match="a forbidden action"):
        train_here(
            tmp_path,
            IN_PROCESS,
            "env.action_masks=false",
            "env.kwargs.max_episode_steps=1",
            sizes=on("Masked", "dqn"),
        )


def test_a_target_takes_the_best_allowed_action():
    setup = make_setup(3, 2, discrete=True, masked=True)
    agent = DQN(setup, Dummy(setup), hidden=[4])
    for network in (agent.policy.network, agent.target):
        network.advantage[-1].weight.data.zero_()
        network.advantage[-1].bias.data = torch.tensor([0.25, 9.0])
    next_obs, zeros = torch.tensor([[0.0, 1, 0], [0, 1, 1]]), torch.zeros(2)
    errors = agent.learn(Batch(next_obs, zeros[:, None], zeros, next_obs, zeros + 1))[1]
    assert errors.tolist() == [0, 8.75]


def test_the_parts_of_an_action_have_a_softmax_each():
    actor = SoftmaxActor(6, [4], 5, choices=[3, 2], masked=True)
    actor.net[-1].weight.data.zero_()
    actor.net[-1].bias.data = torch.tensor([1.0, 50, 3, 1, 1]).log()
    features = torch.tensor([[0.0, 1, 0, 1, 1, 1]])
    assert actor(features).log_prob(torch.tensor([[2, 1]])).item() == pytest.approx(math.log(3 / 4 * 1 / 2))
    assert actor(features).entropy().item() == pytest.approx(0.5623 + math.log(2), abs=1e-4)
    shares = torch.nn.functional.one_hot(actor.sample(features.expand(4000, -1)), 3).float().mean(0)
    torch.testing.assert_close(shares, torch.tensor([[0.25, 0, 0.75], [0.5, 0.5, 0]]), atol=0.04, rtol=0)


@pytest.mark.parametrize(
    ("agent", "extractor", "space"),
    [
        ("ppo", "ofenet", "multi"),
        ("a2c", "dummy", "binary"),
        ("trpo", "dummy", "integers"),
        ("ppo", "dummy", "grid"),
    ],
)
def test_actions_of_several_parts_train_and_resume_exactly(tmp_path, agent, extractor, space):
    sizes = [*on("Acts", agent, extractor, space=space), IN_PROCESS, "agent.icm=true"]
    train_here(tmp_path, "train.steps=44", sizes=sizes)
    run = train_here(tmp_path, sizes=sizes)
    assert_same_run(run, train_here(tmp_path / "twin", sizes=sizes))
    assert Acts.SPACES[space].contains(load_policy(run.path)([0.1, 0.2]))


def test_ppo_finds_the_best_of_each_part(tmp_path):
    sizes = [
        *on("Acts", "ppo", space="multi"),
        IN_PROCESS,
        "train.eval_every=1e4",
        "train.checkpoint_every=1e4",
    ]
    more = ["train.steps=1000", "agent.rollout_steps=32", "agent.gamma=0", "optim.lr=0.01"]
    assert train_here(tmp_path, *more, sizes=sizes).status()["return"] == 10 * (3 + 1 + 2)


def test_images_are_stacked_as_channels_and_the_vector_beside_them_is_the_latest():
    env = Cameras()
    codec, first, second = Codec.of(env.observation_space, env.action_space, frames=2), env.look(), env.look()
    frames = [
        np.concatenate([seen["colour"].transpose(2, 0, 1), seen["depth"][None]]) for seen in (first, second)
    ]
    assert codec.spaces.image == (4, 6, 5)
    assert codec.flatten(second, codec.flatten(first)).tolist() == [*np.ravel(frames), *second["joints"]]

    envs = TrainingEnvs([env], codec, seed=0)
    buffer = ReplayBuffer(make_setup(codec.spaces.obs_size, 1, image=(4, 6, 5), frames=2), 10)
    steps = [envs.step(np.zeros((1, 1), np.float32))[0] for _ in range(4)]
    for step in steps:
        buffer.add(step)
    batch = buffer.gather(torch.tensor([1]), n_step=2)
    assert (batch.obs.tolist(), batch.next_obs.tolist()) == (
        steps[1].obs.tolist(),
        steps[2].next_obs.tolist(),
    )


@pytest.mark.parametrize("agent", ["sac", "ppo"])
def test_the_cnn_passes_on_the_vector(tmp_path, agent):
    sizes = [*on("Cameras", agent, "cnn"), IN_PROCESS]
    train_here(tmp_path, "train.steps=44", sizes=sizes)
    run = train_here(tmp_path, sizes=sizes)
    assert_same_run(run, train_here(tmp_path / "twin", sizes=sizes))
    policy, seen = load_policy(run.path), Cameras().look()
    obs = torch.from_numpy(policy.codec.flatten(seen))[None]
    assert policy.network.extractor.encode(obs)[0, -2:].tolist() == seen["joints"].tolist()


@pytest.mark.parametrize(
    ("agent", "extractor", "backend"),
    [
        *((agent, "dummy", "auto") for agent in ("sac", "td3", "sql", "dqn", "c51")),
        ("redq", "ofenet", "auto"),
        ("sac", "ofenet", "autograd"),
        ("rainbow", "ofenet", "auto"),
    ],
)
def test_normalised_an_agent_does_not_care_for_the_units(tmp_path, agent, extractor, backend):
    """Powers of two change no rounding."""
    more = [IN_PROCESS, "agent.normalize_features=true", f"backend={backend}"]
    discrete = agent in ("dqn", "c51", "rainbow")
    small, large = (on("Echo", agent, extractor, unit=unit, discrete=discrete) for unit in (2**-4, 2**17))
    train_here(tmp_path, *more, "train.steps=33", sizes=small)
    runs = [train_here(tmp_path, *more, sizes=sizes) for sizes in (small, large)]
    assert untimed_metrics(runs[0]) == untimed_metrics(runs[1])
    assert weights(runs[0])["policy.normalizer.count"] == 60
    assert load_policy(runs[0].path)([2**-5, 0]) == load_policy(runs[1].path)([2**16, 0])
