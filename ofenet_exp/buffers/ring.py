"""A table that keeps its newest rows."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from ofenet_exp.buffers.recency import ages_by_recency
from ofenet_exp.interfaces.rows import Rows

_FAR_ABOVE_ANY_COUNT = 2**62


def put(table: Tensor, slots: Tensor, rows: Tensor) -> None:
    """For slots that differ. A deterministic write would sort them first."""
    mode = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode(0)
    try:
        table.index_copy_(0, slots, rows)
    finally:
        torch.set_deterministic_debug_mode(mode)


class Ring:
    """A GPU graph would freeze a Python number, so with `counts_on_device` the count is a tensor."""

    def __init__(self, table: Tensor, counts_on_device: bool = False) -> None:
        self.table, self.capacity, self.counts_on_device = table, len(table), counts_on_device
        # Of the rows ever added; row number i lives in slot i % capacity.
        self.count: Any = table.new_zeros((), dtype=torch.long) if counts_on_device else 0

    @property
    def stored(self) -> Any:
        return (
            self.count.clamp(max=self.capacity) if self.counts_on_device else min(self.count, self.capacity)
        )

    def __len__(self) -> int:
        return int(self.stored)

    def slots_from(self, offset: int, number: int) -> Tensor:
        """`offset` counts from the next row that will be added."""
        return (torch.arange(offset, offset + number, device=self.table.device) + self.count) % self.capacity

    def append(self, rows: Tensor) -> None:
        if self.counts_on_device:
            put(self.table, self.slots_from(0, len(rows)), rows.to(self.table))
            self.count += len(rows)
            return
        while len(rows):
            slot = self.count % self.capacity
            fitting = min(len(rows), self.capacity - slot)
            self.table[slot : slot + fitting] = rows[:fitting]
            self.count += fitting
            rows = rows[fitting:]

    def lots(self, shape: tuple[int, ...]) -> Tensor:
        """Their remainders are uniform below a bound that only the device knows."""
        return torch.randint(_FAR_ABOVE_ANY_COUNT, shape, device=self.table.device)

    def draw(self, shape: tuple[int, ...], recency: int | None = None) -> Tensor:
        """The numbers of rows, chosen uniformly unless by `recency`."""
        if recency:
            lots = torch.rand(shape, dtype=torch.float64, device=self.table.device)
            return self.count - 1 - ages_by_recency(lots, lots.new_zeros(()) + self.stored, recency)
        if not self.counts_on_device:
            return torch.randint(self.count - len(self), self.count, shape, device=self.table.device)
        return self.count - 1 - self.lots(shape) % self.stored

    def take(self, numbers: Tensor) -> Tensor:
        may_wrap = self.counts_on_device or self.count > self.capacity
        return torch.embedding(self.table, numbers % self.capacity if may_wrap else numbers)

    def export(self) -> Rows:
        stop = int(self.count)

        def pieces(number: int) -> Iterator[Tensor]:
            while number < stop:
                slot = number % self.capacity
                piece = self.table[slot : slot + stop - number]
                yield piece
                number += len(piece)

        return Rows(stop - len(self), stop, pieces)

    def restore(self, rows: Rows) -> None:
        self.count += rows.start - self.count
        for piece in rows.pieces(rows.start):
            self.append(piece)
