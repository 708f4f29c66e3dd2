"""Counting the batches that leave a Loader, which fetches ahead."""

from collections.abc import Callable, Iterator
from itertools import chain, repeat
from typing import Any

from idxgen.running import Pass

from .call_stack import find_callers
from .hosts import accelerate
from .loader_feed import LoaderFeed
from .samplers import IndexView, TorchAdapter, largest_batch


class LoaderBatches(TorchAdapter):
    """A Loader's batch sampler, which is all that Accelerate keeps when it builds the loader again.

    Accelerate takes every W-th batch, so it is shown each of this rank's batches W times.
    """

    feed: LoaderFeed

    def __init__(self, feed: LoaderFeed) -> None:
        self.feed = feed
        self.sampler = IndexView(feed, feed.dataset)

    @property
    def batch_size(self) -> int:
        accelerate.meet_dealer(self.feed, find_callers())
        return self.feed.batch_size or largest_batch(self.plan)

    def __len__(self) -> int:
        """The batches of all ranks if an Accelerator runs, since that divides this number among them."""
        place = accelerate.place()
        if place is None or (self.feed.placed_by_hand and place != self.feed.place()):
            return self.feed.count()
        rank, world_size = place
        layout = self.plan.layout(rank=rank, world_size=world_size, tail=self.feed.tail or "exact")
        return layout.units * world_size if self.feed.tail else layout.steps * world_size - layout.idle_ranks

    def __iter__(self) -> Iterator[list[int]]:
        return chain.from_iterable(_Batches(self.feed).runs())


class _Batches:
    """Reads one pass for a DataLoader. Nothing happens before the first batch, since torch makes spare iterators."""

    def __init__(self, feed: LoaderFeed) -> None:
        self._feed = feed

    def runs(self) -> Iterator[Iterator[list[int]]]:
        feed = self._feed
        current = feed.take_claimed()
        prepared = accelerate.starting(feed) if current is None else None
        runs = feed.read(current or feed.begin(self))
        if prepared is None:
            yield from runs
            return
        copies = prepared.place[1]
        if feed.absorbs_skip:
            yield repeat([0], prepared.skipped * copies)  # Thrown away unread.
        for batch in chain.from_iterable(runs):
            yield repeat(batch, copies)


class Deliveries:
    """A Loader's iterator. It starts torch's at the first `next`, and counts what comes out of it."""

    def __init__(self, feed: LoaderFeed, open_batches: Callable[["Deliveries"], Iterator[Any]]) -> None:
        self._feed = feed
        self._open_batches = open_batches
        self._batches: Any = None
        self._failed = False
        self.current: Pass | None = None

    def __iter__(self) -> "Deliveries":
        return self

    def __len__(self) -> int:
        return self._feed.count()

    def __next__(self) -> Any:
        current = self.current
        if current is None or current.must_restart:
            current = self._begin()
        try:
            batch = next(self._batches)
        except StopIteration:
            if current.handed_out() >= current.layout.units:
                current.end()
            raise
        except BaseException:
            self._failed = True
            raise
        current.count_received(self._count_after_failure(current) if self._failed else (current.received or 0) + 1)
        self._feed.cursor.follow(current)
        return batch

    def _begin(self) -> Pass:
        self.current = None
        current = self._feed.claimed = self._feed.begin(self)
        current.count_received(0)
        try:
            self._batches = self._open_batches(self)
        except BaseException:
            self._feed.claimed = None
            raise
        self.current = current
        self._failed = False
        return current

    def _count_after_failure(self, current: Pass) -> int:
        """A batch that raised is behind the caller once a later one has arrived. One that timed out is not."""
        return getattr(self._batches, "_rcvd_idx", current.handed_out())
