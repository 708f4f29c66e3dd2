"""The laps over a corpus. Each lays all documents end to end in an order of its own, and has a small table."""

from typing import Any, NamedTuple

import numpy as np

from ..arithmetic import divide_up
from ..inputs.arguments import MAX_LENGTH
from ..kernels.keys import derive_key, purpose
from ..kernels.permute import permute
from ..kernels.tokens import BLOCK, DOCUMENTS, IS_SHUFFLED, KEY, add_to_blocks, tokens_at
from ..kernels.words import Bytes, Ints
from ..unpickling import HoldsTables
from .column import LengthColumn

_ORDER = purpose("token windows document order")
_KEPT_LAPS = 3  # Beside lap 0. Of a small corpus, as many are kept as have _KEPT_BLOCKS in all.
_KEPT_BLOCKS = 2**10


class Lap(NamedTuple):
    """The first arguments of the kernels that find tokens."""

    raw: Bytes
    header: Ints
    table: Ints

    def tokens_of(self, documents: Ints) -> tuple[Ints, Ints]:
        """Return where these distinct documents start and end, in the lap's order and without the empty ones."""
        places = documents.copy()
        if self.header[IS_SHUFFLED]:
            permute(places, self.header[KEY], self.header[DOCUMENTS])
        places.sort()
        starts, ends = np.empty((2, len(places)), np.int64)
        tokens_at(*self, places, starts, ends)
        return starts[starts < ends], ends[starts < ends]


class Laps(HoldsTables):
    """It reads the column once for lap 0, and once more for each later lap that is asked for.

    Attributes:
        tokens: how many all documents have.
        digest: a hash of the lengths, whatever their type.
    """

    def __init__(self, column: LengthColumn, seed: int | None) -> None:
        """With the seed None, the documents keep their stored order."""
        self.column = column
        self._seed = seed
        header = self._header(0)
        table, self.digest, bits = self._scan(header)
        if not 0 <= bits * len(column) <= MAX_LENGTH:  # Only then can a length be negative, or the total overflow.
            _check_lengths(column)
        self.tokens = int(table[-1])
        self._laps = {0: Lap(column.raw, header, table)}
        self._most_laps = max(_KEPT_LAPS, _KEPT_BLOCKS // len(table))

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_laps": tuple((number, lap.table) for number, lap in self._laps.items())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        tables: Any = self._laps
        self._laps = {number: Lap(self.column.raw, self._header(number), table) for number, table in tables}

    def _header(self, number: int) -> Ints:
        key = 0 if self._seed is None else derive_key(_ORDER, self._seed, number)
        return np.array([key, self._seed is not None, len(self.column), *self.column.places], np.int64)

    def _scan(self, header: Ints) -> tuple[Ints, int, int]:
        """Reading in stored order, and adding to the shuffled place, is several times as fast as the reverse."""
        table = np.zeros(divide_up(len(self.column), BLOCK) + 1, np.int64)
        totals = table[1:]
        digest = bits = 0
        for first, lengths in self.column.chunks():
            own_digest, own_bits = add_to_blocks(lengths, first, header, totals)
            digest += own_digest
            bits |= own_bits
        return table.cumsum(out=table), digest % 2**64, bits

    def __getitem__(self, number: int) -> Lap:
        if (lap := self._laps.get(number)) is not None:
            return lap
        header = self._header(number)
        table, digest, _ = self._scan(header)
        if digest != self.digest:
            raise RuntimeError(
                "the lengths have changed since token_windows read them. It reads a read-only column in place, so "
                "leave that as it is, or pass a copy"
            )
        lap = Lap(self.column.raw, header, table)
        first, *later = self._laps.items()
        self._laps = dict([first, *[*later, (number, lap)][-self._most_laps :]])  # Other threads may read the old one.
        return lap


def _check_lengths(column: LengthColumn) -> None:
    total = 0.0
    for first, lengths in column.chunks():
        if lengths.min() < 0:
            row = first + int(lengths.argmin())
            raise ValueError(f"lengths must be between 0 and 2^62, got {column[row]} at row {row}")
        total += float(lengths.sum(dtype=np.float64))
    if total > MAX_LENGTH:
        raise ValueError(f"lengths must add up to at most 2^62 tokens, got {total:.3g}")
