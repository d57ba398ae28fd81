"""Runs of several agents: killed and resumed, saved, played and reported like any other."""

import shutil

import harbour
import imageio_ffmpeg
import pytest
from support import TESTS, assert_same_run, plan, team_task, tiny, train_here, train_planned, untimed_metrics
from victim import kill_at

from ofenet_exp import load_policy
from ofenet_exp.cli import main
from ofenet_exp.envs.episodes import Stream, derive_seed
from ofenet_exp.report.publish import write_report
from ofenet_exp.runs.folder import find_runs

STORED = [
    *("name=teams", "env=spread", "env.kwargs.N=2", "env.kwargs.max_cycles=6", "env.num_envs=2"),
    *("train.random_steps=4", "train.eval_every=20", "train.eval_episodes=1"),
    *("agent.hidden=[4]", "agent.rollout_steps=7", "device=cpu"),
    *("extractor=ofenet", "extractor.layers=1", "extractor.units=2", "extractor.pretrain_steps=2"),
    *("extractor.batch_size=8", "extractor.updates_per_step=0"),
]


def play_as_a_user(run, **kwargs):
    policy, env, total = load_policy(run.path), harbour.parallel_env(**kwargs), 0.0
    observations, infos = env.reset(seed=derive_seed(0, Stream.EVALUATION_EPISODES, 0))
    for _ in range(17):
        if env.agents:
            actions = policy({name: observations[name] for name in env.agents}, infos)
            observations, rewards, _, _, infos = env.step(actions)
            total += sum(rewards.values()) / 3
    return total


@pytest.mark.parametrize(("agent", "extractor"), [("ppo", "cnn"), ("mappo", "dummy"), ("maac", "ofenet")])
def test_each_survives_a_kill_and_plays_in_the_tasks_own_terms(tmp_path, capsys, agent, extractor):
    sizes = [*tiny(agent, extractor), *team_task(extractor), "train.steps=80"]
    kill_at(plan(tmp_path, *sizes).runs[0], step=60)
    run = train_here(tmp_path, sizes=sizes)
    assert "continuing from step 50" in capsys.readouterr().out
    assert_same_run(run, train_here(tmp_path / "twin", sizes=sizes))
    assert "notes" not in run.status()
    rows = untimed_metrics(run)
    assert any("loss/aux" in row for row in rows) == (extractor == "ofenet")
    assert play_as_a_user(run, pictures=extractor == "cnn") == pytest.approx(rows[-1]["eval/return"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "words"),
    [
        ("mappo", "agent.icm=true extractor.aux_loss=false optim=sgd"),
        (
            "maac",
            "env.id=toy_teams env.kwargs.max_episode_steps=4 "
            "agent.icm=true agent.rollout_steps=1 agent.reward_clip=5",
        ),
    ],
)
def test_options_stop_anywhere_and_continue_exactly(tmp_path, agent, words):
    sizes = [*tiny(agent, "ofenet"), *team_task("ofenet"), "train.steps=50", *words.split()]
    assert train_here(tmp_path, sizes=sizes, stop_after=17).status()["state"] == "interrupted"
    assert_same_run(train_here(tmp_path, sizes=sizes), train_here(tmp_path / "twin", sizes=sizes))


@pytest.fixture(scope="module")
def isolated(tmp_path_factory):
    sizes = [*tiny("ppo", "dummy"), "env=pettingzoo", "env.id=harbour", "env.num_envs=1", "train.steps=30"]
    return train_here(tmp_path_factory.mktemp("teams"), sizes=sizes)


@pytest.mark.slow
def test_a_task_in_its_own_process_is_filmed_and_reported(isolated, tmp_path, capsys):
    assert main(["eval", str(isolated.policy_path)]) == 2
    assert "--allow harbour" in capsys.readouterr().err
    assert main(["eval", str(isolated.path), "--video", str(tmp_path / "a.mp4")]) == 0
    assert f"mean return {play_as_a_user(isolated):.2f}" in capsys.readouterr().out
    assert len(list(imageio_ffmpeg.read_frames(str(tmp_path / "a.mp4")))) > 5
    assert "harbour,30,1" in write_report([isolated.sweep]).with_name("summary.csv").read_text()


@pytest.mark.slow
def test_a_policy_says_what_it_takes(isolated):
    policy, (observations, infos) = load_policy(isolated.path), harbour.parallel_env().reset(seed=0)
    for arguments, cause in [
        ((observations,), r"policy\(observations, infos\)"),
        ((observations["keeper"], infos), "by agent: boat_0, keeper, boat_1"),
        (({"keeper": observations["boat_0"]}, infos), "for the agent keeper, expected one observation of 6"),
    ]:
        with pytest.raises(ValueError, match=cause):
            policy(*arguments)
    features = policy.features(observations, {"boat_1": [1.0], "keeper": 2}, action_mask=infos)
    assert features["boat_1"].tolist() == [*observations["boat_1"], 0, 1, 0.5]
    assert features["keeper"].tolist() == [*observations["keeper"], 1, 1, 1, 1, 0, 0, 1]
    assert [policy(observations, {"keeper": mask})["keeper"] for mask in ([0, 1, 0], [0, 0, 1])] == [1, 2]


@pytest.mark.parametrize(
    ("words", "loss", "reached"),
    [
        ("agent=ppo", "loss/critic", 0.61723),
        ("agent=mappo", "loss/critic", 0.37596),
        ("agent=maac", "loss/critic", 1.07766),
        ("agent=maac agent.tanh_actor=true", "loss/actor", 0.19278),
    ],
)
def test_a_stored_run_is_found_played_and_extended(tmp_path, capsys, words, loss, reached):
    """tests/stored/teams is never regenerated."""
    stored = find_runs(shutil.copytree(TESTS / "stored/teams", tmp_path / "teams"))
    (planned,) = plan(tmp_path, *STORED, *words.split(), "train.steps=60").runs
    assert (planned.run in stored, planned.action) == (True, "extended")
    before = untimed_metrics(planned.run)
    assert main(["eval", str(planned.run.policy_path)]) == 0
    assert f"mean return {planned.run.status()['return']:.2f}" in capsys.readouterr().out
    rows = untimed_metrics(train_planned(planned))
    assert rows[: len(before)] == before
    assert [row[loss] for row in rows if loss in row][-1] == pytest.approx(reached, rel=1e-3)
