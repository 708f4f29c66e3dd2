"""Which source stands at a position of a mixture, and how much of that source came before.

Sources are the leaves of a binary tree, kept as a heap: node n has children 2n and 2n + 1, and source s
is node `leaves + s`. Of the first t positions that reach a node, round(t * left weight / weight) go
left. Each level adds at most 1/2 to a source's error, and any t can be answered directly.
"""

import numpy as np

from .divide import wide_divmod
from .jit import helper, kernel
from .keys import derive, derive_key
from .words import Ints, count_bits, i64, lowest_bit, shift_right, u64

_PURPOSE = 21
_RUN_BITS = 6  # A run is 64 positions, so a set of them is one word.


@helper
def _choose_bits(candidates: int, count: int, key: int) -> int:
    """A uniform subset of `count` of the set bits, by halving the undecided ones at random."""
    chosen = attempt = i64(0)
    while 0 < count < count_bits(candidates):
        half = candidates & derive(key, attempt)
        fits = count_bits(half) <= count
        chosen |= half if fits else 0
        count -= count_bits(half) if fits else 0
        candidates = candidates ^ half if fits else half
        attempt += 1
    return chosen | candidates if count else chosen


@kernel
def route(weights: Ints, carries: Ints, length: int, seed: int, epoch: int, values: Ints) -> tuple[Ints, Ints, Ints]:
    """Sort positions by source: their places in `values`, their numbers within the source, and offsets.

    `carries` holds the remainder of each node's division at the epoch's start. A source's numbers count
    from there, in the order of the epoch.
    """
    leaves, epoch_key = len(weights) // 2, derive_key(i64(_PURPOSE), seed, epoch)
    sources, offsets = np.empty(len(values), np.int64), np.zeros(leaves + 2, np.int64)
    slot_sources, slot_numbers = np.empty(64, np.int64), np.empty(64, np.int64)
    stack = np.empty((64, 3), np.int64)
    start = 0
    while start < len(values):
        run, wanted, end = values[start] >> _RUN_BITS, 0, start
        while end < len(values) and values[u64(end)] >> _RUN_BITS == run:
            wanted |= 1 << (values[u64(end)] & 63)
            end += 1
        run_key, first = derive(epoch_key, run), run << _RUN_BITS
        stack[0, 0], stack[0, 1], stack[0, 2] = 1, first, shift_right(-1, max(first + 64 - length, 0))
        depth = 1
        while depth:  # Only branches that hold a wanted slot are followed, so a rank pays for its share.
            depth -= 1
            node, before, slots = stack[u64(depth), 0], stack[u64(depth), 1], stack[u64(depth), 2]
            if node >= leaves:
                pending = slots & wanted
                while pending:
                    slot = u64(lowest_bit(pending))
                    earlier = slots & ~(-1 << i64(slot))
                    slot_sources[slot], slot_numbers[slot] = node - leaves, before + count_bits(earlier)
                    pending ^= 1 << i64(slot)
                continue
            weight, left_weight = weights[u64(node)], weights[u64(2 * node)]
            left_before, carry = wide_divmod(before, left_weight, carries[u64(node)], weight)
            left_count = wide_divmod(count_bits(slots), left_weight, carry, weight)[0]
            left = _choose_bits(slots, left_count, derive(run_key, node))
            for child, child_before, child_slots in (
                (2 * node, left_before, left),
                (2 * node + 1, before - left_before, slots ^ left),
            ):
                stack[u64(depth), 0], stack[u64(depth), 1], stack[u64(depth), 2] = (child, child_before, child_slots)
                depth += (child_slots & wanted) != 0
        for i in range(start, end):
            slot = u64(values[u64(i)] & 63)
            sources[u64(i)], values[u64(i)] = slot_sources[slot], slot_numbers[slot]
            offsets[u64(slot_sources[slot] + 2)] += 1
        start = end
    for source in range(leaves):
        offsets[source + 2] += offsets[source + 1]
    places, numbers = np.empty(len(values), np.int64), np.empty(len(values), np.int64)
    for i in range(len(values)):
        cursor = u64(sources[i] + 1)
        places[u64(offsets[cursor])], numbers[u64(offsets[cursor])] = i, values[i]
        offsets[cursor] += 1
    return places, numbers, offsets


@kernel
def merge(bases: Ints, places: Ints, indices: Ints, offsets: Ints, values: Ints) -> None:
    """Put each source's indices back in their places, moved to where that source's dataset begins."""
    for source in range(len(bases)):
        for i in range(offsets[source], offsets[source + 1]):
            values[u64(places[u64(i)])] = bases[source] + indices[u64(i)]
