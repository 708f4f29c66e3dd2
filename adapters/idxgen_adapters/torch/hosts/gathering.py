"""Gathering the results of a Trainer's evaluation over ranks whose batches differ in size."""

from collections.abc import Callable
from functools import partial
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


class RowGatherer:
    """It becomes the Trainer's `gather_function`, and gives each row once. The Trainer removes it after the loop.

    Attributes:
        rows: for each step, the dataset rows whose results were given.
    """

    def __init__(self, host: Host, trainer: Any, shard: Shard[Any], index_bound: int, copies: int = 1) -> None:
        """With `copies`, each row is meant to come that many times in a row."""
        self.rows: list[Ints] = []
        self._host = host
        self._trainer = trainer
        self._shard = shard
        self._copies = copies
        self._seen = np.zeros(index_bound * copies, bool)
        self._weighted_losses: list[torch.Tensor] = []
        self._is_gathered = True
        with host.inside():
            self.replaced = trainer.gather_function
            if getattr(trainer.prediction_step, "func", None) is not _prediction_step:
                trainer.prediction_step = partial(_prediction_step, trainer, trainer.prediction_step)
        trainer.gather_function = self

    def step(self, predict: Callable[..., Any], model: Any, inputs: Any, *arguments: Any, **options: Any) -> Any:
        """Run the Trainer's `prediction_step`, and learn which rows all ranks have in it."""
        self.check_gathered()
        # Each rank's loss must be the mean over its own batch, so that it can be weighted or left out.
        with patch.object(self._trainer.args, "average_tokens_across_devices", False), self._host.inside():
            self._targets = self._count_targets(inputs)
            loss, *others = predict(model, inputs, *arguments, **options)
        own = torch.from_numpy(self._shard[len(self.rows)]).to(self._trainer.accelerator.device)
        by_rank = [part.cpu().numpy() for part in self._from_each_rank(own)]
        rows = np.concatenate(by_rank)
        rows = rows * self._copies + np.arange(len(rows)) % self._copies
        first = np.sort(np.unique(rows, return_index=True)[1])
        self._kept = first[~self._seen[rows[first]]]
        self._sizes = [len(part) for part in by_rank]
        self._ranks_of_kept = np.arange(len(by_rank)).repeat(self._sizes)[self._kept]
        self._seen[rows] = True
        self.rows.append(rows[self._kept])
        self._has_loss = loss is not None
        self._is_gathered = loss is None and all(other is None for other in others)
        return None if loss is None else loss.as_subclass(_Loss), *others

    def check_gathered(self) -> None:
        if not self._is_gathered:
            raise self._host.changed("its evaluation did not gather a step's results through gather_function")

    def _count_targets(self, inputs: Any) -> int:
        """Return how many labels the loss is a mean over, or 0 if it is one over the rows."""
        count = self._trainer._get_num_items_in_batch([inputs], self._trainer.args.device)
        labels = inputs.get("labels") if hasattr(inputs, "get") else None
        if not isinstance(labels, torch.Tensor) or labels.ndim < 2 or labels.is_floating_point():
            return 0
        return int((labels != -100).sum() if count is None else count.sum())

    def __call__(self, results: Any) -> Any:
        if not self.rows:
            raise self._host.changed("its evaluation did not call prediction_step")
        self._is_gathered |= isinstance(results, _Loss) or not self._has_loss
        return self._gather_loss(results) if isinstance(results, _Loss) else tree_map(self._gather, results)

    def _gather_loss(self, copies: torch.Tensor) -> torch.Tensor:
        """Return values whose mean over all steps is the mean loss, since that is all the Trainer does with them."""
        own = torch.tensor([[copies.float().mean().item(), self._targets]], device=copies.device)
        losses, targets = self._trainer.accelerator.gather(own).cpu().T
        if "loss" in self._trainer.args.include_for_metrics:  # Then the user wants one for each row.
            return losses[self._ranks_of_kept]
        kept = torch.from_numpy(np.bincount(self._ranks_of_kept, minlength=len(self._sizes)))
        weights = torch.where(targets > 0, targets * kept / torch.tensor(self._sizes), kept)
        self._weighted_losses.append(torch.stack([losses, weights], 1)[weights > 0])
        if len(self.rows) < len(self._shard):  # The weights' mean is known only at the end.
            return losses[:0]
        losses, weights = torch.cat(self._weighted_losses).T
        return losses * weights / weights[losses.isfinite()].mean()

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


def _prediction_step(trainer: Any, predict: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    if isinstance(trainer.gather_function, RowGatherer):
        return trainer.gather_function.step(predict, *arguments, **options)
    return predict(*arguments, **options)
