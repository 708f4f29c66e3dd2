"""One call of `Trainer.train` over a plan: where it resumes, and the state that its checkpoints hold."""

import math
from collections.abc import Iterator
from typing import Any

from transformers import TrainerCallback, TrainerState

from idxgen.arithmetic import divide_up
from idxgen.running import Pass

from ..torch.hosts.transformers import NOTE, TRANSFORMERS, check_length, note_of
from .loader import Order, TrainerLoader

# Our entries in the Trainer's own state. Checkpoints hold them, so they are a stored format.
_STATE = "idxgen"
_UPDATE = "idxgen_update"  # The update after which the state was taken. A stock Trainer passes an old one on.


class Run:
    """It counts in the Trainer's steps, of which one batch can make several.

    Attributes:
        epoch: the epoch in training, or the one in which a resumed run will go on.
        steps: how many steps that epoch has in this run.
        first_update: the Trainer's `global_step` before the first of them.
    """

    def __init__(self, loader: TrainerLoader, accumulation: int, steps_per_copy: int) -> None:
        """Under DeepSpeed's sequence parallelism, each batch that leaves the loader makes `steps_per_copy` steps."""
        self.loader = loader
        self.is_resumed = False
        self.epoch = 0
        self.first_update = 0
        self.steps = self._whole_epoch = len(loader) * steps_per_copy
        self._accumulation = accumulation
        self._steps_per_copy = steps_per_copy
        self._resumed_from: dict[str, Any] | None = None  # Until the first epoch has begun.
        self._order = Order()
        self._current: Pass | None = None

    @property
    def updates(self) -> int:
        return divide_up(self.steps, self._accumulation)

    @property
    def is_reading(self) -> bool:
        """Whether the Trainer's batches come from the pass that `begin_epoch` ordered."""
        return self._current is not None

    def resume(self, saved: TrainerState) -> None:
        """Go on from a checkpoint, in the steps of this hardware."""
        feed = self.loader.feed
        self._load(saved)
        self._resumed_from = feed.state_dict()
        self.is_resumed = True
        self.first_update = saved.global_step
        progress = feed.cursor.standing()
        rest = feed.layout(feed.plan, progress.position)
        is_over = progress.complete or not rest.steps  # What is left may be too little for a step.
        self.epoch = progress.epoch + is_over
        # TRL finds its place among the copies of a batch in this way too.
        copies_done = saved.global_step * self._accumulation % self.loader.copies
        self._order = Order(None, copies_done, not is_over and progress.position + copies_done > 0)
        batches = feed.count() if is_over else rest.units
        self.steps = (batches * self.loader.copies - copies_done) * self._steps_per_copy

    def _load(self, saved: TrainerState) -> None:
        feed = self.loader.feed
        entries: Any = saved.stateful_callbacks
        is_current = entries.get(_UPDATE, saved.global_step) == saved.global_step
        if is_current and _STATE in entries:
            feed.load_state_dict(entries[_STATE])
        elif saved.epoch % 1 == 0 or (is_current and entries.get(NOTE) == note_of(feed)):
            feed.seek(round(saved.epoch * feed.count()))
        else:
            raise ValueError(
                f"the checkpoint stands at epoch {saved.epoch:.6g} of another sampler's order, so the plan cannot tell "
                "which rows are left. Resume from a checkpoint at an epoch's end, or pass ignore_data_skip=True to "
                "begin this epoch again"
            )

    def length(self, arguments: Any, updates_per_epoch: int) -> tuple[int, int]:
        """Return the epochs and updates of a resumed run, counted from its very start."""
        epoch_ends_at = self.first_update + self.updates
        if arguments.max_steps > 0:
            later_epochs = max(divide_up(arguments.max_steps - epoch_ends_at, updates_per_epoch), 0)
            return self.epoch + 1 + later_epochs, max(arguments.max_steps, self.first_update)
        later_updates = math.ceil((arguments.num_train_epochs - self.epoch - 1) * updates_per_epoch)
        return math.ceil(arguments.num_train_epochs), max(epoch_ends_at + later_updates, self.first_update)

    def begin_epoch(self, epoch: int, update: int, steps_in_epoch: int) -> None:
        check_length(steps_in_epoch, len(self.loader) * self._steps_per_copy)
        if self._resumed_from is None:
            self.steps = steps_in_epoch
            self._order = Order()
        elif (epoch, update) != (self.epoch, self.first_update):
            raise TRANSFORMERS.changed("it did not resume at the checkpoint's epoch and step")
        elif self._order.is_mid_epoch:  # A callback may have read the loader since.
            self.loader.load_state_dict(self._resumed_from)
        self._resumed_from = None
        self.epoch = epoch
        self.first_update = update
        self.loader.set_epoch(epoch)
        self.loader.order = self._order._replace(on_start=self._read)

    def _read(self, current: Pass) -> None:
        self._current = current

    def steps_done(self, update: int) -> int:
        return min((update - self.first_update) * self._accumulation, self.steps)

    def record(self, state: Any) -> None:
        """Keep the Trainer's state in line after an update, so that any checkpoint holds the right position."""
        feed = self.loader.feed
        steps = self.steps_done(state.global_step)
        batches = (self._order.copies_done + steps // self._steps_per_copy) // self.loader.copies
        if self._current is not None:
            position = feed.save(self._current.progress(batches))
            state.stateful_callbacks.update({_STATE: position, _UPDATE: state.global_step, NOTE: note_of(feed)})
        state.epoch = self.epoch + (self._whole_epoch - self.steps + steps) / self._whole_epoch

    def end_epoch(self) -> None:
        self._current = None


class RunKeeper(TrainerCallback):
    """Callbacks are the Trainer's public hooks, so this one also checks that the private ones have had their effect.

    Attributes:
        run: None until the Trainer has shown its loader.
        has_start: whether the Trainer has asked at which epoch to start.
    """

    def __init__(self, checkpoint: str | None) -> None:
        self.checkpoint = checkpoint
        self.run: Any = None
        self.has_start = False

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self.run is None or not self.has_start:
            raise TRANSFORMERS.changed("it began to train without asking how long the run is and where it starts")
        if state.global_step != self.run.first_update and not args.ignore_data_skip:
            raise TRANSFORMERS.changed("it resumed from another checkpoint than the one that train() was given")

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not self.run.is_reading:
            raise TRANSFORMERS.changed("it began an epoch without _run_epoch, or skipped batches by itself")

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        with TRANSFORMERS.inside():
            self.run.record(state)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **others: Any) -> None:
        was_stopped = control.should_epoch_stop or control.should_training_stop
        if not was_stopped and self.run.steps_done(state.global_step) < self.run.steps:
            raise TRANSFORMERS.changed("it ended an epoch before the plan's last batch")
        # DeepSpeed's wrapper is its own iterator, and would otherwise find this epoch's end in the next one.
        if not was_stopped and isinstance(wrapper := others.get("train_dataloader"), Iterator):
            next(wrapper, None)
        self.run.end_epoch()

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if state.stateful_callbacks.get(_UPDATE, 0) != state.global_step:
            raise TRANSFORMERS.changed("its checkpoint does not hold the plan's position")
