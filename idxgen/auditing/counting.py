"""Counting what every rank receives."""

import numpy as np

from ..batching.rule import BatchRule
from ..combinators.indices import MappedIndices
from ..combinators.parts import all_parts
from ..core.layout import Tail
from ..core.plan import FlatPlan, Plan, check_plan, check_seed, seed_word
from ..core.receiving import MAX_RANKS, receive
from ..inputs.aliases import LabelColumn, NumberColumn
from ..inputs.arguments import MAX_EPOCH, integer
from ..inputs.columns import check_same_length
from ..inputs.lengths import read_lengths
from ..kernels.tally import tally
from ..kernels.words import ABSENT
from .classes import NO_SETS, Usage, read_classes, sources_of, usage_of_sources
from .report import Audit
from .spread import Spread, needs_even
from .work import Work

MOST_COUNTED_ROWS = 2**31
MAX_SAMPLES = 2**40
MAX_SHARDS = 2**26
MAX_BATCHES = 2**28


def _count_rows(plan: Plan, sizes: dict[str, int]) -> int:
    """`sizes` are those of the columns that were given."""
    rows = plan.dataset_size
    reference = "the plan's dataset"
    for name, size in sizes.items():
        if rows is None:
            rows = size
            reference = name
        check_same_length(rows, reference, size, name)
        if plan.index_bound > size:
            raise ValueError(f"{name} must cover the plan's rows, up to row {plan.index_bound - 1}, got {size} {name}")
    return integer(plan.index_bound if rows is None else rows, "the number of rows to audit", 1)


def _top_up(plan: Plan, draws: float) -> float | None:
    """Return by what share an epoch of so many draws is longer than its source's, if the plan is a rule with one."""
    parts = plan.description.parts
    if isinstance(plan, MappedIndices):
        return _top_up(parts[0], draws)
    return max(draws / len(parts[0]) - 1, 0) if isinstance(plan, BatchRule) and parts else None


def audit(
    plan: Plan,
    labels: LabelColumn | None = None,
    *,
    lengths: NumberColumn | None = None,
    seed: int | None = None,
    epochs: int = 1,
    world_size: int = 1,
    tail: Tail | None = None,
) -> Audit:
    """Count what all ranks together receive in the first `epochs` epochs, padding included.

    Counting goes in chunks, with memory in proportion to the rows, and shows a progress bar once it has taken two
    seconds. For token windows, and beyond 2^31 rows, it leaves out the figures that need a count for each row.

    Args:
        labels: a label or a list of labels for each row of the dataset, or a 0/1 matrix.
        lengths: a length for each row. The report then also says how much of the model's work is on real tokens.
        tail: that of the run, as in `Plan.shard`.

    Raises:
        TypeError: if the plan needs a seed and none is given.
        ValueError: if `labels` or `lengths` do not cover the plan's rows.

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
    classes = NO_SETS if labels is None else read_classes(labels)
    sizes = {} if labels is None else {"labels": classes.rows}
    if lengths is not None:
        lengths = read_lengths(lengths).values
        sizes["lengths"] = len(lengths)
    rows = _count_rows(plan, sizes)
    layouts = [plan.layout(rank=rank, world_size=world_size, tail=tail) for rank in range(world_size)]
    integer(epochs * sum(layout.size for layout in layouts), "the number of samples to audit", 0, MAX_SAMPLES)
    total = epochs * sum(layout.units for layout in layouts)
    work = None
    if lengths is not None:
        integer(world_size * layouts[0].steps, "with lengths, the number of batches in an epoch", 0, MAX_BATCHES)
        work = Work(plan, lengths, world_size, layouts[0].steps)
    has_laps = any(part.description.laps > 1 for part in all_parts(plan))
    uses = np.zeros(rows, np.int64) if sizes or (rows <= MOST_COUNTED_ROWS and not has_laps) else None
    sources = sources_of(plan)
    from_sources = np.zeros(len(sources.names), np.int64)
    sets = sources if labels is None else classes
    has_steps = len(sets.names) and (world_size > 1 or not isinstance(plan, FlatPlan))
    spread = Spread(sets, work.lengths if work else None, world_size) if has_steps else None
    in_step_order = [layout.in_runs() for layout in layouts] if layouts[0].interleaved else None
    samples = 0
    reached = [0]
    padding = np.zeros(world_size, np.int64)
    with tqdm(total=total, desc="audit", unit_scale=True, delay=2, leave=False) as progress:
        for epoch in range(epochs):
            reached.append(reached[-1])
            for received in receive(plan, layouts, word, epoch):
                indices = received.batches[0]
                samples += len(indices)
                if uses is not None:
                    reached[-1] += tally(indices, uses)
                elif len(from_sources):
                    tally(sources.offsets[1:].searchsorted(indices, "right"), from_sources)
                if np.any(received.padding):
                    np.add.at(padding, np.asarray(received.slots, np.int64) % world_size, received.padding)
                if work:
                    work.add(received.slots, *received.ragged())
                if spread and not in_step_order:
                    spread.add(received)
                progress.update(len(received.slots))
            if work:
                work.end_epoch()
            if spread:
                for received in receive(plan, in_step_order, word, epoch) if in_step_order else ():
                    spread.add(received)
                spread.end_epoch()
    step_spread = spread.ratio() if spread else None
    row_lengths = work.lengths if work else None
    by_class = Usage.of(classes, ABSENT if uses is None else uses, row_lengths)
    fill, step_efficiency, saving = work.efficiency() if work else (None, None, None)
    return Audit(
        repr(plan).strip("<>"),
        *by_class,
        reached=None if uses is None else np.array(reached[1:]) / rows,
        most_repeats=None if uses is None else int(uses.max()),
        samples=samples,
        steps=np.array([layout.units for layout in layouts], np.int64),
        padding=padding / epochs,
        sources=usage_of_sources(plan, sources, from_sources) if uses is None else Usage.of(sources, uses, row_lengths),
        fill=fill,
        step_efficiency=step_efficiency,
        ranks_saving=saving,
        step_spread=step_spread,
        needs_even=needs_even(plan, step_spread),
        top_up=_top_up(plan, (samples - int(padding.sum())) / epochs),
    )
