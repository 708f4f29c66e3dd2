"""An order that the user's own function makes for each epoch."""

import json
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import partial
from threading import RLock
from typing import Any, TypeVar

import numpy as np

from ..core.annotations import gives_either_kind
from ..core.calls import recorded
from ..core.description import Description
from ..core.layout import Layout
from ..core.past import starts_afresh
from ..core.plan import BatchPlan, FlatPlan, Plan
from ..core.shard import BatchReader, FlatReader
from ..core.stream import take_batches
from ..fingerprint import Identity, digest_of
from ..inputs.arguments import MAX_BATCH, MAX_SEED, flag, integer
from ..inputs.columns import is_column
from ..inputs.rows import listed
from ..kernels.lookup import gather
from ..kernels.words import Ints
from .dependencies import digest_of_value
from .given_orders import read_batches, read_indices

_KEPT_EPOCHS = 2  # An epoch of a mixture often begins inside the one that its last epoch ended in.
_KEPT_HASHES = 16
_BATCHES_PER_READ = 128

Value = TypeVar("Value")


def _with_entry(entries: dict[str, Value], key: str, value: Value, most: int) -> dict[str, Value]:
    """The latest entries as a new dict, so that other threads can read the old one without a lock."""
    return dict([*entries.items(), (key, value)][-most:])


class _Custom(Plan):
    _past = starts_afresh

    def __init__(self, make: Callable[[int, int], Any], description: Description, inputs: str) -> None:
        super().__init__(description)
        self._make = make
        self._inputs = inputs
        self._lock = RLock()
        self._epochs: dict[str, tuple[Ints, ...]] = {}
        self._hashes: dict[str, str] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._make, self.description, self._inputs), {"_built_by": self._built_by}

    def identity(self) -> Identity:
        return "custom", self._inputs, len(self), self.index_bound, isinstance(self, BatchPlan)

    def made_orders(self) -> Iterator[tuple[str, str]]:
        return iter(self._hashes.items())

    @abstractmethod
    def _read(self, order: Any, name: str) -> tuple[Ints, ...]:
        """Check what `make` gave, and return the arrays that the reader takes."""

    def _tables(self, seed: int, epoch: int) -> tuple[Ints, ...]:
        seed &= MAX_SEED  # As the user gave it.
        name = f"the order of {self.description.name} for seed {seed} and epoch {epoch}"
        with self._lock:
            if name not in self._epochs:
                tables = self._read(listed(self._make(seed, epoch), name, len(self) + 1), name)
                self._epochs = _with_entry(self._epochs, name, tables, _KEPT_EPOCHS)
                self._hashes = _with_entry(self._hashes, name, digest_of(tables), _KEPT_HASHES)
            return self._epochs[name]

    def _check_length(self, length: int, name: str, unit: str) -> None:
        if length != len(self):
            raise ValueError(
                f"{name} must hold length={len(self)} {unit}, got {'at least ' * (length > len(self))}{length}. "
                "Every epoch has one length, so cut the order or top it up, or pass the length that it has"
            )


class _FlatCustom(_Custom, FlatPlan):
    def _read(self, order: Any, name: str) -> tuple[Ints]:
        if len(order) > 1 and is_column(first := next(iter(order))) and len(first) > 1:
            raise TypeError(f"{name} must hold indices, got {first!r:.80} at row 0; for batches, pass batched=True")
        indices = read_indices(order, name, self.dataset_size)
        self._check_length(len(indices), name, "indices")
        return (indices,)

    def open(self, seed: int, epoch: int) -> FlatReader:
        return partial(gather, *self._tables(seed, epoch))


class _BatchCustom(_Custom, BatchPlan):
    def count_indices(self, layout: Layout) -> None:
        return None

    def _read(self, order: Any, name: str) -> tuple[Ints, Ints]:
        if len(order) and np.isscalar(first := next(iter(order))):
            raise TypeError(f"{name} must hold batches, got {first!r:.80} at row 0; for indices, pass batched=False")
        indices, offsets = read_batches(order, name, self.dataset_size)
        self._check_length(len(offsets) - 1, name, "batches")
        return indices, offsets

    def open(self, seed: int, epoch: int) -> BatchReader:
        return partial(take_batches, *self._tables(seed, epoch))


@recorded(hidden=["depends_on"])
@gives_either_kind
def custom(
    make: Callable[[int, int], Any],
    *,
    length: int,
    dataset_size: int,
    name: str,
    batched: bool = False,
    depends_on: Any = (),
) -> Any:
    """Make a plan whose epoch is what your own function returns.

    Args:
        make: a function of (seed, epoch). It runs once an epoch on every rank, and must depend on its arguments alone.
            The seed can be any number below 2^64, so seed a generator as below.
        length: how many indices or batches every epoch has.
        dataset_size: the rows of the dataset. Every index is below it.
        name: with `depends_on`, it makes the fingerprint, by which a saved state knows the plan.
        batched: whether `make` returns batches, and not single indices.
        depends_on: all the numbers, strings and arrays that `make` reads.

    Raises:
        TypeError: if `depends_on` holds other objects. On reading, if the result of `make` does not match `batched`.
        ValueError: on reading, if an epoch has another length.

    >>> import numpy as np
    >>> def rotated(seed, epoch):
    ...     return np.roll(np.arange(5), np.random.default_rng([seed, epoch]).integers(5))
    >>> plan = custom(rotated, length=5, dataset_size=5, name="rotated")
    >>> len(plan.indices(seed=0, epoch=0, rank=1, world_size=2))
    3
    """
    if not callable(make):
        raise TypeError(
            f"make must be a function of (seed, epoch), got {make!r:.80}; "
            "for an order that never changes, use sequential(indices) or batches(lists)"
        )
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, got {name!r:.80}")
    description = Description(f"custom({name!r:.60})", integer(length, "length"), integer(dataset_size, "dataset_size"))
    inputs = digest_of((json.dumps(name), digest_of_value(depends_on)))
    if not flag(batched, "batched"):
        return _FlatCustom(make, description, inputs)
    return _BatchCustom(make, description._replace(batch_size=MAX_BATCH, chunk=_BATCHES_PER_READ * MAX_BATCH), inputs)
