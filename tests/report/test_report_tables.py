"""The standard table: one piece, with the number of seeds said once."""

import numpy as np
import pytest
from report_inputs import compiled, needs, write_scores

from ofenet_exp.report.documents.latex import render_latex
from ofenet_exp.report.documents.tables import build_tables
from ofenet_exp.report.findings import analyse

MUJOCO = ["Ant-v5", "HalfCheetah-v5", "Hopper-v5", "Humanoid-v5", "Walker2d-v5"]
CONTROL = [
    f"dm_control/{task}-v0" for task in ("cheetah-run", "dog-run", "finger-turn_hard", "humanoid-walk")
]
CONTROL += ["dm_control/cartpole-swingup_sparse-v0"]
LABELS = ["SAC", "SAC + OFENet", "TD3", "CrossQ", "REDQ", "REDQ + OFENet"]
UNLABELLED = [
    f"agent={agent} extractor={e}" for agent in ("crossq", "redq", "sac") for e in ("dummy", "ofenet")
]


def study(folder, methods, envs, short=()):
    rng = np.random.default_rng(0)
    cells = ((method, env) for method in methods for env in envs)
    level = 700 if envs == CONTROL else 12_000
    finals = {cell: rng.normal(level, level / 6, 4 if cell in short else 5) for cell in cells}
    return analyse([write_scores(folder / "s.csv", finals)])


def test_only_a_cell_with_other_seeds_says_its_own(tmp_path):
    returns, differences, *_ = build_tables(study(tmp_path, LABELS[:2], MUJOCO[:2], [("SAC", "Ant-v5")]))
    assert "over 5 seeds" in returns.caption and "Other seed counts are in parentheses" in returns.caption
    assert [cell.partition("(")[2] for row in returns.rows for cell in row[1:]] == ["n=4)", "", "", ""]
    assert [cell.partition("(")[2] for cell in differences.rows[0][1:]] == ["n=5, 4)", ""]


def test_six_methods_on_five_tasks_are_one_tabular_with_the_seeds_said_once(tmp_path):
    findings = study(tmp_path, LABELS, MUJOCO)
    for table in build_tables(findings)[:3]:
        latex = render_latex(findings, [table])
        assert (latex.count(r"\toprule"), latex.count("5 seeds"), latex.count("(5")) == (1, 1, 0)


@pytest.mark.slow
@needs("pdflatex", "pdftotext")
@pytest.mark.parametrize("methods", [LABELS, UNLABELLED], ids=["labelled", "unlabelled"])
@pytest.mark.parametrize("envs", [MUJOCO, CONTROL], ids=["mujoco", "control"])
def test_each_table_of_such_a_study_is_one_piece_within_the_margins(tmp_path, methods, envs):
    findings = study(tmp_path, methods, envs, [(methods[1], envs[1])])
    (tmp_path / "table.tex").write_text(latex := render_latex(findings, build_tables(findings)))
    assert latex.count(r"\toprule") == latex.count(r"\begin{table}") == 4
    assert "Steps" in compiled(tmp_path, r"\usepackage{booktabs}", "table")
