"""Which runs count, at which step, and what the report says about the rest."""

import itertools
import random
import shutil

import pytest
from report_inputs import (
    AWKWARD_LABELS,
    HEADER,
    make_arm,
    make_run,
    rising,
    rows_of,
    sheets_of,
    summary_of,
    write_scores,
)

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.report.findings import analyse

ENV, PLAIN, OFENET = "Pendulum-v1", "extractor=dummy", "extractor=ofenet"


@pytest.fixture
def sweep(tmp_path):
    make_arm(tmp_path / "sweep", [10, 20, 30], extractor="dummy")
    return tmp_path / "sweep"


def caveats(findings):
    return "\n".join(findings.caveats)


def test_the_final_score_counts_and_not_the_best(sweep):
    make_run(sweep, 0, {500: 900, 1000: 5})
    assert summary_of(analyse([sweep])) == {(PLAIN, ENV): (1000, 3, 20), (OFENET, ENV): (1000, 1, 5)}


@pytest.mark.parametrize("state", ["diverged", "failed", "running", "interrupted", "finished"])
@pytest.mark.parametrize("until", [0, 100, 900])
def test_one_short_run_is_named_and_does_not_move_the_step(sweep, state, until):
    make_arm(sweep, [40, 60])
    make_run(sweep, 2, rising(1e6, until), state)
    findings = analyse([sweep])
    assert summary_of(findings)[OFENET, ENV] == (1000, 2, 50)
    assert f"{OFENET} on {ENV}, seed 2: {'short' if state == 'finished' and until else state}" in caveats(
        findings
    )
    assert ("surviving runs only" in caveats(findings)) == (state in ("diverged", "failed"))
    assert ("provisional" in str(findings.verdict)) == (state in ("running", "interrupted"))


@pytest.mark.parametrize(("state", "until"), [("diverged", 100), ("diverged", 900), ("running", 100)])
def test_an_arm_that_broke_or_has_barely_begun_is_named_and_not_ranked(sweep, state, until):
    make_run(sweep, 0, rising(1e6, until), state, {"reason": "some cause"})
    findings = analyse([sweep])
    assert summary_of(findings) == {(PLAIN, ENV): (1000, 3, 20), (OFENET, ENV): (1000, 0, None)}
    assert f"seed 0: {state} (some cause), last evaluated at step {until} of 1,000" in caveats(findings)
    assert f"Not ranked, for lack of scores: {OFENET}." in findings.verdict.details


def test_an_arm_well_on_its_way_sets_the_step(sweep):
    make_run(sweep, 0, rising(100, 700), "running")
    make_run(sweep, 1, rising(100, 100), "running")
    make_run(sweep, 2, rising(100, 100), "running")
    assert summary_of(analyse([sweep])) == {(PLAIN, ENV): (700, 3, 14), (OFENET, ENV): (700, 1, 70)}


def test_arms_with_different_budgets_meet_at_the_shorter_and_say_so(sweep):
    make_run(sweep, 0, rising(100, 100))
    findings = analyse([sweep])
    assert summary_of(findings) == {(PLAIN, ENV): (100, 3, 2), (OFENET, ENV): (100, 1, 10)}
    assert f"at step 100, the last of {OFENET}, although {PLAIN} reaches 1,000" in caveats(findings)


def test_a_run_that_diverged_after_the_step_counts_and_is_named(sweep):
    make_run(sweep, 0, rising(100, 700), "diverged")
    findings = analyse([sweep], step=500)
    assert summary_of(findings)[OFENET, ENV] == (500, 1, 50)
    assert "seed 0: diverged, last evaluated at step 700 of 1,000. Counted" in caveats(findings)


def test_each_environment_keeps_its_own_budget(sweep):
    make_run(sweep, 0, rising(10, 3000), env="Ant-v5", extractor="dummy")
    findings = analyse([sweep])
    assert findings.comparison.steps == {"Ant-v5": 3000, ENV: 1000}
    assert f"{PLAIN} on Ant-v5, seeds 1 and 2: missing" in caveats(findings)


def test_arms_that_share_only_their_start_are_not_compared_there(tmp_path):
    (tmp_path / "s.csv").write_text(HEADER + "A,E,0,0,1\nA,E,0,1000,2\nB,E,0,0,1\nB,E,0,1024,3\n")
    with pytest.raises(UsageError, match=r"share no evaluation step.*A ends at 1,000; B ends at 1,024"):
        analyse([tmp_path / "s.csv"])
    assert "the nearest is at 1,024" in caveats(analyse([tmp_path / "s.csv"], step=1000))


def test_a_step_that_nobody_reached_suggests_others(sweep):
    with pytest.raises(UsageError, match="Try --step 400 or 500"):
        analyse([sweep], step=450)


@pytest.mark.parametrize(
    ("envs_of_c", "methods", "envs", "left_out"),
    [("UVWX", "ABC", "UVWX", "leave out Y"), ("U", "AB", "UVWXY", "leave out C")],
)
def test_a_gap_costs_the_aggregate_an_environment_or_an_arm(tmp_path, envs_of_c, methods, envs, left_out):
    finals = {(method, env): [1, 2] for method in "ABC" for env in (envs_of_c if method == "C" else "UVWXY")}
    findings = analyse([write_scores(tmp_path / "s.csv", finals)])
    assert (findings.aggregate.methods, findings.aggregate.envs) == (list(methods), list(envs))
    assert "C on Y: missing" in caveats(findings)
    assert left_out in caveats(findings)


def test_aggregate_by_hand(tmp_path):
    finals = {("A", "X"): [10, 30], ("A", "Y"): [0, 4], ("B", "X"): [20, 30], ("B", "Y"): [8, 12]}
    scores = write_scores(tmp_path / "s.csv", finals)
    (tmp_path / "n.csv").write_text("env,low,high\nX,10,20\nY,-4,4\n")
    _, row = rows_of(sheets_of(scores, normalise=tmp_path / "n.csv")["aggregate.csv"])
    # B scores 1 and 2 on X, and 1.5 and 2 on Y. It wins 2.5 of 4 pairs on X, and all on Y.
    assert [float(row[name]) for name in ("mean", "iqm", "p_improve")] == [1.625, 1.75, 0.8125]
    unscaled = analyse([scores])
    assert unscaled.aggregate.scales == {"X": (5, 30), "Y": (0, 12)}
    assert "No normalisers were given" in unscaled.choices[-1]


@pytest.mark.parametrize(
    ("ours", "others", "strength", "words"),
    [
        ([11, 12, 13, 14, 15], 0, "supported", "by 10.00 in mean return (95% interval 7.69 to 12.31)"),
        ([11, 12, 13], 0, "tentative", "with 3 seeds it is too narrow to trust"),
        ([11], 0, "unsupported", "One seed"),
        ([2, 3, 4, 5, 6], 0, "unsupported", "includes zero"),
        ([1, 2, 3, 4, 5], 0, "unsupported", "are level"),
        ([3.5, 4.5, 5.5, 6.5, 7.5], 0, "supported", "B is ahead of the baseline, A,"),
        ([3.5, 4.5, 5.5, 6.5, 7.5], 6, "tentative", "best of 8 arms"),
        ([-11, -12, -13, -14, -15], 0, "supported", "A is ahead of B by 16.00"),
    ],
)
def test_the_verdict(tmp_path, ours, others, strength, words):
    finals = {
        ("A", "E"): [1, 2, 3, 4, 5],
        ("B", "E"): ours,
        **{(f"C{k}", "E"): [0, 1] for k in range(others)},
    }
    verdict = analyse([write_scores(tmp_path / "s.csv", finals)]).verdict
    assert verdict.strength == strength
    assert words in " ".join(verdict.sentences)


def test_a_lead_among_survivors_is_tentative(tmp_path):
    make_arm(tmp_path, [1, 2, 3, 4, 5], extractor="dummy")
    make_arm(tmp_path, [11, 12, 13, 14, 15])
    make_run(tmp_path, 5, rising(1, 100), "diverged")
    assert analyse([tmp_path]).verdict.strength == "tentative"


def test_a_run_given_twice_counts_once(sweep, tmp_path):
    once = sheets_of(sweep)
    copy = shutil.copytree(sweep, tmp_path / "copy")
    (tmp_path / "scores.csv").write_text(once["scores.csv"])
    paths = [sweep, next(sweep.iterdir()), copy, tmp_path / "scores.csv"]
    assert sheets_of(*paths)["summary.csv"] == once["summary.csv"]
    assert "more than once count once: 3" in analyse(paths).choices[0]


def test_two_runs_of_one_seed_that_disagree_are_refused(sweep, tmp_path):
    make_run(tmp_path / "other", 1, rising(99), extractor="dummy")
    with pytest.raises(UsageError, match=r"two returns at step 100: .*other.*seed1, .*sweep.*seed1"):
        analyse([tmp_path])


def test_scores_read_back_give_the_same_numbers(sweep, tmp_path):
    make_run(sweep, 0, rising(1 / 3, 100), "diverged")
    make_arm(sweep, [0.1, 1e-7, 1234.567], agent="sac")
    labels = write_scores(tmp_path / "s.csv", {(label, ENV): [1.125, 2.5] for label in AWKWARD_LABELS})
    first = sheets_of(sweep, labels)
    (tmp_path / "again.csv").write_text(first["scores.csv"], encoding="utf-8")
    second = sheets_of(tmp_path / "again.csv")
    del first["runs.csv"], second["runs.csv"]
    assert first == second


def test_the_order_of_the_rows_changes_no_number(tmp_path):
    rng = random.Random(0)
    finals = {(method, env): [rng.random() for _ in range(6)] for method in "AB" for env in "XY"}
    path = write_scores(tmp_path / "s.csv", finals)
    first = sheets_of(path, baseline="A")
    header, *rows = path.read_text().splitlines()
    path.write_text("\n".join([header, *reversed(rows)]))
    for name, text in sheets_of(path, baseline="A").items():
        assert sorted(text.splitlines()) == sorted(first[name].splitlines())


def test_notes_commits_and_unlike_settings_reach_the_reader(tmp_path):
    make_run(
        tmp_path, 0, rising(1), status={"commit": "a", "notes": ["resumed inexactly"]}, typed={"agent.utd": 1}
    )
    make_run(tmp_path, 0, rising(1), status={"commit": "b"}, env="Ant-v5")
    said = caveats(analyse([tmp_path]))
    assert "seed 0: resumed inexactly." in said
    assert "2 commits" in said
    assert "agent.utd=1 on Ant-v5: missing" in said  # two recipes are never one method


def test_names_that_look_alike_are_pointed_out(tmp_path):
    path = write_scores(tmp_path / "s.csv", {("SAC", "E"): [1], ("sac.", "E"): [2]})
    assert "s.csv, line 4) look like one name" in caveats(analyse([path]))


def test_a_half_written_last_line_is_ignored(sweep):
    run = make_run(sweep, 0, rising(5))
    whole = sheets_of(sweep)
    with run.metrics_path.open("a") as file:
        file.write('{"step": 1100, "eval/return": 9')
    assert sheets_of(sweep) == whole


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("oops", "line 1"),
        ("[1]", "line 1"),
        ('{"step": 100, "eval/return": 7}', "two values of eval/return at step 100"),
        ('{"step": 5, "eval/return": NaN}', "finite numbers"),
        ('{"step": 5, "eval/return": "high"}', "finite numbers"),
    ],
)
def test_damaged_metrics_are_named(tmp_path, line, message):
    run = make_run(tmp_path, 0, rising(5))
    run.metrics_path.write_text(f"{line}\n{run.metrics_path.read_text()}")
    with pytest.raises(UsageError, match=f"metrics.jsonl.*{message}"):
        analyse([tmp_path])


@pytest.mark.parametrize(
    "other", [{"backend": "cuda, eager"}, {"hardware": {"cpu": "EPYC", "gpu": "V100"}}, {}]
)
def test_wall_times_of_unlike_machines_are_not_mixed_silently(tmp_path, other):
    machine = {"backend": "cuda_graph", "hardware": {"cpu": "EPYC", "gpu": "H100"}}
    make_run(tmp_path, 0, rising(1), status=machine)
    make_run(tmp_path, 1, rising(2), status=machine | other)
    said = " ".join(analyse([tmp_path]).caveats)
    assert (
        ("Wall times come from different" in said) == ("EPYC with H100 (cuda_graph)" in said) == bool(other)
    )


def on_tasks(tmp_path, tasks_of, finals, lost=()):
    """Six seeds of each arm on each of its tasks. The runs in `lost` diverge."""
    rows = ["method,env,seed,step,return,run_state"]
    for (arm, tasks), seed in itertools.product(tasks_of.items(), range(6)):
        for task in tasks:
            ending = "10,0,diverged" if (arm, task, seed) in lost else f"99,{finals[arm] + seed / 4},finished"
            rows.append(f"{arm},{task},{seed},{ending}")
    (tmp_path / "scores.csv").write_text("\n".join(rows))
    return analyse([tmp_path / "scores.csv"], baseline="Base")


@pytest.mark.parametrize(("broken", "strength"), [(0, "supported"), (1, "tentative"), (6, "tentative")])
def test_a_lead_is_no_firmer_for_a_task_on_which_every_seed_broke(tmp_path, broken, strength):
    lost = [("New", "C", seed) for seed in range(broken)]
    verdict = on_tasks(tmp_path, {"Base": "ABC", "New": "ABC"}, {"Base": 100, "New": 110}, lost).verdict
    assert verdict.strength == strength
    assert ("Left out, since a ranked arm has no score there: C." in verdict.details) == (broken == 6)


def test_a_pilot_on_one_task_does_not_push_the_best_arm_out(tmp_path):
    tasks = {"Base": "BCDEFGHIJ", "Good": "ACDEFGHIJ", "Best": "ABDEFGHIJ", "Pilot": "J"}
    found = on_tasks(tmp_path, tasks, {"Base": 100, "Good": 110, "Best": 200, "Pilot": 50}).aggregate
    assert (set(found.methods), found.envs) == ({"Base", "Good", "Best"}, list("DEFGHIJ"))
