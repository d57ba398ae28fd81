"""A task's settings do what they say, and a task that cannot be scored rightly is refused."""

import re

import pytest
from support import plan, tiny, train_here, train_planned, untimed_metrics

from ofenet_exp import load_policy
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.cli import main
from ofenet_exp.report.findings import analyse
from ofenet_exp.runs.folder import find_runs

BRIEF = ["train.steps=21", "train.eval_every=100"]
CLIPPED = "[{_target_:gymnasium.wrappers.ClipReward,min_reward:-1,max_reward:1}]"


def sizes(agent):
    return [word for word in tiny(agent, "dummy") if "max_episode_steps" not in word] + BRIEF


def task(name):
    return ["env=gym", f"env.id=telling_tasks:{name}-v0", "env.isolation=none"]


def trained(root, name, *words, agent="sac"):
    return train_here(root, *task(name), *words, sizes=sizes(agent))


def time_limit(steps):
    return f"env.wrappers=[{{_target_:gymnasium.wrappers.TimeLimit,max_episode_steps:{steps}}}]"


@pytest.mark.parametrize(
    ("name", "words", "steps"),
    [
        ("Wage", [time_limit(30)], 30),
        ("Wage", [time_limit(4)], 4),
        ("Wage", [time_limit(8), "env.action_repeat=2"], 16),
        ("Rehired", ["env.kwargs.max_episode_steps=30"], 30),
        ("Shift", ["env.kwargs.max_episode_steps=30"], 30),
        ("Shift", ["env.eval_kwargs.max_episode_steps=30"], 30),
    ],
)
def test_a_time_limit_is_the_one_that_was_given(tmp_path, capsys, name, words, steps):
    run = trained(tmp_path, name, *words)
    assert run.status()["return"] == 3 * steps
    assert main(["eval", str(run.policy_path), "--allow", "telling_tasks"]) == 0
    assert f"mean return {3 * steps}.00" in capsys.readouterr().out


@pytest.mark.parametrize(("task", "steps"), [("telling_tasks", 9), ("mpe2.simple_v3", 30)])
def test_a_teams_time_limit_reaches_its_own_clock(tmp_path, task, steps):
    words = [
        "env=pettingzoo",
        f"env.id={task}",
        "env.isolation=none",
        f"env.kwargs.max_episode_steps={steps}",
    ]
    run = train_here(tmp_path, *words, "train.steps=60", sizes=sizes("ppo"))
    assert next(row["step"] for row in untimed_metrics(run) if "train/return" in row) == 2 * steps


def test_a_limit_that_cannot_reach_the_tasks_clock_stops_the_run(tmp_path):
    with pytest.raises(UsageError, match="at step 12 by itself, so the limit of 30 does nothing"):
        trained(tmp_path, "Siren", "env.kwargs.max_episode_steps=30")


def test_a_wrapper_that_skips_frames_is_no_clock(tmp_path):
    skipping = "env.wrappers=[{_target_:gymnasium.wrappers.MaxAndSkipObservation,skip:4}]"
    assert trained(tmp_path, "Wage", skipping, "env.kwargs.max_episode_steps=40").status()["return"] == 120


@pytest.mark.parametrize(
    "words",
    [
        [time_limit(30), "env.kwargs.max_episode_steps=8"],
        [time_limit(8), "env.eval_kwargs.max_episode_steps=30"],
    ],
)
def test_a_limit_that_another_would_overrule_is_refused(tmp_path, words):
    with pytest.raises(UsageError, match="the longer would do nothing"):
        trained(tmp_path, "Wage", *words)


def test_a_teams_success_counts_within_a_repeat(tmp_path):
    words = ["env=pettingzoo", "env.id=telling_tasks", "env.success=any", "env.action_repeat=2"]
    run = train_here(tmp_path, *words, "env.isolation=none", sizes=sizes("ppo"))
    assert untimed_metrics(run)[-1]["eval/success"] == 1


def test_a_turn_based_task_may_keep_a_dict_as_its_state(tmp_path):
    words = ["env=pettingzoo", "env.id=pettingzoo.classic.rps_v2", "env.isolation=none"]
    assert train_here(tmp_path, *words, sizes=sizes("mappo")).status()["return"] == 0  # it is zero-sum


def test_wrappers_for_training_are_part_of_the_method_and_leave_the_score_alone(tmp_path):
    clipped = trained(tmp_path, "Wage", f"env.train_wrappers={CLIPPED}")
    rows = untimed_metrics(clipped)
    assert (rows[0]["train/return"], rows[-1]["eval/return"]) == (10, 30)
    trained(tmp_path, "Wage")
    comparison = analyse([clipped.sweep]).comparison
    assert (len(comparison.methods), len(comparison.envs)) == (2, 1)
    with pytest.raises(UsageError, match=r"env.train_wrappers=.*change the task's spaces"):
        trained(tmp_path, "Wage", "env.train_wrappers=[gymnasium.wrappers.TimeAwareObservation]")
    rescaled = "[{_target_:gymnasium.wrappers.RescaleObservation,min_obs:0.0,max_obs:9.0}]"
    with pytest.raises(UsageError, match="change the task's spaces"):
        trained(tmp_path, "Wage", f"env.train_wrappers={rescaled}")


@pytest.mark.parametrize(
    ("words", "success"), [([], 0), (["env.success=any"], 1), (["env.success=any", "env.action_repeat=4"], 1)]
)
def test_a_success_counts_at_the_step_that_was_asked_for(tmp_path, words, success):
    assert untimed_metrics(trained(tmp_path, "Wage", *words))[-1]["eval/success"] == success


@pytest.mark.parametrize(
    "bound",
    ["[2.0,3.0]", "{_target_:numpy.array,object:[2.0,3.0]}", "{_target_:numpy.full,_args_:[2,3.0]}"],
)
@pytest.mark.filterwarnings("ignore:.*precision lowered")
def test_a_wrappers_argument_may_be_an_array(tmp_path, bound):
    entry = f"{{_target_:gymnasium.wrappers.RescaleAction,min_action:0.0,max_action:{bound}}}"
    policy = load_policy(trained(tmp_path, "Wage", f"env.wrappers=[{entry}]").path)
    assert policy.codec.description["action"]["high"][1] == 3
    assert policy.task.foreign_wrappers == ["numpy.full"] * ("full" in bound)  # which a file may not run


@pytest.mark.parametrize("source", ["space", "actions", "own"])
def test_a_tasks_spaces_are_seeded_and_any_other_generator_is_named(tmp_path, source):
    first, second = (trained(tmp_path / n, "Lottery", f"env.kwargs.source={source}").status() for n in "ab")
    assert (first["return"] == second["return"]) == (source != "own")
    assert ("unrepeatable" in str(first.get("notes"))) == (source == "own")


def test_sampled_actions_are_evaluated_saved_and_repeatable(tmp_path, capsys):
    many = "train.eval_episodes=20"
    assert trained(tmp_path, "Zigzag", many, agent="ppo").status()["return"] <= 1
    run = trained(tmp_path, "Zigzag", many, "train.eval_actions=sampled", agent="ppo")
    assert run.status()["return"] == pytest.approx(10, abs=1.5)
    assert main(["eval", str(run.path)]) == 0
    last = untimed_metrics(run)[-1]
    assert f"return {last['eval/return']:.2f}, std {last['eval/return_std']:.2f}" in capsys.readouterr().out


@pytest.mark.parametrize("agent", ["sac", "crossq", "sql", "a2c", "td3"])
def test_only_a_policy_with_a_distribution_can_be_sampled(tmp_path, agent):
    if agent == "td3":
        with pytest.raises(UsageError, match="agent=td3 has no distribution"):
            trained(tmp_path, "Wage", "train.eval_actions=sampled", agent=agent)
    else:
        policy = load_policy(trained(tmp_path, "Wage", "train.eval_actions=sampled", agent=agent).path)
        assert len({policy([0]).tobytes() for _ in range(9)}) > 1


@pytest.mark.parametrize(("at", "isolation"), [(-1, "none"), (0, "none"), (0, "auto"), (5, "auto")])
def test_a_task_that_fails_in_its_own_code_shows_where(tmp_path, at, isolation):
    with pytest.raises(UsageError, match=r"KeyError: 'gear' \(at .*telling_tasks.py, line \d+, in stumble\)"):
        trained(tmp_path, "Faulty", f"env.kwargs.at={at}", f"env.isolation={isolation}")


@pytest.mark.parametrize(
    ("words", "seeds"),
    [
        ("sort(range(10,20,6),reverse=true)", [16, 10]),
        ("sort(sweep=range(9,0,-4))", [1, 5, 9]),
        ("sort(range(3),reverse=true)", [2, 1, 0]),
    ],
)
def test_a_sorted_range_keeps_its_values(tmp_path, words, seeds):
    assert [planned.run.seed for planned in plan(tmp_path, f"seed={words}").runs] == seeds


def test_an_id_without_a_choice_of_env_has_the_general_sizes(tmp_path):
    other, own = plan(tmp_path, "agent=sac", "env.id=MountainCarContinuous-v0,Pendulum-v1").runs
    assert (other.config["agent"]["hidden"], other.config["train"]["steps"]) == ([256, 256], 1_000_000)
    assert own.config["agent"]["hidden"] == [64, 64]


def test_a_bare_none_is_not_passed_to_a_task_as_text(tmp_path):
    with pytest.raises(UsageError, match="Write null"):
        plan(tmp_path, *task("Lottery"), "env.kwargs.source=None")
    assert plan(tmp_path, *task("Lottery"), "env.kwargs.source='None'").shared["env"]["kwargs"] == {
        "source": "None"
    }


def test_a_run_that_never_learned_says_so_in_the_report_until_it_has(tmp_path):
    def caveats(steps):
        (planned,) = plan(tmp_path, *sizes("ppo"), *task("Wage"), f"train.steps={steps}").runs
        return " ".join(analyse([train_planned(planned).sweep]).caveats)

    assert re.search("seed 0: train.steps=24 ends before the first update", caveats(24))
    assert "first update" not in caveats(40)
    assert len(find_runs(tmp_path)) == 1
