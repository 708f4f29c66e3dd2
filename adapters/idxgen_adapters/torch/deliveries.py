"""Counting the batches that leave a DataLoader, which fetches ahead."""

from collections.abc import Iterator
from typing import Any

from torch.utils.data import DataLoader

from idxgen.running import Pass
from idxgen.running.layers import feeds_in

from .hosts.pytorch import PYTORCH


class CountingLoader(DataLoader[Any]):
    """A DataLoader over a Loader's batch sampler, which tells the feed how many batches have reached the user.

    Attributes:
        held_back: how many batches its own reader takes before it passes the first one on.
    """

    held_back = 0
    _served: Pass | None = None  # The pass that reads from the persistent workers.

    def __iter__(self) -> Any:
        return Deliveries(self, feeds_in(self.batch_sampler)[0])

    def open_batches(self, current: Pass) -> Iterator[Any]:
        """Start torch's iterator, for a pass that has begun."""
        if self.persistent_workers and self._served is not None and self._served.is_open:
            twin = object.__new__(type(self))  # Persistent workers serve one pass at a time.
            vars(twin).update(vars(self), persistent_workers=False)
            return DataLoader.__iter__(twin)
        self._served = current
        return super().__iter__()


class Deliveries:
    """A Loader's iterator. It starts torch's at the first `next`, and counts what comes out of it."""

    def __init__(self, loader: CountingLoader, feed: Any) -> None:
        self._loader = loader
        self._feed = feed
        self._held_back = loader.held_back
        self._batches: Any = None
        self._count = 0
        self._failed = False
        self.current: Pass | None = None

    def __iter__(self) -> "Deliveries":
        return self

    def __len__(self) -> int:
        return self._feed.count()

    def __next__(self) -> Any:
        current = self.current
        if current is None or current.superseded:
            current = self._begin()
        try:
            batch = next(self._batches)
        except StopIteration:
            if self._held_back and self._count > current.skipped:  # Its reader has yet to pass the last one on.
                current.count_received(self._count)
            elif current.handed_out() >= current.layout.units:
                current.end()
            raise
        except BaseException:
            self._failed = True
            raise
        self._count = self._count_after_failure(current) if self._failed else self._count + 1
        current.count_received(self._count - self._held_back)
        self._feed.cursor.follow(current)
        return batch

    def _begin(self) -> Pass:
        if self.current is not None and self._held_back:
            raise RuntimeError(
                "a state was loaded while this prepared loader was fetching ahead; start a new loop over it"
            )
        if self.current is not None and (self.current.ended or self._feed.has_sought_past(self.current)):
            self.current.end()
            raise StopIteration
        self.current = None
        current = self._feed.claimed = self._feed.begin(self)
        self._count = current.skipped
        current.count_received(self._count)
        try:
            self._batches = self._loader.open_batches(current)
        except BaseException:
            self._feed.claimed = None
            raise
        self.current = current
        self._failed = False
        return current

    def _count_after_failure(self, current: Pass) -> int:
        """A batch that raised is behind the caller once a later one has arrived. One that timed out is not."""
        with PYTORCH.inside():
            return self._batches._rcvd_idx if self._loader.num_workers else current.handed_out()
