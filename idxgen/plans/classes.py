"""Plans that set how often each class appears, and use a class's items evenly across epochs."""

from functools import partial
from typing import Any, Literal

import numpy as np

from ..groups import Groups, as_groups
from ..inputs.arguments import MAX_LENGTH, epoch_length, flag, integer, number
from ..inputs.columns import offsets_of
from ..kernels.classes import balanced_rounds, class_quotas
from ..kernels.floats import raise_to
from ..kernels.lookup import build_guide
from ..kernels.words import Floats, Ints
from ..plan import FlatPlan
from ..shard import FlatReader
from .items import sample_count

PerClass = int | Literal["min", "median", "mean", "max"]

_MAX_POWER = 8
_TIE_BITS = 30  # Remainders that agree this far are tied; they differ only by the rounding of a power.


class _Balanced(FlatPlan):
    _name = "balanced"

    def __init__(self, groups: Groups, rounds: int, shuffle: bool) -> None:
        self._length, self._dataset_size = epoch_length(rounds * len(groups._classes)), groups.dataset_size
        self._needs_seed = self._needs_epoch = shuffle
        self._groups, self._law = groups, (rounds, shuffle)

    def _identity(self) -> tuple[Any, ...]:
        return "balanced", self._groups, *self._law

    def _open(self, seed: int, epoch: int) -> FlatReader:
        return partial(balanced_rounds, self._groups._offsets, self._groups._members, *self._law, seed, epoch)


class _Quotas(FlatPlan):
    def __init__(self, name: str, groups: Groups, quotas: Ints, shuffle: bool, rotate: bool) -> None:
        quota_offsets = offsets_of(quotas)
        self._name, self._length, self._dataset_size = name, int(quota_offsets[-1]), groups.dataset_size
        self._needs_seed = self._needs_epoch = shuffle
        self._groups, self._quota_offsets = groups, quota_offsets
        self._guide, self._rotate = build_guide(quota_offsets), rotate and shuffle

    def _identity(self) -> tuple[Any, ...]:
        return "quotas", self._groups, self._quota_offsets, self._needs_seed, self._rotate

    def _open(self, seed: int, epoch: int) -> FlatReader:
        turns = epoch if self._rotate else 0
        tables = self._groups._offsets, self._groups._members, self._quota_offsets, self._guide
        return partial(class_quotas, *tables, self._needs_seed, seed, epoch, turns)


def _count_per_class(per_class: Any, groups: Groups) -> int:
    if not isinstance(per_class, str):
        return integer(per_class, "per_class")
    middle = len(groups._classes) // 2
    match per_class:
        case "min":
            return int(groups.sizes.min())
        case "median":
            return int(np.partition(groups.sizes, middle)[middle])
        case "mean":
            return groups.dataset_size // len(groups._classes)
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
    if target > groups.dataset_size:
        raise ValueError(f"target_size must be at most the {groups.dataset_size} labelled rows, got {target}")
    if target <= 0:
        return groups.dataset_size
    # For any j, taking the j smallest classes whole and capping the rest bounds the cap from below.
    sizes = np.sort(groups.sizes)
    return int((-((sizes.cumsum() - sizes - target) // np.arange(len(sizes), 0, -1))).max())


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


def _size_powers(groups: Groups, power: float) -> tuple[Floats, Groups]:
    """size ** power for each distinct class size, and the classes grouped by their size."""
    by_size = Groups(groups.sizes)
    powers = by_size._classes.astype(np.float64)
    raise_to(float(power), powers)
    return powers, by_size


def _largest_remainder(groups: Groups, power: float, length: int) -> Ints:
    """Each class's count. Python's integers keep the shares exact at any length."""
    powers, by_size = _size_powers(groups, power)
    weights = list(map(int, (powers * 2.0 ** (53 - np.frexp(powers.min())[1].item())).tolist()))
    total = sum(map(int.__mul__, weights, by_size.sizes.tolist()))
    shares = [divmod(length * weight, total) for weight in weights]
    size_numbers = by_size.class_numbers()
    quotas = np.array([floor for floor, _ in shares], np.int64)[size_numbers]
    remainders = np.array([((rest << _TIE_BITS) + total // 2) // total for _, rest in shares], np.int64)
    quotas[(-remainders)[size_numbers].argsort(kind="stable")[: length - int(quotas.sum())]] += 1
    return quotas


def tempered(labels: Any, *, power: float = 0.5, num_samples: int | None = None) -> FlatPlan:
    """Each class gets a share in proportion to its size ** power, shuffled: 0 is balanced, 1 is natural.

    Counts are rounded by largest remainder, ties to the lower class. Coverage is that of `balanced`.

    >>> indices = tempered([0] * 900 + [1] * 100).indices(seed=0, epoch=0)
    >>> int((indices >= 900).sum())
    250
    """
    groups = as_groups(labels)
    length = sample_count(num_samples, groups.dataset_size)
    quotas = _largest_remainder(groups, number(power, "power", -_MAX_POWER, _MAX_POWER), length)
    if not quotas.all():
        raise ValueError(
            f"num_samples must be large enough for every class to appear, but at {length} "
            f"class {groups._classes[quotas.argmin()]} gets none"
        )
    return _Quotas("tempered", groups, quotas, shuffle=True, rotate=True)


def class_weights(labels: Any, *, power: float = 0.0) -> Floats:
    """A weight per row for `weighted`: its class's size ** (power - 1).

    >>> class_weights(["a", "a", "b"]).tolist()
    [0.5, 0.5, 1.0]
    """
    groups = as_groups(labels)
    powers, by_size = _size_powers(groups, number(power, "power", -_MAX_POWER, _MAX_POWER) - 1)
    return powers[by_size.class_numbers()][groups.class_numbers()]
