"""Accelerate. A prepared loader registers itself with `GradientState` before it reads, which shows who is reading.

It has no hooks, so a few of its numbers are replaced by equal ones that do a little more.
"""

import sys
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from torch.utils.data import DataLoader

from idxgen.combinators.batch import Batched
from idxgen.running import Advance, Pass
from idxgen.running.layers import path_to

from ..call_stack import Caller
from .terms import Terms, check_version

if TYPE_CHECKING:
    from ..feed import TorchFeed


class _Number(int):
    def __reduce__(self) -> Any:
        return int, (int(self),)


class _Remainder(_Number):
    """Accelerate sets a plain int as it starts a pass, so this one shows which feeds have begun theirs."""

    begun: tuple[int, ...]


class _AnySize(_Number):
    """A batch size that every batch has, so that Accelerate neither drops nor tops up a short one."""

    def __eq__(self, other: object) -> bool:
        return other != 0

    __hash__ = int.__hash__


class _Gate(_Number):
    """Accelerate compares each batch's number with `skip_batches` just before the batch reaches the user."""

    current: Pass
    skipped: int

    def __le__(self, number: int) -> bool:
        if self.current.superseded:
            raise RuntimeError(
                "a state was loaded while this prepared loader was fetching ahead; start a new loop over it"
            )
        self.current.count_received(self.skipped + number + 1)
        return int(self) <= number


class Prepared(NamedTuple):
    """A prepared loader, with the layers down to our sampler."""

    loader: Any
    path: tuple[Any, ...]

    @property
    def dealer(self) -> Any:
        """The layer that gives each rank every W-th batch, or None on one rank."""
        return next((layer for layer in self.path if type(layer).__name__ == "BatchSamplerShard"), None)

    @property
    def place(self) -> tuple[int, int]:
        return _place_of(self.dealer)

    @property
    def skipped(self) -> int:
        return sum(layer.skip_batches for layer in self.path if type(layer).__name__ == "SkipBatchSampler")


def _place_of(dealer: Any) -> tuple[int, int]:
    return getattr(dealer, "process_index", 0), getattr(dealer, "num_processes", 1)


def _running_state() -> Any:
    module = sys.modules.get("accelerate.state")
    return module.AcceleratorState() if module is not None and module.is_initialized() else None


def place() -> tuple[int, int] | None:
    """The data-parallel rank and size, if an Accelerator runs on several processes."""
    state = _running_state()
    if state is None or state.num_processes == 1:
        return None
    check_version("accelerate")
    mesh = getattr(state, "ds_device_mesh", None) or getattr(state, "device_mesh", None)
    return (state.process_index, state.num_processes) if mesh is None else _place_on(mesh)


@lru_cache(1)
def _place_on(mesh: Any) -> tuple[int, int]:
    prepare = sys.modules["accelerate.data_loader"].prepare_data_loader
    return _place_of(prepare(DataLoader([0]), torch_device_mesh=mesh).batch_sampler)  # type: ignore[arg-type]


def starting(feed: "TorchFeed") -> Prepared | None:
    """The prepared loader that is starting a pass over this very feed."""
    module = sys.modules.get("accelerate.state")
    loader = module and module.GradientState().active_dataloader
    if loader is None or id(feed) in getattr(loader.remainder, "begun", ()):
        return None
    path = path_to(loader, feed)
    return Prepared(loader, path) if path else None


class _Relay:
    """Stands as a dealer's `.sampler`, where the `set_epoch` of a loader from `skip_first_batches` looks for one."""

    def __init__(self, feed: "TorchFeed") -> None:
        self._feed = feed

    def set_epoch(self, epoch: int) -> None:
        prepared = starting(self._feed)
        if prepared is None or prepared.skipped:  # Any other loader calls our own sampler as well.
            self._feed.offer_epoch(epoch)


def meet_dealer(feed: "TorchFeed", callers: list[Caller]) -> None:
    """Add the relay, if `prepare` is wrapping this feed's batch sampler."""
    dealer = callers[0].get("self") if callers and callers[0].function == "__init__" else None
    if type(dealer).__name__ == "BatchSamplerShard" and path_to(dealer, feed):
        dealer.sampler = _Relay(feed)  # type: ignore[union-attr]


def hears_counter(feed: "TorchFeed") -> bool:
    """Whether a `set_epoch` is only Accelerate's own counter, which restarts at 0 in a new process."""
    prepared = starting(feed)
    if prepared is None:
        return False
    try:
        _check_settings(prepared)  # Here, because with dispatch_batches only one rank would begin a pass.
        if prepared.dealer is not None and hasattr(prepared.loader.dataset, "set_epoch"):
            # Accelerate tells either the sampler or the dataset. Workers have yet to copy it.
            _follow_counter(feed, prepared)
            start = feed.cursor.upcoming(Advance.AFTER_A_WHOLE_PASS, alone=False)
            prepared.loader.dataset.set_epoch(start.epoch)
    except Exception:
        _mark_begun(feed, prepared, prepared.loader.remainder)
        raise
    return True


def follow(feed: "TorchFeed", callers: list[Caller], terms: Terms) -> None:
    prepared = starting(feed)
    if prepared is None:
        # A wrapper may hold the sampler where no attribute shows it.
        if any(caller.function == "_iter_with_no_split" for caller in callers) and not feed.counts_deliveries:
            _check_not_sharded(feed)
        return
    _mark_begun(feed, prepared, prepared.loader.remainder)
    _check_settings(prepared)
    if feed.counts_deliveries:
        feed.host_place = prepared.place
        if feed.place() != prepared.place:
            raise RuntimeError(
                "Accelerate makes this process rank {} of {}, but the Loader was told rank {} of {}. "
                "Leave out rank, world_size and process_group".format(*prepared.place, *feed.place())
            )
    elif prepared.dealer is not None:
        _check_not_sharded(feed)
        feed.dealt_by_host = True
    _follow_counter(feed, prepared)
    terms.prepared = prepared
    terms.peek_size += 1
    if terms.advance is not Advance.UNLESS_CHOSEN:
        terms.advance = Advance.AFTER_A_WHOLE_PASS


def check_skip(feed: "TorchFeed", prepared: Prepared) -> None:
    cursor = feed.cursor
    if not prepared.skipped or feed.absorbs_skip:
        return
    if cursor.loaded is not None and cursor.upcoming(Advance.ALWAYS, alone=False).position:
        raise RuntimeError("a loaded state already skips the batches that were seen; drop skip_first_batches")
    if cursor.latest is None and cursor.loaded is None and cursor.pending_epoch is None and feed.plan.needs_epoch:
        raise RuntimeError(
            "skip_first_batches does not say which epoch it resumes, and a new process starts at 0. Call "
            "set_epoch(epoch) on the idxgen Loader or sampler first, or load its state in place of skipping"
        )


def attach(feed: "TorchFeed", prepared: Prepared, current: Pass) -> None:
    """Bring Accelerate in line with a pass that has begun."""
    prepared.loader.iteration = current.start.epoch
    dealer = prepared.dealer
    # A bare `flat.batch(B)` is left to be topped up, as torch's own batches are.
    keeps_batches = feed.counts_deliveries or not isinstance(current.plan, Batched)
    if keeps_batches and dealer is not None and dealer.batch_sampler is prepared.path[-1] and dealer.batch_size:
        dealer.batch_size = _AnySize(dealer.batch_size)
    if feed.counts_deliveries:
        _mark_begun(feed, prepared, _real_in_last_step(current))
        gate = _Gate(prepared.loader.skip_batches)
        gate.current = current
        gate.skipped = 0 if feed.absorbs_skip else prepared.skipped
        prepared.loader.skip_batches = gate
        current.count_received(gate.skipped)


def _mark_begun(feed: "TorchFeed", prepared: Prepared, remainder: int) -> None:
    marked = _Remainder(remainder)
    marked.begun = (*getattr(prepared.loader.remainder, "begun", ()), id(feed))
    prepared.loader.remainder = marked


def _real_in_last_step(current: Pass) -> int:
    """What `gather_for_metrics` must keep of the last step, or 0 for all of it."""
    layout = current.layout
    first = layout.start + layout.full_steps * layout.step
    if layout.steps != layout.full_steps + 1 or layout.interleaved:
        return 0
    return len(current.shard(current.plan.layout(start=first, tail="exact")).indices())


def _follow_counter(feed: "TorchFeed", prepared: Prepared) -> None:
    """Accelerate's counter moves on after a whole pass, and takes any `set_epoch` that does not reach us."""
    cursor = feed.cursor
    latest = cursor.latest
    following = latest.start.epoch + 1 if latest else 0
    counter = prepared.loader.iteration
    if counter == following and latest is not None:
        latest.end()
    undecided = cursor.pending_epoch is None and cursor.loaded is None
    if counter > following and undecided and not feed.counts_deliveries:  # A Loader hears every call.
        feed.set_epoch(counter)


def _check_not_sharded(feed: "TorchFeed") -> None:
    if feed.place()[1] > 1:
        raise RuntimeError(
            "Accelerate shards this sampler, which already gives each rank only its share. Prepare "
            "Loader(dataset, sampler.plan, seed=...) instead, or pass rank=0 and world_size=1 to the sampler"
        )


def _check_settings(prepared: Prepared) -> None:
    check_version("accelerate")
    if prepared.loader.use_stateful_dataloader:
        raise ValueError(
            "with use_stateful_dataloader=True, Accelerate would resume in epoch 0. Set it to False and call "
            "accelerator.register_for_checkpointing(loader) on the idxgen Loader itself"
        )
    dispatches = type(prepared.loader).__name__ == "DataLoaderDispatcher"
    if dispatches or getattr(prepared.dealer, "split_batches", False):
        raise ValueError(
            f"with {'dispatch' if dispatches else 'split'}_batches=True, Accelerate would cut the planned batches "
            "apart. Set it to False and give the plan the batch size of one rank"
        )
