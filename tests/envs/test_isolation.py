"""No instance of a user's simulator disturbs another, the run or the machine."""

import os
import signal

import numpy as np
import psutil
import pytest
from awkward_runs import HERE, on, returns
from support import assert_same_run, launch, ofenet, start, statuses, train_here, untimed_metrics, wait_for

from ofenet_exp.basics.errors import TaskFailed
from ofenet_exp.cli import main
from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.instance import Instance
from ofenet_exp.envs.isolated import instance_of
from ofenet_exp.envs.task import Task
from ofenet_exp.runs.folder import find_runs
from ofenet_exp.training.evaluation import Evaluator


def alive(scratch):
    pids = [int(word) for word in (scratch / "pids").read_text().split()]
    assert pids
    return [pid for pid in pids if psutil.pid_exists(pid) and psutil.Process(pid).status() != "zombie"]


@pytest.mark.parametrize(
    ("name", "kwargs", "more"),
    [
        ("CommonBlock", {}, ["env.num_envs=2"]),
        ("DefaultWorld", {}, []),
        ("OncePerProcess", {}, ["train.eval_episodes=2"]),
        ("OneLicence", {"scratch": None}, []),
        ("CommonBlock", {}, ["env.isolation=turns"]),
        ("GlobalNoise", {}, []),
        ("Wanders", {"scratch": None}, []),
        ("OddValues", {}, []),
        *(("BadClose", {"how": how}, []) for how in ("raise", "exit", "crash")),
    ],
)
def test_an_awkward_simulator_gives_true_returns_and_resumes_exactly(tmp_path, name, kwargs, more):
    sizes, folder = (
        [*on(name, **{key: value or tmp_path for key, value in kwargs.items()}), *more],
        os.getcwd(),
    )
    train_here(tmp_path, "train.steps=36", sizes=sizes)
    run = train_here(tmp_path, sizes=sizes)
    assert returns(run) == {10}
    assert "notes" not in run.status()
    assert_same_run(run, train_here(tmp_path / "twin", sizes=sizes))
    assert (os.getcwd(), os.environ["OMP_NUM_THREADS"]) == (folder, "1")


@pytest.mark.parametrize("library", ["numpy", pytest.param("torch", marks=pytest.mark.slow)])
def test_every_instance_of_a_run_is_built_from_the_same_draws(tmp_path, library):
    more = ["env.isolation=turns", "train.steps=20", "train.eval_every=15"]
    run = train_here(tmp_path, *more, sizes=on("Drawn", library=library))
    assert (len(returns(run)), returns(run, "success")) == (1, {1})


def test_a_task_that_ignores_its_seed_is_not_scored_on_one_episode(tmp_path, capsys):
    run = train_here(tmp_path, "train.eval_episodes=2", "train.steps=5", sizes=on("OwnGenerator"))
    generator = np.random.default_rng(0)
    assert run.status()["return"] == pytest.approx(generator.random(20).sum() / 2)
    assert main(["eval", str(run.path)]) == 0
    assert f"mean return {run.status()['return']:.2f}" in capsys.readouterr().out


def test_without_isolation_instances_share_the_process_and_a_failing_close_still_undoes_nothing(tmp_path):
    assert len(returns(train_here(tmp_path, "env.isolation=none", sizes=on("CommonBlock")))) > 1
    run = train_here(tmp_path, "env.isolation=none", sizes=on("BadClose", how="raise"))
    assert run.status()["state"] == "finished"


@pytest.mark.parametrize(
    "env_id", ["Pendulum-v1", "HopperBulletEnv-v0", "Ant-v5", "ALE/Pong-v5", "ofenet/Catch-v0"]
)
def test_a_built_in_task_stays_in_the_process(env_id):
    assert type(instance_of(Task(env_id, wrappers=["gymnasium.wrappers.ClipReward"]), 0)) is Instance


@pytest.mark.parametrize("env_id", ["awkward:Wears-v0", "BipedalWalker-v3"])
def test_a_score_does_not_depend_on_earlier_episodes(env_id):
    instance = instance_of(Task(env_id, {"max_episode_steps": 60}), 0)
    codec = Codec.of(*instance.facts()[:2])
    evaluator = Evaluator(instance, codec, 0, lambda: None)

    def play():
        episodes = evaluator.played(lambda obs: 0 * obs[:, : codec.spaces.action_size] + 0.5, 2)
        return [episode.total_reward for episode in episodes]

    assert play() == play()


def test_a_box2d_task_resumes_exactly_after_earlier_episodes(tmp_path):
    overrides = ["env=gym", "env.id=BipedalWalker-v3", "extractor=dummy"]
    train_here(tmp_path, *overrides, "train.steps=48")
    assert_same_run(train_here(tmp_path, *overrides), train_here(tmp_path / "twin", *overrides))


@pytest.mark.parametrize("joins", [pytest.param(0, marks=pytest.mark.slow), 1])
def test_a_run_leaves_no_process_behind(tmp_path, joins):
    assert returns(
        train_here(tmp_path, "train.steps=15", sizes=on("Spawns", scratch=tmp_path, joins=joins))
    ) == {10}
    assert alive(tmp_path) == []


@pytest.mark.slow
def test_a_worker_that_is_killed_leaves_no_process_behind(tmp_path):
    with start(tmp_path, *on("Spawns", scratch=tmp_path), "train.steps=1e6", cwd=HERE) as launcher:
        (status,) = wait_for(
            lambda: [status for status in statuses(tmp_path) if status["state"] == "running"]
        )
        family = psutil.Process(launcher.pid).children(recursive=True)
        os.kill(status["pid"], signal.SIGKILL)
        launcher.communicate(timeout=60)
    wait_for(lambda: not alive(tmp_path), seconds=20)
    wait_for(lambda: all(not p.is_running() or p.status() == "zombie" for p in family), seconds=20)


@pytest.mark.parametrize(("how", "cause"), [("none", "gave reward=None"), ("stop", "SystemExit: STOP 7")])
def test_a_simulator_that_breaks_is_a_failure_and_no_divergence(tmp_path, how, cause):
    with pytest.raises(TaskFailed, match=cause):
        train_here(tmp_path, sizes=on("Breaks", how=how))


@pytest.mark.slow
def test_a_stall_shows_in_status_and_with_its_stack_in_the_log(tmp_path):
    with start(tmp_path, *on("Breaks", how="hang", scratch=tmp_path), cwd=HERE) as launcher:
        wait_for(lambda: "stalled for" in ofenet("status", tmp_path).stdout, pause=3)
        (run,) = find_runs(tmp_path)
        wait_for(
            lambda: "in reward" in run.log_path.read_text() and "in interact" in run.log_path.read_text()
        )
        launcher.terminate()
        launcher.communicate(timeout=90)
    assert run.status()["state"] == "interrupted"
    assert "had stalled for" in run.status()["reason"]
    assert "memory" not in run.status()["reason"]
    wait_for(lambda: not alive(tmp_path), seconds=20)


@pytest.mark.slow
def test_a_term_to_every_process_still_saves_the_run(tmp_path):
    """As SLURM sends it."""
    sizes = [*on("Plain"), "train.checkpoint_every=1e6", "train.eval_every=1e6"]
    with start(tmp_path, *sizes, "train.steps=1e6", cwd=HERE) as launcher:
        wait_for(lambda: any(status["step"] > 50 for status in statuses(tmp_path)))
        for process in psutil.Process(launcher.pid).children(recursive=True):
            process.terminate()
        launcher.communicate(timeout=60)
    (run,) = find_runs(tmp_path)
    step = run.status()["step"]
    assert run.status()["reason"] == "stopped by SIGTERM"
    assert launch(tmp_path, *sizes, f"train.steps={step + 5}", cwd=HERE).returncode == 0
    assert f"continuing from step {step}" in run.log_path.read_text()
    assert untimed_metrics(run)[-1]["eval/return"] == 10
