"""Repeat-factor sampling for data with several labels per item."""

from functools import partial
from typing import Any

import numpy as np

from ..arithmetic import offsets_of
from ..core.calls import recorded
from ..core.description import Description
from ..core.past import starts_afresh
from ..core.plan import FlatPlan
from ..core.shard import FlatReader
from ..fingerprint import Identity
from ..inputs.aliases import ColumnLike
from ..inputs.arguments import number
from ..inputs.groups import Groups
from ..inputs.label_sets import LabelSets, read_label_lists
from ..inputs.multi_hot import read_multi_hot
from ..kernels.lookup import build_guide
from ..kernels.repeats import rarest_label_counts, repeat_items
from ..kernels.words import Ints

_UNIT_BITS = 40  # Fine enough to be fair, and coarse enough to hide the rounding of a square root.


class _RepeatFactor(FlatPlan):
    _past = starts_afresh

    def __init__(self, rarest: Ints, threshold: float) -> None:
        size = len(rarest)
        self._groups = Groups(np.where(rarest < threshold * size, rarest, 0))
        carriers = self._groups.classes
        factors = np.sqrt(threshold * size / np.maximum(carriers, 1))
        extras = np.where(carriers > 0, factors - 1, 0)
        rough_length = int(extras.astype(np.int64) @ self._groups.sizes) + size
        self._unit_bits = min(_UNIT_BITS, 61 - rough_length.bit_length())
        unit = 1 << self._unit_bits
        widths = (extras * unit + 2.0**-8).astype(np.int64) * self._groups.sizes
        self._line = _stretched_offsets(widths, unit)
        self._guide = build_guide(self._line)
        length = size + int(self._line[-1]) // unit
        super().__init__(Description("repeat_factor", length, size, is_well_mixed=True))

    def identity(self) -> Identity:
        return "repeat_factor", self._groups, self._line, self._unit_bits

    def open(self, seed: int, epoch: int) -> FlatReader:
        tables = *self._groups.tables(), self._line, self._guide
        return partial(repeat_items, *tables, self._unit_bits, seed, epoch)


def _stretched_offsets(widths: Ints, unit: int) -> Ints:
    """The offsets of the widths, stretched to a whole number of units, none past its ceiling."""
    offsets = offsets_of(widths)
    if missing := -int(offsets[-1]) % unit:
        room = -widths & (unit - 1)
        shares = np.minimum(np.ceil(room * (missing / int(room.sum()))).astype(np.int64) + 1, room)
        offsets += np.minimum(offsets_of(shares), missing)
    return offsets


def _rarest_counts(label_sets: LabelSets) -> Ints:
    """For each item, how many items carry its rarest label."""
    offsets, labels, classes = label_sets
    rarest = np.empty(len(offsets) - 1, np.int64)
    rarest_label_counts(offsets, labels, classes, rarest)
    return rarest


@recorded(columns=["label_lists", "multi_hot"])
def repeat_factor(
    label_lists: ColumnLike | None = None, *, multi_hot: Any = None, threshold: float, ignore: Any = None
) -> FlatPlan:
    """Give every item, and those that carry rare labels more often (Gupta, Dollar and Girshick, 2019).

    If a fraction f of the items carries an item's rarest label, its factor is max(1, sqrt(threshold / f)); without
    labels it is 1. Each epoch holds the item the floor or the ceiling of that many times, shuffled. The length is the
    factors' sum, rounded up.

    Args:
        label_lists: a list of labels for each item.
        multi_hot: in its place, a 0/1 matrix with a row for each item: dense, SciPy sparse, or a column of lists.
        threshold: the fraction of the items, from 0 to 1, below which a label is rare.
        ignore: labels in `label_lists` that do not count, such as padding, as for `Groups`.

    Raises:
        TypeError: unless exactly one of `label_lists` and `multi_hot` is given, and for `ignore` with `multi_hot`.

    >>> len(repeat_factor([["rare"]] * 4 + [["common"]] * 96, threshold=0.09))
    102
    """
    if (label_lists is None) == (multi_hot is None):
        raise TypeError("give one of label_lists and multi_hot")
    threshold = number(threshold, "threshold", 0, 1)
    if multi_hot is not None and ignore is not None:
        raise TypeError("ignore applies to label_lists; leave those columns out of multi_hot instead")
    rarest = _rarest_counts(
        read_label_lists(label_lists, ignore=ignore) if multi_hot is None else read_multi_hot(multi_hot)
    )
    return _RepeatFactor(rarest, threshold)
