"""ONNX files, played by onnxruntime, and batches. Both are held against one observation at a time."""

import subprocess
import sys

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from support import task, team_task, tiny, train_here

from ofenet_exp import load_policy
from ofenet_exp.agents.td3 import TD3
from ofenet_exp.cli import main
from ofenet_exp.interfaces import Inherited
from ofenet_exp.nets.deterministic import DeterministicPolicy

ROWS, STEPS = 3, 9
BEGINS_AGAIN = {3: [False, True, False], 5: [True, False, False]}


class Zoo(gym.Env):
    """Every kind of observation, and with `choices` a masked action of several parts."""

    def __init__(self, choices=False, camera=False, mask_inside=False):
        inner = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiDiscrete([2, 3], start=[5, 0])])
        parts = {"place": spaces.Box(90, 110, (2, 2), np.float64), "inner": inner}
        parts |= {"lamps": spaces.MultiBinary(2), "level": spaces.Box(0, 1, ())}
        if camera:
            parts |= {
                "eye": spaces.Box(0, 255, (5, 4, 3), np.uint8),
                "depth": spaces.Box(0, 9, (5, 4), np.uint8),
            }
        self.observation_space = spaces.Dict(
            parts | {"action_mask": spaces.MultiBinary(7)} if mask_inside else parts
        )
        box = spaces.Box(np.float32([[2, 1e-9]]), np.float32([[4, 3e-9]]))
        self.action_space = spaces.MultiDiscrete([3, 4], start=[1, -2]) if choices else box
        self._gives_mask = choices and not mask_inside

    def reset(self, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {"action_mask": np.ones(7)} if self._gives_mask else {}

    def step(self, action):
        return self.observation_space.sample(), 1.0, False, False, {}


gym.register("Zoo-v0", Zoo)
ZOO = ["env=gym", "env.id=Zoo-v0", "env.isolation=none"]


def lively(root, agent, extractor, *words):
    """A trained policy's file, shaken so that its actions depend on all its inputs."""
    policy = load_policy(train_here(root, "train.steps=42", *words, sizes=tiny(agent, extractor)).path)
    generator = torch.Generator().manual_seed(0)
    for weight in policy.network.parameters():
        weight.data += 0.3 * torch.randn(weight.shape, generator=generator)
    policy.save(root / "lively.safetensors", 42)
    return root / "lively.safetensors"


def exported(file, *options):
    assert main(["export", str(file), "--onnx", str(file.with_suffix(".onnx")), *options]) == 0
    return onnxruntime.InferenceSession(file.with_suffix(".onnx"))


def named(name, value):
    if not isinstance(value, dict | tuple):
        return {name: value}
    parts = value.items() if isinstance(value, dict) else enumerate(value)
    return {leaf: own for key, part in parts for leaf, own in named(f"{name}.{key}", part).items()}


def fed(session, values):
    types = {"tensor(float)": np.float32, "tensor(int64)": np.int64, "tensor(uint8)": np.uint8}
    feed = {end.name: np.asarray(values[end.name], types[end.type]) for end in session.get_inputs()}
    return dict(zip((end.name for end in session.get_outputs()), session.run(None, feed), strict=True))


def assert_agreement(file, session=None):
    together, alone = load_policy(file), [load_policy(file) for _ in range(ROWS)]
    env, is_team = together.task.make(), together.task.api == "pettingzoo"
    space, generator = env.observation_space, np.random.default_rng(0)
    space = spaces.Dict(dict(zip(space.names, space.observations, strict=True))) if is_team else space
    space.seed(0)
    last = session and session.get_inputs()[-1]
    state = np.zeros((ROWS, last.shape[1]), np.float32) if last and last.name == "state" else np.zeros(ROWS)
    gives_mask = together.codec.spaces.masked and "action_mask" not in getattr(space, "spaces", ())
    played = []
    for step in range(STEPS):
        if begins := BEGINS_AGAIN.get(step):
            alone[begins.index(True)].reset()
            together.reset(begins)
            state[begins] = 0
        each = [space.sample() for _ in range(ROWS)]
        batch = concatenate(space, each, create_empty_array(space, ROWS))
        table = generator.integers(2, size=(ROWS, 3 if is_team else together.codec.spaces.action_size))
        masks, *own_masks = [
            ({"keeper": m} if is_team else m) if gives_mask else None for m in (table, *table)
        ]
        singles = [
            named("action", policy(*given)) for policy, *given in zip(alone, each, own_masks, strict=True)
        ]
        expected = {name: np.array([single[name] for single in singles]) for name in singles[0]}
        results = [named("action", together(batch, masks))]
        if session:
            values = named("observation", batch) | named("action_mask", masks) | {"state": state}
            results.append(fed(session, values))
            state = results[-1].pop("next_state", state)
        for result in results:
            assert result.keys() == expected.keys()
            for name, actions in expected.items():
                assert (result[name].shape, result[name].dtype) == (actions.shape, actions.dtype)
                assert (abs(result[name] - actions) <= 2e-4 * abs(actions).max(0)).all()
        played += [str(single) for single in singles]
    assert len(set(played)) > 1


HIRO = ("hiro", "ofenet", "env=pendulum", "agent.normalize_features=true")
FRAMES = (
    "td3",
    "cnn",
    *ZOO,
    "env.kwargs.camera=true",
    "extractor.frame_stack=3",
    "agent.normalize_features=true",
)
MASKED = ("ppo", "dummy", *ZOO, "env.kwargs.choices=true")
TEAM = ("mappo", "dummy", *team_task("dummy"))
IMEL = ("kernel", "attentive")


def case_name(case):
    return "-".join([*case[:2], case[-1].rpartition(".")[2]])


@pytest.mark.parametrize("case", [HIRO, FRAMES, MASKED], ids=case_name)
def test_a_batch_acts_as_its_rows_would(tmp_path, case):
    assert_agreement(lively(tmp_path, *case))


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        *(HIRO, FRAMES, MASKED, TEAM),
        ("redq", "ofenet", *ZOO, "agent.normalize_features=true"),
        ("ppo", "ofenet", *ZOO, "env.kwargs.choices=true", "env.kwargs.mask_inside=true"),
        ("maac", "cnn", *team_task("cnn")),
        *((agent, "dummy", "env=pendulum") for agent in ("crossq", "simba_v2", "flashsac")),
        ("td7", "sale", "env=pendulum"),
        ("sql", "ofenet", "env=pendulum", "extractor.block=resnet"),
        *(("imel", "dummy", "env=pendulum", f"agent.interpolator={name}") for name in IMEL),
        ("rainbow", "cnn", *task(True, "cnn")),
        ("dqn", "dummy", "env=gym", "env.id=toy_envs:Switched-v0", "env.isolation=none"),
    ],
    ids=case_name,
)
def test_onnxruntime_agrees_with_load_policy(tmp_path, case):
    file = lively(tmp_path, *case)
    assert_agreement(file, exported(file))


@pytest.mark.slow
def test_the_file_acts_alone_and_refuses_a_value_outside_its_space(tmp_path, capsys):
    file = lively(tmp_path, "dqn", "dummy", "env=gym", "env.id=FrozenLake-v1")
    session = exported(file)
    assert "input observation: int64 [batch]\n  output action: int64 [batch]" in capsys.readouterr().out
    assert b".py" not in file.with_suffix(".onnx").read_bytes()
    program = (
        "import sys, numpy, onnxruntime; sys.modules.update(torch=None, ofenet_exp=None)\n"
        "print(*onnxruntime.InferenceSession('lively.onnx').run(None, {'observation': numpy.arange(16)})[0])"
    )
    printed = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert printed.stdout.split() == [str(load_policy(file)(place)) for place in range(16)]
    for outside in (-1, 16):
        with pytest.raises(Exception, match="out of data bounds"):
            fed(session, {"observation": [outside]})


@pytest.mark.slow
@pytest.mark.parametrize("case", [("ppo", "env=cartpole"), ("sac", "env=pendulum")], ids=str)
def test_a_policy_that_was_scored_by_its_draws_draws(tmp_path, case):
    file = lively(tmp_path, case[0], "dummy", case[1], "train.eval_actions=sampled")
    policy = load_policy(file)
    batch = np.zeros((4000, policy.codec.spaces.obs_size))
    torch.manual_seed(0)
    onnxruntime.set_seed(0)
    own, drawn = policy(batch), fed(exported(file), {"observation": batch})["action"]
    assert own.std() > 0.1
    assert (drawn.mean(), drawn.std()) == pytest.approx((own.mean(), own.std()), abs=0.1 * float(own.std()))


class Remembering(DeterministicPolicy):
    def reset(self):
        self.steps = 0

    def forward(self, obs):
        self.steps += 1
        return torch.full((len(obs), 1), self.steps / 100)


class Counting(DeterministicPolicy):
    steps = 0

    def forward(self, obs):
        self.steps += 1
        return 0 * obs[:, :1] + self.steps % 10 / 10


class Stumbling(Counting):
    """Once in the trial's twelve steps."""

    def forward(self, obs):
        return 0 * super().forward(obs) + (self.steps == 9)


class Branching(DeterministicPolicy):
    def forward(self, obs):
        return obs[:, :1] if obs.sum() > 0 else -obs[:, :1]


class WithOwnPolicy(TD3):
    def __init__(self, setup, extractor, *, own: str = "", **settings: Inherited):
        super().__init__(setup, extractor, **settings)
        self.policy = globals()[own](extractor, **self.policy.arguments)


def own_policy(root, name):
    words = [f"agent._target_={__name__}.WithOwnPolicy", f"+agent.own={name}", "train.eval_every=20"]
    return train_here(root, *words, "train.steps=20", sizes=tiny("td3", "dummy")).path


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("Remembering", "has a reset method"),
        pytest.param("Stumbling", "does not act as the policy does", marks=pytest.mark.slow),
        pytest.param("Branching", "torch cannot turn", marks=pytest.mark.slow),
    ],
)
def test_a_policy_that_no_graph_can_hold_is_refused(tmp_path, capsys, name, cause):
    (file := tmp_path / "earlier.onnx").write_text("kept")
    run = own_policy(tmp_path, name)
    assert main(["export", str(run), "--onnx", str(file), "--allow", f"{__name__}.{name}"]) == 2
    assert cause in capsys.readouterr().err
    assert file.read_text() == "kept"


def test_each_row_has_its_own_memory(tmp_path):
    policy = load_policy(own_policy(tmp_path, "Remembering"), allow=[Remembering])
    policy(batch := np.zeros((2, 3)))
    policy.reset([False, True])
    np.testing.assert_allclose(policy(batch), [[0.04], [0.02]])  # Pendulum's torque reaches 2
    with pytest.raises(ValueError, match="episodes of 2 rows, and got 3"):
        policy(np.zeros((3, 3)))
    with pytest.raises(ValueError, match="True or False for each row"):
        policy.reset([0, 1])
    policy.reset()
    np.testing.assert_allclose(policy(np.zeros((3, 3))), [[0.02]] * 3)


def test_an_export_replaces_no_other_kind_of_file(tmp_path, capsys):
    assert main(["export", str(tmp_path), "--onnx", str(tmp_path / "policy.safetensors")]) == 2
    assert "ends in .onnx" in capsys.readouterr().err
