"""Every agent, and every family with every extractor."""

import math

import pytest
from support import (
    TEAMS,
    assert_same_run,
    choices_of,
    plan,
    task,
    tiny,
    train_here,
    untimed_metrics,
)
from victim import kill_at

from ofenet_exp import load_policy
from ofenet_exp.cli import main
from ofenet_exp.envs.build import make_env
from ofenet_exp.envs.episodes import Stream, derive_seed
from ofenet_exp.report.publish import write_report
from ofenet_exp.runs.checkpoints import Checkpoints

# Each agent is here once for each kind of action, and each family's code with every extractor.
_CONTINUOUS = {
    "ofenet": ["redq", "td3", "sql", "hiro", "ppo", "imel", "xqc", "td7"],
    "dummy": ["droq", "ddpg", "trpo", "rlpd", "crossq", "narrow_flashsac"],
    "sale": ["sac", "a2c", "td7", "simba_v2"],
    "cnn": ["flashsac", "td3", "sql", "ppo", "imel", "td7"],
}
_DISCRETE = {
    "ofenet": ["rainbow", "trpo"],
    "dummy": ["qrdqn", "a2c", "ppo"],
    "sale": ["dqn"],
    "cnn": ["c51", "a3c"],
}
PAIRS = [
    (agent, actions, extractor)
    for actions, agents in {"continuous": _CONTINUOUS, "discrete": _DISCRETE}.items()
    for extractor in agents
    for agent in agents[extractor]
]


def replay_evaluation(run):
    """The first evaluation episode, played as a user would."""
    policy, settings = load_policy(run.path), run.config()["env"]
    env = make_env(settings["id"], settings["kwargs"])
    for _ in range(2):  # the second shows that `reset` forgets the first
        observation, total, over = (
            env.reset(seed=derive_seed(0, Stream.EVALUATION_EPISODES, 0))[0],
            0.0,
            False,
        )
        policy.reset()
        while not over:
            action = policy(observation)
            assert env.action_space.contains(action)
            observation, reward, terminated, truncated, _ = env.step(action)
            total, over = total + reward, terminated or truncated
    return total


def test_the_lists_hold_every_choice():
    listed = {*(pair[0] for pair in PAIRS), *TEAMS}
    assert choices_of("agent") == listed
    assert choices_of("extractor") == {pair[2] for pair in PAIRS}


@pytest.mark.parametrize(
    ("agent", "actions", "extractor"),
    [pytest.param(*pair, marks=[pytest.mark.slow] * ("cnn" in pair)) for pair in PAIRS],
)
def test_every_pair_trains_survives_a_kill_and_loads(tmp_path, capsys, agent, actions, extractor):
    sizes = [*tiny(agent, extractor), *task(actions == "discrete", extractor), "train.steps=80"]
    sizes += {"td7": ["agent.checkpoints=true"], "droq": ["agent.target=value"]}.get(agent, [])
    kill_at(plan(tmp_path, *sizes).runs[0], step=60)
    run = train_here(tmp_path, sizes=sizes)  # for an on-policy agent, from the middle of a rollout
    assert "continuing from step 50" in capsys.readouterr().out
    assert_same_run(run, train_here(tmp_path / "twin", sizes=sizes))
    assert "notes" not in run.status()
    rows = untimed_metrics(run)
    assert any("loss/critic" in row and row["step"] > 50 for row in rows)
    assert any("loss/aux" in row for row in rows) == (extractor in ("ofenet", "sale"))
    assert 1 <= rows[-1]["features/effective_rank"] <= rows[-1]["features/states"]
    assert replay_evaluation(run) == pytest.approx(rows[-1]["eval/return"], abs=1e-9)


@pytest.mark.parametrize(
    ("agent", "extractor", "overrides"),
    [
        ("ppo", "ofenet", "agent.icm=true optim=sgd extractor.aux_loss=false"),
        ("ppo", "ofenet", "agent.features_first=true"),
        ("trpo", "cnn", "env=catch agent.icm=true optim=adamw agent.normalize_features=true"),
        ("a2c", "ofenet", "env=acrobot agent.icm=true optim=adam extractor.block=resnet"),
        ("rainbow", "cnn", "env=catch agent.buffer_size=13 env.num_envs=2 optim=rmsprop"),
        ("rainbow", "ofenet", "env=acrobot agent.buffer_size=31 extractor.aux_loss=false"),
        ("rainbow", "dummy", "env=cartpole agent.categorical=false agent.noisy=false optim=sgd"),
        ("ddpg", "ofenet", "env.num_envs=2 agent.n_step=3 extractor.aux_loss=false optim=rmsprop"),
        pytest.param(
            "hiro",
            "ofenet",
            "env=point_maze env.num_envs=2 agent.buffer_size=13 extractor.aux_loss=false "
            "agent.manager_entropy=0.1 agent.worker_entropy=0.1",
            marks=pytest.mark.slow,
        ),
        *(
            pytest.param(agent, "ofenet", overrides, marks=pytest.mark.slow)
            for agent, overrides in (
                ("imel", "agent.interpolator=attentive agent.icm=true extractor.aux_loss=false"),
                ("a3c", "env=acrobot env.num_envs=3 optim=sgd extractor.aux_loss=false"),
                ("a3c", "agent.icm=true"),
            )
        ),
        ("sql", "ofenet", "backend=autograd extractor.aux_loss=false"),
    ],
)
def test_options_stop_anywhere_and_extend_exactly(tmp_path, agent, extractor, overrides):
    sizes = [*tiny(agent, extractor), *overrides.split()]
    for stop_after in (0, 5, 13):
        assert train_here(tmp_path, sizes=sizes, stop_after=stop_after).status()["state"] == "interrupted"
    train_here(tmp_path, "train.steps=46", sizes=sizes)
    assert_same_run(train_here(tmp_path, sizes=sizes), train_here(tmp_path / "twin", sizes=sizes))


@pytest.mark.parametrize(
    ("agent", "actions", "fault"),
    [(*kind, "huge_rate") for kind in sorted({pair[:2] for pair in PAIRS})]
    + [("sac", "continuous", "reward"), ("ppo", "continuous", "reward"), ("dqn", "discrete", "reward")],
)
def test_every_agent_reports_divergence_and_keeps_finite_weights(tmp_path, agent, actions, fault):
    env = "Switched" if actions == "discrete" else "Drift"
    overrides = ["env=gym", f"env.id=toy_envs:{env}-v0", "train.steps=200", "train.checkpoint_every=10"]
    overrides += ["env.isolation=none"]
    if fault == "huge_rate":
        overrides += ["optim.lr=1e38"]
    else:
        overrides += ["env.kwargs.fault=reward"]
    run = train_here(tmp_path, *overrides, sizes=tiny(agent, "dummy"))
    assert run.status()["state"] == "diverged"
    assert run.status()["reason"].startswith("non-finite")
    stored = Checkpoints(run, pytest.fail).load()
    assert all(w.isfinite().all() for w in stored["trainer"]["agent"]["weights"].values())


@pytest.mark.cuda
@pytest.mark.parametrize(("agent", "actions", "extractor"), PAIRS)
def test_every_pair_trains_on_a_gpu(tmp_path, agent, actions, extractor):
    sizes = [*tiny(agent, extractor), *task(actions == "discrete", extractor), "device=cuda"]
    train_here(tmp_path, "train.steps=40", sizes=sizes)
    run = train_here(tmp_path, sizes=sizes)
    assert replay_evaluation(run) == pytest.approx(untimed_metrics(run)[-1]["eval/return"], abs=1e-9)


@pytest.mark.parametrize(
    ("overrides", "arms"),
    [
        ("agent=redq,td7,ppo agent.utd=1,2", 4),
        ("agent=ppo,a2c,trpo agent.clip=0.1,0.3", 4),
        ("agent=ppo agent.icm=false,true agent.icm_bonus=0.1,0.2", 3),
        ("env=cartpole agent=dqn,c51,qrdqn agent.atoms=11,21", 4),
        ("env=cartpole agent=dqn,rainbow agent.priority_exponent=0.1,0.2", 3),
        ("env=cartpole agent=dqn,rainbow agent.final_epsilon=0.1,0.2", 3),
        pytest.param("env=cartpole agent=glob(*) extractor=glob(*)", 24, marks=pytest.mark.slow),
        ("agent=imel agent.interpolator=kernel,mlp agent.context_points=64,128", 3),
    ],
)
def test_a_key_that_only_some_agents_have_collapses_the_others(tmp_path, overrides, arms):
    assert len(plan(tmp_path, *overrides.split()).runs) == arms


@pytest.mark.parametrize(
    ("overrides", "note"),
    [
        ("extractor=glob(*)", "Left out of the glob: extractor=cnn"),
        ("agent=a2c agent.icm_bonus=0.5", "agent.icm_bonus does nothing where its part is switched off"),
        ("agent=ppo extractor=dummy train.steps=1200", "ends before the first update, at step 1524"),
        ("env=spread agent=mappo agent.features_first=true", "does not apply to agent=mappo"),
        ("env=cartpole agent=c51 env.id=MountainCar-v0", "what the agent has tuned for it"),
    ],
)
def test_a_likely_surprise_gets_a_note(tmp_path, overrides, note):
    (given,) = plan(tmp_path, *overrides.split()).notes
    assert note in given


def test_dqn_and_hiro_have_ofenet_only_where_it_is_chosen(tmp_path):
    def extractors(*words):
        return [run.config["origin"]["choices"]["extractor"] for run in plan(tmp_path, *words).runs]

    assert extractors("env=acrobot", "agent=dqn,c51,qrdqn,rainbow") == ["dummy", "ofenet", "ofenet", "ofenet"]
    assert extractors("env=gym", "env.id=MountainCar-v0", "agent=dqn") == ["dummy"]
    assert extractors("env=acrobot", "agent=dqn", "extractor=ofenet") == ["ofenet"]
    assert extractors("agent=hiro", "agent.subgoal=all") == ["dummy"]
    assert extractors("env=catch", "agent=dqn") == ["cnn"]


def test_an_agent_can_be_widened_to_match_the_cnn(tmp_path):
    config = plan(tmp_path, "env=catch", "agent=dqn", "extractor=dummy", "agent.widen_to_match=cnn").shared
    with_cnn = (2 * 9 + 1) * 16 + (16 * 64 + 1) * 64 + 65 * 3
    assert config["agent"]["hidden"] == [math.ceil((with_cnn - 3) / (101 + 3))]


def test_a_dry_run_times_whole_rollouts(tmp_path, capsys):
    words = ["agent=ppo", "extractor=dummy,ofenet", "agent.rollout_steps=64", "dry_run=true"]
    assert main(["launch", "-m", f"root={tmp_path}", *words]) == 0
    assert "from timing 2 of 2 workloads" in capsys.readouterr().out


def test_agents_of_different_families_share_a_report(tmp_path):
    for agent in ("dqn", "ppo"):
        train_here(tmp_path, "env=cartpole", sizes=tiny(agent, "dummy"))
    summary = write_report([tmp_path / "default"]).with_name("summary.csv").read_text()
    assert summary.count("CartPole-v1,60,1") == 2
