"""Longest first into the emptiest pack (Graham, 1969)."""

from .jit import helper, kernel
from .memory import empty
from .packing import ITEMS, ROOM
from .tournament import NEVER, set_leaf
from .words import Ints, Matrix, bit_length, i64, larger, u64

_END = 2  # The column that says where a run of packs ends.


@helper
def _offer(tree: Ints, packs: Matrix, first: int, capacity: int) -> None:
    """Let a run take items again. Only under a huge capacity do the last bits of its load give way to its number."""
    pack_bits = bit_length(len(packs))
    load = (capacity - packs[u64(first), ROOM]) >> larger(bit_length(capacity) + pack_bits - 62, 0)
    set_leaf(tree, i64(0), len(packs) + first, load << pack_bits | first)


@kernel
def emptiest_fit(
    lengths: Ints, offsets: Ints, capacity: int, most: int, count: int, shortest: int, apart: bool, pack_of: Ints
) -> Matrix:
    """Write a pack below `count` for each item from number `shortest` on. Return the packs as `best_fit` takes them.

    It stops at an item that does not fit. Neighbouring packs that have had the same lengths are dealt to together, as a
    run. With `apart`, a class goes round all packs before it comes again.
    """
    packs = empty((count, 3))
    packs[0, ROOM] = capacity
    packs[0, ITEMS] = 0
    packs[0, _END] = count
    tree = empty(2 * count)
    for node in range(len(tree)):
        tree[node] = NEVER
    _offer(tree, packs, i64(0), capacity)
    pack_mask = (1 << bit_length(count)) - 1
    held = empty(count if apart else 0)
    holding = 0
    item = offsets[-1]
    group = len(lengths) - 1
    while item > shortest:
        while offsets[u64(group)] == item:
            group -= 1
        end = larger(offsets[u64(group)], shortest)
        first = tree[1] & pack_mask
        fits = tree[1] != NEVER and packs[u64(first), ROOM] >= lengths[u64(group)]
        if fits:
            rest = first + item - end
            if rest < packs[u64(first), _END]:
                for column in range(3):
                    packs[rest, column] = packs[first, column]
                packs[first, _END] = rest
                _offer(tree, packs, rest, capacity)
            for pack in range(first, packs[u64(first), _END]):
                item -= 1
                pack_of[u64(item)] = pack
            packs[u64(first), ROOM] -= lengths[u64(group)]
            packs[u64(first), ITEMS] += 1
            has_place = packs[u64(first), ITEMS] < most
            if has_place and not (apart and item > end):
                _offer(tree, packs, first, capacity)
            else:
                set_leaf(tree, i64(0), count + first, i64(NEVER))
                if has_place:
                    held[holding] = first
                    holding += 1
        elif not holding:
            break
        if item == end or not fits:
            for waiting in range(holding):
                _offer(tree, packs, held[waiting], capacity)
            holding = 0
    first = 0
    for pack in range(count):
        first = pack if pack == packs[first, _END] else first
        packs[pack, ROOM] = packs[first, ROOM]
        packs[pack, ITEMS] = packs[first, ITEMS]
    return packs
