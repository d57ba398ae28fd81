"""Writes a sweep of six methods on five tasks, with made-up scores, to try the commands on.

    python docs/study/make_up.py multirun/made_up

Nothing is trained. The settings are real, and the scores say nothing about these methods.
"""

import json
import sys
from pathlib import Path

import numpy as np

from ofenet_exp.config.source import ConfigSource
from ofenet_exp.launchers.plan import PlannedRun
from ofenet_exp.sweep.launch import prepare

SEEDS, EVALUATIONS, EVERY = 5, 200, 5_000
TASKS = {"ant": 4500, "halfcheetah": 11000, "hopper": 3100, "humanoid": 5300, "walker2d": 4200}
# Each method's words, the share of a task's return at which it levels off, and the steps to half of that.
METHODS = {
    "SAC": ("agent=sac extractor=dummy", 1.05, 260_000),
    "SAC + OFENet": ("agent=sac extractor=ofenet", 1.2, 210_000),
    "TD3": ("agent=td3 extractor=dummy", 0.95, 310_000),
    "CrossQ": ("agent=crossq extractor=dummy", 1.25, 130_000),
    "REDQ": ("agent=redq extractor=dummy", 1.12, 100_000),
    "REDQ + OFENet": ("agent=redq extractor=ofenet", 1.3, 80_000),
}


def write_run(planned: PlannedRun, level: float, half: float, rng: np.random.Generator) -> None:
    steps = EVERY * np.arange(1, EVALUATIONS + 1)
    rise = 1 / (1 + (half * rng.lognormal(0, 0.2) / steps) ** 2)
    drift = np.convolve(rng.normal(0, 0.015, EVALUATIONS), np.ones(12), "same")
    falls = 1 - rng.uniform(0.1, 0.5, EVALUATIONS) * (rng.random(EVALUATIONS) < 0.1)
    returns = level * rng.normal(1, 0.09) * rise * (1 + drift + rng.normal(0, 0.04, EVALUATIONS)) * falls
    losses = {
        "loss/critic": level * rise * rng.lognormal(-5, 0.3, EVALUATIONS),
        "loss/actor": -level * rise / 12,
    }
    if "layers" in planned.config["extractor"]:
        losses["loss/aux"] = 5e3 / steps * rng.lognormal(0, 0.2, EVALUATIONS)
    columns = {"step": steps, "time/elapsed": steps * 2e3 / half, "eval/return": returns.round(1), **losses}
    rows = [{name: column[at].item() for name, column in columns.items()} for at in range(EVALUATIONS)]
    planned.run.path.mkdir(parents=True)
    planned.enqueue()
    planned.run.metrics_path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    planned.run.mark("finished", step=rows[-1]["step"], **{"return": rows[-1]["eval/return"]})


def write_study(sweep: Path) -> None:
    sweep.mkdir(parents=True)
    rng = np.random.default_rng(0)
    shared = [f"root={sweep.parent}", f"name={sweep.name}", f"env={','.join(TASKS)}", f"seed=range({SEEDS})"]
    shared += [f"train.steps={EVALUATIONS * EVERY}", f"train.eval_every={EVERY}", "wandb.mode=disabled"]
    for words, share, half in METHODS.values():
        plan, _ = prepare(ConfigSource(), [*shared, *words.split(), "dry_run=true"])
        levels = {task: level * share * rng.normal(1, 0.06) for task, level in TASKS.items()}
        for planned in plan.runs:
            write_run(planned, levels[planned.config["origin"]["choices"]["env"]], half, rng)
    words = [*shared, *METHODS["REDQ"][0].split(), "env=ant", f"seed={SEEDS}", "dry_run=true"]
    (extra,) = prepare(ConfigSource(), words)[0].runs
    extra.run.path.mkdir()
    extra.enqueue()
    extra.run.mark("failed", "CUDA out of memory")
    labels = "".join(f"  {words}: {label}\n" for label, (words, *_) in METHODS.items())
    (sweep / "arms.yaml").write_text(f"baseline: SAC\narms:\n{labels}")


if __name__ == "__main__":
    write_study(Path(sys.argv[1]))
