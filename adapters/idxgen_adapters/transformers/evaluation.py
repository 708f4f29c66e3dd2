"""An evaluation over a plan, which counts each row once and gives its results in the dataset's order."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
from torch.utils._pytree import tree_map
from transformers import EvalPrediction

from ..torch.hosts.gathering import RowGatherer
from ..torch.hosts.transformers import TRANSFORMERS, evaluation_tail
from .loader import TrainerLoader
from .trl import TRL


@contextmanager
def each_row_once(trainer: Any, loader: TrainerLoader) -> Iterator[Callable[[Any], Any]]:
    """Run the Trainer's evaluation loop in this block. It gives a function that sorts the loop's results."""
    feed = loader.feed
    rank, world_size = feed.place()
    own_tail = feed.tail
    tail = "pad" if TRL.needs_equal_batches(trainer) else evaluation_tail(feed.plan, world_size)
    loader.set_epoch(0)
    shard = feed.plan.shard(seed=feed.seed, epoch=0, rank=rank, world_size=world_size, tail=tail)
    gatherer = RowGatherer(
        TRANSFORMERS, trainer, shard, feed.plan.index_bound, loader.repeats.rows if loader.repeats else 1
    )
    in_dataset_order = partial(_in_dataset_order, gatherer)
    compute = trainer.compute_metrics

    def compute_in_order(results: EvalPrediction) -> Any:
        fields = results.predictions, results.label_ids, results.inputs, results.losses
        return compute(EvalPrediction(*in_dataset_order(fields)))

    if compute is not None and not trainer.args.batch_eval_metrics:
        trainer.compute_metrics = compute_in_order
    feed.tail = tail
    try:
        yield in_dataset_order
        gatherer.check_gathered()
    finally:
        feed.tail = own_tail
        trainer.compute_metrics = compute
        trainer.gather_function = gatherer.replaced


def check_gathering(trainer: Any) -> None:
    """Raise if the Trainer is evaluating over a plan outside `each_row_once`."""
    with TRANSFORMERS.inside():
        loader = trainer.callback_handler.eval_dataloader
    current = loader.feed.cursor.in_hand if isinstance(loader, TrainerLoader) else None
    if current is not None and current.is_open and not isinstance(trainer.gather_function, RowGatherer):
        raise TRANSFORMERS.changed("it evaluates without calling evaluation_loop")


def _in_dataset_order(gatherer: RowGatherer, results: Any) -> Any:
    """Sort each array that has an entry for every gathered row."""
    if not gatherer.rows:
        return results
    order = np.argsort(np.concatenate(gatherer.rows))
    return tree_map(lambda part: part[order] if getattr(part, "shape", ())[:1] == order.shape else part, results)
