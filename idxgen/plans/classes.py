"""Plans that set how often each class appears, and use a class's items evenly across epochs."""

from functools import partial
from typing import Any, Literal

import numpy as np

from ..arithmetic import offsets_of
from ..core.description import Description
from ..core.plan import FlatPlan
from ..core.shard import FlatReader
from ..fingerprint import Identity
from ..inputs.arguments import MAX_LENGTH, epoch_length, flag, integer, number
from ..inputs.groups import Groups, as_groups
from ..inputs.items import sample_count
from ..kernels.classes import balanced_rounds, class_quotas
from ..kernels.floats import raise_to
from ..kernels.lookup import build_guide
from ..kernels.words import Floats, Ints

PerClass = int | Literal["min", "median", "mean", "max"]

MAX_POWER = 8
_TIE_BITS = 30  # Remainders that agree this far are tied; they differ only by the rounding of a power.


class _Balanced(FlatPlan):
    def __init__(self, groups: Groups, rounds: int, shuffle: bool) -> None:
        length = epoch_length(rounds * groups.class_count)
        super().__init__(Description("balanced", length, groups.dataset_size, needs_seed=shuffle, needs_epoch=shuffle))
        self._groups = groups
        self._rounds = rounds
        self._shuffle = shuffle

    def identity(self) -> Identity:
        return "balanced", self._groups, self._rounds, self._shuffle

    def open(self, seed: int, epoch: int) -> FlatReader:
        return partial(balanced_rounds, *self._groups.tables(), self._rounds, self._shuffle, seed, epoch)


class _Quotas(FlatPlan):
    def __init__(self, name: str, groups: Groups, quotas: Ints, shuffle: bool, rotate: bool) -> None:
        self._groups = groups
        self._quota_offsets = offsets_of(quotas)
        self._guide = build_guide(self._quota_offsets)
        self._shuffle = shuffle
        self._rotate = rotate and shuffle
        length = int(self._quota_offsets[-1])
        super().__init__(Description(name, length, groups.dataset_size, needs_seed=shuffle, needs_epoch=shuffle))

    def identity(self) -> Identity:
        return "quotas", self._groups, self._quota_offsets, self._shuffle, self._rotate

    def open(self, seed: int, epoch: int) -> FlatReader:
        turns = epoch if self._rotate else 0
        tables = *self._groups.tables(), self._quota_offsets, self._guide
        return partial(class_quotas, *tables, self._shuffle, seed, epoch, turns)


def _count_per_class(per_class: Any, groups: Groups) -> int:
    if not isinstance(per_class, str):
        return integer(per_class, "per_class")
    middle = groups.class_count // 2
    match per_class:
        case "min":
            return int(groups.sizes.min())
        case "median":
            return int(np.partition(groups.sizes, middle)[middle])
        case "mean":
            return groups.labelled_size // groups.class_count
        case "max":
            return int(groups.sizes.max())
    raise ValueError(f"per_class must be a count, 'min', 'median', 'mean' or 'max', got {per_class!r:.80}")


def balanced(labels: Any, *, per_class: PerClass = "mean", shuffle: bool = True) -> FlatPlan:
    """Rounds that visit each class once, `per_class` of them.

    "mean" rounds down and "median" is the upper middle size. The use counts of a class's items differ by
    at most 1 over any run of epochs. Without shuffling, every epoch is the same.

    >>> balanced([0, 1, 1, 2, 2, 2], per_class=3, shuffle=False).indices().tolist()
    [0, 1, 3, 0, 2, 4, 0, 1, 5]
    """
    groups = as_groups(labels)
    return _Balanced(groups, _count_per_class(per_class, groups), flag(shuffle, "shuffle"))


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
    capped_classes = np.arange(len(sizes), 0, -1)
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
    cap = _cap_for(target_size, groups) if per_class is None else _count_per_class(per_class, groups)
    quotas = np.minimum(groups.sizes, cap)
    return _Quotas("capped", groups, quotas, flag(shuffle, "shuffle"), flag(rotate, "rotate"))


def size_powers(groups: Groups, power: float) -> tuple[Floats, Groups]:
    """size ** power for each distinct class size, and the classes grouped by their size."""
    by_size = Groups(groups.sizes)
    powers = by_size.classes.astype(np.float64)
    raise_to(float(power), powers)
    return powers, by_size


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
