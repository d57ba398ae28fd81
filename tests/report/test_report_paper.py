"""What a paper needs: another metric, bold with its rule, and labels with mathematics."""

import re

import pytest
from report_inputs import make_run, rows_of, sheets_of, summary_of, write_scores

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.report.documents.latex import render_latex
from ofenet_exp.report.documents.markdown import render_markdown
from ofenet_exp.report.documents.page import render_page
from ofenet_exp.report.documents.tables import build_tables
from ofenet_exp.report.figures.drawing import arm_looks, panels, print_style, save
from ofenet_exp.report.findings import analyse

ENV, PLAIN, OFENET, CNN = "Pendulum-v1", "extractor=dummy", "extractor=ofenet", "extractor=cnn"


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """OFENet has the lower return and the lower losses, and the plain arm has no loss of its own."""
    sweep = tmp_path_factory.mktemp("sweep")
    for extractor, level in (("dummy", 30), ("ofenet", 10), ("cnn", 20)):
        for seed in range(2):
            value = level + 2 * seed
            rows = [{"step": step + seed, "train/return": step} for step in (100, 600, 800)]
            rows += [{"step": 1000, "loss/critic": value, "entropy": value}]
            rows += [{"step": 700, "loss/aux": 99}, {"step": 900 + level, "loss/aux": value}] * (level < 30)
            make_run(sweep, seed, {500: 0, 1000: value}, rows=rows, extractor=extractor)
    return sweep


def test_a_loss_is_better_when_lower_in_the_verdict_the_bold_and_the_aggregate(sweep):
    findings = analyse([sweep], metric="loss/critic")
    assert summary_of(findings)[OFENET, ENV] == (1000, 2, 11)
    assert (
        f"{OFENET} is ahead of the baseline, {PLAIN}, by 20.00 in mean loss/critic"
        in findings.verdict.headline
    )
    means, differences = build_tables(findings)
    assert (means.bold, differences.rows[1][1][:6]) == ({(OFENET, 1)}, "−20.00")
    assert "Bold: the lowest mean" in means.caption
    assert findings.aggregate.tasks[OFENET][0].tolist() == [1, 20 / 22]
    assert findings.aggregate.improvement[OFENET].value == 1


def test_a_metric_of_unknown_direction_has_no_winner_until_one_is_given(sweep):
    findings = analyse([sweep], metric="entropy")
    assert (build_tables(findings)[0].bold, "ahead" in findings.verdict.headline) == (set(), False)
    assert "--better" in " ".join(findings.choices)
    assert build_tables(analyse([sweep], metric="entropy", better="higher"))[0].bold == {(PLAIN, 1)}


def test_a_metric_that_only_some_arms_log_between_evaluations(sweep, tmp_path):
    theirs = write_scores(tmp_path / "s.csv", {("Theirs", ENV): [1]})
    findings = analyse([sweep, theirs], metric="loss/aux")
    assert summary_of(findings) == {(CNN, ENV): (1000, 2, 21), (OFENET, ENV): (1000, 2, 11)}
    assert f"Left out, with no loss/aux: {PLAIN}; Theirs." in findings.caveats
    with pytest.raises(UsageError, match="names no arms"):
        analyse([sweep], metric="loss/aux", baseline=PLAIN)


def test_training_returns_are_averaged_between_evaluations(sweep):
    findings = analyse([sweep], metric="train/return")
    assert findings.comparison.trials[0].returns == {500: 100, 1000: 700}


def test_a_metric_that_nobody_logged_lists_those_that_exist(sweep):
    with pytest.raises(
        UsageError, match=r"Did you mean loss/aux\? Give --metric one of entropy, eval/return"
    ):
        analyse([sweep], metric="loss/auz")


def test_the_scores_of_another_metric_never_pass_for_returns(sweep, tmp_path):
    first = sheets_of(sweep, metric="loss/critic")
    assert rows_of(first["summary.csv"])[0]["logged_as"] == "loss/critic"
    (path := tmp_path / "scores.csv").write_text(first["scores.csv"])
    assert sheets_of(path, metric="loss/critic")["summary.csv"] == first["summary.csv"]
    with pytest.raises(UsageError, match="Give --metric one of loss/critic"):
        analyse([path])


@pytest.mark.parametrize(("rule", "bold"), [("best", "AB"), ("tied", "ABC"), ("none", "")])
def test_bold_follows_the_rule_that_its_caption_states(tmp_path, rule, bold):
    seeds = {"A": [99, 100, 101], "B": [99, 100, 101.001], "C": [98, 99, 100], "D": [1, 2, 3]}
    finals = {(arm, "E"): values for arm, values in seeds.items()} | {("D", "alone"): [1]}
    findings = analyse([write_scores(tmp_path / "s.csv", finals)], bold=rule)
    tables = build_tables(findings)[:1]
    latex, markdown = render_latex(findings, tables), render_markdown(findings, tables)
    page = render_page(findings, tables, [], arm_looks(findings.comparison.methods))
    for text, marked in (
        (latex, r"(?m)^(\w) & \\textbf"),
        (markdown, r"(\w) +\| +\*\*"),
        (page, r'(\w)</th><td class="best"'),
    ):
        assert ("".join(re.findall(marked, text)), "Bold: the highest mean" in text) == (bold, bool(bold))


def with_labels(tmp_path, text):
    finals = {(arm, "E"): [place] for place, arm in enumerate(["A", "B", r"$\tau < 1$"])}
    (tmp_path / "arms.yaml").write_text(text)
    return analyse([write_scores(tmp_path / "s.csv", finals)], arms=tmp_path / "arms.yaml")


def test_only_a_marked_label_is_mathematics(tmp_path):
    findings = with_labels(
        tmp_path, "arms:\n  A: !math R&D $\\tau < 1$ <i>\n  B: $x$\nenvs: {E: !math $E_1$}"
    )
    tables = build_tables(findings)
    latex = render_latex(findings, tables)
    for text in (r"R\&D $\tau < 1$ \textless{}i", r"\$x\$ &", r"\$\textbackslash{}tau", "& $E_1$", "amssymb"):
        assert text in latex
    markdown = render_markdown(findings, tables)
    assert all(
        text in markdown for text in (r"R&amp;D $\tau \lt{} 1$ &lt;i&gt;", r"\$x\$", r"\$\\tau &lt; 1\$")
    )
    page = render_page(findings, tables, [], arm_looks(findings.comparison.methods))
    assert set(re.findall('class="math" alt="(.*?)"', page)) == {r"\tau &lt; 1", "E_1"}
    assert "<i>" not in page
    with print_style(findings.formulas):
        figure, _ = panels(1, arm_looks(findings.comparison.methods))
        save(figure, "", "", "")
    assert [text.get_parse_math() for text in figure.legends[0].get_texts()] == [True, False, False]


@pytest.mark.parametrize(
    ("label", "message"),
    [
        (r"!math $\input{notes}$", "cannot be drawn"),
        (r"!math $x^2^3$", "cannot be drawn"),
        (r"!math $\frac{1$", "cannot be drawn"),
        (r"!math $5%$", "write % as a LaTeX command"),
        ("!math $λ$", "write λ as a LaTeX command"),
        (r"!math $\lambda", r"a \$ on each side"),
        (r'!math "$\tau$"', "single quotes"),
        ("!maths $x$", "the only tag is !math"),
    ],
)
def test_a_formula_that_would_not_compile_is_refused_with_its_line(tmp_path, label, message):
    with pytest.raises(UsageError, match=f"arms.yaml, line 2: .*{message}"):
        with_labels(tmp_path, f"arms:\n  A: {label}\n")
