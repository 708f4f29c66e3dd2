"""How a rule turns one window of a source's draws into batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TypeAlias

import numpy as np

from ...arithmetic import divide_up
from ...core.shard import spans
from ...core.stream import take_batches
from ...fingerprint import Identity, Pieces
from ...inputs.containers import Column
from ...inputs.groups import Groups
from ...inputs.lengths import number_lengths
from ...inputs.sorting import PIECE
from ...kernels.copies import count_copies
from ...kernels.keys import derive_key, purpose
from ...kernels.permute import permute
from ...kernels.words import ABSENT, Floats, Ints, Matrix
from ...unpickling import HoldsTables
from ..order import BATCH_ORDER
from ..rule import Cost

# Batches end to end, and their offsets.
Ragged: TypeAlias = tuple[Ints, Ints]
# From the start and end of some draws to their rows.
RowReader: TypeAlias = Callable[[int, int], Ints]
NO_BATCHES: Ragged = ABSENT, np.zeros(1, np.int64)

WHOLE_BATCH = 2**24  # The cost of a row that has a batch to itself.

STRETCH_CHUNK = 2**14
_PIECES = 32  # A stretch of lengths moves along by this part of its width.
_MARK = purpose("batch rule mark")
_MARKS = 2**31  # Sums of so many stay exact as floats.


def count_of(batches: Ragged) -> int:
    return len(batches[1]) - 1


def as_costs(*shares: Floats) -> Column:
    """Return a table with a row for each kind of cost, from shares of a batch."""
    return np.stack([np.rint(share * WHOLE_BATCH).astype(np.int32) for share in shares])


def shuffled_range(count: int, key: int) -> Ints:
    numbers = np.arange(count, dtype=np.int64)
    permute(numbers, key, count)
    return numbers


def _mark(draws: Ints) -> int:
    """A hash of which rows were drawn, in any order. Even the sum over an epoch's windows shows how they were cut."""
    scrambled = draws * (_MARK | 1)
    scrambled ^= scrambled >> 32
    return derive_key(_MARK, int(scrambled.sum()), 0) % _MARKS


class Batcher(HoldsTables, ABC):
    """It keeps nothing from one window to the next, so any number of readers can share it.

    Attributes:
        settings: the rule's name, and its arguments other than the column.
        rows: the length of the column.
        most: the most draws in one batch.
        cost: None if the rule knows no lengths.
        drop_last: whether the draws that still wait at the end of an epoch are left out.
        pad_last: whether short batches are filled up.
        most_waiting: the most draws that wait for a later window.
        all_full: whether every batch holds `most` draws.
        short_batches: as in a description.
        least_trial_window: where the windows make no difference to `load`, how many draws are worth a call of it.
    """

    settings: Identity
    rows: int
    most: int
    cost: Cost | None = None
    drop_last = False
    pad_last = False
    most_waiting = 0
    all_full = False
    short_batches: str | None = None
    least_trial_window = 0

    @abstractmethod
    def column(self, rows: int) -> Identity:
        """What the rule was told about the first so many rows."""

    @abstractmethod
    def form(self, draws: Ints, key: int, flush: bool) -> tuple[Ragged, Ints]:
        """The batches, of which any first few are a fair choice, and the draws that wait, unless to `flush`."""

    @abstractmethod
    def load(self, draws: Ints) -> Floats:
        """Figures that add up over the windows of an epoch. Epochs with equal sums need equally many batches."""

    @abstractmethod
    def batches_for(self, load: Floats) -> int: ...

    @abstractmethod
    def costs(self, draws: Ints) -> Matrix:
        """Return the part of WHOLE_BATCH that each draw takes: at best, and in any further rows, among its like."""

    @abstractmethod
    def stretches(self, read: RowReader, width: int, starts: int) -> Iterator[Floats]:
        """Yield what stretches of so many draws cost in batches, as they slide over so many starts.

        Each array has a row for each kind of cost, and a column for each stretch.
        """

    def check_loads(self, loads: Iterator[Floats], is_well_mixed: bool) -> None:
        """Raise if the loads of some whole epochs show that rows would never come."""

    def usable(self, draws: Ints) -> Ints:
        """Return the draws that belong in a batch."""
        return draws

    def padded(self, batches: Ragged, earlier_draws: Iterator[Ints]) -> Ragged:
        """Return the batches as they are handed out. A rule that fills short ones can read the epoch's draws again."""
        return batches

    def count_fitting(self, draws: Ints, batches: int) -> int:
        """How many draws to keep for an epoch's last batches. All, if those that would wait are a fair choice."""
        return len(draws)

    def fullest(self) -> int:
        """The most draws in one batch, given the column too."""
        return self.most

    def exact_batches(self, draws: int) -> int | None:
        """How many batches so many draws make, if it does not matter which they are."""
        return None


class LengthBatcher(Batcher):
    """A rule that sorts each window by length. The key decides who meets whom, but never how many batches it takes."""

    cost: Cost

    def __init__(self, lengths: Column) -> None:
        self._places, self._distinct = number_lengths(lengths)
        self.rows = len(lengths)

    def column(self, rows: int) -> Identity:
        def pieces() -> Iterator[Floats]:
            return (self._distinct.take(self._places[start:end]) for start, end in spans(rows, PIECE))

        return (Pieces(rows, pieces),)

    def fullest(self) -> int:
        shortest = float(self._distinct[0])
        return int(min(self.cost.budget / shortest, self.most)) if shortest else self.most

    def lengths_of(self, rows: Ints) -> Floats:
        return self._distinct.take(self._places.take(rows))

    @abstractmethod
    def shares(self, lengths: Floats) -> list[Floats]:
        """Return the rows of `costs` for these lengths, as shares of a batch."""

    def share_among_equals(self, lengths: Floats, budget: float) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            return 1 / np.fmin(np.floor(budget / lengths), self.most)

    @cached_property
    def _costs(self) -> Column:
        return as_costs(*self.shares(self._distinct))

    def costs(self, draws: Ints) -> Matrix:
        return self._costs.take(self._places.take(draws), axis=1).astype(np.int64)

    def stretches(self, read: RowReader, width: int, starts: int) -> Iterator[Floats]:
        piece = max(width // _PIECES, 1)
        pieces = divide_up(width, piece)
        count = (divide_up(starts, piece) + pieces) * piece
        chunk = divide_up(STRETCH_CHUNK, piece) * piece
        recent = self.costs(ABSENT)
        for start in range(0, count, chunk):
            costs = self.costs(read(start, min(start + chunk, count)))
            recent = np.hstack([recent[:, -pieces:], costs.reshape(len(costs), -1, piece).sum(axis=2)])
            if recent.shape[1] > pieces:
                running = recent.cumsum(axis=1)
                yield (running[:, pieces:] - running[:, :-pieces]) / WHOLE_BATCH

    @abstractmethod
    def cut(self, lengths: Floats, copies: Ints, key: int) -> Ragged:
        """Batches of places in `lengths`, which ascend. Each place comes as often as `copies` says."""

    @abstractmethod
    def by_cost(self, batches: Ragged) -> Ints:
        """Their numbers, from the cheapest to the dearest."""

    def count(self, lengths: Floats, copies: Ints) -> int:
        """How many batches `cut` would give."""
        return count_of(self.cut(lengths, copies, 0))

    def _sort_keys(self, rows: Ints, copies: Ints) -> tuple[Ints, int]:
        """Numbers that order distinct rows by length and then by their copies, and the bits that the copies take."""
        bits = int(copies.max()).bit_length()
        return self._places.take(rows).astype(np.int64) << bits | copies, bits

    def form(self, draws: Ints, key: int, flush: bool) -> tuple[Ragged, Ints]:
        rows, copies = count_copies(draws)
        order = shuffled_range(len(rows), key)  # It settles ties.
        sort_keys, _ = self._sort_keys(rows, copies)
        order = order.take(Groups(sort_keys.take(order), ignore=()).members)
        rows = rows.take(order)
        entries, offsets = self.cut(self.lengths_of(rows), copies.take(order), key)
        numbers = shuffled_range(len(offsets) - 1, derive_key(BATCH_ORDER, key, 0))
        return take_batches(rows.take(entries), offsets, numbers), draws[:0]

    def load(self, draws: Ints) -> Floats:
        """The number of batches, and a mark of which rows were drawn."""
        sort_keys, bits = self._sort_keys(*count_copies(draws))
        sort_keys.sort()
        batches = self.count(self._distinct.take(sort_keys >> bits), sort_keys & ((1 << bits) - 1))
        return np.array([batches, _mark(draws)], np.float64)

    def batches_for(self, load: Floats) -> int:
        return int(np.ceil(load[0]))
