"""One call of `Trainer.train` over a plan: where it resumes, and the state that its checkpoints hold."""

import math
from collections.abc import Iterator
from typing import Any

import torch
from transformers import TrainerCallback, TrainerState

from idxgen.arithmetic import divide_up

from ..torch.hosts.transformers import NOTE, TRANSFORMERS, check_length, note_of
from .trl import TRL

# Our entries in the Trainer's own state. Checkpoints hold them, so they are a stored format.
_STATE = "idxgen"
_UPDATE = "idxgen_update"  # The update after which the state was taken. A stock Trainer passes an old one on.
_COPIES = "idxgen_copies"  # How many copies of the next batch were done, of how many, and at which step size.


class Run(TrainerCallback):
    """It counts in the Trainer's steps, of which one batch can make several.

    Callbacks are the Trainer's public hooks, so its own also check that the private hooks have had their effect.

    Attributes:
        loader: None until the Trainer has shown it.
        has_start: whether the Trainer has asked at which epoch to start.
        epoch: the epoch in training, or the one in which a resumed run will go on.
        steps: how many steps that epoch has in this run.
    """

    def __init__(self, checkpoint: str | None) -> None:
        self.checkpoint = checkpoint
        self.loader: Any = None
        self.has_start = False
        self.epoch = 0
        self._first_update = 0  # The Trainer's `global_step` before this epoch's steps.
        self._copies_done = 0
        self._resumed_from: dict[str, Any] | None = None  # Until the first epoch has begun.
        self._deliveries: Any = None  # The iterator of the pass in training.

    def attach(self, loader: Any, accumulation: int, steps_per_copy: int) -> None:
        """Under DeepSpeed's sequence parallelism, each batch that leaves the loader makes `steps_per_copy` steps."""
        self.loader = loader
        self._accumulation = accumulation
        self._steps_per_copy = steps_per_copy
        self.steps = self._whole_epoch = len(loader) * steps_per_copy

    @property
    def updates(self) -> int:
        return divide_up(self.steps, self._accumulation)

    def resume(self, trainer: Any, saved: TrainerState) -> None:
        """Go on from a checkpoint, in the steps of this hardware."""
        feed = self.loader.feed
        entries: Any = saved.stateful_callbacks
        if trainer.args.ignore_data_skip or entries.get(_UPDATE, saved.global_step) != saved.global_step:
            entries = {}
        if _STATE in entries:
            feed.load_state_dict(entries[_STATE])
        elif entries.get(NOTE) == note_of(feed):  # A stock Trainer read the same plan in the same steps.
            feed.seek(round(saved.epoch * feed.count()))
        elif saved.epoch % 1 == 0 or trainer.args.ignore_data_skip:
            feed.seek(int(saved.epoch) * feed.count())
        else:
            raise ValueError(
                f"the checkpoint stands at epoch {saved.epoch:.6g} of another sampler's order, so the plan cannot tell "
                "which rows are left. Resume from a checkpoint at an epoch's end, or pass ignore_data_skip=True to "
                "begin this epoch again"
            )
        if self.loader.copies > 1:
            # TRL takes this for its place among the copies of a batch. Where that is wrong, the batch starts again.
            assumed = saved.global_step * self._accumulation % self.loader.copies
            is_right = entries.get(_COPIES) == [assumed, self.loader.copies, feed.step_size()]
            self._copies_done = assumed if is_right else 0
            TRL.forget_generation(trainer, starts_anew=not self._copies_done)
        self._resumed_from = feed.state_dict()
        self._first_update = saved.global_step
        progress = feed.cursor.standing()
        rest = feed.layout(feed.plan, progress.position)
        is_over = progress.complete or not rest.steps  # What is left may be too little for a step.
        self.epoch = progress.epoch + is_over
        batches = feed.count() if is_over else rest.units
        self.steps = (batches * self.loader.copies - self._copies_done) * self._steps_per_copy

    def length(self, arguments: Any, updates_per_epoch: int) -> tuple[int, int]:
        """Return the epochs and updates of a resumed run, counted from its very start."""
        epoch_ends_at = self._first_update + self.updates
        if 0 < arguments.max_steps <= self._first_update:  # The Trainer would take a step before it looks.
            return self.epoch, self._first_update
        if arguments.max_steps > 0:
            later_epochs = max(divide_up(arguments.max_steps - epoch_ends_at, updates_per_epoch), 0)
            return self.epoch + 1 + later_epochs, arguments.max_steps
        later_updates = math.ceil((arguments.num_train_epochs - self.epoch - 1) * updates_per_epoch)
        return math.ceil(arguments.num_train_epochs), max(epoch_ends_at + later_updates, self._first_update)

    def begin_epoch(self, epoch: int, update: int, steps_in_epoch: int) -> None:
        loader = self.loader
        check_length(steps_in_epoch, len(loader) * self._steps_per_copy)
        if self._resumed_from is None:
            self.steps = steps_in_epoch
            self._copies_done = 0
        elif epoch != self.epoch:
            raise TRANSFORMERS.changed("it did not resume at the checkpoint's epoch")
        elif epoch == self._resumed_from["epoch"]:
            loader.load_state_dict(self._resumed_from)  # A callback may have read the loader since.
        self._resumed_from = None
        self.epoch = epoch
        self._first_update = update
        # torch draws a seed as a pass starts. A run that was never stopped draws none in the middle of an epoch.
        loader.generator = torch.Generator().manual_seed(update) if self.steps < steps_in_epoch else None
        loader.first_copy = self._copies_done
        loader.before_next_pass = lambda deliveries: setattr(self, "_deliveries", deliveries)
        loader.set_epoch(epoch)

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self.loader is None or not self.has_start or state.global_step != self._first_update:
            raise TRANSFORMERS.changed("it began to train without asking how long the run is and where it starts")

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._deliveries is None:
            raise TRANSFORMERS.changed("it began an epoch without _run_epoch, or skipped batches by itself")

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        steps = min((state.global_step - self._first_update) * self._accumulation, self.steps)
        self._record(state, steps)
        state.epoch = self.epoch + (self._whole_epoch - self.steps + steps) / self._whole_epoch

    def on_epoch_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        if not control.should_training_stop:
            if not (control.should_epoch_stop or self._deliveries.current.progress().complete):
                raise TRANSFORMERS.changed("it ended an epoch before the plan's last batch")
            self._record(state, self.steps)
            # DeepSpeed's wrapper is its own iterator, and would otherwise find this epoch's end in the next one.
            if isinstance(wrapper := others.get("train_dataloader"), Iterator):
                next(wrapper, None)
        self._deliveries = None

    def _record(self, state: Any, steps: int) -> None:
        """Keep the position in the Trainer's state, so that a checkpoint holds it whenever it is taken."""
        feed = self.loader.feed
        current = self._deliveries.current
        batches, copies = divmod(self._copies_done + steps // self._steps_per_copy, self.loader.copies)
        with TRANSFORMERS.inside():
            entries = state.stateful_callbacks
        entries[_STATE] = feed.save(current.progress(batches))
        entries[_UPDATE] = state.global_step
        entries[_COPIES] = [copies, self.loader.copies, current.layout.step]
        entries[NOTE] = note_of(feed)
