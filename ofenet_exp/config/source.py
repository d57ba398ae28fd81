"""Where the YAML files are."""

from dataclasses import dataclass
from pathlib import Path

from ofenet_exp.runs.provenance import CHECKOUT, PACKAGE

CONFIG_PATH = CHECKOUT / "conf" if CHECKOUT else PACKAGE / "conf"


@dataclass(frozen=True)
class ConfigSource:
    path: Path = CONFIG_PATH
    name: str = "config"
    extra: Path | None = None  # from --config-dir
    nearby: Path | None = None  # the launch folder's own conf/

    @property
    def folders(self) -> list[Path]:
        """The first that has a file wins.

        A folder that the user named comes before ours, so that a choice of a later release cannot displace
        theirs. One that was only found comes last, since it may be another program's.
        """
        extra = None if self.extra == self.path else self.extra
        return list(dict.fromkeys(filter(None, (extra, self.path, CONFIG_PATH, self.nearby))))

    def choices(self) -> dict[str, list[str]]:
        files = sorted(
            {(file.parent.name, file.stem) for folder in self.folders for file in folder.glob("*/*.yaml")}
        )
        return {group: [name for other, name in files if other == group] for group, _ in files}

    def passed_over(self, chosen: set[tuple[str, str]]) -> list[str]:
        """Notes of the launch folder's files that have the name of a built-in choice."""
        notes = []
        for name in sorted(f"{group}/{choice}.yaml" for group, choice in chosen):
            holders = [folder for folder in self.folders if (folder / name).is_file()]
            if self.nearby in holders[1:] and holders[0] == CONFIG_PATH:
                notes.append(
                    f"conf/{name} is not used, since a built-in file has its name. Add --config-dir conf."
                )
        return notes
