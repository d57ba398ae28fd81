"""Runs that earlier releases stored. The files in tests/stored/ are never regenerated."""

import shutil

import pytest
from support import TESTS, plan, train_planned, untimed_metrics

from ofenet_exp import load_policy
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.cli import main
from ofenet_exp.runs.folder import find_runs
from ofenet_exp.runs.stored_code import StoredCode

FORMAT_1 = [
    "name=format1",
    "device=cpu",
    "train.random_steps=20",
    "train.eval_every=20",
    "train.eval_episodes=1",
    "train.checkpoint_every=25",
    "agent.hidden=[4]",
    "agent.batch_size=8",
    "agent.n_critics=3",
    "agent.utd=2",
    "extractor.layers=2",
    "extractor.units=2",
    "extractor.pretrain_steps=5",
    "env.kwargs.max_episode_steps=17",
]


@pytest.fixture
def stored(tmp_path):
    return find_runs(shutil.copytree(TESTS / "stored/format1", tmp_path / "format1"))[0]


@pytest.mark.parametrize("backend", ["auto", "autograd"])
def test_format_1_is_found_and_extended(tmp_path, stored, backend):
    before = untimed_metrics(stored)
    (planned,) = plan(tmp_path, *FORMAT_1, "train.steps=60", f"backend={backend}").runs
    assert (planned.run, planned.action) == (stored, "extended")
    assert train_planned(planned).status()["state"] == "finished"
    assert untimed_metrics(stored)[: len(before)] == before
    # What the release that stored it reached; other processors round differently.
    assert stored.status()["return"] == pytest.approx(-129.540, rel=1e-3)


def test_format_1_plays_and_reports(stored, capsys):
    assert load_policy(stored.path)([0.6, 0.8, -1.0]) == pytest.approx([-0.248525], rel=1e-4)
    for command in ("status", "report"):
        assert main([command, str(stored.sweep)]) == 0
    assert "1 finished" in capsys.readouterr().out


def test_format_2_is_whole_plays_and_is_extended(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(TESTS / "stored/5f0f7be/project")
    (run,) = find_runs(shutil.copytree(TESTS / "stored/format2", tmp_path / "format2"))
    before, task = untimed_metrics(run), ["name=format2", "env=gym", "env.id=slider:Slider-v0"]
    assert run.status(thorough=True)["state"] == "finished"
    assert list(StoredCode(run).versions()[0]["files"]) == ["slider.py"]
    assert main(["eval", str(run.path)]) == 0
    (planned,) = plan(tmp_path, *FORMAT_1, *task, "agent.normalize_features=true", "train.steps=60").runs
    assert (planned.run, planned.action) == (run, "extended")
    assert untimed_metrics(train_planned(planned))[: len(before)] == before
    assert run.status()["return"] == pytest.approx(-28.1765, rel=1e-3)


def test_format_3_keeps_its_plain_attributes_and_its_harmless_edit(levels):
    shutil.copytree(TESTS / "stored/format3/project", levels.folder, dirs_exist_ok=True)
    (run,) = find_runs(shutil.copytree(TESTS / "stored/format3/runs", levels.sweep()))
    assert "mean return 1.00" in levels.ofenet(f"eval {run.path} --allow steady.Dial")
    levels.ofenet(f"relaunch {run.path} train.steps=40 launcher._target_=searching.Here")
    assert levels.scores() == [[2]]


def test_a_newer_format_is_refused_and_left_alone(tmp_path, stored):
    path = stored.path / "status.json"
    path.write_text(path.read_text().replace('"format": 1', '"format": 99'))
    with pytest.raises(UsageError, match="Upgrade ofenet-exp"):
        plan(tmp_path, *FORMAT_1)


HIRO = [
    *("name=hiro", "device=cpu", "agent=hiro", "env=point_maze", "env.kwargs.max_episode_steps=17"),
    *("train.random_steps=10", "train.eval_every=15", "train.eval_episodes=1"),
    *("agent.hidden=[4]", "agent.batch_size=8", "agent.horizon=4", "agent.manager_entropy=0.1"),
]


def test_a_hiro_run_plays_and_is_extended_from_the_middle_of_a_segment(tmp_path, capsys):
    (run,) = find_runs(shutil.copytree(TESTS / "stored/hiro", tmp_path / "hiro"))
    assert run.status(thorough=True)["state"] == "finished"
    assert main(["eval", str(run.path)]) == 0
    assert f"mean return {run.status()['return']:.2f}" in capsys.readouterr().out
    (planned,) = plan(tmp_path, *HIRO, "train.steps=60").runs
    assert (planned.run, planned.action) == (run, "extended")
    losses = [row for row in untimed_metrics(train_planned(planned)) if "loss/critic" in row][-1]
    found = [losses["loss/critic"], losses["loss/manager_critic"], run.status()["return"]]
    assert found == pytest.approx([0.713248, 5.620339, -290.0747], rel=1e-3)
