"""A PettingZoo task as the loop sees it, and those that are refused."""

import sys
from pathlib import Path

import harbour
import numpy as np
import pytest
import torch
from support import plan

from ofenet_exp.basics.errors import Diverged, UsageError
from ofenet_exp.envs.episodes import Episode
from ofenet_exp.envs.instance import Instance
from ofenet_exp.envs.task import Task
from ofenet_exp.envs.team_codec import codec_of

TOY = "env=pettingzoo env.id=toy_teams env.isolation=none agent=mappo extractor=dummy"
SPREAD = f"{TOY} env.id=mpe2.simple_spread_v3"


def play(module="toy_teams", kwargs=None, action=None, **settings):
    """One episode, and each group's seats after every step."""
    instance = Instance(Task(module, kwargs or {}, api="pettingzoo", **settings))
    codec = codec_of(*instance.facts()[:2], None, True)
    episode, seen, generator = Episode(instance, codec, 0), [], np.random.default_rng(0)
    while not episode.over:
        episode.step(codec.random_action(generator, episode.obs) if action is None else action)
        seen.append(episode.obs)
    return episode, codec.spaces.seats(torch.tensor(np.array(seen)))


@pytest.mark.filterwarnings("ignore:The old environment creation API")
def test_the_stand_in_follows_pettingzoos_api():
    from pettingzoo.test import parallel_api_test

    env = harbour.parallel_env()
    env.action_space("keeper").sample = lambda mask=None: 0  # the API test reads no mask from an info
    parallel_api_test(env, num_cycles=50)


@pytest.mark.parametrize("quirk", [None, "stays", "vanishes", "arrays", "no_last_look"])
def test_agents_leave_and_join_and_only_a_time_limit_leaves_a_value(quirk):
    episode, (seats,) = play(kwargs={"quirk": quirk})
    assert seats.acts.tolist() == [[1, 1, 0], [0, 1, 1], [0, 0, 1], [0, 0, 0]]
    assert seats.lives.tolist() == [[1, 1, 0], [0, 1, 1], [0, 1, 1], [0, 0, 1]]
    assert seats.reward.tolist() == [[1, 10, 0], [1, 10, 0], [0, 10, 100], [0, 0, 100]]
    assert episode.total_reward == pytest.approx((2 + 30 + 200) / 3)
    mask, last_time = [1, 1, 0, 1, 0], 3 if quirk == "no_last_look" else 4
    assert seats.obs[-1].tolist() == [[0] * 14, [0] * 14, [last_time, *mask, 0, 0, 1, *mask]]


def test_a_limit_a_repeat_and_a_wrapper_act_on_each_agent():
    episode, (seats,) = play(kwargs={"max_episode_steps": 3}, action_repeat=5, wrappers=["toy_teams.Doubled"])
    assert seats.reward.tolist() == [[4, 40, 0], [0, 20, 200]]
    assert (seats.acts[-1].tolist(), seats.lives[-1].tolist()) == ([0, 0, 0], [0, 1, 1])
    assert episode.total_reward == pytest.approx(264 / 3)


def test_a_mask_may_come_from_the_tasks_method():
    episode, _ = play(kwargs={"game": "xor"}, wrappers=["toy_teams.OnlyOnes"], action_masks=True)
    assert episode.opening[[4, 5, 13, 14]].tolist() == [0, 1, 0, 1]


def test_spread_returns_what_mpe2_pays():
    from mpe2 import simple_spread_v3

    env, totals = simple_spread_v3.parallel_env(), np.zeros(3)
    env.reset(seed=0)
    while env.agents:
        totals += list(env.step(dict(zip(env.agents, (0, 1, 4), strict=True)))[1].values())
    episode, (seats,) = play("mpe2.simple_spread_v3", action=np.array([0.0, 1, 4]))
    assert episode.total_reward == pytest.approx(totals.mean())
    assert (len(seats.lives), seats.lives.all()) == (25, True)
    np.testing.assert_array_equal(episode.obs[-54:], env.state())


def test_faults_after_the_first_step_are_named():
    with pytest.raises(Diverged, match="reward"):
        play(kwargs={"quirk": "nan"})
    with pytest.raises(ValueError, match=r"a state\(\) of 2 numbers, got 1"):
        play(kwargs={"quirk": "shrinking_state"})


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("env=spread agent=a2c", r"has several\. Choose one of maac, mappo, ppo\."),
        ("env=cartpole agent=maac", r"has one\. Choose one of a2c, .*dqn, ppo, .* or env=spread"),
        (f"{SPREAD} extractor=cnn", "it reads images.*agent_0"),
        (f"{SPREAD} extractor=ofenet extractor.target_dim=22", "only 21 entries"),
        (f"{SPREAD} env.id=mpe2.simple_sprad_v3", "Did you mean mpe2.simple_spread_v3"),
        (f"{SPREAD} env.kwargs.max_episode_steps=0", "a whole number above 0"),
        (f"{SPREAD} agent.rollout_steps=1e7 agent.hidden=[65536]", "the limit for a run"),
        (f"{TOY} env.id=toy_teams.py", r"without \.py"),
        (f"{TOY} env.id=toy_envs", "has no parallel_env"),
        (f"{TOY} env.kwargs.speed=1", "unexpected keyword argument 'speed'"),
        (f"{TOY} env.kwargs.quirk=unlisted", "lists its possible_agents"),
        (f"{TOY} env.kwargs.quirk=text", r"its actions are a Text.*\(agent early\)"),
        (f"{TOY} env.kwargs.quirk=blind", "no observation for its agent 'cut'"),
        (f"{TOY} env.kwargs.quirk=old", r"returns \(observations, infos\)"),
    ],
)
def test_what_cannot_work_is_refused_before_a_launch(tmp_path, words, cause):
    with pytest.raises(UsageError, match=cause):
        plan(tmp_path, *words.split())


def test_without_the_extra_its_name_is_given(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [path for path in sys.path if not (Path(path) / "mpe2").exists()])
    for name in ("mpe2", "mpe2.simple_spread_v3"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    with pytest.raises(UsageError, match=r"ofenet-exp\[pettingzoo\]"):
        plan(tmp_path, *SPREAD.split())
