"""A saved wandb view of one task's runs: a curve for each arm, with a band across its seeds."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as views

from ofenet_exp.runs.identity import GROUPS, arm_label, arm_settings, show
from ofenet_exp.text import printable
from ofenet_exp.tracking.snapshot import Snapshot

_SCORES = "Final scores"
_BAND: dict[str, Any] = {"groupby_aggfunc": "mean", "groupby_rangefunc": "stderr"}


def grouping_keys(snapshots: Sequence[Snapshot]) -> list[str]:
    """Just enough config keys to tell the arms apart, with what the user chose before what followed."""
    configs = {snapshot.run.arm: snapshot.config for snapshot in snapshots}.values()
    labels = [
        {f"origin.choices.{key}" if key in GROUPS else key: value for key, value in arm_label(config).items()}
        for config in configs
    ]
    arms = [{**arm_settings(config), **label} for config, label in zip(configs, labels, strict=True)]

    def groups(keys: list[str]) -> int:
        return len({tuple(show(arm.get(key)) for key in keys) for arm in arms})

    chosen: list[str] = []
    for key in dict.fromkeys(key for settings in (*labels, *arms) for key in settings):
        if groups([*chosen, key]) > groups(chosen):
            chosen.append(key)
    return chosen or ["origin.choices.extractor"]


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        escaped = (re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", printable(cell)) for cell in cells)
        return f"| {' | '.join(escaped)} |"

    return "\n".join(map(line, [header, ["---"] * len(header), *rows]))


def _sections(snapshots: Sequence[Snapshot], scores: str) -> list[views.Section]:
    logged = {name for snapshot in snapshots for row in snapshot.rows for name in row}
    # The evaluation has its panel even before the first one is in.
    metrics = sorted((logged | {"eval/return"}) - {"step", "pretrain/update"})
    returns = [name for name in metrics if name.endswith("/return")]

    def curve(name: str) -> panels.LinePlot:
        axis = "pretrain/update" if name.startswith("pretrain/") else "step"
        return panels.LinePlot(title=name, x=axis, y=[name], **_BAND)

    others = [name for name in metrics if name not in returns]
    return [
        views.Section(name="Returns", panels=list(map(curve, returns)), is_open=True),
        views.Section(name=_SCORES, panels=[panels.MarkdownPanel(markdown=scores)], is_open=True),
        views.Section(name="Diagnostics", panels=list(map(curve, others)), is_open=True),
    ]


def _without_symbols(title: str) -> str:
    """wandb refuses every symbol, from emoji to `=`, in a view's name."""
    kept = (c if unicodedata.category(c)[0] in "LMNP" else " " for c in title)
    return " ".join("".join(kept).split())


def _title(panel: object) -> str | None:
    return getattr(panel, "title", None)


def _load(url: str | None) -> views.Workspace | None:
    try:
        return views.Workspace.from_url(url) if url else None
    except ValueError:  # it was deleted
        return None


def save_workspace(
    snapshots: Sequence[Snapshot], title: str, entity: str, project: str, scores: str, url: str | None
) -> str:
    """Returns its link. The view at `url` is brought up to date, and keeps the panels that it has."""
    workspace = _load(url) or views.Workspace(
        entity=entity,
        project=project,
        name=_without_symbols(title),
        settings=views.WorkspaceSettings(x_axis="step"),
    )
    for fresh in _sections(snapshots, scores):
        section = next((section for section in workspace.sections if section.name == fresh.name), None)
        if section is None:
            workspace.sections = [*workspace.sections, fresh]
        elif fresh.name == _SCORES:
            section.panels = fresh.panels
        else:
            titles = set(map(_title, section.panels))
            section.panels = [*section.panels, *(new for new in fresh.panels if _title(new) not in titles)]
    # By id, which leaves out a namesake sweep and the runs that `rerun` has set aside.
    uids = [snapshot.status["uid"] for snapshot in snapshots]
    workspace.runset_settings = views.RunsetSettings(
        filters=[views.Metric("ID").isin(uids)],
        groupby=[views.Config(key) for key in grouping_keys(snapshots)],
        pinned_columns=["summary:eval/return", "summary:step", "summary:state"],
    )
    workspace.settings.max_runs = max(workspace.settings.max_runs, len({s.run.arm for s in snapshots}))
    return workspace.save().url
