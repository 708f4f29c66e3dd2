"""Batches of p identities with k items each, for metric learning and re-identification."""

from typing import Literal

import numpy as np

from ..arithmetic import divide_up
from ..core.calls import recorded
from ..core.description import Description
from ..core.past import starts_afresh
from ..core.plan import BatchPlan
from ..core.shard import Batches, BatchReader, equal_batches
from ..fingerprint import Identity
from ..inputs.aliases import LabelColumn
from ..inputs.arguments import MAX_BATCH, epoch_length, integer
from ..inputs.columns import check_same_length
from ..inputs.groups import Groups, as_groups
from ..kernels.identities import identity_batches
from ..kernels.words import ABSENT, Ints
from .covering import CoveringIdentities


class _Identities(BatchPlan):
    _past = starts_afresh

    def __init__(self, groups: Groups, cameras: Groups | None, p: int, k: int, passes: int, may_repeat: bool) -> None:
        length = passes * divide_up(groups.class_count, p)
        epoch_length(length * p * k)
        super().__init__(Description("identities", length, groups.dataset_size, batch_size=p * k, block_size=k))
        self._offsets, self._members = groups.tables()
        self._run_starts = self._run_sizes = ABSENT
        if cameras is not None:
            self._members, self._run_starts, self._run_sizes = _camera_runs(groups, cameras)
        self._ignoring = groups.ignoring()
        self._p = p
        self._k = k
        self._least_pool = 1 if may_repeat or cameras is None else max(k - 1, 1)

    def identity(self) -> Identity:
        tables = self._offsets, self._members, self._run_starts, self._run_sizes
        no_repeats = ("no repeats",) if self._least_pool > 1 else ()
        return "identities", *tables, self._p, self._k, len(self), *self._ignoring, *no_repeats

    def open(self, seed: int, epoch: int) -> BatchReader:
        tables = self._offsets, self._members, self._run_starts, self._run_sizes

        def read(numbers: Ints) -> Batches:
            indices = identity_batches(*tables, self._p, self._k, self._least_pool, seed, epoch, numbers)
            return equal_batches(indices, self._p * self._k)

        return read


def _camera_runs(groups: Groups, cameras: Groups) -> tuple[Ints, Ints, Ints]:
    """The rows by identity and then camera, with the start and size of the run that each is in."""
    check_same_length(groups.dataset_size, "labels", cameras.dataset_size, "cameras")
    labelled = groups.members
    camera_numbers = cameras.class_numbers()[labelled]
    if camera_numbers.min() < 0:
        raise ValueError(
            f"cameras must not ignore a row that has an identity, got row {labelled[camera_numbers.argmin()]}. "
            "Pass Groups(cameras, ignore=()) to count its value as one more camera"
        )
    first_pairs = np.arange(groups.class_count, dtype=np.int64) * cameras.class_count
    pairs = Groups(first_pairs.repeat(groups.sizes) + camera_numbers)
    sizes = pairs.sizes
    return labelled[pairs.members], pairs.offsets[:-1].repeat(sizes), sizes.repeat(sizes)


def _without_short(groups: Groups, p: int, k: int) -> Groups:
    is_kept = groups.sizes >= k
    if p > is_kept.sum():
        raise ValueError(
            f"p must be at most the {is_kept.sum()} identities that have k={k} rows, got {p}. Lower p or k, or pass "
            'short="repeat" to fill the blocks of smaller identities with their own rows'
        )
    if is_kept.all():
        return groups
    numbers = groups.class_numbers()
    return Groups(np.where(is_kept[numbers], numbers, -1), ignore=-1)


@recorded(columns=["labels", "cameras"])
def identities(
    labels: LabelColumn,
    *,
    p: int,
    k: int,
    cameras: LabelColumn | None = None,
    passes: int = 1,
    cover: Literal["identities", "items"] = "identities",
    short: Literal["repeat", "skip"] = "repeat",
) -> BatchPlan:
    """Give batches of `p` distinct identities, with a block of `k` adjacent items for each.

    A pass visits every identity, in full batches: the last is topped up from the pass's start. A block uses its
    identity's items as evenly as `k` allows.

    Args:
        labels: the identity of each row.
        cameras: the camera of each row. A block is then a uniform anchor, and items from other cameras than the
            anchor's (or any others, if there are none), distinct if there are enough.
        passes: how many passes make an epoch.
        cover: with "items", a pass uses every row: an identity of n rows gets ceil(n / k) blocks, in different batches.
        short: whether an identity of fewer than `k` rows repeats them, or is left out. With "skip", no block holds a
            row twice.

    Raises:
        ValueError: if there are fewer than `p` identities. With `cover="items"`, for `cameras`, or if a pass would hold
            more than twice the rows.

    >>> plan = identities([0, 0, 1, 1, 2, 2], p=2, k=2)
    >>> [len(batch) for batch in plan.shard(seed=0, epoch=0)]
    [4, 4]
    """
    groups = as_groups(labels)
    p = integer(p, "p", 1)
    k = integer(k, "k", 1)
    if not isinstance(short, str) or short not in ("repeat", "skip"):
        raise ValueError(f'short must be "repeat" or "skip", got {short!r:.80}')
    if p > groups.class_count:
        raise ValueError(f"p must be at most the {groups.class_count} identities in labels, got {p}")
    if short == "skip":
        groups = _without_short(groups, p, k)
    integer(p * k, "p * k", 1, MAX_BATCH)
    passes = integer(passes, "passes")
    if cover not in ("identities", "items"):
        raise ValueError(f'cover must be "identities" or "items", got {cover!r:.80}')
    if cover == "items":
        if cameras is not None:
            raise ValueError('cameras choose the items of a block, so leave them out, or pass cover="identities"')
        return CoveringIdentities(groups, p, k, passes)
    camera_groups = None if cameras is None else as_groups(cameras, "cameras", ignore=())
    return _Identities(groups, camera_groups, p, k, passes, may_repeat=short == "repeat")
