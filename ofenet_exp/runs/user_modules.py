"""The user's own modules that this process imports, exactly as it read them."""

import hashlib
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import NamedTuple

from ofenet_exp.runs.provenance import PACKAGE

_NOT_THE_USERS = tuple(
    f"{path}/" for path in (PACKAGE, Path(__file__).parents[1], sysconfig.get_path("stdlib"))
)


class Source(NamedTuple):
    path: str
    digest: str
    text: bytes | None  # a compiled module is not held in memory


# By the file's place under an import root, such as `models/encoder.py`.
imported: dict[str, Source] = {}
_pinned: dict[str, bytes] = {}


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def digests() -> dict[str, str]:
    return {name: source.digest for name, source in sorted(imported.items())}


def _file_name(module: str, path: str) -> str:
    packages = module.split(".") if Path(path).name.startswith("__init__.") else module.split(".")[:-1]
    return "/".join([*packages, Path(path).name])


class _Loader(SourceFileLoader):
    """Never from a cached .pyc, which misses an edit of the same length within a second."""

    def get_code(self, fullname: str) -> CodeType:
        text = _pinned[self.path] if self.path in _pinned else self.get_data(self.path)
        imported[_file_name(fullname, self.path)] = Source(self.path, digest_of(text), text)
        return self.source_to_code(text, self.path)


class _Finder:
    @classmethod
    def find_spec(
        cls, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        others = (finder for finder in sys.meta_path if finder is not cls and hasattr(finder, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        origin = spec.origin if spec and spec.has_location else None
        if not (spec and origin) or origin.startswith(_NOT_THE_USERS) or "-packages/" in origin:
            return spec
        if type(spec.loader) is SourceFileLoader:
            spec.loader = _Loader(name, origin)
        elif isinstance(spec.loader, ExtensionFileLoader):
            imported[_file_name(name, origin)] = Source(origin, digest_of(Path(origin).read_bytes()), None)
        return spec


def watch(pinned: Mapping[str, Source] | None = None) -> None:
    """From now on. `pinned` are the sources that the run already uses, whatever has become of their files."""
    _pinned.update(
        {source.path: source.text for source in (pinned or {}).values() if source.text is not None}
    )
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
