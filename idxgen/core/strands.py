"""Which plans without parts a stretch of a flat plan's endless stream is drawn from, and how much from each."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

from ..kernels.words import Ints

if TYPE_CHECKING:
    from .plan import Plan


@dataclass(frozen=True)
class Shift:
    """It moves indices to where a source's dataset begins."""

    base: int

    def __call__(self, indices: Ints) -> None:
        indices += self.base


class Strand(NamedTuple):
    """A stretch of a plan's endless stream.

    Attributes:
        draws: how long the stretch is, on average.
        copies: how many times in a row each draw is given.
        to_rows: functions that, one after another, replace the plan's indices with rows of the whole dataset.
    """

    plan: "Plan"
    start: int
    draws: Fraction
    copies: int = 1
    to_rows: tuple[Callable[[Ints], None], ...] = ()

    def within(self, outer: "Strand") -> "Strand":
        """Return this strand of a part, as it appears in a strand of the whole."""
        return self._replace(copies=self.copies * outer.copies, to_rows=self.to_rows + outer.to_rows)
