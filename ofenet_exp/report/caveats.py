"""What a reader must know before trusting the numbers, and how they were made."""

from collections import defaultdict
from collections.abc import Iterator

from ofenet_exp.basics.text import counted
from ofenet_exp.report.inputs.spellings import alike_spellings
from ofenet_exp.report.inputs.trials import BROKEN, RETURN, Trial
from ofenet_exp.report.statistics.aggregate import Aggregate
from ofenet_exp.report.statistics.common_step import arm_ends
from ofenet_exp.report.statistics.comparison import Comparison
from ofenet_exp.report.statistics.estimates import FEW_SEEDS
from ofenet_exp.report.wording import listed, seeds_named
from ofenet_exp.runs.code_versions import differences

_ALIKE = 1.25  # the ratio of two grids that score much the same


def find_caveats(comparison: Comparison, aggregate: Aggregate) -> list[str]:
    return [
        *alike_spellings(comparison.trials, comparison.references),
        *training_warnings(comparison),
        *_near_steps(comparison),
        *_unlike_grids(comparison),
        *_published_elsewhere(comparison),
        *_early_steps(comparison),
        *_troubled_runs(comparison),
        *_missing_runs(comparison),
        *_gaps_in_aggregate(comparison, aggregate),
        *seed_warnings(comparison),
        *_unlike_runs(comparison),
        *_unlike_machines(comparison),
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


def training_warnings(comparison: Comparison) -> Iterator[str]:
    for method in comparison.methods:
        if envs := [env for env in comparison.envs if comparison.is_training(method, env)]:
            yield (
                f"{method} on {listed(envs)} has training returns in place of evaluations. They include "
                "exploration, so they tend to be lower."
            )


def _unlike_grids(comparison: Comparison) -> Iterator[str]:
    """A score from several evaluations depends on where they were made."""
    score = comparison.score
    for env, step in () if score.is_last else comparison.steps.items():
        runs = (trial.steps_until(step) for cell in comparison.column(env).values() for trial in cell.counted)
        sizes = [len(each) if score.is_area else int(each[-1] - each[-score.evaluations]) for each in runs]
        if not sizes or max(sizes) <= _ALIKE * min(sizes):
            continue
        if score.is_area:
            effect = (
                f"areas come from {min(sizes):,} to {max(sizes):,} evaluations. Fewer flatter a rising curve"
            )
        else:
            effect = f"last {score.evaluations} evaluations span from {min(sizes):,} to {max(sizes):,} steps"
        yield f"On {env}, the runs' {effect}. Evaluate all arms equally often, or use --score last."


def _near_steps(comparison: Comparison) -> Iterator[str]:
    for (method, env), cell in comparison.cells.items():
        step = comparison.steps[env] or 0
        own = sorted({trial.step_for(step) or 0 for trial in cell.counted})
        if own in ([], [step]):
            continue
        furthest = counted(max(abs(each - step) for each in own), "step")
        if len(own) == 1:
            where = f"step {own[0]:,}, {furthest} {'before' if own[0] < step else 'after'}"
        else:
            where = f"steps {own[0]:,} to {own[-1]:,}, up to {furthest} from"
        yield f"{method} on {env} is scored at {where} the compared step, {step:,}."


def _published_elsewhere(comparison: Comparison) -> Iterator[str]:
    for env in comparison.envs:
        for label, each in comparison.published(env).items():
            if not comparison.is_at_step(env, each.step):
                yield f"{label} on {env} is of step {each.step:,}, which is not the compared step."
    if envs := dict.fromkeys(each.env for each in comparison.references if each.env not in comparison.steps):
        yield f"The published means on {listed(envs)} are not shown, since no run is on a task of that name."


def _early_steps(comparison: Comparison) -> Iterator[str]:
    for env, step in comparison.steps.items():
        runs = [trial for cell in comparison.column(env).values() for trial in cell.counted]
        if step is None or comparison.step_was_given:
            continue
        ends, scored = arm_ends(runs), {(trial.method, trial.step_for(step)) for trial in runs}
        shortest = [method for method, end in ends.items() if (method, end) in scored or end <= step]
        if longer := [f"{method} reaches {end:,}" for method, end in ends.items() if method not in shortest]:
            cause = f"the last of {listed(shortest)}" if shortest else "the last that its arms share"
            yield (
                f"{env} is compared at step {step:,}, {cause}, although {listed(longer)}. "
                "Choose another with --step."
            )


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
        return f"{state}, with no {'evaluation' if trial.logged_as == RETURN else trial.logged_as}. Left out."
    progress = f"last evaluated at step {trial.last_step:,}"
    if trial.target and trial.target > trial.last_step:
        progress += f" of {trial.target:,}"
    if trial.step_for(step) is not None:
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


def _unlike_runs(comparison: Comparison) -> Iterator[str]:
    for (method, env), cell in comparison.cells.items():
        files = dict.fromkeys(trial.source for trial in cell.trials if not trial.folder)
        if files and any(trial.folder for trial in cell.trials):
            yield (
                f"{method} on {env} pools runs with seeds from {listed(files)}. If those are someone else's, "
                "give them another method."
            )
        for note in dict.fromkeys(note for trial in cell.trials for note in trial.notes):
            seeds = [trial.seed for trial in cell.trials if note in trial.notes]
            yield f"{method} on {env}, {seeds_named(seeds)}: {note.rstrip('.')}."
    yield from differences(
        {f"{t.method} on {t.env} seed {t.seed}": t.code for t in comparison.trials if t.code}
    )
    commits = sorted({trial.commit for trial in comparison.trials if trial.commit})
    if len(commits) > 1:
        yield f"The runs come from {len(commits)} commits of the code. runs.csv gives each run's."
    for method in comparison.methods:
        trials = [trial for env in comparison.envs for trial in comparison.cells[method, env].trials[:1]]
        for key in sorted({key for trial in trials for key in trial.typed if not key.startswith("env.")}):
            values = {trial.env: trial.settings[key] for trial in trials if key in trial.settings}
            if len(set(values.values())) > 1:
                yield f"{method} has {key} = {listed(f'{value} on {env}' for env, value in values.items())}."


def _unlike_machines(comparison: Comparison) -> Iterator[str]:
    methods: dict[str, dict[str, None]] = defaultdict(dict)
    for trial in comparison.trials:
        if trial.machine:
            methods[trial.machine][trial.method] = None
    if len(methods) > 1:
        where = "; ".join(f"{listed(names)} on {machine}" for machine, names in methods.items())
        yield f"Wall times come from different hardware or backends, so they do not compare: {where}."
