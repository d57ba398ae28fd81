"""Whole searches, with real runs."""

import csv
import json
import os
import shutil
import signal
import statistics

import pytest
from searching import BOWL, X, outputs, search, trials
from support import assert_same_run, plan, start, tiny, train_planned, wait_for

from ofenet_exp import cli
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.config.source import ConfigSource
from ofenet_exp.runs.folder import Run
from ofenet_exp.runs.metrics import read_metrics
from ofenet_exp.runs.search_record import read_record
from ofenet_exp.sweep.launch import conclude

# The first eight trials are random, and the others follow from their scores.
TEN = [X, "search.trials=10", "search.rungs=2", "search.test_seeds=[50,51]", "env.kwargs.diverges=0.85"]


@pytest.fixture(scope="module")
def straight(tmp_path_factory):
    root = tmp_path_factory.mktemp("straight")
    return root, *search(root, *TEN)


@pytest.fixture
def copied(straight, tmp_path):
    shutil.copytree(straight[0] / "default", tmp_path / "default", ignore=shutil.ignore_patterns("report"))
    return tmp_path


def test_the_best_trial_wins_and_poor_ones_stop_early(straight):
    root, ended, trained = straight
    rows = trials(root)
    xs = [float(row["env.kwargs.x"]) for row in rows]
    sound = [x for x in xs if x <= 0.85]
    assert [row["trial"] for row in rows] == list(map(str, range(10)))
    assert ended.record.winner == xs.index(min(sound, key=lambda x: abs(x - 0.7)))
    assert {(row["state"], row["steps"], bool(row["score"])) for row in rows} == {
        ("finished", "12", True),
        ("stopped", "8", True),
        ("diverged", "", False),
    }
    for row, x in zip(rows, xs, strict=True):
        assert not row["score"] or float(row["score"]) == pytest.approx(-((x - 0.7) ** 2), abs=0.03)
    assert [run.config["seed"] for run in trained[-2:]] == [50, 51] == [p.run.seed for p in ended.runs]
    assert {run.config["env"]["kwargs"]["x"] for run in trained[-2:]} == {xs[ended.record.winner]}
    assert (ended.status, ended.succeeded) == (None, True)


def test_an_extended_trial_is_the_run_that_a_plain_sweep_gives(straight, tmp_path):
    root, ended, _ = straight
    best = ended.record.best
    (twin,) = plan(tmp_path, *BOWL, f"env.kwargs.x={best.values['env.kwargs.x']}", TEN[-1]).runs
    assert_same_run(Run(root / "default" / best.runs[0]), train_planned(twin))


@pytest.mark.slow
def test_neither_stops_nor_the_order_of_runs_nor_a_raised_budget_changes_a_search(straight, tmp_path):
    assert search(tmp_path, *TEN, "search.trials=5", "launcher.workers=3")[0].status == 130
    assert search(tmp_path, *TEN, "search.trials=5", "launcher.workers=99")[0].status is None
    early = trials(tmp_path)
    search(tmp_path, *reversed(TEN), "launcher.workers=98")
    assert trials(tmp_path) == trials(straight[0])
    assert early == trials(tmp_path)[:5]


@pytest.mark.slow
def test_a_search_that_has_ended_trains_nothing_even_without_its_record(straight, copied):
    (copied / "default/search/search.json").write_text("{}")
    with pytest.raises(UsageError, match="delete it and launch the search again"):
        search(copied, *TEN)
    (copied / "default/search/search.json").unlink()
    assert cli.main(["report", str(copied / "default")]) == 2
    assert search(copied, *TEN)[1] == []
    assert outputs(copied) == outputs(straight[0])


@pytest.mark.parametrize(
    "change, named",
    [
        (
            "env.kwargs.x=interval(0,2)",
            r"env.kwargs.x was interval\(0.0,1.0\) and is now interval\(0.0,2.0\)",
        ),
        ("agent.gamma=0.9,0.99", "agent.gamma was not given"),
        ("agent.gamma=0.5", "agent.gamma was 0.99 and is now 0.5"),
        ("seed=0,1", r"seed was \[0\]"),
        ("train.steps=16", "train.steps was"),
        ("search.score=auc", "search.score was final"),
    ],
)
def test_another_search_is_refused_in_the_same_folder(straight, change, named):
    with pytest.raises(UsageError, match=named):
        search(straight[0], *TEN, change)


def test_only_the_test_seeds_are_reported(straight, capsys):
    root, ended, trained = straight
    _, succeeded, page = conclude(ended)
    with page.with_name("scores.csv").open() as file:
        assert {row["seed"] for row in csv.DictReader(file)} == {"50", "51"}
    test = statistics.fmean(planned.run.status()["return"] for planned in ended.runs)
    tables = page.with_name("table.md").read_text().replace("−", "-")
    *_, tuning, tested, drop, _ = next(row for row in tables.splitlines() if "| final return" in row).split(
        "|"
    )
    assert [float(cell.split()[0]) for cell in (tuning, tested, drop)] == pytest.approx(
        [ended.record.best.score, test, ended.record.best.score - test], rel=2e-3
    )
    steps = sum(run.status()["step"] for run in {each.run for each in trained[:-2]})
    assert f" {steps} |" in tables and f"{steps / 120:.0%} |" in tables
    assert succeeded and page.with_name("search.pdf").exists() and page.with_name("search.tex").exists()

    assert cli.main(["status", str(root)]) == 0
    said = capsys.readouterr().out
    assert f"Trial {ended.record.winner} won" in said
    assert said.partition("mean final return")[2].splitlines()[1].split()[-1] == "2"
    cli.main(["status", str(root), "--json"])
    roles = {(status["seed"], status["search"]) for status in json.loads(capsys.readouterr().out)}
    assert roles == {(0, "tuning"), (50, "test"), (51, "test")}


def test_a_search_under_way_has_no_result_and_keeps_its_buffers(tmp_path, capsys):
    _, (first,) = search(tmp_path, X, "search.trials=2", "launcher.workers=1")
    assert [cli.main([command, str(tmp_path / "default")]) for command in ("report", "prune", "status")] == [
        2,
        0,
        0,
    ]
    said = capsys.readouterr()
    assert "has no winner yet" in said.err and "Nothing is training it now" in said.out
    assert "mean final return" not in said.out and not first.run.status().get("pruned")


def test_a_crash_is_retried_and_is_never_a_score(tmp_path):
    (flag := tmp_path / "down").touch()
    crashing = [
        X,
        "env.kwargs.crashes=0.6",
        f"env.kwargs.flag={flag}",
        "search.rungs=1",
    ]
    crashing += ["search.trials=3", "search.retries=1", "search.test_seeds=[]"]
    ended, trained = search(tmp_path, *crashing)
    assert [(row["state"], bool(row["score"])) for row in trials(tmp_path)] == [
        *[("failed", False)] * 2,
        ("finished", True),
    ]
    assert len(trained) == 5 and not ended.succeeded and "lacks 2 trials" in ended.record.doubts()[0]
    flag.unlink()
    ended, trained = search(tmp_path, *crashing)
    assert (len(trained), ended.record.winner, ended.succeeded) == (2, 1, True)


@pytest.mark.slow
def test_a_search_stops_when_a_whole_batch_crashes(tmp_path):
    crashing = [
        "env.kwargs.crashes=-1",
        f"env.kwargs.flag={tmp_path}",
        "search.retries=0",
    ]
    ended, trained = search(tmp_path, X, *crashing, "search.trials=6", "search.batch=2")
    assert (len(trained), ended.record.halt) == (2, "every trial of a batch crashed")
    _, succeeded, report = conclude(ended)
    assert not succeeded and "every trial of a batch crashed" in str(report)


@pytest.mark.slow
def test_a_stopped_trial_gets_its_turn_when_the_leaders_diverge(tmp_path):
    late = ["env.kwargs.peak=1", "env.kwargs.diverges=0.8", "env.kwargs.after=5", "search.test_seeds=[]"]
    search(tmp_path, X, *late, "search.trials=3", "train.steps=24")
    assert [row["state"] for row in trials(tmp_path)] == ["diverged", "finished", "stopped"]


@pytest.mark.slow
def test_tasks_are_normalised_and_the_area_is_the_mean_of_the_curve(tmp_path):
    (tmp_path / "env").mkdir()
    for name, kwargs in {"near": "{peak: 0.9, scale: 1}", "far": "{peak: 0.4, scale: 1000}"}.items():
        (tmp_path / f"env/{name}.yaml").write_text(f"name: {name}\nkwargs: {kwargs}\n")
    scored = ["env=near,far", "seed=0,1", "search.score=auc", "search.rungs=1", "search.test_seeds=[]"]
    ended, trained = search(tmp_path, X, *scored, "search.trials=3", source=ConfigSource(extra=tmp_path))
    rows, shares = trials(tmp_path), []
    for task in ("near", "far"):
        runs = [planned.run for planned in trained if planned.config["env"]["name"] == task]
        areas = [
            statistics.fmean(
                r["eval/return"] for run in pair for r in read_metrics(run.metrics_path) if "eval/return" in r
            )
            for pair in (runs[:2], runs[2:4], runs[4:])
        ]
        assert [float(row[f"score on {task}"]) for row in rows] == pytest.approx(areas)
        shares.append([(area - min(areas)) / (max(areas) - min(areas)) for area in areas])
    assert [float(row["score"]) for row in rows] == pytest.approx(
        list(map(statistics.fmean, zip(*shares, strict=True)))
    )
    assert ended.record.winner == 1  # the raw returns would choose the third


@pytest.mark.slow
def test_a_former_winner_is_no_result(tmp_path):
    few = [X, "search.rungs=1", "search.test_seeds=[50]"]
    search(tmp_path, *few, "search.trials=1")
    ended, _ = search(tmp_path, *few, "search.trials=2")
    page = conclude(ended).report
    assert len(page.with_name("runs.csv").read_text().splitlines()) == 2
    assert "Trial 0 won earlier" in page.read_text()


@pytest.mark.slow
def test_a_file_for_hydras_sweeper_is_searched_and_its_winner_is_an_experiment(tmp_path):
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/tune.yaml").write_text(
        "defaults:\n  - override /hydra/sweeper: optuna\nagent: {gamma: 0.5}\n"
        "hydra:\n  sweeper:\n    n_trials: 4\n    direction: maximize\n    sampler: {seed: 3}\n"
        "    params:\n      agent.hidden: choice([2],[3,3])\n      agent.priority_exponent: choice(0.5,0.6)\n"
    )
    source, typed = (
        ConfigSource(extra=tmp_path),
        ["experiment=tune", "agent.prioritized=true", "search.rungs=1"],
    )
    ended, _ = search(
        tmp_path, *typed, "agent.hidden=choice([2],[3,3])", "search.test_seeds=7", source=source
    )
    assert (len(trials(tmp_path)), ended.record.fixed["search.seed"]) == (4, 3)
    shutil.copy(tmp_path / "default/search/best.yaml", tmp_path / "experiment")
    (again,) = plan(tmp_path, "experiment=best", source=source).runs
    assert (again.run, again.action, again.config["agent"]["gamma"]) == (ended.runs[0].run, "finished", 0.5)


@pytest.mark.slow
def test_a_search_that_is_killed_or_cancelled_proposes_the_same_trials(straight, tmp_path):
    """The kill comes before the scores have led to any proposal, and the cancel after."""
    sweep = tmp_path / "default"

    def await_more_than(count, name):
        wait_for(lambda: len(list(sweep.glob(f"*/seed0/{name}"))) > count, pause=0.1)

    search(tmp_path, *TEN, "launcher.workers=3")
    with start(tmp_path, *BOWL, *TEN, "launcher.workers=1") as launcher:
        await_more_than(3, "metrics.jsonl")
        os.killpg(launcher.pid, signal.SIGKILL)
    assert len(read_record(sweep).trials) == 8
    search(tmp_path, *TEN, "search.trials=8")
    with start(tmp_path, *BOWL, *TEN, "launcher.workers=1") as launcher:
        await_more_than(8, "status.json")
        assert (cli.main(["cancel", str(sweep)]), launcher.wait() in (143, -signal.SIGTERM)) == (0, True)
    assert (len((record := read_record(sweep)).trials), record.winner) == (10, None)
    search(tmp_path, *TEN)
    assert outputs(tmp_path) == outputs(straight[0])


@pytest.mark.slow
def test_values_that_do_not_go_together_make_an_invalid_trial(tmp_path):
    sizes = [*tiny("redq", "dummy"), "env=pendulum", "env.id=Pendulum-v1", "train.steps=22", "search.rungs=1"]
    space = ["agent.n_critics=2,3", "agent.n_target_critics=2,3", "search.trials=4", "search.test_seeds=[]"]
    search(tmp_path, *sizes, *space)
    (invalid,) = (row for row in trials(tmp_path) if row["state"] != "finished")
    assert (invalid["agent.n_critics"], invalid["agent.n_target_critics"]) == ("2", "3")
    assert invalid["state"] == "invalid" and "n_target_critics=3" in invalid["reason"]


@pytest.mark.slow
def test_a_damaged_run_is_never_scored(tmp_path):
    few = [X, "search.trials=2", "search.rungs=1", "search.test_seeds=[]"]
    _, (first,) = search(tmp_path, *few, "launcher.workers=1")
    first.run.metrics_path.write_text(first.run.metrics_path.read_text().replace("-0.", "99."))
    with pytest.raises(UsageError, match="add rerun=damaged"):
        search(tmp_path, *few)
    ended, trained = search(tmp_path, *few, "rerun=damaged")
    assert len(trained) == 2 and ended.record.best.score < 0.1
