"""The step at which one environment's arms are compared."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence

from ofenet_exp.errors import UsageError
from ofenet_exp.report.inputs.trials import BROKEN, Trial


def common_step(trials: Sequence[Trial]) -> int | None:
    """The latest step at which every arm has an evaluation from at least half of its runs.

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

    arms = _by_method(voters)
    ends = arm_ends(voters)
    coverage: Counter[int] = Counter()
    for runs in arms.values():
        counts = Counter(step for run in runs for step in run.returns)
        # Arms with unlike evaluation schedules may share only an early step, which says nothing.
        late = (step for step in counts if 2 * step >= min(ends.values()))
        coverage.update(step for step in late if 2 * counts[step] >= len(runs))
    if max(coverage.values(), default=0) < min(2, len(arms)) and len(finished) == len(voters):
        examples = "; ".join(f"{method} ends at {end:,}" for method, end in list(ends.items())[:3])
        raise UsageError(
            f"The runs on {voters[0].env} share no evaluation step in the second half of training "
            f"({examples}). Round the steps to a common grid, or choose one with --step."
        )
    return max(coverage, key=lambda step: (coverage[step], step), default=max(ends.values()))


def arm_ends(trials: Sequence[Trial]) -> dict[str, int]:
    """For each arm, the step that at least half of its runs reached."""
    arms = _by_method(trials).items()
    return {method: statistics.median_high(run.last_step for run in runs) for method, runs in arms}


def _by_method(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    arms = defaultdict(list)
    for trial in trials:
        arms[trial.method].append(trial)
    return arms
