"""HIRO's mathematics, against values worked out by hand or by plain loops."""

import itertools

import numpy as np
import pytest
import torch
from parts import make_setup

from ofenet_exp.agents.hiro import HIRO
from ofenet_exp.agents.hiro.level import Steps
from ofenet_exp.extractors.dummy import Dummy
from ofenet_exp.interfaces import Transition

PARTS = (("achieved_goal", 0, 2), ("desired_goal", 2, 4))


def make_hiro(num_envs=1, **settings):
    torch.manual_seed(0)
    setup = make_setup(4, 2, num_envs, optimizer={"kind": torch.optim.SGD, "lr": 0.05}, parts=PARTS)
    small = {"hidden": [8], "batch_size": 16, "horizon": 3, "manager_every": 2}
    return HIRO(setup, Dummy(setup), **small | settings)


def walk(agent, steps, envs=1, units=(1, 1), reward_unit=1, learning=False):
    """A point that moves by its action, in episodes of 7 steps and, in a second environment, of 5."""
    generator, units = np.random.default_rng(0), np.tile(units, 2).astype("f")
    state, ages, lengths = np.zeros((envs, 4), "f"), np.zeros(envs, int), np.array([7, 5][:envs])
    transitions = []
    for step in range(steps):
        first = ages == 0
        state[first] = generator.normal(size=(envs, 4))[first]
        obs = state * units
        action = agent.act(obs) if step >= 7 else generator.uniform(-1, 1, (envs, 2)).astype("f")
        state[:, :2] += action
        reward = -reward_unit * np.abs(state[:, :2] - state[:, 2:]).sum(1)
        ages = (ages + 1) % lengths
        ends = (ages == 0) & (lengths == 5), (ages == 0) & (lengths == 7)
        transitions.append(Transition(obs, action, reward, state * units, *ends, first))
        agent.observe(transitions[-1])
        if learning and step >= 7:
            agent.update()
    return transitions


def given_to(level, train):
    """The batch that a level is asked to learn from."""
    seen = []
    level.learn = lambda steps, encode_action: seen.append(steps) or {}
    train()
    return seen[0]


def test_a_subgoals_target_stays_put_for_a_segment_and_then_moves():
    agent = make_hiro(num_envs=2)
    walk(agent, 21, envs=2)
    rows = agent.buffer.gather(torch.arange(42))
    assert torch.equal(rows.obs[:, 4:], rows.next_obs[:, 4:])
    for env, expected in enumerate([[3, 3, 1] * 3, [3, 2] * 4 + [1]]):
        assert [len(list(run)) for _, run in itertools.groupby(rows.obs[env::2, 4:].tolist())] == expected


def test_the_manager_keeps_each_segments_steps_and_a_short_last_one():
    agent = make_hiro(num_envs=2)
    played = Transition(*map(np.stack, zip(*walk(agent, 7, envs=2), strict=True)))
    batch = agent.segments.sample(200)
    spans = [(0, 0, 3), (0, 3, 6), (0, 6, 7), (1, 0, 3), (1, 3, 5)]
    assert len(agent.segments) == len(spans)
    for env, start, stop in spans:
        row = batch.obs[:, 0].tolist().index(played.obs[start, env].tolist())
        assert batch.length[row] == stop - start
        assert np.array_equal(batch.obs[row, : stop - start], played.obs[start:stop, env])
        assert np.array_equal(batch.actions[row, : stop - start], played.action[start:stop, env])
        assert np.array_equal(batch.next_obs[row], played.next_obs[stop - 1, env])
        assert batch.reward[row] == pytest.approx(played.reward[start:stop, env].sum())
        assert batch.terminated[row] == ((env, stop) == (1, 5))


def one_step(agent, terminated=False):
    """From (1, 1) to (2, 1), with the target at (5, 5)."""
    obs, next_obs = np.array([[[1, 1, 9, 8]], [[2, 1, 9, 8]]], "f")
    action = agent.act(obs)
    agent.segments.open.target[:] = 5
    flags = np.array([[terminated], [not terminated], [True]])
    agent.observe(Transition(obs, action, np.array([-20], "f"), next_obs, *flags))


@pytest.mark.parametrize("terminated", [False, True])
def test_what_each_level_learns_from(terminated):
    own = {"subgoal_limit": [10, 5], "reward_scale": 0.1, "gamma": 0.125, "worker_gamma": 0.75}
    agent = make_hiro(**own, normalize_features=False, correction=False)
    one_step(agent, terminated)
    worker, manager = given_to(agent.worker, agent.train_worker), given_to(agent.manager, agent.train_manager)
    assert worker.z[0].tolist() == [1, 1, 0, 0]  # without the task's goal
    assert [*worker.goal[0], *worker.next_goal[0]] == pytest.approx([0.4, 0.8, 0.3, 0.8])
    assert (worker.reward[0], worker.discount) == (-0.5, 0.75)  # a distance of 5, in largest limits
    assert manager.goal[0].tolist() == [9, 8]
    assert manager.z_sa[0].tolist() == pytest.approx([1, 1, 0, 0, 0.4, 0.8])
    assert (manager.reward[0], manager.discount[0]) == (-2, pytest.approx(0 if terminated else 0.5))


def test_an_episode_that_was_cut_off_leaves_no_segment_that_spans_two():
    agent = make_hiro()
    first, second = walk(agent, 2)
    for step in (first, second, second):
        agent.observe(step)
    assert len(agent.segments) == 1
    assert np.array_equal(agent.segments.sample(1).obs[0], np.vstack([first.obs, second.obs, second.obs]))


def misfit(agent, batch, row, share):
    """The paper's score, with the goal carried from step to step."""
    limit, obs, total = agent.policy.space.limit, batch.obs[row], 0.0
    goal = share * limit
    for step in range(int(batch.length[row])):
        goal = goal + obs[step - 1, :2] - obs[step, :2] if step else goal
        action = agent.policy.worker(agent.policy.encode(obs[step]), goal / limit)
        total += float((action - batch.actions[row, step]).square().sum())
    return total


@torch.no_grad()
def test_the_correction_takes_the_best_candidate_and_so_none_worse_than_the_stored_one():
    agent = make_hiro()
    walk(agent, 40)
    agent.policy.worker.net[-1].weight.normal_()
    batch = agent.segments.sample(12)
    stored = (batch.target - batch.obs[:, 0, :2]) / agent.policy.space.limit
    candidates = agent.candidates(batch, stored)
    assert torch.equal(candidates[0], stored) and set(batch.length.tolist()) == {1, 3}
    for row, chosen in enumerate(agent.likeliest(batch, candidates)):
        scores = [misfit(agent, batch, row, candidate) for candidate in candidates[:, row]]
        assert misfit(agent, batch, row, chosen) == pytest.approx(min(scores), abs=1e-5)


def test_the_candidates_lie_about_the_achieved_change():
    agent = make_hiro(subgoal_limit=[10, 0.5])
    one_step(agent)
    candidates = agent.candidates(agent.segments.sample(500), torch.zeros(500, 2))
    assert (len(candidates), candidates.abs().max()) == (10, 1)
    assert candidates[1, 0].tolist() == pytest.approx([0.1, 0])
    quartiles = candidates[2:, :, 0].quantile(torch.tensor([0.25, 0.75]))
    assert quartiles.tolist() == pytest.approx([0.1 - 0.674 / 2, 0.1 + 0.674 / 2], abs=0.03)


@pytest.mark.parametrize(("correction", "expected"), [(True, [0.5, -0.25]), (False, [-1, 1])])
def test_relabelling_finds_a_scripted_workers_true_goal(correction, expected):
    """It moves by up to 1 a step towards its goal, which was (2, -1) and is stored as (-4, 4)."""
    agent = make_hiro(subgoal_limit=4, correction=correction)
    agent.policy.worker.forward = lambda z, goal: (4 * goal).clamp(-1, 1)
    places = np.array([[5, 5, 0, 0], [6, 4, 0, 0], [7, 4, 0, 0], [7, 4, 0, 0]], "f")[:, None]
    for step, (obs, next_obs) in enumerate(itertools.pairwise(places)):
        flags = np.array([[False], [False], [step == 0]])
        agent.observe(Transition(obs, (next_obs - obs)[:, :2], np.zeros(1), next_obs, *flags))
        agent.segments.open.target[:] = [1, 9]
    assert given_to(agent.manager, agent.train_manager).z_sa[:, 4:].tolist() == [expected] * 16


@pytest.mark.parametrize("temperature", [0, 0.5])
def test_a_levels_target_is_td3s_or_sacs(temperature):
    level = make_hiro(worker_entropy=temperature).worker
    for critics, values in ((level.critics, [0.0, 0.0]), (level.targets, [3.0, 2.0])):
        critics.weights[-1].data.zero_()
        critics.biases[-1].data[:, 0] = torch.tensor(values)
    level.actor.sample = lambda z, goal: (goal, torch.full((1,), -4.0))
    z, goal = torch.ones(1, 4), torch.ones(1, 2)
    steps = Steps(z, goal, torch.ones(1, 6), torch.ones(1), z, goal, 0.5)
    loss = level.learn(steps, lambda z, action: torch.cat([z, action], -1))["critic"]
    assert loss == (1 + 0.5 * (2 + 4 * temperature)) ** 2


def test_entropy_widens_an_actor_that_its_critics_leave_alone():
    agent = make_hiro(manager_entropy=1.0)
    walk(agent, 7)
    last = agent.policy.manager.gaussian.net[-1]
    last.bias.data[2:] = -5
    for _ in range(2):
        agent.train_manager()
    assert (last.bias[2:] > -4.96).all()  # by nearly the rate


def test_measured_limits_are_a_segments_reach_within_the_range_seen():
    space = make_hiro().policy.space
    for before, after in [([0, 7], [2, 8]), ([10, 8], [9, 7])]:
        space.track(torch.tensor([[*before, 0.0, 0.0]]), torch.tensor([[*after, 0.0, 0.0]]))
    assert space.limit.tolist() == [6, 1]


def test_the_tasks_units_change_nothing():
    plain = walk(make_hiro(), 40, learning=True)
    other = walk(make_hiro(), 40, units=(2**15, 2**-9), reward_unit=2**20, learning=True)
    np.testing.assert_allclose([t.action for t in other], [t.action for t in plain], atol=1e-5)


def test_a_coordinate_that_never_moves_and_rewards_of_zero_do_no_harm():
    agent = make_hiro()
    walk(agent, 30, units=(1, 0), reward_unit=0, learning=True)
    assert all(value.isfinite().all() for value in agent.state_dict().values())


def test_the_policy_plays_as_the_agent_does_without_noise():
    agent = make_hiro(manager_noise=0, worker_noise=0, normalize_features=False, subgoal_limit=3)
    for actor in (agent.policy.manager, agent.policy.worker):
        actor.net[-1].weight.data.normal_()
    for step in walk(agent, 21)[7:]:
        if step.first:
            agent.policy.reset()
        np.testing.assert_allclose(agent.policy(torch.tensor(step.obs)).detach(), step.action, atol=1e-6)
