"""Packing a run of a lap into a set number of windows, with few documents cut."""

from .jit import helper, kernel
from .memory import empty, zeros
from .packing import best_fit
from .tokens import DOCUMENT, LENGTH, START, STOP
from .words import Ints, Matrix, b8, i64, smaller, u64

WINDOW = 4  # The column that this adds to a matrix of pieces.
ALL_WINDOWS = -1
_DIGIT_BITS = 7


@kernel
def _ascending_order(values: Ints, bound: int) -> Ints:
    """A stable radix sort of values below the bound."""
    order = empty(len(values))
    for i in range(len(values)):
        order[i] = i
    following = empty(len(values))
    shift = 0
    while (bound - 1) >> shift:
        cursors = zeros((1 << _DIGIT_BITS) + 1)
        for value in values:
            cursors[u64((value >> shift & (1 << _DIGIT_BITS) - 1) + 1)] += 1
        for digit in range(1, len(cursors)):
            cursors[digit] += cursors[digit - 1]
        for item in order:
            digit = u64(values[u64(item)] >> shift & (1 << _DIGIT_BITS) - 1)
            following[u64(cursors[digit])] = item
            cursors[digit] += 1
        order, following = following, order
        shift += _DIGIT_BITS
    return order


@kernel
def _pack(rests: Ints, size: int, pack_of: Ints) -> Ints:
    """Write the pack of each rest that is not zero, by best-fit decreasing. Return the room that each pack has left."""
    order = _ascending_order(rests, size)
    lengths = empty(len(rests))
    offsets = empty(len(rests) + 1)
    classes = 0
    for place in range(len(order)):
        rest = rests[u64(order[place])]
        if rest > (lengths[classes - 1] if classes else 0):
            lengths[classes] = rest
            offsets[classes] = place
            classes += 1
    offsets[classes] = len(order)
    packs = empty(len(rests))
    offsets = offsets[: classes + 1]
    rooms = empty(best_fit(lengths[:classes], offsets, size, size, len(rests), i64(1), b8(False), empty((0, 3)), packs))
    for pack in range(len(rooms)):
        rooms[pack] = size
    for place in range(offsets[0], len(order)):
        pack_of[u64(order[place])] = packs[place]
        rooms[u64(packs[place])] -= rests[u64(order[place])]
    return rooms


@helper
def _put(out: Matrix, count: int, wanted: int, window: int, piece: Ints, start: int, stop: int) -> int:
    if wanted != ALL_WINDOWS and wanted != window:
        return count
    out[count, DOCUMENT] = piece[DOCUMENT]
    out[count, START] = start
    out[count, STOP] = stop
    out[count, LENGTH] = piece[LENGTH]
    out[count, WINDOW] = window
    return count + 1


@kernel
def pack_run(pieces: Matrix, size: int, windows: int, wanted: int) -> Matrix:
    """Return the pieces of the `wanted` window. The tokens fit into so many `windows`, and need them all.

    A long document first fills windows of its own. The rests are packed. Where that takes too many packs, the
    emptiest ones are given up, and what they held is cut into the largest gaps of the others.
    """
    rests = empty(len(pieces))
    kept_packs = windows
    for i in range(len(pieces)):
        rests[i] = pieces[i, STOP] - pieces[i, START]
        if rests[i] >= size:
            kept_packs -= rests[i] // size
            rests[i] %= size
    pack_of = empty(len(pieces))
    rooms = _pack(rests, size, pack_of)
    fullest_first = _ascending_order(rooms, size)
    window_of = empty(len(rooms))
    for window in range(len(rooms)):
        window_of[u64(fullest_first[window])] = window
    out = empty((len(pieces) + windows, 5))
    count = i64(0)
    own_window = kept_packs
    gap = kept_packs - 1
    for i in range(len(pieces)):
        start = pieces[i, START]
        stop = pieces[i, STOP]
        while stop - start >= size:
            count = _put(out, count, wanted, own_window, pieces[i], start, start + size)
            own_window += 1
            start += size
        if start < stop and window_of[u64(pack_of[i])] < kept_packs:
            count = _put(out, count, wanted, window_of[u64(pack_of[i])], pieces[i], start, stop)
            continue
        while start < stop:
            pack = fullest_first[gap]
            taken = smaller(rooms[pack], stop - start)
            count = _put(out, count, wanted, gap, pieces[i], start, start + taken)
            start += taken
            rooms[pack] -= taken
            gap -= rooms[pack] == 0
    return out[:count]
