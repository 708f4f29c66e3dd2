"""Where in an epoch some rows are received."""

from typing import NamedTuple

import numpy as np

from ..core.layout import Tail
from ..core.plan import Plan, check_plan, check_seed, seed_word
from ..core.receiving import MAX_RANKS, receive
from ..inputs.aliases import Integers
from ..inputs.arguments import MAX_EPOCH, integer
from ..inputs.row_sets import read_row_set
from ..kernels.words import ABSENT, Ints


class Found(NamedTuple):
    """Each array has an entry for each time that one of the rows is received."""

    rows: Ints
    steps: Ints
    ranks: Ints


def find(
    plan: Plan,
    rows: Integers,
    *,
    seed: int | None = None,
    epoch: int = 0,
    world_size: int = 1,
    tail: Tail | None = None,
    start: int = 0,
) -> Found:
    """Return the arrays `rows`, `steps` and `ranks`, with an entry for each time that one of these rows is received.

    It scans the epoch once, in constant memory. The entries come in order of step, and padding counts too.

    Args:
        plan: the plan as it was read, so `flat.batch(B)` for a `Loader`.
        rows: one index, or several.
        start: the position at which the run was resumed. Steps count from there.

    Raises:
        ValueError: for a row that is not below the plan's `dataset_size`.

    >>> from idxgen import sequential
    >>> [array.tolist() for array in find(sequential(20).batch(2), [3, 13], world_size=2)]
    [[3, 13], [0, 3], [1, 0]]
    """
    wanted = read_row_set(rows, "rows", check_plan(plan).dataset_size)
    word = seed_word(check_seed(plan, seed))
    epoch = integer(epoch, "epoch", 0, MAX_EPOCH)
    world_size = integer(world_size, "world_size", 1, MAX_RANKS)
    layouts = [plan.layout(rank=rank, world_size=world_size, tail=tail, start=start) for rank in range(world_size)]
    found_rows = [ABSENT]
    found_slots = [ABSENT]
    for received in receive(plan, layouts, word, epoch):
        if len(places := wanted.places_in(received.batches[0])):
            indices, offsets = received.ragged()
            found_rows.append(indices[places])
            found_slots.append(received.slots.start + received.slots.step * (offsets.searchsorted(places, "right") - 1))
    slots = np.concatenate(found_slots)
    order = slots.argsort(kind="stable")
    return Found(np.concatenate(found_rows)[order], *np.divmod(slots[order], world_size))
