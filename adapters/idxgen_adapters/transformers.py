"""A Hugging Face Trainer that takes plans, resumes exactly on any hardware, and evaluates each row once."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from torch.utils._pytree import tree_map
from transformers import EvalPrediction, Trainer, TrainerState
from transformers.trainer import TRAINER_STATE_NAME

import idxgen
from idxgen.arithmetic import divide_up
from idxgen.running.layers import feeds_in

from .torch import Loader
from .torch.hosts.terms import check_version

__all__ = ["PlanMixin", "PlanTrainer"]

PlanSource: TypeAlias = idxgen.Plan | Callable[[Any], idxgen.Plan] | None

_STATE = "idxgen"  # Our entry in the Trainer's own state.
_LOADER_OPTIONS = (
    "collate_fn",
    "num_workers",
    "pin_memory",
    "persistent_workers",
    "prefetch_factor",
    "multiprocessing_context",
    "worker_init_fn",
    "in_order",
)


class _Resume(NamedTuple):
    """Where a resumed run goes on, in the steps of its own hardware."""

    global_step: int
    epoch: int
    steps_done: int
    steps_left: int


class PlanMixin:
    """Adds `train_plan=` and `eval_plan=` to any Trainer: `class Mine(PlanMixin, SFTTrainer): pass`.

    Each is a plan, or a function from a dataset to its plan. A flat plan is cut by the Trainer's batch size.
    The seed is `data_seed`, or else `seed`.
    """

    def __init__(self, *arguments: Any, train_plan: PlanSource = None, eval_plan: PlanSource = None, **options: Any):
        check_version("transformers")
        for name, source in (("train_plan", train_plan), ("eval_plan", eval_plan)):
            if not (source is None or isinstance(source, idxgen.Plan) or callable(source)):
                raise TypeError(f"{name} must be a plan, or a function from a dataset to one, got {source!r:.80}")
        self._train_plan = train_plan
        self.eval_plan = eval_plan
        self._plan_feed: Any = None  # That of the loader in training.
        self._checkpoint: str | None = None
        self._resume: _Resume | None = None
        self._update_before_pass = 0
        super().__init__(*arguments, **options)

    @property
    def train_plan(self) -> PlanSource:
        return self._train_plan

    @train_plan.setter
    def train_plan(self: Any, source: PlanSource) -> None:
        """During training, it counts from the next epoch."""
        if self.is_in_train:
            if self._plan_feed is None:
                raise ValueError("this run began without a plan; pass train_plan= before train()")
            self._plan_feed.set_plan(source(self.train_dataset) if callable(source) else source)
        self._train_plan = source

    def _loader_like(self: Any, stock: Any, source: Any, dataset: Any, batch_size: int, drop_last: bool) -> Loader:
        """The stock loader has the pruned dataset, the collator and the arguments, also those of a subclass."""
        plan = source if isinstance(source, idxgen.Plan) else source(dataset)
        seed = self.args.seed if self.args.data_seed is None else self.args.data_seed
        options = {name: getattr(stock, name) for name in _LOADER_OPTIONS}
        size = batch_size if hasattr(plan, "batch") else 1
        return Loader(stock.dataset, plan, size, seed=seed, drop_last=drop_last, **options)

    def get_train_dataloader(self: Any) -> Any:
        if self.train_plan is not None and self.args.train_sampling_strategy != "random":
            raise ValueError(
                f"train_plan decides the order, so leave out train_sampling_strategy="
                f"{self.args.train_sampling_strategy!r}; idxgen.bucketed groups by length"
            )
        stock = super().get_train_dataloader()  # type: ignore[misc]
        if self.train_plan is None:
            return stock
        if math.prod(getattr(self.args, name, None) or 1 for name in ("steps_per_generation", "num_iterations")) > 1:
            raise ValueError(
                "this Trainer expects each batch several times and would skip most of train_plan. Set "
                "steps_per_generation=1 and num_iterations=1"
            )
        drop_last = self.args.dataloader_drop_last
        loader = self._loader_like(stock, self.train_plan, self.train_dataset, self._train_batch_size, drop_last)
        return self.accelerator.prepare(loader)

    def get_eval_dataloader(self: Any, eval_dataset: Any = None) -> Any:
        stock = super().get_eval_dataloader(eval_dataset)  # type: ignore[misc]
        if isinstance(eval_dataset, str):
            eval_dataset = self.eval_dataset[eval_dataset]
        return self._for_evaluation(stock, self.eval_dataset if eval_dataset is None else eval_dataset)

    def get_test_dataloader(self: Any, test_dataset: Any) -> Any:
        return self._for_evaluation(super().get_test_dataloader(test_dataset), test_dataset)  # type: ignore[misc]

    def _for_evaluation(self: Any, stock: Any, dataset: Any) -> Any:
        source = self.eval_plan
        if source is None:
            return stock
        if isinstance(source, idxgen.Plan) and dataset is not self.eval_dataset and self.eval_dataset is not None:
            source = idxgen.sequential(len(dataset))  # A plan is for one dataset.
        if "planned" not in vars(stock):  # The Trainer keeps a loader that has persistent workers.
            loader = self._loader_like(stock, source, dataset, self.args.eval_batch_size, drop_last=False)
            stock.planned = self.accelerator.prepare(loader)
        stock.planned.set_epoch(0)
        return stock.planned

    def evaluation_loop(self: Any, dataloader: Any, *arguments: Any, **options: Any) -> Any:
        with self._metrics_in_dataset_order(dataloader):
            output = super().evaluation_loop(dataloader, *arguments, **options)  # type: ignore[misc]
        predictions, labels = _in_dataset_order(dataloader, (output.predictions, output.label_ids))
        return output._replace(predictions=predictions, label_ids=labels)

    @contextmanager
    def _metrics_in_dataset_order(self: Any, dataloader: Any) -> Iterator[None]:
        compute = self.compute_metrics

        def compute_in_order(results: EvalPrediction) -> Any:
            fields = (results.predictions, results.label_ids, results.inputs, results.losses)
            return compute(EvalPrediction(*_in_dataset_order(dataloader, fields)))

        if compute is not None and not self.args.batch_eval_metrics:
            self.compute_metrics = compute_in_order
        try:
            yield
        finally:
            self.compute_metrics = compute

    def _inner_training_loop(self, *arguments: Any, **options: Any) -> Any:
        self._checkpoint = options.get("resume_from_checkpoint")
        return super()._inner_training_loop(*arguments, **options)  # type: ignore[misc]

    def set_initial_training_values(self: Any, args: Any, dataloader: Any) -> tuple[Any, ...]:
        values = super().set_initial_training_values(args, dataloader)  # type: ignore[misc]
        self._plan_feed = None if self.train_plan is None else next(iter(feeds_in(dataloader)), None)
        self._resume = resume = self._load_plan_state()
        if resume is None:
            return values
        epochs, updates_per_epoch, *unchanged, max_steps = values
        epoch_ends_at = resume.global_step + divide_up(resume.steps_left, args.gradient_accumulation_steps)
        if args.max_steps > 0:
            epochs = resume.epoch + 1 + max(divide_up(max_steps - epoch_ends_at, updates_per_epoch), 0)
        else:
            max_steps = epoch_ends_at + math.ceil((args.num_train_epochs - resume.epoch - 1) * updates_per_epoch)
        return epochs, updates_per_epoch, *unchanged, max(max_steps, resume.global_step)

    def _load_plan_state(self: Any) -> _Resume | None:
        feed = self._plan_feed
        path = Path(self._checkpoint or "", TRAINER_STATE_NAME)
        if feed is None or self._checkpoint is None or self.args.ignore_data_skip or not path.exists():
            return None
        saved = TrainerState.load_from_json(str(path))
        state = (saved.stateful_callbacks or {}).get(_STATE)
        if state is None:
            return None
        feed.load_state_dict(state)
        feed.absorbs_skip = True
        progress = feed.cursor.loaded
        start = 0 if progress.complete else progress.position
        rest = feed.plan.layout(world_size=feed.place()[1], tail=feed.tail or "pad", start=start)
        if start and not rest.steps:  # What is left would be dropped.
            return _Resume(saved.global_step, progress.epoch + 1, 0, feed.count())
        accumulation = self.args.gradient_accumulation_steps
        done = divide_up(start, rest.step * accumulation) * accumulation  # The Trainer resumes at an update.
        return _Resume(saved.global_step, progress.epoch + progress.complete, done, rest.steps)

    def _init_training_state(self: Any, *arguments: Any, **options: Any) -> tuple[int, int]:
        stock = super()._init_training_state(*arguments, **options)  # type: ignore[misc]
        return stock if self._resume is None else (self._resume.epoch, self._resume.steps_done)

    def _run_epoch(self: Any, **options: Any) -> Any:
        resume = self._resume
        self._update_before_pass = self.state.global_step
        if resume is None and options["epoch"] == options["epochs_trained"]:  # The Trainer may skip by itself.
            skipped = options["steps_trained_in_current_epoch"]
            self._update_before_pass -= skipped // self.args.gradient_accumulation_steps
        if resume is not None and options["epoch"] == resume.epoch:
            steps = resume.steps_done + resume.steps_left
            updates = divide_up(steps, self.args.gradient_accumulation_steps)
            options.update(steps_in_epoch=steps, num_update_steps_per_epoch=updates)
        return super()._run_epoch(**options)  # type: ignore[misc]

    def _save_checkpoint(self: Any, *arguments: Any, **options: Any) -> None:
        if self._plan_feed is not None:
            self.state.stateful_callbacks[_STATE] = self._plan_feed.state_dict(self._steps_trained())
        super()._save_checkpoint(*arguments, **options)  # type: ignore[misc]

    def _steps_trained(self: Any) -> int | None:
        """A checkpoint on a signal can come between an update's batches and its step."""
        current = self._plan_feed.cursor.in_hand()
        if current is None or not current.earnest:
            return None
        updates = self.state.global_step - self._update_before_pass
        return min(updates * self.args.gradient_accumulation_steps, current.steps)


def _in_dataset_order(dataloader: Any, results: Any) -> Any:
    """Sort each array that has an entry for every gathered row."""
    steps = getattr(dataloader, "gathered_rows", None)
    if not steps:
        return results
    order = np.argsort(np.concatenate(steps))
    return tree_map(lambda part: part[order] if getattr(part, "shape", ())[:1] == order.shape else part, results)


class PlanTrainer(PlanMixin, Trainer):  # type: ignore[misc]
    """A Trainer with `train_plan=` and `eval_plan=`. See `PlanMixin`."""
