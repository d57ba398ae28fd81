"""The GPU's backend on a simulator whose reset rows leave some steps with nothing to observe."""

from support import tiny, train_here, untimed_metrics
from test_cuda_graph import assert_trained_alike, eagerly


def test_replays_equal_eager_steps(tmp_path, recorded_gpu):
    words = [
        "env=cartpole",
        "env.api=vector",
        "env.num_envs=4",
        "train.steps=200",
        "env.kwargs.max_episode_steps=30",
    ]
    with eagerly():
        eager = train_here(tmp_path / "eager", *words, sizes=tiny("dqn", "dummy"))
    run = train_here(tmp_path, *words, sizes=tiny("dqn", "dummy"))
    assert run.status()["backend"] == "cuda_graph"
    assert recorded_gpu.replays > 30
    assert len({row["step"] for row in untimed_metrics(run) if "train/return" in row}) > 3  # rows end apart
    assert_trained_alike(run, eager)
