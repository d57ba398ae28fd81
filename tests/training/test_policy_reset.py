"""A policy that remembers is told when an episode begins."""

import pytest
import torch
from support import tiny, train_here
from torch import nn

from ofenet_exp import load_policy
from ofenet_exp.agents.td3 import TD3
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.cli import main
from ofenet_exp.envs.episodes import Stream, derive_seed
from ofenet_exp.interfaces import Inherited, Policy
from ofenet_exp.nets.deterministic import DeterministicPolicy
from ofenet_exp.training.policy_file import read_policy
from ofenet_exp.training.saved_policy import SavedPolicy


class Clock(DeterministicPolicy):
    """Its action is a hundredth of the episode's steps so far."""

    steps = 50

    def reset(self):
        self.steps = 0

    def forward(self, obs):
        self.steps += 1
        return torch.full((len(obs), 1), self.steps / 100)


class Clocked(TD3):
    def __init__(self, setup, extractor, **settings: Inherited):
        super().__init__(setup, extractor, **settings)
        self.policy = Clock(extractor, **self.policy.arguments)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    words = [f"agent._target_={__name__}.Clocked", "train.steps=20", "train.eval_every=10"]
    root = tmp_path_factory.mktemp("clock")
    return train_here(root, *words, "train.eval_episodes=2", sizes=tiny("td3", "dummy"))


def test_a_loaded_policy_begins_afresh_and_again_when_it_is_reset(run):
    policy = load_policy(run.path, allow=[Clock])
    assert [policy([1, 0, 0])[0] for _ in range(2)] == pytest.approx([0.02, 0.04])
    policy.reset()
    assert policy([1, 0, 0])[0] == pytest.approx(0.02)


def test_evaluation_and_the_command_reset_it_for_every_episode(run, capsys):
    policy, returns = load_policy(run.path, allow=[Clock]), []
    env = policy.task.make()
    for number in range(2):
        env.reset(seed=derive_seed(0, Stream.EVALUATION_EPISODES, number))
        returns.append(sum(env.step([0.02 * step])[1] for step in range(1, 18)))
    assert run.status()["return"] == pytest.approx(sum(returns) / 2)
    assert main(["eval", str(run.path), "--allow", f"{__name__}.Clock"]) == 0
    assert f"episode 2: return {returns[1]:.2f}" in capsys.readouterr().out


class Plain(Policy):
    def __init__(self, extractor):
        super().__init__(extractor)
        self.bias = nn.Parameter(torch.zeros(1, 1))

    def forward(self, obs):
        return self.bias + 0


class Reinitialising(Plain):
    def reset(self):
        nn.init.zeros_(self.bias)


class WithArguments(Plain):
    def reset(self, layers):
        raise AssertionError


class Gated(Plain):
    def __init__(self, extractor):
        super().__init__(extractor)
        self.reset = nn.Identity()

    def forward(self, obs):
        return self.reset(self.bias + 0)


def playing(run, kind):
    own = {"policy": {"class": f"{__name__}.{kind.__name__}", "arguments": {}}}
    policy = SavedPolicy(read_policy(run.policy_path)[0] | own, allow=[kind])
    policy.network.load_state_dict({"bias": torch.tensor([[0.25]])})
    return policy


@pytest.mark.parametrize("kind", [Plain, Gated])
def test_a_policy_needs_no_reset_and_may_have_a_layer_of_that_name(run, kind):
    assert playing(run, kind)([1, 0, 0]) == 0.5


@pytest.mark.parametrize("kind", [Reinitialising, WithArguments])
def test_a_reset_that_cannot_begin_an_episode_is_refused(run, kind):
    with pytest.raises(UsageError, match=f"{kind.__name__}.reset .* another name"):
        playing(run, kind)([1, 0, 0])
