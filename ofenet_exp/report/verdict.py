"""The answer: which arm is ahead, by how much, and whether the seeds can support that."""

from dataclasses import dataclass, field
from typing import Literal

from ofenet_exp.basics.text import counted
from ofenet_exp.report.inputs.metric import Metric
from ofenet_exp.report.inputs.trials import BROKEN, UNFINISHED
from ofenet_exp.report.statistics.aggregate import Aggregate
from ofenet_exp.report.statistics.comparison import Comparison
from ofenet_exp.report.statistics.estimates import (
    FEW_SEEDS,
    LEVEL,
    MOST_SEEDS,
    POWER,
    Estimate,
    seeds_to_settle,
    welch_difference,
)
from ofenet_exp.report.wording import SCORE_DECIMALS, at_steps, listed, number, return_decimals

Strength = Literal["supported", "tentative", "unsupported"]


@dataclass(frozen=True)
class Verdict:
    headline: str
    strength: Strength
    support: str
    details: list[str] = field(default_factory=list)

    @property
    def sentences(self) -> list[str]:
        return [self.headline, self.support, *self.details]


class _Contest:
    """Arms meet on mean return where they share one environment, and on IQM where they share more."""

    def __init__(self, comparison: Comparison, aggregate: Aggregate) -> None:
        envs, self._bootstraps = aggregate.envs, aggregate.bootstraps
        self._cells = comparison.column(envs[0]) if len(envs) == 1 else None
        metric = comparison.metric
        self.measure = f"mean {metric.noun}" if self._cells else "normalised IQM"
        self.sign = metric.sign if self._cells else 1  # normalised scores already have the best at 1
        self.decimals = return_decimals(comparison, envs[0]) if self._cells else SCORE_DECIMALS
        place = f"On {envs[0]}" if self._cells else f"Across {len(envs)} environments"
        same_step = len({comparison.steps[env] for env in envs}) == 1
        when = at_steps(comparison, envs) if same_step else "at the compared step of each"
        self.setting = f"{place} {when}"
        if not (score := comparison.score).is_last:
            by = "area under the curve" if score.is_area else f"the last {score.evaluations} evaluations"
            self.setting += f", scored by {by}"
        self._seeds = {method: min(map(len, tasks)) for method, tasks in aggregate.tasks.items()}

    def score(self, method: str) -> float:
        if self._cells:
            return float(self._cells[method].scores.mean())
        return self._bootstraps[method].estimate("iqm").value

    def gap(self, method: str, other: str, level: float = LEVEL) -> Estimate:
        if self._cells:
            ours, theirs = (self.sign * self._cells[each].scores for each in (method, other))
            return welch_difference(ours, theirs, level)
        return self._bootstraps[method].iqm_minus(self._bootstraps[other], level)

    def _seed_variance(self, method: str) -> float:
        if self._cells:
            return float(self._cells[method].scores.var(ddof=1))
        return self._bootstraps[method].seed_variance()

    def seeds_needed(self, method: str, other: str, level: float) -> str:
        """A sentence on the seeds that would support a lead of this size; none if the arms have them."""
        if (fewest := min(self._seeds[method], self._seeds[other])) < 2:
            return f" Run at least {FEW_SEEDS} seeds of each."
        gap = self.gap(method, other, level)
        if gap.is_positive and fewest >= FEW_SEEDS:
            return ""
        needed = seeds_to_settle(gap.value, self._seed_variance(method), self._seed_variance(other), level)
        if needed is None:
            return f" A gap of that size would need over {MOST_SEEDS:,} seeds of each, so take them as level."
        needed = max(needed if needed < 100 else round(needed, -1), fewest + 1)
        return (
            f" About {needed:,} seeds of each{'' if self._cells else ', on every environment,'} would settle "
            f"a gap of that size, {POWER:.0%} of the time."
        )

    def amount(self, gap: Estimate, unit: str = "") -> str:
        text = number(gap.value, self.decimals) + unit
        if gap.low is None or gap.high is None:
            return text
        return f"{text} (95% interval {number(gap.low, self.decimals)} to {number(gap.high, self.decimals)})"


def judge(comparison: Comparison, aggregate: Aggregate, baseline: str) -> Verdict:
    if not aggregate.methods:
        return Verdict("No run has been evaluated.", "unsupported", "There is nothing to compare yet.")
    contest = _Contest(comparison, aggregate)
    leader, *rest = sorted(aggregate.methods, key=lambda method: -contest.sign * contest.score(method))
    metric, details = comparison.metric, []
    if metric != Metric():
        direction = f"{metric.better} is better" if metric.better else "higher need not be better"
        details.append(f"The metric is {metric.name}, where {direction}.")
    if training := [
        m for m in aggregate.methods if any(comparison.is_training(m, e) for e in aggregate.envs)
    ]:
        details.append(f"Scored by training returns, and not by evaluations: {listed(training)}.")
    if absent := [method for method in comparison.methods if method not in aggregate.methods]:
        details.append(f"Not ranked, for lack of scores: {listed(absent)}.")
    if dropped := [env for env in comparison.envs if env not in aggregate.envs]:
        details.append(f"Left out, since a ranked arm has no score there: {listed(dropped)}.")
    if any(trial.state in UNFINISHED for trial in comparison.trials):
        details.append("This is provisional: some runs have not finished.")
    if not rest:
        score = number(contest.score(leader), contest.decimals)
        headline = f"{contest.setting}, {leader} has a {contest.measure} of {score}."
        return Verdict(headline, "unsupported", "There is no other arm to compare it with.", details)

    rival = baseline if baseline in rest else rest[0]
    gap = contest.gap(leader, rival)
    if gap.value <= 1e-12 * abs(contest.score(leader)):
        headline = f"{contest.setting}, {leader} and {rival} are level in {contest.measure}."
        return Verdict(headline, "unsupported", "The seeds show no difference.", details)
    named = f"the baseline, {rival}," if rival == baseline else rival
    lead = contest.amount(gap, f" in {contest.measure}")
    headline = f"{contest.setting}, {leader} is {'ahead of' if metric.better else 'above'} {named} by {lead}."
    # The best of many arms looks good by chance alone, so the test is Bonferroni-corrected.
    level = 1 - (1 - LEVEL) / len(rest)
    if rival != rest[0]:
        margin = contest.gap(leader, rest[0])
        doubt = "" if margin.is_positive else ", so the seeds do not tell those two apart"
        remedy = contest.seeds_needed(leader, rest[0], LEVEL) if doubt and margin.low is not None else ""
        details.insert(0, f"It leads the runner-up, {rest[0]}, by {contest.amount(margin)}{doubt}.{remedy}")
    strength, support = _support(
        comparison, aggregate, (leader, rival), gap, contest.gap(leader, rival, level)
    )
    return Verdict(headline, strength, support + contest.seeds_needed(leader, rival, level), details)


def _support(
    comparison: Comparison, aggregate: Aggregate, pair: tuple[str, str], gap: Estimate, corrected: Estimate
) -> tuple[Strength, str]:
    cells = [comparison.cells[method, env] for method in pair for env in aggregate.envs]
    seeds = min(len(cell.counted) for cell in cells)
    if gap.low is None:
        return "unsupported", "One seed cannot support that: it gives no interval."
    if not gap.is_positive:
        return "unsupported", "The seeds do not support that lead: its interval includes zero."
    doubts = []
    if seeds < FEW_SEEDS:
        doubts.append(f"with {seeds} seeds it is too narrow to trust")
    if not corrected.is_positive:
        doubts.append(f"it includes zero once widened for picking the best of {len(aggregate.methods)} arms")
    # A task on which all of an arm's runs broke has left the comparison, and they still count against it.
    broken = {id(trial) for trial in comparison.trials if trial.method in pair and trial.state in BROKEN}
    if lost := len(broken | {id(trial) for cell in cells for trial in cell.left_out}):
        doubts.append(f"{counted(lost, 'run')} of these two arms broke or had no score at that step")
    if any(len({comparison.is_training(method, env) for method in pair}) > 1 for env in aggregate.envs):
        doubts.append("it sets training returns against evaluations")
    if doubts:
        return "tentative", f"That lead is tentative: its interval excludes zero, but {listed(doubts)}."
    evidence = f"its interval excludes zero, with at least {seeds} seeds each"
    return "supported", f"The seeds support that lead: {evidence}."
