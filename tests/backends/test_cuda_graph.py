"""The GPU's backend through the real loop, with recorded operators in place of a CUDA graph."""

import collections
import contextlib
import dataclasses
import os
import pkgutil
import sys

import pytest
import torch
import yaml
from parts import make_blueprint, make_setup
from recorded_gpu import Reads
from support import (
    CHECKOUT,
    assert_same_run,
    plan,
    task,
    tiny,
    train_here,
    train_planned,
    untimed_metrics,
    weights,
    write_examples,
)

from ofenet_exp.backends.cuda import steps
from ofenet_exp.backends.cuda.gpu import set_arithmetic
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.buffers.replay import ReplayBuffer
from ofenet_exp.commands import tables
from ofenet_exp.config.source import ConfigSource
from ofenet_exp.launchers import worker
from ofenet_exp.report.findings import analyse
from ofenet_exp.runs.identity import arm_hash
from ofenet_exp.training.trainer import Trainer

# The buffer wraps twice, and the first evaluation comes after ten steps of learning.
WRAPPING = ["agent.buffer_size=23", "train.steps=48"]
SCHEDULED = ["agent.decay_steps=50", "agent.reward_clip=0.5"]
COVERED = {
    "redq": ("redq", "ofenet", "agent.n_critics=3", "agent.n_step=2", "agent.q_bias_episodes=1"),
    "sac": ("sac", "dummy", "agent.normalize_features=true", "optim=sgd", "agent.reset_every=27"),
    "droq": ("droq", "ofenet", "agent.target=value", "extractor.aux_loss=false", "optim=adamw"),
    "td3": (
        "td3",
        "ofenet",
        "agent.policy_delay=3",
        "env.num_envs=2",
        "agent.reset_every=31",
        "agent.recency=9",
    ),
    "ddpg": ("ddpg", "cnn"),
    "crossq": ("crossq", "sale"),
    "xqc": ("xqc", "dummy", "agent.reset_every=27"),
    "simba_v2": ("simba_v2", "ofenet", "agent.n_critics=3", "agent.n_target_critics=2"),
    "flashsac": ("flashsac", "ofenet", "env.num_envs=2", "precision=bfloat16"),
    "quantile": ("td3", "dummy", "agent.head=quantile", "agent.critic=residual", "agent.target_value=mean"),
    "td7": (
        "td7",
        "sale",
        "agent.checkpoints=true",
        "env.kwargs.max_episode_steps=5",
        "agent.long_assessments_after=9",
    ),
    "sql": ("sql", "dummy"),
    "dqn": ("dqn", "ofenet", *SCHEDULED, "optim=rmsprop"),
    "c51": ("c51", "cnn", "env.num_envs=2"),
    "qrdqn": ("qrdqn", "dummy", "agent.quantiles=5", "env.num_envs=3"),
    "rainbow": ("rainbow", "dummy", *SCHEDULED, "agent.correction_steps=40"),
}


def sizes_of(agent, extractor, *more):
    discrete = agent in ("dqn", "c51", "qrdqn", "rainbow")
    sizes = [*tiny(agent, extractor), *["extractor.pretrain_steps=4"] * (extractor == "ofenet")]
    words = [*sizes, *task(discrete, extractor), *WRAPPING, *more]
    return list({word.partition("=")[0]: word for word in words}.values())


def own(name):
    return sizes_of(
        "td3", "dummy", f"agent._target_=graph_parts.{name}", "agent.exploration=ou", "train.steps=26"
    )


@contextlib.contextmanager
def eagerly():
    """The same agent, stepped by the plain loop."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(steps.GraphedSteps, "_replayed", lambda *arguments: None)
        yield


def assert_trained_alike(run, eager):
    assert run.status()["state"] == eager.status()["state"] == "finished"
    assert untimed_metrics(run) == untimed_metrics(eager)
    assert run.policy_path.read_bytes() == eager.policy_path.read_bytes()
    # A graph has chosen one more action, so any noise that lasts has moved once more.
    noise = dict.fromkeys(("drift", "held_noise.noise", "held_noise.steps_left"), 0)
    torch.testing.assert_close(weights(run) | noise, weights(eager) | noise, rtol=0, atol=0)


@pytest.mark.parametrize("case", COVERED)
def test_replays_equal_eager_steps_bit_for_bit_through_a_resume(tmp_path, recorded_gpu, case):
    sizes = sizes_of(*COVERED[case])
    with eagerly():
        eager = train_here(tmp_path / "eager", sizes=sizes)
    assert not recorded_gpu.captures
    train_here(tmp_path, "train.steps=36", sizes=sizes)
    run = train_here(tmp_path, sizes=sizes)
    assert (run.status()["backend"], run.status().get("notes")) == ("cuda_graph", None)
    assert recorded_gpu.replays - 3 * recorded_gpu.captures >= 27 // run.config()["env"]["num_envs"]
    assert_trained_alike(run, eager)


def test_a_users_network_has_to_declare_itself_safe_too():
    blueprint = make_blueprint(critic="torch.nn.Bilinear")
    assert steps.obstacle(blueprint) == "Bilinear has not declared graph_safe = True"


def test_every_built_in_agent_that_declares_itself_safe_is_covered():
    files = (CHECKOUT / "conf/agent").glob("*.yaml")
    targets = {path.stem: yaml.safe_load(path.read_text()).get("_target_") for path in files}
    safe = {name for name, target in targets.items() if target and pkgutil.resolve_name(target).graph_safe}
    assert {"redq", "td3"} <= safe <= set(COVERED)


@pytest.mark.parametrize("case", ["redq", "td3", "rainbow"])
def test_the_host_waits_once_a_step(tmp_path, recorded_gpu, case):
    (planned,) = plan(tmp_path, *sizes_of(*COVERED[case]), "train.eval_every=999").runs
    waits = collections.defaultdict(set)
    with contextlib.closing(Trainer(planned.config, recorded_gpu.device, 99, pytest.fail)) as trainer:
        while (phase := trainer.phase) != "done":
            before, captures = recorded_gpu.waits, recorded_gpu.captures
            with Reads() if captures else contextlib.nullcontext(Reads()) as reads:
                trainer.advance()
            if recorded_gpu.captures == captures:
                waits[phase].add(recorded_gpu.waits - before + len(reads.calls))
    assert waits == {"warm-up": {0}, "training": {1}} | ({} if case == "rainbow" else {"pretraining": {1}})


@pytest.mark.parametrize("parts", ["agent=tiny_ddpg extractor=rollout", "agent=sac extractor=fourier"])
def test_the_manuals_own_agent_and_extractors_get_graphs(tmp_path, recorded_gpu, monkeypatch, parts):
    write_examples("extending.md", tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    words = ["env=slider", "device=cpu", "train.random_steps=20", "train.steps=30", "train.eval_episodes=1"]
    words += [*parts.split(), *["extractor.pretrain_steps=5"] * ("rollout" in parts)]

    def trained(name):
        return train_planned(
            plan(tmp_path / name, *words, source=ConfigSource(extra=tmp_path / "conf")).runs[0]
        )

    with eagerly():
        eager = trained("eager")
    assert_trained_alike(run := trained("graphed"), eager)
    assert (run.status()["backend"], run.status().get("notes")) == ("cuda_graph", None)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("FrozenCounter", "a step changes agent.calls in Python"),
        ("Rebinding", "a step changes agent.age in Python"),
        ("History", "a step changes agent.log.ages in Python"),
        ("Scheduled", "a step changes agent.schedule.calls in Python"),
        ("CountsOnItsBuffer", "a step changes agent.buffer.draws in Python"),
        ("NumPyNoise", "a step changes NumPy's generator"),
        ("ReadsTally", "it reads a Tally's count"),
        ("Waits", "it cannot be captured"),
        ("OverridesAct", "differ in the actions"),
    ],
)
def test_an_unsafe_agent_goes_on_eagerly_as_if_it_had_never_been_tried(tmp_path, recorded_gpu, name, cause):
    with eagerly():
        eager = train_here(tmp_path / "eager", sizes=own(name))
    run = train_here(tmp_path, sizes=own(name))
    (note,) = run.status()["notes"]
    assert cause in note and run.status()["backend"] == "cuda, eager"
    assert_same_run(run, eager)


def test_a_counter_that_no_attribute_holds_shows_in_the_comparison(tmp_path, recorded_gpu):
    train_here(tmp_path, "train.steps=23", sizes=own("GlobalCounter"))
    run = train_here(tmp_path, sizes=own("GlobalCounter"))
    (note,) = run.status()["notes"]
    assert "its replays and eager steps differ in agent.age" in note
    assert note in tables.footnotes({run: run.status()}, {run: "arm"})[0]
    assert any(note in caveat for caveat in analyse([run.path]).caveats)


def test_without_the_check_a_frozen_counter_would_be_a_wrong_run(tmp_path, recorded_gpu, monkeypatch):
    """So the stand-in can fail, and a counter in a buffer is what passes."""
    monkeypatch.setattr(steps, "_compare", lambda *outcomes: None)
    monkeypatch.setattr(steps.Snapshot, "changed_in_python", lambda self: [])
    ages = {
        name: weights(train_here(tmp_path / name, sizes=own(name)))["age"].item()
        for name in ("Annealed", "FrozenCounter")
    }
    assert ages == {"Annealed": 6, "FrozenCounter": 1}


def test_an_explicit_graph_fails_instead(tmp_path, recorded_gpu):
    with pytest.raises(UsageError, match=r"backend=cuda_graph: a step changes agent\.calls.*backend=auto"):
        train_here(tmp_path, "backend=cuda_graph", sizes=own("FrozenCounter"))


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (
            ("sac", "ofenet", "extractor._target_=graph_parts.Undeclared"),
            "Undeclared has not declared graph_safe",
        ),
        (("sac", "dummy", "optim._target_=torch.optim.NAdam"), "a graph needs Adam"),
    ],
)
def test_what_is_not_known_to_be_safe_stays_eager(tmp_path, recorded_gpu, case, cause):
    status = train_here(tmp_path, sizes=sizes_of(*case)).status()
    assert (status["state"], status["backend"], recorded_gpu.captures) == ("finished", "autograd", 0)
    assert cause in status["notes"][0]


def test_a_buffer_too_large_for_the_gpu_stays_on_the_host(monkeypatch):
    setup = dataclasses.replace(make_setup(device="cuda"), graphed=True)
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda device: (2 * 44_000 - 1, 10**9))
    buffer = ReplayBuffer(setup, 1_000)  # of 44 bytes each
    agent = torch.nn.Module()
    agent.buffer = buffer
    assert buffer.table.is_cpu and steps.has_buffer_on_host(agent)


@pytest.mark.parametrize("case", ["redq", "rainbow", "c51"])
def test_a_checkpoint_goes_from_the_gpus_backend_to_the_cpus_and_back(tmp_path, recorded_gpu, case):
    sizes, backends = sizes_of(*COVERED[case]), []
    for steps_in_all, backend in ((26, "auto"), (32, "autograd"), (38, "auto")):
        status = train_here(
            tmp_path, f"train.steps={steps_in_all}", f"backend={backend}", sizes=sizes
        ).status()
        backends.append((status["state"], status["backend"]))
    assert backends == [("finished", name) for name in ("cuda_graph", "autograd", "cuda_graph")]


def test_a_diverged_loss_is_no_fault_of_the_graph(tmp_path, recorded_gpu):
    status = train_here(tmp_path, "agent.reward_scale=1e38", sizes=sizes_of("sac", "dummy")).status()
    assert (status["reason"], status.get("notes")) == ("non-finite loss/critic at step 21", None)


def test_asking_for_a_graph_without_a_gpu_warns_and_trains(tmp_path):
    run = train_here(tmp_path, "backend=cuda_graph")
    assert "needs a GPU" in run.status()["notes"][0]
    assert_same_run(run, train_here(tmp_path / "plain"))


def test_tf32_makes_an_arm_of_its_own(tmp_path):
    exact, rounded = (planned.config for planned in plan(tmp_path, "tf32=false,true").runs)
    assert arm_hash(exact) != arm_hash(rounded)


@pytest.mark.parametrize("wanted", [True, False])
def test_the_keys_set_the_gpus_arithmetic(monkeypatch, wanted):
    monkeypatch.delenv("CUBLAS_WORKSPACE_CONFIG", raising=False)
    before = torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32
    monkeypatch.setattr(torch.utils.deterministic, "fill_uninitialized_memory", True)
    try:
        set_arithmetic(deterministic=wanted, tf32=wanted)
        assert torch.are_deterministic_algorithms_enabled() is wanted
        assert bool(os.environ.pop("CUBLAS_WORKSPACE_CONFIG", "")) is wanted
        assert torch.backends.cuda.matmul.allow_tf32 is torch.backends.cudnn.allow_tf32 is wanted
    finally:
        torch.use_deterministic_algorithms(False)
        torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = before


@pytest.mark.parametrize(
    ("recorded", "key"), [({}, "workers"), ({"slurm": {"submission": "gone", "task": 0}}, "runs_per_job")]
)
def test_a_full_gpu_names_the_packing_key_and_the_run_goes_on_later(tmp_path, monkeypatch, recorded, key):
    sizes = sizes_of("td3", "dummy", "agent._target_=graph_parts.Greedy")
    (planned,) = plan(tmp_path, *sizes).runs
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(worker.faulthandler, "dump_traceback_later", lambda seconds: None)
    with planned.run.lock():
        planned.enqueue(**recorded)
        assert worker.work(planned.run, worker.StopRequest()) == 1
    assert f"the GPU ran out of memory. Lower launcher.{key}," in planned.run.recorded_status()["reason"]
    monkeypatch.setattr("graph_parts.Greedy.memory_is_short", False)
    assert_same_run(train_here(tmp_path, sizes=sizes), train_here(tmp_path / "twin", sizes=sizes))
