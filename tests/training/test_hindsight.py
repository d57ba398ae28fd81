"""`agent.hindsight`."""

import contextlib

import numpy as np
import pytest
import torch
from parts import make_agent, make_setup
from support import assert_same_run, plan, tiny, train_here, untimed_metrics

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.buffers.hindsight import Goals, Hindsight
from ofenet_exp.buffers.mixed import MixedBuffer
from ofenet_exp.envs.instance import Instance
from ofenet_exp.envs.rewards import goal_rewards
from ofenet_exp.envs.task import Task
from ofenet_exp.interfaces import Transition
from ofenet_exp.training.trainer import Trainer

REACH = ["env=gym", "env.id=goal_tasks:Reach-v0", "env.isolation=none", "agent.hindsight=future"]
FLIP = [word.replace("Reach", "Flip") for word in REACH]
TRUE_GOAL, TRUE_REWARD = -7.0, 1000.0


def numbered_buffer(strategy, capacity=17):
    """Two environments, whose step t achieves 100 × env + t + 1. With each stored step's episode."""
    buffer = MixedBuffer(make_setup(obs_size=2, action_size=1, num_envs=2), capacity)
    buffer.hindsight = Hindsight(
        buffer, strategy, Goals(slice(0, 1), slice(1, 2), lambda a, d: (d - a)[:, 0])
    )
    starts, episodes = [(0, 5, 9), (0, 2, 3, 7, 11)], []
    for step in range(12):
        obs = np.array([[100 * env + step, TRUE_GOAL] for env in range(2)])
        firsts, never = np.array([step in each for each in starts]), np.zeros(2, bool)
        buffer.add(
            Transition(obs, obs[:, :1], np.full(2, TRUE_REWARD), obs + np.eye(2)[0], never, never, firsts)
        )
        episodes += [(100 * env + step, (env, sum(s <= step for s in starts[env]))) for env in range(2)]
        buffer.sample(4)  # so that the episodes are indexed as they come
    return buffer, dict(episodes[-capacity:])


@pytest.mark.parametrize("strategy", ["future", "final", "episode"])
def test_goals_are_uniform_over_what_the_stored_episode_achieved(strategy):
    torch.manual_seed(0)
    buffer, episodes = numbered_buffer(strategy)
    batch = buffer.sample(4, 10_000)
    step, goal = batch.obs.flatten(0, 1).numpy().T
    assert torch.equal(batch.obs[..., 1], batch.next_obs[..., 1])
    assert (goal != TRUE_GOAL).reshape(4, -1).mean(1) == pytest.approx(0.8, abs=0.015)
    assert np.array_equal(batch.reward.flatten(), np.where(goal == TRUE_GOAL, TRUE_REWARD, goal - step - 1))
    assert set(step) == set(episodes)
    for own, episode in episodes.items():
        fellows = [other + 1 for other in episodes if episodes[other] == episode]
        expected = {"future": [g for g in fellows if g > own], "final": fellows[-1:], "episode": fellows}[
            strategy
        ]
        goals, counts = np.unique(goal[(step == own) & (goal != TRUE_GOAL)], return_counts=True)
        assert goals.tolist() == expected
        assert counts / counts.sum() == pytest.approx(1 / len(expected), abs=0.04)
    true = buffer.sample_for_extractor(200)
    assert (true.obs[:, 1] == TRUE_GOAL).all() and (true.reward == TRUE_REWARD).all()


def test_each_reward_of_several_steps_is_for_the_new_goal():
    buffer, _ = numbered_buffer("final")
    batch = buffer.sample(2_000, gamma=0.5, n_step=3)
    rows = (
        torch.column_stack([batch.obs, batch.reward, batch.next_obs, batch.discount]).unique(dim=0).tolist()
    )
    # Steps 5 to 8 are one episode, which achieves 6, 7, 8 and 9.
    assert [row for row in rows if row[1] == 9] == [
        [5, 9, 3 + 2 / 2 + 1 / 4, 8, 9, 1 / 8],
        [6, 9, 2 + 1 / 2, 9, 9, 1 / 8],
        [7, 9, 1, 9, 9, 1 / 4],
        [8, 9, 0, 9, 9, 1 / 2],
    ]


@pytest.mark.parametrize("style", ["batched", "one pair", "first axis", "only batches"])
@pytest.mark.parametrize("rows", [1, 2, 3])
def test_compute_reward_may_take_batches_or_pairs_and_passes_through_reward_wrappers(style, rows):
    env = Instance(Task("goal_tasks:Reach-v0", {"style": style}, ["goal_tasks.Tripled"]))
    achieved, desired = np.zeros((3, 2)), np.array([[0.5, 0], [0.05, 0.05], [0.08, 0.08]])
    assert env.apply(goal_rewards, achieved[:rows], desired[:rows]).tolist() == [-3, 0, -3][:rows]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("env.id=Pendulum-v1", "needs observations that are a Dict"),
        ("env.id=ofenet/PointMaze-v0", "has no compute_reward"),
        ("env.kwargs.style='reads info'", "Its infos are empty"),
        ("env.kwargs.style=disagrees", "gave the reward -2, and compute_reward gives -1"),
        ("env.train_wrappers=[goal_tasks.Bonus]", "has to be a gymnasium.RewardWrapper"),
        ("env.action_repeat=2", "not a repeat's"),
        ("agent.hindsight=last", "'none', 'future', 'final' or 'episode'"),
    ],
)
def test_a_task_that_cannot_have_it_is_refused(tmp_path, words, message):
    with pytest.raises(UsageError, match=f"agent.hindsight=.*{message}"):
        plan(tmp_path, *tiny("sac", "dummy"), *REACH, words)


def test_it_makes_an_arm_only_where_it_acts(tmp_path):
    planned = plan(tmp_path, *REACH[:3], "agent=sac,ppo", "agent.hindsight=none,future")
    labels = [run.run.arm.rpartition("-")[0].split("-") for run in planned.runs]
    assert [[word for word in label if "hindsight" in word] for label in labels] == [
        ["hindsight=none"],
        ["hindsight=future"],
        [],
    ]
    assert "agent.hindsight does not apply to agent=ppo, and is ignored there." in planned.notes
    assert planned.runs[0].config["agent"] == plan(tmp_path, *REACH[:3], "agent=sac").shared["agent"]


@pytest.mark.parametrize(
    "words",
    [
        pytest.param(
            [*tiny("sac", "ofenet"), *REACH, "env.isolation=auto", "agent.normalize_features=true"],
            marks=pytest.mark.slow,
        ),
        pytest.param(
            [*tiny("rainbow", "dummy"), *FLIP, "env.num_envs=2", "env.kwargs.masked=true"],
            marks=pytest.mark.slow,
        ),
        [*tiny("sac", "dummy"), *REACH, "env.num_envs=2"],
        pytest.param([*tiny("td3", "cnn"), *REACH, "env.kwargs.picture=true"], marks=pytest.mark.slow),
    ],
    ids=["own process", "priorities", "plain", "images"],
)
def test_it_resumes_exactly(tmp_path, words):
    words = [*words, "agent.buffer_size=27"]
    train_here(tmp_path, "train.steps=36", sizes=words)
    assert_same_run(train_here(tmp_path, sizes=words), train_here(tmp_path / "straight", sizes=words))


BATCHED = ["env.api=vector", "env.kwargs.vectorization_mode=sync", "env.num_envs=2"]
CLIPPED = "env.train_wrappers=[{_target_:gymnasium.wrappers.vector.ClipReward,min_reward:-0.5}]"


def test_a_batched_simulator_gives_rewards_through_its_wrappers(tmp_path):
    with trainer_for(tmp_path, *tiny("dqn", "dummy"), *FLIP, *BATCHED, CLIPPED) as trainer:
        for _ in range(20):
            trainer.interact(learning=False)
        batch = trainer.agent.buffer.sample(200)
    reached = (batch.next_obs[:, :3] == batch.next_obs[:, 3:]).all(1)
    assert torch.equal(batch.reward, torch.where(reached, 0, -0.5)) and 0 < reached.sum() < 200


@pytest.mark.slow
def test_a_subclass_keeps_a_buffer_and_a_key_of_its_own(tmp_path):
    own = [*tiny("td7", "dummy"), *REACH[:3], "agent._target_=goal_agents.OwnBuffer"]
    assert train_here(tmp_path, "train.steps=25", sizes=own).status()["state"] == "finished"
    with pytest.raises(UsageError, match=r"which goal_agents.OwnBuffer replaces"):
        plan(tmp_path, *own, REACH[-1])
    with trainer_for(
        tmp_path, *own, "agent._target_=goal_agents.OwnKey", "agent.hindsight=future"
    ) as trainer:
        assert (trainer.agent.strategy, trainer.agent.buffer.hindsight) == ("future", None)


@pytest.mark.slow
def test_pandas_reach_is_relabelled_in_its_own_process(tmp_path):
    words = ["env=gym", "env.id=panda_gym:PandaReach-v3", "agent.hindsight=future"]
    with trainer_for(tmp_path, *tiny("sac", "dummy"), *words) as trainer:
        for _ in range(40):
            trainer.interact(learning=False)
        batch = trainer.agent.buffer.sample(200)
    distances = (batch.next_obs[:, :3] - batch.next_obs[:, 3:6]).norm(dim=1)
    assert torch.equal(batch.reward, -(distances > 0.05).float()) and 0 < -batch.reward.sum() < 200


def trainer_for(tmp_path, *words):
    return contextlib.closing(Trainer(plan(tmp_path, *words).shared, torch.device("cpu"), 99, pytest.fail))


def test_td7s_encoder_gets_true_transitions_and_its_critics_do_not(tmp_path, monkeypatch):
    with trainer_for(tmp_path, *tiny("td7", "sale"), *REACH) as trainer:
        agent, goals = trainer.agent, {"learn": set(), "update": set()}
        for owner, name in ((agent, "learn"), (agent.extractor, "update")):
            plain, seen = getattr(owner, name), goals[name]
            monkeypatch.setattr(
                owner, name, lambda b, f=plain, s=seen: s.update(b.obs[:, 2].tolist()) or f(b)
            )
        for _ in range(10):
            trainer.interact(learning=True)
    assert goals["update"] == {agent.buffer.table[0, 2].item()} < goals["learn"]


def test_a_scale_of_rewards_allows_for_those_that_only_hindsight_gives(tmp_path):
    with trainer_for(tmp_path, *tiny("xqc", "dummy"), *REACH, "env.kwargs.miss=0") as trainer:
        trainer.interact(learning=True)
        assert trainer.agent.buffer.sample_for_extractor(1).reward == 0
        assert trainer.agent.scaled(torch.ones(1)).item() == pytest.approx(2)  # the returns are 1 and 0


@pytest.mark.slow
def test_dqn_flips_ten_bits_only_with_it(tmp_path):
    words = [
        *FLIP,
        "agent=dqn",
        "env.kwargs.bits=10",
        "env.kwargs.max_episode_steps=10",
        "agent.hidden=[128]",
    ]
    words += ["agent.gamma=0.9", "agent.train_every=1", "agent.target_every=100", "agent.epsilon_steps=2000"]
    words += ["optim.lr=2e-3", "train.steps=4000", "train.random_steps=200", "train.eval_episodes=20"]
    with_it, without = (
        untimed_metrics(train_here(tmp_path, f"agent.hindsight={each}", sizes=words))[-1]["eval/success"]
        for each in ("future", "none")
    )
    assert with_it >= 0.9 and without <= 0.2


def test_other_goals_survive_the_normaliser_where_the_tasks_own_never_moves():
    agent, no = make_agent(action_size=1, normalize_features=True), np.zeros(1, bool)
    goals = Goals(slice(0, 1), slice(1, 2), lambda achieved, desired: (achieved - desired)[:, 0])
    agent.buffer.hindsight = Hindsight(agent.buffer, "future", goals)
    for step in range(20):
        obs, next_obs = (np.float32([[place, 30, 0]]) for place in (step, step + 1))
        agent.observe(Transition(obs, obs[:, :1], np.zeros(1), next_obs, no, no, np.array([step == 0])))
    torch.manual_seed(0)
    assert len(agent.buffer.sample(5_000).obs[:, 1].unique()) == 21
