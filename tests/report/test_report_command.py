import os
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.colors import to_hex
from report_inputs import make_arm, make_run, rising, rows_of, write_scores

from ofenet_exp.cli import main
from ofenet_exp.report.figures import curves
from ofenet_exp.report.figures.drawing import arm_looks
from ofenet_exp.report.findings import analyse
from ofenet_exp.report.inputs.trials import Series
from ofenet_exp.report.publish import write_report
from ofenet_exp.report.statistics.alignment import align

ALWAYS = {
    *("index.html", "table.md", "table.tex", "curves.pdf", "curves.png"),
    *("scores.csv", "summary.csv", "differences.csv", "aggregate.csv", "runs.csv"),
}


@pytest.fixture
def scores(tmp_path):
    return write_scores(tmp_path / "scores.csv", {("A", "E"): [1, 2, 3], ("B", "E"): [5]})


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_the_command_writes_its_files_and_prints_the_answer(scores, tmp_path, capsys):
    out = tmp_path / "deep" / "out"
    assert main(["report", str(scores), "--out", str(out), "--baseline", "A", "--step", "1k"]) == 0
    assert set(contents(out)) == ALWAYS
    assert "B is ahead of the baseline, A, by 3.000 in mean return." in capsys.readouterr().out
    first, second = rows_of((out / "summary.csv").read_text())
    assert list(first) == ["method", "env", "step", "seeds", "mean", "ci_low", "ci_high"]
    assert [float(cell) for cell in list(first.values())[2:]] == pytest.approx(
        [1000, 3, 2, -0.484, 4.484], abs=1e-3
    )
    assert list(second.values()) == ["B", "E", "1000", "1", "5.0", "", ""]
    assert (out / "differences.csv").read_text().splitlines()[1:] == ["B,A,E,1000,1,3,3.0,,"]
    assert (out / "scores.csv").read_text().startswith("method,env,seed,step,return\nA,E,0,500,0.5\n")
    assert (
        (out / "aggregate.csv").read_text().startswith("method,mean,median,iqm,iqm_low,iqm_high,p_improve\n")
    )
    table = (out / "table.md").read_text(encoding="utf-8")
    assert all(
        cell in table for cell in ("2.000 ± 2.484 (n=3)", "5.000 (n=1)", "+3.000 (n=1, 3)", "too narrow")
    )


def test_another_process_writes_the_same_bytes_without_torch_in_any_locale(scores, tmp_path):
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\nfont.size: 30\n")
    code = (
        "import sys; from ofenet_exp.cli import main; status = main(sys.argv[1:]);"
        "sys.exit(status or ' '.join({'torch', 'hydra', 'gymnasium'} & set(sys.modules)) or 0)"
    )
    ascii_only = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-c", code, "report", str(scores), "--out", "first"]
    done = subprocess.run(command, cwd=tmp_path, env=ascii_only, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "2.000 +/- 2.484" in done.stdout
    write_report([scores], tmp_path / "second")
    assert contents(tmp_path / "first") == contents(tmp_path / "second")
    assert b"/Type3" not in (tmp_path / "first" / "curves.pdf").read_bytes()


def test_a_sweep_with_no_evaluation_still_gets_a_report_in_silence(tmp_path, capsys):
    make_run(tmp_path, 0, {}, "failed", {"reason": "out of memory"})
    page = write_report([tmp_path])
    assert page == tmp_path / "report" / "index.html"
    assert "failed (out of memory), with no evaluation" in page.read_text(encoding="utf-8")
    assert set(contents(page.parent)) == {*ALWAYS, "settings.tex"}
    assert capsys.readouterr() == ("", "")


def test_a_new_report_removes_stale_figures_and_keeps_other_files(scores, tmp_path):
    out = write_report([scores], tmp_path / "out").parent
    (out / "q_bias.pdf").write_text("from runs that are no longer in the report")
    (out / "mine.txt").write_text("mine")
    write_report([scores], out)
    assert set(contents(out)) == {*ALWAYS, "mine.txt"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("scores.csv --out .", "overwrite its own input"),
        ("scores.csv --out paper", "holds table.tex but no earlier report"),
        ("scores.csv --out scores.csv/out", "is a file"),
        ("scores.csv", "--out DIR"),
        ("nowhere --out out", "nowhere does not exist"),
        ("paper --out out", "no runs in"),
        ("scores.csv --out out --normalise gone.csv", "Cannot read gone.csv"),
        ("scores.csv --out out --score best", "give last, auc, or mean:K"),
        ("scores.csv --out out --score mean:0", "give last, auc, or mean:K"),
        ("scores.csv --out out --score mean:3", "Give mean:2 at most"),
        ("scores.csv --out out --smooth 0", "1 leaves the curves as they are"),
        ("scores.csv --out out --exclude C", "C fits no arm here. The arms are: A; B."),
        ("scores.csv --out out --exclude A B", "repeat the flag"),
        ("scores.csv --out out --exclude A --exclude B", "leaves no run"),
        ("scores.csv --out out --exclude A --baseline A", "names no arms"),
        ("scores.csv --out out --arms gone.yaml", "Cannot read gone.yaml"),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(
    scores, tmp_path, monkeypatch, capsys, arguments, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "paper").mkdir()
    (tmp_path / "paper" / "table.tex").write_text("my own")

    def everything():
        return {path: path.is_file() and path.read_bytes() for path in tmp_path.rglob("*")}

    before = everything()
    assert main(["report", *arguments.split()]) == 2
    assert message in capsys.readouterr().err
    assert everything() == before


def test_seeds_are_aligned_over_the_stretch_that_all_cover():
    grid, values = align([Series.of({0: 0, 10: 10, 20: 0}), Series.of({5: 1, 15: 3})])
    assert grid.tolist() == [5, 10, 15]
    assert values.tolist() == [[5, 10, 5], [1, 2, 3]]


def test_what_the_curves_show(tmp_path, monkeypatch):
    make_arm(tmp_path, [10, 11, 12, 13, 14], extractor="dummy")
    rows = [
        {"step": 100, "pretrain/update": 1, "pretrain/loss": 5.0},
        {"step": 100, "pretrain/update": 2, "pretrain/loss": 0.01},
        {"step": 200, "loss/aux": 0.5, "q_bias/mean": 0.1, "q_bias/std": 0.2},
        {"step": 200, "features/effective_rank": 7.5, "features/dormant_share": 0.25},
    ]
    make_run(tmp_path, 0, rising(30), rows=rows)
    make_run(tmp_path, 1, rising(900, 300), "diverged")
    monkeypatch.setattr(curves, "save", lambda figure, name, *_: (name, figure))
    comparison = analyse([tmp_path]).comparison
    figures = dict(curves.draw_curves(comparison, arm_looks(comparison.methods)))

    assert tuple(figures) == curves.NAMES
    plain, diverged, survivor = figures["curves"].axes[0].lines
    assert [line.get_xydata()[-1].tolist() for line in (plain, diverged, survivor)] == [
        [1000, 12],
        [300, 270],
        [1000, 30],
    ]
    (band,) = figures["curves"].axes[0].collections  # a lone seed has none
    assert band.get_paths()[0].vertices[:, 1].max() == pytest.approx(12 + 2.7764 * np.sqrt(0.5), abs=1e-3)
    assert figures["curves_time"].axes[0].lines[0].get_xydata()[-1].tolist() == [100, 12]
    assert figures["pretrain_loss"].axes[0].lines[0].get_xydata().tolist() == [[1, 5], [2, 0.01]]
    assert figures["effective_rank"].axes[0].lines[0].get_xydata().tolist() == [[200, 7.5]]
    (loss,) = figures["aux_loss"].axes[0].lines
    assert to_hex(loss.get_color()) == to_hex(survivor.get_color()) != to_hex(plain.get_color())
