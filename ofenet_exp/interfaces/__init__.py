"""What an agent or an extractor of your own builds on. See docs/extending.md.

A constructor's keyword arguments are its settings: the launcher checks each against its annotation.
Arrays have a leading environment axis, and continuous actions lie in [-1, 1].
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, NamedTuple, Protocol

import numpy as np
import torch
from annotated_types import Ge, Gt, Le, MaxLen, MinLen
from torch import Tensor, nn

from ofenet_exp.basics.owners import is_built_in
from ofenet_exp.interfaces.modes import in_mode, learning_in_training_mode
from ofenet_exp.interfaces.tally import Tally as Tally

Count = Annotated[int, Ge(0)]
Size = Annotated[int, Ge(1)]
Rate = Annotated[float, Gt(0)]
Fraction = Annotated[float, Ge(0), Le(1)]
NotNegative = Annotated[float, Ge(0)]
Widths = Annotated[Sequence[Annotated[Size, Le(65_536)]], MinLen(1), MaxLen(100)]
# Far above what people train with, so that a slip is refused before it takes all the memory or a year.
Several = Annotated[Size, Le(1_000)]
Many = Annotated[Size, Le(100_000)]
BatchSize = Annotated[Size, Le(10_000_000)]
# For `**settings: Inherited`: the constructor also takes the settings of its base class.
Inherited = Annotated[Any, "inherited"]
Metrics = Mapping[str, Tensor | float]
Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Spaces:
    obs_size: int
    action_size: int  # for a discrete task, the number of actions
    discrete: bool = False
    # For an extractor that `reads_images`, an observation is `frames` images, oldest first, from 0 to 255.
    image: tuple[int, ...] = ()  # channels, height, width
    frames: int = 1
    # For an action of several discrete parts, each part's number of choices. `action_size` is their sum.
    choices: tuple[int, ...] = ()
    masked: bool = False  # whether an observation ends in `action_size` entries, 1 for each allowed choice
    # Without images, the keys of a Dict observation, with where each one's entries start and stop.
    parts: tuple[tuple[str, int, int], ...] = field(default=(), compare=False)
    brightest: tuple[int, ...] = field(default=(), compare=False)  # each channel's bound, unless all are 255

    @property
    def pixels(self) -> int:
        """How many of an observation's leading entries are its frames."""
        return self.frames * math.prod(self.image) if self.image else 0

    def mask_of(self, obs: Any) -> Any:
        """True for the allowed choices, where the task is `masked`."""
        return obs[..., -self.action_size :] > 0

    def one_hot(self, action: Tensor) -> Tensor:
        """Of discrete actions whose last axis is their parts."""
        parts = zip(action.long().unbind(-1), self.choices or [self.action_size], strict=True)
        chosen = [part[..., None] == torch.arange(size, device=part.device) for part, size in parts]
        return torch.cat(chosen, -1).float()


class Optimizer(Protocol):
    def minimize(self, loss: Tensor, max_norm: float | None = None, lr_share: Tensor | float = 1.0) -> None:
        """One step on this optimiser's parameters. No other parameter receives a gradient.

        `max_norm` clips the gradient, and `lr_share` scales the rate.
        """

    def reset(self) -> None:
        """As before its first step."""


class OptimizerFactory(Protocol):
    def __call__(
        self,
        parameters: Iterable[nn.Parameter],
        lr: float | None = None,
        decay: bool = True,
        beta1: float | None = None,
    ) -> Optimizer:
        """`lr` replaces `optim.lr`, and `beta1` the first of any `betas`. `decay` allows weight decay."""


@dataclass(frozen=True)
class Setup:
    """What a run tells the parts that it builds."""

    spaces: Spaces
    optimizer: OptimizerFactory  # the `optim` group's choice
    device: torch.device
    num_envs: int = 1
    max_transitions: int = 1  # for sizing storage only: it grows when a run is extended
    graphed: bool = False  # whether steps are to be GPU graphs, for which a buffer counts on the device
    stores_only_steps: bool = False  # whether a buffer is known to get no more than `max_transitions`


class Transition(NamedTuple):
    obs: np.ndarray
    action: np.ndarray
    reward: np.ndarray
    next_obs: np.ndarray  # at an episode's end, its last observation
    terminated: np.ndarray
    truncated: np.ndarray
    first: np.ndarray  # whether `obs` began an episode


class Batch(NamedTuple):
    obs: Tensor
    action: Tensor
    reward: Tensor
    next_obs: Tensor
    discount: Tensor  # the weight of the value at `next_obs`; zero after a true termination


Play = Callable[[Callable[[np.ndarray], np.ndarray]], Iterator[list[Transition]]]


class _Configurable(nn.Module, ABC):
    """Checkpoints hold every parameter, buffer and attribute, except those in `not_checkpointed`.

    A class that is renamed keeps its runs by setting `stored_name`, and for its attributes `stored_as`.
    """

    auto_from_preset: Sequence[str] = ()  # settings whose `auto` stands for the preset's key of that name
    not_checkpointed: Sequence[str] = ()  # plain attributes that training does not depend on
    replayed: Sequence[str] = ()  # built-in methods whose work depends only on tensors,
    replayed_by = ""  # and on the tally of this name
    graph_safe = False  # whether its steps may be replayed as a GPU graph. A subclass must say so again.

    @staticmethod
    def check(settings: Settings, spaces: Spaces) -> dict[str, str]:
        """What is wrong with these settings on this task: for each bad key, the cause and the remedy."""
        return {}

    @staticmethod
    def resolve(settings: Settings, spaces: Spaces) -> dict[str, Any]:
        """Values for the settings that depend on the task, such as `auto`."""
        return {}


class Extractor(_Configurable):
    """Built as `cls(setup, **settings)`. It learns by its own `update`, or from the agent's value loss."""

    state_size: int
    state_action_size: int
    batch_size = 0
    pretrain_steps = 0
    updates_per_step = 0
    sequence_length = 0  # with k, `update` gets k successive steps of one episode: [batch, k, ...]
    trained_by_agent = False
    reads_images = False
    holds_still = False  # whether its features move only in the updates that `is_about_to_move` announces
    # For TD7: how many last entries of `z` and of `z_sa` are the embeddings of a submodule `fixed_encoder`.
    embedding_sizes = (0, 0)
    auto_from_preset: Sequence[str] = ("target_dim",)
    # For `extractor.pretrained`: settings that change what weights mean, and weights that need not fit.
    transfer_must_match: Sequence[str] = ("activation", "block")
    transfer_may_skip = "head."
    held_in_eval: Sequence[str] = ()  # the submodules that its constructor left in eval mode

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if not is_built_in(cls.update):  # ours set their own mode
            cls.update = learning_in_training_mode(cls.update)  # type: ignore[method-assign]

    @classmethod
    def frames_read(cls, settings: Settings) -> int | None:
        """How many images it sees at a time; None if it reads vectors."""
        return settings.get("frame_stack", 1) if cls.reads_images else None

    @staticmethod
    def channel_order(settings: Settings) -> str | None:
        """Where a task's images have their channels. None is for the shorter of the two outer axes."""
        return order if (order := settings.get("channels")) in ("auto", "first", "last") else None

    @classmethod
    def keeps_learning(cls, settings: Settings) -> bool:
        """Whether its own loss moves its features after pretraining."""
        return cls.update is not Extractor.update and settings.get("updates_per_step") != 0

    @staticmethod
    def footprint(settings: Settings, spaces: Spaces) -> tuple[int, int]:
        """Roughly: how many features it gives, and the bytes that it takes while it learns."""
        return spaces.obs_size - spaces.pixels, 0

    @staticmethod
    def check_warm_up(settings: Settings, random_steps: int) -> str | None:
        """Why so few random steps will not do, and the remedy."""
        if random_steps or not settings.get("pretrain_steps"):
            return None
        return "the extractor would have nothing to pretrain on. Raise it, or set extractor.pretrain_steps=0."

    @abstractmethod
    def encode(self, obs: Tensor) -> Tensor: ...

    @abstractmethod
    def encode_action(self, z: Tensor, action: Tensor) -> Tensor: ...

    def encode_to_learn(self, obs: Tensor, action: Tensor | None = None) -> Tensor:
        """`z`, or with an action `z_sa`, in training mode, where batch norm tracks the batch's statistics."""
        with in_mode(self, training=True):
            z = self.encode(obs)
            return z if action is None else self.encode_action(z, action)

    def adopt_new_parameters(self) -> None:
        """Called once every constructor has run, so that an optimiser can take in a subclass's layers."""

    def is_about_to_move(self) -> bool:
        """For one that `holds_still`: whether its next `update` changes its features."""
        return False

    def update(self, batch: Batch) -> Metrics:
        """One step on the extractor's own loss, reported as `loss/aux`. It runs in training mode."""
        return {}


class Policy(nn.Module):
    """Maps observations to deterministic actions. Loading calls `cls(extractor, **arguments)`.

    One that remembers anything within an episode defines `reset(self)`, which is called as each episode of
    an evaluation begins. One that can draw its actions defines `sample(self, obs)`. Neither is here, since
    it would hide a user's layer of that name.
    """

    def __init__(self, extractor: Extractor, **arguments: Any) -> None:
        super().__init__()
        self.extractor = extractor
        self.arguments = arguments


class Agent(_Configurable):
    """Built as `cls(setup, extractor, **settings)`. It owns its buffer and its schedule."""

    policy: Policy
    parts: Mapping[str, Any] = {}  # settings that name a part, whose own are under KEY_options
    continuous_actions = True
    discrete_actions = False
    multi_discrete_actions = False
    several_agents = False  # whether it learns PettingZoo's tasks, and not Gymnasium's
    for_several_agents = ""  # the class that stands in for this one there. A subclass does not inherit it.
    steps_between_resets: int | None = None  # after so many, the loop renews its networks and optimisers
    # Whether `observe` may get the transitions of earlier calls of `act`. With None, the loop watches `act`.
    may_observe_late: bool | None = None
    # For estimates of time: the steps from one bout of learning to the next, and what `diagnose` plays.
    steps_per_cycle = 1
    diagnosis_episodes = 0

    @property
    def extractor(self) -> Extractor:
        return self.policy.extractor

    @staticmethod
    def check_pairing(settings: Settings, spaces: Spaces) -> dict[str, str]:
        """Why it cannot work on this task (as `agent`) or with this `extractor`; a glob leaves those out."""
        return {}

    @classmethod
    def resolve_pairing(cls, settings: Settings, extractor: type[Extractor], its_settings: Settings) -> dict:
        """Values for the settings that depend on the extractor."""
        return {}

    @staticmethod
    def storage_bytes(settings: Settings, spaces: Spaces, steps: int) -> int:
        """The size of the agent's buffer after this many steps."""
        return 0

    @staticmethod
    def network_bytes(settings: Settings, spaces: Spaces, features: int) -> int:
        """Roughly what its networks, their optimisers and one update's batches take."""
        return 0

    @staticmethod
    def steps_before_learning(settings: Settings, num_envs: int) -> int:
        """Those that it collects after the random ones, before its first update."""
        return 0

    @staticmethod
    def widened_to(settings: Settings, width: int) -> dict[str, Any]:
        """The settings that make its hidden layers this wide, for `agent.widen_to_match`."""
        return {"hidden": [width] * len(settings["hidden"])} if "hidden" in settings else {}

    @torch.no_grad()
    def act(self, obs: np.ndarray) -> np.ndarray:
        """Actions that explore, in eval mode. Evaluation asks `policy` instead."""
        return self.act_on_device(torch.as_tensor(obs, device=self._where())).cpu().numpy()

    def _where(self) -> torch.device:
        return vars(self).get("device") or next(self.parameters()).device

    def act_on_device(self, obs: Tensor) -> Tensor:
        """`act`, from a tensor to a tensor. An agent defines one of the two, and a graph needs this one."""
        raise NotImplementedError(f"{type(self).__name__} has to define act or act_on_device")

    @abstractmethod
    def observe(self, transition: Transition) -> None: ...

    @abstractmethod
    def update(self) -> Metrics:
        """The learning that is due for one environment step, the extractor's included."""

    @abstractmethod
    def update_extractor(self) -> Metrics:
        """Hand the extractor one batch. Pretraining repeats this."""

    def follow_extractor(self) -> None:
        """After `extractor.pretrained` has been loaded, for an agent that keeps copies of its extractor."""

    def policy_to_evaluate(self) -> Policy:
        """What evaluation plays and what is saved. It has the structure of `policy`."""
        return self.policy

    def diagnose(self, play: Play) -> Metrics:
        """Metrics to log with an evaluation. `play(act)` yields whole episodes, for as long as asked."""
        return {}
