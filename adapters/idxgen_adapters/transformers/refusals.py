"""Plans that a Trainer would accept, and then train on otherwise than they mean."""

from itertools import islice
from typing import Any

import numpy as np
import transformers
from torch.utils.data import ConcatDataset

from idxgen import Plan, sequential
from idxgen.batching.rule import BatchRule
from idxgen.combinators.batch import Batched
from idxgen.combinators.parts import all_parts, has_full_batches
from idxgen.combinators.split import Split

from ..torch.hosts.host import comes_from
from ..torch.loader_feed import LoaderFeed
from .trl import TRL

_CHECKED_CHUNKS = 1024  # A few million rows. A plan that mixes datasets within a batch does so all the time.
_PADDING_COLLATORS = (
    transformers.DataCollatorWithPadding,
    transformers.DataCollatorForLanguageModeling,
    transformers.DataCollatorForSeq2Seq,
    transformers.DataCollatorForTokenClassification,
)


def check_plan_fits(trainer: Any, feed: LoaderFeed, plan: Plan, is_training: bool) -> None:
    """`plan` is the batch plan that the feed is to read."""
    _refuse_other_orders(trainer, plan, is_training)
    _check_collator(trainer.data_collator, plan)
    if feed.place()[1] > 1 and TRL.needs_equal_batches(trainer) and not _has_equal_batches(plan, feed):
        raise ValueError(
            f"this Trainer gathers a value for each row, so all ranks need equally many, but the batches of {plan!r} "
            f"differ in size. {_for_equal_batches(plan, is_training)}"
        )
    if comes_from(trainer, "sentence_transformers") and isinstance(plan, Split):
        _check_gathering_loss(trainer.loss, plan, feed)
    if comes_from(trainer, "sentence_transformers") and isinstance(feed.dataset, ConcatDataset):
        _check_one_dataset_a_batch(plan, feed.dataset.cumulative_sizes, feed.seed)


def _refuse_other_orders(trainer: Any, plan: Plan, is_training: bool) -> None:
    """Refuse arguments that ask for another order or other batches, which would be ignored."""
    arguments = trainer.args
    if TRL.needs_stored_order(trainer) and plan.fingerprint != sequential(plan.index_bound).fingerprint:
        raise ValueError(
            "KTOTrainer's loss pairs each row with its neighbours in the stored order, so it cannot follow a plan. "
            "Leave the plan out, or choose loss_type='apo_zero_unpaired'"
        )
    if is_training and arguments.train_sampling_strategy not in ("random", type(arguments).train_sampling_strategy):
        raise ValueError(
            f"train_plan decides the order, so leave out train_sampling_strategy="
            f"{arguments.train_sampling_strategy!r}; idxgen.bucketed groups by length"
        )
    if comes_from(trainer, "sentence_transformers"):
        samplers = ("batch_sampler", "multi_dataset_batch_sampler") if is_training else ("batch_sampler",)
        for name in samplers:
            if getattr(arguments, name) != getattr(type(arguments), name):
                raise ValueError(
                    f"the plan decides the batches, so leave out {name}. In its place, idxgen.distinct keeps "
                    "duplicates out of a batch, idxgen.identities groups rows by label, and idxgen.mix takes turns"
                )


def _check_collator(collator: Any, plan: Plan) -> None:
    """A subclass or a function may join rows, so only collators that are known to pad are refused."""
    pads = type(collator) in _PADDING_COLLATORS or getattr(collator, "padding_free", None) is False
    if pads and any(isinstance(part, BatchRule) and part.cost and not part.cost.padded for part in all_parts(plan)):
        raise ValueError(
            f"{type(collator).__name__} would pad each row of a pack to the longest, far beyond the capacity. Join the "
            "rows with data_collator=DataCollatorWithFlattening(), or in TRL with SFTConfig(padding_free=True). To "
            "pad, use idxgen.bucketed(lengths, max_tokens=capacity)"
        )


def _has_equal_batches(plan: Plan, feed: LoaderFeed) -> bool:
    if isinstance(plan, Split):
        return _has_equal_parts(plan, feed) is True
    return isinstance(plan, Batched) or has_full_batches(plan, plan.description.batch_size)


def _has_equal_parts(plan: Split, feed: LoaderFeed) -> bool | None:
    """It is None if that is not known. No part is smaller than a later rank's, so equal totals settle it."""
    if plan.division.pad:
        return True
    world_size = feed.place()[1]
    layouts = (plan.layout(rank=rank, world_size=world_size, tail=feed.tail) for rank in (0, world_size - 1))
    first, last = map(plan.count_indices, layouts)
    return None if first is None else first == last


def _check_gathering_loss(losses: Any, plan: Split, feed: LoaderFeed) -> None:
    modules = (
        module for loss in (losses.values() if isinstance(losses, dict) else [losses]) for module in loss.modules()
    )
    if (
        any(getattr(module, "gather_across_devices", False) for module in modules)
        and _has_equal_parts(plan, feed) is False
    ):
        raise ValueError(
            f"a loss with gather_across_devices=True needs equally many rows on all ranks, but the parts of {plan!r} "
            f"differ in size. Give it only full batches, of a multiple of {feed.place()[1]} rows"
        )


def _for_equal_batches(plan: Plan, is_training: bool) -> str:
    if isinstance(plan, Split):
        return "Pass pad=True to its split, as in .split(pad=True)"
    other_way = "give it a batch_size and drop_last=True" if is_training else "evaluate with a flat plan"
    return f"End the plan with .split(pad=True), or {other_way}. After split, each batch is a whole step"


def _check_one_dataset_a_batch(plan: Plan, ends: list[int], seed: int | None) -> None:
    for indices, offsets in islice(plan.shard(seed=seed, epoch=0).chunks(), _CHECKED_CHUNKS):
        datasets = np.searchsorted(ends, indices, side="right")
        if (datasets != datasets[offsets[:-1]].repeat(np.diff(offsets))).any():
            raise ValueError(
                f"a batch of {plan!r} holds rows of several datasets, and all would get the first one's loss and "
                "prompts. Mix whole batches, as in mix([shuffled(len(dataset)).batch(size) for dataset in datasets])"
            )
