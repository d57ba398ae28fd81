"""Whole agents with their fast forms, against plain autograd."""

import contextlib
import copy
import itertools

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from parts import fill, interact, learned, make_agent, without_torchs_layers
from support import TEAMS, TINY, choices_of, plan, task, team_task, tiny, train_here, weights

from ofenet_exp.agents.a2c import A2C
from ofenet_exp.agents.c51 import C51
from ofenet_exp.agents.crossq import CrossQ
from ofenet_exp.agents.dqn import DQN
from ofenet_exp.agents.ppo import PPO
from ofenet_exp.agents.qrdqn import QRDQN
from ofenet_exp.agents.redq import REDQ
from ofenet_exp.agents.sql import SoftQ
from ofenet_exp.agents.td3 import TD3
from ofenet_exp.agents.td7 import TD7
from ofenet_exp.agents.trpo import TRPO
from ofenet_exp.backends.cpu import layers, native, tuned
from ofenet_exp.backends.cpu.account import Account
from ofenet_exp.nets import ensemble
from ofenet_exp.nets.generators import GlobalGenerators
from ofenet_exp.nets.renorm import BatchRenorm
from ofenet_exp.training.trainer import Trainer

pytestmark = pytest.mark.skipif(not native.build().library, reason="needs AVX2 and a C compiler")
ofenets = st.fixed_dictionaries(
    {
        "layers": st.integers(1, 4),
        "units": st.integers(1, 6),
        "batch_norm": st.booleans(),
        "activation": st.sampled_from(["silu", "relu"]),
        "target_dim": st.integers(1, 2),
        "batch_size": st.integers(6, 12),
        "updates_per_step": st.integers(0, 2),
    }
)
sales = st.fixed_dictionaries(
    {"width": st.integers(2, 20), "fixed_for": st.integers(1, 2), "batch_size": st.integers(1, 9)}
)
extractors = st.just({}) | st.builds(dict, ofenet=ofenets) | st.builds(dict, sale=sales)
agents = st.fixed_dictionaries(
    {
        "n_critics": st.integers(2, 6),
        "n_target_critics": st.integers(1, 2),
        "utd": st.integers(1, 4),
        "actor_value": st.sampled_from(["mean", "min"]),
        "hidden": st.lists(st.integers(3, 12), min_size=1, max_size=3),
        "layer_norm": st.booleans(),
        "dropout": st.sampled_from([0.0, 0.0, 0.2]),
        "batch_size": st.integers(1, 9),
        "n_step": st.integers(1, 3),
        "reward_scale": st.sampled_from([1.0, 2.5]),
        "alpha": st.sampled_from([1.0, 0.2]),
        "learn_alpha": st.booleans(),
    }
)
# A large epsilon, or Adam would blow the rounding noise of a zero gradient up to a full step.
optimizers = st.sampled_from(
    [
        {"kind": torch.optim.Adam, "weight_decay": 0.0},
        {"kind": torch.optim.Adam, "weight_decay": 0.1},
        {"kind": torch.optim.AdamW, "weight_decay": 0.1},
    ]
).map(lambda options: {**options, "lr": 0.01, "eps": 0.01})


def twins(**settings):
    pair = [make_agent(backend=backend, **settings) for backend in ("autograd", "auto")]
    for agent in pair:
        fill(agent, 40)
        torch.manual_seed(1)
        for parameter in agent.parameters():  # biases and gains too, so that none hides a mistake
            parameter.data += 0.1 * torch.randn_like(parameter)
    return pair


def same_mask_on_both_paths(patch):
    def mask(x):
        return (torch.arange(x.shape[1] * x.shape[2]) % 5 != 1).view(x.shape[1:])

    def drop(layer, x, *_):
        return x.mul_(mask(x) * layer._scale), ()

    patch.setattr(layers.Drop, "forward", lambda layer, x: drop(layer, x)[0])
    patch.setattr(layers.Drop, "backward", drop)
    patch.setattr(ensemble.F, "dropout", lambda x, rate: x * mask(x) / (1 - rate))


def assert_same_updates(pair, steps, also=lambda agent: None, atol=3e-5):
    """The second of the pair may use none of torch's own layers."""
    for step in range(steps):
        results = []
        for twin in pair:
            torch.manual_seed(step), np.random.seed(step)
            with without_torchs_layers() if twin is pair[1] else contextlib.nullcontext():
                metrics = {name: float(value) for name, value in twin.update().items()}
                results.append((metrics, also(twin), learned(twin)))
        torch.testing.assert_close(results[1], results[0], rtol=2e-3, atol=atol)


@settings(max_examples=40)
@given(
    agent=agents,
    extractor=extractors,
    optimizer=optimizers,
    obs_size=st.integers(2, 7),
    action_size=st.integers(1, 4),
    num_envs=st.integers(1, 3),
    stack_bytes=st.sampled_from([1, 4_000, 700_000]),
)
@example(  # the papers' sizes
    agent={"n_critics": 3, "utd": 2, "hidden": [256, 256], "batch_size": 256},
    extractor={"ofenet": {"layers": 8, "units": 30, "batch_size": 256}},
    optimizer={"eps": 0.01},
    obs_size=26,
    action_size=6,
    num_envs=1,
    stack_bytes=700_000,
)
def test_gradients_weights_and_actions_equal_autograd(agent, extractor, stack_bytes, **setup):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuned, "STACK_BYTES", stack_bytes)
        same_mask_on_both_paths(patch)
        pair = twins(**setup, **extractor, **agent)
        obs = np.random.default_rng(0).normal(size=(setup["num_envs"], setup["obs_size"])).astype("f")
        assert_same_updates(pair, 3, lambda agent: agent.act(obs))


@settings(max_examples=10)
@given(
    agent=st.fixed_dictionaries(
        {
            "hidden": st.lists(st.integers(2, 20), min_size=1, max_size=3),
            "batch_size": st.integers(2, 20),
            "policy_delay": st.integers(1, 2),
            "reward_scale": st.sampled_from([0.5, 3.0]),  # errors on both sides of Huber's bend
            "target_noise": st.sampled_from([0.2, 2.0]),
        }
    ),
    extractor=extractors,
    optimizer=optimizers,
    obs_size=st.integers(2, 7),
    action_size=st.integers(1, 4),
)
@example(  # the paper's sizes
    agent={"hidden": [256, 256], "batch_size": 256},
    extractor={"sale": {"width": 256, "fixed_for": 2}},
    optimizer={"eps": 0.01},
    obs_size=17,
    action_size=6,
)
def test_td7s_gradients_weights_and_priorities_equal_autograd(agent, extractor, **setup):
    pair = twins(kind=TD7, target_every=2, **setup, **extractor, **agent)
    assert_same_updates(pair, 5, lambda agent: agent.priorities.state_dict())


@settings(max_examples=10)
@given(
    agent=st.fixed_dictionaries(
        {
            "hidden": st.lists(st.integers(2, 20), min_size=1, max_size=3),
            "critic_hidden": st.lists(st.integers(2, 20), min_size=1, max_size=3),
            "batch_size": st.integers(6, 40),
            "policy_delay": st.integers(1, 2),
            "reward_scale": st.sampled_from([1.0, 2.5]),
            "alpha": st.sampled_from([1.0, 0.2]),
            "n_step": st.integers(1, 3),
        }
    ),
    extractor=extractors,
    optimizer=optimizers,
    obs_size=st.integers(2, 7),
    action_size=st.integers(1, 4),
    passes=st.sampled_from([0, 99_999]),
)
def test_crossqs_gradients_weights_and_statistics_equal_autograd(agent, extractor, passes, **setup):
    pair = twins(kind=CrossQ, **setup, **extractor, **agent)
    for twin in pair:
        torch.manual_seed(2)
        for norm in (module for module in twin.modules() if isinstance(module, BatchRenorm)):
            norm.passes.fill_(passes)
            norm.mean[0], norm.variance[1] = 7.0, 30.0  # past the limits of the correction
    assert_same_updates(pair, 4, atol=1e-4)


networks = st.sampled_from(
    [
        *((name, {}) for name in ("mlp", "renormed", "batch_normed", "residual")),
        ("residual", {"norm": "batch", "expansion": 2}),
        ("residual", {"norm": "none"}),
        ("hyperspherical", {"heads": 2}),
    ]
)


@settings(max_examples=30)
@given(
    kind=st.sampled_from([REDQ, TD3]),
    actor=networks,
    critic=networks,
    parts=st.fixed_dictionaries(
        {
            "head": st.sampled_from(["scalar", "categorical", "quantile"]),
            "target": st.sampled_from(["copy", "joint", "both", "value"]),
            "project": st.sampled_from(["none", "weights", "weights_and_norms"]),
            "actor_value": st.sampled_from(["mean", "min", "first"]),
            "decay_steps": st.sampled_from([None, 2]),
            "hidden": st.lists(st.integers(5, 20), min_size=1, max_size=2),
            "utd": st.integers(1, 2),
            "policy_delay": st.integers(1, 2),
        }
    ),
)
def test_any_mix_of_parts_equals_autograd(kind, actor, critic, parts):
    parts |= dict(zip(("actor", "actor_options", "critic", "critic_options"), (*actor, *critic), strict=True))
    parts |= {"head": "scalar"} if parts["target"] == "value" else {}
    ensemble = {"n_critics": 3, "n_target_critics": 2, "batch_size": 19}
    assert_same_updates(
        twins(kind=kind, optimizer={"lr": 0.01, "eps": 0.1}, **ensemble, **parts), 2, atol=3e-4
    )


RAINBOW = {"double": True, "dueling": True, "noisy": True, "prioritized": True, "n_step": 3, "atoms": 5}


@pytest.mark.parametrize("extractor", [{}, {"ofenet": {}}, {"sale": {}}], ids=["dummy", "ofenet", "sale"])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (TD3, {"n_step": 2, "reward_scale": 2.0, "target_noise": 2.0, "target_noise_clip": 1.5, "tau": 0.3}),
        (
            TD3,
            {"n_critics": 1, "policy_delay": 1, "actor_lr_share": 0.3, "hidden": [150, 120], "batch_size": 9},
        ),
        (TD7, {"target_every": 3, "batch_size": 8, "normalize_features": True}),
        (REDQ, {"optimizer": {"kind": torch.optim.RMSprop, "eps": 0.1}}),
        (SoftQ, {"target_every": 2, "batch_size": 4}),
        (PPO, {"rollout_steps": 3, "batch_size": 4, "epochs": 2, "decay_steps": 30, "icm": True}),
        (
            A2C,
            {"rollout_steps": 2, "decay_steps": 30, "optimizer": {"kind": torch.optim.RMSprop, "eps": 0.1}},
        ),
        (TRPO, {"rollout_steps": 6, "discrete": True}),
        (DQN, {"train_every": 2, "target_every": 3, "max_grad_norm": 0.1, "decay_steps": 20}),
        (QRDQN, {"train_every": 1, "quantiles": 3, "double": True, "prioritized": True, "action_size": 3}),
        (C51, {"train_every": 2, "target_every": 3, "v_min": -2.0, "v_max": 2.0, "atoms": 4, "hidden": [5]}),
        (C51, {"train_every": 2, "target_every": 3, "v_min": -2.0, "v_max": 2.0, **RAINBOW}),
    ],
)
def test_the_other_agents_equal_autograd(kind, options, extractor):
    results = []
    for backend in ("autograd", "auto"):
        agent = make_agent(
            kind,
            backend=backend,
            num_envs=2,
            **extractor,
            **{"optimizer": {"lr": 0.01, "eps": 0.1}, **options},
        )
        np.random.seed(0)
        results.append((interact(agent, 6, envs=2), learned(agent)))
    assert results[0][0]
    torch.testing.assert_close(results[1], results[0], rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("bias", [-100.0, 100.0])
def test_clamped_log_std_and_wholly_silent_layers_equal_autograd(bias, monkeypatch):
    monkeypatch.setattr(tuned, "STACK_BYTES", 1)
    pair = twins(actor_value="min", optimizer={"eps": 0.01})
    for agent in pair:
        agent.policy.actor.net[-1].bias.data[2:] = bias
        agent.critics.biases[1].data[:] = -100.0
        agent.critics.biases[2].data[:] = 0.0  # so every critic ties for the minimum
        torch.manual_seed(0)
        agent.update()
    torch.testing.assert_close(learned(pair[1]), learned(pair[0]), rtol=2e-3, atol=3e-5)


@pytest.mark.parametrize(
    ("overrides", "slow"),
    [
        ([], []),
        (["agent=droq", "extractor=dummy", "optim=adamw"], []),
        (["agent._target_=toy_parts.TimidREDQ", "optim=rmsprop"], []),
        (["agent=a2c", "extractor=dummy", "optim.momentum=0.5"], ["policy.actor.log_std", "optimizer"]),
        (
            ["extractor=dummy", "optim.amsgrad=true"],
            ["actor_optimizer", "critic_optimizer", "alpha_optimizer"],
        ),
    ],
)
def test_a_run_says_which_parts_are_fast(tmp_path, overrides, slow):
    status = train_here(tmp_path, *overrides).status()
    assert (status["state"], status["backend"], set(status["parts"]["autograd"])) == (
        "finished",
        "tuned",
        set(slow),
    )
    assert any(name.startswith(("critic", "policy")) for name in status["parts"]["fast"])


def test_the_account_follows_what_changes_in_training():
    account = Account(agent := make_agent(backend="auto"))
    assert account.now()["autograd"] == account.now()["replayed"] == []
    fill(agent, 20)
    interact(agent, 8)
    assert account.now()["replayed"]
    torch.optim.lr_scheduler.StepLR(agent.actor_optimizer.engine, 10)
    assert account.now()["autograd"] == ["actor_optimizer"]


@pytest.mark.parametrize(("stop_after", "optim"), [(5, "adam"), (100, "adam"), (100, "rmsprop")])
@pytest.mark.parametrize(("first", "then"), [("auto", "autograd"), ("autograd", "auto")])
def test_a_checkpoint_continues_on_the_other_path(tmp_path, first, then, stop_after, optim):
    sizes = [*TINY, *(["agent=td3", "optim=rmsprop"] if optim == "rmsprop" else []), "optim.eps=0.01"]
    straight = train_here(tmp_path / "straight", f"backend={first}", sizes=sizes)
    train_here(tmp_path, f"backend={first}", sizes=sizes, stop_after=stop_after)
    run = train_here(tmp_path, f"backend={then}", sizes=sizes)
    torch.testing.assert_close(weights(run), weights(straight), rtol=1e-3, atol=1e-5)
    assert "different backend" in run.status()["notes"][0]


@pytest.mark.parametrize(
    ("agent", "extractor"),
    [
        *zip(
            sorted(choices_of("agent")),
            itertools.cycle(["dummy", "ofenet"]),
        ),
        *[("sac", "cnn"), ("td7", "sale"), ("dqn", "cnn"), ("ppo", "sale")],
    ],
)
def test_a_copy_of_any_agent_learns_as_the_original_and_leaves_it_alone(tmp_path, agent, extractor):
    discrete = agent in ("dqn", "c51", "qrdqn", "rainbow")
    chosen = team_task(extractor) if agent in TEAMS else task(discrete, extractor)
    config = plan(tmp_path, *tiny(agent, extractor), *chosen).shared
    trainer = Trainer(config, torch.device("cpu"), 60, pytest.fail)
    while trainer.counters.step < 40:
        trainer.advance()
    original, twin = trainer.agent, copy.deepcopy(trainer.agent)
    before, episodes, results = copy.deepcopy(learned(original)), trainer.envs.state_dict(), []
    for trainer.agent in (twin, original):
        torch.testing.assert_close(learned(original), before, rtol=0, atol=0)
        with GlobalGenerators(torch.device("cpu")).borrowed(0):
            assert trainer.envs.replay(episodes)
            for _ in range(10):
                trainer.interact(learning=True)
        results.append(learned(trainer.agent))
    trainer.close()
    torch.testing.assert_close(*results, rtol=0, atol=0)
    assert any(not torch.equal(before[0][name], weight) for name, weight in results[0][0].items())
