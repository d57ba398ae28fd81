"""Prior data, hindsight and pretrained networks on the stand-in for a GPU."""

import pytest
from support import tiny, train_here
from test_cuda_graph import assert_trained_alike, eagerly, sizes_of


@pytest.mark.slow
@pytest.mark.parametrize(
    "case",
    [
        ("rlpd", "ofenet", "agent.n_critics=3", "agent.n_step=2", "agent.normalize_features=true"),
        ("rainbow", "cnn"),
        ("td7", "sale"),
    ],
    ids=lambda case: case[0],
)
def test_prior_data_is_drawn_within_the_graph(tmp_path, recorded_gpu, case):
    sizes = [*sizes_of(*case), "train.steps=24"]
    with eagerly():
        source = train_here(tmp_path / "source", "train.random_steps=20", sizes=sizes)
        sizes += [
            f"agent.prior_data='{source.path}'",
            f"agent.pretrained='{source.path}'",
            "train.random_steps=0",
        ]
        eager = train_here(tmp_path / "eager", sizes=sizes)
    train_here(tmp_path, "train.steps=12", sizes=sizes)
    run = train_here(tmp_path, sizes=sizes)
    assert (run.status()["backend"], run.status().get("notes")) == ("cuda_graph", None)
    assert_trained_alike(run, eager)


def test_hindsight_says_why_it_has_no_graph(tmp_path, recorded_gpu):
    words = ["env=gym", "env.id=goal_tasks:Reach-v0", "env.isolation=none", "agent.hindsight=final"]
    status = train_here(tmp_path, *words, "train.steps=22", sizes=tiny("sac", "dummy")).status()
    assert status["state"] == "finished" and not recorded_gpu.captures
    assert status["notes"][0].endswith("agent.hindsight asks the task for rewards.")
