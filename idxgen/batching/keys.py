"""Batches whose rows share a key."""

from collections.abc import Mapping
from typing import Any, Literal

from ..arithmetic import go_round, offsets_of
from ..core.calls import recorded
from ..core.plan import BatchPlan, FlatPlan
from ..inputs.aliases import LabelColumn
from ..inputs.arguments import MAX_BATCH, MAX_LENGTH, flag
from ..inputs.groups import Groups
from ..kernels.words import Ints
from .fixed import Slots
from .grouper import ADVICE, Grouper, cut_keys, refuse_starved
from .key_input import number_keys, read_batch_sizes, read_keys
from .order import BatchOrder
from .scanning.plan import scanned
from .scanning.sources import check_no_length, check_source


def _group_every_row(groups: Groups, sizes: Ints, drop_last: bool, shuffle: bool) -> BatchPlan:
    offsets, members = groups.tables()
    starts, ends, _ = cut_keys(offsets, sizes, keep_short=not drop_last)
    identity = "grouped", groups, sizes, drop_last, shuffle
    order = BatchOrder(len(starts), shuffle)
    advice = ADVICE if not drop_last and (groups.sizes % sizes).any() else None
    return Slots(identity, groups.dataset_size, (offsets, members), (starts, ends), None, order, None, advice)


def _group_and_pad(groups: Groups, sizes: Ints, shuffle: bool) -> BatchPlan:
    """A key's slots go round its rows, so its last batch ends with some from its first."""
    offsets, members = groups.tables()
    padded_sizes = -(-groups.sizes // sizes) * sizes
    starts, ends, _ = cut_keys(offsets_of(padded_sizes), sizes, keep_short=False)
    identity = "grouped", groups, sizes, "padded", shuffle
    slots = go_round(offsets, padded_sizes)
    return Slots(
        identity, groups.dataset_size, (offsets, members), (starts, ends), slots, BatchOrder(len(starts), shuffle)
    )


@recorded(columns=["keys"])
def grouped(
    keys: LabelColumn,
    *,
    batch_size: int | Mapping[Any, int],
    source: FlatPlan | None = None,
    num_batches: int | Literal["all"] | None = None,
    drop_last: bool = False,
    pad_last: bool = False,
    shuffle: bool = True,
    check: bool = True,
) -> BatchPlan:
    """Give every row once, in batches whose rows share one key.

    Keys take turns at random, in proportion. Unshuffled, they ascend. A key has at most one short batch.

    Args:
        keys: a value for each row, such as an aspect ratio, an image size, a task or a dataset.
        batch_size: a count, or a mapping from key to count.
        source: a flat plan over the same rows. The batches then hold its draws, and come as they fill.
        num_batches: with a source, the length: a count, or "all".
        drop_last: whether to leave out the short batches.
        pad_last: whether to fill each with other rows of its key, or else its own again.
        check: whether to refuse a length that would repeat or lose much of a source's data, and `drop_last` where a key
            never fills a batch.

    Raises:
        ValueError: for `drop_last` with `pad_last`, a key that `batch_size` lacks, or fractional keys that hardly
            repeat.

    >>> plan = grouped(["b", "a", "b", "a", "a"], batch_size={"a": 2, "b": 4}, shuffle=False)
    >>> [batch.tolist() for batch in plan.shard()]
    [[1, 3], [4], [0, 2]]
    """
    drop_last = flag(drop_last, "drop_last")
    pad_last = flag(pad_last, "pad_last")
    if drop_last and pad_last:
        raise ValueError("drop_last leaves a short batch out and pad_last fills it, so pass only one of them")
    most = MAX_BATCH if pad_last else MAX_LENGTH
    shuffle = flag(shuffle, "shuffle")
    check = flag(check, "check")
    if source is None:
        groups, distinct = read_keys(keys)
        sizes = read_batch_sizes(batch_size, distinct, most)
        check_no_length(num_batches, "keys")
        if drop_last and check:
            refuse_starved(groups.sizes < sizes, distinct, groups.sizes, groups.sizes, sizes)
        return (
            _group_and_pad(groups, sizes, shuffle) if pad_last else _group_every_row(groups, sizes, drop_last, shuffle)
        )
    numbering = number_keys(keys)
    sizes = read_batch_sizes(batch_size, numbering.labels, most)
    check_source(source, len(numbering.numbers), "keys")
    return scanned(Grouper(numbering, sizes, drop_last, pad_last, len(source)), source, num_batches, shuffle, check)
