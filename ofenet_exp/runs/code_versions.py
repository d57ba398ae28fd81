"""Whether two versions of the user's code are the same, apart from comments, docstrings and layout."""

import ast
import contextlib
import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ofenet_exp.runs.edits import Edits
from ofenet_exp.runs.folder import Config, Run, Status
from ofenet_exp.runs.stored_code import StoredCode
from ofenet_exp.runs.user_modules import Source, digest_of

# By file, its digest or its fingerprint; and under `agent._target_` and the like, the path of a user's class.
Version = dict[str, str]
CLASS_GROUPS = ("agent", "extractor", "optim")
_SHOWN = 3
_fingerprints: dict[str, str] = {}  # by digest


class _WithoutText(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> Any:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_Pass(self, node: ast.Pass) -> None:
        return None  # a docstring may take its place


def syntax_of(text: bytes) -> ast.Module | None:
    with contextlib.suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return ast.parse(text)
    return None


def fingerprint_of(text: bytes) -> str:
    tree = syntax_of(text)
    return digest_of(ast.unparse(_WithoutText().visit(tree)).encode() if tree else text)


def own_classes(config: Config) -> Version:
    paths = {
        f"{group}._target_": str(config.get(group, {}).get("_target_", "torch.")) for group in CLASS_GROUPS
    }
    return {key: path for key, path in paths.items() if not path.startswith(("ofenet_exp.", "torch."))}


@dataclass
class Code:
    versions: list[Version]  # the one that ran, and then those that are declared to do the same
    read: Callable[[str, str], bytes | None]  # a file's text, from its name and its digest

    @classmethod
    def of_run(cls, run: Run, status: Status, config: Config) -> "Code":
        """A run that has not begun has none."""
        files = status.get("code", {})
        version = files | own_classes(config) if files or status["step"] else {}
        return cls([version], StoredCode(run).text_of).as_declared(run.path.parent)

    def as_declared(self, arm: Path) -> "Code":
        if self.versions[0] and (declared := Edits.read(arm).same_code):
            own = self.fingerprints().items()
            self.versions += [now for was, now in declared if own == was.items()]
            self.versions += [was for was, now in declared if own <= now.items()]
        return self

    @classmethod
    def of_sources(cls, sources: Mapping[str, Source | None], config: Config) -> "Code":
        """A file that is gone is no change by itself: whatever imported it has changed too."""
        found = {name: source for name, source in sources.items() if source}
        version = {name: source.digest for name, source in found.items()} | own_classes(config)
        return cls([version], lambda name, _: found[name].text if name in found else None)

    @property
    def files(self) -> list[str]:
        return sorted({name for version in self.versions for name in version if "._target_" not in name})

    def _fingerprint(self, name: str, digest: str) -> str:
        if digest not in _fingerprints and (text := self.read(name, digest)) is not None:
            _fingerprints[digest] = fingerprint_of(text)
        return _fingerprints.get(digest, digest)

    def fingerprints(self) -> Version:
        return {name: self._fingerprint(name, digest) for name, digest in self.versions[0].items()}

    def differences(self, other: "Code", ignored: Collection[str] = ()) -> list[str]:
        """The files that both have, in other forms."""

        def between(own: Version, theirs: Version) -> list[str]:
            shared = (name for name in sorted(own.keys() & theirs.keys()) if name not in ignored)
            return [
                name
                for name in shared
                if own[name] != theirs[name]
                and self._fingerprint(name, own[name]) != other._fingerprint(name, theirs[name])
            ]

        return min((between(own, theirs) for own in self.versions for theirs in other.versions), key=len)


def edited_since(run: Run, status: Status, config: Config) -> list[str]:
    """The run's files that are no longer what it trained with, looked for where it found them."""
    code, paths, project = Code.of_run(run, status, config), status.get("code_paths", {}), config["origin"]
    now = {name: Source.at(paths.get(name, os.path.join(project["workdir"], name))) for name in code.files}
    return code.differences(Code.of_sources(now, {}))


def differences(code_by_run: Mapping[str, Code]) -> Iterator[str]:
    """A sentence for each file of which these runs, given by their names, have several versions."""
    users: dict[str, list[str]] = defaultdict(list)
    codes: dict[str, Code] = {}
    for run, code in code_by_run.items():
        users[key := repr(code.versions)].append(run)
        codes.setdefault(key, code)
    for name in sorted({name for code in codes.values() for name in code.files}):
        groups: list[list[str]] = []
        for key in (key for key, code in codes.items() if name in code.versions[0]):
            same = (g for g in groups if name not in codes[g[0]].differences(codes[key]))
            if (group := next(same, None)) is None:
                groups.append(group := [])
            group.append(key)
        if len(groups) > 1:
            runs = "; another for ".join(
                _some(run for key in group for run in users[key]) for group in groups
            )
            yield f"{name} differs between runs, whose results may not be comparable: one version for {runs}."


def _some(names: Iterable[str]) -> str:
    listed = list(names)
    return ", ".join(listed[:_SHOWN]) + f" and {len(listed) - _SHOWN} more" * (len(listed) > _SHOWN)
