"""Plans as plain Python iterators, for NumPy, JAX or any other loop."""

import random
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

import idxgen
from idxgen.core.layout import Tail
from idxgen.inputs.arguments import MAX_LENGTH
from idxgen.running import Adapter, Arrays, Feed, Form, Pass, PassIterator, Piece

from .windows import WindowDataset

__all__ = ["CycleIter", "Sampler", "WindowDataset"]


class Sampler(Adapter):
    """Yields ints, or int64 arrays for a batch plan. By default it is rank 0 of 1.

    >>> sampler = Sampler(idxgen.sequential(5).batch(2))
    >>> [batch.tolist() for batch in sampler]
    [[0, 1], [2, 3], [4]]
    """

    def __init__(
        self,
        plan: idxgen.Plan,
        *,
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        tail: Tail | None = None,
        auto_epoch: bool = False,
    ) -> None:
        self.feed = Feed(plan, Arrays(), seed=seed, rank=rank, world_size=world_size, tail=tail, auto_epoch=auto_epoch)

    def __iter__(self) -> PassIterator:
        return PassIterator(self.feed)

    def forever(self) -> PassIterator:
        """Epoch after epoch, on any number of ranks. `set_epoch` chooses the one after this."""
        return PassIterator(self.feed, endless=True)

    def state_dict(self, steps: int | None = None) -> dict[str, Any]:
        """Where the run stands, or stood after `steps` batches of this pass. JSON-safe, and the same on all ranks."""
        return self.feed.state_dict(steps)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a state. One that does not fit raises ValueError and changes nothing."""
        self.feed.load_state_dict(state)


class _Elements(Form):
    def __init__(self, data: Iterable[Any]) -> None:
        self.elements = np.fromiter(data, object)

    def pieces(self, current: Pass) -> Iterator[Piece]:
        shard = current.shard()
        start = 0
        size = 256  # Programs make one of these per class, so start small.
        while start < len(shard):
            yield Piece(self.elements[shard[start : start + size]].tolist())
            start += size
            size = min(2 * size, 4096)


class CycleIter(PassIterator):
    """An endless iterator over a copy of `data`, in laps that each hold every element once.

    Without a seed it takes one from Python's global generator, or 0 if it is given a rank.

    >>> letters = CycleIter("abc", shuffle=False)
    >>> "".join(next(letters) for _ in range(5))
    'abcab'
    """

    __slots__ = ()  # So that an assignment raises.

    def __init__(
        self,
        data: Any,
        shuffle: bool = True,
        *,
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        if not isinstance(data, Iterable) and not hasattr(data, "__len__"):
            raise TypeError(f"data must be an iterable, got {data!r:.80}")
        if isinstance(data, set | frozenset) and world_size not in (None, 1):
            raise TypeError("data must not be a set, whose order differs between ranks; pass sorted(data)")
        form = _Elements(map(data.__getitem__, range(len(data))) if not isinstance(data, Iterable) else data)
        if len(form.elements) == 0:
            raise ValueError("data must not be empty")
        plan = idxgen.cycle(len(form.elements), num_samples=MAX_LENGTH, shuffle=shuffle)
        unseeded = seed is None
        if unseeded:
            seed = random.getrandbits(63) if shuffle and rank is None and world_size is None else 0
        feed = Feed(plan, form, seed=seed, rank=rank, world_size=world_size, tail="drop")
        feed.adopts_seed = unseeded
        super().__init__(feed, endless=True)
