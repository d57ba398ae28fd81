"""Nested state in a safetensors file that carries its own checksum. Loading never unpickles."""

import json
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from ofenet_exp.interfaces.rows import Rows
from ofenet_exp.runs.files import FORMAT, check_format, write_atomically

_LABEL = b'"checksum":"'


class Damaged(Exception):
    """A stored file is missing, or is not what was written."""


def pack(value: Any, name: str, tensors: dict[str, Tensor], pack_rows: Callable[[str, Rows], Any]) -> Any:
    """The state as JSON, with its tensors moved to `tensors`."""
    if isinstance(value, Tensor | np.ndarray):
        tensor = value.detach() if isinstance(value, Tensor) else torch.tensor(value)
        tensors[name] = tensor.to("cpu", memory_format=torch.contiguous_format, copy=True)
        return {"tensor" if isinstance(value, Tensor) else "array": name}
    if isinstance(value, Rows):
        return {"rows": pack_rows(name, value)}
    if isinstance(value, Mapping):
        return {
            "dict": [[key, pack(item, f"{name}/{key}", tensors, pack_rows)] for key, item in value.items()]
        }
    if isinstance(value, list | tuple):
        items = [pack(item, f"{name}/{index}", tensors, pack_rows) for index, item in enumerate(value)]
        return {"list" if isinstance(value, list) else "tuple": items}
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    raise TypeError(f"{name} is a {type(value).__name__}; a checkpoint holds only tensors and plain data")


def unpack(value: Any, tensors: Mapping[str, Tensor], unpack_rows: Callable[[Any], Rows]) -> Any:
    match value:
        case {"tensor": name}:
            return tensors[name].clone()
        case {"array": name}:
            return tensors[name].numpy().copy()
        case {"rows": index}:
            return unpack_rows(index)
        case {"dict": items}:
            return {key: unpack(item, tensors, unpack_rows) for key, item in items}
        case {"list": items}:
            return [unpack(item, tensors, unpack_rows) for item in items]
        case {"tuple": items}:
            return tuple(unpack(item, tensors, unpack_rows) for item in items)
    return value


def write_state(path: Path, structure: Any, tensors: dict[str, Tensor], owner: Mapping[str, Any]) -> None:
    described = {"structure": json.dumps(structure), "owner": json.dumps(owner)}
    content = safetensors.torch.save(tensors, {"format": str(FORMAT), "checksum": "00000000", **described})
    write_sealed(path, content, _LABEL)


def write_sealed(path: Path, content: bytes, label: bytes) -> None:
    """Writes a CRC-32 of the whole in place of the eight zeros that follow `label`."""
    at, view = content.index(label) + len(label), memoryview(content)
    write_atomically(path, view[:at], b"%08x" % zlib.crc32(content), view[at + 8 :])


def check_seal(path: Path, content: bytes, label: bytes) -> None:
    if (at := content.find(label) + len(label)) < len(label):
        raise Damaged(f"{path} has no checksum")
    if b"%08x" % zlib.crc32(content[:at] + b"00000000" + content[at + 8 :]) != content[at : at + 8]:
        raise Damaged(f"{path} does not match its checksum")


def metadata_in(content: bytes) -> dict[str, str]:
    """Of a safetensors file. The library gives it only from a path."""
    return json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])["__metadata__"]


def read_state(path: Path) -> tuple[Any, dict[str, Tensor], dict[str, Any] | None]:
    """The structure, its tensors, and whose they are, which format 1 does not say."""
    check_seal(path, content := path.read_bytes(), _LABEL)
    metadata = metadata_in(content)
    check_format(int(metadata["format"]), path)
    return (
        json.loads(metadata["structure"]),
        safetensors.torch.load(content),
        json.loads(metadata.get("owner", "null")),
    )
