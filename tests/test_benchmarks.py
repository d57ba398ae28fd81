"""The benchmark is too long for CI, so these keep it from rotting unseen. They judge no speed."""

import ast
import contextlib

import pytest
from support import CHECKOUT


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    monkeypatch.syspath_prepend(CHECKOUT)


def test_every_name_that_a_benchmark_imports_from_the_project_exists():
    nodes = (n for file in CHECKOUT.glob("benchmarks/*.py") for n in ast.walk(ast.parse(file.read_text())))
    ours = ("ofenet_exp", "benchmarks")
    lines = {ast.unparse(n) for n in nodes if isinstance(n, ast.ImportFrom) and n.module.startswith(ours)}
    assert len(lines) > 20
    exec("\n".join(sorted(lines)), {})


def test_a_contestant_trains_and_has_a_floor():
    from benchmarks import contestants, floor

    small = (
        "env=pendulum agent=sac extractor=dummy agent.hidden=[8,8] agent.batch_size=4 train.random_steps=9"
    )
    with contextlib.ExitStack() as cleanup:
        work, facts = contestants.product(cleanup, "cpu", small.split())
        assert work(0.01) > 0
    # An actor and a critic have 104 weights each. 104 + 2 * 104 + 2 * 280 for the critics, and 288 + 2 * 184.
    assert facts["flops"] == 2 * 4 * (872 + 656)
    assert floor.matrix_rate(0.01, "cpu") > 0
