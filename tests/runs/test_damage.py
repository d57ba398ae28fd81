"""A copied, swapped, cut or flipped file is named, and never becomes a seed, a score or a starting point."""

import errno
import json
import resource
import shutil
from pathlib import Path

import pytest
from support import TESTS, assert_same_run, plan, tiny, train_here, train_planned

from ofenet_exp import load_policy
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.cli import main
from ofenet_exp.report.findings import analyse
from ofenet_exp.runs.folder import Run, find_runs
from ofenet_exp.runs.metrics import MetricsLog
from ofenet_exp.runs.stored_code import StoredCode
from ofenet_exp.sweep.launch import conclude

SIZES = tiny("sac", "dummy")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    root = tmp_path_factory.mktemp("finished")
    return root, [
        train_here(root, more, sizes=SIZES).path.relative_to(root)
        for more in ("seed=0", "seed=5", "agent.tau=0.1")
    ]


@pytest.fixture
def runs(tmp_path, finished):
    """A run, another seed of its arm, and its seed in another arm."""
    shutil.copytree(finished[0], tmp_path, dirs_exist_ok=True)
    return [Run(tmp_path / path) for path in finished[1]]


def launch(root, *words):
    return main(["launch", "-m", f"root={root}", *SIZES, *words])


def counted(root):
    findings = analyse([root / "default"])
    return sum(len(cell.counted) for cell in findings.comparison.cells.values()), " ".join(findings.caveats)


def replace(path, old, new):
    assert old in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(old, new, 1))


def cut(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])


def flip_a_digit(path, after):
    content = bytearray(path.read_bytes())
    content[content.rindex(after) + len(after) + 2] ^= 1
    path.write_bytes(content)


HARMS = {
    "a cut record": (lambda run, *_: cut(run.metrics_path, 2 / 3), "metrics.jsonl is cut short"),
    "no record": (lambda run, *_: run.metrics_path.unlink(), "metrics.jsonl is cut short"),
    "a flipped score": (lambda run, *_: flip_a_digit(run.metrics_path, b'"eval/return": '), "checksum"),
    "another seed's record": (lambda run, seed, _: shutil.copy(seed.metrics_path, run.path), "metrics.jsonl"),
    "another seed's status": (
        lambda run, seed, _: shutil.copy(seed.path / "status.json", run.path),
        "seed 5",
    ),
    "another arm's config": (
        lambda run, _, arm: shutil.copy(arm.path / "config.yaml", run.path),
        "different runs",
    ),
    "another arm's run": (
        lambda run, _, arm: shutil.copytree(arm.path, run.path, dirs_exist_ok=True),
        "another arm",
    ),
}
MENDABLE = {
    "an empty config": (lambda run: cut(run.path / "config.yaml", 0), "config.yaml"),
    "a cut config": (lambda run: cut(run.path / "config.yaml", 0.9), "config.yaml"),
    "no config": (lambda run: (run.path / "config.yaml").unlink(), "config.yaml"),
    "an edited config": (lambda run: replace(run.path / "config.yaml", b"0.99", b"0.98"), "config.yaml"),
    "a step as text": (
        lambda run: replace(run.path / "status.json", b'"step": 60', b'"step": "60"'),
        "its step is",
    ),
    "null notes": (
        lambda run: replace(run.path / "status.json", b"{", b'{"notes": null,'),
        "its notes is null",
    ),
    "a flipped return": (lambda run: flip_a_digit(run.path / "status.json", b'"return": '), "checksum"),
    "a list for a status": (
        lambda run: (run.path / "status.json").write_text("[]"),
        "status.json is damaged",
    ),
}


@pytest.mark.parametrize("harm", HARMS)
def test_a_damaged_run_is_named_and_left_out_until_it_is_rerun(tmp_path, capsys, runs, harm):
    HARMS[harm][0](*runs)
    count, caveats = counted(tmp_path)
    assert (count, HARMS[harm][1] in caveats) == (2, True)
    assert [run.action for run in plan(tmp_path, *SIZES, "seed=0,5", "train.steps=70").runs] == [
        "damaged",
        "extended",
    ]
    planned = plan(tmp_path, *SIZES, "seed=0,5", "rerun=damaged")
    assert [run.action for run in planned.runs] == ["restarted", "finished"]
    train_planned(planned.runs[0])
    assert counted(tmp_path)[0] == 3
    assert len(list(tmp_path.glob("default/_set_aside/*/*"))) == 1


@pytest.mark.parametrize("harm", MENDABLE)
def test_a_launch_mends_what_it_can(tmp_path, capsys, finished, runs, harm):
    MENDABLE[harm][0](runs[0])
    capsys.readouterr()
    assert main(["status", str(tmp_path)]) == 0
    printed = capsys.readouterr().out
    assert MENDABLE[harm][1] in printed
    assert "1 damaged, 2 finished" in printed
    assert counted(tmp_path)[0] == 2
    (planned,) = plan(tmp_path, *SIZES).runs
    assert (planned.run, planned.action) == (runs[0], "finished" if "config" in harm else "resumed")
    planned.mend() if planned.mends else train_planned(planned)
    assert_same_run(runs[0], Run(finished[0] / finished[1][0]))


def test_copies_of_a_seed_never_count_as_other_seeds(tmp_path, capsys, runs):
    shutil.copytree(runs[0].path, runs[0].path.with_name("seed1"))
    runs[0].path.with_name("seed2").symlink_to("seed0")
    assert launch(tmp_path, "seed=0,1,2") == 1
    assert capsys.readouterr().out.count("holds a copy of seed 0") >= 2
    count, caveats = counted(tmp_path)
    assert (count, caveats.count("holds a copy of seed 0")) == (3, 2)


@pytest.mark.parametrize("other", [1, 2])
def test_another_runs_checkpoints_are_refused(tmp_path, runs, other):
    planned = plan(tmp_path, *SIZES, "train.steps=70").runs[0]
    shutil.rmtree(runs[0].checkpoints_path)
    shutil.copytree(runs[other].checkpoints_path, runs[0].checkpoints_path)
    record = runs[0].metrics_path.read_bytes()
    for attempt in (lambda: plan(tmp_path, *SIZES, "train.steps=70"), lambda: train_planned(planned)):
        with pytest.raises(UsageError, match="belongs to another run"):
            attempt()
    assert runs[0].metrics_path.read_bytes() == record


@pytest.mark.parametrize("name", ["{}.bak", "old-{}", "{} copy"])
def test_the_original_is_extended_and_not_its_backup(tmp_path, runs, name):
    arm = runs[0].path.parent
    shutil.copytree(arm, arm.with_name(name.format(arm.name)))
    assert plan(tmp_path, *SIZES, "train.steps=70").runs[0].run == runs[0]
    assert counted(tmp_path)[0] == 3


def test_links_are_followed_once_and_a_broken_one_is_named(tmp_path, runs):
    arm = runs[0].path.parent
    arm.symlink_to(arm.rename(tmp_path / "scratch"))
    (tmp_path / "scratch/loop").symlink_to(tmp_path / "default")
    (tmp_path / "default/alias").symlink_to(runs[2].path.parent)
    assert set(find_runs(tmp_path / "default")) == set(runs)
    assert counted(tmp_path)[0] == 3
    shutil.rmtree(tmp_path / "scratch")
    assert "which is missing. Restore what it names, or delete the link" in counted(tmp_path)[1]
    with pytest.raises(UsageError, match="delete the link"):
        plan(tmp_path, *SIZES)


def zero_half(path):
    content = path.read_bytes()
    path.write_bytes(content[:-200] + bytes(200))


@pytest.mark.parametrize(
    "harm",
    [
        lambda run, _: zero_half(run.policy_path),
        lambda run, _: replace(run.policy_path, b"eval_episodes", b"eval_epizodes"),
        lambda run, _: replace(run.policy_path, b"checksum", b"checksun"),
        lambda run, other: shutil.copy(other.policy_path, run.policy_path),
    ],
)
def test_a_damaged_policy_is_refused_and_a_launch_writes_it_again(tmp_path, capsys, finished, runs, harm):
    harm(runs[0], runs[2])
    assert main(["eval", str(runs[0].path)]) == 2
    assert "policy.safetensors is" in capsys.readouterr().err
    (planned,) = plan(tmp_path, *SIZES).runs
    planned.mend()
    assert_same_run(train_planned(planned), Run(finished[0] / finished[1][0]))


def test_a_copy_with_other_line_ends_is_the_same_run(tmp_path, runs):
    for name in ("config.yaml", "status.json", "metrics.jsonl"):
        (runs[0].path / name).write_bytes((runs[0].path / name).read_bytes().replace(b"\n", b"\r\n"))
    assert counted(tmp_path)[0] == 3
    longer = ["train.steps=70"]
    assert_same_run(
        train_here(tmp_path, *longer, sizes=SIZES), train_here(tmp_path / "twin", *longer, sizes=SIZES)
    )


def test_a_full_disk_does_not_lose_a_record_with_other_line_ends(tmp_path):
    (path := tmp_path / "metrics.jsonl").write_bytes(record := b'{"step": 1}\r\n{"step": 2}\r\n')
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            MetricsLog(path, keep=24)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == record


@pytest.mark.parametrize("content", [b"", b"[]", b'{"format": "2"}', b'{"format": 2, "versions": [{}]}'])
def test_a_run_with_a_damaged_manifest_goes_on_and_says_so(tmp_path, runs, content):
    (runs[0].path / "code/manifest.json").write_bytes(content)
    status = train_here(tmp_path, "train.steps=62", sizes=SIZES).status()
    assert (status["state"], status["step"]) == ("finished", 62)
    assert status["notes"] == ["code/manifest.json was damaged, so it lists the code from step 60 only."]
    assert [version["from_step"] for version in StoredCode(runs[0]).versions()] == [60]
    assert (runs[0].path / "code/manifest.damaged.json").read_bytes() == content


def test_a_launch_names_a_damaged_policy_whatever_its_folder_is_called(tmp_path, finished):
    root = shutil.copytree(finished[0], tmp_path / "Old. Give to Ann")
    zero_half(policy := Run(root / finished[1][0]).policy_path)
    (note,) = plan(f"'{root}'", *SIZES).notes
    assert note.startswith(f"{policy} is damaged")
    assert note.endswith("checksum). It will be written again.")


def test_a_policy_is_read_once_so_a_run_in_training_can_replace_it(runs, monkeypatch):
    real = Path.read_bytes

    def read_and_lose(path):
        content = real(path)
        if path == runs[0].policy_path:
            path.unlink()
        return content

    monkeypatch.setattr(Path, "read_bytes", read_and_lose)
    assert load_policy(runs[0].path).description["step"] == 60


def test_runs_of_format_1_are_judged_by_their_sense(tmp_path):
    (run,) = find_runs(shutil.copytree(TESTS / "stored/format1", tmp_path / "default"))
    copy = Run(shutil.copytree(run.path, run.path.with_name("seed1")))
    assert (run.status()["state"], copy.status()["state"]) == ("finished", "damaged")
    cut(copy.path / "config.yaml", 0.5)
    assert "config.yaml is missing, edited or cut short" in copy.status()["reason"]
    shutil.rmtree(copy.path)
    replace(run.policy_path, b"eval_episodes", b"eval_epizodes")
    with pytest.raises(UsageError, match="lacks 'eval_episodes'"):
        load_policy(run.path)
    cut(run.metrics_path, 2 / 3)
    with pytest.raises(UsageError, match="lacks the score with which the run finished"):
        analyse([run.sweep])


def test_pruning_needs_no_room(tmp_path, runs, monkeypatch):
    """The disk stays full until a buffer has gone."""
    real = Path.open

    def open_on_a_full_disk(path, mode="r", *arguments, **options):
        if mode in ("wb", "xb") and all(run.replay_path.exists() for run in runs):
            raise OSError(errno.ENOSPC, "No space left on device")
        return real(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", open_on_a_full_disk)
    assert main(["prune", str(tmp_path)]) == 0
    assert [(run.replay_path.exists(), run.status()["pruned"]) for run in runs] == [(False, True)] * 3


def test_a_launch_succeeds_though_another_is_extending_its_run(tmp_path, runs):
    first = plan(tmp_path, *SIZES)
    with runs[0].lock():
        plan(tmp_path, *SIZES, "train.steps=90").runs[0].enqueue()
        assert json.loads((runs[0].path / "status.json").read_text())["state"] == "queued"
        assert conclude(first).succeeded
