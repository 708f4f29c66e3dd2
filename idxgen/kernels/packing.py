"""Best-fit decreasing (Johnson, 1973), in time and memory that do not depend on the capacity.

While lengths fall, a pack that has room for one length has room for all later ones. So the packs that are too
full for now wait in a heap, and leave it roomiest first for a stack, whose top is then always the best fit.
"""

from .heap import most_room, new_heap, pop, push
from .jit import helper, kernel
from .memory import empty, zeros
from .words import Ints, Matrix, f64, i64, u64

ROOM, ITEMS, _NEXT = range(3)  # The columns of the table of packs. _NEXT links a stack, or a chain in the heap.
_NONE = -1


@helper
def _chain(packs: Matrix, newest: int, pack: int) -> int:
    """Link a pack behind the heap's newest entry if that has equal room. Returns the head of its chain."""
    if newest != _NONE and packs[newest, ROOM] == packs[pack, ROOM]:
        packs[pack, _NEXT] = packs[newest, _NEXT]
        packs[newest, _NEXT] = pack
        return newest
    packs[pack, _NEXT] = _NONE
    return pack


@helper
def _stack_up(packs: Matrix, top: int, pack: int) -> int:
    """Put the chain that starts with this pack on the stack. Returns the new top."""
    while pack != _NONE:
        following = packs[pack, _NEXT]
        packs[pack, _NEXT] = top
        top = pack
        pack = following
    return top


@kernel
def best_fit(
    lengths: Ints,
    offsets: Ints,
    capacity: int,
    most: int,
    allowed: int,
    sweeps: int,
    apart: bool,
    begun: Matrix,
    pack_of: Ints,
) -> int:
    """Write the pack of each item, and return the number of packs. Give up at one more than are `allowed`.

    Items offsets[c] to offsets[c + 1] have lengths[c], and the lengths ascend. Each sweep places an equal part of
    the items, longest first. With `apart`, a class is placed in one sweep, and its items go to different packs,
    unless the packs that hold one have room for all that is left. `begun` has the room and the items of any packs
    that are in use already.
    """
    packs = empty((allowed, 3))
    heap = new_heap(allowed)
    placed = zeros(len(lengths))
    unplaced_length = 0.0
    for group in range(len(lengths)):
        unplaced_length += f64(lengths[group]) * (offsets[group + 1] - offsets[group])
    count = len(begun)
    top = newest = i64(_NONE)
    for pack in range(count):
        packs[pack, ROOM] = begun[pack, ROOM]
        packs[pack, ITEMS] = begun[pack, ITEMS]
        if begun[pack, ITEMS] < most:
            packs[pack, _NEXT] = top
            top = pack
    for sweep in range(sweeps):
        while top != _NONE:
            pack = top
            top = packs[pack, _NEXT]
            newest = _chain(packs, newest, pack)
            if newest == pack:
                push(heap, packs[pack, ROOM], pack)
        for group in range(len(lengths) - 1, -1, -1):
            length = lengths[group]
            share = offsets[group + 1] - offsets[group]
            if apart and sweeps > 1:
                share = share if group % sweeps == sweep else 0
            elif sweeps > 1:
                share = (offsets[group + 1] + sweep) // sweeps - (offsets[group] + sweep) // sweeps
            room_held = 0.0
            for left in range(share, 0, -1):
                if left == share or (top == _NONE and room_held >= unplaced_length):
                    room_held = 0.0
                    while most_room(heap) >= length:
                        top = _stack_up(packs, top, pop(heap))
                        newest = _NONE
                if top == _NONE:
                    if count == allowed:
                        return allowed + 1
                    top = count
                    count += 1
                    packs[top, ROOM] = capacity
                    packs[top, ITEMS] = 0
                    packs[top, _NEXT] = _NONE
                pack = top
                pack_of[u64(offsets[group] + placed[group] + share - left)] = pack
                unplaced_length -= length
                room = packs[u64(pack), ROOM] = packs[u64(pack), ROOM] - length
                items = packs[u64(pack), ITEMS] = packs[u64(pack), ITEMS] + 1
                if room < length or items == most or (apart and left > 1):
                    top = packs[pack, _NEXT]
                    if room >= lengths[0] and items < most:
                        newest = _chain(packs, newest, pack)
                        if newest == pack:
                            push(heap, room, pack)
                        room_held += room if room >= length else 0
            placed[group] += share
    return count
