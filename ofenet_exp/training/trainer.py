"""The one training loop. Each call of `advance` does one small piece, and any gap is a place to stop."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ofenet_exp.agents.off_policy import OffPolicy
from ofenet_exp.backends.choice import FELL_BACK, build_agent
from ofenet_exp.backends.cpu.account import Account
from ofenet_exp.backends.cuda.gpu import set_arithmetic
from ofenet_exp.basics.errors import Diverged, UsageError
from ofenet_exp.envs.episodes import Episode, Stream, derive_seed
from ofenet_exp.interfaces import Metrics, Transition
from ofenet_exp.interfaces.modes import in_mode
from ofenet_exp.nets.generators import GlobalGenerators
from ofenet_exp.runs.folder import Config
from ofenet_exp.runs.metrics import ZERO_IF_ABSENT
from ofenet_exp.training.assemble import blueprint_of, networks_of, part_of
from ofenet_exp.training.attributes.state import PlainState
from ofenet_exp.training.environments import Environments
from ofenet_exp.training.evaluation import Evaluator, scores
from ofenet_exp.training.experience import backend_for, give_experience, pretraining
from ofenet_exp.training.feature_health import FeatureProbe
from ofenet_exp.training.own_agent import checked_actions
from ofenet_exp.training.pretrained import load_pretrained
from ofenet_exp.training.reset_rows import ResetRows
from ofenet_exp.training.resets import reset_networks
from ofenet_exp.training.saved_policy import SavedPolicy, policy_of
from ofenet_exp.training.state import agent_state, load_agent_state

_PRETRAIN_WINDOW = 100
Row = dict[str, float]


@dataclass
class Counters:
    step: int = 0
    pretrain_updates: int = 0
    pretrain_losses: list[float] = field(default_factory=list)  # the last few
    logged_at: int = 0
    evaluated_at: int = 0
    totals: dict[str, list[float]] = field(default_factory=dict)  # sum and count since `logged_at`
    sparse_metrics: list[str] = field(default_factory=list)  # once logged, each evaluation has them


def crossed(every: int, before: int, now: int) -> bool:
    return now // every > before // every


def finite_values(metrics: Metrics) -> Row:
    values = {name: v.item() if isinstance(v, torch.Tensor) else float(v) for name, v in metrics.items()}
    for name, value in values.items():
        if not math.isfinite(value):
            raise Diverged(name)
    return values


class Trainer:
    def __init__(
        self,
        config: Config,
        device: torch.device,
        max_transitions: int,
        warn: Callable[[str], None],
        on_evaluation_step: Callable[[], None] = lambda: None,
    ) -> None:
        if device.type == "cuda":
            set_arithmetic(config["deterministic"], config["tf32"])
        self._config, self._train, self._seed = config, config["train"], config["seed"]
        self.num_envs, self._warn = config["env"]["num_envs"], warn
        self.counters, self._device = Counters(), device
        # A graph's step ends by choosing the next actions. These are they, and their observations.
        self._chosen: dict[str, np.ndarray] | None = None
        self._generators = GlobalGenerators(device)
        self._generators.seed(derive_seed(self._seed, Stream.NETWORKS))
        self._random_actions = np.random.default_rng(derive_seed(self._seed, Stream.RANDOM_ACTIONS))

        extractor, extractor_settings = part_of(config["extractor"])
        images = extractor.frames_read(extractor_settings), extractor.channel_order(extractor_settings)
        self._environments = Environments(
            config["env"], *images, self._seed, self._train["eval_episodes"], warn, on_evaluation_step
        )
        self.envs, self._codec = self._environments.training, self._environments.codec
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            blueprint = self._blueprint = blueprint_of(config, self._codec.spaces, device, max_transitions)
            backend = backend_for(config, device, warn)
            self.agent, self._backend, self._graphs = build_agent(blueprint, backend, warn)
            give_experience(self.agent, config, self._environments.first_instance, self._codec)
            # Its warm-up only fills the buffer, which the policy's own steps do best.
            self._warms_up_by_policy = bool(networks_of(config)) and isinstance(self.agent, OffPolicy)
            self._own_agent = not blueprint.agent.is_built_in
            self._plain = PlainState(self.agent)
            self._reset_rows = (
                ResetRows(self.agent, self._codec, self.num_envs) if self.envs.resets_late else None
            )
            self.evaluated_policy = policy_of(self.agent.policy, config, self._codec)
            on_failure.pop_all()

    def load_pretrained_extractor(self) -> None:
        if source := self._config["extractor"].get("pretrained"):
            load_pretrained(self.agent.extractor, Path(source["path"]), source["digest"])
            self.agent.follow_extractor()

    @property
    def backend(self) -> str:
        return FELL_BACK if self._graphs and self._graphs.failed else self._backend

    @property
    def parts(self) -> dict[str, list[str]] | None:
        return self._account.now() if self._backend == "tuned" else None

    @functools.cached_property
    def _account(self) -> Account:
        return Account(self.agent)

    @property
    def time_limit(self) -> int | None:
        return self._environments.evaluator.time_limit

    @property
    def phase(self) -> str:
        """What the next `advance` will do."""
        counters, train = self.counters, self._train
        warm = counters.step >= train["random_steps"]
        if warm and counters.pretrain_updates < self.agent.extractor.pretrain_steps:
            return "pretraining"
        if crossed(train["eval_every"], counters.evaluated_at, counters.step):
            return "evaluating"
        if counters.step >= train["steps"]:
            return "done"
        return "training" if warm else "warm-up"

    def advance(self) -> list[Row]:
        """The rows of metrics that this piece of work gave."""
        match self.phase:
            case "pretraining":
                return self.pretrain()
            case "evaluating":
                return self.evaluate()
            case phase:
                return self.interact(learning=phase == "training")

    def interact(self, learning: bool) -> list[Row]:
        counters, every = self.counters, self.agent.steps_between_resets
        has_learned = counters.step - self.num_envs >= self._train["random_steps"]
        actions = self._actions(learning)
        # Within the next step, so that no evaluation scores networks that are new.
        if every and has_learned and crossed(every, counters.step - self.num_envs, counters.step):
            reset_networks(self.agent, self._blueprint)
        counters.step += self.num_envs
        returns = self._step_and_learn(actions, learning)
        while self._reset_rows and not self._reset_rows.count_a_step():
            returns += self._step_and_learn(self._actions(learning), learning)
        rows = [{"train/return": total_reward} for total_reward in returns]
        if crossed(self._train["log_every"], counters.logged_at, counters.step):
            rows += self._mean_losses()
        return rows

    def _step_and_learn(self, actions: np.ndarray, learning: bool) -> list[float]:
        """Gives the returns of the episodes that ended."""
        transition, returns = self.envs.step(actions)
        for metrics in filter(None, self._updates(transition, learning)):
            for name, value in finite_values(metrics).items():
                total, count = self.counters.totals.get(name, (0.0, 0))
                self.counters.totals[name] = [total + value, count + 1]
        return returns

    def _actions(self, learning: bool) -> np.ndarray:
        obs, chosen, self._chosen = self.envs.obs, self._chosen, None
        if not (learning or self._warms_up_by_policy):
            return np.array([self._codec.random_action(self._random_actions, each) for each in obs])
        # An episode that could not be replayed has begun anew since.
        actions = np.asarray(chosen["actions"]) if chosen and np.array_equal(chosen["obs"], obs) else None
        if self._own_agent:
            act = functools.partial(checked_actions, self.agent, obs, self._codec, self._warn, actions)
            return self._reset_rows.watching(act) if self._reset_rows else act()
        return self.agent.act(obs) if actions is None else actions

    def _updates(self, transition: Transition, learning: bool) -> Iterable[Metrics]:
        if reset_rows := self._reset_rows:
            if (whole := reset_rows.regroup(transition, self.envs.is_real)) is None:
                return [self.agent.update()] if learning and reset_rows.learns_without_observing else []
            transition = whole
        if learning and self._graphs and (result := self._graphs.step(transition, obs := self.envs.obs)):
            self._chosen = {"obs": obs, "actions": np.asarray(result.actions)}
            return result.updates
        self.agent.observe(transition)
        return (self.agent.update() for _ in range(self.num_envs if learning else 0))

    def _mean_losses(self) -> list[Row]:
        means = {name: total / count for name, (total, count) in self.counters.totals.items()}
        self.counters.totals, self.counters.logged_at = {}, self.counters.step
        return [means] if means else []

    def update_extractor(self) -> Metrics:
        with pretraining(self.agent, self.counters.step):
            replayed = self._graphs and self._graphs.pretrain()
            return replayed.updates[0] if replayed else self.agent.update_extractor() or {}

    def pretrain(self) -> list[Row]:
        counters = self.counters
        if "loss/aux" not in (metrics := self.update_extractor()):
            raise UsageError(
                'the extractor has pretrain_steps, so its update has to return {"loss/aux": loss}'
            )
        loss = finite_values({"pretrain/loss": metrics["loss/aux"]})["pretrain/loss"]
        counters.pretrain_updates += 1
        recent = counters.pretrain_losses = [*counters.pretrain_losses[1 - _PRETRAIN_WINDOW :], loss]
        done = counters.pretrain_updates
        if done % _PRETRAIN_WINDOW and done < self.agent.extractor.pretrain_steps:
            return []
        return [{"pretrain/update": done, "pretrain/loss": math.fsum(recent) / len(recent)}]

    def current_policy(self) -> SavedPolicy:
        self.evaluated_policy.follow(self.agent.policy_to_evaluate())
        return self.evaluated_policy

    def evaluate(self) -> list[Row]:
        """Changes nothing until it is complete, so it can be abandoned."""
        self.check_weights()
        policy = self.current_policy()
        mode = in_mode(self.agent, training=False) if self._own_agent else contextlib.nullcontext()
        try:
            with self._environments.evaluating() as evaluator:
                episodes, probe = self._play(evaluator, policy)
                if evaluator.finds_variety(episodes, policy.act, policy.reset):
                    episodes, probe = self._play(evaluator, policy)
                    policy.description["shares_instance"] = True
                self._audit(evaluator, episodes, policy)
                row = scores(episodes, self.counters.sparse_metrics)
                with mode, self._generators.borrowed(derive_seed(self._seed, Stream.DIAGNOSIS)):
                    diagnosis = self.agent.diagnose(evaluator.episodes)
                    row |= probe.measure(self._warn)
        except Diverged as error:
            raise Diverged(f"{error} in evaluation") from None
        row = finite_values({**row, **diagnosis})
        self.counters.sparse_metrics = [name for name in ZERO_IF_ABSENT if name in row]
        if row.get("eval/cut_episodes"):
            self._warn(evaluator.cut_note)
        self.counters.evaluated_at = self.counters.step
        return [*self._mean_losses(), row]

    def _play(self, evaluator: Evaluator, policy: SavedPolicy) -> tuple[list[Episode], FeatureProbe]:
        probe = FeatureProbe(policy, self._train["eval_every"])
        return list(evaluator.played(probe.act, self._train["eval_episodes"], policy.reset)), probe

    def _audit(self, evaluator: Evaluator, episodes: list[Episode], policy: SavedPolicy) -> None:
        """A fault that the first evaluation shows stops the run. Later, there is too much to lose."""
        is_first = not self.counters.evaluated_at
        if (clock := evaluator.own_clock(episodes)) and is_first:
            raise UsageError(clock)
        if note := clock or (is_first and evaluator.unrepeatable(episodes[0], policy.act, policy.reset)):
            self._warn(note)

    def check_weights(self) -> None:
        """The last update can spoil the weights while its loss was still finite."""
        for name, value in self.agent.state_dict().items():
            if isinstance(value, torch.Tensor) and not value.isfinite().all():
                raise Diverged(f"weights ({name})")

    def state_dict(self) -> dict[str, Any]:
        return {
            "counters": asdict(self.counters),
            "agent": agent_state(self.agent),
            "plain": self._plain.changes(),
            "envs": self.envs.state_dict(),
            "random_actions": self._random_actions.bit_generator.state,
            "generators": self._generators.state_dict(),
            **({"reset_rows": self._reset_rows.state_dict()} if self._reset_rows else {}),
            **({"chosen": self._chosen} if self._chosen else {}),
        }

    def has_seed_of(self, state: Mapping[str, Any]) -> bool:
        """A generator's increment is set by its seed, and never changes."""
        return (
            state["random_actions"]["state"]["inc"]
            == self._random_actions.bit_generator.state["state"]["inc"]
        )

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.counters, self._chosen = Counters(**state["counters"]), state.get("chosen")
        load_agent_state(self.agent, state["agent"])
        self._plain.apply(state.get("plain"), self._device)
        if self._reset_rows:
            self._reset_rows.load_state_dict(state["reset_rows"])
        if not self.envs.replay(state["envs"]):
            self._warn(
                f"The environment could not be replayed to step {self.counters.step}, so a new episode began "
                "there: this resume is not exact."
            )
        self._random_actions.bit_generator.state = state["random_actions"]
        self._generators.load_state_dict(state["generators"])

    def close(self) -> None:
        self._environments.close()
