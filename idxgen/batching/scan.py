"""Reading an epoch of a rule over a source, window after window."""

from collections import deque
from typing import NamedTuple

import numpy as np

from ..core.plan import FlatPlan
from ..core.shard import Batches
from ..core.stream import join_batches, take_batches
from ..kernels.keys import derive_key, purpose
from ..kernels.words import ABSENT, Ints
from .batcher import NO_BATCHES, Batcher, LengthBatcher, Ragged, count_of
from .demand import window_end
from .order import BatchOrder
from .sources import read_draws

_WINDOW = purpose("batch rule window")
_TOP_UP = purpose("batch rule top-up")
_KEPT_WINDOWS = 8  # For readers that jump back a little. From further back, the scan starts again.


class Recipe(NamedTuple):
    """All that a scan needs but the seed and the epoch. With `may_cut`, draws that do not fit are left out."""

    batcher: Batcher
    source: FlatPlan
    window: int
    length: int
    may_cut: bool
    shuffle: bool


class _Window(NamedTuple):
    """Batches `first` to `end` of the epoch, and all that the next window starts from.

    Attributes:
        drawn: how many draws have been read. Those beyond the source's epoch top it up.
        waiting: draws whose batch is not full yet.
        held: batches whose group of `ranks` is not complete yet.
    """

    first: int = 0
    end: int = 0
    batches: Ragged = NO_BATCHES
    drawn: int = 0
    waiting: Ints = ABSENT
    held: Ragged = NO_BATCHES


def _first(batches: Ragged, count: int) -> Ragged:
    indices, offsets = batches
    return indices[: offsets[count]], offsets[: count + 1]


class Scan:
    """The reader of one epoch."""

    def __init__(self, recipe: Recipe, seed: int, epoch: int) -> None:
        self._recipe = recipe
        self._seed = seed
        self._epoch = epoch
        self._key = derive_key(_WINDOW, seed, epoch) if recipe.shuffle else 0
        self._read_source = recipe.source.open(seed, epoch)
        self._recent: deque[_Window] = deque(maxlen=_KEPT_WINDOWS)

    def __call__(self, numbers: Ints) -> Batches:
        parts: list[Batches] = []
        while len(numbers):
            window = self._window_of(int(numbers[0]))
            inside = (numbers >= window.first) & (numbers < window.end)
            count = int(inside.argmin()) or len(numbers)
            parts.append(take_batches(*window.batches, numbers[:count] - window.first))
            numbers = numbers[count:]
        return join_batches(parts or [NO_BATCHES])

    def _window_of(self, number: int) -> _Window:
        earlier = (window for window in tuple(self._recent) if window.first <= number)
        window = max(earlier, key=lambda window: window.drawn, default=_Window())
        while window.end <= number:
            window = self._after(window)
            self._recent.append(window)
        return window

    def _draws_after(self, last: _Window) -> Ints:
        """At least as many as are waiting, or those would be sorted again and again."""
        source = self._recipe.source
        lap, start = divmod(last.drawn, len(source))
        read = source.open(derive_key(_TOP_UP, self._seed, lap), self._epoch) if lap else self._read_source
        return read_draws(read, start, window_end(start, max(self._recipe.window, len(last.waiting)), len(source)))

    def _after(self, last: _Window) -> _Window:
        batcher, source, _, length, may_cut, _ = self._recipe
        draws = self._draws_after(last)
        drawn = last.drawn + len(draws)
        key = derive_key(_WINDOW, self._key, last.drawn)
        flush = drawn == len(source) and not batcher.drop_last
        batches, waiting = batcher.form(np.concatenate([last.waiting, draws]), key, flush)
        room = length - last.end - count_of(last.held)
        is_last = count_of(batches) >= room
        if is_last:
            loses_draws = drawn < len(source) or (drawn == len(source) and count_of(batches) > room)
            if loses_draws and not may_cut:
                raise RuntimeError(
                    f"epoch {self._epoch} of the source {source!r} needs more than the {length} batches that were "
                    f"estimated for {batcher.settings[0]}. Pass a larger num_batches, which is then the length"
                )
            batches = _first(batches, room)
        held = NO_BATCHES
        if isinstance(batcher, LengthBatcher) and batcher.cost.ranks > 1:
            batches, held = _in_groups(batcher, last.held, batches, key, is_last)
        return _Window(last.end, last.end + count_of(batches), batches, drawn, waiting, held)


def _in_groups(batcher: LengthBatcher, held: Ragged, fresh: Ragged, key: int, is_last: bool) -> tuple[Ragged, Ragged]:
    """The batches in groups of equal cost, and those of an incomplete group, which waits for the next window."""
    indices, offsets = join_batches([held, fresh])
    batches = indices, np.asarray(offsets)
    count = count_of(batches)
    ranks = batcher.cost.ranks
    ready = count if is_last else count - count % ranks
    if not ready:
        return NO_BATCHES, batches
    numbers = BatchOrder(count, True, ranks, batcher.by_cost(batches)).look_up(key, 1, np.arange(count, dtype=np.int64))
    return take_batches(*batches, numbers[:ready]), take_batches(*batches, numbers[ready:])
