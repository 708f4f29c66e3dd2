"""The feeds of MegEngine's samplers. Each pass takes the next epoch, on every rank."""

import sys
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any

from idxgen.arithmetic import divide_up
from idxgen.core.layout import Tail
from idxgen.inputs.arguments import MAX_LENGTH
from idxgen.running import Advance, Feed, Form, Pass, Piece, Progress

if TYPE_CHECKING:
    from .base import MapSampler


def place(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """The arguments, or else MegEngine's own rank and world size."""
    distributed = sys.modules.get("megengine.distributed")
    if rank is None:
        rank = 0 if distributed is None else distributed.get_rank()
    if world_size is None:
        world_size = 1 if distributed is None else distributed.get_world_size()
    return rank, world_size


class PlanFeed(Feed):
    advance = Advance.ALWAYS
    needs_even_steps = True


class MapFeed(PlanFeed):
    """MegEngine pads the shards first, and then cuts each into batches."""

    drop_last = False

    def choose_tail(self, start: int) -> Tail:
        share = divide_up(self.plan.total_positions - start, self.place()[1])
        batch_size = self.plan.layout().run
        return "drop" if self.drop_last and share % batch_size else "pad"

    def check_progress(self, progress: Progress) -> None:
        super().check_progress(progress)
        if isinstance(self.form, Steps):
            self.form.check_resume(progress, self.step_size())

    def save(self, progress: Progress) -> dict[str, Any]:
        if progress.position == self.plan.total_positions > 0 and not progress.complete:
            raise RuntimeError("this sampler gives more batches than its length; pass it a larger num_samples")
        return super().save(progress)


class Steps(Form):
    """A pass by way of a subclass's own steps. They may give any number of batches, so it looks one ahead.

    Attributes:
        running: the pass that is calling the steps, or None if the user is.
    """

    def __init__(self, sampler: "MapSampler", has_own_iter: bool, has_own_batch: bool) -> None:
        self.running: Pass | None = None
        self._sampler = sampler
        self._has_own_iter = has_own_iter
        self._at_once = 1 if has_own_batch else 64  # A user's own batches may follow the training.

    def check_resume(self, progress: Progress, step_size: int) -> None:
        if self._has_own_iter:
            raise ValueError("a sampler with its own __iter__ cannot resume; override sample, scatter or batch")
        if progress.position and not progress.complete and progress.step_size != step_size:
            raise ValueError(
                "a sampler with its own sample, scatter or batch resumes only with the saved "
                f"world_size * batch_size of {progress.step_size}, got {step_size}"
            )

    def pieces(self, current: Pass) -> Iterator[Piece]:
        if current.start.complete:
            return
        current.steps = MAX_LENGTH
        batches = self._batches(current)
        waiting = self._take(current, batches, 1)
        count = 0
        while waiting:
            ahead = self._take(current, batches, self._at_once)
            count += len(waiting)
            if not ahead:
                current.steps = count
            yield Piece(waiting)
            waiting = ahead

    def _batches(self, current: Pass) -> Iterator[Any]:
        yield from islice(self._sampler.batch(), current.layout.start // current.layout.step, None)

    def _take(self, current: Pass, batches: Iterator[Any], count: int) -> list[Any]:
        self.running = current
        try:
            return list(islice(batches, count))
        finally:
            self.running = None
