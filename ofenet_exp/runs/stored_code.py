"""A run's `code/`: the user's modules that it ran, the state of their project, and what was installed."""

import json
import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.runs import provenance, user_modules
from ofenet_exp.runs.files import FORMAT, check_format, write_atomically
from ofenet_exp.runs.folder import Run

Digests = Mapping[str, str]  # by file
LARGEST_FILE = 50 * 2**20


class StoredCode:
    """The manifest lists versions, each with the step from which it trained. A file lies under its digest."""

    def __init__(self, run: Run) -> None:
        self.folder = run.path / "code"
        self.pretrained_path = self.folder / "pretrained.safetensors"
        self.pretrained_agent_path = self.folder / "pretrained_agent.safetensors"
        self._manifest = self.folder / "manifest.json"

    def versions(self) -> list[dict[str, Any]]:
        try:
            manifest = json.loads(self._manifest.read_bytes())
            check_format(manifest["format"], self._manifest)
            return [
                {**each, "files": dict(each["files"]), "from_step": int(each["from_step"])}
                for each in manifest["versions"]
            ]
        except FileNotFoundError:
            return []
        except UsageError:
            raise
        except (ValueError, TypeError, KeyError) as error:
            raise UsageError(
                f"{self._manifest} is damaged ({error!r}). Restore it, or delete it to go on without it"
            ) from None

    def set_aside_if_damaged(self) -> bool:
        try:
            self.versions()
        except UsageError:
            self._manifest.replace(self._manifest.with_name("manifest.damaged.json"))
            return True
        return False

    def path_of(self, name: str, digest: str) -> Path:
        return self.folder / digest[:12] / name

    def text_of(self, name: str, digest: str) -> bytes | None:
        source = user_modules.Source.at(str(self.path_of(name, digest)))
        return source.text if source and source.digest == digest else None

    def record(self, step: int, project: str) -> Digests:
        """Keeps what is imported now, for a session that began at `step`. Returns all the run's files."""
        versions = [version for version in self.versions() if version["from_step"] <= step] if step else []
        files = (versions[-1]["files"] if versions else {}) | user_modules.digests()
        now = {"files": files, "git": provenance.git_state(project), "installed": provenance.installed()}
        if (
            not versions
            or changed_files(versions[-1]["files"], files)
            or versions[-1].get("installed") != now["installed"]
        ):
            versions = [
                *(version for version in versions if version["from_step"] < step),
                {"from_step": step, **now},
            ]
        versions[-1]["files"] = files
        self.folder.mkdir(exist_ok=True)
        for name, source in user_modules.imported.items():
            if not (path := self.path_of(name, source.digest)).exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                if source.text is not None:
                    write_atomically(path, source.text)
                elif os.path.getsize(source.path) <= LARGEST_FILE:
                    shutil.copyfile(source.path, path)
        write_atomically(
            self._manifest,
            json.dumps({"format": FORMAT, "versions": versions}, indent=1).encode(),
            durable=False,
        )
        return files

    def restore(self, files: Digests, project: Path) -> None:
        for name, digest in files.items():
            stored, target = self.path_of(name, digest), Path(os.path.normpath(project / name))
            sound = target.is_relative_to(project) and stored.is_file()
            if not sound or user_modules.digest_of(content := stored.read_bytes()) != digest:
                raise UsageError(
                    f"{stored} is missing, or is not what the run imported. Restore it from a copy."
                )
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(content)


def changed_files(before: Digests, now: Digests) -> list[str]:
    """A file that only one side imported is no change by itself: whatever imports it has changed too."""
    return sorted(name for name in before.keys() & now.keys() if before[name] != now[name])
