"""What the second release stored. The files in tests/stored/ are never regenerated."""

import re
import shutil
import sys

import gymnasium
import pytest
import yaml
from support import TESTS, plan, relaunched, train_planned, untimed_metrics

from ofenet_exp import load_runs
from ofenet_exp.cli import main
from ofenet_exp.config.source import ConfigSource
from ofenet_exp.report.findings import analyse
from ofenet_exp.runs.folder import Run, find_runs
from ofenet_exp.runs.search_record import read_record
from ofenet_exp.sweep.launch import launch
from ofenet_exp.sweep.relaunch import prepare_again

STORED = TESTS / "stored/925eef7"
COMMANDS = yaml.safe_load((STORED / "commands.yaml").read_text())
EXTENDED = yaml.safe_load((STORED / "extended.yaml").read_text())
ARMS = sorted(path.name for path in (STORED / "runs").iterdir())
OWN = ConfigSource(extra=STORED / "project/conf")


@pytest.fixture(autouse=True)
def project(monkeypatch):
    monkeypatch.syspath_prepend(STORED / "project")
    yield
    gymnasium.registry.pop("Rail-v0", None)
    for module in ("bold", "rail"):
        sys.modules.pop(module, None)


def copied(name, tmp_path):
    return shutil.copytree(STORED / name, tmp_path / name)


@pytest.mark.parametrize("arm", ARMS, ids=lambda arm: arm.partition("-random")[0])
def test_a_run_plays_and_is_extended_under_its_own_settings(tmp_path, capsys, arm):
    run = Run(copied(f"runs/{arm}", tmp_path) / "seed0")
    before, settings = untimed_metrics(run), run.settings()
    assert run.status(thorough=True)["state"] == "finished"
    assert main(["eval", str(run.path)]) == 0
    played = re.search(r"mean return (\S+)", capsys.readouterr().out)[1]
    assert float(played) == pytest.approx(run.status()["return"], abs=0.02)

    after = untimed_metrics(train_planned(relaunched(run, "train.steps=80")))
    assert "continuing from step 44" in capsys.readouterr().out
    kept = [row for row in before if row["step"] <= 40]
    assert after[: len(kept)] == kept
    assert run.settings()["agent"].items() >= settings["agent"].items()
    last = {
        key: value for row in after for key, value in row.items() if key in ("eval/return", "loss/critic")
    }
    # That release renewed SALE out of phase with TD7's targets, where pretraining ended between renewals.
    assert last == pytest.approx(EXTENDED[arm[-10:]], rel=0.5 if "-sale-" in arm else 2e-3)


def test_every_reader_sees_what_the_runs_meant_by_the_keys_that_they_lack(tmp_path):
    runs = load_runs(copied("runs", tmp_path)).set_index("agent")
    assert (
        not runs.loc[["redq", "ppo", "trpo", "dqn", "hiro"]].query("env != 'spread'")["agent.realign"].any()
    )
    assert runs.loc["crossq", "agent.alpha_loss"] == "log_alpha"
    assert list(runs.loc["td7", "agent.least_slope"]) == [0, 0]
    assert len([t for t in analyse([tmp_path / "runs"]).comparison.trials if t.returns]) == len(ARMS)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("redq", None),
        ("td7", None),
        ("ppo", "agent.realign was false and is now true"),
        ("crossq", "agent.alpha_loss was log_alpha and is now alpha"),
        ("dqn", "extractor was ofenet and is now dummy"),
    ],
)
def test_a_repeated_command_finds_its_run_or_says_what_has_changed(tmp_path, name, change):
    words = ["name=runs", *COMMANDS["shared"].split(), *COMMANDS["runs"][name].split()]
    words = [
        word
        for word in words
        if word != {"redq": "agent.critic_hidden=[4]", "crossq": "agent.utd=2"}.get(name)
    ]  # it ignored these
    planned = plan(copied("runs", tmp_path).parent, *words)
    assert planned.runs[0].action == ("new" if change else "finished")
    if change:
        (note,) = (note for note in planned.notes if "new arm" in note)
        assert change in note
        assert relaunched(find_runs(tmp_path / note.partition("ofenet relaunch ")[2])[0]).action == "finished"


@pytest.mark.parametrize("name", COMMANDS["searches"])
def test_a_search_opens_and_goes_on(tmp_path, name):
    sweep = copied(name, tmp_path)
    before, stored = read_record(sweep), {run: untimed_metrics(run) for run in find_runs(sweep)}
    assert main(["status", str(sweep)]) == 0
    more = ["search.test_seeds=[5,6]", "launcher._target_=searching.Here"]
    assert launch(*prepare_again(OWN, sweep, more)) is None
    after = read_record(sweep)
    assert [trial.picks for trial in after.trials] == [trial.picks for trial in before.trials]
    assert after.winner is not None
    assert before.winner in (None, after.winner)
    assert {run.arm for run in find_runs(sweep)} == {run.arm for run in stored}
    assert all(untimed_metrics(run)[:2] == rows[:2] for run, rows in stored.items())
    assert {trial.seed for trial in analyse([sweep]).comparison.trials} == {"5", "6"}
