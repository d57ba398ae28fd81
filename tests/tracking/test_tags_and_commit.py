"""The user's tags, notes and commit."""

import json

import pytest
from mirrored_runs import curve, make_run, record, sync, uid
from support import plan
from wandb_files import offline_run

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.tracking import mirror


def test_the_keys_win_over_the_variables_and_neither_makes_another_run(tmp_path, monkeypatch):
    def launched(*overrides):
        (planned,) = plan(tmp_path, *overrides).runs
        return planned.run, planned.config["wandb"]["tags"], planned.config["wandb"]["notes"]

    run, *nothing = launched()
    assert nothing == [[], None]
    monkeypatch.setenv("WANDB_TAGS", "a, b,")
    monkeypatch.setenv("WANDB_NOTES", "costs ${x}: 5")
    assert launched() == (run, ["a", "b"], "costs ${x}: 5")
    assert launched("wandb.tags=[c,2]", "wandb.notes=mine") == (run, ["c", "2"], "mine")
    assert launched("wandb.tags=one")[1] == ["one"]
    with pytest.raises(UsageError, match=r"wandb\.tags=.*64"):
        launched(f"wandb.tags=[{'x' * 65}]")


@pytest.mark.slow
def test_runs_carry_them_and_keep_what_was_added_in_the_browser(tmp_path, server, monkeypatch):
    own = make_run(tmp_path, edits={"wandb": {"tags": ["final"], "notes": "For the paper"}})
    old = make_run(tmp_path, seed=1)  # its config lacks the keys, and its project is in no repository
    for run, git in [(own, {"commit": "a" * 40, "edited": ["env.py"]}), (old, None)]:
        record(run, curve(10), "finished").update(commit="f" * 40 + "-dirty")
        (run.path / "code").mkdir()
        manifest = {"format": 1, "versions": [{"from_step": 0, "files": {}, "git": git}]}
        (run.path / "code/manifest.json").write_text(json.dumps(manifest))
    monkeypatch.setenv("WANDB_TAGS", "x,y,")
    monkeypatch.setenv("WANDB_NOTES", "From the shell")

    def held(run):
        return [server.runs[uid(run)].fields[key] for key in ("tags", "notes", "commit")]

    sync(tmp_path)

    assert held(own) == [["final"], "For the paper", "a" * 40]
    assert held(old) == [["x", "y"], "From the shell", "f" * 40]
    assert server.runs[uid(own)].summary["project_commit"] == "a" * 40 + "-dirty"
    server.runs[uid(own)].fields.update(tags=["final", "best"], notes="Edited")
    sync(tmp_path, "--recheck")
    assert held(own)[:2] == [["final", "best"], "Edited"]


@pytest.mark.slow
def test_offline_files_carry_them_too(tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_TAGS", "x")
    run = make_run(tmp_path, edits={"wandb": {"notes": "Mine"}})
    with mirror.Mirror(run.config(), [run], print).following(aloud=False):
        run.update(commit="f" * 40)
        record(run, curve(10), "finished")
    info = offline_run(run).info
    assert (list(info.tags), info.notes, info.git.commit) == (["x"], "Mine", "f" * 40)
