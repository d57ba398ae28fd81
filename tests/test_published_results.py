"""The results page and its scores hold every run of the small studies."""

import csv
import statistics
from collections import defaultdict

import numpy as np
import pandas as pd
import pytest
from support import CHECKOUT, plan

from ofenet_exp.runs.identity import arm_label

STUDIES = {
    **{f"small_{name}": "scores.csv" for name in ("effect", "baseline", "pybullet", "ablations", "redq")},
    "small_ant": "ant.csv",
    "small_modern": "modern.csv",
}


def published_scores(name):
    """By arm, task and step, and then by seed."""
    scores = defaultdict(dict)
    with (CHECKOUT / "docs/results" / name).open(encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            scores[row["method"], row["env"], int(row["step"])][int(row["seed"])] = float(row["return"])
    return scores


def shown(number):
    return f"{number:,.0f}".replace("-", "\N{MINUS SIGN}")


@pytest.mark.parametrize("study", STUDIES)
def test_the_page_shows_the_final_score_of_every_planned_seed(tmp_path, study):
    scores, lines = published_scores(STUDIES[study]), (CHECKOUT / "docs/results.md").read_text().splitlines()
    for planned in plan(tmp_path, f"experiment={study}").runs:
        config = planned.config
        arm = arm_label(config)["study.name"]
        by_seed = scores[arm, config["env"]["id"], config["train"]["steps"]]
        assert config["seed"] in by_seed
        mean = f"| {shown(statistics.mean(by_seed.values()))} ± "
        seeds = f"| {', '.join(shown(by_seed[seed]) for seed in sorted(by_seed))} |"
        rows = [line for line in lines if line.startswith(f"| {arm} |")]
        assert any(mean in row and seeds in row for row in rows), (arm, mean, seeds)


@pytest.mark.parametrize(("minutes", "arms_still_running"), [(4.7, 5), (11, 4)])
def test_the_scores_by_time_follow_from_the_published_times(minutes, arms_still_running):
    scores = pd.read_csv(CHECKOUT / "docs/results/modern.csv")
    lines = (CHECKOUT / "docs/results.md").read_text().splitlines()
    running = {arm: rows for arm, rows in scores.groupby("method") if rows["minutes"].max() >= minutes}
    assert len(running) == arms_still_running
    for arm, rows in running.items():
        by_seed = [np.interp(minutes, run["minutes"], run["return"]) for _, run in rows.groupby("seed")]
        half = 2.776445 * statistics.stdev(by_seed) / 5**0.5  # Student's, for five seeds
        cells = f"| {shown(statistics.mean(by_seed))} ± {shown(half)} | {', '.join(map(shown, by_seed))} |"
        assert any(line.startswith(f"| {arm} |") and cells in line for line in lines), (arm, cells)


def test_the_page_shows_the_scores_of_the_agents_made_from_parts():
    scores, page = published_scores("from_parts.csv"), (CHECKOUT / "docs/results.md").read_text()
    methods = {method for method, *_ in scores}
    assert len(methods) == 3
    for method in methods:
        cells = (scores[method, "HalfCheetah-v4", step].get(0) for step in range(20_000, 50_001, 10_000))
        assert f"| {method} | {' | '.join('' if cell is None else shown(cell) for cell in cells)} |" in page
