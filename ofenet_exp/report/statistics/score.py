"""A run's score: its last evaluation, the mean of its last few, or the area under its curve."""

import re
import statistics
from collections.abc import Mapping
from dataclasses import dataclass

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.runs.metrics import area_under_curve


@dataclass(frozen=True)
class Score:
    evaluations: int = 1  # how many of the last are averaged
    is_area: bool = False

    @classmethod
    def named(cls, name: str) -> "Score":
        if name in ("last", "auc"):
            return cls(is_area=name == "auc")
        if match := re.fullmatch(r"mean:([1-9][0-9]{0,8})", name):
            return cls(int(match[1]))
        raise UsageError(
            f"--score {name}: give last, auc, or mean:K for the last K evaluations, as in mean:10."
        )

    @property
    def name(self) -> str:
        return "auc" if self.is_area else f"mean:{self.evaluations}" if self.evaluations > 1 else "last"

    @property
    def is_last(self) -> bool:
        return self == Score()

    def of(self, returns: Mapping[int, float], end: int) -> float:
        """`end` is the step of one of the evaluations, and later ones do not count."""
        if self.is_last:
            return returns[end]
        seen = {step: returns[step] for step in sorted(returns) if step <= end}
        return (
            area_under_curve(seen)
            if self.is_area
            else statistics.fmean([*seen.values()][-self.evaluations :])
        )

    @property
    def rule(self) -> str:
        """A sentence for a caption; none for the last evaluation."""
        if self.is_area:
            return " A run's score is the area under its curve up to that step, divided by the steps."
        return f" A run's score is the mean of its last {self.evaluations} evaluations up to that step." * (
            not self.is_last
        )
