"""From a Trainer's own loader and a plan to the loader that takes its place."""

from typing import Any, TypeGuard

from idxgen import Plan
from idxgen.combinators.batch import Batched
from idxgen.combinators.split import Split
from idxgen.core.plan import check_plan

from ..torch.hosts.accelerate import ACCELERATE, dealt_place, numbers_loader, refuse_cut_batches
from ..torch.hosts.terms import Placement
from ..torch.hosts.transformers import TRANSFORMERS
from .loader import TrainerLoader
from .refusals import check_plan_fits
from .trl import TRL, in_equal_batches, in_equal_shares, prompts_of

# `in_order` is not among them, since positions and results rest on the plan's order.
_LOADER_OPTIONS = (
    "dataset",
    "collate_fn",
    "num_workers",
    "pin_memory",
    "persistent_workers",
    "prefetch_factor",
    "multiprocessing_context",
    "worker_init_fn",
)


def build_loader(trainer: Any, stock: Any, plan: Plan, is_training: bool) -> TrainerLoader:
    """The stock loader has the pruned dataset, the collator and the arguments, also those of a subclass."""
    arguments = trainer.args
    accelerator = trainer.accelerator
    ACCELERATE.check_version()
    with ACCELERATE.inside(), TRANSFORMERS.inside():
        refuse_cut_batches(accelerator.dispatch_batches, accelerator.split_batches and arguments.world_size > 1)
        is_even = accelerator.even_batches or not is_training or TRL.needs_equal_batches(trainer)
        size = trainer._train_batch_size if is_training else arguments.eval_batch_size
    place = Placement(*dealt_place(accelerator.prepare(numbers_loader())))
    options = {name: getattr(stock, name) for name in _LOADER_OPTIONS}
    options["seed"] = arguments.seed if arguments.data_seed is None else arguments.data_seed
    plan = check_plan(plan)
    repeats = TRL.repeats(trainer, stock, place.world_size)
    if repeats is not None:
        prompts = prompts_of(plan, repeats)
        plan = repeats.of(prompts if is_training else in_equal_shares(prompts, repeats.rows, place.world_size))
        size = repeats.batch_size
    if hasattr(plan, "batch"):
        options["batch_size"] = size
    if is_training and (arguments.dataloader_drop_last or repeats):  # TRL leaves out a short last step too.
        options["drop_last"] = True
    else:
        options["tail"] = "pad" if is_even else "exact"
    loader = TrainerLoader(accelerator, place, repeats, plan=plan, **options)
    if is_training and len(plan) and not len(loader):
        raise ValueError(
            f"{plan!r} does not fill one step of {size} rows on each of {place.world_size} ranks, and a short step is "
            "dropped. Use smaller batches, or a longer plan such as cycle(n, num_samples=count)"
        )
    batches = loader.feed.plan
    check_plan_fits(trainer, loader.feed, batches, is_training)
    if not is_training and _pads_among_real_rows(batches, trainer):
        loader.set_plan(in_equal_batches(batches, loader.seed, place.world_size))
    return loader


def _pads_among_real_rows(plan: Plan, trainer: Any) -> TypeGuard[Batched | Split]:
    """A batch has one loss, so padding that shares a batch with real rows could not be left out of it."""
    if isinstance(plan, Split):
        return plan.division.pad and plan.division.block_size == 1
    return TRL.needs_equal_batches(trainer) and isinstance(plan, Batched)


def set_plan(trainer: Any, loader: TrainerLoader, plan: Plan) -> None:
    """Give a training loader another plan, which must pass the same checks as its first."""
    plan = check_plan(plan)
    if loader.repeats is not None:
        plan = loader.repeats.of(prompts_of(plan, loader.repeats))
    check_plan_fits(trainer, loader.feed, loader.feed.in_batches(plan, loader.batch_size), is_training=True)
    loader.set_plan(plan)
