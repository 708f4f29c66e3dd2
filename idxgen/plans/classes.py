"""What the plans with a count per class have in common. They use a class's items evenly across epochs.

Each class has one order per seed, and every epoch takes the next window of it, wrapping around.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Literal

import numpy as np

from ..core.description import CHUNK, Description
from ..core.past import Mark, Past, length_mark
from ..core.plan import FlatPlan
from ..inputs.arguments import integer
from ..inputs.groups import Groups
from ..kernels.classes import turn_windows, turn_windows_far
from ..kernels.divide import NARROW
from ..kernels.keys import derive_key, purpose
from ..kernels.lookup import shuffle_within
from ..kernels.words import Ints

PerClass = int | Literal["min", "median", "mean", "max"]

_CLASS_ORDER = purpose("classes class order")


class ClassPlan(FlatPlan):
    """`widths` says how far each class's window moves in an epoch, if it moves."""

    def __init__(self, name: str, length: int, groups: Groups, shuffle: bool, widths: Ints | int | None) -> None:
        description = Description(
            name,
            length,
            groups.dataset_size,
            needs_seed=shuffle,
            needs_epoch=shuffle,
            is_well_mixed=shuffle,
            chunk=4 * CHUNK,  # A read takes several calls.
            class_windows=None if widths is None else (groups.sizes, widths),
        )
        super().__init__(description)
        self._groups = groups

    @cached_property
    def _first_pass(self) -> int:
        """The draws after which the window of every class has been round it."""
        if self.description.class_windows is None:
            return len(self)
        sizes, widths = self.description.class_windows
        return len(self) * (int(((sizes - 1) // np.maximum(widths, 1) * (widths > 0)).max()) + 1)

    def _past(self, drawn: int) -> Past:
        in_first_pass = drawn < self._first_pass

        def marks() -> Iterator[Mark]:
            """With another length, the windows would stand elsewhere."""
            if self.description.class_windows is not None:
                yield length_mark(self, (self.description.name, self._groups))._replace(binds=in_first_pass)

        return Past(self.index_bound, in_first_pass, marks=marks)


def open_windows(seed: int, turns: int, widest: int) -> Callable[[Ints, Ints, Ints, Ints], None]:
    """A function from slots of each class's window to slots of the class. No class or window exceeds `widest`."""
    turn = turn_windows if (turns + 1) * widest < NARROW else turn_windows_far
    key = derive_key(_CLASS_ORDER, seed, 0)

    def cover(classes: Ints, sizes: Ints, widths: Ints, slots: Ints) -> None:
        turn(turns, sizes, widths, slots)
        shuffle_within(key, classes, sizes, slots)

    return cover


def count_per_class(per_class: Any, groups: Groups) -> int:
    if not isinstance(per_class, str):
        return integer(per_class, "per_class")
    middle = groups.class_count // 2
    match per_class:
        case "min":
            return int(groups.sizes.min())
        case "median":
            return int(np.partition(groups.sizes, middle)[middle])
        case "mean":
            return groups.labelled_size // groups.class_count
        case "max":
            return int(groups.sizes.max())
    raise ValueError(f"per_class must be a count, 'min', 'median', 'mean' or 'max', got {per_class!r:.80}")
