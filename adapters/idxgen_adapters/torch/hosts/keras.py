"""Keras. It calls `set_epoch` after the user's callbacks, with a count that restarts in each `fit`."""

from idxgen.running import Feed
from idxgen.running.layers import path_to

from ..call_stack import Caller
from .host import Host


class Keras(Host):
    newest_tested = "3.16"

    def is_own_count(self, feed: Feed, callers: list[Caller]) -> bool:
        """Its count serves only if the user has neither chosen an epoch nor loaded a state."""
        is_decided = feed.cursor.pending_epoch is not None or feed.cursor.loaded is not None
        return is_decided and any(path_to(caller.owner, feed) for caller in callers)


KERAS = Keras("keras")
