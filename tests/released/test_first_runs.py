"""The first stored runs of the newer agents. The files in tests/stored/ are never regenerated."""

import re
import shutil

import pytest
import yaml
from support import TESTS, relaunched, train_planned, untimed_metrics

from ofenet_exp import load_policy
from ofenet_exp.runs.folder import find_runs

RECORDS = {
    folder: yaml.safe_load((TESTS / "stored" / folder / "runs.yaml").read_text())
    for folder in ("imel_a3c", "crossq_td7", "from_parts")
}


@pytest.mark.parametrize(("folder", "name"), [(f, name) for f in RECORDS for name in RECORDS[f]["runs"]])
def test_a_run_acts_as_it_did_and_extends(tmp_path, folder, name):
    shutil.copytree(TESTS / "stored" / folder / name, tmp_path / name)
    then = RECORDS[folder]["runs"][name]
    steps = re.findall(r"train\.steps=\d+", f"{RECORDS[folder]['shared']} {then['words']}")[-1]
    planned = relaunched(find_runs(tmp_path)[0], steps)
    assert planned.action == "extended"
    assert load_policy(planned.run.path)([0.6, 0.8, -1.0]) == pytest.approx([then["action"]], rel=1e-3)
    last = {key: value for row in untimed_metrics(train_planned(planned)) for key, value in row.items()}
    if name == "td7":  # its kept policy has lapsed by then, and the latest is evaluated
        del then["extended"]["eval/return"]
    # Other processors round differently.
    assert {key: last[key] for key in then["extended"]} == pytest.approx(then["extended"], rel=2e-3)
