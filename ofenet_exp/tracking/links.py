"""Which saved workspace is which task's. A task's name changes as the sweep grows, so links follow arms."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from ofenet_exp.tracking.snapshot import Snapshot, read_receipts, write_receipts
from ofenet_exp.tracking.wandb_copy import destination


@dataclass(frozen=True)
class Link:
    url: str
    title: str  # as it was saved, whatever the user has called it since


def _path(task: Sequence[Snapshot]) -> Path:
    return task[0].run.sweep / ".workspaces.json"


def _keys(task: Sequence[Snapshot]) -> list[str]:
    place = destination(task[0].config)
    return [f"{place}#{arm}" for arm in dict.fromkeys(snapshot.run.arm for snapshot in task)]


def find_links(tasks: Sequence[Sequence[Snapshot]]) -> list[Link | None]:
    """For the tasks of one sweep, each given as its runs. No two get the same workspace."""
    known = read_receipts(_path(tasks[0])) if tasks else {}
    links: list[Link | None] = [None] * len(tasks)

    def offer(index: int, link: Link) -> None:
        if not links[index] and link.url not in [taken.url for taken in links if taken]:
            links[index] = link

    for index, task in enumerate(tasks):
        for stored in map(known.get, _keys(task)):
            if isinstance(stored, dict) and stored.keys() == {"url", "title"}:
                offer(index, Link(**stored))
    # A workspace that is stored under an env.id may mix several tasks, until one of them takes it over.
    for index, task in enumerate(tasks):
        env = task[0].config["env"]["id"]
        if isinstance(url := known.get(f"{destination(task[0].config)}/{env}"), str):
            offer(index, Link(url, f"{task[0].run.sweep.name} on {env}"))
    return links


def keep_link(task: Sequence[Snapshot], link: Link) -> None:
    write_receipts(_path(task), dict.fromkeys(_keys(task), asdict(link)))
