"""One curve for each arm of each task, judged from what the stand-in server received."""

import json
import warnings

import pytest
from drawn_views import curves, drawn, one_for_each_arm, only_view, panels, scores
from mirrored_runs import curve, make_run, record, sync, uid
from support import choices_of, plan

from ofenet_exp.runs.identity import arm_label
from ofenet_exp.tracking import mirror

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # wandb-workspaces' own
    from ofenet_exp.tracking.workspace import markdown_table

FEWER_TASKS = {
    "modern": ["env=hopper"],
    "paper_redq": ["env=paper_hopper,paper_ant"],
    "paper_table": ["env=hopper"],
    "pybullet": ["env=hopper_bullet"],
    "record": ["env.id=Hopper-v4"],
    "record_1m": ["env.id=Hopper-v4"],
}


def finished(root, *args, **options):
    return record(make_run(root, *args, **options), curve(10), "finished")


@pytest.mark.slow
def test_every_experiment_has_a_named_curve_for_each_arm(tmp_path, server):
    expected = {}
    for name in sorted(choices_of("experiment") - {"record_search"}):  # a search names no arms
        sizes = ["seed=0", "agent.buffer_size=1000", *FEWER_TASKS.get(name, ())]
        for planned in plan(tmp_path, f"experiment={name}", *sizes).runs:
            planned.run.path.mkdir(parents=True)
            planned.enqueue()
            run = record(planned.run, curve(10), "finished")
            expected.setdefault(f"{name} on {planned.config['env']['id']}", []).append(run)

    sync(tmp_path)

    assert drawn(server) == {title: one_for_each_arm(runs) for title, runs in expected.items()}
    assert len(drawn(server)["paper_ablations on Ant-v5"]) == 13
    for runs in expected.values():
        names = [server.runs[uid(run)].config["ofenet_arm"] for run in runs]
        assert len(set(names)) == len(runs)
        assert all(map(str.startswith, names, (arm_label(run.config())["study.name"] for run in runs)))


def test_arms_and_tasks_that_differ_only_in_their_files_are_kept_apart(tmp_path, server):
    study = {"origin": {"study": {"arm": "a", "name": "Mine"}}}
    plain = [
        finished(tmp_path),
        finished(tmp_path, seed=1, edits=study),  # the same arm, launched through an experiment
        finished(tmp_path, edits={"extractor": {"hidden": [8, 8]}}),
        finished(tmp_path, edits={"extractor": {"hidden": [8]}}),
        finished(tmp_path, edits={"extractor": {"hidden": None}}),
    ]
    heavy = finished(tmp_path, edits={"env": {"kwargs": {"g": 20}}})
    wrapped = finished(tmp_path, edits={"env": {"wrappers": ["my.Noise"]}})
    named = finished(tmp_path, edits={"env": {"name": "Moon", "kwargs": {"g": 2}}})

    sync(tmp_path)

    assert drawn(server) == {
        "study on Pendulum-v1": one_for_each_arm(plain),
        "study on Pendulum-v1 g: 20": [[uid(heavy)]],
        'study on Pendulum-v1 wrappers: ["my.Noise"]': [[uid(wrapped)]],
        "study on Moon": [[uid(named)]],
    }
    names = {name: copy.fields["displayName"] for name, copy in server.runs.items()}
    assert len(set(names.values())) == 8
    assert names[uid(heavy)].startswith("Pendulum-v1 g=20 ")
    assert names[uid(plain[2])] == "Pendulum-v1 extractor.hidden=[8,8] seed=0"


@pytest.mark.slow
def test_seeds_stay_in_one_curve_while_their_arms_name_changes(tmp_path, server):
    runs = [finished(tmp_path, seed=seed) for seed in (0, 1)] + [make_run(tmp_path, seed=2)]
    sync(tmp_path)
    runs.append(finished(tmp_path, lr=0.1))
    with mirror.Mirror(runs[0].config(), runs[1:3], print).following(aloud=False):
        for run in runs[1:3]:
            record(run, curve(20), "finished")
    assert list(drawn(server).values()) == [one_for_each_arm(runs[:3])]

    sync(runs[0].path)
    assert list(drawn(server).values()) == [one_for_each_arm(runs[:3])]

    sync(tmp_path)
    assert list(drawn(server).values()) == [one_for_each_arm(runs)]
    assert {legend[0] for legend in curves(server, only_view(server))} == {"optim.lr=0.001", "optim.lr=0.1"}


@pytest.mark.slow
def test_runs_and_a_workspace_from_an_earlier_release_are_brought_up_to_date(tmp_path, server):
    runs = [finished(tmp_path, edits={"env": {"kwargs": {"g": g}}}) for g in (1, 2)]
    sync(tmp_path)
    # That release had one view for each env.id, named no arms, and kept only these receipts.
    place = f"{server.url}//paper"
    del server.views[list(server.views)[1]]
    (view,) = server.views.values()
    view["displayName"] = "study on Pendulum-v1"
    link = f"{server.url}/researcher/paper?nw={view['name'].removeprefix('nw-').removesuffix('-v')}"
    links = {"format": 1, "receipts": {f"{place}/Pendulum-v1": link}}
    (runs[0].sweep / ".workspaces.json").write_text(json.dumps(links))
    for run in runs:
        stamp = [uid(run), "finished", None, curve(10)[-1:]]
        (run.path / ".mirrors.json").write_text(json.dumps({"format": 1, "receipts": {place: stamp}}))
        server.runs[uid(run)].fields.update(displayName="Pendulum-v1 default seed=0", config="{}")

    output = sync(tmp_path)

    assert link in output and output.count("sent 0 rows") == 2
    assert drawn(server) == {f"study on Pendulum-v1 g: {g}": [[uid(runs[g - 1])]] for g in (1, 2)}
    assert server.runs[uid(runs[1])].fields["displayName"].startswith("Pendulum-v1 g=2 ")


@pytest.mark.slow
def test_a_run_set_aside_leaves_the_curve_before_its_successor_starts(tmp_path, server):
    old = finished(tmp_path)
    sync(tmp_path)
    old.set_aside()
    make_run(tmp_path)
    sync(tmp_path)
    assert drawn(server) == {"study on Pendulum-v1": []}


def test_success_and_notes_stand_beside_the_score(tmp_path, server):
    for seed, success in enumerate([0.2, 0.6]):
        rows = [{"step": step, "eval/return": 1.0, "eval/success": success * step / 20} for step in (10, 20)]
        run = record(make_run(tmp_path, seed=seed), rows, "finished")
    run.note("Episodes were cut.")
    record(make_run(tmp_path, seed=2), [{"step": 20, "eval/return": 1.0}], "finished")
    record(make_run(tmp_path, seed=3), [{"step": 10, "eval/return": 1.0, "eval/success": 1.0}], "diverged")

    sync(tmp_path)

    view = only_view(server)
    assert "| 3 | 1 diverged | 0.27 | seed 1: Episodes were cut. |" in scores(view)
    assert [panel["metrics"] for panel in panels(view)[:2]] == [["eval/return"], ["eval/success"]]
    pinned = view["runSets"][0]["runFeed"]["columnPinned"]
    assert pinned.keys() >= {"summary:eval/success", "summary:notes"}
    assert server.runs[uid(run)].summary["notes"] == ["Episodes were cut."]


def test_a_users_text_stays_text_in_the_table():
    table = markdown_table(["arm"], [["a|b *c* <d>\n[e](f)"]])
    assert table.splitlines() == ["| arm |", "| --- |", r"| a\|b \*c\* \<d\> \[e\](f) |"]
