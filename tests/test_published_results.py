"""The results page and its scores hold every run of the small studies."""

import csv
import statistics
from collections import defaultdict

import pytest
from support import CHECKOUT, plan

from ofenet_exp.runs.identity import arm_label

STUDIES = ["small_effect", "small_baseline", "small_pybullet", "small_ablations", "small_redq"]


def published_scores():
    """By arm, task and step, and then by seed."""
    scores = defaultdict(dict)
    with (CHECKOUT / "docs/results/scores.csv").open(encoding="utf-8-sig") as file:
        for row in csv.DictReader(file):
            scores[row["method"], row["env"], int(row["step"])][int(row["seed"])] = float(row["return"])
    return scores


def shown(number):
    return f"{number:,.0f}".replace("-", "\N{MINUS SIGN}")


@pytest.mark.parametrize("study", STUDIES)
def test_the_page_shows_the_final_score_of_every_planned_seed(tmp_path, study):
    scores, lines = published_scores(), (CHECKOUT / "docs/results.md").read_text().splitlines()
    for planned in plan(tmp_path, f"experiment={study}").runs:
        config = planned.config
        arm = arm_label(config)["study.name"]
        by_seed = scores[arm, config["env"]["id"], config["train"]["steps"]]
        assert config["seed"] in by_seed
        start = f"| {arm} | {shown(statistics.mean(by_seed.values()))} ± "
        seeds = f"| {', '.join(shown(by_seed[seed]) for seed in sorted(by_seed))} |"
        assert any(line.startswith(start) and seeds in line for line in lines), (start, seeds)
