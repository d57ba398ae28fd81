"""One test for each fault of the earlier PyTorch port, BY571/OFENet."""

import numpy as np
import pytest
import torch
from gymnasium import spaces
from parts import fill, make_agent
from support import plan, train_here, untimed_metrics, weights

from ofenet_exp.envs.codec import Codec
from ofenet_exp.runs.checkpoints import Checkpoints

both_paths = pytest.mark.parametrize("backend", ["autograd", "auto"])


def ready_agent(backend, **settings):
    agent = make_agent(backend=backend, **settings)
    fill(agent, 40)
    return agent


def snapshot(module):
    return {name: tensor.clone() for name, tensor in module.state_dict().items()}


@both_paths
def test_batch_norm_applies_to_features_and_learns_only_in_the_auxiliary_update(backend):
    agent = ready_agent(backend, ofenet={"updates_per_step": 0})
    obs, norm = np.ones((1, 3), "f"), agent.extractor.state_branch.layers[0][1]
    before = snapshot(agent.extractor)
    agent.act(obs)
    agent.update()
    torch.testing.assert_close(snapshot(agent.extractor), before, rtol=0, atol=0)

    batch = agent.buffer.sample(8)
    batch_mean = agent.extractor.state_branch.layers[0][0](batch.obs).mean(0).detach()
    agent.extractor.update(batch)
    torch.testing.assert_close(norm.running_mean, 0.01 * batch_mean)

    def action():
        torch.manual_seed(0)
        return agent.act(obs)

    first = action()
    agent.load_state_dict(
        {**agent.state_dict(), "policy.extractor.state_branch.layers.0.1.running_mean": torch.ones(4)}
    )
    assert not np.allclose(action(), first)


@both_paths
def test_the_actors_gradient_passes_through_the_action_branch(backend):
    agent = ready_agent(backend, ofenet={}, alpha=1e-30, optimizer={"lr": 1e-9})
    action_features = agent.extractor.state_size + 2
    agent.critics.weights[0].data[:, :, :action_features] = 0  # the critics see only the action's features
    agent.update()
    assert agent.actor_optimizer.state_dict()["state"][0]["exp_avg"].abs().max() > 1e-5


@both_paths
@pytest.mark.parametrize(("n", "m", "g"), [(1, 1, 1), (5, 3, 4), (4, 4, 7)])
def test_any_n_m_and_g(backend, n, m, g):
    agent = ready_agent(backend, ofenet={}, n_critics=n, n_target_critics=m, utd=g)
    agent.update()
    steps = [o.state_dict()["state"][0]["step"] for o in (agent.critic_optimizer, agent.actor_optimizer)]
    assert steps == [g, 1]
    assert [n if subset is None else len(subset) for subset in agent.subsets(g)] == [m] * g


def test_redq_and_droq_maximise_the_mean_and_sac_the_minimum(tmp_path):
    agents = [planned.config["agent"] for planned in plan(tmp_path, "agent=redq,sac,droq").runs]
    keys = ("n_critics", "n_target_critics", "utd", "actor_value", "dropout", "layer_norm")
    assert [[agent[key] for key in keys] for agent in agents] == [
        [10, 2, 20, "mean", 0, False],
        [2, 2, 1, "min", 0, False],
        [2, 2, 20, "mean", 0.01, True],
    ]


def stored_rows(run):
    rows = Checkpoints(run, print).load()["trainer"]["agent"]["parts"]["buffer"]["rows"]
    return torch.cat(list(rows.pieces(rows.start)))


def test_a_time_limit_is_not_a_termination(tmp_path):
    drift = ["env=gym", "env.id=toy_envs:Drift-v0"]
    limited = stored_rows(train_here(tmp_path, *drift))
    assert limited[:, -2].sum() == 0
    assert limited[:, -1].nonzero().flatten().tolist() == [0, 17, 34, 51]
    assert not torch.equal(limited[16, 4:6], limited[17, :2])  # the last observation, not the next reset's
    ended = stored_rows(train_here(tmp_path, *drift, "env.kwargs.terminate_at=15"))
    assert ended[:, -2].nonzero().flatten().tolist() == [14, 29, 44, 59]


def test_actions_are_scaled_to_the_bounds():
    codec = Codec.of(spaces.Box(0, 1, (1,)), spaces.Box(np.float32([2, -10]), np.float32([4, 0])))
    scaled = [codec.to_env_units(np.float32(action)).tolist() for action in ([-1, -1], [0, 0.5], [1, 1])]
    assert scaled == [[2, -10], [3, -2.5], [4, 0]]


def test_the_buffer_wraps():
    small, large = make_agent(buffer_size=7), make_agent()
    fill(small, 25), fill(large, 25)
    newest = large.buffer.gather(torch.arange(18, 25)).reward
    assert set(small.buffer.sample(500).reward.tolist()) == set(newest.tolist())


def test_the_seed_decides_everything_and_evaluation_nothing(tmp_path):
    droq = ["agent=droq", "agent.dropout=0.1"]
    run, again, other = (train_here(tmp_path / name, *droq, f"seed={name[0]}") for name in ("0", "0b", "1"))
    assert untimed_metrics(run) == untimed_metrics(again)
    assert not any(
        torch.equal(weights(run)[key], weights(other)[key]) for key in ("critics.weights.0", "log_alpha")
    )
    watched = train_here(
        tmp_path, *droq, "train.eval_every=7", "train.eval_episodes=2", "agent.q_bias_episodes=1"
    )
    torch.testing.assert_close(weights(watched), weights(run), rtol=0, atol=0)
    assert sum("q_bias/mean" in row for row in untimed_metrics(watched)) == 9


@pytest.mark.slow
def test_target_dim_fits_every_task(tmp_path):
    words = ["env=glob(*,exclude=gym)", "extractor=ofenet", "train.steps=2e4"]
    configs = [planned.config for planned in plan(tmp_path, *words).runs]
    assert {config["env"]["id"]: config["extractor"]["target_dim"] for config in configs} == {
        **{"Ant-v4": 27, "HalfCheetah-v4": 17, "Hopper-v4": 11, "Walker2d-v4": 17},
        "Pendulum-v1": 3,
        "MountainCarContinuous-v0": 2,
        "LunarLanderContinuous-v3": 8,
        "HalfCheetahBulletEnv-v0": 20,
        "AntBulletEnv-v0": 24,
        "HopperBulletEnv-v0": 14,
        "Walker2DBulletEnv-v0": 20,
        "ReacherBulletEnv-v0": 9,
        "HumanoidBulletEnv-v0": 42,
        "HalfCheetah-v5": 17,
        "Ant-v5": 27,
        "Hopper-v5": 11,
        "Walker2d-v5": 17,
        "Humanoid-v5": 270,
        "ofenet/PointMaze-v0": 4,
        "ofenet/AntMaze-v0": 31,
        "dm_control/cartpole-swingup-v0": 5,
    }
