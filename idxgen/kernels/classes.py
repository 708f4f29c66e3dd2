"""Epochs with a set count per class. Rows come grouped: class c is members[offsets[c]:offsets[c + 1]].

Coverage: each class has one order per seed, and every epoch takes the next window of it, wrapping around.
"""

import numpy as np

from .divide import NARROW, quotient, wide_divmod
from .jit import kernel
from .keys import derive, derive_key, purpose
from .lookup import fetch_members, locate, shuffle_within, sizes_of
from .permute import permute, permute_lanes
from .words import Ints, b8, i64

_CLASS_ORDER = purpose("classes class order")
_ROUND = purpose("classes round")
_LAP = purpose("classes lap")
_QUOTA = purpose("classes quota")


@kernel
def _cover(seed: int, turns: int, classes: Ints, sizes: Ints, widths: Ints, slots: Ints) -> None:
    """From slots of each class's window, after it has moved on `turns` times, to slots of the class."""
    widest = 0
    for i in range(len(slots)):
        widest = max(widest, widths[i], sizes[i])
    if turns < NARROW // (widest + 1):
        for i in range(len(slots)):
            slot = turns * widths[i] + slots[i]
            slots[i] = slot - quotient(slot, sizes[i], b8(True)) * sizes[i]
    else:
        for i in range(len(slots)):
            slots[i] = wide_divmod(turns, widths[i] % sizes[i], slots[i], sizes[i])[1]
    shuffle_within(derive_key(i64(_CLASS_ORDER), seed, i64(0)), classes, sizes, slots)


@kernel
def balanced_rounds(
    offsets: Ints, members: Ints, rounds: int, shuffle: bool, seed: int, epoch: int, values: Ints
) -> None:
    """Rounds that visit each class once. A class runs whole laps, then a window of what is left over."""
    count = len(offsets) - 1
    lanes = len(values)
    narrow = max(count * rounds, len(members)) < NARROW
    classes = np.empty(lanes, np.int64)
    widths = np.empty(lanes, np.int64)
    for i in range(lanes):
        visit = quotient(values[i], count, narrow)
        values[i], classes[i], widths[i] = visit, values[i] - visit * count, count
    if shuffle:
        shuffle_within(derive_key(i64(_ROUND), seed, epoch), values, widths, classes)
    sizes = sizes_of(offsets, classes)
    keys = np.empty(lanes, np.int64)
    key = derive_key(i64(_LAP), seed, epoch)
    for i in range(lanes):
        lap_start = quotient(values[i], sizes[i], narrow) * sizes[i]
        values[i] -= lap_start
        widths[i] = min(sizes[i], rounds - lap_start)
        keys[i] = derive(key, lap_start * count + classes[i])  # One number for each lap of each class.
    if shuffle:
        permute_lanes(values, keys, widths)
        _cover(seed, epoch, classes, sizes, widths, values)
    fetch_members(offsets, members, classes, values)


@kernel
def class_quotas(
    offsets: Ints,
    members: Ints,
    quota_offsets: Ints,
    guide: Ints,
    shuffle: bool,
    seed: int,
    epoch: int,
    turns: int,
    values: Ints,
) -> None:
    """Class c fills quota_offsets[c]:quota_offsets[c + 1] of the epoch, before the epoch is shuffled."""
    if shuffle:
        permute(values, derive_key(i64(_QUOTA), seed, epoch), quota_offsets[-1])
    classes = locate(quota_offsets, guide, values)
    if shuffle:
        _cover(seed, turns, classes, sizes_of(offsets, classes), sizes_of(quota_offsets, classes), values)
    fetch_members(offsets, members, classes, values)
