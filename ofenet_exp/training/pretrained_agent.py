"""`agent.pretrained`: starting a run from the networks of an earlier one."""

import hashlib
import inspect
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.interfaces import Agent
from ofenet_exp.runs.checkpoints import Checkpoints
from ofenet_exp.runs.folder import ACTIVE, Run
from ofenet_exp.training.attributes.state import PlainState
from ofenet_exp.training.experience import allow_for_prior_rewards, track_prior_observations
from ofenet_exp.training.policy_file import (
    PLAIN_STATE,
    policy_path,
    read_policy,
    read_policy_of,
    write_policy,
)
from ofenet_exp.training.stored_names import load_weights, stored_weights

Weights = dict[str, Tensor]
_POLICY = "policy."
_REST = "(agent)."  # marks the weights beside a policy's, in the copy that a run keeps
# The parts and buffers that hold how far a run or an episode has come, and nothing that was learned
_PROGRESS = {
    *("assessment", "copies", "decay", "held_noise"),
    *("drift", "latent_noise", "played_means", "running", "running_return"),
}


class Networks(NamedTuple):
    description: dict[str, Any]  # as a policy file has it
    policy: Weights
    rest: Weights  # critics, targets, the temperature and the scale of rewards

    @property
    def weights(self) -> Weights:
        return self.policy | {_REST + name: tensor for name, tensor in self.rest.items()}

    @property
    def digest(self) -> str:
        tensors = (tensor.contiguous() for _, tensor in sorted(self.weights.items()))
        return hashlib.sha256(b"".join(tensor.numpy().tobytes() for tensor in tensors)).hexdigest()[:16]

    def save(self, path: Path) -> None:
        write_policy(path, self.description, self.weights, self.description["step"])


def _under(prefix: str, weights: Mapping[str, Tensor]) -> Weights:
    return {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)}


def _beside_policy(weights: Mapping[str, Tensor]) -> Weights:
    learned = (name for name in weights if not name.startswith(_POLICY))
    return {name: weights[name] for name in learned if _PROGRESS.isdisjoint(name.split("."))}


def read_networks(path: Path) -> Networks:
    """A run's are those of its newest checkpoint, which pruning keeps."""
    if not path.is_dir():
        description, weights = read_policy(policy_path(path))
        policy = {name: tensor for name, tensor in weights.items() if not name.startswith(_REST)}
        return Networks(description, policy, _under(_REST, weights))
    description, weights = read_policy_of(run := Run(path))
    if (state := run.status()["state"]) in ACTIVE:
        raise UsageError(f"it is {state}, so its networks are changing. Wait for it, or cancel it.")
    if not (stored := Checkpoints(run, lambda note: None).load_newest(with_rows=False)):
        return Networks(description, weights, {})
    trained = stored["trainer"]["agent"]["weights"]
    return Networks(description, weights | _under(_POLICY, trained), _beside_policy(trained))


def _shapes(weights: Mapping[str, Tensor]) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in weights.items() if not name.endswith(".floor")}


def _copies_of_policy(agent: Agent) -> list[tuple[nn.Module, nn.Module]]:
    """Each network that a new agent has made as a copy of a part of its policy, with that part.

    Outer ones come last, since two parts within one may be equal at first, as SALE's encoders are.
    """
    parts = [part for part in agent.policy.modules() if any(w.dim() > 1 for w in part.parameters())]

    def are_equal(one: nn.Module, other: nn.Module) -> bool:
        own, theirs = one.state_dict(), other.state_dict()
        return own.keys() == theirs.keys() and all(map(torch.equal, own.values(), theirs.values()))

    others = [module for module in agent.modules() if module not in parts][::-1]
    return [
        (copy, part)
        for copy in others
        for part in parts
        if type(copy) is type(part) and are_equal(copy, part)
    ]


def load_networks(agent: Agent, networks: Networks) -> bool:
    """Into a new agent. Whether it took more than the policy, which it does only if all the rest fits."""
    copies, policy, own = _copies_of_policy(agent), dict(networks.policy), stored_weights(agent.policy)
    plain, skippable = policy.pop(PLAIN_STATE, None), f"extractor.{agent.extractor.transfer_may_skip}"
    if _shapes(_under(skippable, own)) != _shapes(_under(skippable, policy)):
        policy = {name: w for name, w in policy.items() if not name.startswith(skippable)}
        policy |= {name: w for name, w in own.items() if name.startswith(skippable)}
    if (wanted := _shapes(own)) != (given := _shapes(policy)):
        name = next(name for name in wanted | given if wanted.get(name) != given.get(name))
        there, here = (list(each[name]) if name in each else "absent" for each in (given, wanted))
        raise UsageError(f"its {name} is {there}, and here it is {here}")
    load_weights(agent.policy, policy)
    PlainState(agent.policy, of_a_policy=True).apply(plain, next(agent.parameters()).device)
    for copy, part in copies:
        copy.load_state_dict(part.state_dict())
    own = stored_weights(agent)
    atoms = [(w, networks.rest.get(name)) for name, w in own.items() if name.endswith(".support")]
    has_its_atoms = all(theirs is None or torch.equal(ours.cpu(), theirs) for ours, theirs in atoms)
    if fits := has_its_atoms and _shapes(_beside_policy(own)) == _shapes(networks.rest):
        fixed = {} if getattr(agent, "learn_alpha", True) else {"log_alpha": own["log_alpha"]}
        load_weights(agent, own | networks.rest | fixed)
    return fits


def check_meaning(
    agent: Agent, extractor_settings: Mapping[str, Any], description: Mapping[str, Any]
) -> None:
    """Of the settings that change what weights mean, and not their shapes."""
    parameters = inspect.signature(type(agent.policy)).parameters.values()
    defaults = {each.name: each.default for each in parameters if each.default is not each.empty}
    ours, theirs = defaults | agent.policy.arguments, defaults | description["policy"]["arguments"]
    pairs = [(key, theirs[key], ours[key]) for key in ours if key in theirs]
    stored = description["extractor"]["arguments"]
    pairs += [
        (f"extractor.{key}", stored.get(key), extractor_settings.get(key))
        for key in agent.extractor.transfer_must_match
    ]
    for key, there, here in pairs:
        if json.dumps(there or None) != json.dumps(here or None):
            raise UsageError(f"its policy has {key}={there}, and this one has {here}")


def start_from(agent: Agent, source: Mapping[str, str], copy: Path) -> None:
    """`copy` is where the run keeps the networks, so that it can be reproduced without their source."""
    networks = read_networks(Path(source["path"]))
    if networks.digest != source["digest"]:
        raise UsageError(
            f"{source['path']} has changed since this run was launched. Launch again to use it as it is now."
        )
    if load_networks(agent, networks):  # which has replaced the scale of rewards
        allow_for_prior_rewards(agent)
    track_prior_observations(agent)
    copy.parent.mkdir(exist_ok=True)
    networks.save(copy)
