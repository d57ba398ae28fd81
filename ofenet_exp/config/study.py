"""An experiment file's `study`: the overrides that its arms share, the arms, and the baseline."""

import copy
from pathlib import Path
from typing import Self

import pydantic
import yaml

from ofenet_exp.basics.errors import UsageError, suggest
from ofenet_exp.config import dotted_keys
from ofenet_exp.config.overrides import Axis
from ofenet_exp.runs.files import write_atomically

_MARK = "# Written by each launch of the experiment. Delete this line to keep your own edits.\n"
_SETTINGS = pydantic.ConfigDict(extra="forbid", coerce_numbers_to_str=True)


class StudyArm(pydantic.BaseModel):
    model_config = _SETTINGS
    name: str | None = None
    overrides: list[str] = []


class Study(pydantic.BaseModel):
    model_config = _SETTINGS
    overrides: list[str] = []
    arms: dict[str, StudyArm] = {}
    baseline: str | None = None

    @classmethod
    def read(cls, settings: dotted_keys.Tree, edits: list[Axis]) -> Self:
        """`edits` are the command line's `study.*` overrides."""
        settings = {"study": copy.deepcopy(settings.get("study") or {})}
        for edit in edits:
            if edit.deletes:
                dotted_keys.delete(settings, edit.key)
            elif len(edit.values) > 1 or not (edit.adds or dotted_keys.has(settings, edit.key)):
                raise UsageError(f"{edit.text}: give one value, for a key that `--cfg job -p study` shows.")
            else:
                dotted_keys.assign(settings, edit.key, edit.values[0])
        try:
            study = cls.model_validate(settings.get("study", {}))
        except pydantic.ValidationError as error:
            raise UsageError(
                *(
                    f"{'.'.join(map(str, ('study', *detail['loc'])))}: {detail['msg']}. A study has "
                    "overrides (a list of KEY=VALUE), arms (each with a name and overrides) and a baseline."
                    for detail in error.errors()
                )
            ) from None
        if study.baseline is not None and study.baseline not in study.arms:
            raise UsageError(
                f"study.baseline={study.baseline}: no such arm.{suggest(study.baseline, study.arms)} "
                f"Choose from {', '.join(study.arms)}, or set it to null."
            )
        return study

    def unname_overridden_arms(self, typed: list[Axis]) -> None:
        """`SAC` would be a false name for an arm that the command line has made DroQ."""
        for arm in self.arms.values():
            defining = {"agent", "extractor", *(text.lstrip("+").partition("=")[0] for text in arm.overrides)}
            own = (*self.overrides, *arm.overrides)
            if any(axis.key in defining and axis.text not in own for axis in typed):
                arm.name = None

    def write_names(self, sweep: Path) -> None:
        """The arms' order, their latest names and the baseline, for reports. Arms left out keep theirs."""
        path = sweep / "arms.yaml"
        if not self.arms or (path.exists() and not path.read_bytes().startswith(_MARK.encode())):
            return
        earlier, baseline = _written_names(path)
        names = {f"study.arm={key}": arm.name for key, arm in self.arms.items()}
        if self.baseline or baseline in names:
            baseline = self.baseline and f"study.arm={self.baseline}"
        content: dict[str, object] = {"baseline": baseline} if baseline else {}
        content["arms"] = names if earlier.keys() <= names.keys() else earlier | names
        sweep.mkdir(parents=True, exist_ok=True)
        text = _MARK + yaml.safe_dump(content, sort_keys=False, allow_unicode=True)
        write_atomically(path, text.encode())


def _written_names(path: Path) -> tuple[dict[str, str | None], str | None]:
    try:
        content = yaml.safe_load(path.read_bytes())
        return dict(content["arms"]), content.get("baseline")
    except (OSError, yaml.YAMLError, TypeError, KeyError, ValueError):  # it is written anew
        return {}, None
