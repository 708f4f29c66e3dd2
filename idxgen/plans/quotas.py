"""Plans that give each class a count of its own, such as up to a cap."""

from typing import Any

import numpy as np

from ..arithmetic import offsets_of
from ..core.calls import recorded
from ..core.plan import FlatPlan
from ..core.shard import FlatReader
from ..fingerprint import Identity
from ..inputs.aliases import LabelColumn
from ..inputs.arguments import MAX_LENGTH, flag, integer
from ..inputs.groups import Groups, as_groups
from ..kernels.keys import derive_key, purpose
from ..kernels.lookup import build_guide, fetch_members, locate, sizes_of
from ..kernels.permute import permute
from ..kernels.words import Ints
from .classes import ClassPlan, PerClass, count_per_class, open_windows

_QUOTA = purpose("classes quota")


class Quotas(ClassPlan):
    """Each class fills a stretch of the epoch, before that is shuffled."""

    def __init__(self, name: str, groups: Groups, quotas: Ints, shuffle: bool, rotate: bool) -> None:
        self._quota_offsets = offsets_of(quotas)
        self._guide = build_guide(self._quota_offsets)
        self._widest = int(max(quotas.max(), groups.sizes.max()))
        self._shuffle = shuffle
        self._rotate = rotate and shuffle
        super().__init__(name, int(self._quota_offsets[-1]), groups, shuffle, quotas if self._rotate else None)

    def identity(self) -> Identity:
        return "quotas", self._groups, self._quota_offsets, self._shuffle, self._rotate

    def open(self, seed: int, epoch: int) -> FlatReader:
        offsets, members = self._groups.tables()
        key = derive_key(_QUOTA, seed, epoch)
        cover = open_windows(seed, epoch if self._rotate else 0, self._widest)

        def read(values: Ints) -> None:
            if self._shuffle:
                permute(values, key, len(self))
            classes = locate(self._quota_offsets, self._guide, values)
            if self._shuffle:
                cover(classes, sizes_of(offsets, classes), sizes_of(self._quota_offsets, classes), values)
            fetch_members(offsets, members, classes, values)

        return read


def _cap_for(target_size: Any, groups: Groups) -> int:
    """The least cap at which the classes together reach the target."""
    target = integer(target_size, "target_size", -MAX_LENGTH)
    if target > groups.labelled_size:
        raise ValueError(
            f"target_size must be at most the {groups.labelled_size} labelled rows, got {target}. "
            f"To repeat rows, use tempered(labels, num_samples={target})"
        )
    if target <= 0:
        return groups.labelled_size
    # For any j, taking the j smallest classes whole and capping the rest bounds the cap from below.
    sizes = np.sort(groups.sizes)
    missing = target - (sizes.cumsum() - sizes)
    capped_classes = np.arange(len(sizes), 0, -1, dtype=np.int64)
    return int(((missing + capped_classes - 1) // capped_classes).max())


@recorded(columns=["labels"])
def capped(
    labels: LabelColumn,
    *,
    target_size: int | None = None,
    per_class: PerClass | None = None,
    shuffle: bool = True,
    rotate: bool = False,
) -> FlatPlan:
    """Give distinct items from each class, up to a cap that all classes share.

    Args:
        target_size: sets the least cap that reaches so many rows. 0 or less takes everything.
        per_class: the cap itself: a count, or the "min", "median", "mean" or "max" of the class sizes.
        rotate: whether the selection moves on each epoch. Otherwise it depends on the seed alone.

    Raises:
        TypeError: unless exactly one of `target_size` and `per_class` is given.
        ValueError: if `target_size` exceeds the labelled rows.

    >>> capped([0, 1, 1, 1, 1, 1], target_size=4, shuffle=False).indices().tolist()
    [0, 1, 2, 3]
    """
    if (target_size is None) == (per_class is None):
        raise TypeError(f"give one of target_size and per_class, got {target_size!r} and {per_class!r}")
    groups = as_groups(labels)
    cap = _cap_for(target_size, groups) if per_class is None else count_per_class(per_class, groups)
    quotas = np.minimum(groups.sizes, cap)
    return Quotas("capped", groups, quotas, flag(shuffle, "shuffle"), flag(rotate, "rotate"))
