"""Whether a run's files are whole, and its own. Those of format 1 have no checksums."""

import json
import re
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, get_args

from ofenet_exp.runs.files import FORMAT

State = Literal["queued", "running", "interrupted", "finished", "failed", "diverged"]
SEED_FOLDER = re.compile(r"seed(\d+)")
_CONFIG_SEAL = re.compile(rb"(.*\n)# checksum: ([0-9a-f]{8})\s*", re.DOTALL)
_ARM_HASH = re.compile(r"-([0-9a-f]{10})$")
_NUMBER, _TEXT = (int, float, type(None)), (str, type(None))
_STATUS_TYPES: dict[str, Any] = {
    **dict.fromkeys(("step", "steps"), int),
    **dict.fromkeys(("return", "steps_per_s", "seconds_left", "began"), _NUMBER),
    **dict.fromkeys(("reason", "phase", "launcher", "commit"), _TEXT),
    **dict.fromkeys(("uid", "env"), str),
    **dict.fromkeys(("label", "task", "code", "code_paths", "owner"), dict),
    **dict.fromkeys(("slurm", "checksums"), (dict, type(None))),
    "updated": (int, float),
    **dict.fromkeys(("notes", "code_at_hand"), list),
}


def checksum(text: bytes, so_far: int = 0) -> int:
    """The same after a copy that changed the line ends."""
    return zlib.crc32(text.replace(b"\r", b""), so_far)


def hash_in(arm: str) -> str | None:
    """Of an arm's folder, unless it was renamed."""
    return match[1] if (match := _ARM_HASH.search(arm)) else None


def sealed_config(text: bytes) -> bytes:
    return text + b"# checksum: %08x\n" % checksum(text)


def config_is_whole(content: bytes) -> bool:
    if match := _CONFIG_SEAL.fullmatch(content):
        return checksum(match[1].removeprefix(b"\xef\xbb\xbf")) == int(match[2], 16)
    is_old = re.search(rb"^(\xef\xbb\xbf)?format: 1\s*$", content, re.MULTILINE)
    return bool(is_old) and b"  workdir: " in content  # which is near its end


def status_checksum(status: Mapping[str, Any]) -> int:
    return checksum(json.dumps({k: v for k, v in status.items() if k != "checksum"}, sort_keys=True).encode())


def status_fault(status: Any) -> str | None:
    if not isinstance(status, dict) or status.get("state") not in get_args(State) or "step" not in status:
        return "it has no state or step"
    for key, kind in _STATUS_TYPES.items():
        if key in status and not isinstance(status[key], kind):
            return f"its {key} is {json.dumps(status[key])[:40]}"
    lacks_task = "label" in status and "env" not in status
    if lacks_task or not all(isinstance(note, str) for note in status.get("notes", ())):
        return "its notes or its label are incomplete"
    if ("checksum" in status or status.get("format") in range(2, FORMAT + 1)) and status.get(
        "checksum"
    ) != status_checksum(status):
        return "it does not match its checksum"
    return None


def foreign(folder: Path, status: Mapping[str, Any], config: bytes) -> str | None:
    """Why the files are not those of this folder's seed and arm. Parsing the config would be slow."""
    owner, named = status.get("owner", {}), SEED_FOLDER.fullmatch(folder.name)
    seeds = [owner.get("seed"), *map(int, re.findall(rb"^seed: (\d+)\s*$", config, re.MULTILINE)[:1])]
    if named and (others := [seed for seed in seeds if seed not in (None, int(named[1]))]):
        return f"it holds a copy of seed {others[0]}, and is no other seed"
    own_hash, stored_hash = hash_in(folder.parent.name), hash_in(owner.get("arm", ""))
    if own_hash and stored_hash and own_hash != stored_hash:
        return f"it holds a copy of a run of another arm, {owner['arm']}"
    uid = re.search(rb"^  uid: '?(\w+)", config, re.MULTILINE)
    if uid and status.get("uid") not in (None, uid[1].decode()):
        return "its config.yaml and its status.json are those of different runs"
    return None


def metrics_fault(path: Path, status: Mapping[str, Any], thorough: bool) -> str | None:
    """A quick look reads the file only if its size is wrong."""
    length, expected = (status.get("checksums") or {}).get("metrics", (None, None))
    size, ended = path.stat().st_size if path.exists() else 0, status["state"] == "finished"
    if length is None or (not thorough and (size == length or (size > length and not ended))):
        return None
    content = path.read_bytes().replace(b"\r", b"") if size else b""
    if len(content) < length:
        return f"metrics.jsonl is cut short, to {len(content):,} of {length:,} bytes"
    if checksum(content[:length]) != expected or (ended and content[length:].strip()):
        return "metrics.jsonl does not match its checksum"
    return None
