"""The two ways to cut a lap into windows: wherever a window ends, or with documents kept whole."""

from abc import ABC, abstractmethod
from typing import TypeAlias

import numpy as np

from ..arithmetic import divide_up
from ..kernels.tokens import DOCUMENT, pieces_between
from ..kernels.whole_documents import ALL_WINDOWS, WINDOW, pack_run
from ..kernels.words import ABSENT, Ints, Matrix
from .laps import Lap

# The starts and ends of runs of windows. Both ascend, and the runs may overlap or be empty.
Ranges: TypeAlias = tuple[Ints, Ints]

_WINDOWS_PER_SPARE = 1023  # With no room to spare, packing cuts twenty times as many documents.
_DOCUMENTS_PER_RUN = 1024  # More would pack a little better, and make each lookup slower.
_FEWEST_PER_RUN = 4  # Windows.
_MOST_PER_RUN = 512  # So that a run's spare room is less than a window, and no window stays empty.


class Cut(ABC):
    """`windows` is how many each lap has."""

    windows: int

    @abstractmethod
    def pieces(self, lap: Lap, window: int) -> Matrix:
        """Return a row for each piece of a document in this window."""

    @abstractmethod
    def holding(self, lap: Lap, documents: Ints) -> Ranges:
        """Return the windows that hold a piece of these ascending documents."""


class CutAnywhere(Cut):
    def __init__(self, tokens: int, size: int, overlap: int, keeps_rest: bool) -> None:
        self._tokens = tokens
        self._size = size
        self._stride = size - overlap
        fresh = tokens - overlap
        self.windows = max(divide_up(fresh, self._stride), min(tokens, 1)) if keeps_rest else fresh // self._stride

    def pieces(self, lap: Lap, window: int) -> Matrix:
        start = window * self._stride
        return pieces_between(*lap, start, min(start + self._size, self._tokens))

    def holding(self, lap: Lap, documents: Ints) -> Ranges:
        starts, ends = lap.tokens_of(documents)
        firsts = (starts - self._size) // self._stride + 1
        return firsts.clip(0, self.windows), np.minimum((ends - 1) // self._stride + 1, self.windows)


class CutWhole(Cut):
    """Each run of a few hundred windows gets its share of the lap's tokens, and is packed when it is asked for."""

    def __init__(self, tokens: int, size: int, documents: int) -> None:
        self._tokens = tokens
        self._size = size
        with_spares = tokens * (_WINDOWS_PER_SPARE + 1) // (_WINDOWS_PER_SPARE * size)
        self.windows = min(max(with_spares, divide_up(tokens, size)), tokens)
        per_run = min(max(_DOCUMENTS_PER_RUN * self.windows // documents, _FEWEST_PER_RUN), _MOST_PER_RUN)
        self._runs = divide_up(self.windows, per_run)

    def _first_window(self, run: int) -> int:
        return run * self.windows // self._runs

    def _run_of(self, window: int) -> int:
        return ((window + 1) * self._runs - 1) // self.windows

    def _run_of_token(self, token: int) -> int:
        return self._run_of(((token + 1) * self.windows - 1) // self._tokens)

    def _pack(self, lap: Lap, run: int, wanted: int) -> Matrix:
        first, end = self._first_window(run), self._first_window(run + 1)
        pieces = pieces_between(*lap, first * self._tokens // self.windows, end * self._tokens // self.windows)
        return pack_run(pieces, self._size, end - first, wanted)

    def pieces(self, lap: Lap, window: int) -> Matrix:
        run = self._run_of(window)
        return self._pack(lap, run, window - self._first_window(run))[:, :WINDOW]

    def holding(self, lap: Lap, documents: Ints) -> Ranges:
        starts, ends = lap.tokens_of(documents)
        outer_runs = set()
        ranges = [np.stack([ABSENT, ABSENT])]
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
            first, last = self._run_of_token(start), self._run_of_token(end - 1)
            outer_runs |= {first, last}
            if first + 1 < last:  # The runs between hold nothing else, and need no packing.
                ranges.append(np.array([[self._first_window(first + 1)], [self._first_window(last)]], np.int64))
        for run in outer_runs:
            pieces = self._pack(lap, run, ALL_WINDOWS)
            is_wanted = documents.take(documents.searchsorted(pieces[:, DOCUMENT]), mode="clip") == pieces[:, DOCUMENT]
            windows = pieces[is_wanted, WINDOW] + self._first_window(run)
            ranges.append(np.stack([windows, windows + 1]))
        firsts, lasts = np.sort(np.hstack(ranges))
        return firsts, lasts
