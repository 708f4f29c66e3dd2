"""The iterator of every sampler."""

import copy
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from threading import RLock
from typing import Any

from .cursor import Advance
from .feed import Feed
from .passes import Pass
from .progress import Progress


class _Runs:
    """Run after run of items. It is no generator, because a `chain` that threads share would free one in use."""

    feed: Feed
    endless: bool

    def __init__(self) -> None:
        self.current: Pass | None = None
        self._runs: Iterator[Iterator[Any]] = iter(())
        self._lock = RLock()

    def __iter__(self) -> "_Runs":
        return self

    def __next__(self) -> Iterator[Any]:
        with self._lock:
            while True:
                run = next(self._runs, None)
                if run is not None:
                    return run
                if self.endless:
                    self.feed.cursor.move_on()
                    if self.feed.count() == 0:
                        raise ValueError(f"{self.feed.plan!r} gives this rank nothing, so it cannot repeat forever")
                elif not self.between_passes() or (self.current and self.feed.has_sought_past(self.current)):
                    raise StopIteration
                self.current = self.feed.begin(self)
                self._runs = self.feed.read(self.current)

    def between_passes(self) -> bool:
        return self.current is None or self.current.must_restart

    def progress(self) -> Progress:
        cursor = self.feed.cursor
        if self.current is not None and not self.between_passes():
            progress = self.current.progress()
            if not (self.endless and progress.complete and cursor.pending_epoch is not None):
                return progress
        if cursor.loaded is None:
            with suppress(RuntimeError):  # That is for the first `next` to raise.
                return self.feed.upcoming(Advance.ALWAYS if self.endless else None)
        return cursor.standing()


class PassIterator(chain[Any]):
    """One pass, or pass after pass. A `chain` keeps `next` in C. Nothing happens before the first `next`."""

    __slots__ = ("_source",)
    _source: _Runs

    def __new__(cls, *arguments: Any, **options: Any) -> Any:
        source = _Runs()
        iterator: Any = cls.from_iterable(source)
        iterator._source = source  # noqa: SLF001
        return iterator

    def __init__(self, feed: Feed, endless: bool = False) -> None:
        self._source.feed = feed
        self._source.endless = endless

    def state_dict(self) -> dict[str, Any]:
        """Return where the run stands, counting what this iterator has given. It is the same on all ranks."""
        return self._source.feed.save(self._source.progress())

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a state that `state_dict` returned.

        Raises:
            ValueError: if the state does not fit, as with another plan or seed. Nothing changes then.
        """
        self._source.feed.load_state_dict(state)

    def __reduce__(self) -> Any:
        feed = copy.copy(self._source.feed)
        progress = self._source.progress()
        if progress.plan is not None and not self._source.endless:
            feed.plan = progress.plan
        feed.cursor.set_epoch(progress.epoch)
        feed.cursor.load(progress)
        return _reopen, (type(self), feed, self._source.endless, getattr(self, "__dict__", {}))


def _reopen(kind: type[PassIterator], feed: Feed, endless: bool, attributes: dict[str, Any]) -> PassIterator:
    iterator = kind.__new__(kind)
    PassIterator.__init__(iterator, feed, endless)
    getattr(iterator, "__dict__", {}).update(attributes)  # A user's subclass may have some.
    return iterator
