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
    """Yield a plan's indices as ints, or as int64 arrays for a batch plan. By default it is rank 0 of 1.

    Args:
        seed: the same number on every rank. A random plan needs one.
        tail: how to settle a last step that cannot serve every rank: "pad" repeats, "drop" leaves it out, and "exact"
            lets the ranks differ.
        auto_epoch: whether each pass takes the next epoch on every rank, whatever `set_epoch` says.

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
        """Return an iterator that runs epoch after epoch, on any number of ranks.

        `set_epoch` chooses the epoch after the current one.

        Raises:
            ValueError: from `next`, if the plan gives this rank nothing.
        """
        return PassIterator(self.feed, endless=True)

    def state_dict(self, steps: int | None = None) -> dict[str, Any]:
        """Return where the run stands, as a JSON-safe dict that is the same on all ranks.

        Args:
            steps: return where it stood after so many batches of this pass, for code that fetches ahead.

        Raises:
            ValueError: if `steps` lies outside this pass.
        """
        return self.feed.state_dict(steps)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a state that `state_dict` returned.

        Raises:
            ValueError: if the state does not fit, as with another plan or seed. Nothing changes then.
        """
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
    """Iterate endlessly over a copy of `data`, in laps that each hold every element once.

    Args:
        data: an iterable, or anything that has a length and is read by index.
        seed: without one, it takes one from Python's global generator, or 0 if it is given a rank or a world size.

    Raises:
        TypeError: for a set on several ranks, since its order differs between them.
        ValueError: if `data` is empty.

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
