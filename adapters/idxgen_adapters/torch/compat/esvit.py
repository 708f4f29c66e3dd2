"""Drop-ins for esvit's class-aware samplers.

The dataset has `num_classes()`, and `get_class_boundaries()` with a half-open (start, end) for each class.
Empty classes are left out.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import idxgen
from idxgen.inputs.arguments import integer
from idxgen.inputs.columns import read_integers, refuse_rows

from ..samplers import Sampler
from .base import Argument, DropIn, method


def _plan_for(dataset: Any, strategy: Callable[[Any], idxgen.FlatPlan]) -> idxgen.FlatPlan:
    method(dataset, "num_classes")  # Its value undercounts where classes were filtered out, so the pairs decide.
    pairs = list(method(dataset, "get_class_boundaries")())
    if any(not hasattr(pair, "__len__") or len(pair) != 2 for pair in pairs):
        raise ValueError(f"get_class_boundaries() must give a (start, end) pair per class, got {pairs!r:.80}")
    starts, ends = (read_integers([pair[side] for pair in pairs], "class boundaries") for side in (0, 1))
    sizes = ends - starts
    refuse_rows(sizes < 0, ends, "a class's end", "not lie before its start")
    if not sizes.any():
        raise ValueError("get_class_boundaries() must give at least one class with items")
    size = len(dataset) if hasattr(dataset, "__len__") else int(ends.max())
    refuse_rows((ends > size) & (sizes > 0), ends, "a class's end", f"be at most the dataset's length, {size}")
    plan = strategy(np.arange(len(sizes), dtype=np.int64).repeat(sizes))
    shifts = (starts - (sizes.cumsum() - sizes))[sizes > 0]
    if plan.dataset_size == size and not shifts.any():
        return plan
    return plan.over(np.arange(plan.index_bound, dtype=np.int64) + shifts.repeat(sizes[sizes > 0]), dataset_size=size)


class _ClassAware(DropIn, Sampler):
    """The originals seed themselves with the epoch alone, so the seed is 0 unless given."""

    dataset: Any = Argument()
    shuffle: Any = Argument()

    def __init__(
        self,
        dataset: Any,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        *,
        seed: int = 0,
        world_size: int | None = None,
        **options: Any,
    ) -> None:
        if None not in (num_replicas, world_size) and num_replicas != world_size:
            raise ValueError(f"num_replicas and world_size are one setting, got {num_replicas} and {world_size}")
        self.dataset = dataset
        self.shuffle = shuffle
        world_size = world_size if num_replicas is None else num_replicas
        super().__init__(self.build_plan(), seed=seed, rank=rank, world_size=world_size, **options)


class ClassAwareDistributedSampler(_ClassAware):
    """Yield `num_samples_cls` rounds that each visit every class once.

    Args:
        dataset: it has `num_classes()`, and `get_class_boundaries()` with a half-open (start, end) for each class.
            Empty classes are left out.
        num_replicas: the world size.
        **options: the keywords of `Sampler`. The seed is 0 unless given.

    Raises:
        TypeError: if the dataset lacks one of those methods.
        ValueError: if the boundaries do not fit the dataset, or `num_replicas` and `world_size` differ.

    >>> from types import SimpleNamespace
    >>> dataset = SimpleNamespace(num_classes=lambda: 2, get_class_boundaries=lambda: [(0, 2), (2, 6)])
    >>> list(ClassAwareDistributedSampler(dataset, shuffle=False, num_samples_cls=2))
    [0, 2, 1, 3]
    """

    num_samples_cls = Argument()

    def __init__(
        self,
        dataset: Any,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        num_samples_cls: int = 1000,
        **options: Any,
    ) -> None:
        self.num_samples_cls = num_samples_cls
        super().__init__(dataset, num_replicas, rank, shuffle, **options)

    def build_plan(self) -> idxgen.Plan:
        rounds = integer(self.num_samples_cls, "num_samples_cls")
        return _plan_for(self.dataset, partial(idxgen.balanced, per_class=rounds, shuffle=self.shuffle))


class ClassAwareAverageSampler(_ClassAware):
    """Visit every class once a round, for as many rounds as the mean class size, rounded down.

    Args:
        dataset: it has `num_classes()`, and `get_class_boundaries()` with a half-open (start, end) for each class.
            Empty classes are left out.
        num_replicas: the world size.
        **options: the keywords of `Sampler`. The seed is 0 unless given.

    Raises:
        TypeError: if the dataset lacks one of those methods.
        ValueError: if the boundaries do not fit the dataset, or `num_replicas` and `world_size` differ.

    >>> from types import SimpleNamespace
    >>> dataset = SimpleNamespace(num_classes=lambda: 2, get_class_boundaries=lambda: [(0, 2), (2, 6)])
    >>> len(ClassAwareAverageSampler(dataset))
    6
    """

    def build_plan(self) -> idxgen.Plan:
        return _plan_for(self.dataset, partial(idxgen.balanced, per_class="mean", shuffle=self.shuffle))


class ClassAwareMedianSampler(_ClassAware):
    """Visit every class once a round, for as many rounds as the upper middle class size.

    Args:
        dataset: it has `num_classes()`, and `get_class_boundaries()` with a half-open (start, end) for each class.
            Empty classes are left out.
        num_replicas: the world size.
        **options: the keywords of `Sampler`. The seed is 0 unless given.

    Raises:
        TypeError: if the dataset lacks one of those methods.
        ValueError: if the boundaries do not fit the dataset, or `num_replicas` and `world_size` differ.

    >>> from types import SimpleNamespace
    >>> dataset = SimpleNamespace(num_classes=lambda: 2, get_class_boundaries=lambda: [(0, 2), (2, 6)])
    >>> len(ClassAwareMedianSampler(dataset))
    8
    """

    def build_plan(self) -> idxgen.Plan:
        return _plan_for(self.dataset, partial(idxgen.balanced, per_class="median", shuffle=self.shuffle))


class ClassAwareTargetSizeSampler(_ClassAware):
    """Yield a fixed selection with the least cap per class that reaches `target_size`, reordered each epoch.

    Args:
        dataset: it has `num_classes()`, and `get_class_boundaries()` with a half-open (start, end) for each class.
            Empty classes are left out.
        num_replicas: the world size.
        **options: the keywords of `Sampler`. The seed is 0 unless given.

    Raises:
        TypeError: if the dataset lacks one of those methods.
        ValueError: if the boundaries do not fit the dataset, or `num_replicas` and `world_size` differ.

    >>> from types import SimpleNamespace
    >>> dataset = SimpleNamespace(num_classes=lambda: 2, get_class_boundaries=lambda: [(0, 2), (2, 6)])
    >>> len(ClassAwareTargetSizeSampler(dataset, target_size=4))
    4
    """

    target_size = Argument()

    def __init__(
        self,
        dataset: Any,
        target_size: int,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        **options: Any,
    ) -> None:
        self.target_size = target_size
        super().__init__(dataset, num_replicas, rank, shuffle, **options)

    def build_plan(self) -> idxgen.Plan:
        return _plan_for(self.dataset, partial(idxgen.capped, target_size=self.target_size, shuffle=self.shuffle))
