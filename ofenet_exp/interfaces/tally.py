"""A count that stays in Python, and that a GPU's graph can follow."""

from collections.abc import Mapping


class Tally:
    """For work that is due only now and then. Checkpoints keep it, and it never waits for a GPU."""

    def __init__(self) -> None:
        self._count = 0
        # While a graph is captured: each count at which `is_multiple_of` was asked, and the period.
        self.questions: list[tuple[int, int]] | None = None
        self.asked: list[tuple[int, int]] | None = None  # the same, for a tape, which lets the count be read

    @property
    def count(self) -> int:
        if self.questions is not None:
            raise RuntimeError("it reads a Tally's count. Use tick and is_multiple_of, or count in a buffer")
        return self._count

    @count.setter
    def count(self, value: int) -> None:
        self._count = value

    def tick(self) -> None:
        self._count += 1

    def is_multiple_of(self, period: int, offset: int = 0) -> bool:
        """Of the count plus `offset`."""
        if (log := self.asked if self.questions is None else self.questions) is not None:
            log.append((self._count + offset, period))
        return (self._count + offset) % period == 0

    def state_dict(self) -> dict[str, int]:
        return {"count": self._count}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        self._count = state["count"]
