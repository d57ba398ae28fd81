"""`<sweep>/search/search.json`: what a search is, what it has proposed, and how each trial has scored."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, Literal

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.basics.text import counted
from ofenet_exp.runs import integrity, locks
from ofenet_exp.runs.files import FORMAT, check_format, write_atomically
from ofenet_exp.runs.folder import Run
from ofenet_exp.runs.identity import arm_hash

FOLDER, RECORD_FILE, TRIALS_FILE, BEST_FILE = "search", "search.json", "trials.csv", "best.yaml"
_LOCK_SECONDS = 600
TrialState = Literal["unfinished", "finished", "stopped", "diverged", "failed", "invalid"]
Role = Literal["tuning", "test", "former test"]
Scores = list[list[float]]  # by task, and then by seed


def place_of(run: Run) -> str:
    return f"{run.arm}/{run.path.name}"


def _identity(place: str) -> tuple[str, str]:
    """The same for an arm's folder that was given another label, or copied."""
    arm, _, seed = place.partition("/")
    return integrity.hash_in(arm) or arm, seed


@dataclass
class Trial:
    picks: dict[str, Any]  # as the sampler sees them
    values: dict[str, Any]
    state: TrialState = "unfinished"
    reason: str | None = None
    rungs: list[Scores] = field(default_factory=list)  # those that it has completed
    scores: list[float] = field(default_factory=list)  # at each of them, over seeds and tasks
    runs: list[str] = field(default_factory=list)

    @property
    def score(self) -> float | None:
        """What it had scored before it broke down does not count."""
        return (
            self.scores[-1] if self.scores and self.state in ("finished", "stopped", "unfinished") else None
        )


@dataclass
class Record:
    fixed: dict[str, Any]  # what a later launch may not change, by the name under which the user knows it
    settings: list[dict[str, str]]  # of one point, on each task
    space: dict[str, dict[str, Any]]  # for each key, its `text`, and whether it is `log` and `ordered`
    tasks: list[str]
    steps: list[list[int]]  # by rung, and then by task
    # These four are the latest launch's.
    launch: dict[str, Any] = field(default_factory=dict)
    wanted: int = 0
    test_seeds: list[int] = field(default_factory=list)
    retries: int = 0

    trials: list[Trial] = field(default_factory=list)
    winner: int | None = None
    test_scores: list[list[float | None]] = field(default_factory=list)  # None for a seed that broke down
    tested: dict[str, int] = field(default_factory=dict)  # each test run, and the trial that it was for
    trained: dict[str, int] = field(default_factory=dict)  # how far each tuning run has come
    crashes: dict[str, dict[str, float]] = field(default_factory=dict)
    code: dict[str, list[str]] = field(
        default_factory=dict
    )  # in format 2, the digests that each file has had
    retired: list[str] = field(default_factory=list)  # its runs from before `rerun=stale` began it again
    borrowed: list[str] = field(default_factory=list)  # runs that a sweep had trained before it asked
    awaited: list[str] = field(default_factory=list)  # the runs of the round that is under way
    halt: str | None = None  # why it does not go on by itself
    ignores_added_keys: bool = False  # before format 3, an agent ignored a typed key that it has since gained

    @property
    def seeds(self) -> list[int]:
        return self.fixed["seed"]

    @property
    def best(self) -> Trial:
        assert self.winner is not None
        return self.trials[self.winner]

    def steps_of(self, trial: Trial) -> int | None:
        """Where its score was taken, summed over the tasks."""
        return None if trial.score is None else sum(self.steps[len(trial.rungs) - 1])

    def forgive_crashes(self) -> None:
        for crashes in self.crashes.values():
            crashes["count"] = 0
        for trial in (trial for trial in self.trials if trial.state == "failed"):
            trial.state, trial.reason = "unfinished", None

    def doubts(self) -> list[str]:
        doubts = [
            f"{name} changed during the search, so its trials may not be comparable."
            for name, digests in self.code.items()
            if len(digests) > 1
        ]
        if failed := sum(trial.state == "failed" for trial in self.trials):
            doubts.append(
                f"The search lacks {counted(failed, 'trial')} that kept crashing. A launch tries again."
            )
        if former := sorted(set(self.tested.values()) - {self.winner}):
            doubts.append(
                f"Trial {', '.join(map(str, former))} won earlier, and was tested then. If that result "
                "decided how the search went on, give it new search.test_seeds."
            )
        return doubts

    def progress(self) -> str:
        counts = sorted(Counter(trial.state for trial in self.trials).items())
        of = "" if len(self.trials) == self.wanted else f"{len(self.trials)} of "
        return (
            f"{of}{counted(self.wanted, 'trial')}: {', '.join(f'{count} {state}' for state, count in counts)}"
        )

    def roles(self, runs: Iterable[Run]) -> dict[Run, tuple[Role, int | None]]:
        """For those of the runs that are the search's: what each was for, and for which trial."""
        known: dict[tuple[str, str], tuple[Role, int | None]] = {
            _identity(place): ("tuning", None) for place in self.retired
        }
        for number, trial in reversed(list(enumerate(self.trials))):
            known |= {_identity(place): ("tuning", number) for place in trial.runs}
        winners = self.best.runs if self.winner is not None else ()
        for place in (place for place in self.borrowed if place not in winners):
            known.pop(_identity(place), None)
        for place, number in self.tested.items():
            known[_identity(place)] = ("test" if number == self.winner else "former test", number)
        roles = {}
        for run in runs:
            arm = run.recorded_status().get("owner", {}).get("arm", run.arm)
            if role := known.get(_identity(f"{arm}/seed{run.seed}")):
                roles[run] = role
        return roles

    def write(self, sweep: Path) -> None:
        content = json.loads(json.dumps({"format": FORMAT, **asdict(self)}))  # as it will be read
        content["checksum"] = integrity.status_checksum(content)
        write_atomically(sweep / FOLDER / RECORD_FILE, json.dumps(content).encode() + b"\n")


def record_lock(sweep: Path) -> BinaryIO:
    """Held from reading the record until it is written again."""
    (sweep / FOLDER).mkdir(parents=True, exist_ok=True)
    if not (lock := locks.acquire(path := sweep / FOLDER / ".lock", _LOCK_SECONDS)):
        raise UsageError(f"Another command has held {path} for {_LOCK_SECONDS} s. End it, and try again.")
    return lock


def read_record(sweep: Path, may_rebuild: bool = False) -> Record | None:
    """None for a plain sweep. Without the record, nobody can tell the tuning runs from the results."""
    path = sweep / FOLDER / RECORD_FILE
    remedy = "launch the search again, which rebuilds it from the runs"
    try:
        content = json.loads(path.read_bytes())
        check_format(content["format"], path)
        whole = content["checksum"] == integrity.status_checksum(content)
    except (FileNotFoundError, NotADirectoryError):
        if path.with_name(TRIALS_FILE).exists() and not may_rebuild:
            raise UsageError(f"{path} is missing. Restore it, or {remedy}.") from None
        return None
    except UsageError:
        raise
    except (ValueError, TypeError, KeyError):
        whole = False
    if not whole:
        raise UsageError(f"{path} was edited or cut short. Restore it, or delete it and {remedy}.")
    content["trials"] = [Trial(**trial) for trial in content["trials"]]
    content.setdefault("ignores_added_keys", content["format"] < 3)
    return Record(
        **{key: value for key, value in content.items() if key not in ("format", "checksum", "probes")}
    )


def roles_among(runs: Iterable[Run]) -> tuple[dict[Run, tuple[Role, int | None]], dict[Path, Record]]:
    """The roles of those runs that have one, and the searches that they lie in.

    A winner was chosen for its luck on the tuning seeds, so they are tuning runs in any other folder too.
    """
    runs, searches, roles = list(runs), dict[Path, Record](), dict[Run, tuple[Role, int | None]]()
    for sweep in dict.fromkeys(run.sweep for run in runs):
        if record := read_record(sweep):
            searches[sweep] = record
            roles |= record.roles(run for run in runs if run.sweep == sweep)
    for sweep, record in searches.items():
        if record.winner is not None and (
            rest := [r for r in runs if r not in roles and r.seed in record.seeds]
        ):
            tested = [place for place, number in record.tested.items() if number == record.winner]
            winner = {_settings_of(Run(sweep / place)) for place in (*record.best.runs, *tested)} - {None}
            roles |= {run: ("tuning", record.winner) for run in rest if _settings_of(run) in winner}
    return roles, searches


def _settings_of(run: Run) -> str | None:
    with contextlib.suppress(UsageError):
        return arm_hash(run.settings())
    return None


def results_among(runs: Iterable[Run]) -> tuple[list[Run], dict[Path, Record]]:
    """Without the runs that a search was tuned on, or that tested a former winner; and the searches."""
    roles, searches = roles_among(runs := list(runs))
    return [run for run in runs if run not in roles or roles[run][0] == "test"], searches
