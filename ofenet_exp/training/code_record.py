"""Keeping a session's code with its run, and noting where it is not the code that was expected."""

import math
import os
from collections.abc import Callable

from ofenet_exp.runs import user_modules
from ofenet_exp.runs.folder import Run
from ofenet_exp.runs.stored_code import StoredCode, changed_files


class CodeRecord:
    def __init__(self, run: Run, first_step: int, project: str, note: Callable[[str], None]) -> None:
        self._run, self._first_step, self._project, self._note = run, first_step, project, note
        self._recorded: dict[str, str] | None = None
        self._paths = {}
        if first_step:
            if StoredCode(run).set_aside_if_damaged():  # training does not depend on it
                note(f"code/manifest.json was damaged, so it lists the code from step {first_step} only.")
            # What earlier sessions imported stays part of the run, even if this one has no need of it yet.
            status = run.recorded_status()
            self._paths = status.get("code_paths", {})
            for name in status.get("code", {}).keys() & user_modules.launched.keys():
                user_modules.imported.setdefault(name, user_modules.launched[name])

    def refresh(self) -> None:
        """Called often, since a module may first be imported in the middle of training."""
        if (now := user_modules.digests()) == self._recorded:
            return
        for name in changed_files(self._recorded or {}, now):
            self._note(f"{name} changed while the run was training.")
        for name in filter(self._changed_since_launch, now.keys() - (self._recorded or {}).keys()):
            self._note(f"{name} changed after the launch, and the run trained with the changed file.")
        self._paths |= {name: source.path for name, source in user_modules.imported.items()}
        files = StoredCode(self._run).record(self._first_step, self._project)
        self._run.update(code=files, code_paths=self._paths)
        self._recorded = now

    def _changed_since_launch(self, name: str) -> bool:
        """A compiled module cannot be held still, nor can one that the launch could not foresee."""
        source = user_modules.imported[name]
        if pinned := [each for each in user_modules.launched.values() if each.path == source.path]:
            return all(each.digest != source.digest for each in pinned)
        launched_at = self._run.recorded_status().get("launched_at", math.inf)
        return os.path.exists(source.path) and os.path.getmtime(source.path) > launched_at
