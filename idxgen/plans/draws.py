"""Plans that draw at random: uniformly or by weight, with or without replacement."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..inputs.arguments import MAX_SEED, flag, integer
from ..inputs.columns import complete, is_column, size_or_indices, weight_column
from ..kernels.draws import build_alias_table, draw_uniform, draw_weighted, time_race
from ..kernels.keys import purpose
from ..kernels.lookup import gather
from ..kernels.words import Floats, Ints
from ..plan import FlatPlan
from ..shard import FlatReader
from .items import on_items, sample_count
from .orders import shuffled

_CHOICE = purpose("capped choice") % 2**64  # Keeps a choice apart from a shuffle with the same seed.


class _Uniform(FlatPlan):
    _name = "uniform"

    def __init__(self, size: int, num_samples: int | None) -> None:
        self._length, self._dataset_size = sample_count(num_samples, size), size

    def _identity(self) -> tuple[Any, ...]:
        return "uniform", self._dataset_size, self._length

    def _open(self, seed: int, epoch: int) -> FlatReader:
        return partial(draw_uniform, self.reach, seed, epoch)


class _Weighted(FlatPlan):
    _name = "weighted"

    def __init__(self, weights: Floats, heaviest: float, num_samples: int | None) -> None:
        self._length, self._dataset_size = sample_count(num_samples, len(weights)), len(weights)
        self._table = np.empty(len(weights), np.int64)
        build_alias_table(weights, heaviest, self._table, np.empty_like(self._table))

    def _identity(self) -> tuple[Any, ...]:
        return "weighted", self._table, self._length

    def _open(self, seed: int, epoch: int) -> FlatReader:
        return partial(draw_weighted, self._table, seed, epoch)


class _Successive(FlatPlan):
    """Weighted draws without replacement. Their order is a table, built once per seed and epoch."""

    _name = "weighted"

    def __init__(self, weights: Floats, num_samples: int | None) -> None:
        self._rows = weights.nonzero()[0]
        self._length, self._dataset_size = sample_count(num_samples, len(self._rows)), len(weights)
        if self._length > len(self._rows):
            raise ValueError(
                f"num_samples must be at most the {len(self._rows)} positive weights "
                f"when drawing without replacement, got {self._length}"
            )
        self._fractions, exponents = np.frexp(weights[self._rows])
        self._exponents = exponents.astype(np.int64)
        self._latest: tuple[int, int, Ints] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_latest": None}

    def _identity(self) -> tuple[Any, ...]:
        return "successive", self._rows, self._fractions, self._exponents, self._length

    def _open(self, seed: int, epoch: int) -> FlatReader:
        latest = self._latest
        if latest is None or latest[:2] != (seed, epoch):
            latest = self._latest = seed, epoch, self._race(seed, epoch)
        return partial(gather, latest[2])

    def _race(self, seed: int, epoch: int) -> Ints:
        order = np.empty(len(self._rows), np.int64)
        flip, mask = time_race(self._fractions, self._exponents, seed, epoch, order)
        if 2 * self._length < len(order):
            order.partition(self._length)
            order = order[: self._length].copy()
        order.sort()  # All words differ, so every sorting algorithm agrees.
        order &= mask
        order ^= flip
        if len(self._rows) != self._dataset_size:
            gather(self._rows, order)
        return order


def uniform(items: Any, *, num_samples: int | None = None) -> FlatPlan:
    """Independent uniform draws, by default as many as there are items.

    >>> len(uniform(10, num_samples=25))
    25
    """
    return on_items(items, lambda size: _Uniform(size, num_samples))


def weighted(weights: Any, *, num_samples: int | None = None, replacement: bool = True) -> FlatPlan:
    """Draws in proportion to the weights. A weight of zero is never drawn.

    Without replacement each draw is among the items not yet drawn, by default until all of positive weight
    are. That order takes a sort of all weights per epoch, on every rank.

    >>> weighted([0, 2.5, 0], num_samples=3).indices(seed=0, epoch=0).tolist()
    [1, 1, 1]
    """
    column, heaviest = weight_column(weights)
    if flag(replacement, "replacement"):
        return _Weighted(column, heaviest, num_samples)
    return _Successive(column, num_samples)


def capped_choice(items: Any, size: int, *, replace: bool, seed: int, epoch: int = 0) -> NDArray[Any]:
    """A uniform choice in random order, distinct whenever there are enough items.

    With too few, `replace=False` gives them all and `replace=True` gives `size` independent draws.
    `items` is a size, an array of indices, or a column of other values such as names.

    >>> sorted(capped_choice(3, 5, replace=False, seed=0).tolist())
    [0, 1, 2]
    """
    size, replace = integer(size, "size"), flag(replace, "replace")
    values = complete(items, "items") if is_column(items) else None
    if values is None or values.dtype.kind in "biu" or len(values) == 0:
        count, values = size_or_indices(items if values is None else values)
    else:
        count = len(values)
    plan = uniform(count, num_samples=size) if replace and size > count else shuffled(count)
    chosen = plan.shard(seed=integer(seed, "seed", 0, MAX_SEED) ^ _CHOICE, epoch=epoch)[:size]
    return chosen if values is None else values[chosen]
