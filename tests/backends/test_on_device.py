"""The parts that count on the device against the host's, and a step's cost in operators."""

import dataclasses
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from parts import fill, make_blueprint, make_setup
from recorded_gpu import Operators

from ofenet_exp.agents import actor_critic
from ofenet_exp.agents.c51 import C51
from ofenet_exp.agents.dqn import DQN
from ofenet_exp.agents.qrdqn import QRDQN
from ofenet_exp.agents.redq import REDQ
from ofenet_exp.agents.schedules import ramp
from ofenet_exp.agents.sql import SoftQ
from ofenet_exp.agents.td3 import TD3
from ofenet_exp.backends.cuda import steps
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.buffers.priorities import Priorities, PrioritiesOnDevice
from ofenet_exp.buffers.replay import ReplayBuffer
from ofenet_exp.interfaces import Spaces, Transition
from ofenet_exp.nets.optimizer import Optimizer
from ofenet_exp.training.state import stateful_parts

SAC = {"n_critics": 2, "utd": 1, "actor_value": "min"}
PAPERS_REDQ = {"n_critics": 10, "utd": 20}
PAPERS_OFENET = {"layers": 8, "units": 30, "batch_size": 256}


@pytest.mark.parametrize(
    ("agent", "ofenet", "budget"),
    [
        (SAC, None, 155),
        (SAC, PAPERS_OFENET, 500),
        (PAPERS_REDQ, None, 850),
        (PAPERS_REDQ, PAPERS_OFENET, 1_200),
    ],
)
def test_a_steps_updates_keep_to_their_budget_of_operators(agent, ofenet, budget, monkeypatch):
    """Sampling included, and views left out."""
    sizes = {"obs_size": 26, "action_size": 6, "hidden": [256, 256], "batch_size": 256}
    monkeypatch.setattr(actor_critic, "_CACHED_FLOATS", 10**9)  # as on a GPU
    agent = steps.build(make_blueprint(ofenet=ofenet, **sizes, **agent))
    fill(agent, 2)
    for part in stateful_parts(agent).values():
        if isinstance(part, Optimizer):  # Adam makes its state in its first step
            part.minimize(sum(parameter.sum() for parameter in part.parameters))
    with Operators() as operators:
        agent.update()
    assert 0.9 * budget < operators.counts.total() <= budget


def steps_of(lengths, num_envs, frames=1):
    """Each entry of an observation names its environment and time, so that no two frames are equal."""
    ages = [age for length in lengths for age in range(length)]
    for time in range(len(ages)):
        age = np.array([ages[(time + env * lengths[0]) % len(ages)] for env in range(num_envs)])
        obs = np.float32([[env, time] * frames for env in range(num_envs)])
        flags = np.arange(num_envs) == time % 5
        yield Transition(obs, age % 2, obs[:, 1] / 3, obs + 100, flags, flags, (age == 0) | (time == 0))


def twin_buffers(lengths, num_envs, size, frames=0):
    spaces = {"image": (1, 1, 2), "frames": frames} if frames else {}
    setup = make_setup(2 * max(frames, 1), 2, num_envs, discrete=True, **spaces)
    buffers = [
        ReplayBuffer(dataclasses.replace(setup, graphed=graphed), size) for graphed in (False, True, True)
    ]
    for transition in steps_of(lengths, num_envs, max(frames, 1)):
        buffers[0].add(transition)
        buffers[1].add(transition)
    buffers[2].load_state_dict(buffers[0].state_dict())
    return buffers


EPISODES = st.lists(st.integers(1, 6), min_size=1, max_size=8), st.integers(1, 3), st.integers(9, 30)


@given(*EPISODES, st.integers(0, 3), st.integers(1, 3))
def test_a_buffer_on_the_device_holds_and_draws_what_the_hosts_does(lengths, num_envs, size, frames, n_step):
    host, *others = twin_buffers(lengths, num_envs, size, frames)
    numbers = torch.arange(host.count - len(host), host.count)
    torch.manual_seed(0)
    for other in others:
        assert other.counts_on_device and other.draw((999,)).unique().equal(numbers)
        expected = host.gather(numbers, 0.9, n_step)
        torch.testing.assert_close(other.gather(numbers, 0.9, n_step), expected, rtol=0, atol=0)


@given(*EPISODES, st.integers(1, 4))
def test_sequences_at_fixed_shapes_are_the_hosts(lengths, num_envs, size, length):
    torch.manual_seed(0)

    def drawn(buffer):
        try:
            return buffer.sample_for_extractor(999, length).obs.unique(dim=0).tolist()
        except UsageError as error:
            return str(error)

    host, device, _ = twin_buffers(lengths, num_envs, size)
    assert drawn(device) == drawn(host)


def test_sequences_that_run_out_later_spoil_the_loss_and_never_cross_an_episodes_end():
    buffer = twin_buffers([4], 1, 9)[1]
    assert buffer.sample_for_extractor(5, 3).obs.isfinite().all()
    for transition in steps_of([2] * 5, 1):
        buffer.add(transition)
    assert buffer.sample_for_extractor(5, 3).obs.isnan().all()


@given(*EPISODES)
def test_priorities_on_the_device_draw_as_the_hosts_do(lengths, num_envs, size):
    buffers, generator = twin_buffers([], num_envs, size)[:2], np.random.default_rng(0)
    host, device = Priorities(buffers[0], 0.6), PrioritiesOnDevice(buffers[1], 0.6)
    for transition in steps_of(lengths, num_envs):
        lots, errors = generator.random(4), torch.from_numpy(3 * generator.random(999))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(np.random, "random", lambda size, lots=lots: lots)
            patch.setattr(torch, "rand", lambda size, lots=lots, **options: torch.from_numpy(lots))
            found = []
            for buffer, priorities in zip(buffers, (host, device), strict=True):
                buffer.add(transition)
                priorities.admit(num_envs)
                numbers, weights = priorities.sample(4, 0.5)
                priorities.revise(numbers, errors[numbers])
                found.append((torch.as_tensor(numbers), torch.as_tensor(weights)))
        torch.testing.assert_close(*found)
    torch.testing.assert_close(device.state_dict(), host.state_dict())


def test_a_transition_that_was_drawn_twice_gets_its_larger_error():
    priorities = PrioritiesOnDevice(twin_buffers([3], 1, 9)[1], 1.0)
    priorities.admit(3)
    priorities.revise(torch.tensor([0, 0, 1, 1]), torch.tensor([0.5, 0.25, 2, 4]))
    assert priorities.state_dict()["slots"].tolist() == [0.5, 4, 1]


def test_a_schedule_on_the_device():
    assert [ramp(1.0, 0.2, torch.tensor(step), 40).item() for step in (0, 10, 99)] == pytest.approx(
        [1, 0.8, 0.2]
    )


def test_exploring_on_the_device_keeps_to_epsilon_and_to_the_mask():
    blueprint = make_blueprint(DQN, final_epsilon=0.3, epsilon_steps=1)
    agent = steps.build(dataclasses.replace(blueprint, spaces=Spaces(6, 4, discrete=True, masked=True)))
    agent.buffer.count += 1
    obs = torch.tensor([0.0, 0, 1, 1, 0, 1]).expand(20_000, -1)
    expected = torch.tensor([0.1, 0.1, 0, 0.1]).index_add(0, agent.policy(obs[:1]), torch.tensor([0.7]))
    torch.manual_seed(0)
    shares = np.bincount(agent.act(obs.numpy()), minlength=4) / len(obs)
    assert shares[2] == 0 and shares == pytest.approx(expected.numpy(), abs=0.01)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (REDQ, {"ofenet": {}, "n_step": 2, "dropout": 0.1, "layer_norm": True, "normalize_features": True}),
        (TD3, {"policy_delay": 1}),
        (SoftQ, {"target_every": 1}),
        (C51, {"ofenet": {}, "prioritized": True, "noisy": True, "train_every": 1, "target_every": 1}),
        (QRDQN, {"train_every": 1, "decay_steps": 9, "reward_clip": 1.0}),
    ],
)
def test_a_step_makes_no_tensor_on_the_host(kind, settings, monkeypatch):
    """On the meta device, reading a value or mixing in a CPU tensor raises."""
    monkeypatch.setattr(
        Optimizer, "engine", SimpleNamespace(step=tuple, param_groups=[{}], defaults={"lr": 1})
    )
    agent = steps.build(make_blueprint(kind, device="meta", **settings))
    obs, flag = torch.zeros(1, 3, device="meta"), torch.zeros(1, dtype=torch.bool, device="meta")
    action = agent.act_on_device(obs).detach()
    agent.observe(Transition(obs, action, obs[:, 0], obs, flag, flag, flag))
    results = [action, *filter(torch.is_tensor, agent.update().values())]
    assert {result.device.type for result in results} == {"meta"}
