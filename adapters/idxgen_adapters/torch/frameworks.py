"""All that idxgen knows about the insides of Accelerate, Lightning, Fabric and torchdata.

They wrap a sampler without telling it, so the call stack is the only place to learn that it is about to be
sharded again, or who counts its epochs. The framework tests pin every name used here.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import FrameType
from typing import Any

_ACCELERATE = "accelerate.data_loader"
_FABRIC = ("lightning.fabric.wrappers", "lightning_fabric.wrappers")
_FIT_LOOP = ("lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")
_LIGHTNING_FETCHERS = ("lightning.pytorch.loops.fetchers", "pytorch_lightning.loops.fetchers")
_TORCHDATA = "torchdata.stateful_dataloader.stateful_dataloader"
_ENTRIES = (_ACCELERATE, _TORCHDATA, *_FABRIC)  # Lightning imports Fabric.
_WATCHED = frozenset([*_ENTRIES, *_FIT_LOOP, *_LIGHTNING_FETCHERS])
# Between a framework and a sampler lie these packages, and perhaps a few wrappers of the user's.
_CONDUITS = ("idxgen", "torch", "accelerate", "lightning", "pytorch_lightning")
_USER_FRAMES = 4
_is_foreign: dict[str, bool] = {}  # By module, because every epoch looks at the stack.


@dataclass
class Callers:
    """What the frameworks above the current call are doing."""

    prepared: Any = None  # Accelerate's DataLoaderShard.
    place: tuple[int, int] | None = None  # The rank and world size by which Accelerate deals out batches.
    skipped: int = 0  # Batches that `skip_first_batches` throws away.
    refused: str | None = None  # An Accelerate setting that would cut batches apart or lose the epoch.
    counting: bool = False  # A wrapper is starting a pass, and calls set_epoch with a counter of its own.
    fabric: bool = False
    discarded: bool = False  # torchdata is restoring a finished pass, which it will throw away.
    fetching: bool = False  # Lightning is fetching a batch.
    fit_loop: Any = None  # Lightning's, when it fetches training batches.


NOBODY = Callers()


def callers() -> Callers:
    """`NOBODY` itself, if no framework is above."""
    if sys.modules.keys().isdisjoint(_ENTRIES):
        return NOBODY
    found, frame, patience = NOBODY, sys._getframe(2), _USER_FRAMES
    while frame is not None and patience:
        module = frame.f_globals.get("__name__") or ""
        if (foreign := _is_foreign.get(module)) is None and module not in _WATCHED:
            foreign = _is_foreign[module] = not module.startswith(_CONDUITS)
        if foreign is None:
            found = Callers() if found is NOBODY else found
            _read_frame(module, frame, found)
        elif foreign:
            patience -= 1
        frame = frame.f_back  # type: ignore[assignment]
    return found


def _read_frame(module: str, frame: FrameType, found: Callers) -> None:
    owner: Any = frame.f_locals.get("self")
    found.counting |= frame.f_code.co_name == "__iter__" and (module == _ACCELERATE or module in _FABRIC)
    found.fabric |= module in _FABRIC
    found.fetching |= module in _LIGHTNING_FETCHERS
    if module == _ACCELERATE:
        _read_accelerate(owner, frame.f_locals, found)
    elif module == _TORCHDATA:
        found.discarded |= (getattr(owner, "next_iter_state", None) or {}).get("_iterator_finished", False)
    elif module in _FIT_LOOP and found.fetching and owner.trainer.training:
        found.fit_loop = owner


def _read_accelerate(owner: Any, variables: Any, found: Callers) -> None:
    kind = type(owner).__name__
    if kind in ("BatchSamplerShard", "IterableDatasetShard") and hasattr(owner, "process_index"):
        found.place = owner.process_index, owner.num_processes
    elif kind == "SkipBatchSampler":
        found.skipped = owner.skip_batches
    elif kind == "DataLoaderShard":
        found.prepared, found.place = owner, found.place or (0, 1)
    elif kind == "DataLoaderDispatcher":
        found.refused = "dispatch_batches"
    for setting in ("split_batches", "dispatch_batches", "use_stateful_dataloader"):
        if variables.get(setting) or getattr(owner, "__dict__", {}).get(setting):
            found.refused = setting


def check_accelerate(found: Callers) -> None:
    if found.refused == "use_stateful_dataloader":
        raise ValueError(
            "with use_stateful_dataloader=True, Accelerate would resume in epoch 0. Set it to False and call "
            "accelerator.register_for_checkpointing(loader) on the idxgen Loader itself"
        )
    if found.refused:
        raise ValueError(
            f"with {found.refused}=True, Accelerate would cut the planned batches apart. Set it to False and "
            "give the plan the batch size of one rank"
        )


def counter_of(prepared: Any) -> int:
    return prepared.iteration


def follow(prepared: Any, epoch: int) -> None:
    """Move Accelerate's epoch counter to where the sampler is."""
    prepared.iteration = epoch


def report_to(prepared: Any, real_in_last_step: int, on_batch: Callable[[], None]) -> None:
    """Tell `gather_for_metrics` where padding starts, and hear of each batch that is about to reach the user."""
    prepared.remainder = real_in_last_step
    prepared._update_state_dict = on_batch  # Called before each batch, and idle unless the loader is stateful.


def lightning_epoch(fit_loop: Any) -> int:
    return fit_loop.epoch_progress.current.processed


def lightning_batches_done(fit_loop: Any) -> int:
    return fit_loop.epoch_loop.batch_progress.current.ready


def lightning_is_mid_epoch(fit_loop: Any) -> bool:
    epochs = fit_loop.epoch_progress.total
    return (
        fit_loop.restarting
        and epochs.started > epochs.processed
        and not fit_loop.epoch_loop.batch_progress.is_last_batch
    )


def lightning_world_size(fit_loop: Any) -> int:
    return (fit_loop.trainer.distributed_sampler_kwargs or {}).get("num_replicas", 1)
