"""Plans as plain Python iterators, for NumPy, JAX or any other loop."""

from collections.abc import Iterator
from typing import Any

import numpy as np

import idxgen
from idxgen.core.layout import Tail
from idxgen.inputs.arguments import MAX_LENGTH

from ._adapter import Adapter, PassIterator
from ._forms import Arrays, Form, Piece

__all__ = ["CycleIter", "Sampler"]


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
    ) -> None:
        super().__init__(plan, Form() if isinstance(plan, idxgen.FlatPlan) else Arrays(), seed, rank, world_size, tail)
        self._layout()

    def forever(self) -> PassIterator:
        """Epoch after epoch, on any number of ranks. `set_epoch` chooses where it goes on."""
        return PassIterator.over(self, endless=True)

    def state_dict(self) -> dict[str, Any]:
        """Where the run stands, as a small JSON-safe dict that is the same on all ranks."""
        return self._state()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Let the next pass go on from a state. One that does not fit raises ValueError and changes nothing."""
        self._load(state)


class _Elements(Form):
    def __init__(self, data: Any) -> None:
        self._elements = np.fromiter(data, object, len(data))

    def pieces(self, shard: idxgen.Shard[Any]) -> Iterator[Piece]:
        start, size = 0, 256  # Programs make one of these per class, so start small.
        while start < len(shard):
            yield self._elements[shard[start : start + size]].tolist(), None
            start, size = start + size, min(2 * size, 4096)


class CycleIter(PassIterator):
    """An endless iterator over a copy of `data`, in laps that each hold every element once.

    >>> letters = CycleIter("abc", shuffle=False)
    >>> "".join(next(letters) for _ in range(5))
    'abcab'
    """

    def __new__(
        cls, data: Any, shuffle: bool = True, *, seed: int = 0, rank: int = 0, world_size: int = 1
    ) -> "CycleIter":
        if not hasattr(data, "__len__"):
            raise TypeError(f"data must have a length, got {data!r:.80}; pass list(data)")
        if len(data) == 0:
            raise ValueError("data must not be empty")
        plan = idxgen.cycle(len(data), num_samples=MAX_LENGTH, shuffle=shuffle)
        adapter = Adapter(plan, _Elements(data), seed, rank, world_size, "drop")
        adapter._layout()
        return cls.over(adapter, endless=True)

    def __init__(self, *arguments: Any, **options: Any) -> None:
        """All is done in `__new__`, as for any `chain`."""
