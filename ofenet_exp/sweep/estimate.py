"""What a plan will cost, from timing a few steps of its arms on this machine."""

import contextlib
import copy
import heapq
import json
import math
import operator
import time
from collections.abc import Callable
from dataclasses import dataclass

import psutil
import torch

from ofenet_exp.basics.errors import Diverged
from ofenet_exp.launchers.local import memory_for_one_run
from ofenet_exp.launchers.machine import Machine
from ofenet_exp.launchers.plan import Plan, PlannedRun
from ofenet_exp.runs.identity import arm_settings
from ofenet_exp.runs.row_store import SEGMENT_BYTES
from ofenet_exp.training.assemble import choose_device
from ofenet_exp.training.session import use_threads
from ofenet_exp.training.trainer import Trainer

_BUDGET_SECONDS = 4.0
_SAMPLE_SECONDS = 0.15
_METRICS_ROW_BYTES = 200
_UNLIMITED_EPISODE = 27_000  # steps, the longest that an Atari game lasts


@dataclass(frozen=True)
class Costs:
    """Seconds for one of each, and bytes."""

    random_step: float
    pretraining: float
    training_step: float
    evaluation_episode: float
    diagnosis_episodes: int
    weight_bytes: int


@dataclass(frozen=True)
class Estimate:
    workloads: int
    timed: int  # the others are taken to cost what the most similar timed one does
    on_gpu: bool
    seconds: list[float]  # of each run
    memory_bytes: int  # of the largest
    disk_bytes: int


class NoEstimate(Exception):
    """The message says why."""


def _seconds_each(work: Callable[[], object]) -> float:
    work()  # the first call pays for setting up
    work()  # and the second for recording what later ones replay
    began, count = time.perf_counter(), 0
    while count == 0 or time.perf_counter() - began < _SAMPLE_SECONDS:
        work()
        count += 1
    return (time.perf_counter() - began) / count


def _episode_steps(trainer: Trainer) -> float:
    """PettingZoo's tasks declare no time limit, so the episodes of the trial stand for theirs."""
    ended = sum(trainer.envs.state_dict()["numbers"]) if trainer.agent.several_agents else 0
    return trainer.time_limit or (trainer.counters.step / ended if ended else _UNLIMITED_EPISODE)


def _measure(planned: PlannedRun) -> Costs:
    config = copy.deepcopy(planned.config)
    use_threads(config["threads"])
    device = choose_device(config["device"]) if Machine.here().gpus else torch.device("cpu")
    num_envs = config["env"]["num_envs"]
    with contextlib.closing(Trainer(config, device, 10_000, warn=lambda text: None)) as trainer:
        random_step = _seconds_each(lambda: trainer.interact(learning=False)) / num_envs
        extractor = trainer.agent.extractor
        own_updates = extractor.pretrain_steps or extractor.updates_per_step
        pretraining = _seconds_each(trainer.update_extractor) if own_updates else 0.0
        # The extractor's share is known by now, and a whole rollout's worth of it would take long.
        extractor_share, extractor.updates_per_step = extractor.updates_per_step * pretraining, 0
        pieces = math.lcm(trainer.agent.steps_per_cycle, num_envs) // num_envs
        cycle = _seconds_each(lambda: [trainer.interact(learning=True) for _ in range(pieces)])
        training_step = cycle / (pieces * num_envs) + extractor_share
        obs = trainer.envs.obs[:1]
        trainer.current_policy()  # a policy with a memory takes longer once that holds something
        evaluation_step = random_step + _seconds_each(lambda: trainer.evaluated_policy.act(obs))
        weight_bytes = sum(parameter.nbytes for parameter in trainer.agent.parameters())
        evaluation = evaluation_step * _episode_steps(trainer), trainer.agent.diagnosis_episodes
        pretraining *= extractor.pretrain_steps
        return Costs(random_step, pretraining, training_step, *evaluation, weight_bytes)


def _workload(planned: PlannedRun) -> str:
    """Arms that differ only in rates and the like cost the same."""
    settings = arm_settings(planned.config)
    sizes = {k: v for k, v in settings.items() if not isinstance(v, float) and not k.startswith("train.")}
    return json.dumps([sizes, planned.config["threads"], planned.config["device"]], sort_keys=True)


def _kind(planned: PlannedRun) -> tuple[str | None, ...]:
    return tuple(map(planned.config["origin"]["choices"].get, ("agent", "extractor", "env")))


def _seconds(planned: PlannedRun, costs: Costs) -> float:
    train, step = planned.config["train"], planned.step
    steps, random_steps = train["steps"], train["random_steps"]
    pretrains = step <= random_steps <= steps
    episodes = train["eval_episodes"] + costs.diagnosis_episodes
    return (
        max(0, min(steps, random_steps) - step) * costs.random_step
        + pretrains * costs.pretraining
        + max(0, steps - max(step, random_steps)) * costs.training_step
        + max(1, -((step - steps) // train["eval_every"])) * episodes * costs.evaluation_episode
    )


def _disk_bytes(planned: PlannedRun, costs: Costs) -> int:
    train = planned.config["train"]
    parity = min(SEGMENT_BYTES, planned.checked.storage_bytes(min(train["steps"], train["checkpoint_every"])))
    checkpoints = 2 * (3 * costs.weight_bytes + parity)  # two are kept, with the optimisers' moments
    metrics = 2 * _METRICS_ROW_BYTES * train["steps"] // train["log_every"]
    return planned.checked.storage_bytes() + checkpoints + metrics


def wall_seconds(seconds: list[float], at_once: int) -> float:
    """Runs start in order, each when a place is free, so a long one at the end leaves the others idle."""
    free_at = [0.0] * at_once
    for length in seconds:
        heapq.heapreplace(free_at, free_at[0] + length)
    return max(free_at)


def estimate(plan: Plan) -> Estimate:
    room = memory_for_one_run(Machine.here())
    if any(planned.checked.working_bytes > room for planned in plan.pending):
        raise NoEstimate("a run's networks would not fit in this machine's memory.")
    workloads = [_workload(planned) for planned in plan.pending]
    examples = dict(zip(workloads, plan.pending, strict=True))
    # Agents and extractors differ most, so one of each pair is timed however long that takes.
    methods = {_kind(planned)[:2]: key for key, planned in examples.items()}.values()
    tasks = {_kind(planned): key for key, planned in examples.items()}.values()
    measured: dict[str, Costs] = {}
    began = time.monotonic()
    for key in dict.fromkeys([*methods, *tasks, *examples]):
        if key not in methods and time.monotonic() - began > _BUDGET_SECONDS:
            break
        try:
            measured[key] = _measure(examples[key])
        except Diverged:
            continue
        except Exception as error:
            raise NoEstimate(f"a trial of {examples[key].run.arm} raised {error!r}") from error
    if not measured:
        raise NoEstimate("every trial diverged in its first steps.")

    def costs_of(key: str, planned: PlannedRun) -> Costs:
        """An arm that was not timed takes its nearest timed relative."""
        nearest = max(
            measured, key=lambda other: list(map(operator.eq, _kind(planned), _kind(examples[other])))
        )
        return measured.get(key) or measured[nearest]

    costed = [(planned, costs_of(key, planned)) for key, planned in zip(workloads, plan.pending, strict=True)]
    seconds = [_seconds(*pair) for pair in costed]
    base = psutil.Process().memory_info().rss
    memory = max(base + planned.checked.storage_bytes() + 4 * costs.weight_bytes for planned, costs in costed)
    on_gpu = bool(Machine.here().gpus) and plan.shared["device"] != "cpu"
    disk = sum(_disk_bytes(*pair) for pair in costed)
    return Estimate(len(examples), len(measured), on_gpu, seconds, memory, disk)
