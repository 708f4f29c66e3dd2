"""Batches in which every class has its own slots."""

from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np

from ..arithmetic import divide_up
from ..combinators.batch import WholeBatches
from ..core.calls import recorded
from ..core.description import Description
from ..core.past import starts_afresh
from ..core.plan import BatchPlan, FlatPlan
from ..core.shard import FlatReader
from ..fingerprint import Identity
from ..inputs.aliases import LabelColumn
from ..inputs.arguments import flag, integer
from ..inputs.groups import Groups, as_groups
from ..inputs.labels import label_values, read_labels
from ..kernels.round_robin import interleave_classes
from ..kernels.words import Ints


class _Interleaved(FlatPlan):
    _past = starts_afresh

    def __init__(self, groups: Groups, chosen: Ints, rows: int, shuffle: bool) -> None:
        length = rows * len(chosen)
        description = Description("round_robin", length, groups.dataset_size, needs_seed=shuffle, needs_epoch=shuffle)
        super().__init__(description)
        self._groups = groups
        self._chosen = chosen
        self._shuffle = shuffle

    def identity(self) -> Identity:
        return "round_robin", *self._groups.identity(), self._chosen, self._shuffle, len(self)

    def open(self, seed: int, epoch: int) -> FlatReader:
        return partial(interleave_classes, *self._groups.tables(), self._chosen, self._shuffle, seed, epoch)


def _class_numbers(classes: Any, groups: Groups) -> Ints:
    if classes is None:
        return np.arange(groups.class_count, dtype=np.int64)
    present = {label: number for number, label in enumerate(label_values(groups.classes))}
    chosen: dict[int, None] = {}
    for row, label in enumerate(read_labels(classes, "classes")):
        if label not in present:
            raise ValueError(
                f"classes must all have items, but no label is {label!r} (row {row}). "
                f"The labels start with {list(present)[:5]!r:.80}"
            )
        if present[label] in chosen:
            raise ValueError(f"classes must be distinct, got {label!r} again at row {row}")
        chosen[present[label]] = None
    if not chosen:
        raise ValueError("classes must not be empty")
    return np.fromiter(chosen, np.int64)


@recorded(columns=["labels"])
def round_robin(
    labels: LabelColumn,
    *,
    batch_size: int,
    classes: Iterable[Any] | None = None,
    devices: int = 1,
    shuffle: bool = True,
    drop_last: bool = False,
) -> BatchPlan:
    """Give batches in which the classes take turns, until the smallest class runs out.

    With L classes, slot j of a batch holds class j mod L. No index repeats.

    Args:
        classes: picks and orders the classes by value. By default all, ascending.
        devices: every batch splits evenly over so many, so a short last one is rounded down to that.
        drop_last: whether to leave out a short last batch.

    Raises:
        ValueError: if `batch_size` is no multiple of L * `devices`, or `classes` is empty, repeats a class or names one
            without rows.

    >>> plan = round_robin([0, 0, 0, 0, 1, 1, 1], batch_size=4, shuffle=False)
    >>> [batch.tolist() for batch in plan.shard()]
    [[0, 4, 1, 5], [2, 6]]
    """
    groups = as_groups(labels)
    chosen = _class_numbers(classes, groups)
    batch_size = integer(batch_size, "batch_size", 1)
    devices = integer(devices, "devices", 1)
    multiple = len(chosen) * devices
    if batch_size % multiple:
        raise ValueError(
            f"batch_size must be a multiple of {len(chosen)} classes x {devices} devices, got {batch_size}. "
            f"The next one is {divide_up(batch_size, multiple) * multiple}"
        )
    rows = int(groups.sizes[chosen].min())
    rows -= rows % (batch_size // len(chosen) if flag(drop_last, "drop_last") else devices)
    slots = _Interleaved(groups, chosen, rows, flag(shuffle, "shuffle"))
    return WholeBatches(slots, batch_size, "round_robin", short_batches="pass drop_last=True to round_robin")
