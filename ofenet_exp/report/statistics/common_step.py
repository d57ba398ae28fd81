"""The step at which one environment's arms are compared."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.report.inputs.trials import BROKEN, NEAR, Trial


def common_step(trials: Sequence[Trial]) -> int | None:
    """The latest step at which every arm has an evaluation, there or near it, from at least half of its runs.

    Runs that broke or have barely begun have no say, or one of them would pull the whole comparison back
    to its start. The choice never looks at a return. None means that nothing has been evaluated.
    """
    evaluated = [trial for trial in trials if trial.returns]
    if not evaluated:
        return None
    sound = [trial for trial in evaluated if trial.state not in BROKEN] or evaluated
    finished = [trial for trial in sound if trial.state == "finished"]
    goal = min(arm_ends(finished).values()) if finished else max(trial.last_step for trial in sound)
    voters = [trial for trial in sound if trial.state == "finished" or 2 * trial.last_step >= goal]

    ends = arm_ends(voters)
    steps = np.unique(np.concatenate([trial.steps for trial in voters]))
    # Arms with unlike evaluation schedules may share only an early step, which says nothing.
    steps = steps[2 * steps >= min(ends.values())]
    # For each arm and step, how far the nearer half of its runs are from having an evaluation there.
    gaps = np.array(
        [
            np.sort([run.gaps_to(steps) for run in runs], axis=0)[(len(runs) - 1) // 2]
            for runs in _by_method(voters).values()
        ]
    )
    coverage = np.isfinite(gaps).sum(axis=0)
    if coverage.max() < min(2, len(ends)) and len(finished) == len(voters):
        examples = "; ".join(f"{method} ends at {end:,}" for method, end in list(ends.items())[:3])
        raise UsageError(
            f"The runs on {voters[0].env} share no evaluation step in the second half of training "
            f"({examples}). Put them on one grid with `ofenet import --every`, or choose a step with --step."
        )
    if not coverage.max():
        return max(ends.values())
    shared = coverage == coverage.max()
    return _closest_fit(steps[shared], gaps.max(axis=0, where=np.isfinite(gaps), initial=0)[shared])


def _closest_fit(steps: np.ndarray, gaps: np.ndarray) -> int:
    """Of the steps that are as good as the last: an exact one, or else a close and round one."""

    def merit(option: tuple[int, float]) -> tuple[float, int, int]:
        step, gap = option
        zeros = len(str(step)) - len(str(step).rstrip("0"))
        return (-max(gap, steps[-1] * NEAR / 10), zeros, step) if gap else (0, 0, step)

    late = steps[-1] - steps <= NEAR * steps[-1]
    return max(zip(map(int, steps[late]), gaps[late], strict=True), key=merit)[0]


def arm_ends(trials: Sequence[Trial]) -> dict[str, int]:
    """For each arm, the step that at least half of its runs reached."""
    arms = _by_method(trials).items()
    return {method: statistics.median_high(run.last_step for run in runs) for method, runs in arms}


def _by_method(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    arms = defaultdict(list)
    for trial in trials:
        arms[trial.method].append(trial)
    return arms
