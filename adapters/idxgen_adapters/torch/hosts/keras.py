"""Keras. It calls `set_epoch` after the user's callbacks, with a count that restarts in each `fit`."""

import sys
from typing import TYPE_CHECKING

from idxgen.running.layers import path_to

from ..call_stack import find_callers

if TYPE_CHECKING:
    from ..feed import TorchFeed


def would_override(feed: "TorchFeed") -> bool:
    """Whether a `set_epoch` is Keras's, and the user has already chosen an epoch or loaded a state."""
    if "keras" not in sys.modules or (feed.cursor.pending_epoch is None and feed.cursor.loaded is None):
        return False
    callers = (caller for caller in find_callers() if caller.module.endswith("torch_data_loader_adapter"))
    return any(path_to(caller.get("self"), feed) for caller in callers)
