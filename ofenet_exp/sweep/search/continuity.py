"""Holding a later launch of a search to the settings and the code that its stored trials had."""

import contextlib
import itertools
import shutil
from pathlib import Path

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.runs.folder import ACTIVE, SET_ASIDE, Config, Run
from ofenet_exp.runs.integrity import hash_in
from ofenet_exp.runs.search_record import FOLDER, RECORD_FILE, Record
from ofenet_exp.sweep.search.definition import Definition
from ofenet_exp.sweep.staleness import Staleness
from ofenet_exp.sweep.stored_arms import Differences, StoredArms, describe, differences, differences_between


class OtherSearch(UsageError):
    def __init__(self, sweep: Path, found: Differences, of_the_runs: bool) -> None:
        remedy = f"Continue it with `ofenet relaunch {sweep}`" if of_the_runs else "Launch it as it was"
        super().__init__(
            f"{sweep} holds another search: {describe(found)}. Its trials could not be compared with the new "
            f"ones. {remedy}, or give the new search another name."
        )
        self.stored_values = {key: before for key, (before, _) in found.items()} if of_the_runs else {}


def check_definition(sweep: Path, stored: Record, new: Record) -> None:
    if found := differences_between(stored.fixed, new.fixed):
        raise OtherSearch(sweep, found, of_the_runs=False)


def check_trials(sweep: Path, record: Record, definition: Definition, staleness: Staleness) -> None:
    """Each trial's runs have to be those that the launch would ask for. `staleness` sees them all."""
    wanted: list[tuple[str, Config]] = []
    for trial in record.trials:
        with contextlib.suppress(UsageError):
            firsts = trial.runs[:: len(record.seeds)]
            for place, task in zip(firsts, definition.tasks, strict=False):
                wanted.append((place.partition("/")[0], definition.request.run(trial.picks, task).config))
    arms, found = StoredArms(sweep, [config for _, config in wanted]), Differences()
    by_name = {hash_in(folder) or folder: config for folder, config in arms.configs.items()}
    for arm, config in wanted:
        if folder := arms.folder_of(config):
            for path in (sweep / folder).glob("seed*/"):
                staleness.look_at(Run(path), config)
        elif stored := by_name.get(hash_in(arm) or arm):
            found |= differences(stored, config)
    if not any(arms.folder_of(config) for _, config in wanted) and not found:  # its runs were deleted
        for before, now in zip(record.settings, definition.new_record().settings, strict=True):
            found |= {
                key: (before[key], now[key]) for key in before if now.get(key, before[key]) != before[key]
            }
    if found:
        raise OtherSearch(sweep, found, of_the_runs=True)


def refuse_a_sweeps_folder(sweep: Path) -> None:
    if not (sweep / FOLDER).exists() and any(sweep.glob("*/seed*/status.json")):
        raise UsageError(
            f"name={sweep.name}: {sweep} holds a sweep, whose runs would stop being results if a search were "
            "tuned on them. Give the search a name of its own."
        )


def refuse_runs_in_use(runs: list[Run]) -> None:
    if busy := [run for run in runs if run.status()["state"] in ACTIVE]:
        raise UsageError(f"rerun=stale: {busy[0].path} is in use. Run `ofenet cancel` first.")


def copy_record_aside(sweep: Path) -> None:
    (sweep / SET_ASIDE).mkdir(exist_ok=True)
    places = (sweep / SET_ASIDE / f"search-{attempt}.json" for attempt in itertools.count(1))
    shutil.copyfile(sweep / FOLDER / RECORD_FILE, next(place for place in places if not place.exists()))
