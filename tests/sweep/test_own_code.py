"""A run keeps the user's code, and is reproduced without the project."""

import json
import shutil
import subprocess

import pytest
from support import launch, ofenet, start, statuses, train_here, wait_for, write_examples

from ofenet_exp.cli import main
from ofenet_exp.runs.folder import find_runs

# From the manual: a task, and an extractor in two files. Their conf/ is in the launch folder.
WORDS = "env=slider agent=sac extractor=rollout device=cpu train.random_steps=30 train.eval_episodes=1"
OWN = [*WORDS.split(), "extractor.pretrain_steps=5", "train.eval_every=20", "train.log_every=10"]


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def project(tmp_path):
    write_examples("extending.md", tmp_path / "project")
    return tmp_path / "project"


@pytest.mark.slow
def test_a_run_keeps_its_code_and_is_reproduced_in_an_empty_folder(tmp_path, project):
    git = "git init -q && git add . && git -c user.name=a -c user.email=b commit -qm c && git rev-parse HEAD"
    commit = subprocess.check_output(git, shell=True, cwd=project, text=True).strip()
    edit(project / "layers.py", "0.1", "0.2")
    assert launch(tmp_path, *OWN, "train.steps=50", cwd=project).returncode == 0
    (run,) = find_runs(tmp_path)
    (version,) = json.loads((run.path / "code/manifest.json").read_text())["versions"]
    assert sorted(version["files"]) == ["layers.py", "rollout.py", "slider.py"]
    assert version["git"] == {"commit": commit, "edited": ["layers.py"]}
    assert version["installed"].keys() >= {"python", "torch", "hydra_core"}
    assert "notes" not in run.status()

    shutil.rmtree(project)
    (empty := tmp_path / "empty").mkdir()
    moved = shutil.move(run.path, tmp_path / "moved")
    result = ofenet("reproduce", moved, "--out", "again", cwd=empty)
    assert (result.returncode, result.stdout.splitlines()[-1]) == (0, "The metrics agree, bit for bit.")
    assert result.stdout.index("layers.py") < result.stdout.index("Training in")
    assert find_runs(empty)[0].policy_path.read_bytes() == (moved / "policy.safetensors").read_bytes()

    edit(next(moved.glob("code/*/layers.py")), "0.2", "0.3")
    assert main(["reproduce", str(moved), "--out", str(empty / "edited")]) == 2
    assert not list(empty.glob("edited/*/seed0"))


def test_metrics_that_do_not_come_again_are_named(tmp_path, capsys):
    run = train_here(tmp_path, stop_after=100)
    edit(run.metrics_path, '"eval/return": -', '"eval/return": -1')
    run.update(checksums=None)  # as if it had trained so
    assert main(["reproduce", str(run.path), "--out", str(tmp_path / "again")]) == 1
    assert "The metrics differ: at step 30, eval/return was -1" in capsys.readouterr().out
    assert main(["reproduce", str(run.path), "--out", str(tmp_path / "again")]) == 2
    assert main(["reproduce", str(run.sweep), "--out", str(tmp_path / "other")]) == 2


@pytest.mark.slow
def test_a_run_with_a_pretrained_extractor_is_reproduced_without_its_source(tmp_path):
    source = train_here(tmp_path / "source")
    run = train_here(tmp_path, f"extractor.pretrained='{source.path}'", "seed=1")
    shutil.rmtree(source.path)
    assert main(["reproduce", str(run.path), "--out", str(tmp_path / "again")]) == 0


@pytest.mark.slow
def test_a_run_that_went_on_after_a_harmless_edit_is_reproduced_with_both_versions(tmp_path, project):
    assert launch(tmp_path, *OWN, "train.steps=40", cwd=project).returncode == 0
    edit(project / "layers.py", "0.1", "0.5")
    assert launch(tmp_path, *OWN, "train.steps=60", cwd=project).returncode == 2
    assert launch(tmp_path, *OWN, "train.steps=60", "edits=harmless", cwd=project).returncode == 0
    assert main(["reproduce", str(find_runs(tmp_path)[0].path), "--out", str(tmp_path / "again")]) == 0


@pytest.mark.slow
def test_a_running_run_and_a_queued_one_keep_to_the_code_of_their_launch(tmp_path, project):
    (gate := tmp_path / "gate").touch()
    edit(
        project / "rollout.py",
        "    def update(self, batch):\n",
        "    def update(self, batch):\n"
        + f"        while __import__('os').path.exists({str(gate)!r}):\n            pass\n",
    )
    with start(tmp_path, *OWN, "train.steps=60", "seed=0,1", "launcher.workers=1", cwd=project) as launcher:
        wait_for(lambda: any(status["state"] == "running" for status in statuses(tmp_path)))
        edit(project / "slider.py", "-abs(self.position[0])", "1.0")
        gate.unlink()
        launcher.communicate(timeout=120)
    assert [(status["return"] < 0, status.get("notes")) for status in statuses(tmp_path)] == [
        (True, None)
    ] * 2


@pytest.mark.slow
def test_two_modules_of_one_name_and_one_from_elsewhere_are_kept_and_run_again(tmp_path, project):
    (library := tmp_path / "ros-packages").mkdir()
    (library / "layers.py").write_text("PRICE = 2.0\n")
    edit(
        project / "slider.py",
        "import gymnasium",
        f"import sys\nsys.path.insert(0, {str(library)!r})\nimport layers, gymnasium",
    )
    edit(project / "slider.py", "-abs(", "layers.PRICE * -abs(")
    assert launch(tmp_path / "runs", *OWN, "train.steps=40", cwd=project).returncode == 0
    (run,) = find_runs(tmp_path / "runs")
    assert (len(list(run.path.glob("code/**/layers.py"))), run.status().get("notes")) == (2, None)
    edit(library / "layers.py", "2.0", "3.0")
    assert main(["reproduce", str(run.path), "--out", str(tmp_path / "again")]) == 0
