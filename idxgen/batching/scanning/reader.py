"""Reading an epoch of a rule over a source, window after window."""

from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...core.plan import FlatPlan
from ...core.shard import Batches, spans
from ...core.stream import join_batches, take_batches
from ...kernels.keys import derive_key, purpose
from ...kernels.words import ABSENT, Ints
from ..order import BatchOrder
from .batcher import NO_BATCHES, Batcher, LengthBatcher, Ragged, count_of
from .sources import WindowSize, change_positions, read_draws, unshuffled_cut

_WINDOW = purpose("batch rule window")
_TOP_UP = purpose("batch rule top-up")
_LEAST_STRETCH_PART = 8  # A top-up from less of an epoch would repeat a few rows again and again.
_KEPT_WINDOWS = 8  # For readers that jump back a little. From further back, the scan starts again.


class Recipe(NamedTuple):
    """All that a scan needs but the seed and the epoch. With `may_cut`, shuffled draws that do not fit are left out."""

    batcher: Batcher
    source: FlatPlan
    window: WindowSize
    length: int
    may_cut: bool
    shuffle: bool

    @property
    def _reorders(self) -> bool:
        """Whether the rule itself depends on the seed and the epoch."""
        return self.shuffle and self.batcher.cost is not None

    @property
    def needs_seed(self) -> bool:
        return self._reorders or self.source.needs_seed

    @property
    def needs_epoch(self) -> bool:
        return self._reorders or self.source.needs_epoch


class _Window(NamedTuple):
    """Batches `first` to `end` of the epoch, and all that the next window starts from.

    Attributes:
        drawn: how many draws have been read. Those beyond the source's epoch top it up.
        waiting: draws whose batch is not full yet.
        held: batches whose group of `ranks` is not complete yet.
        last_usable: `drawn`, as it was after the last window with a draw that belongs in a batch.
    """

    first: int = 0
    end: int = 0
    batches: Ragged = NO_BATCHES
    drawn: int = 0
    waiting: Ints = ABSENT
    held: Ragged = NO_BATCHES
    last_usable: int = 0


def _first(batches: Ragged, count: int) -> Ragged:
    indices, offsets = batches
    return indices[: offsets[count]], offsets[: count + 1]


class Scan:
    """The reader of one epoch."""

    def __init__(self, recipe: Recipe, seed: int, epoch: int) -> None:
        self._recipe = recipe
        self._epoch = epoch
        # Under one key for all epochs of a shuffled source, a cut would always keep the same bands of length.
        own_seed = seed if recipe.needs_seed else 0
        own_epoch = epoch if recipe.needs_epoch else 0
        self._key = derive_key(_WINDOW, own_seed, own_epoch)
        self._top_up_key = derive_key(_TOP_UP, own_seed, own_epoch)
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

    def draws_read(self, number: int) -> int:
        """How many draws have had a say in the batches up to this one."""
        return self._window_of(number).drawn

    def is_before_last_window(self, position: int) -> bool:
        """Return whether so many batches come before the last window, and so do not depend on the length."""
        window = _Window()
        while window.end < position:
            formed, key = self._form(window, self._recipe.may_cut)
            if formed.end >= self._recipe.length:
                return False
            window = self._finish(window, formed, key)
        return True

    def _window_of(self, number: int) -> _Window:
        earlier = (window for window in tuple(self._recent) if window.first <= number)
        window = max(earlier, key=lambda window: window.drawn, default=_Window())
        while window.end <= number:
            window = self._finish(window, *self._form(window, self._recipe.may_cut))
            self._recent.append(window)
        return window

    @cached_property
    def _last_stretch(self) -> range:
        """The positions of the source's epoch after its last change of weights, or more if those are too few."""
        source = self._recipe.source
        changes = change_positions(source, range(self._epoch, self._epoch + 1))
        least = min(len(source) // _LEAST_STRETCH_PART, self._recipe.window.draws)
        return range(min(max(changes, default=0) % len(source), len(source) - least), len(source))

    def _draws_after(self, last: _Window) -> Ints:
        """At least as many as are waiting, or those would be sorted again and again."""
        length = len(self._recipe.source)
        window = self._recipe.window.at_least(len(last.waiting))
        if last.drawn < length:
            return read_draws(self._read_source, last.drawn, window.end(last.drawn, length))
        return self._top_up(last.drawn - length, window)

    def _draws_up_to(self, end: int) -> Iterator[Ints]:
        for start, stop in spans(min(end, len(self._recipe.source)), self._recipe.window.draws):
            yield read_draws(self._read_source, start, stop)

    def _top_up(self, done: int, window: WindowSize) -> Ints:
        """Each lap goes round the last stretch from a random place, so that neighbours in storage stay together."""
        stretch = self._last_stretch
        size = len(stretch)
        lap, start = divmod(done, size)
        first = (derive_key(_TOP_UP, self._top_up_key, lap) + start) % size
        draws = np.arange(first - size, first - size + window.end(start, size) - start, dtype=np.int64)
        draws = draws % size + stretch.start
        self._read_source(draws)
        return draws

    def _form(self, last: _Window, may_cut: bool = False) -> tuple[_Window, int]:
        """The next window and its key, with no regard for groups, nor for the epoch's length unless it `may_cut`."""
        batcher, source, _, length, _, _ = self._recipe
        fresh = self._draws_after(last)
        drawn = last.drawn + len(fresh)
        usable = batcher.usable(fresh)
        last_usable = drawn if len(usable) else last.last_usable
        if drawn - last_usable > 3 * len(source):
            raise RuntimeError(
                f"epoch {self._epoch} of the source {source!r} has nothing to top up with, since keys ignores its "
                "rows. Build the source from the same Groups, or pass the plain column as keys"
            )
        draws = np.concatenate([last.waiting, usable])
        first = last.end + count_of(last.held)
        if len(draws) == 0:
            return _Window(first, first, drawn=drawn, last_usable=last_usable), 0
        kept = batcher.count_fitting(draws, length - first) if may_cut and drawn <= len(source) else len(draws)
        key = derive_key(_WINDOW, self._key, last.drawn)
        flush = kept < len(draws) or (drawn == len(source) and not batcher.drop_last)
        batches, waiting = batcher.form(draws[:kept], key, flush)
        waiting = np.append(waiting, draws[kept:])
        return _Window(first, first + count_of(batches), batches, drawn, waiting, last_usable=last_usable), key

    def _check_fit(self, last: _Window, window: _Window, kept: Ragged) -> None:
        """Raise if an epoch that ends with these batches of the window after `last` loses draws that it must hold."""
        batcher, source, _, length, may_cut, _ = self._recipe
        if window.drawn > len(source):
            return
        used = window.drawn - len(window.waiting) - len(window.batches[0]) + len(kept[0])
        if used == len(source) or (may_cut and unshuffled_cut(source, Fraction(used, len(source))) is None):
            return
        while last.drawn < len(source):
            last, _ = self._form(last)
        if last.end > length:
            raise RuntimeError(
                f"epoch {self._epoch} of the source {source!r} needs {last.end} batches, but {batcher.settings[0]} "
                f"has {length} batches an epoch, so draws would be missed. Pass num_batches={last.end}, or more, as "
                "other epochs may need, with check=False. If this rule is the whole plan, that takes a checkpoint "
                "saved now, or any other that does not lie in an epoch's last window"
            )

    def _finish(self, last: _Window, window: _Window, key: int) -> _Window:
        """Cut a newly formed window at the epoch's end, and put its batches in groups."""
        batcher, length = self._recipe.batcher, self._recipe.length
        batches = window.batches
        is_last = window.end >= length
        if is_last:
            batches = _first(batches, length - window.first)
            self._check_fit(last, window, batches)
        batches = batcher.padded(batches, self._draws_up_to(window.drawn))
        held = NO_BATCHES
        if isinstance(batcher, LengthBatcher) and batcher.cost.ranks > 1:
            batches, held = _in_groups(batcher, last.held, batches, key, is_last)
        return window._replace(first=last.end, end=last.end + count_of(batches), batches=batches, held=held)


def _in_groups(batcher: LengthBatcher, held: Ragged, fresh: Ragged, key: int, is_last: bool) -> tuple[Ragged, Ragged]:
    """The batches in groups of equal cost, and those of an incomplete group, which waits for the next window."""
    indices, offsets = join_batches([held, fresh])
    batches = indices, np.asarray(offsets, np.int64)
    count = count_of(batches)
    ranks = batcher.cost.ranks
    ready = count if is_last else count - count % ranks
    if not ready:
        return NO_BATCHES, batches
    numbers = BatchOrder(count, True, ranks, batcher.by_cost(batches)).look_up(key, 1, np.arange(count, dtype=np.int64))
    return take_batches(*batches, numbers[:ready]), take_batches(*batches, numbers[ready:])
