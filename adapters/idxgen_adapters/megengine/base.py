"""The base classes, whose steps a user's subclass can override."""

import secrets
import sys
from abc import ABC
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np

import idxgen
from idxgen.core.layout import Layout
from idxgen.inputs.arguments import MAX_LENGTH, MAX_SEED, flag, integer

from .._adapter import Adapter
from .._forms import Piece, Regrouped
from .._progress import Pass
from .._state import Point


def checked(check: Callable[..., Any], value: Any, name: str, *limits: int) -> Any:
    """MegEngine raises ValueError for a wrong type too."""
    try:
        return check(value, name, *limits)
    except TypeError as error:
        raise ValueError(str(error)) from None


def place(rank: int | None, world_size: int | None) -> tuple[int, int]:
    distributed = sys.modules.get("megengine.distributed")
    defaults = (0, 1) if distributed is None else (distributed.get_rank(), distributed.get_world_size())
    return defaults[0] if rank is None else rank, defaults[1] if world_size is None else world_size


def runs(items: Any, size: int, drop_last: bool) -> Iterator[list[Any]]:
    iterator = iter(items)
    while (batch := list(islice(iterator, size))) and (len(batch) == size or not drop_last):
        yield batch


class Sampler(ABC):  # noqa: B024
    """The base of all samplers here."""

    def __bool__(self) -> bool:
        # MegEngine replaces a falsy sampler, such as an empty one, with a pass over the whole dataset.
        return True


class _Steps(Regrouped):
    """One pass by way of a subclass's own steps. They may give any number of batches, so it looks one ahead."""

    def __init__(self, sampler: "MapSampler") -> None:
        super().__init__(sampler.batch_size, sampler.drop_last)
        self._sampler, self._units = sampler, MAX_LENGTH

    def units(self, layout: Layout) -> int:
        return self._units

    def _batches(self, layout: Layout) -> Iterator[Any]:
        if not layout.start == layout.total > 0:
            yield from islice(self._sampler.batch(), layout.start // (layout.step * self.units_per_item), None)

    def _step(self, batches: Iterator[Any]) -> Any:
        self._sampler._stepping = True
        try:
            return next(batches, None)
        finally:
            self._sampler._stepping = False

    def pieces(self, shard: idxgen.Shard[Any]) -> Iterator[Piece]:
        batches, count = self._batches(shard.layout), 0
        ahead = self._step(batches)
        while ahead is not None:
            batch, ahead, count = ahead, self._step(batches), count + 1
            if ahead is None:
                self._units = count * self.units_per_item
            yield [batch], None


class _Assignable:
    """A computed attribute that a subclass may replace with a value of its own."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self._compute = compute

    def __get__(self, sampler: Any, owner: type) -> Any:
        return self if sampler is None else self._compute(sampler)


class MapSampler(Adapter, Sampler):
    """The base of finite samplers, with three steps to override.

    `sample()` gives the epoch's global list, `scatter(indices)` this rank's share of it, and `batch()` cuts
    that into batches. `self.rng` is a RandomState fixed by the seed and the epoch. `num_samples` is the
    total over all ranks, while the attribute of that name holds this rank's count.
    """

    _advances = _needs_even_steps = True
    _stepping = False  # Whether a pass is calling the steps, and not the user.
    _built_from: tuple[Any, ...] = ()
    # Plain attributes, as in MegEngine. A change takes effect at the next pass.
    seed: Any = None
    rank: Any = 0
    world_size: Any = 1
    indices: Any = None
    weights: Any = None
    epoch: Any = _Assignable(lambda self: self._point().epoch)
    rng: Any = _Assignable(lambda self: self._rng_for(self._point().epoch))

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
        self.batch_size: int = checked(integer, batch_size, "batch_size", 1)
        self.drop_last: bool = checked(flag, drop_last, "drop_last")
        self._total = None if num_samples is None else checked(integer, num_samples, "num_samples", 1)
        self.rank, self.world_size = place(rank, world_size)
        self.seed = seed if seed is not None else secrets.randbits(32) if self.world_size == 1 else 0
        self._rngs: dict[int, np.random.RandomState] = {}
        self._follow_attributes()

    def _follow_attributes(self) -> None:
        settings = self.seed, self.rank, self.world_size, id(self.indices), id(self.weights)
        if settings == self._built_from[:5]:
            return
        plan = self._build_plan(self._total, checked(integer, self.world_size, "world_size", 1))
        form, seed = Regrouped(self.batch_size, self.drop_last), integer(self.seed or 0, "seed", 0, MAX_SEED)
        Adapter.__init__(self, plan, form, seed, self.rank, self.world_size, "pad")
        self._known, self._rngs = None, {}
        self.num_samples = self._layout().units
        self._built_from = *settings, self.indices, self.weights  # Held, so that their ids stay theirs.

    def _build_plan(self, total: int | None, world_size: int) -> idxgen.FlatPlan:
        # Only its length and its use of the seed matter: `sample` gives the indices.
        return idxgen.shuffled(len(self.dataset) if total is None else total)

    def _rng_for(self, epoch: int) -> np.random.RandomState:
        if epoch not in self._rngs:
            self._rngs = {epoch: np.random.RandomState([*divmod(self._seed or 0, 2**32), epoch])}
        return self._rngs[epoch]

    @cached_property
    def _overridden(self) -> bool:
        kind = type(self)
        return (kind.sample, kind.scatter, kind.batch) != (Planned.sample, MapSampler.scatter, MapSampler.batch)

    def _begin(self, advance: bool = False, alone: bool = True) -> Pass:
        self._follow_attributes()
        if not self._overridden and self.num_samples != self._layout().units:
            raise ValueError(f"num_samples is fixed at {self._layout().units}, but was set to {self.num_samples}")
        self._form = _Steps(self) if self._overridden else Regrouped(self.batch_size, self.drop_last)
        self._rngs = {}
        return super()._begin(advance, alone)

    def _check_point(self, point: Point) -> None:
        super()._check_point(point)
        if type(self).__iter__ is not MapSampler.__iter__:
            raise ValueError("a sampler with its own __iter__ cannot resume; override sample, scatter or batch")
        if self._overridden and 0 < point.position < len(self._plan) and point.step_size != self._step_size():
            raise ValueError(
                "a sampler with its own sample, scatter or batch resumes only with the saved "
                f"world_size * batch_size of {point.step_size}, got {self._step_size()}"
            )

    def _save(self, point: Point) -> dict[str, Any]:
        latest = self._latest
        if latest and self._overridden and point == latest.point() and point.position == len(self._plan):
            unfinished = latest.handed_out()[0] < self._form.units(latest.layout) and not latest.exhausted
            if unfinished:
                raise RuntimeError("this sampler gives more batches than its length; pass it a larger num_samples")
        return super()._save(point)

    def __iter__(self) -> Any:
        return super().__iter__() if self._bound else iter(self.batch())

    def __len__(self) -> int:
        if self._bound:
            self._follow_attributes()
        return (self.num_samples + (0 if self.drop_last else self.batch_size - 1)) // self.batch_size

    def sample(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define sample(), which gives the epoch's indices")

    def scatter(self, indices: Any) -> list[Any]:
        indices = list(indices)
        places = idxgen.sequential(len(indices)).indices(rank=self.rank, world_size=self.world_size, tail="pad")
        return [indices[at] for at in places.tolist()]

    def batch(self) -> Iterator[list[Any]]:
        indices = self.sample()
        indices = indices.tolist() if isinstance(indices, np.ndarray) else indices
        return runs(self.scatter(indices) if self.world_size > 1 else indices, self.batch_size, self.drop_last)


class Planned(MapSampler):
    """A sampler whose global list is its plan's epoch."""

    def sample(self) -> list[int]:
        if not self._stepping:  # A call of the user's own is a pass, so that each one differs.
            self._begin(advance=True).exhausted = True
        return self._plan.indices(seed=self._seed, epoch=self._point().epoch).tolist()
