"""Batched simulators: `env.api=vector`."""

import contextlib

import batched_tasks
import imageio_ffmpeg
import numpy as np
import pytest
import torch
from support import assert_same_run, plan, tiny, train_here, untimed_metrics

from ofenet_exp.agents.td3 import TD3
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.cli import main
from ofenet_exp.training.trainer import Trainer

VECTOR = ["env=gym", "env.api=vector", "env.isolation=none", "env.num_envs=3"]
CLOCKS = [*VECTOR, "env.id=batched_tasks:Clocks-v0"]
SAME_STEP = "env.kwargs.mode=SameStep"
LAMPS = [*VECTOR, "env.id=batched_tasks:Lamps-v0", "env.kwargs.vectorization_mode=sync"]
CARTPOLES = ["CartPole-v1", "envpool:CartPole-v1", "batched_tasks:OwnPool-v0"]
pytestmark = pytest.mark.filterwarnings("ignore:.*(precision lowered|missing AutoresetMode)")


def trainer_of(root, agent, *words, extractor="dummy"):
    (planned,) = plan(root, *tiny(agent, extractor), *words).runs
    batched_tasks.built.clear()
    return contextlib.closing(Trainer(planned.config, torch.device("cpu"), 2_000, print))


def played(trainer, steps, learning=False):
    """The returns that were logged."""
    rows = []
    while trainer.counters.step < steps:
        rows += trainer.interact(learning)
    return [row["train/return"] for row in rows if "train/return" in row]


def stored(trainer, **options):
    buffer = trainer.agent.buffer
    return [part.numpy() for part in buffer.gather(torch.arange(len(buffer)), **options)]


@pytest.mark.parametrize("words", [[], [SAME_STEP], [SAME_STEP, "env.kwargs.tensors=true"]], ids=str)
def test_the_buffer_holds_true_transitions_and_only_those_are_counted(tmp_path, words):
    with trainer_of(tmp_path, "sac", *CLOCKS, *words) as trainer:
        returns = played(trainer, 900)
        obs, action, reward, next_obs, discount = stored(trainer)
        _, _, summed, later, _ = stored(trainer, n_step=3)
    true, held = batched_tasks.built[0].transitions, list(map(tuple, obs[:, :3].tolist()))
    assert trainer.counters.step == 900 <= len(true) < 903
    assert len(set(held)) == len(held)
    assert set(true[:850]) <= set(held) <= set(true)  # although row 0 resets three times as often as row 2
    np.testing.assert_array_equal(next_obs[:, :3], obs[:, :3] + [0, 0, 1])
    np.testing.assert_allclose(next_obs[:, 3], 12 + 2 * action[:, 0], rtol=1e-6)
    left = 2 + 3 * obs[:, 0] - obs[:, 2]
    assert (reward == 1).all()
    np.testing.assert_array_equal(discount == 0, (left == 1) & (obs[:, 1] % 2 == 0))
    ahead = np.minimum(left, 3)[:-6]  # the newest returns stop short
    np.testing.assert_array_equal(summed[:-6], ahead)
    np.testing.assert_array_equal(later[:-6, :3], obs[:-6, :3] + ahead[:, None] * [0, 0, 1])
    assert sorted(returns) == sorted(step + 1 for row, _, step in true if step == 1 + 3 * row)


@pytest.mark.parametrize("agent", ["ppo", "a3c"])
def test_a_rollout_has_the_present_policys_transitions_and_no_reset(tmp_path, agent):
    words = ["agent.gamma=1", "agent.gae_lambda=1", "agent.normalize_reward=false"]
    with trainer_of(tmp_path, agent, *CLOCKS, *words) as trainer:
        true, lessons = batched_tasks.built[0].transitions, []
        trainer.agent._state_values = lambda features: torch.zeros(len(features))
        learn = trainer.agent.learn
        trainer.agent.learn = lambda samples: lessons.append((samples, len(true))) or learn(samples)
        played(trainer, 150, learning=True)
    assert len(lessons) >= 6
    for (samples, stop), start in zip(lessons, [0, *(stop for _, stop in lessons)], strict=False):
        own = true[start:stop]
        assert list(map(tuple, samples.obs[:, :3].tolist())) == own
        assert 21 <= len(own) < 24
        to_come = [sum(other[:2] == each[:2] and other >= each for other in own) for each in own]
        assert samples.value_target.tolist() == to_come


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_frames_and_masks_follow_each_row_of_gymnasiums_own_batch(tmp_path, mode):
    words = [f"env.kwargs.vector_kwargs.autoreset_mode={mode}", "extractor.frame_stack=3"]
    with trainer_of(tmp_path, "dqn", *LAMPS, *words, extractor="cnn") as trainer:
        played(trainer, 60)
        played(trainer, 120, learning=True)
        obs, _, _, next_obs, _ = stored(trainer)
    assert len(obs) > 100
    step = obs[:, 27:33].argmax(1)
    for seen, now in ((obs, step), (next_obs, step + 1)):
        np.testing.assert_array_equal(seen[:, :27:9], 1 + np.maximum(now[:, None] - [2, 1, 0], 0))
        np.testing.assert_array_equal(seen[:, 33:], np.arange(3) != now[:, None] % 3)


@pytest.mark.parametrize("env_id", CARTPOLES)
def test_a_cartpoles_transitions_obey_its_physics_and_its_seed(tmp_path, env_id):
    def transitions(seed):
        words = [f"env.id={env_id}", f"seed={seed}", "env.kwargs.max_episode_steps=25"]
        with trainer_of(tmp_path, "dqn", *VECTOR, *words) as trainer:
            assert (max(played(trainer, 600)), trainer.time_limit) == (25, 25)
            return stored(trainer)

    obs, _, reward, next_obs, discount = transitions(0)
    np.testing.assert_allclose(next_obs[:, ::2], obs[:, ::2] + 0.02 * obs[:, 1::2], atol=1e-6)
    assert (reward == 1).all()
    assert (discount == 0).sum() > 5
    assert (abs(next_obs[discount == 0, 2]) > 0.209).all()
    np.testing.assert_array_equal(transitions(0)[0], obs)
    assert not np.isin(transitions(1)[0][:3], obs[:3]).any()


@pytest.mark.slow
@pytest.mark.parametrize("env_id", CARTPOLES[:2])
def test_a_run_repeats_and_its_file_gives_its_score(tmp_path, capsys, env_id):
    words = [*VECTOR, "env.isolation=auto", f"env.id={env_id}", "train.eval_episodes=3", "agent.icm=true"]
    run, twin = (train_here(tmp_path / name, *words, sizes=tiny("ppo", "ofenet")) for name in "ab")
    assert_same_run(run, twin)
    assert not run.status().get("notes")
    assert main(["eval", str(run.policy_path)]) == 0
    assert f"mean return {untimed_metrics(run)[-1]['eval/return']:.2f}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        ("ppo", []),
        ("td3", [SAME_STEP]),
        pytest.param("sac", [SAME_STEP, "env.isolation=auto"], marks=pytest.mark.slow),
        pytest.param("sac", ["env.isolation=turns"], marks=pytest.mark.slow),
    ],
)
def test_a_resume_says_that_it_is_not_exact(tmp_path, agent, words):
    def until(steps):
        return train_here(tmp_path, *CLOCKS, *words, f"train.steps={steps}", sizes=tiny(agent, "dummy"))

    assert not any("not exact" in note for note in until(33).status().get("notes", ()))
    run = until(90)
    assert any("step 33" in note and "not exact" in note for note in run.status()["notes"])
    last = untimed_metrics(run)[-1]
    assert (last["step"], last["eval/return"], last["eval/success"]) == (90, 2, 1)


@pytest.mark.parametrize("words", [[], [SAME_STEP]], ids=str)
def test_evaluation_counts_the_first_episode_of_each_row(tmp_path, capsys, words):
    words = [*CLOCKS, *words, "train.eval_episodes=3", "train.steps=30"]
    run = train_here(tmp_path, *words, sizes=tiny("sac", "dummy"))
    last = untimed_metrics(run)[-1]
    assert (last["eval/return"], last["eval/success"]) == ((2 + 5 + 8) / 3, 1)
    for options, said in (
        (["--episodes", "4"], ["mean return 4.25"]),
        (["env.kwargs.wins_at=3"], ["mean return 5.00", "success rate 0.00"]),
        (["env.kwargs.wins_at=5"], ["success rate 0.33"]),
        (["env.kwargs.wins_at=3", "env.success=any"], ["success rate 0.67"]),
    ):
        assert main(["eval", str(run.path), *options]) == 0
        printed = capsys.readouterr().out
        assert all(text in printed for text in said), printed


def test_a_diagnosis_gets_whole_episodes_of_one_row(tmp_path):
    with trainer_of(tmp_path, "sac", *CLOCKS, "train.eval_episodes=3") as trainer:
        steps = next(trainer._environments.evaluator.episodes(lambda obs: np.full((len(obs), 1), 0.5)))
    assert [step.next_obs.tolist() for step in steps] == [[[0, 0, 1, 13]], [[0, 0, 2, 13]]]


@pytest.mark.slow
def test_a_video_shows_the_first_rows_episode(tmp_path, capsys):
    run = train_here(
        tmp_path, *VECTOR, "env.id=CartPole-v1", "train.eval_episodes=4", sizes=tiny("dqn", "dummy")
    )
    assert main(["eval", str(run.path), "--video", str(tmp_path / "row.mp4")]) == 0
    steps = float(capsys.readouterr().out.partition("episode 1: return ")[2].split()[0])
    assert sum(1 for _ in imageio_ffmpeg.read_frames(str(tmp_path / "row.mp4"))) == 1 + steps + 1  # a header


def test_what_waited_at_a_checkpoint_is_kept(tmp_path):
    with trainer_of(tmp_path, "sac", *CLOCKS) as trainer:
        played(trainer, 18)
        state, true = trainer.state_dict(), batched_tasks.built[0].transitions
        assert len(trainer.agent.buffer) < len(true)
        with trainer_of(tmp_path, "sac", *CLOCKS) as resumed:
            resumed.load_state_dict(state)
            played(resumed, 24)
            assert set(true) <= set(map(tuple, stored(resumed)[0][:, :3].tolist()))


def test_an_advantage_stops_where_a_resume_cut_the_episode(tmp_path):
    words = ["agent.gamma=1", "agent.gae_lambda=1", "agent.normalize_reward=false", "env.num_envs=1"]
    with trainer_of(tmp_path, "ppo", *CLOCKS, *words) as trainer:
        trainer.agent._state_values = lambda features: torch.zeros(len(features))
        played(trainer, 1, learning=True)
        trainer.load_state_dict(trainer.state_dict())
        played(trainer, 3, learning=True)
        assert trainer.agent.appraise(trainer.agent.rollout.drain())[0].value_target.tolist() == [1, 2, 1]


class Pairing(TD3):
    def act(self, obs):
        self.chosen = super().act(obs)
        return self.chosen


class Plain(TD3):
    pass


def test_an_agent_that_may_pair_act_with_observe_has_to_say_that_it_does_not(tmp_path, monkeypatch):
    def trained(name, *words):
        own = f"agent._target_={__name__}.{name}"
        return train_here(tmp_path, *CLOCKS, own, *words, sizes=tiny("td3", "dummy")).status()["state"]

    assert (
        trained("Plain")
        == trained("Pairing", SAME_STEP)
        == trained("Pairing", "env.num_envs=1")
        == "finished"
    )
    with pytest.raises(UsageError, match="keeps `chosen`"):
        trained("Pairing")
    monkeypatch.setattr(Pairing, "may_observe_late", True)
    assert trained("Pairing", "seed=1") == "finished"


@pytest.mark.parametrize(
    ("agent", "words", "cause"),
    [
        ("sac", "env.kwargs.declared=null", "does not say when a row resets"),
        ("sac", "env.kwargs.declared=Disabled", "declares the mode AutoresetMode.DISABLED"),
        ("sac", f"{SAME_STEP} env.kwargs.gives_last=false", "last observation is unknown"),
        ("sac", f"{SAME_STEP} env.kwargs.declared=NextStep", "Declare SAME_STEP"),
        ("sac", "env.id=Pendulum-v1", "no vector entry point"),
        ("sac", "env.action_repeat=2", "cannot wait for each other"),
        ("sac", "env.wrappers=[gymnasium.wrappers.ClipAction]", "takes a VectorWrapper"),
        (
            "dqn",
            "env.id=CartPole-v1 env.wrappers=[gymnasium.wrappers.vector.NormalizeReward]",
            "keeps statistics",
        ),
        ("dqn", "env.id=envpool:CartPole-v1 env.kwargs.seed=3", "the run seeds EnvPool"),
        ("dqn", "env.id=envpool:CartPole-v1 env.api=gymnasium", "Add env.api=vector"),
        ("hiro", "", "a transition from every row"),
        ("imel", "", "a transition from every row"),
    ],
)
def test_what_would_give_wrong_transitions_is_refused(tmp_path, agent, words, cause):
    with pytest.raises(UsageError, match=cause):
        train_here(tmp_path, *CLOCKS, *words.split(), sizes=tiny(agent, "dummy"))
