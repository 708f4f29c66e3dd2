"""Accelerate. `prepare` builds a loader of its own around our sampler, which counts its passes and reads ahead.

It has no hooks, so two of its parts get a class of ours: the dealer that shards batches, and the DataLoader inside.
"""

import sys
from collections.abc import Iterable, Iterator
from functools import cache, partial
from itertools import chain, cycle, islice
from typing import Any

import torch
from torch.distributed.device_mesh import DeviceMesh
from torch.utils.data import DataLoader, Sampler

from idxgen.combinators.batch import Batched
from idxgen.core.layout import Layout, Tail
from idxgen.running import Advance, Feed, Pass
from idxgen.running.layers import feed_of, path_to

from ..call_stack import Caller, nearest
from ..deliveries import CountingLoader
from .host import Host, refuse_assigned_plan
from .last_step import rows_to_keep
from .terms import Placement, Terms


class Accelerate(Host):
    oldest = "1.9"
    newest_tested = "1.16"
    private_names = (
        "BatchSamplerShard", "process_index", "num_processes", "even_batches", "split_batches", "SkipBatchSampler",
        "skip_batches", "DataLoaderDispatcher", "use_stateful_dataloader", "base_dataloader", "iteration",
        "gradient_state", "remainder", "end_of_dataloader", "_add_dataloader", "_remove_dataloader",
        "_is_accelerate_prepared",
    )  # fmt: skip

    def place(self, feed: Feed, callers: list[Caller]) -> Placement | None:
        if feed.counts_deliveries and (path := _prepared_path(feed, callers)):
            dealer = self._dealer_in(path)
            return Placement(0, 1) if dealer is None else Placement(*_dealing(dealer)[:2])
        dealer = nearest(self.loaded.data_loader.BatchSamplerShard, callers)
        path = path_to(dealer, feed)
        if _needs_our_dealer(feed, path) and not any(each.owner is dealer and each.is_iterating for each in callers):
            dealer.__class__ = _WholeBatchDealer
            dealer.planned = path[-1]
        # A wrapper of the user's may have asked the sampler for its share already.
        is_direct = len(path) > 1 and feed_of(getattr(path[1], "sampler", None)) is feed
        if path and not feed.counts_deliveries and (is_direct or feed.place()[1] == 1):
            return Placement(0, 1, is_dealt=True)
        return None

    def is_own_count(self, feed: Feed, callers: list[Caller]) -> bool:
        """A prepared loader passes its count on just before it starts its inner DataLoader."""
        if not (path := _prepared_path(feed, callers)):
            return False
        prepared = path[0]
        self._check_settings(path)  # Here, because with dispatch_batches only one rank would begin a pass.
        if feed.counts_deliveries:
            prepared.base_dataloader.__class__ = _InnerLoader
        elif self._dealer_in(path) is not None and hasattr(prepared.dataset, "set_epoch"):
            # Accelerate tells either the sampler or the dataset, and workers copy that before the pass begins.
            prepared.dataset.set_epoch(feed.upcoming(Advance.AFTER_A_WHOLE_PASS).epoch)
        return True

    def terms(self, feed: Feed, callers: list[Caller], terms: Terms) -> Terms:
        path = _prepared_path(feed, callers)
        # Only the call stack shows a dealer whose sampler hides ours.
        dealer = self._dealer_in([*path, *(caller.owner for caller in callers)])
        is_ours = isinstance(dealer, _WholeBatchDealer)
        if not is_ours and _needs_our_dealer(feed, path_to(dealer, feed)):
            raise self.changed("prepare did not show its dealer of batches")
        if dealer is not None and feed.plan.description.is_split and not feed.counts_deliveries:
            raise RuntimeError(
                f"Accelerate deals whole batches out of this sampler, so a batch of {feed.plan!r} would not be one "
                "step. Prepare Loader(dataset, sampler.plan, seed=...) instead, or give a Trainer the plan with "
                "idxgen_adapters.transformers.PlanMixin"
            )
        if dealer is not None and not (is_ours and feed.counts_deliveries) and feed.place()[1] > 1:
            raise RuntimeError(
                "Accelerate shards this sampler, which already gives each rank only its share. Prepare "
                "Loader(dataset, sampler.plan, seed=...) instead, or pass rank=0 and world_size=1 to the sampler"
            )
        layers = path or path_to(callers[0].owner, feed)  # skip_first_batches also takes an unprepared loader.
        skippers = (layer for layer in layers if isinstance(layer, self.loaded.data_loader.SkipBatchSampler))
        terms = terms._replace(skipped=sum(skipper.skip_batches for skipper in skippers))
        return self._prepared_terms(feed, path, terms) if path else terms

    def _prepared_terms(self, feed: Feed, path: tuple[Any, ...], terms: Terms) -> Terms:
        prepared = path[0]
        self._check_settings(path)
        refuse_assigned_plan(prepared, prepared.base_dataloader)
        dealer = self._dealer_in(path)
        rank, world_size, tail = (0, 1, None) if dealer is None else _dealing(dealer)
        counter = prepared.iteration
        hand = feed.cursor.in_hand
        following = 0 if hand is None else hand.start.epoch + 1
        if feed.counts_deliveries:
            self._check_counted(feed, prepared, (rank, world_size))
            terms = terms._replace(tail=tail)
        elif counter > following and feed.cursor.pending_epoch is None and feed.cursor.loaded is None:
            terms = terms._replace(epoch=counter)  # Its `set_epoch` did not reach the sampler.
        return terms._replace(
            advance=Advance.AFTER_A_WHOLE_PASS,
            last_pass_ended=hand is not None and counter == following,
            resumes=terms.skipped > 0,
            fetched_ahead=terms.fetched_ahead + 1,
            items_per_batch=terms.items_per_batch * world_size,
            on_start=(*terms.on_start, partial(_bring_in_line, prepared, feed.counts_deliveries)),
        )

    def _dealer_in(self, layers: Iterable[Any]) -> Any:
        """Return the layer that gives each rank every W-th batch, or None on one rank."""
        kinds = self.loaded.data_loader.BatchSamplerShard, _WholeBatchDealer
        return next((layer for layer in layers if isinstance(layer, kinds)), None)

    def _check_counted(self, feed: Feed, prepared: Any, place: tuple[int, int]) -> None:
        if not isinstance(prepared.base_dataloader, _InnerLoader):
            raise self.changed("its loader did not call set_epoch before it began to read")
        kind: type = type(prepared)
        if _batches_held_back(kind) != _InnerLoader.held_back:
            raise self.changed("its loader no longer reads exactly one batch ahead")
        if feed.place() != place:
            raise RuntimeError(
                "Accelerate makes this process rank {} of {}, but the Loader was told rank {} of {}. "
                "Leave out rank, world_size and process_group".format(*place, *feed.place())
            )

    def _check_settings(self, path: tuple[Any, ...]) -> None:
        self.check_version()
        if path[0].use_stateful_dataloader:
            raise ValueError(
                "with use_stateful_dataloader=True, Accelerate would resume in epoch 0. Set it to False and call "
                "accelerator.register_for_checkpointing(loader) on the idxgen Loader itself"
            )
        dealer = self._dealer_in(path)
        dispatches = isinstance(path[0], self.loaded.data_loader.DataLoaderDispatcher)
        refuse_cut_batches(dispatches, dealer is not None and dealer.split_batches)

    def running_place(self) -> tuple[int, int] | None:
        """Return the data-parallel rank and size, if an Accelerator runs on several processes."""
        module = sys.modules.get("accelerate.state")
        state = module.AcceleratorState() if module is not None and module.is_initialized() else None
        with self.inside():
            if state is None or state.num_processes == 1:
                return None
            self.check_version()
            meshes = [value for value in vars(state).values() if isinstance(value, DeviceMesh)]
            return _place_on(meshes[-1]) if meshes else (state.process_index, state.num_processes)


ACCELERATE = Accelerate("accelerate")


class _InnerLoader(CountingLoader):
    """It stands in for the DataLoader inside a prepared loader, and counts what Accelerate takes from it."""

    held_back = 1


class _WholeBatchDealer(Sampler[list[int]]):
    """It stands in for Accelerate's dealer, which would drop or top up a short batch, and has its attributes."""

    planned: Any  # Our batch sampler.

    @property
    def sampler(self) -> Any:
        """A loader from `skip_first_batches` sends `set_epoch` here."""
        return self.planned.sampler

    def __len__(self) -> int:
        rank, world_size, tail = _dealing(self)
        feed = self.planned.feed
        if feed.counts_deliveries:
            return feed.plan.layout(rank=rank, world_size=world_size, tail=feed.tail or tail).units
        return Layout(len(self.planned), 1, rank, world_size, tail).units

    def __iter__(self) -> Iterator[list[int]]:
        batches = iter(self.planned)
        if not self.planned.feed.counts_deliveries:  # A Loader takes its own share, but a bare sampler gives all.
            rank, world_size, tail = _dealing(self)
            first_step = list(islice(batches, world_size))
            padding = islice(cycle(first_step), -len(self.planned) % world_size if tail == "pad" else 0)
            batches = islice(chain(first_step, batches, padding), rank, None, world_size)
        yield from batches


def _prepared_path(feed: Feed, callers: list[Caller]) -> tuple[Any, ...]:
    """Return the layers from the prepared loader that is iterating down to this feed, or none."""
    loaders = (caller.owner for caller in callers if caller.is_iterating and isinstance(caller.owner, DataLoader))
    return next(filter(None, (path_to(loader, feed) for loader in loaders)), ())


def _needs_our_dealer(feed: Feed, path: tuple[Any, ...]) -> bool:
    """`path` starts at Accelerate's dealer. A bare `flat.batch(B)` is left to be topped up, as torch's batches are."""
    return len(path) == 2 and (feed.counts_deliveries or not isinstance(feed.plan, Batched))


def _dealing(dealer: Any) -> tuple[int, int, Tail]:
    """Accelerate gathers equal shapes only, and takes the padding off again in `gather_for_metrics`."""
    with ACCELERATE.inside():
        return dealer.process_index, dealer.num_processes, "pad" if dealer.even_batches else "exact"


def _bring_in_line(prepared: Any, is_loader: bool, current: Pass) -> None:
    prepared.iteration = current.start.epoch
    if is_loader:
        mark_last_step(prepared, current)
        if hasattr(prepared.dataset, "set_epoch"):
            prepared.dataset.set_epoch(current.start.epoch)


def mark_last_step(loader: Any, current: Pass) -> None:
    """Tell `gather_for_metrics` how much of the last step is real, for the loader that Accelerate has in use."""
    kept = rows_to_keep(current)
    loader.remainder = kept
    with ACCELERATE.inside():
        if loader.gradient_state.remainder is not kept:
            raise ACCELERATE.changed("gather_for_metrics would not learn of the padding")


@cache
def _batches_held_back(kind: type) -> int:
    """Run a prepared loader of this class over a few numbers, and see how far it reads ahead."""
    fetched: list[int] = []
    counts = [len(fetched) for _ in kind(range(9), collate_fn=fetched.extend, generator=torch.Generator())]
    return counts[0] - 1


def dealt_place(prepared: Any) -> tuple[int, int]:
    """Return the rank and world size, given a prepared `numbers_loader`. Its first two batches show them."""
    (first,), (second,) = islice(prepared.batch_sampler, 2)
    return first, second - first


def numbers_loader() -> DataLoader[int]:
    return DataLoader(range(2**40))  # type: ignore[arg-type]


@cache
def _place_on(mesh: Any) -> tuple[int, int]:
    return dealt_place(ACCELERATE.loaded.data_loader.prepare_data_loader(numbers_loader(), torch_device_mesh=mesh))


def refuse_cut_batches(dispatches: bool | None, splits: bool) -> None:
    if dispatches or splits:
        raise ValueError(
            f"with {'dispatch' if dispatches else 'split'}_batches=True, Accelerate would cut the planned batches "
            "apart. Set it to False and give the plan the batch size of one rank"
        )
