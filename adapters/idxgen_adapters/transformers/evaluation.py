"""An evaluation over a plan, which counts each row once and gives its results in the dataset's order."""

from collections.abc import Callable
from typing import Any

import numpy as np
from torch.utils._pytree import tree_map
from transformers import EvalPrediction

from ..torch.hosts.gathering import RowGatherer
from ..torch.hosts.transformers import TRANSFORMERS, evaluation_tail
from .loader import TrainerLoader


def evaluate(trainer: Any, loader: TrainerLoader, run_loop: Callable[[], Any]) -> Any:
    """Run the Trainer's evaluation loop over this loader, and return its output."""
    feed = loader.feed
    compute = trainer.compute_metrics
    gatherer = RowGatherer(TRANSFORMERS, trainer, loader.repeats.rows if loader.repeats else 1)

    def start_gathering(_: object) -> None:
        if trainer.callback_handler.eval_dataloader is None:  # A subclass's own loop gathers in its own way.
            return
        rank, world_size = feed.place()
        feed.tail = evaluation_tail(feed.plan, world_size)
        shard = feed.plan.shard(seed=feed.seed, epoch=0, rank=rank, world_size=world_size, tail=feed.tail)
        gatherer.install(shard, feed.plan.index_bound)

    def compute_in_order(results: EvalPrediction) -> Any:
        fields = results.predictions, results.label_ids, results.inputs, results.losses
        return compute(EvalPrediction(*_in_dataset_order(gatherer, fields)))

    if compute is not None and not trainer.args.batch_eval_metrics:
        trainer.compute_metrics = compute_in_order
    with TRANSFORMERS.inside():
        TRANSFORMERS.require(trainer.callback_handler, "eval_dataloader")
    trainer.callback_handler.eval_dataloader = None
    loader.before_next_pass = start_gathering
    try:
        output = run_loop()
        gatherer.check_gathered()
    finally:
        feed.tail = "pad"
        trainer.compute_metrics = compute
        gatherer.remove()
    predictions, labels = _in_dataset_order(gatherer, (output.predictions, output.label_ids))
    return output._replace(predictions=predictions, label_ids=labels)


def _in_dataset_order(gatherer: RowGatherer, results: Any) -> Any:
    """Sort each array that has an entry for every gathered row."""
    if not gatherer.rows:
        return results
    order = np.argsort(np.concatenate(gatherer.rows))
    return tree_map(lambda part: part[order] if getattr(part, "shape", ())[:1] == order.shape else part, results)
