"""Plans that draw at random: uniformly or by weight, with or without replacement."""

from functools import partial
from typing import Any

import numpy as np

from ..core.calls import recorded
from ..core.description import Description
from ..core.past import draws_independently, starts_afresh
from ..core.plan import FlatPlan
from ..core.shard import FlatReader
from ..fingerprint import Identity
from ..inputs.aliases import Integers, NumberColumn
from ..inputs.arguments import flag
from ..inputs.columns import read_weights
from ..inputs.items import sample_count
from ..kernels.draws import build_alias_table, draw_uniform, draw_weighted, time_race
from ..kernels.lookup import gather
from ..kernels.words import Floats, Ints
from .items import on_items


class _Uniform(FlatPlan):
    _past = draws_independently

    def __init__(self, size: int, num_samples: int | None) -> None:
        length = sample_count(num_samples, size)
        super().__init__(Description("uniform", length, size, favours_no_row=True, is_well_mixed=True))

    def identity(self) -> Identity:
        return "uniform", self.index_bound, len(self)

    def open(self, seed: int, epoch: int) -> FlatReader:
        return partial(draw_uniform, self.index_bound, seed, epoch)


class _Weighted(FlatPlan):
    _past = draws_independently

    def __init__(self, weights: Floats, heaviest: float, num_samples: int | None) -> None:
        length = sample_count(num_samples, len(weights))
        super().__init__(Description("weighted", length, len(weights), is_well_mixed=True))
        self._table = np.empty(len(weights), np.int64)
        build_alias_table(weights, heaviest, self._table, np.empty_like(self._table))

    def identity(self) -> Identity:
        return "weighted", self._table, len(self)

    def open(self, seed: int, epoch: int) -> FlatReader:
        return partial(draw_weighted, self._table, seed, epoch)


class _Successive(FlatPlan):
    """Weighted draws without replacement. Their order is a table, built once per seed and epoch."""

    _past = starts_afresh

    def __init__(self, weights: Floats, num_samples: int | None) -> None:
        self._rows = weights.nonzero()[0]
        super().__init__(Description("weighted", sample_count(num_samples, len(self._rows)), len(weights)))
        if len(self) > len(self._rows):
            raise ValueError(
                f"num_samples must be at most the {len(self._rows)} positive weights "
                f"when drawing without replacement, got {len(self)}. Leave it out, or pass replacement=True"
            )
        self._fractions, exponents = np.frexp(weights[self._rows])
        self._exponents = exponents.astype(np.int64)
        self._latest: tuple[int, int, Ints] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_latest": None}

    def identity(self) -> Identity:
        return "successive", self._rows, self._fractions, self._exponents, len(self)

    def open(self, seed: int, epoch: int) -> FlatReader:
        latest = self._latest
        if latest is None or latest[:2] != (seed, epoch):
            latest = self._latest = seed, epoch, self._race(seed, epoch)
        return partial(gather, latest[2])

    def _race(self, seed: int, epoch: int) -> Ints:
        order = np.empty(len(self._rows), np.int64)
        flip, mask = time_race(self._fractions, self._exponents, seed, epoch, order)
        if 2 * len(self) < len(order):
            order.partition(len(self))
            order = order[: len(self)].copy()
        order.sort()  # All words differ, so every sorting algorithm agrees.
        order &= mask
        order ^= flip
        if len(self._rows) != self.dataset_size:
            gather(self._rows, order)
        return order


@recorded(columns=["items"])
def uniform(items: Integers, *, num_samples: int | None = None) -> FlatPlan:
    """Draw items independently, each with the same probability.

    Args:
        items: a size, or an array or range of indices.
        num_samples: the draws of an epoch. By default, as many as there are items.

    Raises:
        ValueError: if there are samples to draw and no items.

    >>> len(uniform(10, num_samples=25))
    25
    """
    return on_items(items, lambda size: _Uniform(size, num_samples))


@recorded(columns=["weights"])
def weighted(weights: NumberColumn, *, num_samples: int | None = None, replacement: bool = True) -> FlatPlan:
    """Draw rows in proportion to their weights. A weight of zero is never drawn.

    Args:
        weights: a number for each row. They need not add up to 1.
        num_samples: the draws of an epoch. By default, one for each row, or without replacement, one for each positive
            weight.
        replacement: False makes each draw among the rows not yet drawn. That order takes a sort of all weights per
            epoch, on every rank.

    Raises:
        ValueError: if a weight is negative or not finite, or all are zero. Without replacement, if `num_samples`
            exceeds the number of positive weights.

    >>> weighted([0, 2.5, 0], num_samples=3).indices(seed=0, epoch=0).tolist()
    [1, 1, 1]
    """
    column, heaviest = read_weights(weights)
    if flag(replacement, "replacement"):
        return _Weighted(column, heaviest, num_samples)
    return _Successive(column, num_samples)
