import warnings

from mirrored_runs import make_run

from ofenet_exp.tracking.snapshot import Snapshot

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # wandb-workspaces' own
    from ofenet_exp.tracking.workspace import grouping_keys, markdown_table


def keys(*runs):
    return grouping_keys([Snapshot.take(run, run.status()) for run in runs])


def test_curves_are_grouped_by_just_the_settings_that_differ(tmp_path):
    slow, slow_again, fast = (make_run(tmp_path, lr=lr, seed=k) for lr, k in [(0.1, 0), (0.1, 1), (0.2, 0)])
    assert keys(slow, slow_again, fast) == ["optim.lr"]
    assert keys(slow, fast, make_run(tmp_path, "dummy", lr=0.1)) == ["origin.choices.extractor", "optim.lr"]


def test_a_users_text_stays_text_in_the_table():
    table = markdown_table(["arm"], [["a|b *c* <d>\n[e](f)"]])
    assert table.splitlines() == ["| arm |", "| --- |", r"| a\|b \*c\* \<d\> \[e\](f) |"]
