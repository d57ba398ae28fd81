"""What a reader must know before trusting the numbers, and how they were made."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterator

from ofenet_exp.report.inputs.trials import BROKEN, Trial, clean_label
from ofenet_exp.report.statistics.aggregate import Aggregate
from ofenet_exp.report.statistics.common_step import arm_ends
from ofenet_exp.report.statistics.comparison import Comparison
from ofenet_exp.report.statistics.estimates import FEW_SEEDS
from ofenet_exp.report.wording import listed, seeds_named
from ofenet_exp.runs.stored_code import differences


def find_caveats(comparison: Comparison, aggregate: Aggregate) -> list[str]:
    return [
        *_alike_spellings(comparison),
        *_early_steps(comparison),
        *_troubled_runs(comparison),
        *_missing_runs(comparison),
        *_gaps_in_aggregate(comparison, aggregate),
        *seed_warnings(comparison),
        *_unlike_runs(comparison),
    ]


def seed_warnings(comparison: Comparison) -> Iterator[str]:
    counts = {len(cell.counted) for cell in comparison.cells.values()}
    if 1 in counts:
        yield "A result from one seed has no interval, and could be luck."
    if counts.intersection(range(2, FEW_SEEDS)):
        yield (
            f"With fewer than {FEW_SEEDS} seeds an interval is too narrow to trust: "
            "so few runs often miss the bad outcomes."
        )


def scaling_rule(aggregate: Aggregate) -> str:
    if aggregate.normalisers:
        source = clean_label(aggregate.normalisers.name)
        return f"Scores are normalised as (return − low) / (high − low), from {source}."
    return (
        "No normalisers were given, so each task is min-max scaled: from the lowest to the highest "
        "evaluation of its counted runs, up to the compared step."
    )


def scaling_note(aggregate: Aggregate) -> str:
    scales = "; ".join(f"{env} {low:.6g} to {high:.6g}" for env, (low, high) in aggregate.scales.items())
    advice = (
        "" if aggregate.normalisers else " They change with the set of runs; --normalise holds them still."
    )
    return f"{scaling_rule(aggregate)} The ranges: {scales}.{advice}"


def _early_steps(comparison: Comparison) -> Iterator[str]:
    for env, step in comparison.steps.items():
        ends = arm_ends([trial for cell in comparison.column(env).values() for trial in cell.counted])
        if step is None or comparison.step_was_given or max(ends.values()) <= step:
            continue
        further = listed(f"{method} reaches {end:,}" for method, end in ends.items() if end > step)
        shortest = [method for method, end in ends.items() if end == step]
        cause = f"the last of {listed(shortest)}" if shortest else "the last that its arms share"
        yield f"{env} is compared at step {step:,}, {cause}, although {further}. Choose another with --step."


def _troubled_runs(comparison: Comparison) -> Iterator[str]:
    for (method, env), cell in comparison.cells.items():
        seeds = defaultdict(list)
        for trial in cell.trials:
            if trial in cell.left_out or trial.state != "finished":
                seeds[_trouble(trial, comparison.steps[env])].append(trial.seed)
        for trouble, names in seeds.items():
            yield f"{method} on {env}, {seeds_named(names)}: {trouble}"
        if cell.counted and any(trial.state in BROKEN for trial in cell.left_out):
            yield f"{method} on {env} is scored on its surviving runs only, which may flatter it."


def _trouble(trial: Trial, step: int | None) -> str:
    state = trial.state + (f" ({trial.reason.rstrip('.')})" if trial.reason else "")
    if step is None or not trial.returns:
        return f"{state}, with no evaluation. Left out."
    progress = f"last evaluated at step {trial.last_step:,}"
    if trial.target and trial.target > trial.last_step:
        progress += f" of {trial.target:,}"
    if step in trial.returns:
        return f"{state}, {progress}. Counted, with its score at step {step:,}."
    if trial.last_step > step:
        nearest = min(trial.returns, key=lambda each: (abs(each - step), each))
        return f"the evaluation at step {step:,} is missing; the nearest is at {nearest:,}. Left out."
    return f"{'short' if trial.state == 'finished' else state}, {progress}. Left out at step {step:,}."


def _missing_runs(comparison: Comparison) -> Iterator[str]:
    seeds = {key: [trial.seed for trial in cell.trials] for key, cell in comparison.cells.items()}
    for (method, env), own in seeds.items():
        if not own:
            yield f"{method} on {env}: missing, with no runs at all."
            continue
        peers = [theirs for key, theirs in seeds.items() if method == key[0] or env == key[1]]
        # Scores from elsewhere may number their seeds differently, which is no gap.
        fullest = max((theirs for theirs in peers if set(own) <= set(theirs)), key=len)
        if missing := [seed for seed in fullest if seed not in own]:
            yield f"{method} on {env}, {seeds_named(missing)}: missing, though run for other arms or tasks."


def _gaps_in_aggregate(comparison: Comparison, aggregate: Aggregate) -> Iterator[str]:
    if len(comparison.envs) < 2 or not aggregate.envs:
        return
    if envs := [env for env in comparison.envs if env not in aggregate.envs]:
        yield f"The scores across environments leave out {listed(envs)}, where not every arm has a score."
    if methods := [method for method in comparison.methods if method not in aggregate.methods]:
        yield f"The scores across environments leave out {listed(methods)}, for lack of a score on each."
    if uneven := [method for method, tasks in aggregate.tasks.items() if len(set(map(len, tasks))) > 1]:
        yield f"The IQM of {listed(uneven)} pools unequal numbers of seeds, so some tasks weigh more."


def _unlike_runs(comparison: Comparison) -> Iterator[str]:
    for (method, env), cell in comparison.cells.items():
        for note in dict.fromkeys(note for trial in cell.trials for note in trial.notes):
            seeds = [trial.seed for trial in cell.trials if note in trial.notes]
            yield f"{method} on {env}, {seeds_named(seeds)}: {note.rstrip('.')}."
    yield from differences({f"{t.method} on {t.env} seed {t.seed}": t.code for t in comparison.trials})
    commits = sorted({trial.commit for trial in comparison.trials if trial.commit})
    if len(commits) > 1:
        yield f"The runs come from {len(commits)} commits of the code. runs.csv gives each run's."
    for method in comparison.methods:
        trials = [trial for env in comparison.envs for trial in comparison.cells[method, env].trials[:1]]
        for key in sorted({key for trial in trials for key in trial.typed if not key.startswith("env.")}):
            values = {trial.env: trial.settings[key] for trial in trials if key in trial.settings}
            if len(set(values.values())) > 1:
                yield f"{method} has {key} = {listed(f'{value} on {env}' for env, value in values.items())}."


def _alike_spellings(comparison: Comparison) -> Iterator[str]:
    places: dict[str, dict[str, str]] = defaultdict(dict)
    for trial in comparison.trials:
        for name in (trial.method, trial.env):
            plain = unicodedata.normalize("NFKC", name).casefold().rstrip(".")
            places[plain].setdefault(name, trial.place(min(trial.returns, default=0)))
    for spellings in places.values():
        if len(spellings) > 1:
            names = listed(f"{name} ({place})" for name, place in spellings.items())
            yield f"{names} look like one name, but are kept apart. If they are one, spell them alike."
