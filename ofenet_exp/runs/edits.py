"""`<arm>/edits.json`: the edits that the user has declared harmless to an arm's stored runs."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.runs.files import FORMAT, check_format, write_atomically

_FILE = "edits.json"


@dataclass
class Edits:
    # By group, the values that stand for settings which a class has gained
    added: dict[str, dict[str, Any]] = field(default_factory=dict)
    # Pairs of versions that do the same, each as fingerprints by file
    same_code: list[list[dict[str, str]]] = field(default_factory=list)

    @classmethod
    def read(cls, arm: Path) -> "Edits":
        try:
            content = json.loads((path := arm / _FILE).read_bytes())
            check_format(content["format"], path)
            added = {group: dict(values) for group, values in content["added"].items()}
            return cls(added, [[dict(was), dict(now)] for was, now in content["same_code"]])
        except (FileNotFoundError, NotADirectoryError):
            return cls()
        except UsageError:
            raise
        except (ValueError, TypeError, KeyError, AttributeError):
            raise UsageError(
                f"{path} is damaged. Restore it, or delete it and launch with edits=harmless again."
            ) from None

    def update(self, other: "Edits") -> None:
        for group, values in other.added.items():
            self.added[group] = values | self.added.get(group, {})
        self.same_code += [pair for pair in other.same_code if pair not in self.same_code]

    def add_to(self, arm: Path) -> None:
        (edits := Edits.read(arm)).update(self)
        edits._write(arm)

    @classmethod
    def withdraw(cls, arm: Path) -> None:
        """The word on the code was about runs that are all being trained again."""
        if (edits := cls.read(arm)).same_code:
            cls(edits.added)._write(arm)

    def _write(self, arm: Path) -> None:
        write_atomically(arm / _FILE, json.dumps({"format": FORMAT, **asdict(self)}, indent=1).encode())
