"""The launch command's flags, which are Hydra's, and its help."""

import argparse
from importlib import metadata
from pathlib import Path

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.config.source import CONFIG_PATH, ConfigSource

_EXAMPLES = """\
examples:
  %(prog)s -m extractor=ofenet,dummy seed=0,1,2
  %(prog)s -m env=halfcheetah_bullet agent=sac,redq 'seed=range(5)' dry_run=true
  %(prog)s env=gym env.id=my_module:MyTask-v0 train.steps=1e5
  %(prog)s agent=droq --cfg job

The same command again skips finished runs and continues the others.
Exit status: 0 all finished or submitted, 1 some did not, 2 bad settings, 130 Ctrl-C."""


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ofenet launch",
        description="Start or continue a run or a sweep. `python launch.py` is the same command.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=False,
    )
    add = parser.add_argument
    add("overrides", nargs="*", metavar="KEY=VALUE", help="Hydra overrides: a group's choice, or a setting")
    add("-h", "--help", action="store_true", help="show this help")
    add("-m", "--multirun", action="store_true", help="sweep over a,b and range() and glob()")
    add("-r", "--run", action="store_true", help="one run (the default)")
    add("-c", "--cfg", choices=["job", "hydra", "all"], help="show the config, and start nothing")
    add("--resolve", action="store_true", help="with --cfg: resolve the interpolations")
    add("-p", "--package", help="with --cfg: show only this part")
    add("-cd", "--config-dir", help="a folder with more choices for the groups, beside ./conf")
    add("-cp", "--config-path", help="the folder of the primary config")
    add("-cn", "--config-name", default="config", help="the name of the primary config")
    add("-i", "--info", nargs="?", const="all", help="Hydra's account of how it composes")
    add(
        "-sc",
        "--shell-completion",
        action="store_true",
        help="with install=bash or install=zsh: tab completion",
    )
    add("--hydra-help", action="store_true", help="Hydra's own help")
    add("--version", action="store_true", help="show the version")
    return parser


def parse_flags(argv: list[str]) -> argparse.Namespace:
    flags = _parser().parse_intermixed_args(argv)
    for flag, folder in (("--config-dir", flags.config_dir), ("--config-path", flags.config_path)):
        if folder and not Path(folder).is_dir():
            raise UsageError(
                f"{flag} {folder}: there is no such folder. Give the one that holds your YAML files."
            )
    flags.source = ConfigSource(
        Path(flags.config_path).resolve() if flags.config_path else CONFIG_PATH,
        flags.config_name,
        Path(flags.config_dir).resolve() if flags.config_dir else None,
        Path("conf").resolve() if Path("conf").is_dir() else None,
    )
    return flags


def help_text(source: ConfigSource) -> str:
    groups = "\n".join(f"  {group}: {', '.join(names)}" for group, names in source.choices().items())
    parser = _parser()
    parser.epilog = f"groups (GROUP=CHOICE):\n{groups.replace('%', '%%')}\n\n{_EXAMPLES}"
    return parser.format_help()


def version_text() -> str:
    return f"ofenet-exp {metadata.version('ofenet-exp')}, Hydra {metadata.version('hydra-core')}"
