"""Gathering the results of a Trainer's evaluation over ranks whose batches differ in size."""

import math
from collections.abc import Mapping
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch.utils._pytree import tree_map

from idxgen import Shard
from idxgen.kernels.words import Ints

from .host import Host


class _Loss(torch.Tensor):
    """A batch's loss keeps this class through what the Trainer does to it, and so is told from other results."""


class _WeightedMean:
    """It turns weighted values into plain ones, whose mean so far is always the weighted mean so far."""

    def __init__(self) -> None:
        self._count = 0
        self._weight = 0.0
        self._mean = 0.0

    def add(self, value: float, weight: float) -> float:
        if not math.isfinite(value):  # The Trainer decides what becomes of it.
            return value
        before = self._mean * self._count
        self._count += 1
        self._weight += weight
        self._mean += (value - self._mean) * weight / self._weight
        return self._mean * self._count - before


class RowGatherer:
    """It stands in for the Trainer's `gather_function` and `prediction_step`, and gives each row once.

    Attributes:
        rows: for each step, the dataset rows whose results were given.
    """

    def __init__(self, host: Host, trainer: Any, copies: int = 1) -> None:
        """With `copies`, each row is meant to come that many times in a row."""
        self.rows: list[Ints] = []
        self._host = host
        self._trainer = trainer
        self._copies = copies
        self._mean_loss = _WeightedMean()
        self._is_gathered = True

    def install(self, shard: Shard[Any], index_bound: int) -> None:
        """Take over for the loop that is starting to read this shard."""
        trainer = self._trainer
        self._shard = shard
        self._seen = np.zeros(index_bound * self._copies, bool)
        with self._host.inside():
            if isinstance(left_over := getattr(trainer.prediction_step, "__self__", None), RowGatherer):
                left_over.remove()
            self._loader = trainer.callback_handler.eval_dataloader
            self._gather_function = trainer.gather_function
            self._predict = trainer.prediction_step
        trainer.gather_function = self
        trainer.prediction_step = self._step

    def remove(self) -> None:
        """Give the Trainer its own functions back. After a whole loop, it has done that for `gather_function`."""
        if getattr(self._trainer, "gather_function", None) is self:
            self._trainer.gather_function = self._gather_function
        self._restore_prediction_step()

    def _restore_prediction_step(self) -> None:
        attributes = vars(self._trainer)
        if attributes.get("prediction_step") == self._step:
            del attributes["prediction_step"]
            if self._trainer.prediction_step != self._predict:  # The user had assigned one.
                attributes["prediction_step"] = self._predict

    def _step(self, model: Any, inputs: Any, *arguments: Any, **options: Any) -> Any:
        """Run the Trainer's `prediction_step`, and learn which rows all ranks have in it."""
        trainer = self._trainer
        if trainer.callback_handler.eval_dataloader is not self._loader:  # Our loop was left before its end.
            self.remove()
            return self._predict(model, inputs, *arguments, **options)
        self.check_gathered()
        if len(self.rows) + 1 == len(self._shard):
            self._restore_prediction_step()
        # Each rank's loss must be that of its own batch, so that it can be weighted or left out.
        with patch.object(trainer.args, "average_tokens_across_devices", False):
            self._tokens = self._count_tokens(inputs)
            loss, *others = self._predict(model, inputs, *arguments, **options)
        self._learn_rows()
        self._has_loss = loss is not None
        self._is_gathered = loss is None and all(other is None for other in others)
        return None if loss is None else loss.as_subclass(_Loss), *others

    def _learn_rows(self) -> None:
        own = torch.from_numpy(self._shard[len(self.rows)]).to(self._trainer.accelerator.device)
        by_rank = [part.cpu().numpy() for part in self._from_each_rank(own)]
        rows = np.concatenate(by_rank)
        rows = rows * self._copies + np.arange(len(rows), dtype=np.int64) % self._copies
        first = np.sort(np.unique(rows, return_index=True)[1])
        self._kept = first[~self._seen[rows[first]]]
        self._sizes = [len(part) for part in by_rank]
        self._ranks_of_kept = np.arange(len(by_rank), dtype=np.int64).repeat(self._sizes)[self._kept]
        self._seen[rows] = True
        self.rows.append(rows[self._kept])

    def check_gathered(self) -> None:
        if not self._is_gathered:
            raise self._host.changed("its evaluation did not gather a step's results through gather_function")

    def _count_tokens(self, inputs: Any) -> int | None:
        """Return how many tokens the loss is a mean over, or None unless the model predicts a label for each."""
        labels = inputs.get("labels") if isinstance(inputs, Mapping) else None
        if not isinstance(labels, torch.Tensor) or labels.ndim != 2 or labels.is_floating_point():
            return None
        decodes = getattr(getattr(self._trainer.model, "config", None), "is_encoder_decoder", False)
        if not decodes and labels.shape != getattr(inputs.get("input_ids"), "shape", None):
            return None
        with self._host.inside():
            count = self._trainer._get_num_items_in_batch([inputs], self._trainer.args.device)
        return int((labels != -100).sum() if count is None else count.sum())

    def __call__(self, results: Any) -> Any:
        if not self.rows:
            raise self._host.changed("its evaluation did not call prediction_step")
        self._is_gathered |= isinstance(results, _Loss) or not self._has_loss
        return self._gather_loss(results) if isinstance(results, _Loss) else tree_map(self._gather, results)

    def _gather_loss(self, copies: torch.Tensor) -> torch.Tensor:
        """Return values whose mean over all steps is the mean loss, since that is all the Trainer does with them."""
        weight = len(self._shard[len(self.rows) - 1]) if self._tokens is None else self._tokens
        own = torch.tensor([[copies.float().mean().item(), weight]], device=copies.device)
        losses, weights = self._trainer.accelerator.gather(own).cpu().numpy().T
        if "loss" in self._trainer.args.include_for_metrics:  # Then the user wants one for each row.
            return torch.from_numpy(losses[self._ranks_of_kept])
        weights = weights * np.bincount(self._ranks_of_kept, minlength=len(weights)) / self._sizes
        pairs = zip(losses.tolist(), weights.tolist(), strict=True)
        plain = [self._mean_loss.add(loss, weight) for loss, weight in pairs if weight]
        return torch.tensor(plain, dtype=torch.float64)

    def _gather(self, value: Any) -> Any:
        if value is None:
            return None
        if not isinstance(value, torch.Tensor):
            raise TypeError(
                f"an evaluation over a plan gathers tensors, got {value!r:.80}; drop it in "
                "preprocess_logits_for_metrics"
            )
        parts = self._from_each_rank(torch.atleast_1d(value))
        if list(map(len, parts)) == self._sizes:
            return torch.cat(parts)[self._kept]
        # Packs have no axis of rows, so a rank's results count whole if its batch is new.
        return torch.cat([parts[0][:0], *(parts[rank] for rank in np.unique(self._ranks_of_kept))])

    def _from_each_rank(self, tensor: torch.Tensor) -> list[torch.Tensor]:
        accelerator = self._trainer.accelerator
        sizes = accelerator.gather(torch.tensor([len(tensor)], device=tensor.device)).tolist()
        gathered = accelerator.gather(accelerator.pad_across_processes(tensor.contiguous(), dim=0))
        return [part[:size] for part, size in zip(gathered.chunk(len(sizes)), sizes, strict=True)]
