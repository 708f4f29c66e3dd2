"""A flat plan that reads another at other positions."""

from abc import abstractmethod

from ..core.description import Description
from ..core.past import Past
from ..core.plan import FlatPlan, past_of
from ..core.shard import FlatReader
from ..kernels.words import Ints


class MappedPositions(FlatPlan):
    """Each epoch reads the same epoch of the inner plan. A subclass writes `identity`, `_move` and `_reach`."""

    def __init__(self, inner: FlatPlan, description: Description) -> None:
        super().__init__(description._replace(parts=(inner,), favours_no_row=False, is_well_mixed=False))
        self._inner = inner

    @abstractmethod
    def _move(self, values: Ints) -> None:
        """Replace positions of this plan with those of the inner one."""

    @abstractmethod
    def _reach(self, count: int) -> int:
        """A position of the inner plan that the first `count` of this one stay below."""

    def _inner_drawn(self, drawn: int) -> int:
        epochs, count = divmod(drawn, max(len(self), 1))
        return epochs * len(self._inner) + self._reach(count)

    def _past(self, drawn: int) -> Past:
        return past_of(self._inner, self._inner_drawn(drawn))

    def open(self, seed: int, epoch: int) -> FlatReader:
        read = self._inner.open(seed, epoch)

        def read_moved(values: Ints) -> None:
            self._move(values)
            read(values)

        return read_moved
