"""A run's copy as TensorBoard events."""

import shutil
import time

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from ofenet_exp.runs.metrics import Row
from ofenet_exp.tracking.snapshot import Snapshot


def _event(row: Row) -> Event:
    axis = "pretrain/update" if "pretrain/update" in row else "step"
    event = Event(step=int(row[axis]), wall_time=time.time())
    for name, value in row.items():
        if name not in ("step", axis):
            event.summary.value.add(tag=name, simple_value=value)
    return event


class BoardCopy:
    """Starts afresh whenever the record was cut back, so that no curve doubles back on itself."""

    def __init__(self) -> None:
        self._writer: EventFileWriter | None = None
        self._written: list[Row] = []

    def update(self, snapshot: Snapshot) -> None:
        if self._writer is None or snapshot.rows[: len(self._written)] != self._written:
            self.close()
            folder = snapshot.run.path / "tensorboard"
            shutil.rmtree(folder, ignore_errors=True)
            self._writer, self._written = EventFileWriter(str(folder)), []
        for row in snapshot.rows[len(self._written) :]:
            self._writer.add_event(_event(row))
        self._writer.flush()
        self._written = snapshot.rows

    def close(self) -> None:
        if self._writer:
            self._writer.close()
