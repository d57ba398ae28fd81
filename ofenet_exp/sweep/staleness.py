"""Whether stored runs trained with the code that a launch would run, and the user's word if not."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.basics.text import counted
from ofenet_exp.config.classes import inherited_values
from ofenet_exp.runs import launch_code
from ofenet_exp.runs.code_versions import CLASS_GROUPS, Code, own_classes
from ofenet_exp.runs.edits import Edits
from ofenet_exp.runs.folder import ACTIVE, Config, Run
from ofenet_exp.runs.identity import arm_hash
from ofenet_exp.sweep.stored_arms import StoredArms


@dataclass
class Staleness:
    """Looks at stored runs one by one. It writes nothing: the launch records `declared`."""

    harmless: bool
    causes: dict[Run, list[str]] = field(default_factory=dict)  # of each stale run
    declared: dict[Path, Edits] = field(default_factory=dict)  # by the arm's folder
    vouched_for: set[Run] = field(default_factory=set)
    unchecked: set[Run] = field(default_factory=set)  # they kept no record of their code

    def look_at(self, run: Run, config: Config) -> bool:
        """Whether the run is stale beside the requested config of its arm."""
        status = run.recorded_status()
        waits = status["state"] in ACTIVE and run.status()["state"] in ACTIVE
        launched = launch_code.read(run.path / "code") if waits and not status.get("code") else {}
        if not (status["step"] or waits or any(run.checkpoints_path.glob("*.safetensors"))):
            return False
        if not (status.get("code") or launched or own_classes(config)):
            return False
        stored = config
        with contextlib.suppress(UsageError):  # the launch writes a damaged config again
            stored = run.settings()
        if launched:  # which of these files it will import is not yet known
            own = {name: launched.get(name) for name in _files_reached(config, ())}
            code = Code.of_sources(own, stored).as_declared(run.path.parent)
        else:
            code = Code.of_run(run, status, stored)
        paths = status.get("code_paths", {})
        now = {name: launch_code.present(name, paths.get(name)) for name in code.files}
        changed = code.differences(Code.of_sources(now, config))
        if not changed and len(code.versions) == 1 and status.get("code") and "code_at_hand" in status:
            changed = launch_code.came_or_went(code.files, status["code_at_hand"])
        if status["step"] and not status.get("code"):
            self.unchecked.add(run)

        lacking = {g: {k: v for k, v in config[g].items() if k not in stored[g]} for g in CLASS_GROUPS}
        inherited = inherited_values(config)
        gained = [f"{g}.{key}" for g in CLASS_GROUPS for key in lacking[g] if key not in inherited[g]]
        if causes := [f"{name} has changed" for name in changed] or [f"{key} was added" for key in gained]:
            if not self.harmless:
                self.causes[run] = causes
                return True
            self.vouched_for.add(run)
        edits = Edits({group: values for group, values in lacking.items() if values})
        if changed:
            present = Code.of_sources(_files_reached(config, code.files), config)
            edits.same_code.append([code.fingerprints(), present.fingerprints()])
        if edits != Edits():
            self.declared.setdefault(run.path.parent, Edits()).update(edits)
        return False

    def vouch_beside(self, sweep: Path, configs: list[Config]) -> list[str]:
        """For arms that are new to this sweep, the word is about their runs in the others. Returns notes."""
        others = [StoredArms(path, configs) for path in sorted(sweep.parent.glob("*/")) if path != sweep]
        notes = []
        for config in {arm_hash(config): config for config in configs}.values():
            found = Staleness(harmless=True)
            for arms in others:
                if folder := arms.folder_of(config):
                    for path in (arms.sweep / folder).glob("seed*/"):
                        found.look_at(Run(path), config)
            names = ", ".join(sorted({run.sweep.name for run in found.vouched_for}))
            if len({repr(was) for edits in found.declared.values() for was, _ in edits.same_code}) > 1:
                notes.append(
                    f"edits=harmless: {names} hold several older versions. Give it under their name."
                )
            elif found.vouched_for:
                self.declared |= found.declared
                self.vouched_for |= found.vouched_for
        return notes

    def notes(self) -> list[str]:
        sweeps = ", ".join(sorted({run.sweep.name for run in self.vouched_for}))
        runs = counted(len(self.vouched_for), "stored run")
        notes = [f"edits=harmless: the present code counts as that of {runs} in {sweeps}."] * bool(sweeps)
        unchecked = f"{counted(len(self.unchecked), 'stored run')} kept no record of your code"
        return notes + [f"{unchecked}. If you have edited it since, add rerun=all."] * bool(self.unchecked)

    def problem(self, runs: Iterable[Run], retrained: str = "them") -> list[str]:
        if not (stale := sorted(set(runs), key=lambda run: run.path)):
            return []
        causes = " and ".join(dict.fromkeys(cause for run in stale for cause in self.causes[run]))
        return [
            f"{causes} since {counted(len(stale), 'stored run')} trained, such as {stale[0].path}. Add "
            f"rerun=stale to set them aside and train {retrained} again, or edits=harmless if the present "
            "code does what theirs did."
        ]


def _files_reached(config: Config, known: Iterable[str]) -> dict:
    """From these files and from the modules that the settings name."""
    modules = [*own_classes(config).values(), str(config["env"]["id"]).partition(":")[0]]
    named = (name for module in modules for name in launch_code.files_of(module.replace(":", ".")))
    return launch_code.reachable([*known, *named])
