"""Counting what every rank receives."""

from typing import Any

import numpy as np

from ..core.layout import Tail
from ..core.plan import FlatPlan, Plan, check_plan, check_seed, seed_word
from ..inputs.arguments import MAX_EPOCH, integer
from ..inputs.columns import check_same_length
from ..inputs.groups import Groups, as_groups
from ..kernels.tally import tally
from ..kernels.words import Ints
from .report import Audit

MAX_ROWS = 2**31
MAX_SAMPLES = 2**40
MAX_RANKS = 2**20
MAX_SHARDS = 2**26


def _rows_and_groups(plan: Plan, labels: Any) -> tuple[int, Groups | None]:
    groups = None if labels is None else as_groups(labels)
    rows = plan.index_bound if groups is None else groups.dataset_size
    if plan.dataset_size is not None:
        check_same_length(plan.dataset_size, "the plan's dataset", rows, "labels")
    if plan.index_bound > rows:
        raise ValueError(f"labels must cover the plan's rows, up to row {plan.index_bound - 1}, got {rows} labels")
    return integer(rows, "the number of rows to audit", 1, MAX_ROWS), groups


def audit(
    plan: Plan,
    labels: Any = None,
    *,
    seed: int | None = None,
    epochs: int = 1,
    world_size: int = 1,
    tail: Tail | None = None,
) -> Audit:
    """Count what all ranks together receive in the first `epochs` epochs, padding included.

    `labels` has one row per row of the dataset. The work goes in chunks, with memory in proportion to the rows,
    and shows a progress bar once it has taken two seconds.

    >>> from idxgen import balanced
    >>> labels = [0] * 8 + [1] * 2
    >>> report = audit(balanced(labels, per_class=2), labels, seed=0, epochs=4)
    >>> report.sample_shares.tolist(), report.reached.tolist(), report.most_repeats
    ([0.5, 0.5], [0.4, 0.6, 0.8, 1.0], 4)
    """
    from tqdm.auto import tqdm  # Here, because importing it would slow down every training job.

    check_plan(plan)
    epochs = integer(epochs, "epochs", 1, MAX_EPOCH)
    world_size = integer(world_size, "world_size", 1, MAX_RANKS)
    integer(epochs * world_size, "epochs * world_size", 1, MAX_SHARDS)
    word = seed_word(check_seed(plan, seed))
    rows, groups = _rows_and_groups(plan, labels)
    layouts = [plan.layout(rank=rank, world_size=world_size, tail=tail) for rank in range(world_size)]
    total = integer(epochs * sum(layout.size for layout in layouts), "the number of samples to audit", 0, MAX_SAMPLES)
    uses = np.zeros(rows, np.int64)
    reached = [0]
    padding = np.zeros(world_size, np.int64)
    with tqdm(total=total, desc="audit", unit_scale=True, delay=2, leave=False) as progress:
        for epoch in range(epochs):
            reached.append(reached[-1])
            for rank, layout in enumerate(layouts):
                shard = plan.open_shard(layout, word, epoch)
                done = 0
                for chunk in shard.chunks():
                    indices: Ints = chunk if isinstance(plan, FlatPlan) else chunk[0]
                    reached[-1] += tally(indices, uses)
                    units = len(chunk) if isinstance(plan, FlatPlan) else len(chunk[1]) - 1
                    progress.update(layout.offset(done + units) - layout.offset(done))
                    done += units
                padding[rank] += shard.count_padding()
    return Audit.of(repr(plan), groups, uses, reached[1:], [layout.units for layout in layouts], padding)
