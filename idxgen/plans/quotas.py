"""Plans that give each class a count of its own: up to a cap, or by a power of its size."""

from typing import Any

import numpy as np

from ..arithmetic import offsets_of
from ..core.plan import FlatPlan
from ..core.shard import FlatReader
from ..fingerprint import Identity
from ..inputs.arguments import MAX_LENGTH, flag, integer, number
from ..inputs.groups import Groups, as_groups
from ..inputs.items import sample_count
from ..kernels.floats import raise_to
from ..kernels.keys import derive_key, purpose
from ..kernels.lookup import build_guide, fetch_members, locate, sizes_of
from ..kernels.permute import permute
from ..kernels.words import Floats, Ints
from .classes import ClassPlan, PerClass, count_per_class, open_windows

_QUOTA = purpose("classes quota")

MAX_POWER = 8
_TIE_BITS = 30  # Remainders that agree this far are tied; they differ only by the rounding of a power.


class _Quotas(ClassPlan):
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


def capped(
    labels: Any,
    *,
    target_size: int | None = None,
    per_class: PerClass | None = None,
    shuffle: bool = True,
    rotate: bool = False,
) -> FlatPlan:
    """At most a cap of distinct items from each class.

    Give the cap as `per_class`, or give `target_size` for the least cap that reaches it (0 or less takes
    everything). The selection depends on the seed alone, or moves on each epoch with `rotate`.

    >>> capped([0, 1, 1, 1, 1, 1], target_size=4, shuffle=False).indices().tolist()
    [0, 1, 2, 3]
    """
    if (target_size is None) == (per_class is None):
        raise TypeError(f"give one of target_size and per_class, got {target_size!r} and {per_class!r}")
    groups = as_groups(labels)
    cap = _cap_for(target_size, groups) if per_class is None else count_per_class(per_class, groups)
    quotas = np.minimum(groups.sizes, cap)
    return _Quotas("capped", groups, quotas, flag(shuffle, "shuffle"), flag(rotate, "rotate"))


def size_powers(groups: Groups, power: float) -> tuple[Floats, Groups]:
    """size ** power for each distinct class size, and the classes grouped by their size."""
    by_size = Groups(groups.sizes)
    return raise_to(float(power), by_size.classes.astype(np.float64)), by_size


def _largest_remainder(groups: Groups, power: float, length: int) -> Ints:
    """Each class's count. Python's integers keep the shares exact at any length."""
    powers, by_size = size_powers(groups, power)
    whole_scale = 2.0 ** (53 - np.frexp(powers.min())[1].item())  # Makes even the least power a whole number.
    weights = list(map(int, (powers * whole_scale).tolist()))
    total = sum(weight * classes for weight, classes in zip(weights, by_size.sizes.tolist(), strict=True))
    shares = [divmod(length * weight, total) for weight in weights]
    size_numbers = by_size.class_numbers()
    quotas = np.array([floor for floor, _ in shares], np.int64)[size_numbers]
    remainders = np.array([((rest << _TIE_BITS) + total // 2) // total for _, rest in shares], np.int64)
    largest_first = (-remainders)[size_numbers].argsort(kind="stable")
    quotas[largest_first[: length - int(quotas.sum())]] += 1
    return quotas


def tempered(labels: Any, *, power: float = 0.5, num_samples: int | None = None) -> FlatPlan:
    """Each class gets a share in proportion to its size ** power, shuffled: 0 is balanced, 1 is natural.

    Counts are rounded by largest remainder, ties to the lower class. Coverage is that of `balanced`.

    >>> indices = tempered([0] * 900 + [1] * 100).indices(seed=0, epoch=0)
    >>> int((indices >= 900).sum())
    250
    """
    groups = as_groups(labels)
    length = sample_count(num_samples, groups.labelled_size)
    quotas = _largest_remainder(groups, number(power, "power", -MAX_POWER, MAX_POWER), length)
    if not quotas.all():
        raise ValueError(
            f"num_samples must be large enough for every class to appear, but at {length} "
            f"class {groups.classes.tolist()[quotas.argmin()]!r} gets none. Raise num_samples, or bring power nearer 0"
        )
    return _Quotas("tempered", groups, quotas, shuffle=True, rotate=True)
