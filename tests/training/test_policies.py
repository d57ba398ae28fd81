"""Saved policies: loading, playing, recording, and starting another run."""

import json
import re
import shutil
import sys

import gymnasium as gym
import imageio_ffmpeg
import numpy as np
import pytest
import safetensors.torch
import torch
import toy_parts
from support import TINY, ofenet, plan, train_here, untimed_metrics, weights

from ofenet_exp import load_policy
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.cli import main
from ofenet_exp.envs.episodes import Stream, derive_seed
from ofenet_exp.training.policy_file import read_policy

FOURIER = ["extractor=dummy", "extractor._target_=toy_parts.Fourier"]


@pytest.mark.parametrize("env_id", ["Pendulum-v1", "toy_envs:Nested-v0"])
def test_the_file_alone_acts_exactly_as_evaluation_did(tmp_path, env_id):
    run = train_here(tmp_path / "runs", "env=gym", f"env.id={env_id}", "seed=4")
    evaluated = untimed_metrics(run)[-1]["eval/return"]
    file = shutil.copy(run.policy_path, tmp_path)
    shutil.rmtree(tmp_path / "runs")
    generator_before = torch.get_rng_state()
    policy, env = load_policy(file), gym.make(env_id, max_episode_steps=17)
    assert torch.equal(torch.get_rng_state(), generator_before)
    obs, total = env.reset(seed=derive_seed(4, Stream.EVALUATION_EPISODES, 0))[0], 0.0
    for _ in range(17):
        action = policy(obs)
        assert env.action_space.contains(action)
        obs, reward, *_ = env.step(action)
        total += reward
    assert total == evaluated


def test_a_loaded_policy_can_be_saved_again(tmp_path):
    policy = load_policy(train_here(tmp_path).path)
    policy.save(tmp_path / "copy.safetensors", 7)
    assert load_policy(tmp_path / "copy.safetensors")([0.6, 0.8, 1.0]) == policy([0.6, 0.8, 1.0])


def test_an_observation_of_the_wrong_size_is_refused(tmp_path):
    with pytest.raises(ValueError, match="one observation of 3 numbers, got 6"):
        load_policy(train_here(tmp_path).path)(np.zeros(6))


def test_a_users_class_loads_only_when_allowed(tmp_path):
    run = train_here(tmp_path, *FOURIER)
    with pytest.raises(UsageError, match=r"allow=\['toy_parts.Fourier'\]"):
        load_policy(run.path)
    by_class, by_name = (
        load_policy(run.path, allow=[kind]) for kind in (toy_parts.Fourier, "toy_parts.Fourier")
    )
    assert by_class([1, 0, 0]) == by_name([1, 0, 0]) != 0


def rewrite(path, change):
    description, tensors = read_policy(path)
    description.pop("checksum", None)  # as in format 1
    description["format"] = 1
    change(description)
    path.write_bytes(safetensors.torch.save(tensors, {"ofenet_exp": json.dumps(description)}))


def test_nothing_that_the_file_names_is_imported(tmp_path, monkeypatch, capsys):
    (tmp_path / "named_by_file.py").write_text("class Net: pass")
    monkeypatch.syspath_prepend(tmp_path)
    file = train_here(tmp_path).policy_path
    rewrite(file, lambda description: description["env"].update(id="named_by_file:A-v0"))
    assert main(["eval", str(file)]) == 2
    assert "--allow named_by_file" in capsys.readouterr().err
    rewrite(file, lambda description: description["policy"].update({"class": "named_by_file.Net"}))
    with pytest.raises(UsageError, match=r"named_by_file\.Net"):
        load_policy(file)
    assert "named_by_file" not in sys.modules


def test_files_that_are_not_usable_say_why(tmp_path):
    file = train_here(tmp_path).policy_path
    rewrite(file, lambda description: description["policy"]["arguments"].update(hidden=[3]))
    with pytest.raises(UsageError, match="does not fit"):
        load_policy(file)
    rewrite(file, lambda description: description.update(format=99))
    with pytest.raises(UsageError, match="Upgrade ofenet-exp"):
        load_policy(file)
    file.write_bytes(file.read_bytes()[:-9])
    with pytest.raises(UsageError, match="damaged"):
        load_policy(file)
    with pytest.raises(UsageError, match="There is no"):
        load_policy(tmp_path)


def test_eval_gives_the_runs_last_score(tmp_path, capsys):
    run = train_here(tmp_path, "train.eval_episodes=3", *FOURIER)
    assert main(["eval", str(run.path), "--allow", "toy_parts.Fourier"]) == 0
    assert f"mean return {run.status()['return']:.2f}, std" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("env", "name"),
    [
        ("pendulum", "a video.mp4"),
        ("lunarlander", "b.gif"),
        ("hopper_bullet", "c.webm"),
        pytest.param("halfcheetah", "d.mp4", marks=pytest.mark.slow),
    ],
)
def test_eval_records_the_first_episode_without_a_display(tmp_path, monkeypatch, env, name):
    monkeypatch.delenv("DISPLAY", raising=False)
    run = train_here(tmp_path, f"env={env}", "env.kwargs.max_episode_steps=4", "train.steps=5")
    arguments = ["eval", str(run.path), "--episodes", "2", "--video", str(tmp_path / "videos" / name)]
    if env == "halfcheetah":  # MuJoCo picks its renderer when it is first imported
        result = ofenet(*arguments)
        if "found no renderer" in result.stderr:
            pytest.skip("no EGL or OSMesa")
        assert result.returncode == 0, result.stderr
    else:
        assert main(arguments) == 0
    _, *frames = imageio_ffmpeg.read_frames(str(tmp_path / "videos" / name))
    assert len(frames) == 5
    assert frames[0] != frames[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--episodes 0", "give 1 or more"),
        ("--video a.txt", r"ends in \.mp4"),
        ("--video a.mp4", "cannot draw itself"),
    ],
)
def test_eval_refuses_bad_input(tmp_path, capsys, arguments, message):
    run = train_here(tmp_path, "env=gym", "env.id=toy_envs:Drift-v0", "train.steps=5")
    assert main(["eval", str(run.path), *arguments.split()]) == 2
    assert re.search(message, capsys.readouterr().err)


def test_a_pretrained_extractor_starts_another_run(tmp_path):
    source = train_here(tmp_path / "source", "train.steps=20")
    frozen = [
        f"extractor.pretrained='{source.path}'",
        "extractor.pretrain_steps=0",
        "extractor.updates_per_step=0",
    ]
    run = train_here(tmp_path, "seed=1", *frozen)

    def extractor(run):
        return {name: tensor for name, tensor in weights(run).items() if ".extractor." in name}

    torch.testing.assert_close(extractor(run), extractor(source), rtol=0, atol=0)
    assert len(plan(tmp_path, *TINY, "extractor=ofenet,dummy", f"{frozen[0]},null").runs) == 3
    other_head = train_here(tmp_path, *frozen, "extractor.target_dim=2")
    assert torch.equal(
        *(extractor(r)["policy.extractor.state_branch.layers.0.0.weight"] for r in (other_head, source))
    )
    for change in ("extractor.units=5", "extractor.activation=relu"):
        with pytest.raises(UsageError, match="does not fit this extractor"):
            plan(tmp_path, *TINY, *frozen, change)
    train_here(tmp_path / "source")  # other weights make another run
    assert plan(tmp_path, *TINY, "seed=1", *frozen).runs[0].action == "new"
