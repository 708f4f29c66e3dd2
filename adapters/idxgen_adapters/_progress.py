"""How far one pass over an epoch has come."""

from bisect import bisect_right
from collections.abc import Iterator, MutableSequence
from typing import Any

from idxgen.core.layout import Layout

from ._forms import Form, Piece
from ._state import Point


class EpochChanged(RuntimeError):
    """An iterator was advanced after `set_epoch` had chosen another epoch."""


class Pass:
    """Items leave at C speed, so nothing counts them: the position is read off the iterator when asked for.

    Attributes:
        delivered: units that reached the user, if a loader counts them because it fetches ahead.
        stopped: whether the pass was cut short, and must not go on.
        exhausted: whether its iterator has run to the end.
    """

    def __init__(self, start: Point, layout: Layout, form: Form) -> None:
        self.start, self.layout, self._form = start, layout, form
        self.delivered: int | None = None
        self.stopped = self.exhausted = False
        self._earlier_units, self._piece_units, self._skip = 0, 0, start.partial
        self._items: MutableSequence[Any] | None = None

    @property
    def step_size(self) -> int:
        return self.layout.step * self._form.units_per_item

    def hand_out(self, piece: Piece) -> Iterator[Any]:
        self._items, self._offsets = items, offsets = piece
        self._earlier_units += self._piece_units
        self._piece_units = len(items) * self._form.units_per_item if offsets is None else len(offsets) - 1
        self._cursor = iter(items)
        if self._skip and offsets is not None:
            self._cursor.__setstate__(min(self._skip, int(offsets[1])))  # type: ignore[attr-defined]
            self._skip = 0
        return self._cursor

    def handed_out(self) -> tuple[int, int]:
        """Whole units, and indices of the next one."""
        if self._items is None:
            return self._earlier_units, self._skip
        reduced = self._cursor.__reduce__()  # The index comes third, unless the iterator is used up.
        taken = int(reduced[2]) if len(reduced) > 2 else len(self._items)
        if self._offsets is None:
            return self._earlier_units + taken * self._form.units_per_item, 0
        batches = bisect_right(self._offsets, taken) - 1
        return self._earlier_units + batches, taken - int(self._offsets[batches])

    def point(self) -> Point:
        units, partial = self.handed_out() if self.delivered is None else (self.delivered, 0)
        position = self.layout.total if units >= self._form.units(self.layout) else self.layout.position_after(units)
        return Point(self.start.epoch, position, self.step_size, partial)

    @property
    def over(self) -> bool:
        """Whether the position can no longer move. A loader's workers may hold batches after the iterator ends."""
        return self.exhausted and (self.delivered is None or self.delivered >= self.layout.units)

    @property
    def finished(self) -> bool:
        return self.over or self.point().position == self.layout.total

    def stop(self) -> None:
        """Freeze the count, and empty the piece so that the iterator comes back to Python at once."""
        if self._items is not None:
            self._earlier_units, self._skip = self.handed_out()
            del self._items[:]
            self._items = None
        self.stopped = True
