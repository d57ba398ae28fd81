"""The manual's way from a run to an ONNX file, by its own commands."""

import re
import shlex
import subprocess
import sys

import minari
import pytest
from support import CHECKOUT, untimed_metrics, write_examples
from test_study_page import OFENET

from ofenet_exp import cli
from ofenet_exp.runs.folder import find_runs

HERE = ["device=cpu", "launcher._target_=searching.Here"]
WITHOUT_US = "import runpy, sys; sys.modules.update(ofenet_exp=None, torch=None); runpy.run_path('sail.py')"


@pytest.mark.slow
def test_a_teachers_episodes_lead_to_a_file_that_docks(tmp_path, monkeypatch):
    write_examples("experience.md", tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    walk = (CHECKOUT / "docs/experience.md").read_text().split("\n## ")[1]
    script = "".join([OFENET, *re.findall(r"```sh\n(.*?)```", walk, re.DOTALL)])
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["bash", "-e", "-c", script], **pipes) as shell:
        for line in shell.stdout:
            _, _, *words = shlex.split(line)
            print(cli.main([*words, *HERE * (words[0] == "launch")]), file=shell.stdin, flush=True)
    assert shell.returncode == 0

    demos = minari.MinariDataset(tmp_path / "demos/data")
    assert len(demos) == 20 and {reward for episode in demos for reward in episode.rewards} == {-1, 0}
    (student,) = find_runs(tmp_path / "multirun/student")
    rows = untimed_metrics(student)
    assert rows[0]["step"] == 0 and "pretrain/loss" in rows[0] and rows[-1]["eval/success"] >= 0.8
    sailed = subprocess.run([sys.executable, "-c", WITHOUT_US], capture_output=True, text=True)
    assert re.fullmatch(r"docked in \d+ steps\n", sailed.stdout), sailed.stderr
