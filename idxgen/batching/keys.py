"""Batches whose rows share a key."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..arithmetic import offsets_of
from ..core.plan import BatchPlan
from ..inputs.arguments import flag, integer
from ..inputs.groups import Groups, as_groups
from ..kernels.words import Ints
from .fixed import Slots
from .order import BatchOrder

_ADVICE = "pass drop_last=True to grouped"


def _batch_sizes(batch_size: Any, groups: Groups) -> Ints:
    """One for each key."""
    if not isinstance(batch_size, Mapping):
        return np.full(groups.class_count, integer(batch_size, "batch_size", 1), np.int64)
    sizes = []
    for key in groups.classes.tolist():
        try:
            size = batch_size[key]
        except KeyError:
            raise ValueError(f"batch_size must have a count for every key, got none for {key!r:.80}") from None
        sizes.append(integer(size, f"batch_size[{key!r:.80}]", 1))
    return np.array(sizes, np.int64)


def _group_every_row(groups: Groups, sizes: Ints, drop_last: bool, shuffle: bool) -> BatchPlan:
    offsets, members = groups.tables()
    counts, rests = np.divmod(groups.sizes, sizes)
    has_short = not drop_last and rests.any()
    if has_short:
        counts += rests > 0
    keys = np.arange(len(counts)).repeat(counts)
    earlier = np.arange(len(keys)) - offsets_of(counts)[keys]
    starts = offsets[keys] + earlier * sizes[keys]
    ends = np.minimum(starts + sizes[keys], offsets[keys + 1])
    identity = "grouped", groups, sizes, drop_last, shuffle
    order = BatchOrder(len(keys), shuffle)
    advice = _ADVICE if has_short else None
    return Slots(identity, groups.dataset_size, (offsets, members), (starts, ends), None, order, None, advice)


def grouped(
    keys: Any, *, batch_size: int | Mapping[Any, int], drop_last: bool = False, shuffle: bool = True
) -> BatchPlan:
    """Every row once, in batches of one key: an aspect ratio, an image size, a task or a dataset.

    `batch_size` is a count, or a mapping from key to count. A key has at most one short batch, which `drop_last`
    leaves out. Keys take turns at random, in proportion. Unshuffled, they ascend.

    >>> plan = grouped(["b", "a", "b", "a", "a"], batch_size={"a": 2, "b": 4}, shuffle=False)
    >>> [batch.tolist() for batch in plan.shard()]
    [[1, 3], [4], [0, 2]]
    """
    groups = as_groups(keys, "keys", ignore=())
    sizes = _batch_sizes(batch_size, groups)
    return _group_every_row(groups, sizes, flag(drop_last, "drop_last"), flag(shuffle, "shuffle"))
