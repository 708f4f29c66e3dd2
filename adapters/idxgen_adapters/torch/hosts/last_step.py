"""What Accelerate's `gather_for_metrics` must keep of an epoch's last step. It can only cut off the end."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np

from idxgen.core.layout import SplitLayout
from idxgen.core.plan import seed_word
from idxgen.core.receiving import receive
from idxgen.core.stream import batch_sizes
from idxgen.running import Pass

_INTERLEAVED = (
    "the last step of this interleaved plan has padding between the ranks' rows, which gather_for_metrics cannot take "
    "off. Evaluate with plain batches, as in sequential(n).batch(size), or pass tail='drop'"
)
_SPLIT = (
    "this split plan has padding before the end of its last step, which gather_for_metrics cannot take off. Keep each "
    "rank's results, gather them after the loop, and pass them to idxgen.in_dataset_order(loader, results)"
)


class PaddingBetweenRowsError(BaseException):
    """It is no `Exception`, because `gather_for_metrics` would swallow one and return the padding."""


class _LateCount:
    """A count that is worked out only if `gather_for_metrics` uses it, since that can raise or read a whole epoch."""

    def __init__(self, work_out: Callable[[], int]) -> None:
        self._work_out = work_out

    @cached_property
    def _count(self) -> int:
        return self._work_out()

    def __index__(self) -> int:
        return self._count

    def __bool__(self) -> bool:
        return bool(self._count)

    def __eq__(self, other: object) -> bool:
        return self._count == other

    def __lt__(self, other: int) -> bool:
        return self._count < other

    def __gt__(self, other: int) -> bool:
        return self._count > other


def rows_to_keep(current: Pass) -> object:
    """Return how many gathered rows of the last step are real, or 0 if all are."""
    layout = current.layout
    if isinstance(layout, SplitLayout):
        return _LateCount(partial(_count_in_split, current))
    if layout.tail != "pad" or layout.steps == layout.full_steps:
        return 0
    first = layout.start + layout.full_steps * layout.step
    left = layout.total - first
    if layout.interleaved and left > layout.world_size and -left % layout.world_size > 1:
        return _LateCount(partial(_no_count, current, _INTERLEAVED))
    return len(current.shard(current.plan.layout(start=first, tail="exact")).indices())


def _no_count(current: Pass, refusal: str) -> int:
    if current.gathered_for_logs:
        return 0
    raise PaddingBetweenRowsError(f"{refusal}. If the padding does not matter, call accelerator.gather")


def _count_in_split(current: Pass) -> int:
    layout = current.layout
    world_size = layout.world_size
    layouts = [current.plan.deal(rank, world_size, layout.tail, layout.start) for rank in range(world_size)]
    all_padding = 0
    for received in receive(current.plan, layouts, seed_word(current.start.seed), current.stream_epoch):
        padding = np.asarray(received.padding)
        all_padding += int(padding.sum())
    if not all_padding:
        return 0
    last_sizes = batch_sizes(received.batches)[-world_size:]
    kept = int(last_sizes.sum()) - all_padding
    if kept <= 0 or (padding[-world_size:] != np.clip(last_sizes.cumsum() - kept, 0, last_sizes)).any():
        return _no_count(current, _SPLIT)
    return kept
