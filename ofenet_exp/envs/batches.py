"""Batches as Gymnasium's vector environments give them: every array has a leading axis of rows."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np


def rows_in(description: Mapping[str, Any], value: Any) -> int | None:
    """How many observations of the described space `value` holds. None if it is no batch of them."""
    if "parts" not in description:
        own = tuple(description["shape"]) if "shape" in description else np.shape(description["n"])
        shape = np.shape(value)
        return shape[0] if len(shape) == len(own) + 1 and shape[1:] == own else None
    if description["kind"] == "dict" and not isinstance(value, Mapping):
        raise ValueError("expected a dict as the observation; a batch is one dict of arrays, with a row each")
    counts = {rows_in(part, value[key]) for key, part in parts_of(description).items()}
    if len(counts) > 1 and None not in counts:
        raise ValueError(
            f"the parts of this batch differ in their number of rows: {sorted(map(str, counts))}"
        )
    return counts.pop() if len(counts) == 1 else None


def parts_of(space: Mapping[str, Any]) -> dict[Any, Any]:
    parts = space.get("parts", ())
    return dict(parts if space["kind"] == "dict" else enumerate(parts))


def mapped(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Over the arrays of observations, which may be dicts and tuples of them. None stays None."""
    if isinstance(first, Mapping):
        return {key: mapped(function, first[key], *(other[key] for other in others)) for key in first}
    if isinstance(first, tuple):
        return tuple(mapped(function, *parts) for parts in zip(first, *others, strict=True))
    return None if first is None else function(first, *others)


def observation_at(description: Mapping[str, Any], batch: Any, row: int) -> Any:
    if "parts" not in description:
        return batch[row]
    parts = {key: observation_at(part, batch[key], row) for key, part in parts_of(description).items()}
    return parts if description["kind"] == "dict" else tuple(parts.values())


def boxes_in(description: Mapping[str, Any], batch: Any) -> list[np.ndarray] | None:
    """The batch's arrays in order, if the space is made of Boxes alone."""
    if "parts" not in description:
        return [batch] if description["kind"] == "box" else None
    found = [boxes_in(part, batch[key]) for key, part in parts_of(description).items()]
    return [box for boxes in found for box in boxes or ()] if all(found) else None


def masks_by_row(masks: Any, rows: int) -> list[Any]:
    """From one array, or from a tuple with an array for each part of the action."""
    if masks is None:
        return [None] * rows
    table = np.concatenate(masks, -1) if isinstance(masks, tuple) else np.asarray(masks)
    if (table.ndim < 2 and table.dtype != object) or len(table) != rows:
        raise ValueError(f"expected an action mask for each of the {rows} observations, got {table.shape}")
    return list(table)
