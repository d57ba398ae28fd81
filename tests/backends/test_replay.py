"""Replays against the methods as they are written, to the bit, whatever a user's code does."""

import copy

import numpy as np
import pytest
import torch
from parts import fill, interact, learned, make_agent
from torch import nn

from ofenet_exp.agents.c51 import C51
from ofenet_exp.agents.crossq import CrossQ
from ofenet_exp.agents.dqn import DQN
from ofenet_exp.agents.ppo import PPO
from ofenet_exp.agents.qrdqn import QRDQN
from ofenet_exp.agents.redq import REDQ
from ofenet_exp.agents.td3 import TD3
from ofenet_exp.agents.td7 import TD7
from ofenet_exp.backends.cpu import native
from ofenet_exp.backends.cpu.replay.methods import Replayed
from ofenet_exp.extractors.dummy import Dummy
from ofenet_exp.extractors.ofenet import OFENet
from ofenet_exp.nets.heads import Scalar

pytestmark = pytest.mark.skipif(not native.build().library, reason="needs AVX2 and a C compiler")
SMALL = {"n_critics": 3, "n_target_critics": 2, "utd": 2, "batch_size": 8}


def replays_of(kind, steps=9, **settings):
    """How often the agent's update was replayed, in a run that has to equal one without a tape."""
    results = []
    for taped in (False, True):
        with pytest.MonkeyPatch.context() as patch:
            if not taped:
                patch.setattr(Replayed, "__call__", lambda method, *arguments: method._run(arguments))
            fill(agent := make_agent(kind, backend="auto", **settings), 5 * (kind is not PPO))
            np.random.seed(0)
            results.append((interact(agent, steps), learned(agent)))
    torch.testing.assert_close(*results, rtol=0, atol=0)
    return getattr(getattr(agent, agent.replayed[0]), "replays", 0)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (REDQ, {"ofenet": {}, "dropout": 0.2, "layer_norm": True, "normalize_features": True}),
        (REDQ, {"ofenet": {"aux_loss": False, "block": "resnet"}, "head": "quantile", "critic": "residual"}),
        (
            REDQ,
            {
                "sale": {},
                "head": "categorical",
                "project": "weights",
                "actor": "hyperspherical",
                "decay_steps": 5,
            },
        ),
        (
            REDQ,
            {
                "actor": "batch_normed",
                "actor_statistics": "every_update",
                "policy_delay": 2,
                "noise_steps": 3,
            },
        ),
        (CrossQ, {"critic_hidden": [9], "batch_size": 8, "policy_delay": 2}),
        (TD3, {"exploration": "ou", "n_step": 2, "optimizer": {"kind": torch.optim.RMSprop}}),
        (TD7, {"sale": {}, "target_every": 3, "batch_size": 8, "least_slope": 0.1}),
        (
            DQN,
            {
                "train_every": 1,
                "target_every": 3,
                "decay_steps": 9,
                "prioritized": True,
                "max_grad_norm": 0.1,
            },
        ),
        (C51, {"train_every": 1, "atoms": 5, "noisy": True, "dueling": True, "double": True}),
        (PPO, {"rollout_steps": 4, "batch_size": 2, "epochs": 3, "decay_steps": 9, "entropy_weight": 0.1}),
        (
            PPO,
            {
                "rollout_steps": 4,
                "batch_size": 2,
                "epochs": 3,
                "discrete": True,
                "ofenet": {"aux_loss": False},
            },
        ),
        (QRDQN, {"train_every": 1, "quantiles": 3, "ofenet": {}}),
        (REDQ, {"target": "value", "utd": 2, "n_critics": 3, "decay_steps": 9, "ofenet": {}}),
    ],
)
def test_a_built_in_agent(kind, settings):
    assert replays_of(kind, **settings) >= 5


class Empty(REDQ):
    pass


class Moody(REDQ):
    """Its hooks read tensors, draw in NumPy, count, and reach the actor's weights only later."""

    calls = 0

    def next_value(self, values):
        self.calls += 1
        low = values.mean(0) - np.random.random() * values.std(0)
        return low if values.sum().item() > 0 or self.critic_updates.count % 3 else low / self.calls

    def actor_loss(self, value, entropy_cost):
        size = (
            sum(weight.square().sum() for weight in self.policy.actor.parameters()) if self.calls > 9 else 0
        )
        return super().actor_loss(value, entropy_cost) + 0.1 * size


class Restless(REDQ):
    """Now and then it changes what a tape takes for granted."""

    def after_step(self):
        match self.critic_updates.count:
            case 8:
                self.tau = 0.5
            case 18:
                for weight in self.critics.parameters():
                    weight.data = 0.5 * weight.data
            case 32:
                self.actor_optimizer.options["lr"] = 0.1
            case 50:
                self.policy.actor.net[1].register_forward_hook(lambda module, x, y: y * np.random.random())


class Meddling(REDQ):
    def after_step(self):
        if self.critic_updates.count == 10:
            self.extractor.head.weight.data = 0.5 * self.extractor.head.weight.data


class Resets(REDQ):
    def after_step(self):
        if self.critic_updates.count == 10:
            self.critics.load_state_dict(self.make_critics().state_dict())
            self.critic_optimizer.reset()


class OwnNoise(REDQ):
    def noise(self, *shape):
        return super().noise(*shape) * np.random.random()


class OwnTau(REDQ):
    tau = property(lambda self: np.random.random(), lambda self, value: None)


class Huber(Scalar):
    def loss(self, outputs, target):
        return nn.functional.huber_loss(
            outputs, target.expand_as(outputs), reduction="none", delta=np.random.random()
        )


class Skipping(nn.Module):
    def __init__(self, inputs, hidden, outputs):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(inputs, 9), nn.BatchNorm1d(9), nn.GELU(), nn.Dropout(0.2))
        self.head = nn.Linear(9 + inputs, outputs)

    def forward(self, x):
        return self.head(torch.cat([self.body(x), x * x], -1))


class Telling(Skipping):
    """It leaves its hidden units for the loss to find."""

    def forward(self, x):
        Telling.hidden = self.body(x)
        return self.head(torch.cat([self.hidden, x], -1))


class Penalised(Scalar):
    def loss(self, outputs, target):
        return super().loss(outputs, target) + Telling.hidden.square().mean()


class Paired(nn.Module):
    def __init__(self, actor):
        super().__init__()
        self.actor = actor

    def forward(self, z, noise):
        return self.actor(z, 0.5 * noise)


class OwnActor(REDQ):
    def __init__(self, *arguments, **settings):
        super().__init__(*arguments, **settings)
        self.policy.actor = Paired(self.policy.actor)


class Late(Skipping):
    """Its body has no part until it has been called for a while."""

    calls = 0

    def forward(self, x):
        self.calls += 1
        return super().forward(x) if self.calls > 20 else self.head(nn.functional.pad(x, (9, 0)))


class Jittery(Dummy):
    def encode_action(self, z, action):
        return super().encode_action(z + np.random.random(), action.sin())


class WithReward(OFENet):
    def __init__(self, setup, **settings):
        super().__init__(setup, **settings)
        self.reward = nn.Linear(self.state_action_size, 1)

    def extra_loss(self, batch, z_sa):
        return (self.reward(z_sa)[:, 0] - batch.reward).square().mean() * np.random.random()


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (Empty, {}),
        (Moody, {}),
        (Resets, {}),
        (REDQ, {"head": f"{__name__}.Huber"}),
        (REDQ, {"critic": f"{__name__}.Skipping", "actor": f"{__name__}.Skipping"}),
        (REDQ, {"extractor": Jittery}),
        (REDQ, {"extractor": WithReward, "ofenet": {}}),
    ],
)
def test_a_users_hooks_run_at_every_step_of_a_replay(kind, settings):
    assert replays_of(kind, **SMALL, **settings) == 7


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (OwnNoise, {}),
        (OwnTau, {}),
        (OwnActor, {}),
        (REDQ, {"critic": f"{__name__}.Telling", "head": f"{__name__}.Penalised"}),
        (REDQ, {"optimizer": {"kind": torch.optim.SGD}}),
    ],
)
def test_a_method_with_other_python_in_it_is_never_replayed(kind, settings):
    assert replays_of(kind, **SMALL, **settings) == 0


def test_a_tape_is_dropped_when_its_surroundings_change():
    assert 3 < replays_of(Meddling, 12, ofenet={}, **SMALL) < 10
    assert 3 < replays_of(Restless, 45, **SMALL) < 20


def test_a_layer_that_joins_in_later_keeps_its_moments():
    fill(agent := make_agent(backend="auto", critic=f"{__name__}.Late", **SMALL), 5)
    interact(agent, 12)
    assert agent.learn.is_taped and agent.critic_optimizer.state_dict()["state"][0]["step"] >= 16


def test_a_copy_records_its_own_tape_and_results_outlive_the_next_step():
    fill(agent := make_agent(backend="auto"), 5)
    losses = [agent.update()["loss/critic"] for _ in range(5)]
    assert len(set(map(float, losses))) == 5
    before, twin = copy.deepcopy(learned(agent)), copy.deepcopy(agent)
    interact(twin, 4)
    torch.testing.assert_close(learned(agent), before, rtol=0, atol=0)
    assert twin.learn.is_taped
