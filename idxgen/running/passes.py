"""One pass over an epoch, and how far it has come."""

import weakref
from bisect import bisect_right
from collections.abc import Iterator, MutableSequence, Sequence
from typing import Any, NamedTuple, TypeAlias

from ..core.layout import Layout
from ..core.plan import Plan, seed_word
from ..core.shard import Shard
from .progress import Progress

# Whole units, indices of the next unit, and the items that make up both.
_Count: TypeAlias = tuple[int, int, int]


class Piece(NamedTuple):
    """Items to hand out, as a list or an `array.array`. If they are flattened batches, the offsets of those."""

    items: MutableSequence[Any]
    offsets: Sequence[int] | None = None


class _Reading:
    """Items leave at C speed, so nothing counts them: the count is read off the iterator when asked for."""

    __slots__ = ("before", "items", "iterator", "offsets")

    def __init__(self, before: _Count, items: MutableSequence[Any], offsets: Sequence[int] | None = None) -> None:
        self.before = before
        self.items = items
        self.offsets = offsets
        self.iterator: Any = iter(items)
        if before[1] and offsets is not None:
            self.iterator.__setstate__(min(before[1], int(offsets[1])))  # type: ignore[attr-defined]

    def taken(self) -> int:
        reduced = self.iterator.__reduce__()  # The index comes third, unless the iterator is used up.
        return reduced[2] if len(reduced) > 2 else len(self.items)

    def tally(self, taken: int | None = None) -> _Count:
        units, partial, items = self.before
        taken = self.taken() if taken is None else taken
        if self.offsets is None:
            return units + taken, partial, items + taken
        batches = bisect_right(self.offsets, taken) - 1
        return units + batches, taken - int(self.offsets[batches]), items + taken - partial


class Pass:
    """Each change is one assignment, so a signal handler finds the right count at any moment.

    Attributes:
        start: where it began, with its plan and seed.
        steps: how many steps complete the epoch.
        peek_size: the most items that one look at a batch takes, with any that a loader fetches ahead. It is None
            where the pass is known to be no peek.
        endless: whether it is one of an endless loop, whose reader will surely finish it.
        received: the units that reached the user, if a loader counts them because it fetches ahead.
        skipped: the units at its start that a framework throws away.
        gathered_for_logs: whether a host only logs what it gathers from the ranks, so that padding does no harm there.
        ended: whether its reader has come to the end.
        left: whether it counts as ended once it stops, because the plan has changed.
        superseded: whether a state was loaded over it, from which its reader must go on.
    """

    def __init__(self, plan: Plan, start: Progress, layout: Layout, reader: object) -> None:
        self.plan = plan
        self.start = start
        self.layout = layout
        self.steps = layout.steps
        self.peek_size: int | None = 1
        self.endless = False
        self.received: int | None = None
        self.skipped = 0
        self.gathered_for_logs = False
        self.ended = False
        self.left = False
        self.superseded = False
        self._reader: weakref.ref[object] | None = weakref.ref(reader)
        self._reading = _Reading((0, start.partial, 0), [])

    @property
    def stream_epoch(self) -> int:
        """The epoch of the plan that it reads."""
        return 0 if self.start.drawn else self.start.epoch

    def shard(self, layout: Layout | None = None) -> Shard[Any]:
        """This rank's share, or another part of the same epoch."""
        return self.plan.open_shard(layout or self.layout, seed_word(self.start.seed), self.stream_epoch)

    def hand_out(self, pieces: Iterator[Piece]) -> Iterator[Iterator[Any]]:
        """Each piece's iterator, for as long as it has items: a second thread may ask before it is used up."""
        reading = self._reading
        for items, offsets in pieces:
            if self.superseded:
                return
            self._reading = reading = _Reading(reading.tally(len(reading.items)), items, offsets)
            yield reading.iterator
            while reading.taken() < len(items):
                yield reading.iterator
        if self.received is None and not self.superseded:
            self.end()

    def handed_out(self) -> int:
        return self._reading.tally()[2]

    def count_received(self, units: int) -> None:
        self.received = units

    def end(self) -> None:
        self.ended = True

    def supersede(self) -> None:
        """Freeze the count, and empty the piece so that its reader comes back to Python at once."""
        items = self._reading.items
        self._reading = _Reading(self._reading.tally(), [])
        self.superseded = True
        del items[:]

    def progress(self, steps: int | None = None) -> Progress:
        """Where it stands, or stood after some steps."""
        units, partial, _ = self._reading.tally()
        if steps is not None:
            units, partial = steps, 0
        elif self.received is not None:
            units, partial = self.received, 0
        progress = self.start._replace(position=self.layout.position_after(units), partial=partial)
        return progress.completed() if units >= self.steps or (self.ended and steps is None) else progress

    def _taken(self) -> int:
        return self.handed_out() if self.received is None else self.received

    @property
    def is_peek(self) -> bool:
        """Whether it may yet turn out to be one look at a batch."""
        if self.ended or self.endless or self.peek_size is None:
            return False
        return self._taken() <= (self.peek_size if self.received is None else 1)

    @property
    def reached(self) -> tuple[int, bool] | None:
        """A value that changes whenever the pass goes on. It is None for a peek."""
        return None if self.is_peek else (self._taken(), self.ended)

    @property
    def must_restart(self) -> bool:
        """Whether its reader has to begin a new pass, from a state that was loaded before it ended."""
        return self.superseded and not self.ended

    @property
    def is_open(self) -> bool:
        """Whether someone can still read on."""
        return self._reader is not None and self._reader() is not None and not (self.ended or self.superseded)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_reader": None, "_reading": _Reading(self._reading.tally(), [])}
