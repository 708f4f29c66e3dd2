"""The methods of a Trainer that `PlanMixin` overrides."""

from collections.abc import Callable
from functools import partial
from inspect import signature
from pathlib import Path
from typing import Any, TypeAlias

from accelerate.utils.memory import should_reduce_batch_size
from transformers import Trainer, TrainerState
from transformers.trainer import TRAINER_STATE_NAME

import idxgen
from idxgen.running.layers import feeds_in, paths

from ..torch.hosts.accelerate import ACCELERATE
from ..torch.hosts.transformers import TRANSFORMERS
from .building import build_loader, set_plan
from .evaluation import evaluate
from .loader import TrainerLoader
from .run import Run
from .trl import TRL

PlanSource: TypeAlias = idxgen.Plan | Callable[[Any], idxgen.Plan] | None


class PlanMixin:
    """Add `train_plan=` and `eval_plan=` to any Trainer.

    A flat plan is cut by the Trainer's batch size. Where the Trainer repeats its rows, as for GRPO, the plan chooses
    the prompts. The seed is `data_seed`, or else `seed`.

    Args:
        train_plan: a plan, or a function from a dataset to its plan. None keeps the Trainer's own order.
        eval_plan: the same, for evaluation and prediction.

    Raises:
        TypeError: if either is neither a plan nor a function.
        ValueError: for a ready plan where the Trainer reorders the dataset. Also, as a loader is built, if the
            Trainer's arguments or collator contradict the plan.

    Example::

        class Mine(PlanMixin, SFTTrainer):
            pass
    """

    def __init__(self, *arguments: Any, train_plan: PlanSource = None, eval_plan: PlanSource = None, **options: Any):
        TRANSFORMERS.check_version(". Or let a stock Trainer's get_train_dataloader return a prepared idxgen Loader")
        given = {"train_plan": train_plan, "eval_plan": eval_plan}
        for name, source in given.items():
            if not (source is None or isinstance(source, idxgen.Plan) or callable(source)):
                raise TypeError(f"{name} must be a plan, or a function from a dataset to one, got {source!r:.80}")
        self._train_plan = train_plan
        self.eval_plan = eval_plan
        self._plan_run: Run | None = None
        super().__init__(*arguments, **options)
        TRL.refuse_ready_plans(self, given)

    @property
    def train_plan(self) -> PlanSource:
        """The plan, or the function that makes it. One that is assigned during training counts from the next epoch."""
        return self._train_plan

    @train_plan.setter
    def train_plan(self: Any, source: PlanSource) -> None:
        if self._plan_run is not None:
            set_plan(self, self._plan_run.loader, _plan_for(source, self.train_dataset))
        elif self.is_in_train and self._train_plan is None:
            raise ValueError("this run began without a plan; pass train_plan= before train()")
        self._train_plan = source

    def get_train_dataloader(self: Any) -> Any:
        stock = super().get_train_dataloader()  # type: ignore[misc]
        if self.train_plan is None:
            return stock
        return build_loader(self, stock, _plan_for(self.train_plan, self.train_dataset), is_training=True)

    def num_examples(self: Any, dataloader: Any) -> int:
        """Count the rows of a plan's epoch where that is known. A dataset of token windows has those of all laps."""
        loader = _loader_in(dataloader)
        count = None if loader is None else loader.feed.plan.count_indices(loader.feed.plan.layout())
        return super().num_examples(dataloader) if count is None else count  # type: ignore[misc]

    def _inner_training_loop(self: Any, *arguments: Any, **options: Any) -> Any:
        if self.train_plan is not None:
            with TRANSFORMERS.inside():
                call = signature(Trainer._inner_training_loop).bind(self, *arguments, **options)
                call.apply_defaults()
                self._plan_run = Run(call.arguments["resume_from_checkpoint"])
                self.callback_handler.callbacks.insert(0, self._plan_run)  # Any other callback may save a checkpoint.
        try:
            return super()._inner_training_loop(*arguments, **options)  # type: ignore[misc]
        except Exception as error:
            loader = self._plan_run and self._plan_run.loader
            would_retry = self.args.auto_find_batch_size and should_reduce_batch_size(error)
            if not would_retry or loader is None or hasattr(loader.plan, "batch"):
                raise
            raise ValueError(
                f"a batch of {loader.plan!r} does not fit in memory, and auto_find_batch_size cannot shrink a plan's "
                "own batches. Give the plan a smaller batch size or budget"
            ) from error
        finally:
            self._plan_run = None
            self.pop_callback(Run)

    def set_initial_training_values(self: Any, args: Any, dataloader: Any) -> tuple[Any, ...]:
        values = super().set_initial_training_values(args, dataloader)  # type: ignore[misc]
        if self.train_plan is None or not self.is_in_train:
            return values
        if (run := self._plan_run) is None:
            raise TRANSFORMERS.changed("it began to train without _inner_training_loop")
        if (loader := _loader_in(dataloader)) is None:
            raise ValueError("get_train_dataloader must return PlanMixin's loader, or train_plan has no effect")
        with TRANSFORMERS.inside():
            run.attach(loader, args.gradient_accumulation_steps, self.get_sp_size())
            if not run.checkpoint or not (path := Path(run.checkpoint, TRAINER_STATE_NAME)).exists():
                return values
            run.resume(self, TrainerState.load_from_json(str(path)))
        _, updates_per_epoch, *unchanged, _ = values
        epochs, updates = run.length(args, updates_per_epoch)
        return epochs, updates_per_epoch, *unchanged, updates

    def _init_training_state(self: Any, *arguments: Any, **options: Any) -> tuple[int, int]:
        """Return the first epoch, and the steps to skip in it. A loaded state leaves none to skip."""
        stock = super()._init_training_state(*arguments, **options)  # type: ignore[misc]
        if self._plan_run is None:
            return stock
        self._plan_run.has_start = True
        return self._plan_run.epoch, 0

    def _run_epoch(self: Any, *arguments: Any, **options: Any) -> Any:
        if (run := self._plan_run) is not None:
            with TRANSFORMERS.inside():
                run.begin_epoch(options["epoch"], self.state.global_step, options["steps_in_epoch"])
                del options["num_update_steps_per_epoch"]  # This raises if it has another name now.
            options.update(steps_in_epoch=run.steps, num_update_steps_per_epoch=run.updates)
        return super()._run_epoch(*arguments, **options)  # type: ignore[misc]

    def get_eval_dataloader(self: Any, eval_dataset: Any = None) -> Any:
        stock = super().get_eval_dataloader(eval_dataset)  # type: ignore[misc]
        if isinstance(eval_dataset, str):
            eval_dataset = self.eval_dataset[eval_dataset]
        return self._for_evaluation(stock, self.eval_dataset if eval_dataset is None else eval_dataset)

    def get_test_dataloader(self: Any, test_dataset: Any) -> Any:
        return self._for_evaluation(super().get_test_dataloader(test_dataset), test_dataset)  # type: ignore[misc]

    def _for_evaluation(self: Any, stock: Any, dataset: Any) -> Any:
        source = self.eval_plan
        if source is None or dataset is None:
            return stock
        TRANSFORMERS.require(Trainer, "evaluation_loop")
        if isinstance(source, idxgen.Plan) and dataset is not self.eval_dataset and self.eval_dataset is not None:
            source = idxgen.sequential(len(dataset))  # A plan is for one dataset.
        if "planned" not in vars(stock):  # The Trainer keeps a loader that has persistent workers.
            stock.planned = build_loader(self, stock, _plan_for(source, dataset), is_training=False)
        stock.planned.set_epoch(0)
        return stock.planned

    def evaluation_loop(self: Any, dataloader: Any, *arguments: Any, **options: Any) -> Any:
        run_loop = partial(super().evaluation_loop, dataloader, *arguments, **options)  # type: ignore[misc]
        loader = _loader_in(dataloader)
        return run_loop() if loader is None else evaluate(self, loader, run_loop)


class PlanTrainer(PlanMixin, Trainer):
    """Train and evaluate by plans. It is a Trainer with the two arguments that `PlanMixin` describes.

    Args:
        train_plan: a plan, or a function from a dataset to its plan. None keeps the Trainer's own order.
        eval_plan: the same, for evaluation and prediction.

    Raises:
        TypeError: if either is neither a plan nor a function.
        ValueError: for a ready plan where the Trainer reorders the dataset. Also, as a loader is built, if the
            Trainer's arguments or collator contradict the plan.

    Example::

        plan = idxgen.shuffled(len(dataset))
        PlanTrainer(model, args, train_dataset=dataset, train_plan=plan).train()
    """


def _plan_for(source: Any, dataset: Any) -> idxgen.Plan:
    return source(dataset) if callable(source) else source


def _loader_in(dataloader: Any) -> TrainerLoader | None:
    loader = next((path[-1] for path in paths(dataloader) if isinstance(path[-1], TrainerLoader)), None)
    if loader is None and any(not getattr(feed, "finds_hosts", True) for feed in feeds_in(dataloader)):
        raise ACCELERATE.changed("it has built PlanMixin's loader again, which was prepared already")
    return loader
