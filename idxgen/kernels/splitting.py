"""Dividing each batch among the ranks. A batch has a slot for each block, and any further ones repeat some.

The first repeat is of block `shifts[b]` of batch b, and the others follow that one, round the batch.
"""

from .jit import helper, kernel
from .memory import empty
from .tournament import NEVER, set_leaf
from .words import Floats, Ints, bit_length, bits_of, float_of, i64, larger, smaller, u64


@helper
def _count_slots(blocks: int, world_size: int, pad: bool) -> int:
    return (blocks + world_size - 1) // world_size * world_size if pad else larger(blocks, world_size)


@helper
def _first_slot(slots: int, world_size: int, rank: int) -> int:
    """The first ranks have one slot more than the others."""
    return rank * (slots // world_size) + smaller(rank, slots % world_size)


@kernel
def deal_by_cost(offsets: Ints, shifts: Ints, costs: Floats, cheapest_first: Ints, world_size: int, pad: bool) -> Ints:
    """Give each slot, the costliest first, to the rank with the least cost that still has room (Graham, 1969).

    `cheapest_first` has each batch's blocks in that order. The rank of slot s of batch b is returned at
    2 * offsets[b] + s. A batch with at most one block for each rank is not dealt.
    """
    batch_of = empty(len(costs))
    repeated = empty(len(offsets) - 1)
    rooms = empty(len(costs))
    trees = empty(2 * len(costs))  # A leaf is a rank's cost, whose last bits give way to the leaf's number.
    rank_of = empty(2 * len(costs))
    last_rank = world_size - 1  # It has leaf 0, because the costliest block should go where there are fewest.
    for batch in range(len(offsets) - 1):
        first = offsets[batch]
        blocks = offsets[batch + 1] - first
        for block in range(first, first + blocks):
            batch_of[u64(block)] = batch if blocks > world_size else -1
        slots = _count_slots(blocks, world_size, pad)
        repeated[batch] = slots - blocks
        for leaf in range(world_size if blocks > world_size else 0):
            rooms[first + leaf] = slots // world_size + (last_rank - leaf < slots % world_size)
            trees[2 * first + world_size + leaf] = leaf
        for node in range(last_rank if blocks > world_size else 0, 0, -1):
            trees[2 * first + node] = smaller(trees[2 * first + 2 * node], trees[2 * first + 2 * node + 1])
    leaf_mask = (1 << bit_length(world_size)) - 1
    for place in range(len(cheapest_first) - 1, -1, -1):
        block = cheapest_first[u64(place)]
        batch = batch_of[u64(block)]
        if batch < 0:
            continue
        first = offsets[u64(batch)]
        blocks = offsets[u64(batch + 1)] - first
        slot = block - first
        repeat = slot - shifts[u64(batch)] + (blocks if slot < shifts[u64(batch)] else 0)
        for _ in range(1 + (repeat < repeated[u64(batch)])):
            lightest = trees[u64(2 * first + 1)]
            leaf = lightest & leaf_mask
            rank_of[u64(2 * first + slot)] = last_rank - leaf
            rooms[u64(first + leaf)] -= 1
            cost = bits_of(float_of(lightest - leaf) + costs[u64(block)]) & ~leaf_mask | leaf
            set_leaf(trees, 2 * first, world_size + leaf, cost if rooms[u64(first + leaf)] else i64(NEVER))
            slot = blocks + repeat
    return rank_of


@kernel
def take_parts(
    offsets: Ints, shifts: Ints, rank_of: Ints, world_size: int, pad: bool, first_rank: int, ranks: int
) -> tuple[Ints, Ints, Ints]:
    """Return the blocks of so many ranks' parts, step after step, whether each is a repeat, and the parts' offsets.

    `rank_of` is from `deal_by_cost`. If it is empty, each part is a run of slots.
    """
    cuts = empty((len(offsets) - 1) * ranks + 1)
    cuts[0] = 0
    for batch in range(len(offsets) - 1):
        slots = _count_slots(offsets[batch + 1] - offsets[batch], world_size, pad)
        for part in range(ranks):
            at = batch * ranks + part
            cuts[at + 1] = cuts[at] + slots // world_size + (first_rank + part < slots % world_size)
    taken = empty(cuts[-1])
    is_repeat = empty(cuts[-1])
    cursors = empty(ranks)
    for batch in range(len(offsets) - 1):
        first = offsets[batch]
        blocks = offsets[batch + 1] - first
        slots = _count_slots(blocks, world_size, pad)
        for part in range(ranks):
            cursors[part] = cuts[batch * ranks + part]
        is_dealt = len(rank_of) > 0 and blocks > world_size
        start = 0 if is_dealt else _first_slot(slots, world_size, first_rank)
        end = slots if is_dealt else _first_slot(slots, world_size, first_rank + ranks)
        for slot in range(start, end):
            part = rank_of[u64(2 * first + slot)] - first_rank if is_dealt else 0
            if u64(part) < u64(ranks):
                taken[u64(cursors[u64(part)])] = first + (slot if slot < blocks else (slot + shifts[batch]) % blocks)
                is_repeat[u64(cursors[u64(part)])] = slot >= blocks
                cursors[u64(part)] += 1
    return taken, is_repeat, cuts
