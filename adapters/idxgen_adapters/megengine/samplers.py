"""Any plan as a MegEngine sampler, and drop-ins for MegEngine's own."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any

import idxgen
from idxgen.arithmetic import divide_up
from idxgen.core.layout import Tail
from idxgen.inputs.aliases import NumberColumn, RowNumbers
from idxgen.inputs.arguments import integer, rank_in_world
from idxgen.inputs.columns import check_same_length, is_column
from idxgen.running import Adapter, Endless, Lists, PassIterator

from .base import Planned, Sampler, checked, runs
from .feed import PlanFeed, place


class PlanSampler(Adapter, Sampler):
    """Run any batch plan as a MapSampler. Its batches are the plan's, so it has no steps to override.

    Each pass takes the next epoch. The rank is MegEngine's unless given.

    Args:
        seed: the same number on every rank. A random plan needs one.
        tail: how to settle a last step that cannot serve every rank: "pad" repeats, "drop" leaves it out, and "exact"
            lets the ranks differ.
        auto_epoch: whether to ignore `set_epoch`.

    Raises:
        ValueError: if ranks would take unequal numbers of steps and there is no `tail`.

    >>> list(PlanSampler(idxgen.sequential(5).batch(2)))
    [[0, 1], [2, 3], [4]]
    """

    def __init__(
        self,
        plan: idxgen.BatchPlan,
        *,
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        tail: Tail | None = None,
        auto_epoch: bool = False,
    ) -> None:
        rank, world_size = place(rank, world_size)
        self.feed = PlanFeed(
            plan, Lists(), seed=seed, rank=rank, world_size=world_size, tail=tail, auto_epoch=auto_epoch
        )

    @property
    def batch_size(self) -> None:
        """MegEngine's workers read it."""

    def __iter__(self) -> PassIterator:
        return PassIterator(self.feed)

    def batch(self) -> Iterator[list[int]]:
        """The next pass."""
        return iter(self)


def _on_indices(strategy: Any, indices: Any, size: int) -> idxgen.FlatPlan:
    if indices is None:
        return strategy(size)
    if not (is_column(indices) and hasattr(indices, "__len__")):
        raise ValueError(f"indices must be a list or an array, got {indices!r:.80}")
    return strategy(len(indices)).over(indices, dataset_size=size)


class SequentialSampler(Planned):
    """Yield batches of the dataset, or of `indices`, in order.

    The rank is MegEngine's unless given.

    Raises:
        ValueError: if `indices` is not a list or an array.

    >>> list(SequentialSampler("abcde", batch_size=2, indices=[4, 0, 2]))
    [[4, 0], [2]]
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        drop_last: bool = False,
        indices: RowNumbers | None = None,
        world_size: int | None = None,
        rank: int | None = None,
        *,
        seed: int = 0,
    ) -> None:
        self.indices = indices
        super().__init__(dataset, batch_size, drop_last, None, world_size, rank, seed)

    def build_plan(self, total: int | None, world_size: int) -> idxgen.FlatPlan:
        return _on_indices(idxgen.sequential, self.indices, len(self.dataset))


class RandomSampler(Planned):
    """Yield batches of the dataset, or of `indices`, in a fresh order each pass.

    The rank is MegEngine's unless given.

    Args:
        seed: None means a random one, or 0 on several ranks.

    Raises:
        ValueError: if `indices` is not a list or an array.

    >>> sorted(RandomSampler("abc", seed=0))
    [[0], [1], [2]]
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        drop_last: bool = False,
        indices: RowNumbers | None = None,
        world_size: int | None = None,
        rank: int | None = None,
        seed: int | None = None,
    ) -> None:
        self.indices = indices
        super().__init__(dataset, batch_size, drop_last, None, world_size, rank, seed)

    def build_plan(self, total: int | None, world_size: int) -> idxgen.FlatPlan:
        return _on_indices(idxgen.shuffled, self.indices, len(self.dataset))


class ReplacementSampler(Planned):
    """Yield batches of independent draws, by `weights` if given.

    The rank is MegEngine's unless given.

    Args:
        num_samples: the draws of all ranks, by default the dataset's length. It is rounded up to a multiple of the
            world size.
        seed: None means a random one, or 0 on several ranks.

    Raises:
        ValueError: if there is not one weight for each row.

    >>> list(ReplacementSampler("abc", batch_size=2, num_samples=4, weights=[0, 1, 0], seed=0))
    [[1, 1], [1, 1]]
    """

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        drop_last: bool = False,
        num_samples: int | None = None,
        weights: NumberColumn | None = None,
        world_size: int | None = None,
        rank: int | None = None,
        seed: int | None = None,
    ) -> None:
        self.weights = weights
        super().__init__(dataset, batch_size, drop_last, num_samples, world_size, rank, seed)

    def build_plan(self, total: int | None, world_size: int) -> idxgen.FlatPlan:
        draws = divide_up(total or len(self.dataset), world_size) * world_size
        if self.weights is None:
            return idxgen.uniform(len(self.dataset), num_samples=draws)
        plan = idxgen.weighted(self.weights, num_samples=draws)
        check_same_length(len(self.dataset), "the dataset", plan.index_bound, "weights")
        return plan


class StreamSampler(Sampler):
    """Yield endless batches that count from zero. Ranks take turns only if `rank` and `world_size` are given.

    A stream dataset is read by count and not by index, and is sharded by the dataset itself.

    Args:
        seed: it has no effect.

    >>> next(iter(StreamSampler(3, rank=1, world_size=2)))
    [1, 3, 5]
    """

    def __init__(self, batch_size: int = 1, *, seed: int = 0, rank: int = 0, world_size: int = 1) -> None:
        self.batch_size = checked(integer, batch_size, "batch_size", 1)
        self.rank, self.world_size = rank_in_world(rank, world_size)

    def __iter__(self) -> Iterator[list[Any]]:
        return iter(self.batch())

    def sample(self) -> Any:
        return count(self.rank, self.world_size)

    def batch(self) -> Iterator[list[Any]]:
        return runs(self.sample(), self.batch_size, drop_last=True)


class Infinite(Endless, Sampler):
    """Run pass after pass over a sampler, each in the next epoch. Other attributes are the sampler's.

    Raises:
        ValueError: if the sampler is empty.

    >>> batches = Infinite(SequentialSampler("abc", batch_size=2))
    >>> [next(batches) for _ in range(3)]
    [[0, 1], [2], [0, 1]]
    """

    def __init__(self, sampler: Any) -> None:
        with suppress(TypeError, NotImplementedError, AttributeError):  # Not every sampler knows its length.
            if len(sampler) == 0:
                raise ValueError(f"cannot repeat {sampler!r:.80} forever: it is empty")
        super().__init__(sampler)

    @property
    def sampler(self) -> Any:
        return self.source

    @sampler.setter
    def sampler(self, sampler: Any) -> None:
        self.restart(sampler)

    def __setattr__(self, name: str, value: Any) -> None:
        belongs_to_sampler = not name.startswith("_") and name not in ("sampler", "source")
        if belongs_to_sampler and hasattr(vars(self).get("source"), name):
            setattr(self.source, name, value)
        else:
            super().__setattr__(name, value)

    def __len__(self) -> int:
        return sys.maxsize

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name in ("sampler", "source"):
            raise AttributeError(name)
        return getattr(self.sampler, name)

    def sample(self) -> Any:
        raise NotImplementedError("an Infinite sampler has no list of samples")
