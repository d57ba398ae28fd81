"""The one training loop. Each call of `advance` does one small piece, and any gap is a place to stop."""

import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ofenet_exp.backends.choice import build_agent
from ofenet_exp.envs.build import make_env
from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.episodes import Stream, TrainingEnvs, derive_seed
from ofenet_exp.errors import Diverged
from ofenet_exp.interfaces import Metrics
from ofenet_exp.runs.folder import Config
from ofenet_exp.training.assemble import blueprint_of, part_of
from ofenet_exp.training.evaluation import Evaluator
from ofenet_exp.training.policy_file import SavedPolicy
from ofenet_exp.training.pretrained import load_pretrained
from ofenet_exp.training.state import GlobalGenerators, agent_state, load_agent_state
from ofenet_exp.training.stored_names import stored_name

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
        self._config, self._train, self._seed = config, config["train"], config["seed"]
        env_id, kwargs, self.num_envs = (config["env"][key] for key in ("id", "kwargs", "num_envs"))
        self.counters = Counters()
        self._generators = GlobalGenerators(device)
        self._generators.seed(derive_seed(self._seed, Stream.NETWORKS))
        self._random_actions = np.random.default_rng(derive_seed(self._seed, Stream.RANDOM_ACTIONS))

        evaluation_env = make_env(env_id, kwargs)
        extractor, extractor_settings = part_of(config["extractor"])
        frames = extractor.frames_read(extractor_settings)
        self._codec = Codec.of(evaluation_env.observation_space, evaluation_env.action_space, frames)
        self._evaluator = Evaluator(evaluation_env, self._codec, self._seed, on_evaluation_step)
        envs = [make_env(env_id, kwargs) for _ in range(self.num_envs)]
        self.envs = TrainingEnvs(envs, self._codec, self._seed)
        blueprint = blueprint_of(config, self._codec.spaces, device, max_transitions)
        self.agent, self.backend = build_agent(blueprint, config["backend"], warn)

        policy = type(self.agent.policy)
        description = {
            "env": {"id": env_id, "kwargs": kwargs},
            "seed": self._seed,
            "eval_episodes": self._train["eval_episodes"],
            "spaces": self._codec.description,
            "extractor": {"class": stored_name(extractor), "arguments": extractor_settings},
            "policy": {"class": stored_name(policy), "arguments": self.agent.policy.arguments},
        }
        self.evaluated_policy = SavedPolicy(description, allow=(policy, extractor))

    def load_pretrained_extractor(self) -> None:
        if source := self._config["extractor"].get("pretrained"):
            load_pretrained(self.agent.extractor, Path(source["path"]), source["digest"])

    @property
    def episode_limit(self) -> int:
        return self._evaluator.step_cap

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
        counters = self.counters
        if learning:
            actions = self.agent.act(self.envs.obs)
        else:
            generator = self._random_actions
            actions = np.array([self._codec.random_action(generator) for _ in range(self.num_envs)])
        counters.step += self.num_envs
        transition, returns = self.envs.step(actions)
        self.agent.observe(transition)
        for _ in range(self.num_envs if learning else 0):
            for name, value in finite_values(self.agent.update()).items():
                total, count = counters.totals.get(name, (0.0, 0))
                counters.totals[name] = [total + value, count + 1]
        rows = [{"train/return": total_reward} for total_reward in returns]
        if crossed(self._train["log_every"], counters.logged_at, counters.step):
            rows += self._mean_losses()
        return rows

    def _mean_losses(self) -> list[Row]:
        means = {name: total / count for name, (total, count) in self.counters.totals.items()}
        self.counters.totals, self.counters.logged_at = {}, self.counters.step
        return [means] if means else []

    def pretrain(self) -> list[Row]:
        counters = self.counters
        loss = finite_values({"pretrain/loss": self.agent.update_extractor()["loss/aux"]})["pretrain/loss"]
        counters.pretrain_updates += 1
        recent = counters.pretrain_losses = [*counters.pretrain_losses[1 - _PRETRAIN_WINDOW :], loss]
        done = counters.pretrain_updates
        if done % _PRETRAIN_WINDOW and done < self.agent.extractor.pretrain_steps:
            return []
        return [{"pretrain/update": done, "pretrain/loss": math.fsum(recent) / len(recent)}]

    def evaluate(self) -> list[Row]:
        """Changes nothing until it is complete, so it can be abandoned."""
        self.check_weights()
        policy = self.evaluated_policy
        policy.network.load_state_dict(self.agent.policy.state_dict())
        try:
            returns = list(self._evaluator.returns(policy.act, self._train["eval_episodes"]))
            with self._generators.borrowed(derive_seed(self._seed, Stream.DIAGNOSIS)):
                diagnosis = self.agent.diagnose(self._evaluator.episodes)
        except Diverged as error:
            raise Diverged(f"{error} in evaluation") from None
        scores = {"eval/return": float(np.mean(returns)), "eval/return_std": float(np.std(returns))}
        row = finite_values({**scores, **diagnosis})
        self.counters.evaluated_at = self.counters.step
        return [*self._mean_losses(), row]

    def check_weights(self) -> None:
        """The last update can spoil the weights while its loss was still finite."""
        for name, value in self.agent.state_dict().items():
            if isinstance(value, torch.Tensor) and not value.isfinite().all():
                raise Diverged(f"weights ({name})")

    def state_dict(self) -> dict[str, Any]:
        return {
            "counters": asdict(self.counters),
            "agent": agent_state(self.agent),
            "envs": self.envs.state_dict(),
            "random_actions": self._random_actions.bit_generator.state,
            "generators": self._generators.state_dict(),
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.counters = Counters(**state["counters"])
        load_agent_state(self.agent, state["agent"])
        self.envs.load_state_dict(state["envs"])
        self._random_actions.bit_generator.state = state["random_actions"]
        self._generators.load_state_dict(state["generators"])

    def close(self) -> None:
        self.envs.close()
        self._evaluator.env.close()
