"""What a plan declares about itself."""

from collections.abc import Callable
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

from ..kernels.words import Ints
from .layout import Tail

if TYPE_CHECKING:
    from .plan import Plan

CHUNK = 4096  # Enough indices to hide a kernel's call, and few enough for its working arrays to stay in cache.


class Description(NamedTuple):
    """The facts about a plan that hold in every epoch. A wrapper derives its own with `_replace`.

    Attributes:
        name: for messages only.
        length: the units of an epoch: indices of a flat plan, or batches of a batch plan.
        dataset_size: the rows that the plan was built for, or None if that is unknown.
        needs_seed: whether the seed changes the stream.
        needs_epoch: whether epochs differ from each other.
        default_tail: "exact" for a plan that evaluates, and "pad" for one that trains.
        batch_size: the most indices that one unit can hold.
        block_size: how many neighbours in a batch belong together, as an identity's rows do. It is 0 if that varies.
        is_split: whether each batch is a whole step, which is divided among the ranks.
        short_batches: if the user asked for a batch size and some batch can be smaller, what to do for full ones.
        chunk: the most indices that one read should hold.
        highest_index: needed only where `dataset_size` is None.
        parts: the plans that this one is made of.
        class_windows: if each epoch takes the next rows of every class, the classes' sizes and how many it takes.
        favours_no_row: whether, in the long run, it gives every row of its dataset equally often.
        is_well_mixed: whether any stretch of its draws is a fair sample, so that neighbours never stay together.
        laps: how many indices there are for each row of an epoch. Token windows have one for each lap.
        top_up: a function that estimates how many draws a batch rule repeats to fill an epoch, as a share.
    """

    name: str
    length: int
    dataset_size: int | None
    needs_seed: bool = True
    needs_epoch: bool = True
    default_tail: Tail = "pad"
    batch_size: int = 1
    block_size: int = 1
    is_split: bool = False
    short_batches: str | None = None
    chunk: int = CHUNK
    highest_index: int = -1
    parts: tuple["Plan", ...] = ()
    class_windows: tuple[Ints, Ints | int] | None = None
    favours_no_row: bool = False
    is_well_mixed: bool = False
    laps: int = 1
    top_up: Callable[[], float] = float


def chunk_for(rows: int, batches: int, largest: int) -> int:
    """The description's `chunk` with which a read holds CHUNK indices on average."""
    return max(CHUNK * batches // max(rows, 1), 1) * largest


class Supply(NamedTuple):
    """How a plan draws on one of its parts.

    Attributes:
        part: the plan that it draws on.
        units: how much of that plan's endless stream one epoch takes, on average.
        to_row: from an index of that plan to the index that this one gives.
    """

    part: "Plan"
    units: Fraction
    to_row: Callable[[int], int] = int
