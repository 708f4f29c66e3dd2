"""Plans and drop-ins in the style of MegEngine's samplers, which yield batches as lists of ints.

They work without MegEngine, and plug into its DataLoader where it is installed. Each pass takes the next
epoch by itself, on every rank; `set_epoch` chooses the next one.
"""

import secrets
import sys
from abc import ABC
from collections.abc import Iterator
from contextlib import suppress
from itertools import count, islice
from typing import Any

import numpy as np

import idxgen
from idxgen.inputs.arguments import flag, integer, rank_in_world
from idxgen.inputs.columns import same_length
from idxgen.layout import Layout, Tail

from ._adapter import Adapter
from ._endless import Endless
from ._forms import Lists, Piece, Regrouped, require_batches
from ._progress import Pass

__all__ = [
    "Infinite",
    "MapSampler",
    "PlanSampler",
    "RandomSampler",
    "ReplacementSampler",
    "Sampler",
    "SequentialSampler",
    "StreamSampler",
]


def _checked(check: Any, value: Any, name: str, *limits: int) -> Any:
    """MegEngine raises ValueError for a wrong type too."""
    try:
        return check(value, name, *limits)
    except TypeError as error:
        raise ValueError(str(error)) from None


def _place(rank: int | None, world_size: int | None) -> tuple[int, int]:
    distributed = sys.modules.get("megengine.distributed")
    defaults = (0, 1) if distributed is None else (distributed.get_rank(), distributed.get_world_size())
    return defaults[0] if rank is None else rank, defaults[1] if world_size is None else world_size


class Sampler(ABC):  # noqa: B024
    """The base of all samplers here."""

    def __bool__(self) -> bool:
        # MegEngine replaces a falsy sampler, such as an empty one, with a pass over the whole dataset.
        return True


class _Steps(Regrouped):
    """Batches by way of a subclass's own `sample`, `scatter` or `batch`."""

    def __init__(self, sampler: "MapSampler") -> None:
        super().__init__(sampler.batch_size, sampler.drop_last)
        self._sampler = sampler

    def units(self, layout: Layout) -> int:
        done = layout.start // (layout.step * self.units_per_item)
        return 0 if layout.start == layout.total > 0 else (len(self._sampler) - done) * self.units_per_item

    def pieces(self, shard: idxgen.Shard[Any]) -> Iterator[Piece]:
        layout = shard.layout
        if not layout.start == layout.total > 0:
            for batch in islice(self._sampler.batch(), layout.start // (layout.step * self.units_per_item), None):
                yield [batch], None


class MapSampler(Adapter, Sampler):
    """The base of finite samplers, with three steps to override.

    `sample()` gives the epoch's global list, `scatter(indices)` this rank's share of it, and `batch()` cuts
    that into batches. `self.rng` is a RandomState fixed by the seed and the epoch. `num_samples` is the
    total over all ranks, while the attribute of that name holds this rank's count.
    """

    _advances = _needs_even_steps = True
    _rng: tuple[int, np.random.RandomState] | None = None

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        drop_last: bool = False,
        num_samples: int | None = None,
        world_size: int | None = None,
        rank: int | None = None,
        seed: int | None = None,
    ) -> None:
        self.dataset = dataset
        self.batch_size: Any = _checked(integer, batch_size, "batch_size", 1)
        self.drop_last: bool = _checked(flag, drop_last, "drop_last")
        total = None if num_samples is None else _checked(integer, num_samples, "num_samples", 1)
        rank, world_size = _place(rank, world_size)
        world_size = _checked(integer, world_size, "world_size", 1)
        if seed is None:
            seed = secrets.randbits(32) if world_size == 1 else 0
        plan = self._build_plan(total, world_size)
        super().__init__(plan, Regrouped(self.batch_size, self.drop_last), seed, rank, world_size, "pad")
        self.num_samples = self._layout().units

    def _build_plan(self, total: int | None, world_size: int) -> idxgen.FlatPlan:
        # Only its length and its use of the seed matter: `sample` gives the indices.
        return idxgen.shuffled(len(self.dataset) if total is None else total)

    def _overridden(self) -> bool:
        kind = type(self)
        return (kind.sample, kind.scatter, kind.batch) != (_Planned.sample, MapSampler.scatter, MapSampler.batch)

    def _begin(self, advance: bool = False, alone: bool = True) -> Pass:
        self._form = _Steps(self) if self._overridden() else Regrouped(self.batch_size, self.drop_last)
        self._rng = None
        return super()._begin(advance, alone)

    def _load(self, state: Any) -> None:
        loaded = self._loaded
        super()._load(state)
        if self._overridden() and 0 < state["position"] < len(self._plan) and state["step_size"] != self._step_size():
            self._loaded = loaded
            raise ValueError(
                "a sampler with its own sample, scatter or batch resumes only with the saved "
                f"world_size * batch_size of {state['step_size']}, got {self._step_size()}"
            )

    def __len__(self) -> int:
        return (self.num_samples + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size

    @property
    def rng(self) -> np.random.RandomState:
        if self._rng is None or self._rng[0] != self.epoch:
            self._rng = self.epoch, np.random.RandomState([*divmod(self._seed or 0, 2**32), self.epoch])
        return self._rng[1]

    def sample(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define sample(), which gives the epoch's indices")

    def scatter(self, indices: Any) -> list[Any]:
        indices = list(indices)
        places = idxgen.sequential(len(indices)).indices(rank=self.rank, world_size=self.world_size, tail="pad")
        return [indices[place] for place in places.tolist()]

    def batch(self) -> Iterator[list[Any]]:
        indices = self.sample()
        indices = indices.tolist() if isinstance(indices, np.ndarray) else indices
        return _runs(self.scatter(indices) if self.world_size > 1 else indices, self.batch_size, self.drop_last)


def _runs(items: Any, size: int, drop_last: bool) -> Iterator[list[Any]]:
    iterator = iter(items)
    while (batch := list(islice(iterator, size))) and (len(batch) == size or not drop_last):
        yield batch


class _Planned(MapSampler):
    """A sampler whose global list is its plan's epoch."""

    def sample(self) -> list[int]:
        return self._plan.indices(seed=self._seed, epoch=self.epoch).tolist()

    def _on_indices(self, strategy: Any, indices: Any) -> idxgen.FlatPlan:
        if indices is None:
            return strategy(len(self.dataset))
        if not hasattr(indices, "__len__"):
            raise ValueError(f"indices must be a list or an array, got {indices!r:.80}")
        return strategy(len(indices)).over(indices, dataset_size=len(self.dataset))


class PlanSampler(_Planned):
    """Any batch plan as a MapSampler.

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
    ) -> None:
        Adapter.__init__(self, require_batches(plan), Lists(), seed, *_place(rank, world_size), tail)
        self.batch_size, self.drop_last = None, tail == "drop"
        self._layout()

    def __len__(self) -> int:
        return self._layout().units

    def _begin(self, advance: bool = False, alone: bool = True) -> Pass:
        if any(getattr(type(self), step) is not getattr(PlanSampler, step) for step in ("sample", "scatter", "batch")):
            raise TypeError("a PlanSampler takes its batches from the plan; to override a step, subclass MapSampler")
        return Adapter._begin(self, advance, alone)

    def _overridden(self) -> bool:
        return False

    def batch(self) -> Iterator[list[Any]]:
        return (batch.tolist() for batch in self._plan.shard_of(self._layout(), self._seed, self.epoch))


class SequentialSampler(_Planned):
    """The dataset, or `indices`, in order."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        drop_last: bool = False,
        indices: Any = None,
        world_size: int | None = None,
        rank: int | None = None,
        *,
        seed: int = 0,
    ) -> None:
        self.indices = indices
        super().__init__(dataset, batch_size, drop_last, None, world_size, rank, seed)

    def _build_plan(self, total: int | None, world_size: int) -> idxgen.FlatPlan:
        return self._on_indices(idxgen.sequential, self.indices)


class RandomSampler(_Planned):
    """The dataset, or `indices`, in a fresh order each pass. No seed means a random one, or 0 on several ranks."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        drop_last: bool = False,
        indices: Any = None,
        world_size: int | None = None,
        rank: int | None = None,
        seed: int | None = None,
    ) -> None:
        self.indices = indices
        super().__init__(dataset, batch_size, drop_last, None, world_size, rank, seed)

    def _build_plan(self, total: int | None, world_size: int) -> idxgen.FlatPlan:
        return self._on_indices(idxgen.shuffled, self.indices)


class ReplacementSampler(_Planned):
    """Independent draws, by `weights` if given. `num_samples` is rounded up to a multiple of the world size."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int = 1,
        drop_last: bool = False,
        num_samples: int | None = None,
        weights: Any = None,
        world_size: int | None = None,
        rank: int | None = None,
        seed: int | None = None,
    ) -> None:
        self.weights = weights
        super().__init__(dataset, batch_size, drop_last, num_samples, world_size, rank, seed)

    def _build_plan(self, total: int | None, world_size: int) -> idxgen.FlatPlan:
        draws = -(-(total or len(self.dataset)) // world_size) * world_size
        if self.weights is None:
            return idxgen.uniform(len(self.dataset), num_samples=draws)
        plan = idxgen.weighted(self.weights, num_samples=draws)
        same_length(len(self.dataset), "the dataset", plan.reach, "weights")
        return plan


class StreamSampler(Sampler):
    """Endless batches that count from zero. Ranks take turns only if `rank` and `world_size` are given.

    A stream dataset is read by count and not by index, and is sharded by the dataset itself.
    """

    def __init__(self, batch_size: int = 1, *, seed: int = 0, rank: int = 0, world_size: int = 1) -> None:
        self.batch_size = _checked(integer, batch_size, "batch_size", 1)
        self.rank, self.world_size = rank_in_world(rank, world_size)

    def __iter__(self) -> Iterator[list[Any]]:
        return iter(self.batch())

    def sample(self) -> Any:
        return count(self.rank, self.world_size)

    def batch(self) -> Iterator[list[Any]]:
        return _runs(self.sample(), self.batch_size, drop_last=True)


class Infinite(Endless, Sampler):
    """Pass after pass over a sampler, each in the next epoch. Other attributes are the sampler's."""

    def __init__(self, sampler: Any) -> None:
        if hasattr(sampler, "__len__") and len(sampler) == 0:
            raise ValueError(f"cannot repeat {sampler!r:.80} forever: it is empty")
        super().__init__(sampler)
        self.sampler = sampler

    def __len__(self) -> int:
        return sys.maxsize

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "sampler":
            raise AttributeError(name)
        return getattr(self.sampler, name)

    def sample(self) -> Any:
        raise NotImplementedError("an Infinite sampler has no list of samples")


MapSampler.register(Infinite)
with suppress(ImportError):
    from megengine.data import sampler as _theirs

    _theirs.MapSampler.register(MapSampler)
    _theirs.MapSampler.register(Infinite)
    _theirs.StreamSampler.register(StreamSampler)
