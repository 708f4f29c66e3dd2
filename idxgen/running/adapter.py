"""The public face that all adapters share."""

import copy
from collections.abc import Callable
from typing import Any, TypeVar

from ..core.layout import Tail
from ..core.plan import Plan
from .feed import Feed

AnyAdapter = TypeVar("AnyAdapter", bound="Adapter")


class Derived:
    """A computed attribute that a user's subclass may replace with a value of its own."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, adapter: Any, owner: type) -> Any:
        return self if adapter is None else self._compute(adapter)


class Adapter:
    """A mixin that holds nothing but a feed, which the subclass sets. The subclass also writes `__iter__`."""

    feed: Feed

    @property
    def plan(self) -> Plan:
        return self.feed.plan

    @plan.setter
    def plan(self, plan: Plan) -> None:
        self.set_plan(plan)

    @property
    def epoch(self) -> int:
        """The epoch that a loaded state or `set_epoch` chose, or else that of the pass in hand."""
        if self.feed.auto_epoch and self.feed.cursor.loaded is not None:
            return self.feed.upcoming().epoch  # No `set_epoch` can make the pass over a finished epoch empty.
        return self.feed.cursor.standing().epoch

    @epoch.setter
    def epoch(self, epoch: int) -> None:
        if self.feed.auto_epoch:
            raise AttributeError("with auto_epoch=True the epoch cannot be assigned; load a state, or call seek")
        self.set_epoch(epoch)

    @property
    def seed(self) -> int | None:
        return self.feed.seed

    @seed.setter
    def seed(self, seed: int | None) -> None:
        self.feed.set_seed(seed)

    @property
    def tail(self) -> Tail | None:
        return self.feed.tail

    @property
    def rank(self) -> int:
        return self.feed.place()[0]

    @property
    def world_size(self) -> int:
        return self.feed.place()[1]

    def set_epoch(self, epoch: int) -> None:
        """Choose the epoch of later passes. An open pass finishes its own, and `auto_epoch=True` ignores the call.

        Args:
            epoch: counted from 0. Give every rank the same one.
        """
        self.feed.set_epoch(epoch)

    def set_plan(self, plan: Plan) -> None:
        """Use another plan from the next pass on. The length may differ, and the epoch count goes on.

        Raises:
            ValueError: if the plan would replay rows, as a mixture with other weights can, or does not fit a Loader's
                dataset.
        """
        self.feed.set_plan(plan)

    def seek(self, batches: int, *, since: dict[str, Any] | None = None) -> None:
        """Go on as if this rank had received so many more batches. This acts as a loaded state does.

        Args:
            batches: how many, over all epochs. A sampler that yields single indices counts those.
            since: the state to count from. Without one, the count starts at the beginning of epoch 0.

        Raises:
            ValueError: if `since` does not fit, or if it is left out after a state of another step size was loaded.

        >>> import idxgen
        >>> from idxgen_adapters.plain import Sampler
        >>> sampler = Sampler(idxgen.sequential(6).batch(2))
        >>> sampler.seek(4)
        >>> sampler.epoch, [batch.tolist() for batch in sampler]
        (1, [[2, 3], [4, 5]])
        """
        self.feed.seek(batches, since=since)

    def __len__(self) -> int:
        return self.feed.count()

    def __repr__(self) -> str:
        if "feed" not in vars(self):  # A user's subclass may skip `__init__`.
            return super().__repr__()
        return f"{type(self).__name__}({self.plan!r}, seed={self.seed})"

    def __copy__(self: AnyAdapter) -> AnyAdapter:
        twin: Any = object.__new__(type(self))
        vars(twin).update(vars(self), feed=copy.copy(self.feed))
        return twin
