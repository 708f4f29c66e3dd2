"""Pass after pass over any loader or sampler, each in the next epoch."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from .feed import Feed
from .layers import feed_of, feeds_in, paths


class Endless:
    """Its own iterator. Our samplers are told to move on, and others get `set_epoch` if they have it."""

    def __init__(self, source: Any) -> None:
        self.restart(source)

    def restart(self, source: Any) -> None:
        """Read another source from the next item on."""
        self.source = source
        self._iterator: Iterator[Any] = iter(())
        self._epoch: int | None = None  # Only for samplers from elsewhere.
        self._taken = 0

    def __iter__(self) -> "Endless":
        return self

    def __next__(self) -> Any:
        for _ in range(3):  # The pass in hand, one that resumes at an epoch's end, and a whole one.
            try:
                item = next(self._iterator)
            except StopIteration:
                self._move_on()
                self._iterator = iter(self.source)
                self._taken = 0
            else:
                self._taken += 1
                return item
        raise ValueError(f"cannot repeat {self.source!r:.80} forever: it is empty, or can be read only once")

    def state_dict(self) -> dict[str, Any]:
        """Return the state of the loader or sampler inside. One that has no state raises TypeError."""
        return self._keeper().state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Let the loader or sampler inside go on from a state. One that has no state raises TypeError."""
        self._keeper().load_state_dict(state)
        self._iterator = iter(())

    def _keeper(self) -> Any:
        keeper = self._counting_feed() or self.source
        if not hasattr(keeper, "state_dict"):
            raise TypeError(f"{self.source!r:.80} has no state; use an idxgen Loader or sampler")
        return keeper

    def _counting_feed(self) -> Feed | None:
        """Our feed, if it knows what came out of the source."""
        feeds = feeds_in(self.source)
        return feeds[0] if len(feeds) == 1 and (feeds[0].counts_deliveries or feed_of(self.source)) else None

    def _move_on(self) -> None:
        feeds = feeds_in(self.source)
        for feed in feeds:
            feed.cursor.move_on()
        target = next((path[-1] for path in paths(self.source) if hasattr(path[-1], "set_epoch")), None)
        if feeds or target is None:
            return
        epoch = getattr(target, "epoch", self._epoch) or 0
        if epoch == self._epoch:  # Otherwise this is the first pass, or the caller has just chosen one.
            epoch += 1
            target.set_epoch(epoch)
        self._epoch = epoch

    def __getstate__(self) -> dict[str, Any]:
        # Iterators may not pickle, so the copy opens its own and brings it to this point.
        return {**vars(self), "_iterator": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._iterator = iter(())
        if not self._taken:
            return
        if (feed := self._counting_feed()) is not None:
            feed.cursor.load(feed.cursor.standing())
            return
        for feed in feeds_in(self.source):  # Reading again must not move on to the next epoch.
            feed.cursor.load(feed.cursor.standing()._replace(position=0, partial=0, complete=False))
        self._iterator = islice(self.source, self._taken, None)
