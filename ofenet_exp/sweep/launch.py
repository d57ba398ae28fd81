"""`ofenet launch`: read the flags, then show the config or carry out the sweep."""

import argparse
import os
import sys

from ofenet_exp.sweep.flags import help_text, parse_flags, version_text
from ofenet_exp.sweep.startup import quick_imports


def launch(argv: list[str]) -> int:
    # Each branch imports what it needs: Hydra takes a while, and torch takes seconds.
    flags = parse_flags(argv)
    if flags.help or flags.version:
        print(help_text(flags.source) if flags.help else version_text())
        return 0
    if flags.info or flags.hydra_help or flags.shell_completion or flags.cfg in ("hydra", "all"):
        return _hand_to_hydra(argv, flags)
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # for the user's own environments and classes
    if flags.cfg:
        from ofenet_exp.sweep.expand import show_config

        print(show_config(flags.source, flags.overrides, flags.resolve, flags.package), end="")
        return 0
    with quick_imports():
        from ofenet_exp.sweep.conduct import conduct

    return conduct(flags.source, flags.overrides, flags.multirun)


def _hand_to_hydra(argv: list[str], flags: argparse.Namespace) -> int:
    import hydra

    sys.argv[1:] = argv
    hydra.main(str(flags.source.path), flags.source.name, version_base="1.3")(lambda config: None)()
    return 0
