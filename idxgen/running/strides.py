"""Noticing a loop that passes something else than the epoch, such as its step, to `set_epoch`."""

import warnings
from typing import NamedTuple

from ..combinators.reach import misses_rows_at_stride
from .passes import Pass


class Stride(NamedTuple):
    """The latest epoch, how far it lies beyond the one before, and how many times in a row that has been so."""

    epoch: int | None = None
    size: int = 0
    times: int = 0

    def after(self, current: Pass) -> "Stride":
        """Return the stride with this pass. Warn as it becomes steady, if it leaves rows out for ever."""
        epoch = current.stream_epoch
        if self.epoch is None or epoch == self.epoch:
            return self._replace(epoch=epoch)
        size = epoch - self.epoch
        times = self.times + 1 if size == self.size else 1
        if size > 1 and times == 2 and misses_rows_at_stride(current.plan, size):
            warnings.warn(
                f"the epoch goes up by {size} from pass to pass, and at that stride {current.plan!r} never reaches "
                "some of its rows. Give set_epoch the number of the pass, or build the sampler with auto_epoch=True",
                stacklevel=2,
            )
        return Stride(epoch, size, times)
