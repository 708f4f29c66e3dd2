"""Each index of a flat plan several times in a row."""

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from ..arithmetic import divide_up
from ..core.description import Description
from ..core.past import Twin
from ..core.plan import FlatPlan, twin_of
from ..core.strands import Strand
from ..fingerprint import Identity
from ..inputs.arguments import epoch_length, flag, integer
from ..kernels.words import Ints
from .positions import MappedPositions
from .reach import find_cut_source


class Repeated(MappedPositions):
    """Position p holds what stood at p // k, for as long as the description says."""

    def __init__(self, call: str, inner: FlatPlan, k: int, description: Description) -> None:
        super().__init__(inner, description._replace(name=f"{description.name}.{call}({k})"))
        self._call = call
        self.k = k
        self.is_whole = call == "repeat"  # `repeat_augment` keeps only the start of the epoch.

    def identity(self) -> Identity:
        return self._call, self._inner, self.k

    def _move(self, values: Ints) -> None:
        values //= self.k

    def _reach(self, count: int) -> int:
        return divide_up(count, self.k)

    def _strands(self, start: int, draws: Fraction) -> Iterator[Strand]:
        if self.is_whole or self.needs_seed:  # Otherwise each epoch is the same start, which is no fair part.
            yield Strand(self._inner, self._inner_drawn(start), draws / self.k, copies=self.k)

    def _twin(self, length: int | None, length_was_given: bool) -> Twin | None:
        if length is None:
            return None
        inner: Any = twin_of(self._inner, length // self.k if self.is_whole else length, length_was_given)
        if inner is None:
            return None

        def agrees(seed: int, epoch: int, position: int) -> bool:
            return position <= len(self) and inner.agrees(seed, epoch, self._reach(position))

        twin = Repeated(self._call, inner.plan, self.k, inner.plan.description._replace(length=length))
        return Twin(twin, agrees, inner.advice)


def repeat(flat: FlatPlan, k: Any) -> FlatPlan:
    k = integer(k, "k", 1)
    return Repeated("repeat", flat, k, flat.description._replace(length=epoch_length(len(flat) * k)))


def repeat_augment(flat: FlatPlan, k: Any, check: Any) -> FlatPlan:
    k = integer(k, "k", 1)
    read = divide_up(len(flat), k)
    cut = find_cut_source(flat, Fraction(read, len(flat))) if flag(check, "check") and read < len(flat) else None
    if cut is not None:
        raise ValueError(
            f"repeat_augment({k}) reads only the first {read} of each epoch's {len(flat)} positions, so it would never "
            f"reach some rows of the unshuffled {cut!r}. Use .repeat({k}), which keeps every row, or a shuffled "
            "plan. To leave those rows out, pass check=False"
        )
    return Repeated("repeat_augment", flat, k, flat.description._replace(default_tail="pad"))
