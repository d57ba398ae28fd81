"""A policy rebuilt from its description, which acts on raw observations."""

import copy
import inspect
import itertools
import json
import os
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
import yaml
from torch import Tensor

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.task import Task
from ofenet_exp.envs.team_codec import TeamCodec, described_codec
from ofenet_exp.envs.wrappers import MASK
from ofenet_exp.interfaces import OptimizerFactory, Policy, Setup
from ofenet_exp.nets.normalizer import NormalizingPolicy
from ofenet_exp.nets.team import TeamPolicy, build_extractor
from ofenet_exp.runs.folder import Config, Run
from ofenet_exp.training.assemble import part_of
from ofenet_exp.training.attributes.state import PlainState
from ofenet_exp.training.policy_classes import Allowed, find_classes, users_network
from ofenet_exp.training.policy_file import (
    PLAIN_STATE,
    policy_path,
    read_policy,
    read_policy_of,
    write_policy,
)
from ofenet_exp.training.stored_names import load_weights, stored_name, stored_weights

_GATHERING = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)
_BUILDING = threading.RLock()  # torch has one generator for all threads


class SavedPolicy:
    """Maps a raw observation, or a batch of them, to actions in the environment's own units.

    Evaluation plays through this class too, on the CPU, which is why a loaded policy acts as it did then.
    """

    def __init__(self, description: Mapping[str, Any], allow: Allowed = ()) -> None:
        self.description = dict(description)
        self.codec = described_codec(description["spaces"])
        self._seen: np.ndarray | None = None
        parts = (description["extractor"], description["policy"])
        arguments, own = dict(parts[1]["arguments"]), users_network(parts[1]["class"], parts[1]["arguments"])
        extractor, policy, *networks = find_classes([*(part["class"] for part in parts), *own], allow)
        arguments |= {"network": networks[0]} if networks else {}
        no_optimizer = cast(OptimizerFactory, lambda *arguments, **options: None)
        # Building draws weights, and the caller's seed must hold.
        with _BUILDING, torch.random.fork_rng(devices=[]):
            setup = Setup(self.codec.spaces, no_optimizer, torch.device("cpu"))
            features = build_extractor(extractor, setup, parts[0]["arguments"])
            self.network: Policy = policy(features, **arguments).eval()
        self._begins_episode, self._plain = True, PlainState(self.network, of_a_policy=True)
        self._plain_state: dict[str, Tensor] = {}
        self._players: list[SavedPolicy] = []  # one for each row of a batch, with that row's memory

    def __call__(self, observation: Any, action_mask: Any = None) -> Any:
        """A task's mask has to be given, unless the observation holds it. A team has dicts of both."""
        codec = self.codec
        if (rows := codec.rows_of(observation, action_mask)) is None:
            action = codec.to_env_units(self.act(self._see(observation, action_mask)[None])[0])
        else:
            each = list(map(codec.to_env_units, self._act_on_rows(rows)))
            is_team = isinstance(codec, TeamCodec)
            action = list(map(np.array, zip(*each, strict=True))) if is_team else np.array(each)
        return codec.by_name(action, observation) if isinstance(codec, TeamCodec) else action

    def _see(self, observation: Any, action_mask: Any) -> np.ndarray:
        self._seen = self._flatten(observation, action_mask)
        return self._seen

    @property
    def _network_remembers(self) -> bool:
        return inspect.ismethod(getattr(self.network, "reset", None))

    def _act_on_rows(self, rows: list[tuple[Any, Any]]) -> np.ndarray:
        if not rows:
            raise ValueError("the batch holds no observation")
        if not self._network_remembers and (self.codec.frames or 1) == 1:
            return self.act(np.array([self._flatten(*row) for row in rows]))
        players = self._players_of(len(rows))
        return self.act(np.array([player._see(*row) for player, row in zip(players, rows, strict=True)]))

    def _players_of(self, rows: int) -> list["SavedPolicy"]:
        self._players = self._players or [self._new_player() for _ in range(rows)]
        if len(self._players) != rows:
            raise ValueError(
                f"This policy remembers the episodes of {len(self._players)} rows, and got {rows}. Call "
                "policy.reset() before a batch of another size."
            )
        return self._players

    def _new_player(self) -> "SavedPolicy":
        """It shares the weights."""
        player = copy.copy(self)
        if self._network_remembers:
            shared = {id(weight): weight for weight in self.network.parameters()}
            player.network = copy.deepcopy(self.network, shared)
        player.reset()
        return player

    def _flatten(self, observation: Any, action_mask: Any) -> np.ndarray:
        if isinstance(self.codec, TeamCodec):
            return self.codec.flatten_named(observation, self._seen, action_mask)
        if action_mask is None and isinstance(observation, Mapping):
            action_mask = observation.get(MASK)
        if action_mask is None and self.codec.spaces.masked:
            raise ValueError('This policy obeys an action mask. Call it as policy(obs, info["action_mask"]).')
        return self.codec.flatten(observation, self._seen, action_mask)

    def features(self, obs: Any, action: Any = None, *, action_mask: Any = None) -> Any:
        """The extractor's `z` for a raw observation, or its `z_sa` with an action in the task's own units.

        It is what a call of the policy would compute next, and nothing is remembered. Several observations
        of a Box, without frames, give a row each. A team's are dicts by agent.
        """
        space = self.codec.description.get("observation", {})
        several = space.get("kind") == "box" and np.ndim(obs) == len(space["shape"]) + 1

        def rows(given: Any) -> Any:
            if several and given is not None and np.shape(given)[:1] != (len(obs),):
                raise ValueError(f"expected a row for each of the {len(obs)} observations, got {given!r:.80}")
            return [given] if not several else [None] * len(obs) if given is None else given

        z = self.encode(torch.tensor(np.array(list(map(self._flatten, rows(obs), rows(action_mask))))))
        if action is not None:
            spaces = self.codec.spaces
            taken = torch.tensor(np.array(list(map(self.codec.from_env_units, rows(action)))))
            with torch.inference_mode():
                z = self.network.extractor.encode_action(
                    z, spaces.one_hot(taken) if spaces.discrete else taken
                )
        if isinstance(self.codec, TeamCodec):
            seats = cast(TeamPolicy, self.network).extractor.by_seat(z[0], with_action=action is not None)
            return self.codec.by_name([seats[number].numpy() for number in self.codec.seat_numbers], obs)
        return z.numpy() if several else z.numpy()[0]

    @torch.inference_mode()
    def encode(self, obs: Tensor) -> Tensor:
        """`z` of flat observations, which some policies normalise first."""
        network = self.network
        return (network if isinstance(network, NormalizingPolicy) else network.extractor).encode(obs)

    @property
    def task(self) -> Task:
        """The one that it was evaluated on."""
        env = self.description["env"]
        return Task.of(yaml.safe_load(env["as_yaml"]) if "as_yaml" in env else env)

    def reset(self, rows: Any = None) -> None:
        """Call it when an episode begins, for a policy that remembers frames, a subgoal or the like.

        With batches, `rows` is true for each row whose next observation begins an episode.
        """
        if rows is None:
            self._seen, self._begins_episode, self._players = None, True, []
            return
        begins = np.asarray(rows)
        if begins.dtype != bool or begins.shape != (len(self._players) or begins.size,):
            raise ValueError(f"expected True or False for each row of the batch, got {rows!r:.80}")
        for player in itertools.compress(self._players, begins):
            player.reset()

    def act(self, obs: np.ndarray) -> np.ndarray:
        if (len(obs) > 1 or self._players) and self._network_remembers:
            players = zip(self._players_of(len(obs)), obs, strict=True)
            return np.concatenate([player.act(own[None]) for player, own in players])
        with torch.inference_mode():
            if self._begins_episode and self._network_remembers:
                self._reset_network()
            self._begins_episode = False
            network: Any = self.network
            play = network.sample if self.description.get("eval_actions") == "sampled" else network
            return play(torch.tensor(obs)).numpy()

    def _reset_network(self) -> None:
        network: Any = self.network
        before = [weight.clone() for weight in network.parameters()]
        asked = inspect.signature(network.reset).parameters.values()
        if takes_nothing := all(p.default is not p.empty or p.kind in _GATHERING for p in asked):
            network.reset()
        if not (takes_nothing and all(map(torch.equal, before, network.parameters()))):
            raise UsageError(
                f"{type(network).__name__}.reset is called as each episode begins, so it may take no "
                "arguments and change no weights. Give this method another name."
            )

    def follow(self, trained: Policy) -> None:
        self.network.load_state_dict(trained.state_dict())
        self.set_plain_state(self._plain.changes(trained))

    def set_plain_state(self, changes: Tensor | None) -> None:
        """The plain attributes in which a user's policy or extractor differs from a new one."""
        self._plain.apply(changes, torch.device("cpu"))
        self._plain_state = {} if changes is None else {PLAIN_STATE: changes}

    def save(self, path: Path, step: int) -> None:
        weights = {name: tensor.clone() for name, tensor in stored_weights(self.network).items()}
        write_policy(path, self.description, weights | self._plain_state, step)


def policy_of(live: Policy, config: Config, codec: Codec) -> SavedPolicy:
    """A copy of this structure, to which the caller gives the weights."""
    (extractor, settings), env = (
        part_of(config["extractor"]),
        Task.of(config["env"], evaluation=True).settings(),
    )
    if json.loads(json.dumps(env)) != env:  # JSON has only text for keys
        env["as_yaml"] = yaml.safe_dump(env, sort_keys=False)
    description = {
        "env": env,
        "seed": config["seed"],
        "eval_episodes": config["train"]["eval_episodes"],
        "spaces": codec.description,
        "extractor": {"class": stored_name(extractor), "arguments": settings},
        "policy": {"class": stored_name(type(live)), "arguments": live.arguments},
    }
    own = users_network(stored_name(type(live)), live.arguments)
    if config["train"].get("eval_actions") == "sampled":
        description["eval_actions"] = "sampled"
    return SavedPolicy(description, allow=(type(live), extractor, *own))


def load_policy(run_or_file: str | os.PathLike[str], allow: Allowed = ()) -> SavedPolicy:
    """A callable from a raw observation, or a batch of them, to actions in the environment's own units.

    Nothing that the file names is imported or run, except the classes that `allow` lists, each as a
    class or as its dotted name.
    """
    path = policy_path(run_or_file)
    description, weights = (
        read_policy_of(Run(path.parent)) if os.path.isdir(run_or_file) else read_policy(path)
    )
    try:
        policy = SavedPolicy(description, allow)
        policy.set_plain_state(weights.pop(PLAIN_STATE, None))
        load_weights(policy.network, weights)
    except UsageError:
        raise
    except ImportError as error:
        raise UsageError(
            f"{path} needs a module that cannot be imported: {error}. Run from its folder."
        ) from error
    except AttributeError as error:
        raise UsageError(f"{path}: {error}. If a class was renamed, allow it by its new name.") from error
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"{path} does not fit the networks that it describes: {error}") from error
    return policy
