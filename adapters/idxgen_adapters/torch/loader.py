"""The DataLoader that is sharded once and resumes exactly, whatever framework runs it."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch.utils.data import DataLoader, default_collate, default_convert

import idxgen
from idxgen.core.layout import Tail
from idxgen.inputs.arguments import flag
from idxgen.running import Arrays, Pass
from idxgen.running.adapter import Adapter, Derived
from idxgen.running.layers import feed_of

from .deliveries import CountingLoader, Deliveries
from .hosts.pytorch import PYTORCH
from .loader_feed import LoaderFeed
from .samplers import LoaderBatches, TorchAdapter
from .whole_batches import WholeBatchDataset, gather, is_plain_tensors

_SHORTCUTS = ("set_epoch", "set_plan", "seek", "state_dict", "load_state_dict")


def _only_item(convert: Callable[[Any], Any], items: list[Any]) -> Any:
    return convert(items[0])


class _Computed(Derived):
    """An attribute that torch sets once in `__init__`, and that frameworks look for in the instance's dict."""

    def __set__(self, loader: Any, value: Any) -> None:
        """torch itself refuses any later assignment."""


class Loader(TorchAdapter, CountingLoader):
    """Load a dataset in a plan's order, as a DataLoader that is sharded once and can resume.

    It is right under Lightning, Fabric and Accelerate. Unless given, the rank is that of `process_group`, or else the
    framework's data-parallel one, or else the world's. It is read late.

    Args:
        batch_size: for a flat plan, B means `plan.batch(B)`, and None gives single items. Leave it out for a batch
            plan.
        seed: the same number on every rank. A random plan needs one.
        tail: how to settle a last step that cannot serve every rank: "pad" repeats, "drop" leaves it out, and "exact"
            lets the ranks differ.
        drop_last: True means `tail="drop"`.
        process_group: the group, or the axis of a mesh, whose ranks share the data.
        batched: whether to call `dataset[indices]` once a batch, with an int64 array. `collate_fn` gets what that
            returns. None chooses it for a plain `TensorDataset` with the default `collate_fn`.
        auto_epoch: whether each pass takes the next epoch on every rank, whatever `set_epoch` says.
        **options: DataLoader's other arguments, such as `num_workers`.

    Raises:
        TypeError: for an `IterableDataset`, and for `shuffle`, `sampler` or `batch_sampler`.
        ValueError: if the plan does not fit the dataset's rows, if `drop_last` meets another `tail` or a plan's own
            short batches, or if ranks would take unequal numbers of steps and there is no `tail`.

    >>> loader = Loader(range(10, 15), idxgen.sequential(5), batch_size=2)
    >>> [batch.tolist() for batch in loader]
    [[10, 11], [12, 13], [14]]
    """

    feed: LoaderFeed

    def __init__(
        self,
        dataset: Any,
        plan: idxgen.Plan,
        batch_size: int | None = 1,
        *,
        seed: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        tail: Tail | None = None,
        drop_last: bool = False,
        process_group: Any = None,
        batched: bool | None = None,
        auto_epoch: bool = False,
        **options: Any,
    ) -> None:
        # To predict, Lightning builds the loader again around a wrapper that has its batch sampler's attributes.
        wrapper = options.pop("batch_sampler", None)
        feed = feed_of(wrapper)
        has_own_order = options.pop("shuffle", None) or options.pop("sampler", None) is not None
        if has_own_order or not (wrapper is None or isinstance(feed, LoaderFeed)):
            raise TypeError("the plan decides the order, so Loader takes no shuffle, sampler or batch_sampler")
        if not isinstance(feed, LoaderFeed):
            if flag(drop_last, "drop_last") and tail not in (None, "drop"):
                raise ValueError(f"drop_last=True means tail='drop', but tail={tail!r} was given too")
            place = {"rank": rank, "world_size": world_size, "process_group": process_group, "auto_epoch": auto_epoch}
            feed = LoaderFeed(
                dataset, plan, batch_size, drop_last, seed=seed, tail="drop" if drop_last else tail, **place
            )
            feed.batched = None if batched is None else flag(batched, "batched")
        if feed.batched:
            if feed.unbatched:
                raise ValueError("batched=True reads whole batches, so it needs a batch_size other than None")
            dataset = WholeBatchDataset(feed.dataset)
            options["collate_fn"] = options.get("collate_fn") or default_convert
        if feed.unbatched and getattr(options.get("collate_fn"), "func", None) is not _only_item:
            options["collate_fn"] = partial(_only_item, options.get("collate_fn") or default_convert)
        super().__init__(dataset, batch_sampler=[], **options)
        feed.in_order = self.in_order or self.num_workers < 2
        self._bind(feed, wrapper)

    def _bind(self, feed: LoaderFeed, wrapper: Any = None) -> None:
        batches = LoaderBatches(feed) if wrapper is None else wrapper
        attributes = vars(self)  # torch forbids setting some of these in the usual way.
        attributes.update(feed=feed, batch_sampler=batches, sampler=batches.sampler, plan=feed.given_plan)
        attributes.update(batch_size=self.batch_size, drop_last=feed.tail == "drop")
        # Fabric's wrapper copies attributes but not methods. Bound to self, they would keep its workers alive.
        for name in _SHORTCUTS:
            if getattr(type(self), name) is getattr(Loader, name):
                attributes[name] = getattr(feed, name)

    def _view(self) -> Any:
        self.feed.look_around()  # Fabric shows its strategy only while it asks for this.
        return vars(self)["sampler"]

    sampler = _Computed(_view)
    batch_size = _Computed(lambda self: None if self.feed.unbatched else self.feed.batch_size)

    @property
    def plan(self) -> idxgen.Plan:
        return self.feed.given_plan

    @plan.setter
    def plan(self, plan: idxgen.Plan) -> None:
        self.set_plan(plan)

    set_epoch = Adapter.set_epoch  # Frameworks send their own counts to the sampler instead.

    def state_dict(self, steps: int | None = None) -> dict[str, Any]:
        """Return where the run stands, as a JSON-safe dict that is the same on all ranks.

        Args:
            steps: return where it stood after so many batches of this pass, for code that fetches ahead.

        Raises:
            ValueError: if `steps` lies outside this pass.
            RuntimeError: in the middle of an epoch whose batches arrive out of order, or if another DataLoader is
                reading this one's batches.
        """
        return self.feed.state_dict(steps)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from a state that `state_dict` returned.

        Raises:
            ValueError: if the state does not fit, as with another plan or seed. Nothing changes then.
        """
        self.feed.load_state_dict(state)

    def __iter__(self) -> Any:
        return Deliveries(self, self.feed)

    def open_batches(self, current: Pass) -> Iterator[Any]:
        is_direct = not (self.num_workers or self.pin_memory) and type(self.batch_sampler) is LoaderBatches
        return (self._read_directly() if is_direct else None) or super().open_batches(current)

    def _gathers(self) -> bool:
        default = default_convert if self.feed.batched else default_collate
        return self.feed.batched is not False and self.collate_fn is default and is_plain_tensors(self.feed.dataset)

    def _read_directly(self) -> Iterator[Any] | None:
        """Whole batches without torch's iterator, which takes longer than gathering one."""
        feed = self.feed
        gathers = self._gathers()
        if not (gathers or feed.batched):
            return None
        torch.empty((), dtype=torch.int64).random_(generator=self.generator)  # As torch draws its workers' seed.
        indices = chain.from_iterable(feed.read(feed.take_claimed(), Arrays()))
        if gathers:
            return map(partial(gather, feed.dataset), indices)
        return map(self.collate_fn, map(WholeBatchDataset(feed.dataset).__getitems__, indices))

    def _get_iterator(self) -> Any:
        if self.feed.batched or not self._gathers():
            return super()._get_iterator()
        plain = object.__new__(DataLoader)  # Our own `dataset` stays the user's, since nobody asked for this.
        vars(plain).update(vars(self), dataset=WholeBatchDataset(self.dataset), collate_fn=default_convert)
        return plain._get_iterator()

    def __getstate__(self) -> dict[str, Any]:
        PYTORCH.require(self, "_iterator")
        return {**vars(self), "_served": None, "_iterator": None}

    def __copy__(self) -> "Loader":
        twin = object.__new__(type(self))
        vars(twin).update(self.__getstate__())
        twin._bind(copy.copy(self.feed))
        return twin
