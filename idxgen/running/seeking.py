"""The point that a rank comes to after so many items, found without running through the epochs between."""

from collections.abc import Callable
from itertools import chain, islice

from ..inputs.arguments import MAX_EPOCH
from .forms import Form
from .passes import Pass
from .progress import Progress


def progress_after(count: int, start: Progress, open_pass: Callable[[Progress], Pass], form: Form) -> Progress:
    """Return where a rank stands once it has received `count` items of this form from `start` on."""
    progress, left = _take(count, open_pass(start), form)
    if not left:
        return progress
    whole = open_pass(Progress(0))
    per_epoch = form.count(whole.plan, whole.layout)
    if not per_epoch:
        raise ValueError(f"{whole.plan!r} gives this rank nothing, so there is nothing to seek in")
    skipped_epochs, before_last = divmod(left - 1, per_epoch)
    epoch = start.epoch + 1 + skipped_epochs
    if epoch > MAX_EPOCH:
        raise ValueError(f"batches must end within {MAX_EPOCH + 1} epochs of {per_epoch}, got {count}")
    return _take(before_last + 1, open_pass(Progress(epoch)), form)[0]


def _take(count: int, current: Pass, form: Form) -> tuple[Progress, int]:
    """Return where the pass stands after `count` items, and how many of those it did not have."""
    if form.flattens(current.plan):  # Only the batches themselves show where an item lies.
        items = chain.from_iterable(current.hand_out(form.pieces(current)))
        next(islice(items, count, count), None)
        return current.progress(), count - current.handed_out()
    steps = min(count, current.layout.units)
    return current.progress(steps), count - steps
