"""What 5f0f7be stored, and the names that it offered. The files in tests/stored/ are never regenerated."""

import pkgutil
import re
import shutil
import sys

import pytest
import yaml
from support import TESTS, plan, relaunched, train_planned, untimed_metrics

from ofenet_exp.cli import main
from ofenet_exp.config.source import ConfigSource
from ofenet_exp.runs.folder import find_runs

STORED = TESTS / "stored/5f0f7be"
PROJECT = STORED / "project"
COMMANDS = yaml.safe_load((STORED / "commands.yaml").read_text())
EXTENDED = yaml.safe_load((STORED / "extended.yaml").read_text())
CLASSES = [
    *("agents.redq.REDQ", "agents.td3.TD3", "agents.sql.SoftQ", "agents.ppo.PPO", "agents.a2c.A2C"),
    *("agents.trpo.TRPO", "agents.dqn.DQN", "agents.c51.C51", "agents.qrdqn.QRDQN"),
    *("extractors.ofenet.OFENet", "extractors.dummy.Dummy", "extractors.cnn.CNN"),
    "buffers.replay.ReplayBuffer",
]
INTERFACES = """Agent Batch Count Extractor Fraction Inherited Metrics NotNegative Optimizer OptimizerFactory
Play Policy Rate Settings Setup Size Spaces Transition Widths"""


def stored_as(root, name):
    chosen = {"env": "pendulum", "optim": "adam"} | dict(
        word.split("=") for word in COMMANDS["runs"][name].split()
    )
    runs = find_runs(root / "runs")
    runs = [run for run in runs if run.arm.startswith(f"{chosen['env']}-{chosen['agent']}-")]
    return max(runs, key=lambda run: run.config()["origin"]["choices"]["optim"] == chosen["optim"])


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(PROJECT)
    shutil.copytree(STORED / "runs", tmp_path / "now/runs")
    yield tmp_path / "now"
    for module in PROJECT.glob("*.py"):  # today's manual has modules of the same names
        sys.modules.pop(module.stem, None)


def test_there_is_a_run_of_every_choice():
    chosen = [run.config()["origin"]["choices"] for run in find_runs(STORED / "runs")]
    counts = {group: len({choices[group] for choices in chosen}) for group in ("agent", "extractor", "optim")}
    assert counts == {"agent": 13 + 1, "extractor": 3 + 1, "optim": 4}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * ("own" in name)) for name in COMMANDS["runs"]]
)
def test_a_run_plays_and_is_extended_under_its_own_settings(root, capsys, name):
    planned = relaunched(stored_as(root, name), "train.steps=80")
    run, before = planned.run, untimed_metrics(planned.run)
    assert main(["eval", str(run.path), "--allow", "ddpg.TanhPolicy", "--allow", "fourier.Fourier"]) == 0
    played = re.search(r"mean return (\S+)", capsys.readouterr().out)[1]
    assert float(played) == pytest.approx(before[-1]["eval/return"], abs=0.02)

    after = untimed_metrics(train_planned(planned))
    assert "continuing from step 44" in capsys.readouterr().out
    kept = [row for row in before if row["step"] <= 40]
    assert after[: len(kept)] == kept
    last = {key: value for row in after for key, value in row.items() if key in EXTENDED[name]}
    expected = dict(EXTENDED[name])
    if name == "droq":  # its dropout now draws from torch's generator, so the last batches are others
        assert last.pop("loss/critic") == pytest.approx(expected.pop("loss/critic"), rel=0.5)
    assert last == pytest.approx(expected, rel=2e-3)  # other processors round differently


@pytest.mark.slow
def test_the_runs_have_a_status_and_a_report(root, capsys):
    assert main(["status", str(root)]) == 0
    assert f"{len(EXTENDED)} finished" in capsys.readouterr().out
    assert main(["report", str(root / "runs")]) == 0
    counted = (root / "runs/report/runs.csv").read_text()
    assert all(f"finished,44,yes,{run.status()['return']!r}," in counted for run in find_runs(root))


@pytest.mark.parametrize("name", [*CLASSES, *(f"interfaces.{name}" for name in INTERFACES.split())])
def test_a_released_name_can_be_imported(name):
    assert pkgutil.resolve_name(f"ofenet_exp.{name}") is not None


@pytest.mark.parametrize("launcher", ["local.LocalLauncher", "slurm.launcher.SlurmLauncher"])
def test_a_users_file_may_name_a_launcher_as_it_did(tmp_path, monkeypatch, launcher):
    monkeypatch.setenv("PATH", "")  # no cluster is asked
    (tmp_path / "launcher").mkdir()
    (tmp_path / "launcher/ours.yaml").write_text(f"_target_: ofenet_exp.sweep.{launcher}\n")
    planned = plan(tmp_path, "launcher=ours", "dry_run=true", source=ConfigSource(extra=tmp_path))
    assert ("runs_per_job" if "Slurm" in launcher else "workers") in planned.shared["launcher"]
