"""An import never guesses, and reads arrays, JSON and event files."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from test_import import BOARD, NAMES, curves, imported, monitor, wandb  # noqa: F401  (a fixture)
from torch.utils.tensorboard import SummaryWriter

from ofenet_exp.report.inputs.score_files import read_results

SEED = f"{NAMES},seed=0"
# ruff: noqa: F811


def metrics():
    return {trial.logged_as for trial in read_results(Path("out.csv")).trials}


def two_rates(second_grid):
    rows = [f"0.001,{step},100" for step in (1000, 2000)] + [f"0.0003,{step},900" for step in second_grid]
    return "\n".join(["lr,step,return", *rows])


@pytest.mark.parametrize("every", ["", "--every 5k", "--every 1"])
@pytest.mark.parametrize("grid", [(1000, 2000), (900, 1900)])
def test_rows_that_differ_in_a_setting_are_never_one_run(imported, grid, every):
    status, said = imported(two_rates(grid), f"{SEED} {every}")
    assert (status, "They differ in lr" in said) == (2, True)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("trial_id,step,return a,1000,1 a,2000,1 b,1000,9 b,2000,9", "differ in trial_id"),
        ("lr,step,return 0.3,900,9 0.1,1000,1 0.3,1900,9 0.1,2000,1", "differ in lr"),
        ("lr,step,return 0.5,800,0 0.3,900,9 0.3,1900,9 0.1,1000,1 0.1,2000,1", "differ in lr"),
        ("ablation,step,return ,1000,1 ,2000,1 nobn,900,9 nobn,1900,9", "differ in ablation"),
        ("step,return 1000,1 2000,1 3000,1 900,9 1900,9 2900,9", "begin again at in.csv, line 5"),
        ("time/fps,crashes,step,return 60,0,1,1 61,1,2,1 60,1,3,1 61,0,4,1 60,1,5,1", None),
        ("step,return 3,1 1,1 4,1 2,1", None),
    ],
)
@pytest.mark.parametrize("every", ["", "--every 1k"])
def test_two_runs_in_one_log_are_told_from_one(imported, rows, message, every):
    status, said = imported(rows.replace(" ", "\n"), f"{SEED} {every}")
    assert (status, (message or "Wrote") in said) == (2 if message else 0, True)


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("tag,step,train_reward\nv1,5,1", "--columns return=train_reward"),
        ("mode,step,return\ntrain,5,1\neval,5,2", "--where mode=train"),
        ("step,eprewmean\n5,1", "--columns return=eprewmean"),
    ],
)
def test_training_returns_are_known_by_any_sign(imported, text, flags):
    imported(text, f"{SEED} {flags}")
    assert metrics() == {"train/return"}


def test_json_of_other_tools(imported):
    assert "orient='records'" in imported({"a.json": "[[1000, 50, 1], [2000, 100, 2]]"}, SEED)[1]
    for text, flags in (
        ('{"step": {"0": 1, "1": 2}, "return": {"0": 2, "1": 4}}', ""),
        ('{"step": [1, 2], "return": [[1, 3], [3, 5]]}', "--every 1"),
        ('[{"t": 7, "T": 1, "return": 2}, {"t": 8, "T": 2, "return": 4}]', "--columns step=T"),
    ):
        Path("out.csv").unlink(missing_ok=True)
        imported({"a.json": text}, f"{SEED} {flags}")
        assert curves() == {("A", "E", "0"): {1: 2, 2: 4}}


def test_an_array_of_final_scores_has_the_step_that_is_set(imported):
    np.save("a.npy", [3, 5])
    imported({"a.npy": None}, f"{NAMES},step=1M --columns seed=row")
    assert curves() == {("A", "E", "0"): {10**6: 3}, ("A", "E", "1"): {10**6: 5}}


def test_rows_are_averaged_over_episodes_and_over_what_the_user_names(imported):
    text = "step,episode,length,crashes,return\n5,0,9,0,1\n5,1,7,2,3\n"
    assert "--over 'crashes'" in imported(text, f"{SEED} --every 1")[1]
    assert imported(text, f"{SEED} --over crashes")[0] == 0
    assert curves() == {("A", "E", "0"): {5: 2}}


@pytest.mark.parametrize(
    ("name", "logged"),
    [
        ("train/episode_reward", "train/return"),
        ("rollout/ep_rew_mean", "train/return"),
        ("eval/episode_reward", "eval/return"),
        ("test/avg_return", "eval/return"),
        ("eval/success_rate", "eval/success"),
        *(
            (name, None)
            for name in (
                "losses/qf_loss",
                "eval/mean_ep_length",
                "eval/return_stderr",
                "eval/success_std",
                "reward",
            )
        ),
    ],
)
def test_a_chart_holds_what_its_name_says_or_the_user_is_asked(imported, name, logged):
    chart = wandb("global_step", [f"sac-1 - {name}"], (1000, 5), (2000, 7))
    status, said = imported(chart, NAMES)
    if logged is None:
        assert (status, "--set logged_as=" in said) == (2, True)
        imported(chart, f"{NAMES},logged_as=eval/return")
    assert metrics() == {logged or "eval/return"}


def test_a_download_with_no_tag_is_asked_about(imported):
    status, said = imported({"SAC_1.csv": BOARD}, SEED)
    assert (status, "--set logged_as=" in said) == (2, True)


@pytest.mark.parametrize(
    ("column", "logged"),
    [
        ("AverageEpRet", "train/return"),
        ("episode_reward_mean", "train/return"),
        ("env_runners/episode_return_mean", "train/return"),
        ("AverageTestEpRet", "eval/return"),
        ("evaluation/episode_reward_mean", "eval/return"),
        ("perf", "eval/return"),
    ],
)
def test_a_column_that_the_user_picks_keeps_the_meaning_of_its_name(imported, column, logged):
    text = f"Epoch\t{column}\tTotalEnvInteracts\n0\t10\t4000\n1\t100\t8000\n"
    assert (
        imported({"progress.txt": text}, f"{SEED} --columns step=TotalEnvInteracts,return={column}")[0] == 0
    )
    assert (curves(), metrics()) == ({("A", "E", "0"): {4000: 10, 8000: 100}}, {logged})


def test_two_methods_runs_are_not_taken_for_seeds_of_one(imported):
    chart = wandb("global_step", ["sac-1 - eval/return", "td3-1 - eval/return"], (1000, 5, 6))
    assert "the seeds of several methods" in imported(chart, NAMES)[1]
    assert imported(chart, f"{NAMES} --columns seed=run")[0] == 0


def test_one_of_a_runs_monitor_files_is_not_taken_for_the_run(imported):
    Path("1.monitor.csv").write_text(text := monitor(0, "E", (1, 10, 0.1)))
    status, said = imported({"0.monitor.csv": text}, "--set method=A,seed=0")
    assert (status, "Give them all" in said) == (2, True)


@pytest.mark.parametrize(
    "table", ["method;E\nA;3,500 ± 200\n", "method,E\nA,3.500 ± 200\n", "method;E\nA;3,226\n"]
)
def test_a_papers_thousands_are_not_read_as_decimals(imported, table):
    status, said = imported(table, "--wide {env} --set step=1M,spread=std")
    assert (status, "ambiguous" in said) == (2, True)


def test_only_an_import_as_it_was_written_is_replaced(imported):
    typed, out = "method,env,seed,step,return\nMine,E,0,5,1\n", Path("out.csv")
    out.write_text(typed)
    assert (imported("step,return\n5,2\n", SEED)[0], out.read_text()) == (2, typed)
    out.unlink()
    assert [imported(f"step,return\n5,{value}\n", SEED)[0] for value in (2, 3)] == [0, 0]
    out.write_text(edited := out.read_text() + "Mine,E,0,5,1\n")
    assert (imported("step,return\n5,4\n", SEED)[0], out.read_text()) == (2, edited)


def test_an_array_needs_the_steps_between_its_evaluations(imported):
    np.save("TD3_E_3.npy", [0, 50.125, 100])
    named = {"TD3_E_3.npy": None}, "--from-path {method}_{env}_{seed}.npy"
    assert "--every 5k" in imported(*named)[1]
    imported(named[0], f"{named[1]} --every 5k")
    assert curves() == {("TD3", "E", "3"): {0: 0, 5000: 50.125, 10_000: 100}}
    imported(named[0], f"{named[1]} --every 5k --first-step 5k")
    assert max(curves()["TD3", "E", "3"]) == 15_000


def test_the_user_says_what_an_arrays_two_axes_are(imported):
    np.save("a.npy", [[1, 3], [5, 9]])
    assert "does not say its step" in imported({"a.npy": None}, f"{SEED} --every 10")[1]
    imported({"a.npy": None}, f"{SEED} --every 10 --columns step=row --over column")
    assert curves() == {("A", "E", "0"): {0: 2, 10: 7}}
    imported({"a.npy": None}, f"{NAMES} --every 10 --columns step=column,seed=row")
    assert curves() == {("A", "E", "0"): {0: 1, 10: 3}, ("A", "E", "1"): {0: 5, 10: 9}}


RUNS = [
    {"seed": seed, "xs": [1e4, 2e4], "ys": [1.125, last], "tags": ["a"]} for seed, last in enumerate((40, 60))
]
POINTS = [{"seed": r["seed"], "xs": x, "ys": y} for r in RUNS for x, y in zip(r["xs"], r["ys"], strict=True)]


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("runs.json", json.dumps(RUNS, indent=1)),
        ("runs.jsonl", "\r\n".join(map(json.dumps, [{"seed": 0, "loss": 1}, *POINTS])) + "\r\n\r\n"),
        ("result.json", "\ufeff" + "\n".join(map(json.dumps, RUNS))),
        ("columns.json", json.dumps({key: [point[key] for point in POINTS] for key in POINTS[0]})),
        ("runs.csv", "seed,xs,ys\n0,10000,1.125\n0,20000,40\n1,10000,1.125\n1,20000,60\n"),
    ],
)
def test_json_in_its_usual_shapes_and_gzip(imported, name, text, packed):
    Path(name := name + ".gz" * packed).write_bytes((gzip.compress if packed else bytes)(text.encode()))
    assert imported({name: None}, f"{NAMES} --columns step=xs,return=ys")[0] == 0
    assert curves() == {
        ("A", "E", "0"): {10_000: 1.125, 20_000: 40},
        ("A", "E", "1"): {10_000: 1.125, 20_000: 60},
    }


def test_a_nested_key_is_named_by_its_path(imported):
    line = json.dumps({"step": 5, "evaluation": {"episode_return_mean": 7, "hist": [1, 2]}})
    imported({"a.jsonl": line}, f"{SEED} --columns return=evaluation/episode_return_mean")
    assert (curves(), metrics()) == ({("A", "E", "0"): {5: 7}}, {"eval/return"})


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b'{"step": 1, "return": 2}\n{"step": 2, "ret', "line 2"),
        ("a.json", b'{"step": [1, 2], "return": [2]}', "step and return differ in length"),
        ("a.json.gz", gzip.compress(b"[]" * 99, mtime=0)[:-9], "cut short"),
        ("a.npy", b"\x93NUMPY", "damaged"),
        ("events.out.tfevents.1", b"no events, but text that is long enough", "no event file"),
    ],
)
def test_a_damaged_file_is_named(imported, name, content, message):
    Path(name).write_bytes(content)
    status, said = imported({name: None}, SEED)
    assert (status, message in said, Path("out.csv").exists()) == (2, True, False)


@pytest.mark.parametrize("new_style", [False, True])
def test_an_event_file_gives_its_scalars_and_is_never_read_in_part(imported, new_style):
    with SummaryWriter("log") as writer:
        writer.add_text("notes", "text")
        for step in range(1, 4):
            writer.add_scalar("eval/mean_reward", 1.125 * step, step, new_style=new_style)
            writer.add_scalar("train/loss", 9, step, new_style=new_style)
    (path,) = Path("log").iterdir()
    files, flags, content = {str(path): None}, f"{SEED} --where metric=eval/mean_reward", path.read_bytes()
    assert "several metrics" in imported(files, SEED)[1]
    path.write_bytes(content[:-5])  # as a killed run leaves it
    assert "ends within an event" in imported(files, flags)[1]
    assert (curves(), metrics()) == ({("A", "E", "0"): {1: 1.125, 2: 2.25, 3: 3.375}}, {"eval/return"})
    path.write_bytes(content.replace(b"train/loss", b"train/lose", 1))
    assert "is damaged from byte" in imported(files, flags)[1]
