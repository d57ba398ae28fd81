"""The files that are no tables: NumPy's arrays, JSON, JSON Lines and TensorBoard's event files."""

import io
import json
import zipfile
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ofenet_exp.basics.errors import UsageError
from ofenet_exp.report.importing.export import METRIC, VALUE, Export
from ofenet_exp.report.inputs.sheets import read_bytes, read_text

CHART_COLUMNS = ["wall time", "step", VALUE]
_NOT_AN_ARRAY = (KeyError, ValueError, TypeError, EOFError, IndexError, MemoryError, zipfile.BadZipFile)
_EARLIEST_WALL_TIME = 1e9
_RECORD_FRAME = 16  # bytes around each event: its length, and two checksums


def read_evaluations(path: Path) -> Export:
    """Stable-Baselines3's `EvalCallback`: a row of episodes for each evaluation."""
    content = io.BytesIO(read_bytes(path))
    try:
        with np.load(content, allow_pickle=False) as arrays:
            table = {"timesteps": (steps := arrays["timesteps"])}
            for name in ("results", *(name for name in ("successes", "ep_lengths") if name in arrays)):
                table[name] = arrays[name].astype(float).reshape(len(steps), -1).mean(axis=1)
    except _NOT_AN_ARRAY as error:
        raise UsageError(
            f"{path} is damaged, or is not an evaluations.npz of Stable-Baselines3, with numbers under "
            "timesteps and results. Copy it again, or save its numbers as CSV."
        ) from error
    records = _spread_out({name: column.tolist() for name, column in table.items()})
    return Export.of_records(path, enumerate(records, 1), columns={"step": "timesteps", "return": "results"})


def read_array(path: Path) -> Export:
    """One return for each evaluation, as TD3's code saves them. Of two axes, the user says which is which."""
    content = io.BytesIO(read_bytes(path))
    try:
        array = np.load(content, allow_pickle=False)
        if not (isinstance(array, np.ndarray) and array.dtype.kind in "fiu" and array.ndim in (1, 2)):
            raise TypeError
    except _NOT_AN_ARRAY as error:
        raise UsageError(
            f"{path} is damaged, or is no array of numbers with one or two axes. Copy it again, or save its "
            "numbers as CSV."
        ) from error
    records = (
        (place[0] + 1, {**dict(zip(("row", "column"), place, strict=False)), VALUE: value.item()})
        for place, value in np.ndenumerate(array)
    )
    columns = {"return": VALUE, **({"step": "row"} if array.ndim == 1 else {})}
    return Export.of_records(path, records, columns=columns, counts_evaluations=True)


def _flat(record: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if (
            isinstance(value, dict) and value and all(map(str.isdigit, value))
        ):  # a column, as pandas writes it
            value = list(value.values())
        flat |= _flat(value, f"{prefix}{key}/") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _spread_out(record: Mapping[str, Any]) -> list[dict[str, Any]]:
    """A row for each place in its lists, which have one length."""
    lists = {name: value for name, value in record.items() if isinstance(value, list)}
    rows = ({**record, **dict(zip(lists, row, strict=True))} for row in zip(*lists.values(), strict=True))
    return [inner for row in rows for inner in _spread_out(row)] if lists else [dict(record)]


def _documents(path: Path) -> Iterator[tuple[int, Any]]:
    """One, or one after another as in JSON Lines, each with its line."""
    rest, line = read_text(path), 1
    at, decoder = 0, json.JSONDecoder()
    while (start := json.decoder.WHITESPACE.match(rest, at).end()) < len(rest):  # type: ignore[attr-defined]
        line += rest.count("\n", at, start)
        try:
            document, at = decoder.raw_decode(rest, start)
        except (ValueError, RecursionError) as error:
            raise UsageError(f"{path} is not JSON: {error}. Mend or delete that line.") from None
        yield line, document
        line += rest.count("\n", start, at)


def _is_chart_point(entry: Any, path: Path) -> bool:
    """Any table of three columns has this shape, so it takes a wall time or TensorBoard's name for a file."""
    has_shape = isinstance(entry, list) and len(entry) == len(CHART_COLUMNS)
    time = entry[0] if has_shape and isinstance(entry[0], int | float) else 0
    return has_shape and (time > _EARLIEST_WALL_TIME or time % 1 > 0 or "-tag-" in path.name)


def read_json(path: Path, expected: Collection[str]) -> Export:
    """Objects, whose lists in the `expected` columns are a row for each place; or TensorBoard's points."""
    entries = list(_documents(path))
    if len(entries) == 1 and isinstance(entries[0][1], list):
        entries = list(enumerate(entries[0][1], 1))
    if entries and all(_is_chart_point(entry, path) for _, entry in entries):
        return Export.of_records(path, ((n, dict(zip(CHART_COLUMNS, e, strict=True))) for n, e in entries))
    records = []
    for line, entry in entries:
        if not isinstance(entry, dict):
            raise UsageError(
                f"{path} should hold objects, or TensorBoard's lists of [wall time, step, value], and entry "
                f"{line} is neither. Save it as CSV; from pandas, JSON needs orient='records'."
            )
        own = {
            name: "[...]" if isinstance(value, list) and name.lower() not in expected else value
            for name, value in _flat(entry).items()
        }
        try:
            records += [(line, record) for record in _spread_out(own)]
        except ValueError:
            names = " and ".join(name for name, value in own.items() if isinstance(value, list))
            raise UsageError(f"{path}, entry {line}: {names} differ in length. Mend or delete it.") from None
    return Export.of_records(path, records)


def read_events(path: Path) -> Export:
    try:
        from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
        from tensorboard.compat.proto.event_pb2 import Event, SessionLog
        from tensorboard.summary.writer.record_writer import masked_crc32c
        from tensorboard.util.tensor_util import make_ndarray
    except ImportError:
        raise UsageError(
            f"{path} is an event file, which needs TensorBoard: pip install 'ofenet-exp[tensorboard]'"
        ) from None
    content, records, taken = read_bytes(path), list[tuple[int, dict[str, Any]]](), 0
    for number, raw in enumerate(RawEventFileLoader(str(path)).Load(), 1):
        event, taken = Event.FromString(raw), taken + len(raw) + _RECORD_FRAME
        if event.session_log.status == SessionLog.START:  # a resumed run takes back what came after its step
            records = [(line, point) for line, point in records if point["step"] < event.step]
        for each in event.summary.value:
            value = make_ndarray(each.tensor) if each.HasField("tensor") else np.array(each.simple_value)
            if (
                each.WhichOneof("value") in ("tensor", "simple_value")
                and not value.ndim
                and value.dtype.kind in "fiu"
            ):
                point = dict(zip(CHART_COLUMNS, (event.wall_time, event.step, value.item()), strict=True))
                records.append((number, point | {METRIC: each.tag}))
    # The library stops in silence at the first record that is not whole.
    rest = content[taken:]
    length, seal = (int.from_bytes(part, "little") for part in (rest[:8], rest[8:12]))
    is_torn = taken and (
        len(rest) < 12 or (seal == masked_crc32c(rest[:8]) and length + _RECORD_FRAME > len(rest))
    )
    if rest and not is_torn:
        raise UsageError(f"{path} is damaged from byte {taken:,} on, or is no event file. Copy it again.")
    notes = [f"{path} ends within an event, which is left out."] * bool(rest)
    return Export.of_records(path, records, columns={"return": VALUE}, notes=notes, is_chart=True)
