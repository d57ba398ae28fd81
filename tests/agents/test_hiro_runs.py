"""HIRO in whole runs: its settings, its mazes, its videos, and that it learns."""

import contextlib

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
import torch
from support import plan, tiny, train_here

from ofenet_exp import load_policy
from ofenet_exp.agents.hiro.settings import entries
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.cli import main
from ofenet_exp.envs.codec import Codec
from ofenet_exp.envs.episodes import Stream, derive_seed
from ofenet_exp.envs.maze import SUBGOAL_COLOUR, unbounded
from ofenet_exp.training.trainer import Trainer

MAZE = ["agent=hiro", "env=point_maze"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("env=pendulum", "no achieved_goal, so agent.subgoal must name .* from 0 to 2"),
        ("env=gym env.id=toy_envs:Painted-v0 env.isolation=none extractor=cnn", "coordinates, not images"),
        ("agent.subgoal=acheived_goal", r"Did you mean achieved_goal.*desired_goal \(2 to 3\)"),
        ("agent.task_goal=[4]", "agent.task_goal.*has no 4"),
        ("agent.subgoal=[]", "it is empty"),
        ("agent.subgoal=[achieved_goal,1]", "twice"),
        ("agent.subgoal=all", r"entries \[2, 3\] are the task's goal"),
        ("agent.subgoal_limit=[1,2,3]", "has 2 coordinates"),
        ("agent.subgoal_limit=[1,0]", "greater than 0"),
    ],
)
def test_bad_settings_are_refused_before_the_launch(tmp_path, words, message):
    with pytest.raises(UsageError, match=message):
        plan(tmp_path, *MAZE, *words.split())


def test_a_glob_leaves_it_out_where_no_coordinates_are_named(tmp_path):
    planned = plan(tmp_path, "agent=glob([hiro,td3])")
    assert len(planned.runs) == 1
    assert "Left out of the glob: agent=hiro" in planned.notes[0]


def test_names_and_numbers_find_the_entries_of_the_flattened_observation():
    arm = gym.spaces.Dict(speed=unbounded(1), tip=unbounded(2))
    space = gym.spaces.Dict([("mode", gym.spaces.Discrete(3)), ("arm", arm), ("achieved_goal", unbounded(1))])
    codec = Codec.of(space, gym.spaces.Box(-1, 1))
    flat = codec.flatten({"mode": 0, "arm": {"speed": [5], "tip": [6, 7]}, "achieved_goal": [8]})
    for named, values in [("auto", [8]), ("arm", [5, 6, 7]), (["arm.tip", -1, 0], [6, 7, 8, 1]), (3, [5])]:
        assert flat[entries("subgoal", named, codec.spaces)].tolist() == values


def steer(env, waypoints):
    """The last distance to the goal, and whether that is a success."""
    obs = env.reset(seed=0)[0]
    for waypoint in np.repeat(waypoints, 20, axis=0):
        obs, reward, _, _, info = env.step(waypoint - obs["achieved_goal"])
    return -reward, info["is_success"]


def test_the_point_reaches_the_test_goal_only_by_the_detour():
    env = gym.make("ofenet/PointMaze-v0", goal=[0, 16], disable_env_checker=True)
    assert steer(env, [[0, 16]] * 4) == (12, False)
    assert steer(env, [[13, 0], [13, 16], [0, 16]]) == (0, True)
    assert steer(env, [[13, 8], [0, 8]]) == (pytest.approx(np.hypot(12, 8)), False)
    assert steer(env, [[13, 0], [13, 16], [0, 16], [-9, 0]]) == (pytest.approx(np.hypot(4, 4)), False)


def test_the_ants_walls_are_where_the_points_are_and_stop_it():
    env = gym.make("ofenet/AntMaze-v0", goal=[0, 16]).unwrapped
    assert (env.dt, env.action_space.high.tolist()) == (0.1, [30] * 8)
    for place, axis, speed, wall in [((0, 2), 1, 9, 4), ((14, 8), 0, -9, 12), ((18, 16), 0, 9, 20)]:
        env.reset(seed=0)
        env.data.qpos[:2], env.data.qvel[axis] = place, speed
        obs, reward, *_ = [env.step(np.zeros(8)) for _ in range(5)][-1]
        assert 0 < (wall - obs["achieved_goal"][axis]) * np.sign(speed) < 1.9
        assert reward == -np.linalg.norm(obs["achieved_goal"] - [0, 16])


def recorded(tmp_path, *words):
    """Where each frame has the subgoal's colour, and the policy's subgoal and its target at each step."""
    sizes = [*tiny("hiro", "dummy"), *words, "train.steps=5", "env.kwargs.max_episode_steps=5"]
    run, video = train_here(tmp_path, sizes=sizes), tmp_path / "video.mp4"
    policy = load_policy(run.path)
    policy.network.manager.net[-1].bias.data[:] = policy.network.space.limit.new_tensor([1.0, -0.3])
    del policy.description["checksum"]
    policy.save(file := tmp_path / "policy.safetensors", 5)
    assert main(["eval", str(file), "--video", str(video)]) == 0
    about, *frames = imageio_ffmpeg.read_frames(str(video))
    pixels = np.frombuffer(b"".join(frames), np.uint8).reshape(-1, *about["size"][::-1], 3)
    env, subgoals = policy.task.make(), []
    obs = env.reset(seed=derive_seed(0, Stream.EVALUATION_EPISODES, 0))[0]
    for _ in range(5):
        obs = env.step(policy(obs))[0]
        subgoals.append((policy.network.goal[0].numpy(), policy.network.target[0].numpy()))
    return np.abs(pixels - np.array(SUBGOAL_COLOUR)).max(-1) < 40, subgoals


def test_a_video_of_the_maze_shows_the_subgoal_where_it_is(tmp_path):
    marked, subgoals = recorded(tmp_path, "env=point_maze", "agent.subgoal_limit=3")
    assert not marked[0].any()
    for frame, (_, target) in zip(marked[1:], subgoals, strict=True):
        row, column = np.argwhere(frame).mean(0)
        assert [column / 10 - 4, 20 - row / 10] == pytest.approx(target, abs=0.2)


@pytest.mark.slow
def test_a_task_that_cannot_draw_it_gets_gauges(tmp_path):
    marked, subgoals = recorded(tmp_path, "env=pendulum")
    middle = marked.shape[2] // 8
    for frame, (shares, _) in zip(marked[1:], subgoals, strict=True):
        ends = [max(np.flatnonzero(frame[row]) - middle, key=abs, default=0) for row in (6, 18)]
        assert ends == pytest.approx(middle * shares.clip(-1, 1), abs=4)


def last_success(config):
    trainer = Trainer(config, torch.device("cpu"), config["train"]["steps"], pytest.fail)
    with contextlib.closing(trainer):
        while trainer.phase != "done":
            trainer.advance()
        return trainer.evaluate()[-1]["eval/success"]


@pytest.mark.slow
def test_the_defaults_learn_a_task_in_other_units(tmp_path):
    task = "env=gym env.id=subgoal_envs:Stage-v0 env.isolation=none agent.subgoal=[0,1] agent.task_goal=[4,5]"
    sizes = "extractor=dummy agent.hidden=[64,64] train.random_steps=1000 train.steps=5000"
    assert last_success(plan(tmp_path, "agent=hiro", *task.split(), *sizes.split()).runs[0].config) >= 0.8


@pytest.mark.survey
def test_it_finds_the_detour(tmp_path):
    runs = plan(tmp_path, *MAZE, "seed=0,1,2", "train.eval_every=1e9").runs
    assert np.median([last_success(run.config) for run in runs]) >= 0.8
