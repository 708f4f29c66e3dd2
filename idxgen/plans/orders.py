"""Plans that run through all their items: in order, shuffled, or lap after lap."""

from functools import partial

from ..core.calls import recorded
from ..core.description import CHUNK, Description
from ..core.layout import Tail
from ..core.past import Past, Twin, length_mark, twin_in_first_epoch
from ..core.plan import FlatPlan
from ..core.shard import FlatReader
from ..fingerprint import Identity
from ..inputs.aliases import Integers
from ..inputs.arguments import MAX_LENGTH, flag, integer
from ..inputs.items import sample_count
from ..kernels.laps import ordered_laps, shuffle_many_laps, shuffle_one_lap
from ..kernels.words import Ints
from .items import on_items


class _Laps(FlatPlan):
    """Epochs cut from one endless stream of laps over range(size)."""

    def __init__(self, name: str, size: int, length: int, shuffle: bool, default_tail: Tail = "pad") -> None:
        description = Description(
            name,
            length,
            dataset_size=size,
            needs_seed=shuffle,
            needs_epoch=shuffle or length % max(size, 1) != 0,
            default_tail=default_tail,
            favours_no_row=True,
            is_well_mixed=shuffle,
            chunk=4 * CHUNK,  # So little work that the call itself would show.
        )
        super().__init__(description)
        self._size = size
        self._shuffle = shuffle

    def identity(self) -> Identity:
        return "laps", self._size, len(self), self._shuffle

    def _past(self, drawn: int) -> Past:
        return Past(self._size, in_first_pass=drawn < self._size)

    def open(self, seed: int, epoch: int) -> FlatReader:
        return self.open_stream(seed, epoch * len(self))

    def open_stream(self, seed: int, start: int) -> FlatReader:
        lap, offset = divmod(start, self._size)
        if not self._shuffle:
            return partial(ordered_laps, self._size, offset)
        return partial(_shuffle_laps, self._size, seed, lap % MAX_LENGTH, offset)


class _Cycle(_Laps):
    def __init__(self, size: int, length: int, shuffle: bool) -> None:
        super().__init__("cycle", size, length, shuffle)

    def _past(self, drawn: int) -> Past:
        return super()._past(drawn)._replace(marks=lambda: [length_mark(self, ("laps", self._size, self._shuffle))])

    def _twin(self, length: int | None, length_was_given: bool) -> Twin | None:
        if length is None:
            return None
        return twin_in_first_epoch(_Cycle(self._size, length, self._shuffle), min(length, len(self)))


def _shuffle_laps(size: int, seed: int, lap: int, offset: int, values: Ints) -> None:
    # Two kernels, so that a plain shuffle never waits for the second to compile.
    if not shuffle_one_lap(size, seed, lap, offset, values):
        shuffle_many_laps(size, seed, lap, offset, values)


@recorded(columns=["items"])
def sequential(items: Integers) -> FlatPlan:
    """Give every item once, in order. The default tail is "exact", as evaluation needs.

    Args:
        items: a size, or an array or range of indices.

    >>> sequential(4).indices().tolist()
    [0, 1, 2, 3]
    """
    return on_items(items, lambda size: _Laps("sequential", size, size, shuffle=False, default_tail="exact"))


@recorded(columns=["items"])
def shuffled(items: Integers) -> FlatPlan:
    """Give every item once, in a fresh uniform order each epoch.

    Args:
        items: a size, or an array or range of indices. For a size or a range, memory is constant.

    >>> sorted(shuffled([5, 8, 13]).indices(seed=0, epoch=0).tolist())
    [5, 8, 13]
    """
    return on_items(items, lambda size: _Laps("shuffled", size, size, shuffle=True))


@recorded(columns=["items"])
def cycle(items: Integers, *, num_samples: int, shuffle: bool = True) -> FlatPlan:
    """Go through the items in endless laps, so that each epoch goes on where the last one stopped.

    Args:
        items: a size, or an array or range of indices.
        num_samples: the length of an epoch, which may be more or less than a lap.
        shuffle: whether each lap is a fresh permutation, or the items in order.

    Raises:
        ValueError: if there are samples to draw and no items.

    >>> cycle(3, num_samples=4, shuffle=False).indices(epoch=1).tolist()
    [1, 2, 0, 1]
    """
    length = integer(num_samples, "num_samples")
    shuffle = flag(shuffle, "shuffle")
    return on_items(items, lambda size: _Cycle(size, sample_count(length, size), shuffle))
