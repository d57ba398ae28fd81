"""The GPU's backend on a simulator whose reset rows leave some steps with nothing to observe."""

from support import tiny, train_here
from test_cuda_graph import assert_trained_alike, eagerly


def test_replays_equal_eager_steps(tmp_path, recorded_gpu):
    words = [
        "env=gym",
        "env.id=batched_tasks:Clocks-v0",
        "env.api=vector",
        "env.isolation=none",
        "env.num_envs=2",
    ]
    with eagerly():
        eager = train_here(tmp_path / "eager", *words, sizes=tiny("sac", "dummy"))
    run = train_here(tmp_path, *words, sizes=tiny("sac", "dummy"))
    assert run.status()["backend"] == "cuda_graph"
    assert recorded_gpu.replays > 15
    assert_trained_alike(run, eager)
