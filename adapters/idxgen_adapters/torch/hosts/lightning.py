"""Lightning's Trainer, and the data-parallel rank of its strategies, which Fabric shares."""

from typing import TYPE_CHECKING, Any

from idxgen.running.layers import path_to

from ..call_stack import Caller
from .terms import Terms, check_version

if TYPE_CHECKING:
    from ..feed import TorchFeed

PACKAGES = ("lightning", "lightning_fabric", "pytorch_lightning")
_FIT_LOOPS = ("_FitLoop", "_TrainingEpochLoop")
_OTHER_LOOPS = ("_EvaluationLoop", "_PredictionLoop")


def take_place(feed: "TorchFeed", callers: list[Caller]) -> None:
    """Follow the strategy, if Lightning or Fabric is setting up a loader over this feed."""
    for caller in callers:
        loader = caller.get("dataloader") if caller.module.startswith(PACKAGES) else None
        if loader is not None and path_to(loader, feed):
            strategy = caller.get("strategy") or getattr(caller.get("trainer") or caller.get("self"), "strategy", None)
            if strategy is not None:
                check_version(caller.module)
                _place(feed, strategy)
                if any(each.function == "setup_data" and each.module.endswith("fit_loop") for each in callers):
                    feed.host_length = feed.layout(feed.plan).steps
                return


def _place(feed: "TorchFeed", strategy: Any) -> None:
    settings = getattr(strategy, "distributed_sampler_kwargs", None) or {}
    feed.host_place = settings.get("rank", 0), settings.get("num_replicas", 1)


def follow(feed: "TorchFeed", callers: list[Caller], terms: Terms) -> None:
    ours = [caller for caller in callers if caller.module.startswith(PACKAGES)]
    fetchers = [caller.get("self") for caller in ours if caller.module.endswith(".loops.fetchers")]
    if not fetchers or not _reads(fetchers[0].combined_loader, feed):
        return
    check_version(ours[0].module)
    loops = (caller.get("self") for caller in ours)
    loop = next(loop for loop in loops if type(loop).__name__ in _FIT_LOOPS + _OTHER_LOOPS)
    fit_loop = loop.trainer.fit_loop
    _place(feed, loop.trainer.strategy)
    terms.earnest = True
    if type(loop).__name__ in _FIT_LOOPS:
        if loop.trainer.ckpt_path and any(caller.function == "estimated_stepping_batches" for caller in ours):
            raise RuntimeError(
                "estimated_stepping_batches makes the workers fetch before the checkpoint's epoch is known. Use "
                "Loader(dataset, sampler.plan, seed=...), which fetches nothing before the first batch"
            )
        _follow_fit(feed, fit_loop)
    elif _reads(fit_loop._combined_loader, feed):  # noqa: SLF001
        # The training loader also serves to evaluate, and its state must stay that of training.
        terms.aside_epoch = fit_loop.epoch_progress.current.processed
        feed.cursor.undo_set_epoch()


def _reads(combined_loader: Any, feed: "TorchFeed") -> bool:
    return combined_loader is not None and any(path_to(loader, feed) for loader in combined_loader.flattened)


def _follow_fit(feed: "TorchFeed", fit_loop: Any) -> None:
    cursor = feed.cursor
    epoch = fit_loop.epoch_progress.current.processed
    done = fit_loop.epoch_loop.batch_progress.current.ready
    steps = feed.layout(feed.plan).steps
    if feed.host_length not in (None, steps) and not cursor.is_endless:
        raise RuntimeError(
            f"Lightning counts on {feed.host_length} batches an epoch, but the new plan gives {steps}. Set the plan "
            "in train_dataloader(), with Trainer(reload_dataloaders_every_n_epochs=1)"
        )
    own_choice = cursor.pending_epoch not in (None, epoch - feed.epoch_lag)
    # Reading estimated_stepping_batches sets up the data before the restore, which leaves the states waiting.
    fit_loop._load_combined_loader_states()  # noqa: SLF001
    loaded = cursor.loaded
    if loaded is not None:
        if done and feed.counts_deliveries and loaded.step_size != feed.step_size():
            raise RuntimeError(
                f"the checkpoint is {done} batches into an epoch at a step size of {loaded.step_size}, and "
                f"Lightning would miscount the rest at {feed.step_size()}. Resume with the same world size * "
                "batch size, or from a checkpoint saved at an epoch's end"
            )
        # At max_steps Lightning counts the epoch as done, but keeps its batch counter.
        goes_on = done or not (loaded.position or loaded.complete)
        feed.epoch_lag = max(epoch - loaded.epoch - (0 if goes_on else 1), 0)
    elif (
        done and cursor.latest is None and fit_loop.restarting and not fit_loop.epoch_loop.batch_progress.is_last_batch
    ):
        raise RuntimeError(
            f"the checkpoint is {done} batches into an epoch and has no state for this sampler, so they would be "
            "replayed. Resume from a checkpoint saved at an epoch's end; Loader(dataset, sampler.plan, seed=...) "
            "puts its state in every checkpoint"
        )
    if not own_choice and not cursor.is_endless:  # With workers, Lightning fetches before its own set_epoch.
        feed.set_epoch(max(epoch - feed.epoch_lag, 0))
