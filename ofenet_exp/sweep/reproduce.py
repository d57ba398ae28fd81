"""Training a run again from its folder alone."""

import copy
import itertools
import os
import shutil
import time
import uuid
from pathlib import Path
from typing import NamedTuple

from ofenet_exp.backends.cpu import native
from ofenet_exp.basics.errors import UsageError
from ofenet_exp.launchers import worker
from ofenet_exp.launchers.supervision import WorkerProcess, catching
from ofenet_exp.runs import provenance, user_modules
from ofenet_exp.runs.folder import ACTIVE, Config, Run, Status
from ofenet_exp.runs.identity import arm_folder_name, show
from ofenet_exp.runs.metrics import Row, read_metrics
from ofenet_exp.runs.stored_code import StoredCode, changed_files


class Stage(NamedTuple):
    """A span of the run that one version of the user's code trained."""

    project: Path
    files: dict[str, str]
    until_step: int


class Reproduction:
    def __init__(self, original: Run, out: Path) -> None:
        """Checks everything and unpacks the stored code, but runs none of it."""
        if not original.exists():
            raise UsageError(f"{original.path} is not a run. Give the folder of one seed, such as .../seed0.")
        self.original, self._status, self._code = (
            original,
            original.status(thorough=True),
            StoredCode(original),
        )
        if self._status["state"] == "damaged":
            raise UsageError(f"{original.path} is damaged: {self._status['reason']}.")
        if self._status["state"] in ACTIVE or not self._status["step"]:
            raise UsageError(
                f"{original.path} is {self._status['state']} at step {self._status['step']}. "
                "Give a run that has trained, and has stopped."
            )
        if self._status["state"] != "diverged" and not self._original_rows():
            raise UsageError(
                f"{original.path} had logged nothing when it stopped, at step {self._status['step']}, so "
                "there are no metrics to compare. Launch it again to continue it."
            )
        self._config, out = original.config(), Path(os.path.abspath(out))
        self.copy = Run(out / arm_folder_name(self._config) / f"seed{self._config['seed']}")
        if self.copy.path.exists():
            raise UsageError(f"--out {out}: {self.copy.path} exists already. Give another folder.")
        self.versions, self._uid = self._code.versions(), uuid.uuid4().hex[:16]
        files = [version["files"] for version in self.versions] or [{}]
        ends = [*(version["from_step"] for version in self.versions[1:]), self._last_step()]
        self.stages = [
            Stage(self.copy.path / "project" / str(number), *pair)
            for number, pair in enumerate(zip(files, ends, strict=True))
        ]
        try:
            for stage in self.stages:
                self._code.restore(stage.files, stage.project)
        except UsageError:
            shutil.rmtree(self.copy.path, ignore_errors=True)
            raise

    def _original_rows(self) -> list[Row]:
        """A run that was killed may have logged beyond its recorded step, where the copy ends."""
        rows = _untimed(self.original)
        return [row for row in rows if row["step"] <= self._status["step"]] if self._stopped else rows

    @property
    def _stopped(self) -> bool:
        return self._status["state"] == "interrupted"

    def _last_step(self) -> int:
        """A run that diverged or failed is asked for all its steps, so that it meets the same end."""
        step = self._status["step"]
        return step if self._stopped else max(step, self._config["train"]["steps"])

    def _settings(self, stage: Stage) -> Config:
        config = copy.deepcopy(self._config)
        config["train"]["steps"], config["wandb"]["mode"] = stage.until_step, "disabled"
        config["root"], config["name"] = str(self.copy.sweep.parent), self.copy.sweep.name
        config["origin"]["uid"] = self._uid
        config["origin"]["workdir"] = str(stage.project) if self.versions else os.getcwd()
        if self._code.pretrained_path.is_file():
            config["extractor"]["pretrained"]["path"] = str(self._code.pretrained_path)
        if self._code.pretrained_agent_path.is_file():
            config["agent"]["pretrained"]["path"] = str(self._code.pretrained_agent_path)
        return config

    def train(self) -> Status:
        """The status of the copy, after the last stage or the first that did not finish."""
        on_gpu = (self._status.get("hardware") or {}).get("gpu")
        described = {key: self._status[key] for key in ("env", "label", "task") if key in self._status}
        for stage in self.stages:
            if not (lock := self.copy.lock()):
                raise UsageError(f"{self.copy.path} is in use. Give another folder with --out.")
            self.copy.freeze(self._settings(stage))
            self.copy.mark("queued", **described, steps=stage.until_step, uid=self._uid)
            # First on the path, so that no installed copy of the user's project takes its place.
            rest = provenance.import_path().get("PYTHONPATH", os.environ.get("PYTHONPATH"))
            variables = {"PYTHONPATH": os.pathsep.join(filter(None, [str(stage.project), rest]))}
            variables[user_modules.STORED_PROJECT] = str(stage.project)
            if self._status.get("backend") == native.WITHOUT_KERNELS:
                variables["OFENET_NO_KERNELS"] = "1"
            with catching(worker.STOP_SIGNALS) as signals:
                options = ("--device", "auto" if on_gpu else "cpu")
                job = WorkerProcess(
                    self.copy, lock, self._config["threads"], None, *options, variables=variables
                )
                while not job.has_ended():
                    if signals:
                        job.kill()
                    time.sleep(0.1)
            if (status := job.conclude(was_stopped=bool(signals)))["state"] != "finished":
                break
        return status

    def first_difference(self) -> str | None:
        """None if the metrics are the same to the last bit, apart from the time."""
        then, now, end = self._original_rows(), _untimed(self.copy), self._status["step"]
        if self._stopped:  # the copy completes that step, and evaluates
            now = now[: max(len(then), sum(row["step"] < end for row in now))]
        nothing: Row = {}
        for old, new in itertools.zip_longest(then, now, fillvalue=nothing):
            for name in (name for name in old | new if old.get(name) != new.get(name)):
                if name.startswith("features/") and name not in old:  # format 1 has none
                    continue
                was, became = old.get(name, "absent"), new.get(name, "absent")
                return f"at step {(old or new)['step']}, {name} was {was} and is now {became}"
        if self._status["state"] == "diverged" and (reached := self.copy.recorded_status()["step"]) != end:
            return f"it diverged at step {end}, and now ends at step {reached}"
        return None

    def changed_circumstances(self) -> list[str]:
        now = self.copy.recorded_status()
        changes = [
            f"{key}: {show(self._status[key])} then, {show(now[key])} now"
            for key in ("commit", "hardware", "backend")
            if key in now and self._status.get(key, now[key]) != now[key]
        ]
        changes += [
            f"{name}: another file ran" for name in changed_files(self.stages[-1].files, now.get("code", {}))
        ]
        then = self.versions[-1].get("installed", {}) if self.versions else self._status.get("versions", {})
        today = {**provenance.installed(), **provenance.versions()}
        return changes + [
            f"{name}: {old} then, {today[name]} now"
            for name, old in then.items()
            if today.get(name, old) != old
        ]


def _untimed(run: Run) -> list[Row]:
    return [
        {k: v for k, v in row.items() if not k.startswith("time/")} for row in read_metrics(run.metrics_path)
    ]
