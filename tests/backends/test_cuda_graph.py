"""The GPU path, as far as a CPU can check it, and on a GPU."""

import copy
import functools
import subprocess
import sys

import pytest
import torch
from parts import fill, learned, make_agent, make_blueprint
from support import assert_same_run, tiny, train_here, untimed_metrics

from ofenet_exp.backends.cuda.graph import GraphedREDQ, capture_cuda_graph


@pytest.mark.parametrize(
    "settings", [{}, {"n_step": 3, "dropout": 0.01, "layer_norm": True, "actor_value": "min"}]
)
def test_the_update_never_waits_for_the_host(settings):
    """On the meta device, reading a value or mixing in a CPU tensor raises."""
    agent = make_agent(ofenet={}, device="meta", optimizer={"kind": torch.optim.SGD}, **settings)
    fill(agent, 20)
    draws = agent.draw()
    leaves = [*draws.extractor_batches[0], *draws.batches, *draws[2:]]
    assert {tensor.device.type for tensor in [*leaves, *agent.learn(draws).values()]} == {"meta"}


def rerun_as_graph(function, spoil=lambda: None):
    """What a graph does: the same work on the same input tensors, written to the same outputs."""
    outputs = function()

    def replay():
        for name, value in function().items():
            outputs[name].copy_(value)
        spoil()

    return replay, outputs


def graphed(warn, capture, **settings):
    torch.manual_seed(0)
    return make_blueprint(**settings).build(functools.partial(GraphedREDQ, warn=warn, capture=capture))


def refuse_to_capture(function):
    function()
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize("graph", ["sound", "wrong", "uncapturable"])
def test_checking_a_graph_leaves_no_trace_and_a_bad_one_is_dropped(graph):
    capture = {
        "sound": rerun_as_graph,
        "wrong": functools.partial(rerun_as_graph, spoil=lambda: agent.log_alpha.data.add_(1)),
        "uncapturable": refuse_to_capture,
    }[graph]
    warnings, results = [], []
    eager, agent = (
        make_agent(ofenet={}, dropout=0.1),
        graphed(warnings.append, capture, ofenet={}, dropout=0.1),
    )
    for twin in (eager, agent):
        fill(twin, 40)
        torch.manual_seed(0)
        results.append(([copy.deepcopy(twin.update()) for _ in range(3)], learned(twin)))
    torch.testing.assert_close(results[1], results[0], rtol=0, atol=0)
    assert len(warnings) == (graph != "sound")
    # Only a graph gives its results in the same tensors each time.
    assert (agent.update()["alpha"] is agent.update()["alpha"]) == (graph == "sound")


def test_a_copy_of_a_graphed_agent_captures_its_own_graph():
    agent = graphed(pytest.fail, rerun_as_graph, ofenet={})
    fill(agent, 40)
    agent.update()
    twin = copy.deepcopy(agent)
    for each in (twin, agent):
        torch.manual_seed(0)
        each.update()
    torch.testing.assert_close(learned(twin), learned(agent), rtol=0, atol=0)


def test_asking_for_a_graph_without_a_gpu_warns_and_trains(tmp_path):
    run = train_here(tmp_path, "backend=cuda_graph")
    assert "needs a GPU" in run.status()["notes"][0]
    assert_same_run(run, train_here(tmp_path / "plain"))


@pytest.mark.cuda
@pytest.mark.parametrize("agent", ["redq", "sac", "droq"])
def test_the_cuda_graph_trains_as_eager_cuda_does(tmp_path, agent):
    eager, replayed = (
        train_here(
            tmp_path / backend, "device=cuda", f"agent={agent}", f"backend={backend}", "optim.eps=0.01"
        )
        for backend in ("autograd", "cuda_graph")
    )
    assert "notes" not in replayed.status()
    torch.testing.assert_close(untimed_metrics(replayed), untimed_metrics(eager), rtol=1e-2, atol=1e-3)


@pytest.mark.cuda
@pytest.mark.parametrize(("first", "then"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_a_checkpoint_continues_on_the_other_device(tmp_path, first, then):
    assert train_here(tmp_path, f"device={first}", stop_after=90).status()["state"] == "interrupted"
    status = train_here(tmp_path, f"device={then}").status()
    assert (status["state"], status["hardware"]["gpu"] is not None) == ("finished", then == "cuda")


@pytest.mark.cuda
def test_training_goes_on_after_a_real_capture_fails():
    def capture_with_a_wait(function):
        return capture_cuda_graph(lambda: {name: value.cpu() for name, value in function().items()})

    warnings = []
    agent = graphed(warnings.append, capture_with_a_wait, device="cuda", optimizer={"capturable": True})
    fill(agent, 40)
    assert all(agent.update()["loss/critic"].isfinite() for _ in range(3))
    assert len(warnings) == 1


def test_a_gpu_run_asks_for_deterministic_algorithms():
    script = "from ofenet_exp.training.session import ask_for_determinism as ask, os, torch; ask(); "
    script += "print(torch.are_deterministic_algorithms_enabled(), os.environ['CUBLAS_WORKSPACE_CONFIG'])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "True :4096:8\n"


@pytest.mark.cuda
def test_convolutions_resume_exactly_on_one_gpu(tmp_path):
    sizes = [*tiny("c51", "cnn"), "env=catch", "device=cuda"]
    train_here(tmp_path, "train.steps=44", sizes=sizes)
    assert_same_run(train_here(tmp_path, sizes=sizes), train_here(tmp_path / "twin", sizes=sizes))
