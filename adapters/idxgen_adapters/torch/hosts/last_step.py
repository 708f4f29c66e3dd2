"""What Accelerate's `gather_for_metrics` must keep of an epoch's last step. It can only cut off the end."""

from typing import NoReturn

from idxgen.running import Pass


class PaddingBetweenRowsError(BaseException):
    """It is no `Exception`, because `gather_for_metrics` would swallow one and return the padding."""


class _NoCount:
    """It stands where no count is right, and raises if `gather_for_metrics` uses it."""

    def _refuse(self, *_: object) -> NoReturn:
        raise PaddingBetweenRowsError(
            "the last step of this interleaved plan has padding between the ranks' rows, which gather_for_metrics "
            "cannot take off. Evaluate with plain batches, as in sequential(n).batch(size), or pass tail='drop'. "
            "If the padding does not matter, call accelerator.gather"
        )

    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __index__ = __bool__ = _refuse


def rows_to_keep(current: Pass) -> object:
    """Return how many gathered rows of the last step are real, or 0 if all are."""
    layout = current.layout
    if layout.tail != "pad" or layout.steps == layout.full_steps:
        return 0
    first = layout.start + layout.full_steps * layout.step
    left = layout.total - first
    if layout.interleaved and left > layout.world_size and -left % layout.world_size > 1:
        return _NoCount()
    return len(current.shard(current.plan.layout(start=first, tail="exact")).indices())
