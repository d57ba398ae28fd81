"""The user's code as a launch finds it. Its runs train on that, whatever is edited while they wait."""

import ast
import functools
import importlib.util
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.runs import user_modules
from ofenet_exp.runs.code_versions import syntax_of
from ofenet_exp.runs.files import FORMAT, check_format, write_atomically
from ofenet_exp.runs.user_modules import Source

FILE = "launched.json"
_MODULE_NAME = re.compile(r"\.*[A-Za-z_][\w.]*")


def _roots() -> list[str]:
    """The user's folders on the import path, and those of editable installs that are in use."""
    in_use = (source.path.removesuffix(name) for name, source in user_modules.imported.items())
    folders = dict.fromkeys(map(os.path.abspath, [*sys.path, *in_use]))
    return [folder for folder in folders if user_modules.is_users(f"{folder}/")]


def present(name: str, last_seen: str | None = None) -> Source | None:
    """The file that importing would run, as it was when this launch first looked."""
    if source := user_modules.imported.get(name) or user_modules.launched.get(name):
        return source
    for path in (*(os.path.join(root, name) for root in _roots()), last_seen):
        if path and user_modules.is_users(path) and (source := Source.at(path)):
            user_modules.launched[name] = source
            return source
    return None


def came_or_went(imported: Iterable[str], at_hand: Iterable[str]) -> list[str]:
    """What a run's files import, and is there only now or was only then. An import may be optional."""
    found = reachable(imported := set(imported))
    texts = ((name, source.text) for name, source in found.items() if source.text is not None)
    wanted = {
        file for name, text in texts for module in _mentioned(name, text)[0] for file in files_of(module)
    }
    return sorted(found.keys() - imported - set(at_hand) | wanted & imported - found.keys())


@functools.cache
def _mentioned(name: str, text: bytes) -> tuple[list[str], list[str]]:
    """The modules that a file's import statements name, and its texts that could name one."""
    package, modules, texts = ".".join(Path(name).parent.parts), [], []
    for node in ast.walk(syntax_of(text) or ast.Pass()):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.level <= len(Path(name).parent.parts):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            modules += [f"{module}.{alias.name}" for alias in node.names]
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            texts.append(package + node.value if node.value.startswith(".") else node.value)
    return modules, texts


def files_of(module: str) -> Iterator[str]:
    """Those that importing it might run."""
    parts = [part for part in module.split(".") if part]
    for end in range(1, len(parts) + 1):
        yield from ("/".join(parts[:end]) + ending for ending in (".py", "/__init__.py"))


def _files_named_by(text: str) -> Iterator[str]:
    """A text may be all or the start of what is given to `import_module`."""
    if len(text) < 200 and _MODULE_NAME.fullmatch(module := text.partition(":")[0]):
        yield from files_of(module)
        folder = module.strip(".").replace(".", "/")
        for root in _roots():
            yield from (f"{folder}/{path.name}" for path in Path(root, folder).glob("*.py"))


def reachable(names: Iterable[str], texts: Iterable[str] | None = None) -> dict[str, Source]:
    """These files and all that they import, even in functions. With `texts`, also what a text may name."""
    found: dict[str, Source | None] = {}
    waiting, seen = [*names], set[str]()

    def follow(mentions: Iterable[str]) -> None:
        waiting.extend(name for text in set(mentions) - seen for name in _files_named_by(text))
        seen.update(mentions)

    follow(list(texts or ()))
    while waiting:
        if (name := waiting.pop()) in found:
            continue
        if (source := found.setdefault(name, present(name))) and source.text is not None:
            modules, own_texts = _mentioned(name, source.text)
            waiting += [file for module in modules for file in files_of(module)]
            follow(own_texts if texts is not None else [])
    return {name: source for name, source in sorted(found.items()) if source}


def write(folder: Path, sources: Mapping[str, Source]) -> None:
    if not sources:
        return (folder / FILE).unlink(missing_ok=True)
    files = {
        name: [path, digest, None if text is None else text.decode("latin-1")]
        for name, (path, digest, text) in sources.items()
    }
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / FILE, json.dumps({"format": FORMAT, "files": files}).encode())


def read(folder: Path) -> dict[str, Source]:
    try:
        content = json.loads((path := folder / FILE).read_bytes())
        check_format(content["format"], path)
        return {
            name: Source(place, digest, None if text is None else text.encode("latin-1"))
            for name, (place, digest, text) in content["files"].items()
        }
    except FileNotFoundError:
        return {}
    except UsageError:
        raise
    except (ValueError, TypeError, KeyError):
        raise UsageError(f"{path} is damaged. Launching again rewrites it.") from None
