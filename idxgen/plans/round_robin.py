"""Batches in which every class has its own slots."""

from functools import partial
from typing import Any

import numpy as np

from ..groups import Groups, as_groups
from ..inputs.arguments import flag, integer
from ..inputs.columns import complete
from ..kernels.round_robin import interleave_classes
from ..kernels.words import Ints
from ..plan import BatchPlan, FlatPlan, WholeRuns
from ..shard import FlatReader


class _Interleaved(FlatPlan):
    _name = "round_robin"

    def __init__(self, groups: Groups, chosen: Ints, rows: int, shuffle: bool) -> None:
        self._length, self._dataset_size = rows * len(chosen), groups.dataset_size
        self._needs_seed = self._needs_epoch = shuffle
        self._law = groups._offsets, groups._members, chosen, shuffle

    def _identity(self) -> tuple[Any, ...]:
        return "round_robin", *self._law, self._length

    def _open(self, seed: int, epoch: int) -> FlatReader:
        return partial(interleave_classes, *self._law, seed, epoch)


def _class_numbers(classes: Any, groups: Groups) -> Ints:
    if classes is None:
        return np.arange(len(groups._classes), dtype=np.int64)
    present = {label: number for number, label in enumerate(groups._classes.tolist())}
    chosen: dict[int, None] = {}
    for row, label in enumerate(complete(classes, "classes").tolist()):
        if label not in present:
            raise ValueError(f"classes must all have items, but no label is {label!r} (row {row})")
        if present[label] in chosen:
            raise ValueError(f"classes must be distinct, got {label!r} again at row {row}")
        chosen[present[label]] = None
    if not chosen:
        raise ValueError("classes must not be empty")
    return np.fromiter(chosen, np.int64)


def round_robin(
    labels: Any,
    *,
    batch_size: int,
    classes: Any = None,
    devices: int = 1,
    shuffle: bool = True,
    drop_last: bool = False,
) -> BatchPlan:
    """Slot j of a batch holds class j mod L, until the smallest class runs out. No index repeats.

    `classes` picks and orders the classes by value; by default all, ascending. Every batch splits evenly
    over `devices`, so a short last one is rounded down to that, or left out with `drop_last`.

    >>> plan = round_robin([0, 0, 0, 0, 1, 1, 1], batch_size=4, shuffle=False)
    >>> [batch.tolist() for batch in plan.shard()]
    [[0, 4, 1, 5], [2, 6]]
    """
    groups = as_groups(labels)
    chosen = _class_numbers(classes, groups)
    batch_size, devices = integer(batch_size, "batch_size", 1), integer(devices, "devices", 1)
    if batch_size % (len(chosen) * devices):
        raise ValueError(
            f"batch_size must be a multiple of {len(chosen)} classes x {devices} devices, got {batch_size}"
        )
    rows = int(groups.sizes[chosen].min())
    rows -= rows % (batch_size // len(chosen) if flag(drop_last, "drop_last") else devices)
    return WholeRuns(_Interleaved(groups, chosen, rows, flag(shuffle, "shuffle")), batch_size)
