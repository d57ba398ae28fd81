"""What a user's class keeps in plain attributes is checkpointed, or named."""

import abc
import collections
import copy  # noqa: F401
import dataclasses
import datetime  # noqa: F401
import enum
import functools  # noqa: F401
import itertools
import logging
import pathlib  # noqa: F401
import queue  # noqa: F401
import random
import threading

import numpy as np
import pytest
import torch
from gymnasium.wrappers.utils import RunningMeanStd
from parts import make_setup
from support import untimed_metrics
from torch import nn

from ofenet_exp import load_policy
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.buffers.replay import ReplayBuffer
from ofenet_exp.interfaces import Transition
from ofenet_exp.runs.folder import find_runs
from ofenet_exp.training.attributes.state import PlainState

Step = collections.namedtuple("Step", "obs reward")


class Phase(enum.Enum):
    EARLY, LATE = 1, 2


@dataclasses.dataclass
class Note:
    total: float = 0.0


class Keeper(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(2, 1)
        self.count, self.phase, self.best = 0, Phase.EARLY, -float("inf")
        self.table = np.zeros(4)
        self.view, self.trace = self.table[:2], torch.zeros(2)
        self.memory, self.visits = collections.deque(maxlen=3), collections.defaultdict(lambda: 5)
        self.episodes, self.statistics = [], RunningMeanStd(shape=(2,))
        self.generators = [np.random.default_rng(1), random.Random(2), torch.Generator().manual_seed(3)]
        self.parts, self.activation = {"layer": self.layer}, lambda x: x + 1
        self.log, self.lock, self.device = logging.getLogger(), threading.Lock(), torch.device("cpu")

    def step(self):
        self.count += 1
        draws = [self.generators[0].random(), self.generators[1].random()]
        draws.append(torch.rand(1, generator=self.generators[2]).item())
        if self.count % 2:
            self.episode = []
            self.episodes.append(self.episode)
        self.episode.append(Note(sum(draws)))
        self.phase, self.best = Phase.LATE, np.float32(max(self.best, draws[0]))
        self.table += draws[1]
        self.trace = self.trace + self.activation(draws[2])
        self.memory.append(Step(np.float16(draws), {self.count}))
        self.visits[self.count % 2, b"key"] += 1
        self.statistics.update(np.array([draws[:2]]))
        self.parts[f"loss{self.count}"] = self.trace.bfloat16()

    def summary(self):
        held = [self.count, self.phase, self.best, self.view, self.trace, self.memory, dict(self.visits)]
        return repr(
            [*held, self.episodes, self.statistics.var, self.parts, self.parts["layer"] is self.layer]
        )


def test_a_restored_object_goes_on_as_one_that_never_stopped():
    straight, resumed = Keeper(), Keeper()
    state = PlainState(straight)
    assert state.changes() is None
    for _ in range(3):
        straight.step()
    PlainState(resumed).apply(state.changes(), torch.device("cpu"))
    for keeper in (straight, resumed) * 3:
        keeper.step()
    assert resumed.summary() == straight.summary()


def test_a_class_that_a_factory_made_is_a_users_too():
    base = abc.ABCMeta("Base", (nn.Module, abc.ABC), {"__module__": "ofenet_exp.interfaces"})
    variant = type("Variant", (base,), {})  # Python says that its module is `abc`
    straight, resumed = variant(), variant()
    state = PlainState(straight)
    straight.returns = [1.5]
    PlainState(resumed).apply(state.changes(), torch.device("cpu"))
    assert resumed.returns == [1.5]


@pytest.mark.parametrize("unkeepable", [itertools.count(), (n for n in range(9)), lambda: 1, nn.ReLU()])
def test_what_cannot_be_kept_is_named_and_can_be_left_out(unkeepable):
    state = PlainState(keeper := Keeper())
    keeper.schedule = [unkeepable]
    with pytest.raises(UsageError, match=r'Keeper.schedule holds a .* not_checkpointed = \("schedule",\)'):
        state.changes()
    keeper.not_checkpointed = ("schedule", "not_checkpointed")
    assert state.changes() is None


def test_an_iterator_that_the_constructor_made_is_named():
    keeper = Keeper()
    keeper.ticks = (n for n in range(9))
    with pytest.raises(UsageError, match=r"Keeper\.ticks"):
        PlainState(keeper).changes()


class Ring(list):
    seen = 0


class Dotted(dict):
    __getattr__ = dict.__getitem__


@dataclasses.dataclass(slots=True)
class Slotted:
    count: int = 0


def filled(buffer):
    row = np.ones((1, 3))
    buffer.add(Transition(row, row[:, :2], row[:, 0], row, row[:, 0], row[:, 0], row[:, 0]))


# What a constructor does, what training does, and what has to come back
EVERYDAY = [
    ("m.d = nn.Dropout(0.9)", "m.d.p /= 2", "m.d.p"),
    ("m.w = nn.Linear(1, 1)", "m.w.bias.requires_grad_(False)", "[p.requires_grad for p in m.parameters()]"),
    ("m.register_buffer('n', torch.zeros(1), persistent=False)", "m.n += 1", "dict(m.named_buffers())"),
    ("m.q = queue.Queue()", "m.q.put(3)", "m.q.get_nowait()"),
    ("m.r = None", "m.r = Ring([1]); m.r.seen += 1", "m.r, m.r.seen"),
    ("m.f = functools.partial(round, ndigits=0)", "m.f.keywords['ndigits'] = 2", "m.f(0.123)"),
    ("m.f = abs", "m.f = functools.partial(max, 5)", "m.f(1)"),
    ("m.f = m.train", "m.f = m.eval", "m.f().training"),
    ("m.warm = True", "del m.warm", "hasattr(m, 'warm')"),
    ("m.kind = collections.namedtuple('Pair', 'a b')", "m.last = m.kind(1, 2)", "m.last"),
    ("m.tree = np.zeros(2, object)", "m.tree[1] = (1, [2])", "m.tree"),
    ("m.t = np.zeros(2, [('r', 'f4'), ('a', 'i4', 2)])", "m.t['r'] = 1", "m.t"),
    ("m.s = Slotted()", "m.s.count += 1; m.other = Slotted(3)", "m.s, m.other"),
    ("m.c = Dotted(a=1)", "m.c['a'] = 2", "m.c.a"),
    (
        "pass",
        "m.p = [pathlib.Path('a'), torch.device('cpu'), datetime.datetime(2020, 1, 2), torch.int8]",
        "m.p",
    ),
    ("pass", "m.v = collections.defaultdict(list, a=[1])", "m.v['a'], m.v['b']"),
    (
        "pass",
        "m.column = torch.ones(1, 3)[:, 0]; m.d = torch.distributions.Normal(m.column, 2.0)",
        "m.d.variance",
    ),
    ("m.all = [ReplayBuffer(make_setup(), 9)]", "filled(m.all[0])", "len(m.all[0]), m.all[0].sample(1)"),
]


class Blank(nn.Module):
    def __init__(self, code):
        super().__init__()
        exec(code, globals(), {"m": self})


@pytest.mark.parametrize(("built", "trained", "seen"), EVERYDAY)
def test_everyday_state_comes_back(built, trained, seen):
    state = PlainState(straight := Blank(built))
    exec(trained, globals(), {"m": straight})
    PlainState(resumed := Blank(built)).apply(state.changes(), torch.device("cpu"))
    assert len({repr(eval(seen, globals() | {"m": module})) for module in (straight, resumed)}) == 1


@pytest.mark.parametrize("late", ["torch.optim.SGD(m.parameters())", "copy.deepcopy(m.layer)"])
def test_a_part_that_is_made_after_the_constructor_is_named(late):
    state = PlainState(module := Blank("m.layer = nn.Linear(1, 1); m.late = None"))
    module.late = eval(late, globals(), {"m": module})
    with pytest.raises(UsageError, match=r"Blank\.late was made after the constructor"):
        state.changes()


@pytest.mark.parametrize(
    ("built", "trained", "played"),
    [
        ("self.shift = torch.rand(1)", "pass", "self.shift"),
        ("self.shift = 0.0", "self.policy.shift = 0.5", "self.shift"),
        ("self.shift = Shift()", "self.policy.shift.size = 0.5", "self.shift.size"),
    ],
)
def test_evaluation_plays_the_policy_that_was_trained(levels, built, trained, played):
    helper = "class Shift:\n    size = 0.0\n    state_dict = lambda self: {'size': self.size}\n"
    helper += "    load_state_dict = lambda self, state: vars(self).update(state)\n"
    levels.edit("steady.py", "class Dial", f"{helper}class Dial")
    levels.edit("steady.py", "        self.level = torch", f"        {built}\n        self.level = torch")
    levels.edit("steady.py", "self.level.expand", f"(self.level + {played}).expand")
    levels.edit("steady.py", "fill_(level)", f"fill_(level); {trained}")
    levels.launch("agent=steady")
    (run,) = find_runs(levels.sweep())
    trained_to = untimed_metrics(run)[0]["train/return"]
    assert levels.scores() == [[pytest.approx(trained_to, abs=1e-4)]] != [[0]]
    assert f"mean return {trained_to:.2f}" in levels.ofenet(f"eval {run.path} --allow steady.Dial")


def test_an_extended_run_goes_on_counting(levels):
    levels.edit("steady.py", "data += self.drift", "data.fill_(self.age / 100)")
    levels.launch("agent=steady train.steps=40")
    levels.launch("agent=steady train.steps=80")
    assert levels.scores() == [[4]]


def test_evaluation_and_the_saved_policy_see_what_training_put_in_a_policys_attribute(levels):
    levels.edit(
        "steady.py", "        self.level = torch", "        self.shift = 0.0\n        self.level = torch"
    )
    levels.edit("steady.py", "self.level.expand", "(self.level + self.shift).expand")
    levels.edit("steady.py", "self.policy.level.data += self.drift", "self.policy.shift += 0.01")
    levels.launch("agent=steady")
    assert levels.scores() == [[1]]
    (run,) = find_runs(levels.sweep())
    assert "mean return 1.00" in levels.ofenet(f"eval {run.path} --allow steady.Dial")
    with pytest.raises(UsageError, match="If you trust it"):
        load_policy(run.path)


def test_a_buffer_holds_its_size_however_short_the_run():
    buffer, row = ReplayBuffer(make_setup(max_transitions=50), size=200), np.zeros((1, 3))
    for _ in range(250):
        buffer.add(Transition(row, row[:, :2], row[:, 0], row, row[:, 0], row[:, 0], row[:, 0]))
    assert len(buffer) == 200
    assert ReplayBuffer(make_setup(), size=10**15).capacity < 10**15  # memory is the only other limit
