"""Reading back what the wandb client wrote offline."""

import json
import struct
from dataclasses import dataclass

from wandb.proto.wandb_internal_pb2 import Record

FILE_HEADER, BLOCK = 7, 32 * 1024
CHUNK_HEADER = struct.Struct("<IHB")  # checksum, length, kind
WHOLE, LAST = 1, 4


def records(path):
    """The file is a LevelDB log: a record is one chunk or several, and no chunk crosses a block."""
    data, position, pending = path.read_bytes(), FILE_HEADER, b""
    while position + CHUNK_HEADER.size <= len(data):
        if (room := BLOCK - position % BLOCK) < CHUNK_HEADER.size:
            position += room
            continue
        _, length, kind = CHUNK_HEADER.unpack_from(data, position)
        position += CHUNK_HEADER.size + length
        pending += data[position - length : position]
        if kind in (WHOLE, LAST):
            yield Record.FromString(pending)
            pending = b""


def values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


@dataclass
class OfflineRun:
    info: object
    config: dict
    history: list
    summary: dict
    axes: dict
    exit_code: int
    preempted: bool


def offline_run(run):
    (path,) = run.path.glob("wandb/offline-run-*/*.wandb")
    everything = list(records(path))

    def of(kind):
        return [getattr(record, kind) for record in everything if record.WhichOneof("record_type") == kind]

    return OfflineRun(
        info=of("run")[-1],
        config=values(of("run")[0].config.update),
        history=[values(row.item) for row in of("history")],
        summary={key: value for change in of("summary") for key, value in values(change.update).items()},
        axes={metric.name or metric.glob_name: metric.step_metric for metric in of("metric")},
        exit_code=of("exit")[0].exit_code,
        preempted=bool(of("preempting")),
    )
