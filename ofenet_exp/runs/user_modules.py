"""The user's own modules that this process imports, exactly as it read them."""

import hashlib
import os
import re
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import NamedTuple

from ofenet_exp.runs.provenance import PACKAGE

_OURS = tuple(f"{path}/" for path in (PACKAGE, Path(__file__).parents[1], sysconfig.get_path("stdlib")))
_INSTALLED = re.compile(r"/(site|dist)-packages/")
# Where a module of the task's process is kept, if the worker has another of the same name
_OF_THE_TASK = "of-the-task"
# `ofenet reproduce` names a folder here, whose modules win even over an entry that the code adds to the path.
STORED_PROJECT = "OFENET_STORED_PROJECT"


class Source(NamedTuple):
    path: str
    digest: str
    text: bytes | None  # a compiled module is not held in memory

    @classmethod
    def at(cls, path: str) -> "Source | None":
        try:
            content = Path(path).read_bytes()
        except OSError:
            return None
        return cls(path, digest_of(content), content if path.endswith(".py") else None)


# By the file's place under an import root, such as `models/encoder.py`.
imported: dict[str, Source] = {}
# The same for files as the launch found them. An import takes their text from here, and not from the disk.
launched: dict[str, Source] = {}
_stored_roots: list[str] = []


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def is_users(path: str) -> bool:
    return not (path.startswith(_OURS) or _INSTALLED.search(path))


def digests() -> dict[str, str]:
    return {name: source.digest for name, source in sorted(imported.items())}


def add_from_task(sources: Mapping[str, Source]) -> None:
    for name, source in sources.items():
        taken = imported.get(name, source).path != source.path
        imported[f"{_OF_THE_TASK}/{name}" if taken else name] = source


def _add(name: str, source: Source) -> None:
    earlier, imported[name] = imported.get(name), source
    if earlier and earlier.path != source.path:
        add_from_task({name: earlier})


def _file_name(module: str, path: str) -> str:
    packages = module.split(".") if Path(path).name.startswith("__init__.") else module.split(".")[:-1]
    return "/".join([*packages, Path(path).name])


class _Loader(SourceFileLoader):
    """Never from a cached .pyc, which misses an edit of the same length within a second."""

    def get_code(self, fullname: str) -> CodeType:
        pinned = (source.text for source in launched.values() if source.path == self.path)
        if (text := next(pinned, None)) is None:
            text = self.get_data(self.path)
        _add(_file_name(fullname, self.path), Source(self.path, digest_of(text), text))
        return self.source_to_code(text, self.path)


class _Finder:
    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = (finder for finder in sys.meta_path if finder is not cls and hasattr(finder, "find_spec"))
        spec = PathFinder.find_spec(name, _stored_roots) if _stored_roots and path is None else None
        if not (spec and spec.has_location):
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if not (spec and spec.origin):  # it may have been deleted since the launch
            for file in (name.replace(".", "/") + ending for ending in (".py", "/__init__.py")):
                if source := launched.get(file):
                    return spec_from_file_location(name, source.path, loader=_Loader(name, source.path))
        origin = spec.origin if spec and spec.has_location else None
        if not (spec and origin and is_users(origin)):
            return spec
        if type(spec.loader) is SourceFileLoader:
            spec.loader = _Loader(name, origin)
        elif isinstance(spec.loader, ExtensionFileLoader):
            _add(_file_name(name, origin), Source(origin, digest_of(Path(origin).read_bytes()), None))
        return spec


def watch(pinned: Mapping[str, Source] | None = None, for_a_task: bool = False) -> None:
    """From now on. `pinned` is what the run uses, whatever has become of the files."""
    if project := os.environ.get(STORED_PROJECT):
        _stored_roots[:] = [f"{project}/{_OF_THE_TASK}", project] if for_a_task else [project]
    launched.clear()
    launched.update(pinned or {})
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
