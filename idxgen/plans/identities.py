"""Batches of p identities with k items each, for metric learning and re-identification."""

from typing import Any

from ..groups import Groups, as_groups
from ..inputs.arguments import MAX_BATCH, epoch_length, integer
from ..inputs.columns import same_length
from ..kernels.identities import identity_batches
from ..kernels.words import ABSENT, Ints
from ..plan import BatchPlan
from ..shard import Batches, BatchReader


class _Identities(BatchPlan):
    _name = "identities"

    def __init__(self, groups: Groups, cameras: Groups | None, p: int, k: int, passes: int) -> None:
        self._length, self._largest = passes * -(-len(groups._classes) // p), p * k
        self._dataset_size = groups.dataset_size
        epoch_length(self._most_indices())
        tables = (groups._members, ABSENT, ABSENT) if cameras is None else _camera_runs(groups, cameras)
        self._law = groups._offsets, *tables, p, k

    def _identity(self) -> tuple[Any, ...]:
        return "identities", *self._law, self._length

    def _open(self, seed: int, epoch: int) -> BatchReader:
        def read(numbers: Ints) -> Batches:
            indices = identity_batches(*self._law, seed, epoch, numbers)
            return indices, range(0, len(indices) + 1, self._largest)

        return read


def _camera_runs(groups: Groups, cameras: Groups) -> tuple[Ints, Ints, Ints]:
    """The rows by identity and then camera, with the start and size of the run that each is in."""
    same_length(groups.dataset_size, "labels", cameras.dataset_size, "cameras")
    pairs = Groups(groups.class_numbers() * len(cameras._classes) + cameras.class_numbers())
    sizes = pairs.sizes
    return pairs._members, pairs._offsets[:-1].repeat(sizes), sizes.repeat(sizes)


def identities(labels: Any, *, p: int, k: int, cameras: Any = None, passes: int = 1) -> BatchPlan:
    """Batches of `p` distinct identities with `k` adjacent items each.

    A pass visits every identity, in full batches: the last is topped up from the pass's start. A block uses
    its identity's items as evenly as `k` allows. With `cameras` it is a uniform anchor, then items from other
    cameras than the anchor's (or any others, if there are none), distinct if there are enough.

    >>> plan = identities([0, 0, 1, 1, 2, 2], p=2, k=2)
    >>> [len(batch) for batch in plan.shard(seed=0, epoch=0)]
    [4, 4]
    """
    groups = as_groups(labels)
    p, k = integer(p, "p", 1), integer(k, "k", 1)
    if p > len(groups._classes):
        raise ValueError(f"p must be at most the {len(groups._classes)} identities in labels, got {p}")
    integer(p * k, "p * k", 1, MAX_BATCH)
    camera_groups = None if cameras is None else as_groups(cameras, "cameras")
    return _Identities(groups, camera_groups, p, k, integer(passes, "passes"))
