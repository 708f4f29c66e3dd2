"""Lightning Fabric. Its wrapper calls `set_epoch` with a count of its own passes, which restarts at 0 on a resume."""

from typing import Any

from torch.utils.data import DataLoader

from idxgen.running import Advance, Feed
from idxgen.running.layers import is_layer, path_to

from ..call_stack import Caller, nearest
from .host import Host, refuse_assigned_plan
from .terms import Placement, Terms


class StrategyHost(Host):
    """Fabric and Lightning's Trainer both take their data-parallel rank from a strategy."""

    oldest = "2.5"
    newest_tested = "2.6"
    private_names: tuple[str, ...] = ("distributed_sampler_kwargs",)

    def place_by(self, runner: Any, feed: Feed, callers: list[Caller]) -> Placement | None:
        """`runner` is the Fabric or Trainer that is at work. It counts only while it handles this very feed."""
        values = (value for caller in callers for value in caller.frame.f_locals.values())
        if runner is None or not any(is_layer(value) and path_to(value, feed) for value in values):
            return None
        self.check_version()
        is_parallel = isinstance(runner.strategy, self.loaded.strategies.ParallelStrategy)
        settings = runner.strategy.distributed_sampler_kwargs if is_parallel else None
        return Placement(settings["rank"], settings["num_replicas"]) if settings else Placement(0, 1)


class Fabric(StrategyHost):
    def place(self, feed: Feed, callers: list[Caller]) -> Placement | None:
        return self.place_by(nearest(self.loaded.Fabric, callers), feed, callers)

    def is_own_count(self, feed: Feed, callers: list[Caller]) -> bool:
        return _wrapping(feed, callers) is not None

    def terms(self, feed: Feed, callers: list[Caller], terms: Terms) -> Terms:
        if (wrapping := _wrapping(feed, callers)) is None:
            return terms
        self.check_version()
        refuse_assigned_plan(*wrapping)
        return terms._replace(advance=Advance.UNLESS_CHOSEN)


def _wrapping(feed: Feed, callers: list[Caller]) -> tuple[object, object] | None:
    """Return the wrapper that is iterating over a DataLoader of this feed, and that DataLoader."""
    for wrapper in (caller.owner for caller in callers if caller.is_iterating and is_layer(caller.owner)):
        for inner in vars(wrapper).values():
            if isinstance(inner, DataLoader) and path_to(inner, feed):
                return wrapper, inner
    return None


FABRICS = Fabric("lightning.fabric"), Fabric("lightning_fabric")
