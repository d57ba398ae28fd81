"""The tuned path against plain autograd, and the GPU path as far as a CPU can check it."""

import copy
import functools

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from parts import fill, interact, make_agent
from support import TINY, assert_same_run, train_here, untimed_metrics, weights

from ofenet_exp.agents.a2c import A2C
from ofenet_exp.agents.c51 import C51
from ofenet_exp.agents.dqn import DQN
from ofenet_exp.agents.ppo import PPO
from ofenet_exp.agents.qrdqn import QRDQN
from ofenet_exp.agents.sql import SoftQ
from ofenet_exp.agents.td3 import TD3
from ofenet_exp.agents.trpo import TRPO
from ofenet_exp.nets import ensemble
from ofenet_exp.training.state import agent_state
from ofenet_exp.tuned import mlp, native, scratch
from ofenet_exp.tuned.cuda_graph import Graphed
from ofenet_exp.tuned.select import accelerate, optimizers_of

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
    pair = [make_agent(**settings) for _ in range(2)]
    for agent in pair:
        fill(agent, 40)
        torch.manual_seed(1)
        for parameter in agent.parameters():  # biases and gains too, so that none hides a mistake
            parameter.data += 0.1 * torch.randn_like(parameter)
    assert accelerate(pair[1], "auto", pytest.fail).startswith("tuned")
    return pair


def learned(agent):
    """Weights, statistics and Adam's moments; after one step the first moment is the gradient, scaled."""
    state = agent_state(agent)
    moments = {
        name: {index: entry for index, entry in part["state"].items() if entry["step"]}
        for name, part in state["parts"].items()
        if "state" in part
    }
    return state["weights"], moments


def same_mask_on_both_paths(patch):
    def positions(size, rate):
        return np.arange(1, size, 5)

    def dropout(x, rate):
        mask = torch.ones(x.shape[2] * x.shape[1])
        mask[positions(len(mask), rate)] = 0
        return x * mask.view(x.shape[2], x.shape[1]).T / (1 - rate)

    patch.setattr(mlp, "dropped_positions", positions)
    patch.setattr(ensemble.F, "dropout", dropout)


@settings(max_examples=80)
@given(
    agent=agents,
    ofenet=st.none() | ofenets,
    optimizer=optimizers,
    obs_size=st.integers(2, 7),
    action_size=st.integers(1, 4),
    num_envs=st.integers(1, 3),
    stack_bytes=st.sampled_from([1, 4_000, 700_000]),
    kernel=st.booleans(),
)
@example(  # the papers' sizes
    agent={"n_critics": 3, "utd": 2, "hidden": [256, 256], "batch_size": 256},
    ofenet={"layers": 8, "units": 30, "batch_size": 256},
    optimizer={"eps": 0.01},
    obs_size=26,
    action_size=6,
    num_envs=1,
    stack_bytes=700_000,
    kernel=True,
)
def test_gradients_weights_and_actions_equal_autograd(agent, stack_bytes, kernel, **setup):
    with pytest.MonkeyPatch.context() as patch:
        if not kernel:
            patch.setattr(native, "library", lambda: None)
        patch.setattr(scratch, "STACK_BYTES", stack_bytes)
        patch.setattr(mlp, "_LARGE_NETWORK", 0)
        same_mask_on_both_paths(patch)
        pair = twins(**setup, **agent)
        obs = np.random.default_rng(0).normal(size=(setup["num_envs"], setup["obs_size"])).astype("f")
        for step in range(3):
            results = []
            for twin in pair:
                torch.manual_seed(step)
                metrics = {name: float(value) for name, value in twin.update().items()}
                results.append((metrics, twin.act(obs), learned(twin)))
            torch.testing.assert_close(results[1], results[0], rtol=2e-3, atol=3e-5)


RAINBOW = {"double": True, "dueling": True, "noisy": True, "prioritized": True, "n_step": 3, "atoms": 5}


@pytest.mark.parametrize("kernel", [True, False])
@pytest.mark.parametrize("ofenet", [None, {}])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        (TD3, {"n_step": 2, "reward_scale": 2.0, "target_noise": 2.0, "target_noise_clip": 1.5, "tau": 0.3}),
        (
            TD3,
            {"n_critics": 1, "policy_delay": 1, "actor_lr_share": 0.3, "hidden": [150, 120], "batch_size": 9},
        ),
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
def test_the_other_agents_equal_autograd(kind, options, ofenet, kernel, monkeypatch):
    if not kernel:
        monkeypatch.setattr(native, "library", lambda: None)
    results = []
    for backend in ("autograd", "auto"):
        agent = make_agent(
            kind, ofenet=ofenet, num_envs=2, **{"optimizer": {"lr": 0.01, "eps": 0.1}, **options}
        )
        assert accelerate(agent, backend, pytest.fail).startswith("tuned") == (backend == "auto")
        np.random.seed(0)
        results.append((interact(agent, 6, envs=2), learned(agent)))
    assert results[0][0]
    torch.testing.assert_close(results[1], results[0], rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("bias", [-100.0, 100.0])
def test_clamped_log_std_and_wholly_silent_layers_equal_autograd(bias, monkeypatch):
    monkeypatch.setattr(scratch, "STACK_BYTES", 1)
    monkeypatch.setattr(mlp, "_LARGE_NETWORK", 0)
    pair = twins(actor_value="min", optimizer={"eps": 0.01})
    for agent in pair:
        agent.policy.actor.net[-1].bias.data[2:] = bias
        agent.critics.biases[1].data[:] = -100.0
        agent.critics.biases[2].data[:] = 0.0  # so every critic ties for the minimum
        torch.manual_seed(0)
        agent.update()
    torch.testing.assert_close(learned(pair[1]), learned(pair[0]), rtol=2e-3, atol=3e-5)


def test_dropout_hits_each_position_at_its_rate():
    np.random.seed(0)
    hits = np.zeros(50)
    for _ in range(4000):
        hits[mlp.dropped_positions(50, 0.3)] += 1
    assert hits.mean() / 4000 == pytest.approx(0.3, abs=0.004)
    assert np.abs(hits / 4000 - 0.3).max() < 0.03


@pytest.mark.parametrize(
    ("overrides", "backend"),
    [
        ([], "tuned"),
        (["agent=droq", "extractor=dummy", "optim=adamw"], "tuned"),
        (["backend=autograd"], "autograd"),
        (["optim=rmsprop"], "autograd"),
        (["agent=a2c"], "tuned"),
        (["agent=a2c", "optim.momentum=0.5"], "autograd"),
        (["optim=sgd"], "autograd"),
        (["optim.amsgrad=true"], "autograd"),
        (["optim._target_=torch.optim.RAdam"], "autograd"),
        (["agent._target_=toy_parts.TimidREDQ"], "autograd"),
    ],
)
def test_what_is_not_covered_falls_back_by_itself(tmp_path, overrides, backend):
    status = train_here(tmp_path, *overrides).status()
    assert (status["state"], status["backend"].partition(",")[0]) == ("finished", backend)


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
    "settings", [{}, {"n_step": 3, "dropout": 0.01, "layer_norm": True, "actor_value": "min"}]
)
def test_the_update_never_waits_for_the_host(settings):
    """On the meta device, reading a value or mixing in a CPU tensor raises."""
    agent = make_agent(ofenet={}, device="meta", optimizer={"kind": torch.optim.SGD}, **settings)
    fill(agent, 20)
    draws = agent.draw()
    leaves = [*draws.extractor_batches[0], *draws.batches, *draws[2:]]
    assert {tensor.device.type for tensor in [*leaves, *agent.learn(draws).values()]} == {"meta"}


def rerun_as_graph(function, spoil=lambda: None):
    """What a graph does: the same work on the same input tensors, written to the same outputs."""
    outputs = function()

    def replay():
        for name, value in function().items():
            outputs[name].copy_(value)
        spoil()

    return replay, outputs


def refuse_to_capture(function):
    function()
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize("graph", ["sound", "wrong", "uncapturable"])
def test_checking_a_graph_leaves_no_trace_and_a_bad_one_is_dropped(graph):
    eager, agent = (make_agent(ofenet={}, dropout=0.1) for _ in range(2))
    capture = {
        "sound": rerun_as_graph,
        "wrong": functools.partial(rerun_as_graph, spoil=lambda: agent.log_alpha.data.add_(1)),
        "uncapturable": refuse_to_capture,
    }[graph]
    warnings, results = [], []
    agent.learn = Graphed(agent.learn, agent, optimizers_of(agent), warnings.append, capture)
    for twin in (eager, agent):
        fill(twin, 40)
        torch.manual_seed(0)
        results.append(([copy.deepcopy(twin.update()) for _ in range(3)], learned(twin)))
    torch.testing.assert_close(results[1], results[0], rtol=0, atol=0)
    assert (agent.learn.captured, len(warnings)) == ((True, 0) if graph == "sound" else (False, 1))


def test_asking_for_a_graph_without_a_gpu_warns_and_trains(tmp_path):
    run = train_here(tmp_path, "backend=cuda_graph")
    assert "needs a GPU" in run.status()["notes"][0]
    assert_same_run(run, train_here(tmp_path / "plain"))


@pytest.mark.cuda
@pytest.mark.parametrize("agent", ["redq", "sac", "droq"])
def test_the_cuda_graph_trains_as_eager_cuda_does(tmp_path, agent):
    eager, graphed = (
        train_here(
            tmp_path / backend, "device=cuda", f"agent={agent}", f"backend={backend}", "optim.eps=0.01"
        )
        for backend in ("autograd", "cuda_graph")
    )
    assert "notes" not in graphed.status()
    torch.testing.assert_close(untimed_metrics(graphed), untimed_metrics(eager), rtol=1e-2, atol=1e-3)


@pytest.mark.cuda
@pytest.mark.parametrize(("first", "then"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_checkpoint_continues_on_the_other_device(tmp_path, first, then):
    assert train_here(tmp_path, f"device={first}", stop_after=90).status()["state"] == "interrupted"
    status = train_here(tmp_path, f"device={then}").status()
    assert (status["state"], status["hardware"]["gpu"] is not None) == ("finished", then == "cuda")


@pytest.mark.cuda
def test_training_goes_on_after_a_real_capture_fails():
    agent, warnings = make_agent(device="cuda"), []
    learn = agent.learn
    waiting = lambda draws: {name: torch.tensor(value.item()) for name, value in learn(draws).items()}  # noqa: E731
    agent.learn = Graphed(waiting, agent, optimizers_of(agent), warnings.append)
    fill(agent, 40)
    assert all(agent.update()["loss/critic"].isfinite() for _ in range(3))
    assert len(warnings) == 1
