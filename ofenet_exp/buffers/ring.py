"""A table that keeps its newest rows."""

from collections.abc import Iterator

import torch
from torch import Tensor

from ofenet_exp.rows import Rows


class Ring:
    def __init__(self, table: Tensor) -> None:
        self.table, self.capacity = table, len(table)
        self.count = 0  # ever added; row number i lives in slot i % capacity

    def __len__(self) -> int:
        return min(self.count, self.capacity)

    def append(self, rows: Tensor) -> None:
        while len(rows):
            slot = self.count % self.capacity
            fitting = min(len(rows), self.capacity - slot)
            self.table[slot : slot + fitting] = rows[:fitting]
            self.count += fitting
            rows = rows[fitting:]

    def take(self, numbers: Tensor) -> Tensor:
        return torch.embedding(self.table, numbers % self.capacity if self.count > self.capacity else numbers)

    def export(self) -> Rows:
        stop = self.count

        def pieces(number: int) -> Iterator[Tensor]:
            while number < stop:
                slot = number % self.capacity
                piece = self.table[slot : slot + stop - number]
                yield piece
                number += len(piece)

        return Rows(stop - len(self), stop, pieces)

    def restore(self, rows: Rows) -> None:
        self.count = rows.start
        for piece in rows.pieces(rows.start):
            self.append(piece)
