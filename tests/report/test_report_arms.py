import pytest
from report_inputs import make_arm, make_run, rising, sheets_of, write_scores

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.report.findings import analyse

PLAIN, OFENET = "extractor=dummy", "extractor=ofenet"


@pytest.fixture
def sweep(tmp_path):
    make_arm(tmp_path / "sweep", [3, 4])
    make_arm(tmp_path / "sweep", [1, 2], extractor="dummy")
    return tmp_path / "sweep"


def with_arms(sweep, text, *paths, **options):
    (sweep / "arms.yaml").write_text(text, encoding="utf-8")
    return analyse([sweep, *paths], **options)


def test_the_plain_arm_is_the_default_baseline_under_any_name(sweep):
    findings = with_arms(sweep, f"arms:\n  {OFENET}: OFENet + REDQ\n  {PLAIN}: no\n")
    assert (findings.comparison.methods, findings.baseline) == (["OFENet + REDQ", "no"], "no")
    assert "No baseline was given, so the baseline is no." in findings.choices[0]


@pytest.mark.parametrize("name", ["Ours", "ours", OFENET, "extractor.layers=6 optim.lr=3e-4"])
def test_a_baseline_goes_by_its_label_its_name_or_its_settings(sweep, name):
    assert with_arms(sweep, f"baseline: {name}\narms: {{{OFENET}: Ours}}").baseline == "Ours"
    assert with_arms(sweep, f"baseline: {PLAIN}\narms: {{{OFENET}: Ours}}", baseline=name).baseline == "Ours"


@pytest.mark.parametrize(
    ("name", "message"), [("extractor=dumy", f"Did you mean {PLAIN}"), ("agent=redq", "2 arms")]
)
def test_a_baseline_must_name_one_arm(sweep, name, message):
    with pytest.raises(UsageError, match=message):
        analyse([sweep], baseline=name)


def test_a_list_only_orders_and_the_flag_beats_the_sweeps_file(sweep, tmp_path):
    (tmp_path / "order.yaml").write_text(f"\ufeffArms:\r\n\t- {OFENET}\r\n", encoding="utf-8")
    findings = with_arms(sweep, f"arms: {{{PLAIN}: X}}", arms=tmp_path / "order.yaml")
    assert findings.comparison.methods == [OFENET, PLAIN]


def test_a_label_never_pools_the_arms_of_a_sweep_that_grew(sweep):
    make_arm(sweep, [5], typed={"extractor.layers": 10})
    findings = with_arms(sweep, f"arms: {{{OFENET}: Ours}}")
    assert findings.comparison.methods == ["Ours (extractor.layers=6)", "Ours (extractor.layers=10)", PLAIN]
    findings = with_arms(sweep, f"arms: {{{OFENET}: Ours, {OFENET} extractor.layers=10: Deep}}")
    assert findings.comparison.methods == ["Ours", "Deep", PLAIN]


def test_a_label_joins_its_own_scores_but_not_a_strangers(sweep, tmp_path):
    with_arms(sweep, f"arms: {{{PLAIN}: REDQ}}")
    (tmp_path / "own.csv").write_text(sheets_of(sweep)["scores.csv"])
    assert len(analyse([sweep, tmp_path / "own.csv"]).comparison.trials) == 4
    published = write_scores(tmp_path / "published.csv", {("REDQ", "Pendulum-v1"): [7, 8, 9]})
    with pytest.raises(UsageError, match="would pool their seeds"):
        analyse([sweep, published])


def test_entries_that_name_no_arm_are_pointed_out(sweep):
    findings = with_arms(sweep, "baseline: gone\narms: {extractor=ofnet: Ours}")
    assert f"extractor=ofnet, which names no arm here. Did you mean {OFENET}?" in findings.caveats[-1]
    assert f"gone, names no arms here, so the baseline is {PLAIN}" in findings.choices[0]


def test_sweeps_whose_files_differ_use_neither(sweep, tmp_path):
    make_arm(tmp_path / "other", [1], extractor="cnn")
    (tmp_path / "other" / "arms.yaml").write_text("arms: {extractor=cnn: X}")
    findings = with_arms(sweep, f"arms: {{{PLAIN}: X}}", tmp_path / "other")
    assert findings.comparison.methods == ["extractor=cnn", PLAIN, OFENET]
    assert "none is used" in findings.choices[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("arms:\n  a: b: c", "line 2: this is not valid YAML"),
        (f"{PLAIN}: REDQ", "line 1: unexpected"),
        ("arms:\n  a: A\n  a: B", "line 3: .*listed twice"),
        ("arms:\n  a: [A]", "line 2: expected a name"),
        (f"arms: {{{PLAIN}: X, {OFENET}: X}}", "would pool their seeds"),
    ],
)
def test_a_bad_file_is_explained(sweep, text, message):
    with pytest.raises(UsageError, match=f"arms.yaml.*{message}"):
        with_arms(sweep, text)


def test_seeds_are_grouped_by_their_complete_settings_across_sweeps(sweep, tmp_path):
    later = make_run(tmp_path / "later", 2, rising(5))
    later.freeze({**later.config(), "tf32": False})  # which the others, being older, lack
    comparison = analyse([sweep, later.sweep]).comparison
    assert comparison.methods == [PLAIN, OFENET]
    assert comparison.cells[OFENET, "Pendulum-v1"].scores.tolist() == [3, 4, 5]


def test_arms_that_no_shared_setting_tells_apart_are_still_apart(sweep):
    make_run(sweep, 2, rising(5), untyped={"agent.extra": 1})
    assert sorted(len(cell.counted) for cell in analyse([sweep]).comparison.cells.values()) == [1, 2, 2]
