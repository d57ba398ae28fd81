import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from report_inputs import HEADER

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.basics.text import printable
from ofenet_exp.report.inputs.numerals import parse_count
from ofenet_exp.report.inputs.score_files import read_normalisers, read_results
from ofenet_exp.report.inputs.sheets import write_sheet
from ofenet_exp.report.inputs.trials import clean_label

CLEAN = HEADER + "SAC é,Ant,0,50000,-12.5\nSAC é,Ant,0,100000,4178.125\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
SAVED_AS = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "windows-1252": CLEAN.encode("cp1252"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "decimal commas": EUROPEAN,
    "sep line": "sep=;\n" + EUROPEAN,
    "european thousands": EUROPEAN.replace("0000;", "0.000;").replace("4178", "4.178"),
    "english thousands": CLEAN.replace("100000", '"100,000"').replace("4178.125", '"4,178.125"'),
    "spaced thousands": EUROPEAN.replace("4178", "4\u202f178").replace("-", "−"),
    "letter case": CLEAN.replace(HEADER, " Method, ENV ,Seed,Step,Return\n"),
    "title and blanks": 'Results, "final"\n,,,,\n\n' + CLEAN.replace("5\n", "5\n\n,,,,\n") + "# the end",
    "order and extras": ",return,state,step,seed,env,method\n0,-12.5,a,5e4,0.0,Ant,SAC é\n"
    "1,4178.125,,100000.0,0,Ant,SAC e\u0301\n",
    "comments with commas": CLEAN + "# note: a, b, c, d, e\n# seeds 1,2,3,4,5\n# a, b, c, d, e, f, g\n",
    "a comment with a quote": CLEAN.replace("5\nSAC", '5\n# as in, "the paper\nSAC'),
    "a comment that a spreadsheet padded": CLEAN + '"# a, b",,,,\n',
    "a rule of hashes": CLEAN + "########\n########,,,,\n",
    "a row commented out": CLEAN + "# SAC é,Ant,0,150000,9\n",
    "a seed commented out": "seed,method,env,step,return\n0,SAC é,Ant,50000,-12.5\n#1,SAC é,Ant,50000,9\n"
    "0,SAC é,Ant,100000,4178.125\n",
    "a remark on two lines": CLEAN.replace("\n", ',"one,\ntwo"\n').replace('"one,\ntwo"', "remark", 1),
    "pasted with unseen marks": CLEAN.replace("Ant", "\u200eA\u00adn\u200bt\u200d", 1),
    "joined with itself": CLEAN + CLEAN,
}


@pytest.fixture
def saved(tmp_path):
    def save(content):
        path = tmp_path / "file.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


@pytest.mark.parametrize("form", SAVED_AS)
def test_however_it_was_saved_a_file_reads_the_same(saved, form):
    (trial,), _, notes = read_results(saved(SAVED_AS[form]))
    assert (trial.method, trial.env, trial.seed, notes) == ("SAC é", "Ant", "0", [])
    assert trial.returns == {50_000: -12.5, 100_000: 4178.125}


@pytest.mark.parametrize(
    ("content", "returns"),
    [
        (HEADER + "A,E,0,5,1.234", {5: 1.234}),
        (HEADER.replace(",", ";") + "A;E;0;5;1,234", {5: 1.234}),
        (HEADER.replace(",", ";") + "A;E;0;5;1.234\nA;E;0;6;2.5", {5: 1.234, 6: 2.5}),
        (HEADER.replace(",", ";") + "A;E;0;5;1.234\nA;E;0;6;2,5", {5: 1234, 6: 2.5}),
        (HEADER.replace(",", ";") + "A;E;0;10,000;7", {10_000: 7}),
        (HEADER + "A,E,0,1.000E+03,7", {1_000: 7}),
        (HEADER + 'A,E,0,"2,500E+04",7', {25_000: 7}),
        (HEADER.replace(",", ";") + "A;E;0;5;1.234e2", {5: 123.4}),
    ],
)
def test_the_other_numbers_settle_what_a_mark_means(saved, content, returns):
    assert read_results(saved(content))[0][0].returns == returns


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + "A,E,0,5,1\n\nA,E,0,5,2", r"line 4: .*2\.0 at step 5, but 1\.0 on line 2"),
        (HEADER + 'A,E,0,5,"1,234"', "line 2: .* could mean 1.234 or 1234"),
        (HEADER.replace(",", ";") + "A;E;0;5;1.234", "line 2: .* could mean"),
        (HEADER + "A,E,0,100.000,1.5", "line 2: the step .* could mean"),
        (HEADER + "A,E,0,100.000,1.508\nA,E,1,100.000,987", "line 2: the step .* is ambiguous"),
        (HEADER.replace(",", ";") + "A;E;0;100,000;1,508", "line 2: the step .* is ambiguous"),
        (HEADER + 'A,E,0,5,1\n"B,E,0,5,2\nB,E,1,5,3\n"C,E,0,5,4', "line 3: a quote opens .* to line 5"),
        (HEADER + 'A,"E,0,5,1\r\nA,E",1,5,2', "line 2: a quote opens"),
        (HEADER.replace("\n", ",remark\n") + 'A,E,0,5,1,"odd\nA,E,1,5,2,\n', "line 2: a quote opens"),
        (HEADER + "A,E,0,5,1,5", "line 2: this row has 6 cells"),
        (HEADER + "A,E,5,1", "line 2: this row has 4 cells"),
        (HEADER + "A,E,0,5,high", "line 2: the return 'high'"),
        (HEADER + "A,E,0,5,1e999", "line 2: .* not a finite number"),
        ("step,method,env,seed,return\n#DIV/0!,A,E,0,1\n5,A,E,0,1", "line 2: the step '#DIV/0!'"),
        ("return,method,env,seed,step\n1,A,E,0,5\n#NAME?,A,E,0,6", "line 3: the return '#NAME"),
        ("step,method,env,seed,return\n5,A,E,0,1\n#N/A,A,E,0,1", "line 3: the step is '#N/A'"),
        ("step,method,env,seed,return\n5,A,E,0,1\n######,A,E,0,1", "line 3: the step '######'"),
        (HEADER + "A,E,0,2.5,1", "line 2: the step is '2.5'"),
        (HEADER + "A,E,0,-5,1", "line 2: the step is '-5'"),
        (HEADER + ",E,0,5,1", "line 2: the method is empty"),
        (HEADER.replace("\n", ",run_state\n") + "A,E,0,5,1,gone", "line 2: the run_state is 'gone'"),
        ("Title\nmethod,env,step,return\n", "line 2: no column is named seed"),
        ("method,env,seed,step,return,Return\n", "line 1: two columns are named return"),
        (HEADER, "no rows"),
        ("", "needs a header"),
        (b"PK\x03\x04\0\0", "not a text file"),
    ],
)
def test_what_is_ambiguous_or_wrong_names_its_file_and_line(saved, content, message):
    with pytest.raises(UsageError, match=f"file.csv.*{message}"):
        read_results(saved(content))


def test_a_whole_row_that_starts_like_a_comment_counts_and_is_named(saved):
    (trial,), _, (note,) = read_results(saved(HEADER + "#1 method,E,0,5,1\n"))
    assert trial.method == "#1 method"
    assert "line 2: this starts with #" in note


@pytest.mark.parametrize(
    "label", ["می\u200cخواهم", "👩\u200d🔬", "അവന്\u200d", "🏴\U000e0067\U000e0062\U000e007f"]
)
def test_joiners_are_part_of_a_label(saved, label):
    (trial,), *_ = read_results(saved(HEADER + f"{label},E,0,5,1\n"))
    assert trial.method == printable(label) == label


def test_a_missing_return_is_named(saved):
    (trial,), _, (note,) = read_results(saved(HEADER + "A,E,0,5,1\nA,E,0,6,NaN\nA,E,0,7,\n"))
    assert trial.returns == {5: 1}
    assert "file.csv, line 3, 4: there is no return" in note


@settings(derandomize=True, max_examples=150, deadline=None, database=None)
@given(
    label=st.text("=+-@'\",; #aé\n", min_size=1).map(clean_label).filter(bool),
    value=st.floats(allow_nan=False, allow_infinity=False),
)
def test_what_is_written_is_read_back_and_is_no_formula(tmp_path_factory, label, value):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    text = write_sheet(HEADER.strip().split(","), [[label, label, "0", 1000, value]])
    path.write_text(text, encoding="utf-8")
    (trial,), *_ = read_results(path)
    assert (trial.method, trial.env, trial.returns) == (label, label, {1000: value})
    assert text.splitlines()[1].removeprefix('"')[0] not in "=+-@"


def test_normalisers_are_read_like_scores(saved):
    path = saved("Scales\r\nHigh;Env;Low\r\n3942;ant;-70,288\r\n1;Other;0\r\n")
    assert read_normalisers(path, ["Ant"]) == {"Ant": (-70.288, 3942)}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("Ant-v5,0,1", "no row for Ant-v4.*Did you mean Ant-v5"),
        ("Ant-v4,1,1", "line 2: .*greater high"),
        ("Ant-v4,0,1\nAnt-v4,0,2", "line 3: an earlier row"),
    ],
)
def test_bad_normalisers(saved, rows, message):
    with pytest.raises(UsageError, match=message):
        read_normalisers(saved(f"env,low,high\n{rows}"), ["Ant-v4"])


@pytest.mark.parametrize("typed", ["1100000", "1_100_000", "1,100,000", "1.1e6", "1100k", "1.1M"])
def test_a_count_as_typed(typed):
    assert parse_count(typed) == 1_100_000


@pytest.mark.parametrize("typed", ["", "k", "-1", "1.5", "last", "nan"])
def test_what_is_no_count(typed):
    with pytest.raises(ValueError, match="not a count"):
        parse_count(typed)
