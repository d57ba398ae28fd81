"""Other tools' files, through `ofenet import` and into a report."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from report_inputs import summary_of

from ofenet_exp.cli import main
from ofenet_exp.report.documents.tables import build_tables
from ofenet_exp.report.findings import analyse
from ofenet_exp.report.inputs.score_files import read_results

NAMES = "--set method=A,env=E"
LONG = (
    ",exp_name,env_name,seed,metric,env_step,value\n0,A,E,0,avg_return,0.0,10\n1,A,E,0,avg_return,500.0,5.0\n"
    "2,A,E,0,avg_success,500.0,1.0\n3,A,E,1000,avg_return,500.0,7.0\n"
)
LONG_COLUMNS = "--columns method=exp_name,env=env_name,step=env_step,return=value"
BOARD = "Wall time,Step,Value\r\n1700000000.5,250,-9.0\r\n1700000100.5,500,6.0\r\n"


def wandb(axis, lines, *rows):
    """`rows` have a step, and for each line its value or else its (value, min, max)."""
    titles = [axis, *(line + end for line in lines for end in ("", "__MIN", "__MAX"))]
    cells = [[step, *(c for v in row for c in (v if type(v) is tuple else [v] * 3))] for step, *row in rows]
    return "".join(",".join(f'"{cell}"' for cell in row) + "\n" for row in (titles, *cells))


def monitor(started, env, *episodes):
    header = json.dumps({"t_start": started, "env_id": env})
    return f"#{header}\nr,l,t\r\n" + "".join(",".join(map(str, each)) + "\r\n" for each in episodes)


@pytest.fixture
def imported(tmp_path, monkeypatch, capsys):
    """Writes the files and imports them all. Gives the exit status and what was printed."""
    monkeypatch.chdir(tmp_path)

    def run(files, flags, out="out.csv"):
        files = {"in.csv": files} if isinstance(files, str) else files
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            if content is not None:
                Path(name).write_bytes(content.encode())
        status = main(["import", *files, "--out", out, *shlex.split(flags)])
        return status, "".join(capsys.readouterr())

    return run


def curves(path="out.csv"):
    return {(t.method, t.env, t.seed): t.returns for t in read_results(Path(path)).trials}


TWO_SEEDS = {
    "long": (LONG, f"{LONG_COLUMNS} --where metric=avg_return"),
    "long, in a European spreadsheet": (
        "Results\n\n" + LONG.replace(",", ";").replace(".", ","),
        f"{LONG_COLUMNS} --where Metric=Avg_r*",
    ),
    "a file for each task": (
        {"A/E.csv": "step,reward,seed\n0,1,2\n500,5,2\n500,7,1\n"},
        "--columns return=Reward --from-path {method}/{env}.csv",
    ),
    "a file for each seed": (
        {"A_E_s0/log.csv": "step,return\n500,5\n", "A_E_s1/log.csv": "return,step\n7,500\n"},
        "--from-path {method}_{env}_s{seed}/*",
    ),
    "a column for each seed": ("step,seed0,Seed 1,mean of both\n250,1,,\n500,5,7,6\n", NAMES),
    "titles with more in them": ("step,A_s0,A_s1,time\n500,5,7,3\n", "--wide {method}_s{seed} --set env=E"),
    "a column for each step": ("method,env,seed,0.25k,500\nA,E,0,1,5\nA,E,1,1,7\n", "--wide {step}"),
    "final scores alone": ("seed\treturn\n0\t5\n1\t7\n", f"{NAMES},step=0.5k"),
    "two of three seeds": (
        "seed,step,return\n0,500,5\n1.0,500,7\n2,500,99\n",
        f"{NAMES} --where seed=0,seed=1",
    ),
    "episodes of one evaluation": ("seed,step,return\n0,500,4\n0,500,6\n1,500,7\n", f"{NAMES} --every 1"),
    "wandb": (
        wandb("global_step", ["a0 - eval/return", "a1 - eval/return"], (250, 1, ""), (500, 5, 7)),
        NAMES,
    ),
    "wandb, with its own step beside": (
        wandb(
            "global_step",
            ["a0 - _step", "a0 - eval/return", "a1 - _step", "a1 - eval/return"],
            (500, 3, 5, 4, 7),
        ),
        NAMES,
    ),
    "wandb, of two runs with one name": (
        wandb("Step", ["a - b - eval/return", "a - b - eval/return"], (500, 5, 7)),
        NAMES,
    ),
    "wandb, of two metrics and two methods": (
        wandb(
            "frames",
            ["A_s0 - eval/return", "A_s0 - loss", "A_s1 - eval/return", "B_s0 - eval/return"],
            (500, 5, 99, 7, 99),
        ),
        f"{NAMES} --wide A_s{{seed}} --where metric=eval/return --columns step=frames",
    ),
    "tensorboard, as CSV and JSON": (
        {
            "run-a_1-tag-eval_mean_reward.csv": BOARD.replace("6.0", "5.0"),
            "run-a_2-tag-eval_mean_reward.json": "[[1.5, 500, 7.0]]",
        },
        f"{NAMES} --columns seed=run",
    ),
}


@pytest.mark.parametrize("layout", TWO_SEEDS)
def test_each_layout_gives_the_same_result(imported, layout):
    status, printed = imported(*TWO_SEEDS[layout])
    assert status == 0, printed
    assert summary_of(analyse([Path("out.csv")])) == {("A", "E"): (500, 2, 6)}
    assert Path("out.csv").read_text().startswith("method,env,seed,step,return\n")


@pytest.mark.parametrize(
    ("files", "flags", "message"),
    [
        ("step,reward,seed\n5,1,0\n", NAMES, "--columns return=COLUMN"),
        ({"A/E.csv": "step,return,seed\n5,1,0\n"}, "--set env=E", "does not say its method"),
        ({"run-a_1-tag-eval_return.csv": BOARD}, NAMES, "does not say its seed"),
        ({"0.monitor.csv": monitor(0, "E", (1, 2, 3))}, "--set method=A", "does not say its seed"),
        (monitor(0, "None", (1, 2, 3)), "--set method=A,seed=0", "does not say its env"),
        (monitor(0, "E", (1, 2, 3)), "--set method=A,seed=0 --where r=1", "sum of all its episodes"),
        (wandb("Relative Time (Process)", ["a - eval/return"], (5, 1)), NAMES, "does not say its step"),
        (LONG, LONG_COLUMNS, "--where 'metric=avg_return'"),
        (LONG.replace("metric", "kind"), LONG_COLUMNS, "line 4. They differ in kind"),
        (LONG, f"{LONG_COLUMNS} --where metric=avg_retrun", "Did you mean avg_return?"),
        (LONG, "--columns step=envstep", "Did you mean env_step?"),
        (LONG, "--columns env_step=step", "no such field"),
        (LONG, "--set method", "write NAME=VALUE"),
        (LONG, "--set seed=0 --columns seed=seed", "Two flags give the seed"),
        (LONG, "--wide {run}", "write a pattern"),
        (LONG, "--from-path {method}/results.csv", "does not fit"),
        ("seed,step,return\n0,5,1\n1,6,2\n", f"{NAMES},seed=0", "would pool them"),
        ("seed,step,return,Return\n0,5,1,2\n", NAMES, "two columns named return"),
        (
            wandb("Step", ["a - eval/return", "b - eval/return"], (1, 1, ""), (2, "", 1), (3, 1, "")),
            f"{NAMES},seed=0",
            "both be seed 0",
        ),
        (
            {"a.csv": BOARD, "b.csv": BOARD.replace("6.0", "7")},
            f"{NAMES},seed=0,logged_as=x",
            "Tell the files apart",
        ),
        (
            {"run-a-tag-eval_return.csv": BOARD, "run-b-tag-train_return.csv": BOARD},
            f"{NAMES} --columns seed=run",
            "several metrics",
        ),
        (wandb("Step", ["Group: a - eval/return"], (5, (2, 1, 3))), NAMES, "a mean over runs, and no seed"),
        ("method,E\nA,5 ± 1\n", "--wide {env} --set step=5,seed=0", "--set spread=std"),
        ("step,return\n5,1\n5.5,2\n", f"{NAMES},seed=0", "line 3: the step is '5.5'"),
        ('step,return\n5,"1\n6,2"\n', f"{NAMES},seed=0", "line 2: a quote opens"),
        ("step,return\n", f"{NAMES},seed=0", "no rows"),
        ("", NAMES, "no header"),
        ({"gone.csv": None}, NAMES, "Cannot read gone.csv"),
        ({"evaluations.npz": "PK\x03\x04 cut short"}, NAMES, "is damaged"),
        ({"other.json": "[1]"}, NAMES, "should hold objects"),
        ({"events.out.tfevents.1": "x"}, NAMES, "no event file"),
    ],
)
def test_what_a_file_does_not_say_is_asked_for(imported, files, flags, message):
    status, printed = imported(files, flags)
    assert (status, Path("out.csv").exists()) == (2, False)
    assert message in printed


def test_only_an_earlier_import_is_overwritten(imported):
    Path("notes.csv").write_text("mine")
    flags = f"{NAMES},seed=0,logged_as=eval/return"
    assert [imported(BOARD, flags, out)[0] for out in ("in.csv", "notes.csv", ".", "a/b", "a/b")] == [
        2,
        2,
        2,
        0,
        0,
    ]
    assert (Path("notes.csv").read_text(), Path("in.csv").read_bytes()) == ("mine", BOARD.encode())


def test_a_value_may_hold_commas_and_stays_text(imported):
    imported(BOARD, "--set 'method==SAC, tuned lr=3,env=E' --set seed=0,logged_as=eval/return")
    assert list(curves()) == [("=SAC, tuned lr=3", "E", "0")]
    assert "'=SAC" in Path("out.csv").read_text()


def test_one_column_of_a_wandb_export_can_be_named(imported):
    export = wandb("x", ["a - eval/return", "b - eval/return"], (5, 1, 2), (6, 3, ""))
    imported(export, f"{NAMES},seed=0 --columns 'step=x,return=b - eval/return'")
    assert curves() == {("A", "E", "0"): {5: 2}}


def test_what_may_mislead_is_noted(imported):
    _, printed = imported(
        wandb("Step", ["sac - eval/return", "td3 - eval/return"], (5, (2, 1, 3), "NaN"), (6, 1, 1)), NAMES
    )
    for words in (
        "sac, td3 are taken for seeds of one method",
        "counts the calls",
        "points of sac are wandb's means",
    ):
        assert words in printed
    assert "there is no return" in analyse([Path("out.csv")]).caveats[0]


def test_a_monitor_file_is_marked_as_training_wherever_its_score_stands(imported):
    imported(
        monitor(9, "E", (-1200.5, 200, 0.4), (-700.25, 200, 1.9), (-150, 200, 3.3)), "--set method=A,seed=0"
    )
    Path("ours.csv").write_text("method,env,seed,step,return\nB,E,0,600,-100\n")
    findings = analyse([Path("out.csv"), Path("ours.csv")])
    assert summary_of(findings)["A", "E"] == (600, 1, -150)
    returns, differences = build_tables(findings)
    assert [row[1] for row in returns.rows] == ["−150.0 (training)", "−100.0"]
    assert all("training returns" in text for text in (differences.caption, str(findings.verdict)))


def test_the_monitor_files_of_one_run_are_merged_in_time(imported):
    files = {
        "s0/0.monitor.csv": monitor(100, "E", (1, 10, 1.0), (3, 30, 9.0)),
        "s0/1.monitor.csv": monitor(105, "E", (2, 20, 0.5), (4, 40, 5.0)),
        "s1/0.monitor.csv": monitor(0, "E", (5, 7, 1.0)),
    }
    flags = "--set method=A --from-path s{seed}/*"
    imported(files, flags)
    assert curves() == {("A", "E", "0"): {10: 1, 30: 2, 60: 3, 100: 4}, ("A", "E", "1"): {7: 5}}
    imported(files, f"{flags} --every 60")
    assert curves()["A", "E", "0"] == {60: 2, 100: 4}
    imported(files, f"{flags} --every 45")
    assert curves()["A", "E", "0"] == {45: 1.5, 90: 3}
    assert "would be one run" in imported(files, "--set method=A,seed=0")[1]
    assert "the steps would be too few" in imported({"s0/1.monitor.csv": None}, flags)[1]


def test_evaluations_are_the_mean_of_their_episodes_and_displace_training_returns(imported):
    np.savez(
        "evaluations", timesteps=[1000, 2000], results=[[1, 2], [1.125, 1.125]], successes=[[0, 0], [1, 0]]
    )
    imported({"evaluations.npz": None}, f"{NAMES},seed=0")
    assert curves() == {("A", "E", "0"): {1000: 1.5, 2000: 1.125}}
    imported({"evaluations.npz": None}, f"{NAMES},seed=0 --columns return=successes", "success.csv")
    imported({"run-a-tag-rollout_ep_rew_mean.csv": BOARD}, f"{NAMES},seed=0", "training.csv")
    files = [Path(name) for name in ("out.csv", "success.csv", "training.csv")]
    for metric, result in (
        ("eval/return", (2000, 1, 1.125)),
        ("eval/success", (2000, 1, 0.5)),
        ("train/return", (500, 1, 6)),
    ):
        assert summary_of(analyse(files, metric=metric)) == {("A", "E"): result}


def test_an_archive_is_never_unpickled(imported):
    np.savez("evaluations", timesteps=[1], results=np.array([{}], dtype=object))
    assert "is damaged" in imported({"evaluations.npz": None}, f"{NAMES},seed=0")[1]


@pytest.mark.parametrize(
    ("table", "flags"),
    [
        ("method,E,F\nA,5.5 ± 1,-\n", "--wide {env} --set step=500,spread=std"),
        ("Task;A\nE;5,5+/-1\n", "--wide {method} --columns env=Task --set step=500,spread=std"),
        ("method,env,step,avg,sd\nA,E,500,5.5,1\n", "--columns mean=avg,std=sd"),
        ("step,mean,std\n500,5.5,1\n", NAMES),
    ],
)
def test_a_published_table_becomes_references_and_no_seeds(imported, table, flags):
    status, printed = imported(table, flags)
    assert status == 0, printed
    trials, (each,), _ = read_results(Path("out.csv"))
    assert (trials, each.method, each.env, each.step) == ([], "A", "E", 500)
    assert (each.mean, each.spread, each.spread_kind) == (5.5, 1, "std")


@pytest.mark.slow
def test_the_files_that_stable_baselines3_itself_writes(imported):
    sb3 = pytest.importorskip("stable_baselines3")
    from stable_baselines3.common.callbacks import EvalCallback
    from stable_baselines3.common.env_util import make_vec_env

    envs = make_vec_env("CartPole-v1", 2, seed=0, monitor_dir="logs")
    evaluation = EvalCallback(make_vec_env("CartPole-v1"), n_eval_episodes=2, eval_freq=50, log_path="logs")
    sb3.A2C("MlpPolicy", envs, seed=0, device="cpu").learn(200, evaluation)
    lengths = [length for each in envs.env_method("get_episode_lengths") for length in each]
    envs.close()

    imported(dict.fromkeys(["logs/0.monitor.csv", "logs/1.monitor.csv"]), "--set method=A,seed=0")
    episodes = curves()["A", "CartPole-v1", "0"]
    assert (max(episodes), sorted(episodes.values())) == (sum(lengths), sorted(lengths))  # 1 for each step
    imported({"logs/evaluations.npz": None}, f"{NAMES},seed=0")
    assert curves()["A", "E", "0"] == {
        100: np.mean(evaluation.evaluations_results[0]),
        200: evaluation.last_mean_reward,
    }
