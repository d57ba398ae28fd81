"""Where the YAML files are."""

from dataclasses import dataclass
from pathlib import Path

from ofenet_exp.runs.provenance import CHECKOUT, PACKAGE

CONFIG_PATH = CHECKOUT / "conf" if CHECKOUT else PACKAGE / "conf"


@dataclass(frozen=True)
class ConfigSource:
    path: Path = CONFIG_PATH
    name: str = "config"
    extra: Path | None = None

    @property
    def folders(self) -> list[Path]:
        """The built-in groups stay available beside a user's own primary config."""
        return list(dict.fromkeys(folder for folder in (self.path, CONFIG_PATH, self.extra) if folder))
