"""What successive halving saves, and what it costs the winner: `python -m benchmarks.search_savings DIR`."""

import statistics
import sys
from collections.abc import Iterator
from pathlib import Path

from ofenet_exp.basics.text import table
from ofenet_exp.config.source import ConfigSource
from ofenet_exp.launchers.plan import Plan
from ofenet_exp.sweep.launch import launch, prepare
from ofenet_exp.training.session import train

SEARCH = [
    *("env=cartpole", "agent=ppo", "extractor=dummy", "device=cpu", "seed=0,1", "agent.epochs=5"),
    *("env.preset.steps=8192", "train.random_steps=0", "train.eval_every=512", "train.eval_episodes=1"),
    *("optim.lr=tag(log,interval(1e-5,1e-1))", "agent.entropy_weight=tag(log,interval(1e-4,1))"),
    *("search.trials=24", "search.score=auc", "search.test_seeds=range(50,55)"),
]
SEARCH_SEEDS = range(3)


class InThisProcess:
    """A worker would take longer to start than these runs take to train."""

    def __init__(self, *, workers: str) -> None: ...

    def check(self, plan: Plan) -> Iterator[str]:
        yield from ()

    def launch(self, plan: Plan) -> None:
        for planned in plan.pending:
            with planned.run.lock():
                planned.enqueue()
                train(planned.run, lambda: None, lambda line: None)


def search(root: Path, seed: int, rungs: int) -> list[str]:
    words = [f"root={root}", f"name=seed{seed}-rungs{rungs}", f"search.seed={seed}", f"search.rungs={rungs}"]
    plan, launcher = prepare(ConfigSource(), [*SEARCH, *words, f"launcher._target_={__name__}.InThisProcess"])
    launch(plan, launcher)
    record = plan.record
    (areas,), finals = record.test_scores, [planned.run.status()["return"] for planned in plan.runs]
    return [
        *(str(seed), str(rungs), f"{sum(record.trained.values()):,}"),
        *(f"{record.best.score:.0f}", f"{statistics.fmean(areas):.0f}"),
        *(" ".join(f"{score:.0f}" for score in scores) for scores in (areas, finals)),
    ]


if __name__ == "__main__":
    header = ["search.seed", "rungs", "steps", "tuning area", "test area", "by seed", "final returns"]
    print(
        table(header, [search(Path(sys.argv[1]), seed, rungs) for seed in SEARCH_SEEDS for rungs in (3, 1)])
    )
