"""Lightning Fabric. Its wrapper calls `set_epoch` with a count of its own passes, which restarts at 0 on a resume."""

from typing import TYPE_CHECKING

from idxgen.running import Advance
from idxgen.running.layers import feed_of, path_to

from ..call_stack import Caller
from .terms import Terms, check_version

if TYPE_CHECKING:
    from ..feed import TorchFeed

_WRAPPERS = ("lightning.fabric.wrappers", "lightning_fabric.wrappers")


def follow(feed: "TorchFeed", callers: list[Caller], terms: Terms) -> None:
    for caller in callers:
        wrapper = caller.get("self") if caller.module in _WRAPPERS and caller.function == "__iter__" else None
        if wrapper is not None and path_to(wrapper, feed):
            check_version(caller.module)
            told = (
                getattr(wrapper, "sampler", None),
                getattr(getattr(wrapper, "batch_sampler", None), "sampler", None),
            )
            if feed in map(feed_of, told):
                feed.cursor.undo_set_epoch()
            terms.advance = Advance.UNLESS_CHOSEN
            return
