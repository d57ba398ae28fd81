"""Every agent trains and resumes on a device that keeps CUDA's rules of placement."""

import gc

import pytest
import torch
from pretend_gpu import pretend_gpu
from support import TEAMS, assert_same_run, plan, task, team_task, tiny

from ofenet_exp.backends.cuda import gpu
from ofenet_exp.commands import launch_sweep
from ofenet_exp.config import classes
from ofenet_exp.launchers.local import LocalLauncher
from ofenet_exp.launchers.machine import Machine
from ofenet_exp.sweep.estimate import Estimate
from ofenet_exp.training.session import train

DISCRETE = ("dqn", "c51", "qrdqn", "rainbow")
EAGER = ("hiro", "ppo", "a2c", "a3c", "trpo", "imel", *TEAMS)
_BY_EXTRACTOR = {
    "ofenet": ["redq", "hiro", "trpo", "rainbow", "mappo"],
    "dummy": ["droq", "ddpg", "crossq", "simba_v2", "flashsac", "sql", "c51", "qrdqn", "a3c", "imel", "maac"],
    "sale": ["sac", "td7"],
    "cnn": ["dqn", "ppo"],
}
PAIRS = [(agent, extractor) for extractor, agents in _BY_EXTRACTOR.items() for agent in agents]


@pytest.fixture(autouse=True)
def arithmetic_as_it_was():
    yield
    torch.use_deterministic_algorithms(False)


def on_the_gpu(root, monkeypatch, *words):
    (planned,) = plan(root, *words).runs
    with planned.run.lock(), pretend_gpu(monkeypatch):
        planned.enqueue()
        train(planned.run, lambda: None, print, "cuda")
    return planned.run


@pytest.mark.slow
@pytest.mark.parametrize(("agent", "extractor"), PAIRS)
def test_an_agent_trains_and_resumes(tmp_path, monkeypatch, agent, extractor):
    place = team_task(extractor) if agent in TEAMS else task(agent in DISCRETE, extractor)
    words = [*tiny(agent, extractor), *place, "extractor.pretrain_steps=4", "train.eval_every=100"]
    words += ["agent.interpolator=attentive"] * (agent == "imel") + ["agent.v_max=auto"] * (agent == "c51")
    words += ["agent.checkpoints=true"] * (agent == "td7") + ["agent.rollout_steps=4"] * (agent in EAGER[1:])
    words += ["agent.reset_every=25", "agent.recency=9"] * (agent in ("sac", "ddpg", "crossq"))
    on_the_gpu(tmp_path, monkeypatch, *words, "train.steps=28")
    run = on_the_gpu(tmp_path, monkeypatch, *words, "train.steps=34")
    assert (run.status()["backend"], run.status().get("notes")) == (
        "autograd" if agent in EAGER else "cuda_graph",
        None,
    )
    assert_same_run(run, on_the_gpu(tmp_path / "twin", monkeypatch, *words, "train.steps=34"))


@pytest.mark.parametrize(
    ("fault", "capturing"),
    [
        (lambda x: x + torch.ones(2), False),
        (lambda x: x.numpy(), False),
        (lambda x: torch.ones(2)[x.long()], False),
        (lambda x: torch.ones(2).to(x.device), True),
        (lambda x: x[torch.arange(1)], True),
    ],
)
def test_the_pretend_device_refuses_what_cuda_does(monkeypatch, fault, capturing):
    with pretend_gpu(monkeypatch) as operators:
        x = torch.ones(2, device="cuda")
        assert (2 * x).cpu().numpy().tolist() == [2, 2]
        operators.capturing = capturing
        with pytest.raises((RuntimeError, TypeError), match=r"device|capture"):
            fault(x)


def test_no_operator_goes_to_a_kernel_that_needs_a_compiler(monkeypatch):
    monkeypatch.setattr(
        torch.backends.python_native, "triton", type("Switch", (), {"enabled": True})(), False
    )
    gpu.set_arithmetic(deterministic=False, tf32=False)
    assert not torch.backends.python_native.triton.enabled


def test_garbage_goes_before_a_capture_and_never_during_one():
    class Cycle:
        def __del__(self):
            gone.append(True)

    gone, cycle = [], Cycle()
    cycle.itself = cycle
    del cycle
    with gpu._without_collection():
        assert (gone, gc.isenabled()) == ([True], False)
    assert gc.isenabled()


def test_runs_that_share_a_gpu_are_costed_as_taking_turns(tmp_path, monkeypatch):
    planned = plan(tmp_path, "seed=range(4)")
    monkeypatch.setattr(Machine, "here", lambda: Machine(8, 10**11, ("0",)))
    monkeypatch.setattr(launch_sweep, "estimate", lambda _: Estimate(1, 1, True, [10.0] * 4, 1, 1))
    assert "about 40 s with 4 at once, which take turns" in launch_sweep._cost(planned, LocalLauncher())


def test_an_argument_that_a_later_torch_adds_makes_no_new_arm(tmp_path, monkeypatch):
    class Adam(torch.optim.Adam):
        def __init__(
            self,
            params,
            lr=1e-3,
            betas=(0.9, 0.999),
            eps=1e-8,
            weight_decay=0,
            amsgrad=False,
            *,
            maximize=False,
            decoupled_weight_decay=False,
            novel=0.5,
        ):
            raise NotImplementedError

    before = plan(tmp_path).runs[0].run
    monkeypatch.setattr(torch.optim, "Adam", Adam)
    for name in ("target_class", "_built_signature"):
        monkeypatch.setattr(classes, name, getattr(classes, name).__wrapped__)
    assert plan(tmp_path).runs[0].run == before
