"""A saved wandb view of one task's runs: a curve for each arm, with a band across its seeds."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import wandb_workspaces.reports.v2 as panels
import wandb_workspaces.workspaces as views

from ofenet_exp.basics.text import printable
from ofenet_exp.tracking.description import name_sweep
from ofenet_exp.tracking.links import Link
from ofenet_exp.tracking.snapshot import Snapshot
from ofenet_exp.tracking.upload import Listing
from ofenet_exp.tracking.wandb_copy import ARM_KEY, default_entity

_SCORES = "Final scores"
_BAND: dict[str, Any] = {"groupby_aggfunc": "mean", "groupby_rangefunc": "stderr"}


def _runset(snapshots: Sequence[Snapshot]) -> views.RunsetSettings:
    """The group is the arm's folder and code, so it keeps arms apart whatever their settings are.

    The arm's name is only for the legend. It would split an arm whose seeds have different names in wandb,
    so it is left out until they agree.
    """
    listings = [Listing(snapshot) for snapshot in snapshots]
    groups = name_sweep(snapshot.run for snapshot in snapshots)
    names = {
        (groups[snapshot.run].group if snapshot.run in groups else snapshot.run.arm, listing.held("arm"))
        for snapshot, listing in zip(snapshots, listings, strict=True)
    }
    agreed = len(names) == len({arm for arm, _ in names}) and all(name for _, name in names)
    success = any("eval/success" in row for snapshot in snapshots for row in snapshot.rows)
    columns = ["eval/return", *["eval/success"] * success, "notes", "step", "state"]
    return views.RunsetSettings(
        # By id, which leaves out other tasks, a namesake sweep and the runs that `rerun` has set aside.
        filters=[views.Metric("ID").isin([listing.run_id for listing in listings])],
        groupby=[*[views.Config(ARM_KEY)] * agreed, views.Metric("Group")],
        pinned_columns=[f"summary:{name}" for name in columns],
    )


def markdown_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        escaped = (re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", printable(cell)) for cell in cells)
        return f"| {' | '.join(escaped)} |"

    return "\n".join(map(line, [header, ["---"] * len(header), *rows]))


def _sections(snapshots: Sequence[Snapshot], scores: str) -> list[views.Section]:
    logged = {name for snapshot in snapshots for row in snapshot.rows for name in row}
    # The evaluation has its panel even before the first one is in.
    metrics = sorted((logged | {"eval/return"}) - {"step", "pretrain/update"})
    returns = [name for name in metrics if name.endswith("/return") or name == "eval/success"]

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
    kept = (c if unicodedata.category(c)[0] in "LMNP" else " " for c in title.replace("=", ": "))
    return " ".join("".join(kept).split())


def _title(panel: object) -> str | None:
    return getattr(panel, "title", None)


def _load(url: str | None) -> views.Workspace | None:
    try:
        return views.Workspace.from_url(url) if url else None
    except ValueError:  # it was deleted
        return None


def save_workspace(snapshots: Sequence[Snapshot], title: str, scores: str, link: Link | None) -> Link:
    """The view at `link` is brought up to date, and keeps the panels that it has."""
    place = snapshots[0].config["wandb"]
    workspace = _load(link.url if link else None) or views.Workspace(
        entity=place["entity"] or default_entity(),
        project=place["project"],
        name=_without_symbols(title),
        settings=views.WorkspaceSettings(x_axis="step"),
    )
    if link and link.title != title:
        workspace.name = _without_symbols(title)
    for fresh in _sections(snapshots, scores):
        section = next((section for section in workspace.sections if section.name == fresh.name), None)
        if section is None:
            workspace.sections = [*workspace.sections, fresh]
        elif fresh.name == _SCORES:
            section.panels = fresh.panels
        else:
            titles = set(map(_title, section.panels))
            section.panels = [*section.panels, *(new for new in fresh.panels if _title(new) not in titles)]
    workspace.runset_settings = _runset(snapshots)
    workspace.settings.max_runs = max(workspace.settings.max_runs, len({s.run.arm for s in snapshots}))
    return Link(workspace.save().url, title)
