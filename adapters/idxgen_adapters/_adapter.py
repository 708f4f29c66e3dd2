"""The iterator of every adapter."""

import copy
from collections.abc import Iterator
from itertools import chain
from typing import Any

from idxgen.core.plan import seed_word

from ._epochs import Epochs
from ._progress import EpochChanged, Pass


class _Run:
    """What one iterator has done: one pass, or pass after pass."""

    def __init__(self, adapter: Epochs, endless: bool) -> None:
        self.adapter, self.endless, self.restart = adapter, endless, False
        self.current: Pass | None = None

    def cursors(self) -> Iterator[Iterator[Any]]:
        adapter = self.adapter
        while True:
            self.restart = False
            self.current = current = adapter._begin(self.endless or adapter._advances)
            if self.endless and len(adapter) == 0:
                raise ValueError(f"{adapter!r} gives this rank nothing, so it cannot be repeated forever")
            shard = adapter._plan.open_shard(current.layout, seed_word(adapter._seed), current.start.epoch)
            for piece in adapter._form.pieces(shard):
                yield current.hand_out(piece)
                if current.stopped:
                    break
            current.exhausted = not current.stopped
            if self.endless or self.restart:
                continue
            if current.stopped and current.handed_out()[0] < adapter._form.units(current.layout):
                raise EpochChanged(
                    f"this iterator is in epoch {current.start.epoch}, but set_epoch has since chosen another. "
                    "Call set_epoch before iter(), or use Loader, which fetches nothing before the first batch"
                )
            return


class PassIterator(chain[Any]):
    """A `chain` keeps `next` in C. Nothing happens before the first `next`."""

    __slots__ = ("_run",)
    _run: _Run

    @classmethod
    def over(cls, adapter: Epochs, endless: bool) -> Any:
        run = _Run(adapter, endless)
        iterator: Any = cls.from_iterable(run.cursors())
        iterator._run = run
        return iterator

    def state_dict(self) -> dict[str, Any]:
        """Where the run stands, counting what this iterator has given. It is the same on all ranks."""
        adapter, current = self._run.adapter, self._run.current
        if current is not None and not (self._run.restart or (self._run.endless and current.stopped)):
            return adapter._save(current.point())
        if adapter._loaded is None and adapter._latest is not None and not adapter._fresh:
            return adapter._save(adapter._upcoming(self._run.endless or adapter._advances, adapter.world_size == 1))
        return adapter._state()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a saved state. One that does not fit raises ValueError and changes nothing."""
        self._run.adapter._load(state)
        if self._run.current is not None:
            self._run.current.stop()
            self._run.restart = True

    def __reduce__(self) -> Any:
        return _resume, (type(self), self._run.adapter, self._run.endless, self.state_dict())


def _resume(kind: type[PassIterator], adapter: Epochs, endless: bool, state: dict[str, Any]) -> PassIterator:
    adapter = copy.copy(adapter)
    adapter._latest, adapter._chosen, adapter._fresh = None, state["epoch"], True
    adapter._load(state)
    return kind.over(adapter, endless)


class Adapter(Epochs):
    """A plan bound to a seed and a rank, with an exact `len`. Each `iter()` is one pass over an epoch."""

    def __iter__(self) -> PassIterator:
        return PassIterator.over(self, False)
