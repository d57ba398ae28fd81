"""How the report says what its normalised scores mean."""

from collections.abc import Sequence

from ofenet_exp.report.inputs.benchmarks import CONTROL_SOURCE, MUJOCO_SOURCE, MUJOCO_VERSION
from ofenet_exp.report.inputs.metric import Metric
from ofenet_exp.report.inputs.trials import clean_label
from ofenet_exp.report.statistics.aggregate import Aggregate
from ofenet_exp.report.wording import listed


def scaling_rule(aggregate: Aggregate, metric: Metric) -> str:
    lower, benchmarks = metric.better == "lower", aggregate.scaling.benchmarks
    if file := aggregate.scaling.file:
        lead = f"high − {metric.noun}" if lower else f"{metric.noun} − low"
        return f"Scores are normalised as ({lead}) / (high − low), from {clean_label(file.name)}."

    def on(envs: Sequence[str]) -> str:
        return "" if len(envs) == len(aggregate.envs) else f" on {listed(envs)}"

    sentences = []
    if mujoco := [env for env, found in benchmarks.items() if min(found).mujoco_version]:
        versions = {str(each.mujoco_version) for env in mujoco for each in benchmarks[env]}
        others = sorted(versions - {MUJOCO_VERSION})
        applied = f", and applied here to {listed(others)}" if others else ""
        sentences.append(
            f"Scores{on(mujoco)} are normalised so that 0 is a random policy's return and 1 is TD3's "
            f"({MUJOCO_SOURCE}; measured on the MuJoCo {MUJOCO_VERSION} tasks{applied})."
        )
    if control := [env for env in benchmarks if env not in mujoco]:
        sentences.append(
            f"Scores{on(control)} are normalised from 0 to 1,000, the range of returns in the DeepMind "
            f"Control Suite ({CONTROL_SOURCE})."
        )
    if unknown := _min_max_scaled(aggregate):
        ends = "the highest to the lowest" if lower else "the lowest to the highest"
        which = f" for {listed(unknown)}" if benchmarks else ""
        sentences.append(
            f"No normalisers were given{which}, so each {'such ' * bool(which)}task is min-max scaled: from "
            f"{ends} evaluation of its counted runs, up to the compared step."
        )
    return " ".join(sentences)


def scaling_note(aggregate: Aggregate, metric: Metric) -> str:
    scales = "; ".join(f"{env} {low:.6g} to {high:.6g}" for env, (low, high) in aggregate.scales.items())
    advice = " Min-max ranges change with the set of runs; --normalise holds them still."
    return (
        f"{scaling_rule(aggregate, metric)} The ranges: {scales}.{advice * bool(_min_max_scaled(aggregate))}"
    )


def _min_max_scaled(aggregate: Aggregate) -> list[str]:
    scaling = aggregate.scaling
    return [] if scaling.file else [env for env in aggregate.envs if env not in scaling.benchmarks]
