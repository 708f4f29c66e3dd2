"""Best-fit decreasing (Johnson, 1973), in time and memory that do not depend on the capacity.

While lengths fall, a pack that has room for one length has room for all later ones. So the packs that are too
full for now wait in a heap, and leave it roomiest first for a stack, whose top is then always the best fit.
"""

from heapq import heappop, heappush

import numpy as np

from .jit import helper, kernel
from .words import Ints, Matrix, f64, i64, u64

_ROOM, _ITEMS, _NEXT = range(3)  # The columns of the table of packs. _NEXT links a stack, or a chain in the heap.
_NONE = -1


@helper
def _set_aside(packs: Matrix, waiting: list[tuple[int, int]], newest: int, pack: int) -> int:
    """Put a pack in the heap, behind the newest entry if that has equal room. Returns the newest entry."""
    if newest != _NONE and packs[newest, _ROOM] == packs[pack, _ROOM]:
        packs[pack, _NEXT] = packs[newest, _NEXT]
        packs[newest, _NEXT] = pack
        return newest
    packs[pack, _NEXT] = _NONE
    heappush(waiting, (-packs[pack, _ROOM], pack))
    return pack


@helper
def _take_up(packs: Matrix, waiting: list[tuple[int, int]], top: int, length: int) -> int:
    """Move the packs with room for `length` from the heap to the stack. Returns its new top."""
    while -waiting[0][0] >= length:
        pack = heappop(waiting)[1]
        while pack != _NONE:
            following = packs[pack, _NEXT]
            packs[pack, _NEXT] = top
            top = pack
            pack = following
    return top


@kernel
def best_fit(lengths: Ints, offsets: Ints, capacity: int, most: int, sweeps: int, apart: bool, pack_of: Ints) -> int:
    """Write the pack of each item, and return the number of packs.

    Items offsets[c] to offsets[c + 1] have lengths[c], and the lengths ascend. Each sweep places an equal part of
    the items, longest first. With `apart`, a class is placed in one sweep, and its items go to different packs,
    unless the packs that hold one have room for all that is left.
    """
    packs = np.empty((len(pack_of), 3), np.int64)
    waiting = [(i64(1), i64(_NONE))]  # Nothing fits this entry, so the heap is never empty.
    placed = offsets[:-1].copy()
    unplaced_length = 0.0
    for group in range(len(lengths)):
        unplaced_length += f64(lengths[group]) * (offsets[group + 1] - offsets[group])
    count = i64(0)
    top = newest = i64(_NONE)
    for sweep in range(sweeps):
        while top != _NONE:
            pack = top
            top = packs[pack, _NEXT]
            newest = _set_aside(packs, waiting, newest, pack)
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
                    top = _take_up(packs, waiting, top, length)
                    newest = _NONE
                    room_held = 0.0
                if top == _NONE:
                    top = count
                    count += 1
                    packs[top, _ROOM] = capacity
                    packs[top, _ITEMS] = 0
                    packs[top, _NEXT] = _NONE
                pack = top
                pack_of[u64(placed[group] + share - left)] = pack
                unplaced_length -= length
                room = packs[u64(pack), _ROOM] = packs[u64(pack), _ROOM] - length
                items = packs[u64(pack), _ITEMS] = packs[u64(pack), _ITEMS] + 1
                if room < length or items == most or (apart and left > 1):
                    top = packs[pack, _NEXT]
                    if room >= lengths[0] and items < most:
                        newest = _set_aside(packs, waiting, newest, pack)
                        room_held += room if room >= length else 0
            placed[group] += share
    return count
