"""The results page shows what its CSVs hold, and they hold every run of the small studies."""

import re

import pandas as pd
import pytest
from scipy import stats
from support import CHECKOUT, plan

from ofenet_exp import write_report
from ofenet_exp.report.inputs.benchmarks import _MUJOCO
from ofenet_exp.runs.identity import arm_label

PAGE = (CHECKOUT / "docs/results.md").read_text().replace("\N{MINUS SIGN}", "-")
# Each experiment's file, and the arm that the page sets the others against
STUDIES = {
    "small_effect": ("halfcheetah.csv", "SAC"),
    "small_modern": ("halfcheetah.csv", "SAC"),
    "small_baseline": ("halfcheetah.csv", "SAC"),
    "small_ablations": ("halfcheetah.csv", "SAC+OFENet"),
    "small_pybullet": ("bullet.csv", "SAC"),
    "small_redq": ("redq.csv", "REDQ"),
    "small_full_redq": ("full_redq.csv", "REDQ"),
    "small_precision": ("precision.csv", "float32"),
    "small_ant": ("ant.csv", "SAC"),
}


def scores(name):
    """By arm, task and step, and then by seed."""
    table = pd.read_csv(CHECKOUT / "docs/results" / name).sort_values("seed")
    return {key: rows.set_index("seed")["return"] for key, rows in table.groupby(["method", "env", "step"])}


def with_interval(returns, form=",.0f"):
    half = stats.t.ppf(0.975, len(returns) - 1) * stats.sem(returns)
    return f"{returns.mean():{form}} ± {half:{form}}"


def normalised_mean(found, arm):
    """The mean over the record's tasks, with Welch's interval."""
    tasks = {task: _MUJOCO[task.removesuffix("-v4")] for _, task, _ in found}
    runs = pd.DataFrame(
        {task: (found[arm, task, 100_000] - low) / (high - low) for task, (low, high) in tasks.items()}
    )
    variances = (runs.sem() / len(tasks)) ** 2
    freedom = variances.sum() ** 2 / (variances**2 / (runs.count() - 1)).sum()
    return f"{runs.mean().mean():.2f} ± {stats.t.ppf(0.975, freedom) * variances.sum() ** 0.5:.2f}"


def by_seed(returns):
    return ", ".join(f"{value:,.0f}" for value in returns)


@pytest.mark.parametrize("study", STUDIES)
def test_the_page_shows_every_planned_seed_and_the_intervals(tmp_path, study):
    found, baseline = scores(STUDIES[study][0]), STUDIES[study][1]
    for config in (planned.config for planned in plan(tmp_path, f"experiment={study}").runs):
        arm, place = arm_label(config)["study.name"], (config["env"]["id"], config["train"]["steps"])
        own, other = found[arm, *place], found[baseline, *place]
        assert config["seed"] in own
        low, high = stats.ttest_ind(own, other, equal_var=False).confidence_interval()
        gap = "" if arm == baseline else f" {own.mean() - other.mean():+,.0f} ({low:,.0f} to {high:,.0f})"
        assert f"| {arm} | {with_interval(own)} | {by_seed(own)} |{gap} |" in PAGE


def test_the_page_shows_the_last_scores_of_the_other_agents():
    last = {arm: (step, returns) for (arm, _, step), returns in sorted(scores("other_agents.csv").items())}
    assert len(last) == 5
    for arm, (step, returns) in last.items():
        assert re.search(rf"\| {arm} \|[^|]+\| {step // 1000}k \| {by_seed(returns)} \|", PAGE), arm


def test_the_page_shows_the_means_on_the_small_tasks():
    for (pair, _, step), returns in scores("small_tasks.csv").items():
        agent, extractor = pair.split()
        cells = re.findall(rf"\| `{agent}` \| {step / 1000:g}k \|(.*)\|(.*)\|", PAGE)
        shown = {both[extractor == "ofenet"].strip() for both in cells}
        assert shown & {with_interval(returns), with_interval(returns, ".1f")}, pair


def test_the_page_shows_every_seed_of_the_record_and_its_normalised_means(tmp_path):
    found, arms = scores("record.csv"), ["Narrow FlashSAC", "SAC+SALE"]
    configs = [planned.config for planned in plan(tmp_path, "experiment=record").runs]
    assert len(configs) == 30
    for config in configs:
        task = config["env"]["id"]
        assert config["seed"] in found[arm_label(config)["study.name"], task, 100_000]
        last = [found[arm, task, 100_000] for arm in arms]
        assert f"| {task} | {' | '.join(f'{with_interval(own)} | {by_seed(own)}' for own in last)} |" in PAGE
    write_report(CHECKOUT / "docs/results/record.csv", baseline=arms[1], out=tmp_path / "report")
    normalised = pd.read_csv(tmp_path / "report/aggregate.csv", index_col="method").loc[arms]
    means = [f"{normalised_mean(found, arm)} |" for arm in arms]
    assert [mean.split()[0] for mean in means] == [f"{mean:.2f}" for mean in normalised["mean"]]
    iqms = [f"{row.iqm:.2f} ({row.iqm_low:.2f} to {row.iqm_high:.2f}) |" for row in normalised.itertuples()]
    assert f"| Normalised mean | {' | '.join(means)} |\n| Normalised IQM | {' | '.join(iqms)} |" in PAGE
