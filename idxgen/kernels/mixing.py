"""Which source stands at a position of a mixture, and how much of that source came before.

Sources are the leaves of a binary tree, kept as a heap: node n has children 2n and 2n + 1, and source s
is node `leaves + s`. Of the first t positions that reach a node, round(t * left weight / weight) go
left. Each level adds at most 1/2 to a source's error, and any t can be answered directly.
"""

from .divide import wide_divmod
from .jit import kernel
from .keys import derive
from .memory import empty, zeros
from .words import Ints, Matrix, count_bits, i64, larger, lowest_bit, shift_right, u64

_RUN_BITS = 6  # A run is 64 positions, so a set of them is one word.
RUN = 1 << _RUN_BITS


@kernel
def _choose_bits(candidates: Ints, counts: Ints, keys: Ints, chosen: Ints) -> None:
    """For each lane, a uniform subset of `count` of its set bits, by halving the undecided ones at random."""
    lanes = len(chosen)
    places = empty(lanes)
    for i in range(lanes):
        places[i] = i
    attempt = i64(0)
    taken = zeros(lanes)
    while lanes:
        for i in range(lanes):  # A lane that is decided stays so.
            half = candidates[i] & derive(keys[i], attempt)
            half = candidates[i] if counts[i] == count_bits(candidates[i]) else half
            fits = -i64(count_bits(half) <= counts[i])
            taken[i] |= half & fits
            counts[i] -= count_bits(half) & fits
            candidates[i] = half ^ (candidates[i] & fits)
        attempt += 1
        if attempt % 3 == 0:
            pending = lanes
            lanes = 0
            for i in range(pending):
                chosen[u64(places[i])] = taken[i]
                at = u64(lanes)
                lanes += counts[i] > 0
                places[at] = places[i]
                taken[at] = taken[i]
                keys[at] = keys[i]
                candidates[at] = candidates[i]
                counts[at] = counts[i]


@kernel
def _descend(weights: Ints, carries: Ints, run_keys: Ints, wanted: Ints, visits: Matrix, children: Matrix) -> int:
    """Take visits one level down, and return how many there are then.

    A visit is a run, a node, how many positions reached that node before the run, and the run's slots that
    do. Only those that hold a wanted slot go on, so a rank pays for its own share.
    """
    work = empty((5, len(visits)))
    befores, candidates, counts, keys, lefts = work[0], work[1], work[2], work[3], work[4]
    for i in range(len(visits)):
        run = u64(visits[i, 0])
        node = visits[i, 1]
        before = visits[i, 2]
        slots = visits[i, 3]
        weight, left_weight = weights[u64(node)], weights[u64(2 * node)]
        befores[i], carry = wide_divmod(before, left_weight, carries[u64(node)], weight)
        counts[i], _ = wide_divmod(count_bits(slots), left_weight, carry, weight)
        candidates[i] = slots
        keys[i] = derive(run_keys[run], node)
    _choose_bits(candidates, counts, keys, lefts)
    count = 0
    for i in range(len(visits)):
        run, node, before, slots = visits[i, 0], visits[i, 1], visits[i, 2], visits[i, 3]
        for right in range(2):
            at = u64(count)
            child_slots = slots ^ lefts[i] if right else lefts[i]
            children[at, 0] = run
            children[at, 1] = 2 * node + right
            children[at, 2] = before - befores[i] if right else befores[i]
            children[at, 3] = child_slots
            count += (child_slots & wanted[u64(run)]) != 0
    return count


@kernel
def assign(weights: Ints, carries: Ints, length: int, key: int, values: Ints, sources: Ints) -> None:
    """Write each position's source, and replace the position with its number within that source.

    `carries` holds the remainder of each node's division at position 0. A source's numbers count from there.
    """
    work = empty((3, len(values)))
    run_keys, wanted, starts = work[0], work[1], work[2]
    visits = empty((len(values) + 1, 4))
    children = empty((len(values) + 1, 4))
    count = end = i64(0)
    while end < len(values):  # Ascending positions of one run share a visit.
        run = values[end] >> _RUN_BITS
        slots = 1 << (values[end] & 63)
        starts[count] = end
        end += 1
        while end < len(values) and values[u64(end - 1)] < values[u64(end)] < (run + 1) << _RUN_BITS:
            slots |= 1 << (values[u64(end)] & 63)
            end += 1
        run_keys[count] = derive(key, run)
        wanted[count] = slots
        visits[count, 0] = count
        visits[count, 1] = 1
        visits[count, 2] = run << _RUN_BITS
        visits[count, 3] = shift_right(-1, larger(((run + 1) << _RUN_BITS) - length, 0))
        count += 1
    leaves = len(weights) // 2
    for _ in range(lowest_bit(leaves)):
        count = _descend(weights, carries, run_keys, wanted, visits[:count], children)
        visits, children = children, visits
    for i in range(count):
        run = u64(visits[i, 0])
        slots = visits[i, 3]
        pending = slots & wanted[run]
        while pending:
            earlier = ~(-1 << lowest_bit(pending))
            place = u64(starts[run] + count_bits(wanted[run] & earlier))
            sources[place] = visits[i, 1] - leaves
            values[place] = visits[i, 2] + count_bits(slots & earlier)
            pending ^= 1 << lowest_bit(pending)


@kernel
def merge(bases: Ints, places: Ints, indices: Ints, sources: Ints, offsets: Ints, values: Ints) -> None:
    """Put each source's indices back in their places, moved to where that source's dataset begins."""
    for number in range(len(sources)):
        base = bases[sources[number]]
        for i in range(offsets[number], offsets[number + 1]):
            values[u64(places[u64(i)])] = base + indices[u64(i)]
