"""Gathering an evaluation's results over ranks whose batches differ in size."""

from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map

from idxgen.kernels.words import Ints
from idxgen.running import Pass


class RowGatherer:
    """A `gather_function` for the Trainer that gives each row once.

    Attributes:
        rows: for each step, the dataset rows whose results were given.
    """

    def __init__(self, accelerator: Any, current: Pass, loss_copies: int) -> None:
        """The Trainer repeats each loss `loss_copies` times, whatever its batch holds."""
        self.rows: list[Ints] = []
        self._accelerator = accelerator
        self._current = current
        self._shard = current.shard()
        self._loss_copies = loss_copies
        self._seen = np.zeros(current.plan.index_bound, bool)
        self._step = 0

    def __call__(self, results: Any) -> Any:
        if self._step != self._current.received:
            self._start_step()
        return tree_map(self._gather, results)

    def _start_step(self) -> None:
        self._step = self._current.received or 0
        own = torch.from_numpy(self._shard[self._step - 1]).to(self._accelerator.device)
        by_rank = [part.cpu().numpy() for part in self._from_each_rank(own)]
        rows = np.concatenate(by_rank)
        first = np.sort(np.unique(rows, return_index=True)[1])
        self._kept = first[~self._seen[rows[first]]]
        self._own_size = len(own)
        self._sizes = [len(part) for part in by_rank]
        self._seen[rows] = True
        self.rows.append(rows[self._kept])

    def _gather(self, value: Any) -> Any:
        if value is None:
            return None
        if not isinstance(value, torch.Tensor):
            raise TypeError(
                f"an evaluation over a plan gathers tensors, got {value!r:.80}; drop it in "
                "preprocess_logits_for_metrics"
            )
        is_loss = value.shape == (self._loss_copies,) and bool(((value == value[0]) | value.isnan()).all())
        parts = self._from_each_rank(value[:1].repeat(self._own_size) if is_loss else torch.atleast_1d(value))
        if list(map(len, parts)) == self._sizes:
            return torch.cat(parts)[self._kept]
        # Packs have no axis of rows, so a rank's results count whole if its batch is new.
        new = np.unique(np.searchsorted(np.cumsum(self._sizes), self._kept, side="right"))
        return torch.cat([parts[0][:0], *(parts[rank] for rank in new)])

    def _from_each_rank(self, tensor: torch.Tensor) -> list[torch.Tensor]:
        accelerator = self._accelerator
        sizes = accelerator.gather(torch.tensor([len(tensor)], device=tensor.device)).tolist()
        gathered = accelerator.gather(accelerator.pad_across_processes(tensor.contiguous(), dim=0))
        return [part[:size] for part, size in zip(gathered.chunk(len(sizes)), sizes, strict=True)]
