"""The base classes, whose steps a user's subclass can override."""

import copy
import secrets
from abc import ABC
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

import idxgen
from idxgen.arithmetic import divide_up
from idxgen.inputs.arguments import MAX_SEED, flag, integer, rank_in_world
from idxgen.running import Adapter, Lists, Pass, PassIterator
from idxgen.running.adapter import Derived

from .feed import MapFeed, Steps, place

# Assigning one of these takes effect at the next pass, as in MegEngine.
_PLAN_SETTINGS = ("dataset", "indices", "weights", "world_size")
_SETTINGS = (*_PLAN_SETTINGS, "batch_size", "drop_last", "rank")


def checked(check: Callable[..., Any], value: Any, name: str, *limits: int) -> Any:
    """MegEngine raises ValueError for a wrong type too."""
    try:
        return check(value, name, *limits)
    except TypeError as error:
        raise ValueError(str(error)) from None


def runs(items: Any, size: int, drop_last: bool) -> Iterator[list[Any]]:
    if type(items) is list:  # Slices are quicker.
        end = len(items) - len(items) % size if drop_last else len(items)
        yield from (items[start : start + size] for start in range(0, end, size))
        return
    iterator = iter(items)
    while (batch := list(islice(iterator, size))) and (len(batch) == size or not drop_last):
        yield batch


class Sampler(ABC):  # noqa: B024
    """Mark a class as a sampler. It is the base of all samplers here, and is true even when empty.

    >>> bool(Sampler())
    True
    """

    def __bool__(self) -> bool:
        # MegEngine replaces a falsy sampler, such as an empty one, with a pass over the whole dataset.
        return True


class MapSampler(Sampler):
    """Batch and shard a subclass's indices. It is the base of finite samplers, with three steps to override.

    `sample()` gives the epoch's global list, `scatter(indices)` this rank's share of it, and `batch()` cuts that into
    batches. `self.rng` is a RandomState fixed by the seed and the epoch. The rank is MegEngine's unless given.

    Args:
        num_samples: the total over all ranks, while the attribute of that name holds this rank's count.
        seed: None means a random one, or 0 on several ranks.

    Raises:
        ValueError: if `batch_size`, `drop_last` or `num_samples` is bad, even in its type, as in MegEngine.

    >>> class Backwards(MapSampler):
    ...     def sample(self):
    ...         return list(reversed(range(len(self.dataset))))
    >>> list(Backwards("abc", batch_size=2))
    [[2, 1], [0]]
    """

    feed: MapFeed
    _rng_of: tuple[object, np.random.RandomState] | None = None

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
        self.batch_size = batch_size
        self.drop_last = drop_last
        self.rank, self.world_size = place(rank, world_size)
        self._total = None if num_samples is None else checked(integer, num_samples, "num_samples", 1)
        self._flat = self.build_plan(self._total, checked(integer, self.world_size, "world_size", 1))
        own_seed = secrets.randbits(32) if self.world_size == 1 else 0
        feed = MapFeed(self._batched(self._flat), self._form(), seed=own_seed if seed is None else seed)
        feed.adopts_seed = seed is None
        self._configure(feed)
        self.feed = feed

    def build_plan(self, total: int | None, world_size: int) -> idxgen.FlatPlan:
        # Only its length and its use of the seed matter: `sample` gives the indices.
        return idxgen.shuffled(len(self.dataset) if total is None else total)

    def _batched(self, flat: idxgen.FlatPlan) -> idxgen.BatchPlan:
        return flat.batch(checked(integer, self.batch_size, "batch_size", 1), interleaved=True)

    def _form(self) -> Steps | Lists:
        kind = type(self)
        has_own_iter = kind.__iter__ is not MapSampler.__iter__
        own_steps = (kind.sample, kind.scatter, kind.batch) != (Planned.sample, MapSampler.scatter, MapSampler.batch)
        return Steps(self, has_own_iter, kind.batch is not MapSampler.batch) if own_steps or has_own_iter else Lists()

    def _configure(self, feed: MapFeed) -> None:
        feed.drop_last = checked(flag, self.drop_last, "drop_last")
        feed.rank, feed.world_size = rank_in_world(self.rank, self.world_size)
        vars(self)["num_samples"] = divide_up(len(self._flat), self.world_size)

    def __setattr__(self, name: str, value: Any) -> None:
        if "feed" not in vars(self):  # It is being built, or a subclass has skipped `__init__`.
            super().__setattr__(name, value)
        elif name == "seed":
            self.feed.set_seed(integer(value or 0, "seed", 0, MAX_SEED))
        elif name in _SETTINGS:
            self._reconfigure(name, value)
        elif name == "plan":
            self.set_plan(value)
        elif isinstance(self.feed.form, Steps) or name not in ("num_samples", "epoch", "rng"):
            super().__setattr__(name, value)  # A subclass's own steps may read any of those three.
        elif name == "epoch":
            self.set_epoch(value)
        elif name == "rng" or value != self.num_samples:
            raise ValueError(f"{name} cannot be assigned; give the sampler's arguments, such as seed, other values")

    def _reconfigure(self, name: str, value: Any) -> None:
        before = getattr(self, name)
        vars(self)[name] = value
        try:
            checked(flag, self.drop_last, "drop_last")
            _, world_size = rank_in_world(self.rank, self.world_size)
            self.set_plan(self.build_plan(self._total, world_size) if name in _PLAN_SETTINGS else self._flat)
        except Exception:
            vars(self)[name] = before
            raise

    def set_plan(self, plan: idxgen.FlatPlan) -> None:
        """Take the global list from another flat plan, from the next pass on.

        Raises:
            TypeError: for a batch plan, which `PlanSampler` takes.
        """
        if not isinstance(plan, idxgen.FlatPlan):
            raise TypeError(f"plan must be flat, got {plan!r:.80}; PlanSampler takes a batch plan")
        self.feed.set_plan(self._batched(plan))
        self._flat = plan
        self._configure(self.feed)

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of the next pass."""
        if "feed" in vars(self):
            self.feed.set_epoch(epoch)
        else:
            self.epoch = epoch

    seek = Adapter.seek

    def _running(self) -> Pass | None:
        return getattr(self.feed.form, "running", None)

    def _current_epoch(self) -> int:
        running = self._running()
        return self.feed.cursor.standing().epoch if running is None else running.start.epoch

    def _current_rng(self) -> np.random.RandomState:
        """Each pass starts a generator afresh."""
        key = (self.seed, self._current_epoch(), self._running() or self.feed.cursor.in_hand)
        if self._rng_of is None or self._rng_of[0] != key:
            self._rng_of = key, np.random.RandomState([*divmod(self.seed, 2**32), key[1]])
        return self._rng_of[1]

    plan: Any = Derived(lambda self: self._flat)
    seed: Any = Derived(lambda self: self.feed.seed)
    epoch: Any = Derived(_current_epoch)
    rng: Any = Derived(_current_rng)
    num_samples: int
    indices: Any = None
    weights: Any = None

    def __iter__(self) -> Any:
        return PassIterator(self.feed) if "feed" in vars(self) else iter(self.batch())

    def __len__(self) -> int:
        return self.num_samples // self.batch_size if self.drop_last else divide_up(self.num_samples, self.batch_size)

    def __copy__(self) -> "MapSampler":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        if "feed" in vars(self):
            vars(twin)["feed"] = copy.copy(self.feed)
            twin.feed.form = twin._form()
        return twin

    def sample(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define sample(), which gives the epoch's indices")

    def scatter(self, indices: Any) -> list[Any]:
        indices = list(indices)
        places = idxgen.sequential(len(indices)).indices(rank=self.rank, world_size=self.world_size, tail="pad")
        return list(map(indices.__getitem__, places.tolist()))

    def batch(self) -> Iterator[list[Any]]:
        indices = self.sample()
        indices = indices.tolist() if isinstance(indices, np.ndarray) else indices
        return runs(self.scatter(indices) if self.world_size > 1 else indices, self.batch_size, self.drop_last)


class Planned(MapSampler):
    """A sampler whose global list is its plan's epoch."""

    def sample(self) -> list[int]:
        current = self._running()
        if current is None:  # A call of the user's own is a pass, so that each one differs.
            current = self.feed.begin(self)
            current.end()
        return self.plan.indices(seed=self.seed, epoch=current.start.epoch).tolist()
