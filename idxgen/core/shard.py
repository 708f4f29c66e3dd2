"""One rank's share of one epoch, computed when it is read."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, pairwise, starmap
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from ..kernels.words import Bools, Ints
from .layout import Layout

# Batches end to end, and their offsets [0, ..., n]. A range says that all have one size.
Batches: TypeAlias = tuple[Ints, Ints | range]
# Overwrites positions of an epoch with the indices that stand there.
FlatReader: TypeAlias = Callable[[Ints], object]
# From numbers of batches in an epoch, which it may overwrite, to those batches.
BatchReader: TypeAlias = Callable[[Ints], Batches]

Reader = TypeVar("Reader")


def equal_batches(indices: Ints, size: int) -> Batches:
    return indices, range(0, len(indices) + 1, size)


def split(batches: Batches) -> list[Ints]:
    """One array for each batch."""
    indices, offsets = batches
    if isinstance(offsets, range):
        return list(indices.reshape(-1, offsets.step))
    return [indices[start:end] for start, end in pairwise(offsets.tolist())]


def spans(total: int, size: int) -> Iterable[tuple[int, int]]:
    """Cut range(total) into parts of `size`. A long range starts with a small part, which comes at once."""
    if total <= size:
        return [(0, total)] if total else []
    first = size // 16 + 1 if total > 8 * size else size
    return pairwise(chain([0], range(first, total, size), [total]))


def allocate(size: int) -> Ints:
    try:
        return np.empty(size, np.int64)
    except (MemoryError, ValueError):
        raise MemoryError(f"{size} indices do not fit in memory; iterate over the shard or slice it") from None


def join_chunks(chunks: Iterable[Batches], out: Ints) -> Ints:
    """Write the indices of all chunks into `out`, which is resized to fit."""
    filled = 0
    for indices, _ in chunks:
        end = filled + len(indices)
        if end > len(out):
            out.resize(end + end // 2, refcheck=False)
        out[filled:end] = indices
        filled = end
    out.resize(filled, refcheck=False)
    return out


class Shard(Sequence[Any], Generic[Reader]):
    """Holds one rank's share of an epoch, and computes it when it is read. `Plan.shard` makes it.

    It is a lazy sequence: of ints for a flat plan, and of int64 arrays for a batch plan.

    >>> import idxgen
    >>> shard = idxgen.sequential(6).shard(rank=1, world_size=2)
    >>> len(shard), shard[0], shard[1:].tolist()
    (3, 1, [3, 5])
    """

    def __init__(self, layout: Layout, open_reader: Callable[[], Reader], chunk: int) -> None:
        """`chunk` is how many positions are read at a time."""
        self.layout = layout
        self._open_reader = open_reader
        self._chunk = chunk
        self._reader: Reader | None = None

    def _opened(self) -> Reader:
        if self._reader is None:
            self._reader = self._open_reader()
        return self._reader

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_reader": None}  # Few readers pickle, and a copy can open its own.

    def __len__(self) -> int:
        return self.layout.units

    def __getitem__(self, key: Any) -> Any:
        try:
            units = range(len(self))[key]
        except IndexError:
            raise IndexError(f"index {key} is outside a shard of length {len(self)}") from None
        return self._slice(units) if isinstance(units, range) else self._unit(units)

    def __repr__(self) -> str:
        return f"<Shard of length {len(self)}>"

    def _slice(self, units: range) -> Any:
        allocate(len(units))  # Refuse at once what could never be finished.
        return [self._unit(unit) for unit in units]

    @abstractmethod
    def _unit(self, unit: int) -> Any: ...

    @abstractmethod
    def chunks(self) -> Iterator[Any]:
        """A few thousand indices at a time: int64 arrays, or for a batch plan (indices, batch offsets)."""

    @abstractmethod
    def indices(self) -> Ints:
        """Return all of the shard as one int64 array, with any batches end to end.

        Raises:
            MemoryError: if that is too large. Iterate over the shard or slice it instead.

        >>> import idxgen
        >>> idxgen.sequential(8).batch(2).shard(rank=1, world_size=2).indices().tolist()
        [2, 3, 6, 7]
        """

    def _count_indices(self) -> int:
        return self.layout.size

    def count_padding(self) -> int:
        """How many indices, all at the end, are there only to make the ranks equal."""
        return self.layout.padding

    def padding(self) -> Bools:
        """Return a boolean array that marks the entries of `indices()` that are only padding.

        >>> import idxgen
        >>> idxgen.sequential(5).shard(rank=1, world_size=2, tail="pad").padding().tolist()
        [False, False, True]
        """
        mask = np.zeros(self._count_indices(), bool)
        mask[len(mask) - self.count_padding() :] = True
        return mask


class _PositionShard(Shard[FlatReader]):
    """A shard whose positions are single indices."""

    def _read(self, start: int, end: int) -> Ints:
        out = allocate(end - start)
        for first in range(0, end - start, self._chunk):
            part = out[first : first + self._chunk]
            self.layout.fill(start + first, part)
            self._opened()(part)
        return out

    def indices(self) -> Ints:
        return self._read(0, self.layout.size)


class FlatShard(_PositionShard):
    def _unit(self, unit: int) -> int:
        return int(self._read(unit, unit + 1)[0])

    def _slice(self, units: range) -> Ints:
        if units.step == 1 or len(units) < 2:
            return self._read(units.start, units.start + len(units))
        layout = self.layout
        steps = units.start + np.arange(len(units), dtype=np.int64) * units.step
        out = (layout.start + layout.rank + steps * layout.step) % layout.total
        self._opened()(out)
        return out

    def chunks(self) -> Iterator[Ints]:
        return starmap(self._read, spans(self.layout.size, self._chunk))

    def __iter__(self) -> Iterator[int]:
        return chain.from_iterable(chunk.data for chunk in self.chunks())


class RunShard(_PositionShard):
    """Runs of a flat plan's positions, each a batch."""

    def _unit(self, unit: int) -> Ints:
        return self._read(self.layout.offset(unit), self.layout.offset(unit + 1))

    def chunks(self) -> Iterator[Batches]:
        layout = self.layout
        for start, end in spans(layout.full_steps, max(self._chunk // layout.run, 1)):
            yield equal_batches(self._read(start * layout.run, end * layout.run), layout.run)
        for unit in range(layout.full_steps, layout.units):
            batch = self._unit(unit)
            yield equal_batches(batch, len(batch))

    def __iter__(self) -> Iterator[Ints]:
        return chain.from_iterable(map(split, self.chunks()))


class BatchShard(Shard[BatchReader]):
    """Whole batches of up to `batch_size` indices. `count` gives how many they hold in all, if that is known."""

    def __init__(
        self,
        layout: Layout,
        open_reader: Callable[[], BatchReader],
        chunk: int,
        batch_size: int,
        count: Callable[[Layout], int | None],
    ) -> None:
        super().__init__(layout, open_reader, chunk)
        self._batch_size = batch_size
        self._count = count

    def _read(self, start: int, end: int) -> Batches:
        indices, offsets = self._opened()(self.layout.positions(start, end - start))
        all_full = len(indices) == (end - start) * self._batch_size
        return equal_batches(indices, self._batch_size) if all_full else (indices, offsets)

    def _unit(self, unit: int) -> Ints:
        return self._read(unit, unit + 1)[0]

    def chunks(self) -> Iterator[Batches]:
        return starmap(self._read, spans(len(self), self._chunk))

    def __iter__(self) -> Iterator[Ints]:
        return chain.from_iterable(map(split, self.chunks()))

    def indices(self) -> Ints:
        return join_chunks(self.chunks(), allocate(self._count(self.layout) or len(self)))

    def _count_indices(self) -> int:
        return len(self.indices())

    def count_padding(self) -> int:
        return len(self[-1]) if self.layout.padding else 0
