"""The settings under `env`, the trial of a task before a launch, and what evaluation reports."""

import shutil

import pytest
from awkward_runs import on, returns
from support import assert_same_run, plan, tiny, train_here, train_planned, untimed_metrics

from ofenet_exp.cli import main
from ofenet_exp.config.source import ConfigSource
from ofenet_exp.envs.build import make_env
from ofenet_exp.report.findings import analyse
from ofenet_exp.training import evaluation

KEY = "agent.normalize_features=true"
REFUSED = [
    *(
        (on("OldApi", fault=fault), "trial of its reset failed")
        for fault in ("no_seed", "no_options", "bare")
    ),
    (on("OldApi", fault="four"), "(observation, reward, terminated, truncated, info)"),
    (on("OldApi", fault="short"), "expected one observation of 2 numbers, got 1"),
    (on("Acts", space="float_max"), "Give them finite bounds"),
    (on("Acts", "ppo", space="countless"), "over 10,000 values"),
    (on("Acts", "dqn", space="multi"), "has multi-discrete ones. Choose one of a2c, a3c, ppo, trpo"),
    (on("Normalized"), KEY),
    (["env.wrappers=[gymnasium.wrappers.NormalizeObservation]"], KEY),
    (["env.wrappers=[gymnasium.wrappers.NormalizeReward]"], "agent.reward_scale"),
    (["env.wrappers=[awkward.OwnAverage]"], KEY),
    (["env.wrappers=[awkward.Nope]"], "awkward.Nope raised AttributeError"),
    (["env.wrappers=[{amount:2}]"], "{_target_: module.Class, KEY: VALUE}"),
    (["env.wrappers=awkward.Bonus"], "a list"),
    (["env.action_repeat=0"], "greater than or equal to 1"),
    ([*on("Masked", "dqn"), "env.action_repeat=2"], "the mask may forbid the repeat"),
    (["env.action_masks=true"], "gives no mask"),
    (["env.isolation=turns", "env.num_envs=2"], "one instance at a time"),
    (["env.eval_kwargs.gravity=1"], "unexpected keyword argument 'gravity'"),
    ([*on("Echo"), "env.eval_kwargs.discrete=true"], "change the task's spaces"),
    (["+env.g=2"], "An argument of the task itself is env.kwargs.g."),
    (["env.g=2", "--cfg", "job"], "env.kwargs.g="),
]


@pytest.mark.parametrize(("words", "cause"), REFUSED, ids=[words[-1] for words, _ in REFUSED])
def test_a_task_that_cannot_work_is_refused_before_anything_starts(tmp_path, capsys, words, cause):
    assert main(["launch", f"root={tmp_path}", "dry_run=true", *words]) == 2
    error = capsys.readouterr().err
    assert cause in error
    assert "Did you mean env.g?" not in error
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "note"),
    [
        (
            [*on("Priced"), "env.kwargs.price=1", "+env.kwargs.prices={1:1,2:'None'}"],
            "For Python's None, write null",
        ),
        (on("Acts", space="wide"), "its actions reach 1e+09"),
    ],
)
def test_a_likely_slip_gets_a_note(tmp_path, words, note):
    assert note in " ".join(plan(tmp_path, *words).notes)


def test_a_noisy_wrapper_is_not_taken_for_one_with_statistics(tmp_path):
    assert plan(tmp_path, "env.wrappers=[awkward.Unseeded]").pending


def test_wrappers_apply_in_order_in_training_evaluation_and_replay(tmp_path, capsys):
    clip = "{_target_:gymnasium.wrappers.ClipReward,min_reward:0,max_reward:4}"
    wrappers = f"env.wrappers=[{{_target_:awkward.Bonus,amount:5}},{clip},awkward.Bonus]"
    run = train_here(tmp_path, wrappers, sizes=on("Plain"))
    assert returns(run) == {50}
    lone = shutil.copy(run.policy_path, tmp_path)
    assert main(["eval", lone, "--allow", "awkward"]) == 2
    assert "--allow awkward.Bonus" in capsys.readouterr().err
    for words in ([str(run.path)], [lone, "--allow", "awkward", "--allow", "awkward.Bonus"]):
        assert main(["eval", *words]) == 0
        assert "mean return 50.00" in capsys.readouterr().out


def test_a_wrapper_that_remembers_within_an_episode_resumes_exactly(tmp_path):
    stack = "env.wrappers=[{_target_:gymnasium.wrappers.FrameStackObservation,stack_size:3}]"
    train_here(tmp_path, stack, "train.steps=40")
    assert_same_run(train_here(tmp_path, stack), train_here(tmp_path / "twin", stack))


def test_a_repeated_action_sums_its_rewards_and_counts_as_one_step(tmp_path):
    run = train_here(tmp_path, "env.action_repeat=4", "train.steps=9", sizes=on("Plain"))
    assert [(row["step"], row["train/return"]) for row in untimed_metrics(run)[:3]] == [
        (3, 10),
        (6, 10),
        (9, 10),
    ]


def test_evaluation_has_arguments_of_its_own_and_a_success_rate(tmp_path, capsys):
    run = train_here(tmp_path, "env.eval_kwargs.price=3", sizes=on("Priced", price=0.5))
    assert (returns(run), run.status()["return"], returns(run, "success")) == ({5, 30}, 30, {1})
    assert main(["eval", str(run.path)]) == 0
    assert "success rate 1.00" in capsys.readouterr().out
    assert returns(train_here(tmp_path, sizes=on("Priced")), "success") == {0}
    assert returns(train_here(tmp_path, sizes=on("Plain")), "success") == set()


@pytest.mark.parametrize(
    ("typed", "score"), [("", 5), ("env.kwargs.prices.1=0.9", 9), ("env.kwargs.prices={1:2}", 20)]
)
def test_a_mapping_keeps_its_integer_keys(tmp_path, capsys, typed, score):
    (tmp_path / "env").mkdir()
    (tmp_path / "env/priced.yaml").write_text("id: awkward:Priced-v0\nkwargs:\n  prices: {1: 0.5, 2: 7}\n")
    words = [
        *tiny("sac", "dummy"),
        "env=priced",
        "env.kwargs.max_episode_steps=10",
        "train.steps=10",
        *typed.split(),
    ]
    run = train_planned(plan(tmp_path, *words, source=ConfigSource(extra=tmp_path)).runs[0])
    assert (returns(run), list(run.config()["env"]["kwargs"]["prices"])) == ({score}, [1, 2])
    assert main(["eval", shutil.copy(run.policy_path, tmp_path), "--allow", "awkward"]) == 0
    assert f"mean return {score}.00" in capsys.readouterr().out


@pytest.mark.slow
def test_a_year_of_quarter_hours_is_played_to_its_end(tmp_path):
    status = train_here(tmp_path, "train.steps=5", sizes=on("Long", length=35_040)).status()
    assert (status["return"], "cut episodes" in str(status["notes"])) == (-35_040, False)


def test_an_episode_that_is_cut_is_noted_wherever_its_score_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(evaluation, "STEP_CAP", 40)
    run = train_here(tmp_path, sizes=on("Long", length=41))
    assert (untimed_metrics(run)[-1]["eval/cut_episodes"], run.status()["return"]) == (1, -40)
    capsys.readouterr()
    for command in ("status", "eval"):
        assert main([command, str(run.path)]) == 0
        assert "cut episodes short at 40 steps" in capsys.readouterr().out
    assert "cut episodes short" in " ".join(analyse([run.sweep]).caveats)
    whole = train_here(tmp_path, "env.eval_kwargs.max_episode_steps=1e2", sizes=on("Long", length=41))
    assert (whole.status()["return"], whole.status().get("notes")) == (-41, None)


def test_settings_under_env_make_tasks_and_never_methods(tmp_path, capsys):
    for agent, more in [("sac", "env.kwargs.g=5"), ("sac", "env.action_repeat=2"), ("sac", ""), ("ppo", "")]:
        train_here(tmp_path, "train.steps=30", *more.split(), sizes=tiny(agent, "dummy"))
    comparison = analyse([tmp_path]).comparison
    assert sorted(comparison.envs) == ["Pendulum-v1", "Pendulum-v1 action_repeat=2", "Pendulum-v1 g=5"]
    assert [name.split()[0] for name in comparison.methods] == ["agent=ppo", "agent=sac"]

    named = ["train.steps=30", "env.kwargs.g=5", "env.name=Moon"]
    assert main(["launch", f"root={tmp_path}", *tiny("sac", "dummy"), *named]) == 0
    assert main(["status", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert "1 finished" in printed
    assert "Moon agent=sac" in printed
    assert "Moon" in analyse([tmp_path]).comparison.envs


@pytest.mark.parametrize("game", ["Backgammon", "VideoCheckers"])
def test_a_game_without_a_no_op_runs(tmp_path, game):
    run = train_here(
        tmp_path, "env=atari", f"env.id=ALE/{game}-v5", "train.steps=25", sizes=tiny("dqn", "cnn")
    )
    assert run.status()["state"] == "finished"


@pytest.mark.filterwarnings("error")
def test_a_papers_task_is_made_without_warnings_or_litter(tmp_path, monkeypatch, capfd):
    mujoco = pytest.importorskip("mujoco")
    monkeypatch.chdir(tmp_path)
    make_env("HalfCheetah-v4", {}).close()
    assert (*capfd.readouterr(), list(tmp_path.iterdir())) == ("", "", [])
    assert mujoco.get_mju_user_warning() is None  # so an unstable simulation is still reported
