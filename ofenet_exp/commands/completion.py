"""Tab completion. Hydra's own knows neither a subcommand nor `launch.py`, and is slow."""

import contextlib
import itertools
import os
import shlex
import sys
from collections.abc import Iterator

import yaml

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.commands.launch_flags import parse_flags
from ofenet_exp.config.source import CONFIG_PATH, ConfigSource

SHELLS = ("bash", "zsh")
# bash splits a word at `=`, and then replaces only what follows it.
_INSTALL = """\
_ofenet_complete() {{
    local line=${{COMP_LINE:0:COMP_POINT}} IFS=$'\\n'
    COMPREPLY=()
    [[ $line =~ ^[^\\ ]*ofenet\\ +launch\\  || $line == *launch.py\\ * ]] || return 0
    COMPREPLY=($(COMP_LINE=$line {command} launch -sc query=bash 2>/dev/null))
    [[ $COMP_WORDBREAKS != *=* || ${{line##* }} != *=* ]] || COMPREPLY=("${{COMPREPLY[@]#*=}}")
}}
complete -o nospace -o default -F _ofenet_complete {programs}"""


def complete(request: str) -> str:
    """For Hydra's `install=SHELL`, `uninstall=SHELL` and `query=SHELL`."""
    action, _, shell = request.partition("=")
    programs = "python python3" if sys.argv[0].endswith("launch.py") else "ofenet"
    if action == "query":
        return "\n".join(candidates(os.environ.get("COMP_LINE", "")))
    if action == "uninstall":
        return f"complete -r {programs}\nunset -f _ofenet_complete"
    command = shlex.join([sys.executable, "-P", "-m", "ofenet_exp.cli"])
    return "autoload -Uz bashcompinit && bashcompinit\n" * (shell == "zsh") + _INSTALL.format(
        command=command, programs=programs
    )


def candidates(line: str) -> list[str]:
    *before, word = line.split(" ")
    folders = [
        text for pair in itertools.pairwise(before) if pair[0] in ("-cd", "--config-dir") for text in pair
    ]
    source = parse_flags([]).source
    with contextlib.suppress(UsageError):
        source = parse_flags(folders).source
    key, typed_equals, values = word.partition("=")
    if typed_equals:
        head = f"{key}={values[: values.rfind(',') + 1]}"
        options = [head + choice for choice in source.choices().get(key.lstrip("+"), ())]
    else:
        options = sorted({f"{name}=" for name in (*source.choices(), *_keys(source))})
        options = list(dict.fromkeys(o[: o.find(".", len(word)) + 1] or o for o in options))
    return [option for option in options if option.startswith(word)]


def _keys(source: ConfigSource) -> Iterator[str]:
    """Those of every choice, since a sweep may hold several."""
    primary = [("", folder / f"{source.name}.yaml") for folder in (source.path, CONFIG_PATH)]
    groups = [group for group in source.choices() if group != "experiment"]
    chosen = [
        (f"{g}.", file) for folder in source.folders for g in groups for file in folder.glob(f"{g}/**/*.yaml")
    ]
    for prefix, file in (*primary, *chosen):
        with contextlib.suppress(OSError, yaml.YAMLError, AttributeError):  # choosing it says what is wrong
            for key, value in yaml.safe_load(file.read_bytes()).items():
                inner = [f".{name}" for name in value] if isinstance(value, dict) and not prefix else [""]
                yield from (f"{prefix}{key}{name}" for name in inner if key not in ("defaults", "_preset_"))
