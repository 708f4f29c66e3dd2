"""What all plans share: sharding, batching, subsets and the fingerprint."""

from abc import ABC, abstractmethod
from functools import cached_property, lru_cache, partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from .fingerprint import fingerprint_of
from .inputs.arguments import MAX_EPOCH, MAX_LENGTH, MAX_SEED, integer, rank_in_world
from .inputs.columns import integers, offsets_of
from .kernels.lookup import gather
from .kernels.words import Ints
from .layout import Layout, Tail, check_tail
from .shard import Batches, BatchReader, BatchShard, FlatReader, FlatShard, RunShard, Shard

AnyPlan = TypeVar("AnyPlan", bound="Plan")

# Indices per kernel call: enough to hide the call, few enough for the working arrays to stay in cache.
CHUNK = 4096


class Plan(ABC):
    """An immutable recipe for epochs: a pure function from (seed, epoch, position) to indices.

    A strategy subclasses `FlatPlan` or `BatchPlan`, sets the fields below, and writes `_open` and
    `_identity`. Its reader gets the seed as a signed 64-bit word.
    """

    _name: str
    _length: int
    _dataset_size: int | None
    _needs_seed = True
    _needs_epoch = True
    _default_tail: Tail = "pad"
    _chunk = CHUNK

    @abstractmethod
    def _identity(self) -> tuple[Any, ...]:
        """The numbers, strings, arrays, groups and plans that decide the stream. Saved states depend on them."""

    @abstractmethod
    def _shard(self, layout: Layout, seed: int, epoch: int) -> Shard[Any]: ...

    @abstractmethod
    def _over(self: AnyPlan, rows: Ints, dataset_size: int | None) -> "Plan": ...

    def __len__(self) -> int:
        return self._length

    def __repr__(self) -> str:
        unit = "indices" if isinstance(self, FlatPlan) else "batches"
        return f"<{self._name}: {len(self)} {unit} an epoch, dataset_size={self.dataset_size}>"

    @property
    def dataset_size(self) -> int | None:
        """The number of rows the plan was built for, if that is known."""
        return self._dataset_size

    @property
    def reach(self) -> int:
        """A bound that every index is below."""
        return self._dataset_size or 0

    @property
    def needs_seed(self) -> bool:
        return self._needs_seed

    @property
    def needs_epoch(self) -> bool:
        """Whether epochs differ from each other."""
        return self._needs_epoch

    @property
    def fingerprint(self) -> str:
        """A hash of the strategy and its input. `flat.batch(size)` shares that of `flat`."""
        return self._digest

    @cached_property
    def _digest(self) -> str:
        return fingerprint_of(self._identity())

    def _positions(self) -> tuple[int, int]:
        """How many positions an epoch has, and how many of them make a unit."""
        return self._length, 1

    def layout(self, *, rank: int = 0, world_size: int = 1, tail: Tail | None = None, start: int = 0) -> Layout:
        """The positions that fall to a rank from `start` on. They are the same in every epoch."""
        total, run = self._positions()
        tail = self._default_tail if tail is None else check_tail(tail)
        return Layout(total, run, *rank_in_world(rank, world_size), tail, integer(start, "start", 0, total))

    def _checked(self, seed: int | None, epoch: int | None) -> tuple[int, int]:
        if (seed is None and self._needs_seed) or (epoch is None and self._needs_epoch):
            name = "seed" if seed is None and self._needs_seed else "epoch"
            raise TypeError(f"{self._name} depends on the {name}, so {name}= is required")
        seed = 0 if seed is None else integer(seed, "seed", 0, MAX_SEED)
        return seed, 0 if epoch is None else integer(epoch, "epoch", 0, MAX_EPOCH)

    def shard_of(self, layout: Layout, seed: int | None, epoch: int) -> Shard[Any]:
        """`shard`, for callers that keep this plan's `layout` from epoch to epoch and have checked the rest."""
        seed = seed or 0
        return self._shard(layout, seed - 2**64 if seed >> 63 else seed, epoch)

    def shard(
        self,
        *,
        seed: int | None = None,
        epoch: int | None = None,
        rank: int = 0,
        world_size: int = 1,
        tail: Tail | None = None,
        start: int = 0,
    ) -> Shard[Any]:
        """One rank's share of an epoch, from global position `start` on, computed as it is read.

        A step is `world_size` consecutive units, indices or batches, and rank r takes the r-th. An incomplete
        last step is filled from the epoch's start ("pad"), dealt out as it is ("exact") or left out ("drop").

        >>> import idxgen
        >>> list(idxgen.sequential(5).shard(rank=1, world_size=2, tail="pad"))
        [1, 3, 0]
        """
        layout = self.layout(rank=rank, world_size=world_size, tail=tail, start=start)
        return self.shard_of(layout, *self._checked(seed, epoch))

    def indices(
        self,
        *,
        seed: int | None = None,
        epoch: int | None = None,
        rank: int = 0,
        world_size: int = 1,
        tail: Tail | None = None,
    ) -> Ints:
        """One rank's share of an epoch as an int64 array: short for `shard(...).indices()`."""
        return self.shard(seed=seed, epoch=epoch, rank=rank, world_size=world_size, tail=tail).indices()

    def count_indices(self, layout: Layout) -> int | None:
        """How many indices a rank gets, or None if that could vary by epoch."""
        return layout.size

    def over(self: AnyPlan, indices: Any, *, dataset_size: int | None = None) -> AnyPlan:
        """The same plan on a subset: where it gave i, it gives indices[i].

        >>> import idxgen
        >>> idxgen.sequential(3).over([7, 2, 9]).indices().tolist()
        [7, 2, 9]
        """
        rows = integers(indices, "indices")
        if len(rows) < self.reach or self.dataset_size not in (None, len(rows)):
            raise ValueError(f"indices must name each of the plan's {self.reach} rows, got {len(rows)} entries")
        if dataset_size is not None:
            dataset_size = integer(dataset_size, "dataset_size")
            if len(rows) and rows.max() >= dataset_size:
                raise ValueError(
                    f"indices must be below dataset_size={dataset_size}, got {rows.max()} at row {rows.argmax()}"
                )
        return self._over(rows, dataset_size)  # type: ignore[return-value]

    def _inherit(self, inner: "Plan", suffix: str) -> None:
        self._name, self._length, self._dataset_size = inner._name + suffix, len(inner), inner.dataset_size
        self._needs_seed, self._needs_epoch = inner.needs_seed, inner.needs_epoch
        self._default_tail, self._chunk = inner._default_tail, inner._chunk


class FlatPlan(Plan):
    """A plan whose epoch is a sequence of indices."""

    @abstractmethod
    def _open(self, seed: int, epoch: int) -> FlatReader:
        """The reader of one epoch. A table that the epoch needs is built here."""

    def _open_stream(self, seed: int, start: int) -> FlatReader:
        """A reader of all epochs laid end to end, whose position 0 is `start`."""
        first_epoch, offset = divmod(start, self._length)
        open_epoch = lru_cache(2)(lambda passed: self._open(seed, (first_epoch + passed) % MAX_LENGTH))

        def read(values: Ints) -> None:
            values += offset
            passed = values // self._length
            values -= passed * self._length
            changes = np.flatnonzero(passed[1:] != passed[:-1]) + 1
            for first, end in pairwise([0, *changes.tolist(), len(values)]):
                open_epoch(int(passed[first]))(values[first:end])

        return read

    def _shard(self, layout: Layout, seed: int, epoch: int) -> FlatShard:
        return FlatShard(layout, partial(self._open, seed, epoch), self._chunk)

    def _over(self, rows: Ints, dataset_size: int | None) -> "FlatPlan":
        return _FlatSubset(self, rows, dataset_size)

    def batch(self, size: int) -> "BatchPlan":
        """Consecutive runs of `size` indices; the last may be short."""
        return Runs(self, integer(size, "batch size", 1))

    def repeat_augment(self, k: int) -> "FlatPlan":
        """Repeated augmentation: the same length, and position p holds what stood at p // k."""
        return _RepeatAugment(self, integer(k, "k", 1))


class BatchPlan(Plan):
    """A plan whose epoch is a sequence of batches. They stay whole when it is sharded.

    A strategy also sets `_largest`, the most indices that a batch can hold.
    """

    _largest: int

    @abstractmethod
    def _open(self, seed: int, epoch: int) -> BatchReader:
        """The reader of one epoch."""

    def _most_indices(self) -> int:
        """A bound on the indices of an epoch."""
        return self._length * self._largest

    def _count_whole(self, layout: Layout) -> int | None:
        """`count_indices`, where the layout deals whole batches."""
        return layout.units * self._largest

    def count_indices(self, layout: Layout) -> int | None:
        return self._count_whole(layout)

    def _shard(self, layout: Layout, seed: int, epoch: int) -> Shard[Any]:
        most = self._most_indices()
        chunk = max(self._chunk * self._length // max(most, 1), 1)
        capacity = min(layout.units * self._largest, most + self._largest)
        return BatchShard(layout, partial(self._open, seed, epoch), chunk, self._largest, capacity)

    def _over(self, rows: Ints, dataset_size: int | None) -> "BatchPlan":
        return _BatchSubset(self, rows, dataset_size)


class WholeRuns(BatchPlan):
    """Consecutive runs of a flat plan that must not be cut, because their slots have a meaning."""

    def __init__(self, flat: FlatPlan, size: int) -> None:
        self._inherit(flat, "")
        self._flat, self._size = flat, size
        self._length, self._largest = -(-len(flat) // size), min(size, len(flat))

    @property
    def reach(self) -> int:
        return self._flat.reach

    def _identity(self) -> tuple[Any, ...]:
        return "runs", self._flat, self._size

    def _open(self, seed: int, epoch: int) -> BatchReader:
        read, size, total = self._flat._open(seed, epoch), self._largest, len(self._flat)

        def read_batches(numbers: Ints) -> Batches:
            values = np.add.outer(numbers * size, np.arange(size)).reshape(-1)
            offsets: Ints | range = range(0, len(values) + 1, size)
            if total % size and numbers.max() == len(self) - 1:
                values = values[values < total]
                offsets = offsets_of(np.minimum(total - numbers * size, size))
            read(values)
            return values, offsets

        return read_batches

    def _count_whole(self, layout: Layout) -> int:
        last_two = layout.positions(max(layout.units - 2, 0), min(layout.units, 2))
        short = self._most_indices() - len(self._flat)
        return layout.units * self._largest - short * last_two.tolist().count(len(self) - 1)


class Runs(WholeRuns):
    """`flat.batch(size)`. Its positions are those of the flat plan, so its tail is dealt index by index."""

    def __init__(self, flat: FlatPlan, size: int) -> None:
        super().__init__(flat, size)
        self._name += f".batch({size})"

    @property
    def fingerprint(self) -> str:
        return self._flat.fingerprint

    def _positions(self) -> tuple[int, int]:
        return len(self._flat), self._size

    def count_indices(self, layout: Layout) -> int:
        return layout.size

    def _shard(self, layout: Layout, seed: int, epoch: int) -> RunShard:
        return RunShard(layout, partial(self._flat._open, seed, epoch), self._chunk)

    def _over(self, rows: Ints, dataset_size: int | None) -> BatchPlan:
        return Runs(self._flat._over(rows, dataset_size), self._size)


class _Subset(Plan):
    def __init__(self, inner: Any, rows: Ints, dataset_size: int | None) -> None:
        self._inherit(inner, ".over(...)")
        self._inner, self._rows, self._dataset_size = inner, rows, dataset_size

    @property
    def reach(self) -> int:
        return int(self._rows.max(initial=-1)) + 1 if self._dataset_size is None else self._dataset_size

    def _identity(self) -> tuple[Any, ...]:
        return "over", self._inner, self._rows


class _FlatSubset(_Subset, FlatPlan):
    def _mapped(self, read: FlatReader) -> FlatReader:
        def read_rows(values: Ints) -> None:
            read(values)
            gather(self._rows, values)

        return read_rows

    def _open(self, seed: int, epoch: int) -> FlatReader:
        return self._mapped(self._inner._open(seed, epoch))

    def _open_stream(self, seed: int, start: int) -> FlatReader:
        return self._mapped(self._inner._open_stream(seed, start))


class _BatchSubset(_Subset, BatchPlan):
    def __init__(self, inner: BatchPlan, rows: Ints, dataset_size: int | None) -> None:
        super().__init__(inner, rows, dataset_size)
        self._largest = inner._largest

    def _most_indices(self) -> int:
        return self._inner._most_indices()

    def _count_whole(self, layout: Layout) -> int | None:
        return self._inner._count_whole(layout)

    def _open(self, seed: int, epoch: int) -> BatchReader:
        read = self._inner._open(seed, epoch)

        def read_rows(numbers: Ints) -> Batches:
            indices, offsets = read(numbers)
            gather(self._rows, indices)
            return indices, offsets

        return read_rows


class _RepeatAugment(FlatPlan):
    def __init__(self, inner: FlatPlan, k: int) -> None:
        self._inherit(inner, f".repeat_augment({k})")
        self._inner, self._k, self._default_tail = inner, k, "pad"

    @property
    def reach(self) -> int:
        return self._inner.reach

    def _identity(self) -> tuple[Any, ...]:
        return "repeat_augment", self._inner, self._k

    def _open(self, seed: int, epoch: int) -> FlatReader:
        read = self._inner._open(seed, epoch)

        def read_repeats(values: Ints) -> None:
            values //= self._k
            read(values)

        return read_repeats
