"""One session of a run in its folder: resume, train, record, checkpoint, and say how it ended."""

import contextlib
import json
import os
import shutil
import socket
import time
from collections.abc import Callable, Iterable
from typing import Any

import threadpoolctl
import torch

from ofenet_exp.backends.choice import FELL_BACK, GRAPHED
from ofenet_exp.backends.cpu import native
from ofenet_exp.basics.errors import Diverged
from ofenet_exp.runs import launch_code, provenance
from ofenet_exp.runs.checkpoints import Checkpoints, ForeignCheckpoint
from ofenet_exp.runs.folder import Run, State
from ofenet_exp.runs.metrics import MetricsLog, read_metrics
from ofenet_exp.runs.stored_code import StoredCode
from ofenet_exp.tracking import mirror
from ofenet_exp.training.assemble import NEVER_LEARNS, choose_device, networks_of, never_learns
from ofenet_exp.training.code_record import CodeRecord
from ofenet_exp.training.policy_file import policy_checksum
from ofenet_exp.training.pretrained_agent import start_from
from ofenet_exp.training.progress import Pace
from ofenet_exp.training.state import trainable_weights
from ofenet_exp.training.trainer import Row, Trainer, crossed

# However slow its steps, a run that is killed loses no more than this.
CHECKPOINT_SECONDS = 600.0
StopReason = Callable[[], str | None]
Log = Callable[[str], None]


class _Stopped(Exception):
    pass


def use_threads(count: int) -> None:
    torch.set_num_threads(count)
    threadpoolctl.threadpool_limits(count, user_api="blas")


def train(run: Run, stop_reason: StopReason, log: Log, device: str | None = None) -> State:
    """Train until the run finishes, diverges, or `stop_reason` gives one. The caller holds the run's lock."""
    with mirror.for_run(run, stop_reason, log), contextlib.ExitStack() as cleanup:
        session = Session(run, stop_reason, log, device)
        try:
            session.open(cleanup)
            finished = session.train()
        except Diverged as quantity:
            return session.end("diverged", f"non-finite {quantity} at step {session.step}")
        return session.end("finished") if finished else session.end("interrupted", stop_reason())


class Session:
    trainer: Trainer
    _metrics: MetricsLog
    _pace: Pace
    _code: CodeRecord

    def __init__(self, run: Run, stop_reason: StopReason, log: Log, device: str | None = None) -> None:
        self._run, self._stop_reason, self._log, self._config = run, stop_reason, log, run.config()
        self._train = self._config["train"]
        self._device = choose_device(device or self._config["device"])
        self._checkpoints = Checkpoints(run, self._note)
        self._latest_return: float | None = None
        self._unsaved = False
        self._noted: set[str] = set()
        # Someone watches a local launcher live; a cluster's shared file system is spared.
        self._report_seconds = 1.0 if run.recorded_status().get("launcher") else 10.0
        self._started = self._saved_at = self._reported_at = time.monotonic()

    @property
    def step(self) -> int:
        return self.trainer.counters.step if hasattr(self, "trainer") else 0

    def _note(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            self._log(f"note: {text}")
            self._run.note(text)

    def open(self, cleanup: contextlib.ExitStack) -> None:
        use_threads(self._config["threads"])
        self._note_what_the_launch_knew()
        stored = self._checkpoints.load()
        if stored and self._run.recorded_status().get("backend") == native.WITHOUT_KERNELS:
            cleanup.enter_context(native.withheld())  # they round differently, and the resume must be exact
        stored_step = stored["trainer"]["counters"]["step"] if stored else 0
        num_envs = self._config["env"]["num_envs"]
        transitions = max(stored_step, -(-self._train["steps"] // num_envs) * num_envs)
        self.trainer = Trainer(self._config, self._device, transitions, self._note, self._between_steps)
        cleanup.callback(self.trainer.close)
        self._pace = Pace(self.trainer.agent.steps_per_cycle / num_envs)
        if not stored and self._run.recorded_status()["step"] > 2 * self._train["checkpoint_every"]:
            self._note("Its checkpoints were missing, so it trained again from the start.")
        if stored and not self.trainer.has_seed_of(stored["trainer"]):  # all that format 1 lets one tell
            raise ForeignCheckpoint(self._run.checkpoints_path, "of another seed")
        vouched = (stored["metrics_length"], stored.get("metrics_checksum")) if stored else (0, None)
        self._metrics = MetricsLog(self._run.metrics_path, *vouched)
        self._run.update(checksums=self._checksums())
        cleanup.callback(self._metrics.close)
        if stored:
            self._resume(stored)
        else:
            self.trainer.load_pretrained_extractor()
            if networks := networks_of(self._config):
                start_from(self.trainer.agent, networks, StoredCode(self._run).pretrained_agent_path)
        self._code = CodeRecord(self._run, self.step, self._config["origin"]["workdir"], self._note)
        self._code.refresh()
        if not stored and (source := self._config["extractor"].get("pretrained")):
            shutil.copyfile(source["path"], StoredCode(self._run).pretrained_path)
        self._record_provenance(continuing=stored is not None)
        self._started = time.monotonic() - (stored["elapsed"] if stored else 0.0)
        self._saved_position = self._position()
        self._saved_at = time.monotonic()
        if self.trainer.backend == native.WITHOUT_KERNELS and (trouble := native.build().trouble):
            self._log(trouble)
        self._log(f"{'continuing from' if stored else 'starting at'} step {self.step} on {self._device}")

    def _note_what_the_launch_knew(self) -> None:
        """A run that is extended may learn after all."""
        notes = self._run.recorded_status().get("notes", [])
        if (kept := [note for note in notes if not note.startswith(NEVER_LEARNS)]) != notes:
            self._run.update(notes=kept)
        for note in filter(None, [*self._config["origin"].get("notes", ()), never_learns(self._config)]):
            self._note(note)

    def _resume(self, stored: dict) -> None:
        self.trainer.load_state_dict(stored["trainer"])
        if self._metrics.length < stored["metrics_length"]:
            self._note(f"metrics.jsonl was cut short; some rows before step {self.step} are lost.")
        returns = [row["eval/return"] for row in read_metrics(self._run.metrics_path) if "eval/return" in row]
        self._latest_return = returns[-1] if returns else None

    def _record_provenance(self, continuing: bool) -> None:
        gpu = torch.cuda.get_device_name(self._device) if self._device.type == "cuda" else None
        now: dict[str, Any] = {
            "commit": provenance.commit(),
            "versions": provenance.versions(),
            "hardware": {"cpu": provenance.processor(), "gpu": gpu},
            "backend": self.trainer.backend,
        }
        before = self._run.recorded_status()
        if (before.get("backend"), now["backend"]) == (FELL_BACK, GRAPHED):
            del before["backend"]  # it tries again, and a note already says that it ran eagerly
        for key, value in now.items():
            if continuing and before.get(key, value) != value:
                change = f"{json.dumps(before[key])} to {json.dumps(value)}"
                self._note(f"Continued at step {self.step} with different {key}: from {change}.")
        self._run.mark("running", host=socket.gethostname(), pid=os.getpid(), **now | self._progress())

    def train(self) -> bool:
        """Whether the run reached its end."""
        try:
            while self.trainer.phase != "done":
                self.advance()
            # Saved before the closing evaluation, so that an extended run equals one that was never cut.
            self.checkpoint()
            if self.trainer.counters.evaluated_at != self.step:
                self._write(self.trainer.evaluate())
            else:  # a launch that mends a run comes straight here
                self.trainer.current_policy().save(self._run.policy_path, self.step)
        except _Stopped:
            self.checkpoint()
            return False
        return True

    def advance(self) -> None:
        self._between_steps()
        phase, began = self.trainer.phase, time.monotonic()
        rows = self.trainer.advance()
        now = time.monotonic()
        self._unsaved = True
        self._pace.record(phase, now - began)
        self._write(rows)
        due = crossed(self._train["checkpoint_every"], self._saved_position, self._position())
        if (due and self.trainer.phase != "evaluating") or now - self._saved_at > CHECKPOINT_SECONDS:
            self.checkpoint()

    def _position(self) -> int:
        """Pretraining updates count as steps for the checkpoint interval, but do not shift its grid."""
        every = self._train["checkpoint_every"]
        return self.step + self.trainer.counters.pretrain_updates // every * every

    def _between_steps(self) -> None:
        if self._stop_reason():
            raise _Stopped
        if time.monotonic() - self._reported_at > self._report_seconds:
            self._reported_at = time.monotonic()
            self._code.refresh()
            self._run.update(**self._progress())

    def _progress(self) -> dict[str, Any]:
        phase = self.trainer.phase
        seconds = self._pace.seconds("warm-up" if phase == "warm-up" else "training")
        return {
            "step": self.step,
            "backend": self.trainer.backend,
            "parts": self.trainer.parts,
            "phase": "evaluating" if phase == "done" else phase,
            "return": self._latest_return,
            "steps_per_s": self.trainer.num_envs / seconds if seconds else None,
            "seconds_left": self._pace.seconds_left(self.trainer, self._train),
        }

    def _write(self, rows: Iterable[Row]) -> None:
        for row in rows:
            elapsed = round(time.monotonic() - self._started, 3)
            self._metrics.write(self.step, {**row, "time/elapsed": elapsed})
            if "eval/return" in row:
                self._latest_return = row["eval/return"]
                self.trainer.evaluated_policy.save(self._run.policy_path, self.step)
                self._log(f"step {self.step}: return {self._latest_return:.1f}")

    def checkpoint(self) -> None:
        if not self._unsaved:
            return
        self.trainer.check_weights()
        self._metrics.sync()
        self._checkpoints.save(
            {
                "trainer": self.trainer.state_dict(),
                "metrics_length": self._metrics.length,
                "metrics_checksum": self._metrics.checksum,
                "elapsed": time.monotonic() - self._started,
            }
        )
        agent = self.trainer.agent
        weights = {"total": trainable_weights(agent), "extractor": trainable_weights(agent.extractor)}
        self._run.update(checksums=self._checksums(), weights=weights)
        self._unsaved, self._saved_position, self._saved_at = False, self._position(), time.monotonic()

    def _checksums(self) -> dict[str, Any]:
        return {"metrics": [self._metrics.length, self._metrics.checksum]}

    def end(self, state: State, reason: str | None = None) -> State:
        progress = self._progress() if hasattr(self, "trainer") else {}
        if hasattr(self, "_code"):
            self._code.refresh()
            self._metrics.sync()
            policy = (
                {"policy": policy_checksum(self._run.policy_path.read_bytes())} if state == "finished" else {}
            )
            progress["checksums"] = self._checksums() | policy
        self._run.mark(state, reason, **{**progress, "phase": None, "seconds_left": None})
        if state != "interrupted":
            launch_code.write(StoredCode(self._run).folder, {})
        self._log(f"{state} at step {self.step}" + (f": {reason}" if reason else ""))
        return state
