"""Plans that run through all their items: in order, shuffled, or lap after lap."""

from functools import partial
from typing import Any

from ..inputs.arguments import MAX_LENGTH, flag, integer
from ..kernels.laps import ordered_laps, shuffle_many_laps, shuffle_one_lap
from ..kernels.words import Ints
from ..plan import CHUNK, FlatPlan
from ..shard import FlatReader
from .items import on_items, sample_count


class Laps(FlatPlan):
    """Epochs cut from one endless stream of laps over range(size)."""

    _chunk = 4 * CHUNK  # So little work that the call itself would show.

    def __init__(self, name: str, size: int, length: int, shuffle: bool) -> None:
        self._name, self._length, self._dataset_size = name, length, size
        self._size, self._needs_seed = size, shuffle
        self._needs_epoch = shuffle or length % max(size, 1) != 0
        if name == "sequential":
            self._default_tail = "exact"

    def _identity(self) -> tuple[Any, ...]:
        return "laps", self._size, self._length, self._needs_seed

    def _open(self, seed: int, epoch: int) -> FlatReader:
        if self._needs_seed and self._length == self._size:
            return partial(shuffle_one_lap, self._size, seed, epoch, 0)
        return self._open_stream(seed, epoch * self._length)

    def _open_stream(self, seed: int, start: int) -> FlatReader:
        lap, offset = divmod(start, self._size)
        if not self._needs_seed:
            return partial(ordered_laps, self._size, offset)
        return partial(_shuffle_laps, self._size, seed, lap % MAX_LENGTH, offset)


def _shuffle_laps(size: int, seed: int, lap: int, offset: int, values: Ints) -> None:
    # Two kernels, so that a plain shuffle never waits for the second to compile.
    if not shuffle_one_lap(size, seed, lap, offset, values):
        shuffle_many_laps(size, seed, lap, offset, values)


def sequential(items: Any) -> FlatPlan:
    """Every item once, in order. `items` is a size or an array of indices. Its default tail is "exact".

    >>> sequential(4).indices().tolist()
    [0, 1, 2, 3]
    """
    return on_items(items, lambda size: Laps("sequential", size, size, shuffle=False))


def shuffled(items: Any) -> FlatPlan:
    """Every item once, in a fresh uniform order each epoch. For a size, memory is constant.

    >>> sorted(shuffled([5, 8, 13]).indices(seed=0, epoch=0).tolist())
    [5, 8, 13]
    """
    return on_items(items, lambda size: Laps("shuffled", size, size, shuffle=True))


def cycle(items: Any, *, num_samples: int, shuffle: bool = True) -> FlatPlan:
    """Laps over the items, each a fresh permutation. An epoch goes on where the last one stopped.

    >>> cycle(3, num_samples=4, shuffle=False).indices(epoch=1).tolist()
    [1, 2, 0, 1]
    """
    length, shuffle = integer(num_samples, "num_samples"), flag(shuffle, "shuffle")
    return on_items(items, lambda size: Laps("cycle", size, sample_count(length, size), shuffle))
