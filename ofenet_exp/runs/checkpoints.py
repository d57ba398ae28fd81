"""A run's checkpoints: the newest, and the one before it in case the newest is damaged."""

import contextlib
import functools
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import safetensors
from torch import Tensor

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.interfaces.rows import Rows
from ofenet_exp.runs.folder import Config, Run
from ofenet_exp.runs.identity import arm_hash
from ofenet_exp.runs.integrity import hash_in
from ofenet_exp.runs.row_store import RowStore
from ofenet_exp.runs.state_file import Damaged, pack, read_state, unpack, write_state


class ForeignCheckpoint(UsageError):
    def __init__(self, path: Path, whose: str) -> None:
        super().__init__(
            f"{path} belongs to another run, {whose}. Put this run's own checkpoints back, or delete that "
            "folder and start the run afresh with rerun=all."
        )


class Checkpoints:
    def __init__(self, run: Run, warn: Callable[[str], None], config: Config | None = None) -> None:
        self._run, self._warn, self._config = run, warn, config
        self._stores: dict[str, RowStore] = {}
        self._number = 0
        self._files: set[str] = set()  # of the newest good checkpoint

    @functools.cached_property
    def _owner(self) -> dict[str, Any]:
        config = self._config or self._run.config()
        return {
            "seed": config["seed"],
            "arm": arm_hash(config),
            "uid": self._run.recorded_status().get("uid"),
        }

    def _check_owner(self, path: Path, owner: Mapping[str, Any] | None) -> None:
        """An arm's hash changes when its class gains a setting, and the uid when the status is lost."""
        if not owner:
            return
        same_arm = owner["arm"] in (self._owner["arm"], hash_in(self._run.arm))
        same_uid = owner["uid"] is not None and owner["uid"] == self._owner["uid"]
        if owner["seed"] != self._owner["seed"] or not (same_arm or same_uid):
            raise ForeignCheckpoint(path, f"seed {owner['seed']} of the arm {owner['arm']}")

    def check_owners(self) -> None:
        """From the headers alone. What is damaged is left to `load`."""
        for path in self._stored():
            with contextlib.suppress(safetensors.SafetensorError, json.JSONDecodeError, KeyError, TypeError):
                with safetensors.safe_open(path, "pt") as file:
                    owner = json.loads(file.metadata()["owner"])
                try:
                    self._check_owner(path, owner)
                except ForeignCheckpoint:
                    with contextlib.suppress(Damaged):
                        self._check_owner(path, read_state(path)[2])

    def _store(self, name: str) -> RowStore:
        return self._stores.setdefault(name, RowStore(self._run.replay_path, name, self._warn))

    def _stored(self) -> list[Path]:
        return sorted(self._run.checkpoints_path.glob("[0-9]" * 8 + ".safetensors"), reverse=True)

    def save(self, state: Mapping[str, Any]) -> None:
        path = self._run.checkpoints_path / f"{self._number + 1:08d}.safetensors"
        path.parent.mkdir(exist_ok=True)
        files = {path.name}

        def save_rows(name: str, rows: Rows) -> dict[str, Any]:
            index = self._store(name).save(rows)
            files.update(RowStore.files(index))
            return {"name": name, **index}

        tensors: dict[str, Tensor] = {}
        try:
            write_state(path, pack(state, "state", tensors, save_rows), tensors, self._owner)
        except OSError:
            self._discard_uncommitted(files)  # on a full disk, leave room to record the failure
            raise
        self._discard_all_but(files | self._files)
        self._number, self._files = self._number + 1, files

    def _discard_uncommitted(self, files: set[str]) -> None:
        for name in files - self._files:
            with contextlib.suppress(OSError):
                (self._run.replay_path / name).unlink()

    def _discard_all_but(self, files: set[str]) -> None:
        for path in (*self._run.checkpoints_path.iterdir(), *self._run.replay_path.glob("*")):
            if path.name not in files and path.suffix in (".safetensors", ".rows", ".parity", ".partial"):
                path.unlink()

    def load(self, with_rows: bool = True) -> dict[str, Any] | None:
        """The newest state that is whole, or None to start from the beginning."""
        damages, stored = [], self._stored()
        for path in stored:
            try:
                state = self._load(path, with_rows)
            except Damaged as damage:
                damages.append(str(damage))
                self._stores, self._files = {}, set()
                continue
            if damages:
                self._warn(f"The newest checkpoint was damaged ({damages[0]}); used the one before it.")
            return state
        if stored and int(stored[0].stem) > 1:
            raise UsageError(
                f"Every checkpoint is damaged: {'; '.join(damages)}. Restore the files from a backup, "
                f"or delete {self._run.checkpoints_path} to train this run again from its start."
            )
        if damages:
            self._warn(f"The only checkpoint was damaged ({damages[0]}); started from the beginning.")
        return None

    def load_newest(self, with_rows: bool = True) -> dict[str, Any] | None:
        """For a reader that takes the state for the run's own, and so must not get an older one."""
        try:
            return next((self._load(path, with_rows) for path in self._stored()), None)
        except Damaged as damage:
            raise UsageError(
                f"its newest checkpoint is damaged ({damage}). Restore it from a backup, or train the run on"
            ) from None

    def _load(self, path: Path, with_rows: bool) -> dict[str, Any]:
        self._files = {path.name}

        def load_rows(index: dict[str, Any]) -> Rows:
            if not with_rows:
                return Rows(0, 0, lambda number: iter(()))
            self._files |= RowStore.files(index)
            return self._store(index["name"]).load(index)

        structure, tensors, owner = read_state(path)
        self._check_owner(path, owner)
        state = unpack(structure, tensors, load_rows)
        self._number = int(path.stem)
        return state
