"""Lightning's Trainer. It keeps a Loader's state in its checkpoints, and counts epochs and batches itself."""

from operator import length_hint
from typing import Any

from idxgen.running import Feed
from idxgen.running.layers import is_layer, path_to

from ..call_stack import Caller, nearest
from .fabric import StrategyHost
from .terms import Placement, Terms


class Lightning(StrategyHost):
    private_names = (
        *StrategyHost.private_names, "fit_loop", "epoch_loop", "epoch_progress", "batch_progress", "current",
        "processed", "ready", "is_last_batch", "restarting", "_combined_loader", "flattened", "limits",
        "_load_combined_loader_states", "_combined_loader_states_to_load", "estimated_stepping_batches",
    )  # fmt: skip

    def place(self, feed: Feed, callers: list[Caller]) -> Placement | None:
        return self.place_by(nearest(self.loaded.Trainer, callers), feed, callers)

    def is_own_count(self, feed: Feed, callers: list[Caller]) -> bool:
        trainer = nearest(self.loaded.Trainer, callers)
        return trainer is not None and _evaluates_on_training_data(trainer, feed)

    def terms(self, feed: Feed, callers: list[Caller], terms: Terms) -> Terms:
        trainer = nearest(self.loaded.Trainer, callers)
        # Where a hook of the user's reads the loader, none of Lightning's iterators is at work on it.
        if trainer is None or not any(is_layer(caller.owner) and path_to(caller.owner, feed) for caller in callers):
            return terms
        terms = terms._replace(may_be_peek=False)
        if _evaluates_on_training_data(trainer, feed):  # The state must stay that of training.
            return terms._replace(side_epoch=trainer.fit_loop.epoch_progress.current.processed)
        if not trainer.training:
            return terms
        estimating = self.loaded.Trainer.estimated_stepping_batches.fget.__code__
        if trainer.ckpt_path and any(caller.frame.f_code is estimating for caller in callers):
            raise RuntimeError(
                "estimated_stepping_batches makes the workers fetch before the checkpoint's epoch is known. Use "
                "Loader(dataset, sampler.plan, seed=...), which fetches nothing before the first batch"
            )
        hand = feed.cursor.in_hand
        if not feed.cursor.is_endless and (hand is None or hand.plan is not feed.plan):
            _check_length(trainer, feed)
        return _training_terms(trainer, feed, terms)


def _training_loaders(trainer: Any, feed: Feed) -> list[tuple[Any, float]]:
    """Return the training loaders over this feed, each with the number of batches that Lightning counts on."""
    combined = trainer.fit_loop._combined_loader
    pairs = () if combined is None else zip(combined.flattened, combined.limits or (), strict=False)
    return [(loader, limit) for loader, limit in pairs if path_to(loader, feed)]


def _evaluates_on_training_data(trainer: Any, feed: Feed) -> bool:
    return not trainer.training and bool(_training_loaders(trainer, feed))


def _check_length(trainer: Any, feed: Feed) -> None:
    share = trainer.limit_train_batches
    for loader, counted in _training_loaders(trainer, feed):
        length = length_hint(loader)
        wanted = min(length, share) if isinstance(share, int) else int(length * share)
        if length and wanted != counted:
            raise RuntimeError(
                f"Lightning counts on {counted} batches an epoch, but the new plan gives {wanted}. Set the plan "
                "in train_dataloader(), with Trainer(reload_dataloaders_every_n_epochs=1)"
            )


def _leads_to(state: dict[str, Any], epoch: int, feed: Feed) -> bool:
    """The state of the finished epoch before counts too: it shows whether the plan is longer now, or would replay."""
    is_finished = state.get("partial", 0) is None and state.get("seed") in (None, feed.seed)
    return state.get("epoch") == epoch or (is_finished and state.get("epoch") == epoch - 1)


def _load_waiting_states(fit_loop: Any, feed: Feed, epoch: int) -> None:
    # Reading estimated_stepping_batches sets up the data before the restore, which leaves the states waiting.
    fit_loop._load_combined_loader_states()
    if feed.cursor.in_hand is not None or feed.cursor.loaded is not None:
        return
    # Lightning loads none where it believes that an epoch begins. After an earlier resume, it can be wrong in that.
    states = fit_loop._combined_loader_states_to_load
    loaders = [loader for loader in fit_loop._combined_loader.flattened if hasattr(loader, "load_state_dict")]
    for number, (loader, state) in enumerate(zip(loaders, states, strict=False)):
        if state and path_to(loader, feed) and (feed.auto_epoch or _leads_to(state, epoch, feed)):
            loader.load_state_dict(state)
            states[number] = None


def _training_terms(trainer: Any, feed: Feed, terms: Terms) -> Terms:
    cursor = feed.cursor
    fit_loop = trainer.fit_loop
    epoch = fit_loop.epoch_progress.current.processed
    batches = fit_loop.epoch_loop.batch_progress
    done = batches.current.ready
    lag = terms.epoch_lag
    user_has_chosen = cursor.pending_epoch not in (None, epoch - lag)
    _load_waiting_states(fit_loop, feed, epoch)
    loaded = cursor.loaded
    if loaded is not None:
        if done and feed.counts_deliveries and loaded.step_size != feed.step_size():
            raise RuntimeError(
                f"the checkpoint is {done} batches into an epoch at a step size of {loaded.step_size}, and "
                f"Lightning would miscount the rest at {feed.step_size()}. Resume with the same world size * "
                "batch size, or from a checkpoint saved at an epoch's end"
            )
        # At max_steps Lightning counts the epoch as done, but keeps its batch counter.
        goes_on = done or loaded.reopened or not (loaded.position or loaded.complete)
        lag = max(epoch - loaded.epoch - (0 if goes_on else 1), 0)
        if feed.auto_epoch and trainer.ckpt_path:
            is_inside = done > 0 or loaded.epoch == epoch
            terms = terms._replace(in_loaded_epoch=is_inside, last_pass_ended=not (is_inside or goes_on))
    elif done and cursor.in_hand is None and fit_loop.restarting and not batches.is_last_batch:
        raise RuntimeError(
            f"the checkpoint is {done} batches into an epoch and has no state for this sampler, so they would be "
            "replayed. Resume from a checkpoint saved at an epoch's end; Loader(dataset, sampler.plan, seed=...) "
            "puts its state in every checkpoint"
        )
    # With workers, Lightning fetches before its own set_epoch.
    chosen = None if user_has_chosen or cursor.is_endless else max(epoch - lag, 0)
    return terms._replace(epoch=chosen, epoch_lag=lag, resumes=feed.auto_epoch and epoch > 0)


LIGHTNINGS = Lightning("lightning.pytorch"), Lightning("pytorch_lightning")
