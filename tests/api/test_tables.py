"""`load_runs` and `load_metrics`. Any warning that a test does not expect fails it."""

import json
import shutil
import subprocess
import sys

import pytest
from searching import X, search
from support import TESTS, tiny, train_here

from ofenet_exp import load_metrics, load_runs
from ofenet_exp.api.child import runs_of
from ofenet_exp.runs.folder import find_runs

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
SIZES = [*tiny("sac", "dummy"), "train.steps=34"]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    for word in ("seed=0", "seed=1", "agent.tau=0.1"):
        train_here(root, word, sizes=SIZES)
    return root


@pytest.fixture
def runs(tmp_path, trained):
    """Two seeds of an arm, and one of another."""
    found = find_runs(shutil.copytree(trained, tmp_path, dirs_exist_ok=True))
    return sorted(found, key=lambda run: (run.config()["agent"]["tau"], run.seed))


def lines(run):
    return list(map(json.loads, run.metrics_path.read_text().splitlines()))


def test_a_row_has_a_runs_settings_and_last_values(tmp_path, runs):
    table = load_runs(str(tmp_path), runs[0].path).set_index("path")
    assert len(table) == 3
    for run, seed, tau in zip(runs, (0, 1, 0), (0.005, 0.005, 0.1), strict=True):
        row = table.loc[str(run.path)]
        assert row[["state", "seed", "step", "agent.tau"]].tolist() == ["finished", seed, 34, tau]
        assert row[["agent", "task", "arm"]].tolist() == ["sac", "Pendulum-v1", f"agent.tau={tau}"]
        assert (row["agent.hidden"], row["env.kwargs.max_episode_steps"]) == ([8, 8], 17)
        for name in ("eval/return", "train/return", "loss/critic"):
            first, *_, last = (line[name] for line in lines(run) if name in line)
            assert row[name] == last != first


def test_the_metrics_are_the_lines_of_the_record(tmp_path, runs):
    table = load_metrics(tmp_path)
    assert list(table.columns[:2]) == ["path", "step"]
    for run in runs:
        rows = table[table["path"] == str(run.path)].drop(columns=["path", "state"])
        assert [row.dropna().to_dict() for _, row in rows.iterrows()] == lines(run)


@pytest.mark.parametrize("load", [load_runs, load_metrics])
def test_paths_may_be_a_list_or_a_column(tmp_path, runs, load):
    expected = load(runs[0].path, runs[2].path)
    column = load_runs(runs[0].path, runs[2].path)["path"]
    assert load([runs[0].path, str(runs[2].path)]).equals(expected) and load(column).equals(expected)
    with pytest.raises(ValueError, match="No folder was given"):
        load([])


def test_the_metrics_have_the_column_that_their_warning_names(tmp_path, runs):
    runs[0].mark("diverged", "a loss was NaN")
    with pytest.warns(UserWarning, match="Select by `state`"):
        metrics = load_metrics(tmp_path)
    assert set(metrics[metrics["state"] == "finished"]["path"]) == {str(run.path) for run in runs[1:]}


def flip(path):
    path.write_bytes(path.read_bytes().replace(b'return": -', b'return":  '))


@pytest.mark.parametrize(
    "harm",
    [
        lambda run, _: flip(run.metrics_path),
        lambda run, _: flip(run.path / "status.json"),
        lambda run, _: run.metrics_path.write_text(""),
        lambda run, _: (run.path / "config.yaml").unlink(),
        lambda run, other: shutil.copytree(other.path, run.path, dirs_exist_ok=True),
    ],
)
def test_a_damaged_run_gives_no_number(tmp_path, runs, harm):
    harm(*runs[:2])
    with pytest.warns(UserWarning, match="1 damaged run") as warned:
        table, metrics = load_runs(tmp_path), load_metrics(tmp_path)
    assert [each.filename for each in warned] == [__file__] * 2
    row = table.set_index("path").loc[str(runs[0].path)].dropna()
    assert (set(row.index), row["state"]) == ({"state", "seed", "reason"}, "damaged")
    assert set(metrics["path"]) == {str(run.path) for run in runs[1:]}


def test_a_killed_run_is_named_and_has_the_step_of_its_last_whole_line(runs):
    runs[0].mark("running", launcher="gone", step=20, checksums=None)
    with runs[0].metrics_path.open("a") as record:
        record.write('{"step": 40, "eval/return": -1')
    with pytest.warns(UserWarning, match=r"\(1 interrupted\)"):
        (row,) = load_runs(runs[0].path).to_dict("records")
    assert (row["state"], row["step"], row["eval/return"]) == ("interrupted", 34, runs[0].status()["return"])


def test_a_run_that_has_logged_nothing_gives_tables_with_their_columns(tmp_path):
    train_here(tmp_path, sizes=SIZES, stop_after=0)
    with pytest.warns(UserWarning, match="1 interrupted"):
        table, metrics = load_runs(tmp_path), load_metrics(tmp_path)
    assert (table["step"].tolist(), list(metrics.columns), len(metrics)) == (
        [0],
        ["path", "step", "state"],
        0,
    )


def test_what_would_spoil_a_mean_over_seeds_is_named(tmp_path, runs):
    backup = shutil.copytree(runs[0].path.parent, f"{runs[0].path.parent}.bak")
    with pytest.warns(UserWarning, match="2 seeds would count more than once"):
        load_runs(tmp_path)
    shutil.rmtree(backup)
    train_here(tmp_path, "train.steps=36", sizes=SIZES)
    with pytest.warns(UserWarning, match="different steps, such as 34 and 36"):
        load_runs(tmp_path)
    for run in runs[1:]:
        run.update(code={"mine.py": run.arm[-10:]})
    with pytest.warns(UserWarning, match="mine.py differs between runs"):
        load_runs(runs[1].path, runs[2].path)


@pytest.mark.slow
def test_a_searchs_runs_say_what_they_were_for(tmp_path):
    plan, _ = search(tmp_path, X, "seed=0", "search.trials=2", "search.test_seeds=[9]")
    with pytest.warns(UserWarning, match="Only a search's test runs are results"):
        table, metrics = load_runs(tmp_path), load_metrics(tmp_path)
    assert set(metrics[metrics["search.role"] == "test"]["path"]) == set(table[table["seed"] == 9]["path"])
    assert sorted(runs_of(plan)) == sorted(table["path"])
    found = sorted(table[["search.role", "search.trial", "seed"]].values.tolist())
    assert found == [["test", plan.record.winner, 9], ["tuning", 0, 0], ["tuning", 1, 0]]


def test_a_metric_or_a_setting_never_takes_anothers_column(runs):
    runs[0].freeze(runs[0].config() | {"state": "mine"})
    runs[0].update(checksums=None)
    with runs[0].metrics_path.open("a") as record:
        record.write('{"step": 34, "seed": 7.0, "threads": 8.0, "path": 9.0, "state": 6.0}\n')
    row = load_runs(runs[0].path).iloc[0]
    assert row[["state", "seed", "threads", "settings.state"]].tolist() == ["finished", 0, 1, "mine"]
    assert row[["metrics.seed", "metrics.threads", "metrics.path"]].tolist() == [7, 8, 9]
    last = load_metrics(runs[0].path).iloc[-1]
    assert last[["path", "metrics.path", "metrics.state"]].tolist() == [str(runs[0].path), 9, 6]


def test_runs_of_earlier_releases_load_and_a_cut_one_is_noticed(tmp_path):
    stored = [TESTS / "stored" / name for name in ("5f0f7be/runs", "format1", "format2")]
    for folder in (shutil.copytree(each, tmp_path / each.name) for each in stored):
        scores = [run.recorded_status()["return"] for run in find_runs(folder)]
        assert load_runs(folder)["eval/return"].tolist() == scores
    (run,) = find_runs(tmp_path / "format1")
    run.metrics_path.write_bytes(run.metrics_path.read_bytes()[:-20])
    with pytest.warns(UserWarning, match="lacks the score"):
        assert load_runs(run.path)["state"].tolist() == ["damaged"]


@pytest.mark.parametrize("load", [load_runs, load_metrics])
def test_a_path_without_runs_is_refused(tmp_path, load):
    for paths in ([], [tmp_path], [tmp_path / "nowhere"]):
        with pytest.raises(ValueError, match="Give a sweep's"):
            load(*paths)


def test_importing_the_package_imports_nothing_else():
    code = "import sys; before = {*sys.modules}; import ofenet_exp; print(*{*sys.modules} - before)"
    imported = subprocess.check_output([sys.executable, "-c", code], cwd=TESTS.parent, text=True).split()
    assert [name for name in imported if name.split(".")[0] not in sys.stdlib_module_names] == ["ofenet_exp"]
