"""The manual's study, by its own commands."""

import csv
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.image import imread
from support import CHECKOUT

from ofenet_exp import cli

SMALLER = [
    *("device=cpu", "seed=0", "search.trials=2", "search.test_seeds=[50,51]", "search.rungs=1"),
    *("env.preset.steps=1024", "env.preset.pretrain_steps=5", "train.eval_episodes=1"),
    "launcher._target_=searching.Here",
]
# The shell hands each `ofenet` command to this process, which has imported torch already.
OFENET = """ofenet() { echo "OFENET $(printf '%q ' "$PWD" "$@")"; read -r status; return "$status"; }\n"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_study_goes_from_a_search_to_a_compiled_table(tmp_path, monkeypatch):
    (tmp_path / "docs").symlink_to(CHECKOUT / "docs")
    monkeypatch.setattr(sys, "path", [*sys.path])
    commands = re.findall(r"```sh\n(.*?)```", (CHECKOUT / "docs/study.md").read_text(), re.DOTALL)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(["bash", "-e", "-c", "".join([OFENET, *commands])], cwd=tmp_path, **pipes) as shell:
        for line in shell.stdout:
            print(line, end="")
            if line.startswith("OFENET "):
                _, folder, *words = shlex.split(line)
                monkeypatch.chdir(folder)
                print(cli.main([*words, *SMALLER * (words[0] == "launch")]), file=shell.stdin, flush=True)
    assert shell.returncode == 0

    paper = tmp_path / "multirun/study/paper"
    with (paper / "summary.csv").open() as file:
        theirs, plain, ofenet = csv.DictReader(file)
    assert [(row["step"], row["seeds"]) for row in (theirs, plain, ofenet)] == [
        ("1024", seeds) for seeds in "522"
    ]
    first = [np.load(path)["results"][0] for path in CHECKOUT.glob("docs/study/seed*/evaluations.npz")]
    assert float(theirs["mean"]) == pytest.approx(np.mean(first))
    table, search = ((paper / name).read_text() for name in ("table.tex", "search.tex"))
    assert "Stable-Baselines3, untuned" in table and r"\phi(s)" in table and r"\phi(s)" in search
    log = (paper / "paper.log").read_text(errors="replace")
    assert "Output written on paper.pdf" in log and "Overfull" not in log


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_page_shows_what_the_larger_study_gives(tmp_path, monkeypatch, capsys):
    pytest.importorskip("mujoco")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "110")
    monkeypatch.setattr(sys, "path", [*sys.path])
    sessions = re.findall(r"```console\n(.*?)```", (CHECKOUT / "docs/study.md").read_text(), re.DOTALL)
    _, *steps = re.split(r"(?m)^\$ ", "".join(sessions))
    assert len(steps) == 6
    for command, *shown in map(str.splitlines, steps):
        program, *words = shlex.split(command)
        if program == "python":
            subprocess.run([sys.executable, CHECKOUT / words[0], *words[1:]], check=True)
        else:
            assert cli.main(words) == 0
        printed = capsys.readouterr().out
        pattern = "\n".join(re.escape(line).replace("…", ".*") for line in shown)
        assert re.search(pattern, printed, re.DOTALL), printed

    report = tmp_path / "multirun/made_up/report"
    for name in ("aggregate_curves.png", "curves.png"):
        assert np.abs(imread(report / name) - imread(CHECKOUT / "docs/study" / name)).mean() < 1e-3
    (report / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\setlength{\textwidth}{5.5in}"
        r"\begin{document}\input{table}\input{settings}\end{document}"
    )
    log = subprocess.check_output(
        ["pdflatex", "-interaction=nonstopmode", "paper.tex"], cwd=report, text=True
    )
    assert "Output written" in log and "Overfull" not in log
    assert (report / "table.tex").read_text().count(r"\toprule") == 4
    assert not re.search(r"--|ofenet\\_exp|torch\.|agent\.", (report / "settings.tex").read_text())
