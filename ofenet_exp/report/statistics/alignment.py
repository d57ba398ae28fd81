"""Runs' curves on one grid of steps, smoothed or as they are."""

from collections.abc import Sequence

import numpy as np

from ofenet_exp.report.inputs.trials import Series

_MOST_POINTS = 300
_DENSE = 50  # points
_WINDOWS = 20  # in a dense curve


def window_for(points: int, given: int | None) -> int:
    """Unless one is given: an odd number near a twentieth of a dense curve's points, and 1 for any other."""
    return given or (points // _WINDOWS | 1 if points >= _DENSE else 1)


def smoothed(run: Series, window: int) -> Series:
    """A centred mean, which narrows towards both ends, so that it neither delays a rise nor moves an end."""
    if window == 1:
        return run
    places = np.arange(len(run.y))
    room = np.minimum(places, places[::-1])
    first, last = places - np.minimum(room, window // 2), places + np.minimum(room, (window - 1) // 2)
    # Not by cumulative sums, in which one huge loss would drown all later ones.
    sums = np.add.reduceat(np.append(run.y, 0), np.column_stack([first, last + 1]).ravel())[::2]
    return Series(run.x, sums / (last + 1 - first))


def align(runs: Sequence[Series]) -> tuple[np.ndarray, np.ndarray]:
    """The runs' values on one grid, over the stretch that all cover, so that no mean changes its seeds."""
    start, end = max(run.x[0] for run in runs), min(run.x[-1] for run in runs)
    grid = np.unique(np.concatenate([run.x for run in runs]))
    grid = grid[(grid >= start) & (grid <= end)]
    if len(grid) > _MOST_POINTS:
        grid = grid[np.linspace(0, len(grid) - 1, _MOST_POINTS).round().astype(int)]
    return grid, np.array([np.interp(grid, *run) for run in runs])
