"""The tasks that the field normalises in one agreed way, and the returns that count as 0 and 1 on them."""

import functools
import json
import re
from collections.abc import Mapping
from typing import NamedTuple

Scale = tuple[float, float]  # the returns that count as 0 and as 1

MUJOCO_VERSION = "v4"
MUJOCO_SOURCE = "Fujimoto et al., 2025"  # "Towards General-Purpose Model-Free Reinforcement Learning"
# The returns of a random policy and of TD3.
_MUJOCO = {
    "Ant": (-70.288, 3942.0),
    "HalfCheetah": (-289.415, 10574.0),
    "Hopper": (18.791, 3226.0),
    "Humanoid": (120.423, 5165.0),
    "Walker2d": (2.791, 3946.0),
}
CONTROL_SOURCE = "Tassa et al., 2018"  # "DeepMind Control Suite"
# An episode has 1,000 steps, each with a reward from 0 to 1. That does not hold for the domain lqr.
_CONTROL = {
    "acrobot": "swingup swingup_sparse",
    "ball_in_cup": "catch",
    "cartpole": "balance balance_sparse swingup swingup_sparse two_poles three_poles",
    "cheetah": "run",
    "dog": "stand walk trot run fetch",
    "finger": "spin turn_easy turn_hard",
    "fish": "upright swim",
    "hopper": "stand hop",
    "humanoid": "stand walk run run_pure_state",
    "humanoid_CMU": "stand walk run",
    "manipulator": "bring_ball bring_peg insert_ball insert_peg",
    "pendulum": "swingup",
    "point_mass": "easy hard",
    "quadruped": "walk run escape fetch",
    "reacher": "easy hard",
    "stacker": "stack_2 stack_4",
    "swimmer": "swimmer6 swimmer15",
    "walker": "stand walk run",
}
# Arguments and wrappers with such a name change what the agent sees, and not what it earns.
_OF_THE_VIEW = re.compile(r"observation|render|pixel|frame_?stack|camera", re.IGNORECASE)
# The usual time limit, and the contact cost that v4 lacks.
_USUAL = {"max_episode_steps": ("1000",), "contact_cost_weight": ("0", "0.0")}


class Benchmark(NamedTuple):
    id: str
    scale: Scale
    mujoco_version: str | None = None  # None in DeepMind Control


def _letters(name: str) -> str:
    return re.sub(r"[-_/ ]", "", name.casefold())


@functools.cache
def _by_spelling() -> dict[str, Benchmark]:
    known = {
        _letters(f"{name}-{version}"): Benchmark(f"{name}-{version}", scale, version)
        for name, scale in _MUJOCO.items()
        for version in ("v2", "v3", "v4", "v5")
    }
    for domain, tasks in _CONTROL.items():
        for task in tasks.split():
            benchmark = Benchmark(f"dm_control/{domain}-{task}-v0", (0.0, 1000.0))
            for package in ("", "dm_control", "dmc", "dm"):
                known |= {_letters(package + domain + task + version): benchmark for version in ("", "v0")}
    return known


@functools.cache
def benchmark_named(name: str) -> Benchmark | None:
    """Letter case and separators do not matter. A MuJoCo task needs its version."""
    return _by_spelling().get(_letters(name))


def benchmark_of_run(env_id: str, task_settings: Mapping[str, str]) -> Benchmark | None:
    """None too where the settings may have changed the task's returns."""
    if not (benchmark := benchmark_named(env_id)):
        return None
    for key, value in task_settings.items():
        name = key.split(".", 2)[-1]
        is_argument = key.startswith(("env.kwargs.", "env.eval_kwargs."))
        if is_argument and not (_OF_THE_VIEW.search(name) or value in _USUAL.get(name, ())):
            return None
    wrappers = json.loads(task_settings.get("env.wrappers", "[]"))
    names = (str(each.get("_target_") if isinstance(each, dict) else each) for each in wrappers)
    return benchmark if all(_OF_THE_VIEW.search(name.rpartition(".")[2]) for name in names) else None
