"""What a run has scored by a given step."""

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.launchers.plan import PlannedRun
from ofenet_exp.runs.metrics import area_under_curve, read_metrics


def score_of(planned: PlannedRun, steps: int, kind: str) -> float | None:
    """None until it has trained that far. Whatever it has trained beyond makes no difference."""
    status = planned.run.recorded_status()
    at_rest = status["state"] in ("finished", "diverged") or status.get("steps", 0) > steps
    if planned.action in ("restarted", "damaged") or not at_rest or status["step"] < steps:
        return None
    last = steps + planned.config["env"]["num_envs"] - 1  # the environments step together
    rows = read_metrics(planned.run.metrics_path)
    returns = {
        int(row["step"]): row["eval/return"] for row in rows if "eval/return" in row and row["step"] <= last
    }
    if (end := max(returns, default=0)) < steps:
        if status["state"] != "finished":
            return None
        raise UsageError(
            f"{planned.run.path} has trained past step {steps:,} without an evaluation there, so the search "
            "cannot score it. Give the search another name."
        )
    return returns[end] if kind == "final" else area_under_curve(returns)
