"""Pass after pass over any loader or sampler, each in the next epoch."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from ._adapter import Adapter, PassIterator
from ._progress import EpochChanged


def _layers(source: Any) -> list[Any]:
    """A loader or sampler and the samplers inside it, outermost first."""
    layers = [source]
    for layer in layers:
        for name in ("sampler", "batch_sampler"):
            inner = getattr(layer, name, None)
            if inner is not None and len(layers) < 16 and all(inner is not known for known in layers):
                layers.append(inner)
    return layers


def _has_epochs(layer: Any) -> bool:
    return hasattr(layer, "set_epoch") and not isinstance(layer, Adapter)


class Endless:
    def __init__(self, source: Any) -> None:
        self._source = source
        self._iterator: Iterator[Any] = iter(())
        self._epoch: int | None = None  # Only for samplers from elsewhere.
        self._taken = 0

    def __iter__(self) -> "Endless":
        return self

    def __next__(self) -> Any:
        for _ in range(3):  # The pass in hand, one that resumes at an epoch's end, and a whole one.
            try:
                item = next(self._iterator)
            except (StopIteration, EpochChanged):
                self._choose_epoch()
                self._iterator, self._taken = iter(self._source), 0
            else:
                self._taken += 1
                return item
        raise ValueError(f"cannot repeat {self._source!r:.80} forever: it is empty, or can be read only once")

    def state_dict(self) -> dict[str, Any]:
        """The state of the loader or sampler inside."""
        return adapter._state() if (adapter := self._counting_adapter()) is not None else self._source.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        (adapter._load if (adapter := self._counting_adapter()) is not None else self._source.load_state_dict)(state)
        self._iterator = iter(())

    def _counting_adapter(self) -> Adapter | None:
        """Our sampler, if it knows what came out of the source. Otherwise the source must keep a state itself."""
        adapter = self._adapter()
        if adapter is not None and (adapter is self._source or adapter._counts_deliveries):
            return adapter
        if not hasattr(self._source, "state_dict"):
            raise TypeError(f"{self._source!r:.80} has no state; use an idxgen Loader or sampler")
        return None

    def _adapter(self) -> Adapter | None:
        return next((layer for layer in _layers(self._source) if isinstance(layer, Adapter) and layer._bound), None)

    def _choose_epoch(self) -> None:
        if (adapter := self._adapter()) is not None:
            adapter._advance()
            return
        target = next((layer for layer in _layers(self._source) if _has_epochs(layer)), None)
        if target is None:
            return
        epoch = getattr(target, "epoch", self._epoch) or 0
        if epoch == self._epoch:  # Otherwise this is the first pass, or the caller has just chosen one.
            epoch += 1
            target.set_epoch(epoch)
        self._epoch = epoch

    def __getstate__(self) -> dict[str, Any]:
        # Other iterators may not pickle, so theirs is read up to this point again.
        keep = isinstance(self._iterator, PassIterator) or not self._taken
        return {**vars(self), "_iterator": self._iterator if keep else None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if state["_iterator"] is not None:
            return
        adapter = self._adapter()
        if adapter is not None and adapter._counts_deliveries:
            self.load_state_dict(self.state_dict())
            return
        if adapter is not None:  # Reading again must not move on to the next epoch.
            adapter._chosen, adapter._fresh = adapter._point().epoch, True
        self._iterator = islice(self._source, self._taken, None)
