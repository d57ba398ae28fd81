"""A sweep as functions that return values."""

from support import tiny

from ofenet_exp.config.source import ConfigSource
from ofenet_exp.sweep.launch import conclude, launch, prepare


def test_preparing_launching_and_concluding_print_nothing(tmp_path, capfd):
    plan, launcher = prepare(ConfigSource(), [f"root={tmp_path}", *tiny("sac", "dummy")])
    assert launch(plan, launcher) is None
    statuses, succeeded, report = conclude(plan)
    assert succeeded
    assert [status["state"] for status in statuses.values()] == ["finished"]
    assert report == tmp_path / "default/report/index.html"
    assert capfd.readouterr() == ("", "")
