"""Batching one window of draws, with the copies of a row in different batches."""

from .buckets import rounded_size
from .jit import kernel
from .keys import below, derive
from .memory import empty, zeros
from .words import Floats, Ints, bit_length, i64, larger, shift_right, smaller, u64


@kernel
def count_copies(draws: Ints) -> tuple[Ints, Ints]:
    """The distinct rows in order of appearance, and how often each was drawn."""
    bits = bit_length(len(draws)) + 1
    table = zeros(1 << bits)  # A row's place in `rows`, plus one.
    rows = empty(len(draws))
    copies = zeros(len(draws))
    count = 0
    for row in draws:
        slot = shift_right(derive(i64(0), row), 64 - bits)
        while table[u64(slot)] and rows[u64(table[u64(slot)] - 1)] != row:
            slot = (slot + 1) & (len(table) - 1)
        if table[u64(slot)] == 0:
            rows[u64(count)] = row
            count += 1
            table[u64(slot)] = count
        copies[u64(table[u64(slot)] - 1)] += 1
    return rows[:count], copies[:count]


@kernel
def deal_copies(rows: Ints, copies: Ints, offsets: Ints, key_offsets: Ints, out: Ints) -> None:
    """Fill batches with rows that come key after key, dealing them in turn to pools of enough batches.

    Key k has batches key_offsets[k] to key_offsets[k + 1], of which only the last may be short.
    """
    entry = dealt = 0
    for key in range(len(key_offsets) - 1):
        first = key_offsets[key]
        batches = key_offsets[key + 1] - first
        unseen = offsets[first + batches] - offsets[first]
        most_copies = 1
        ahead = entry
        while unseen:
            most_copies = larger(most_copies, copies[ahead])
            unseen -= copies[ahead]
            ahead += 1
        pool_size = most_copies + (most_copies > 1)  # One more, as the short batch drops out of the later rounds.
        pools = larger(batches // pool_size, smaller(batches, 1))
        for pool in range(pools):
            start = first + pool * batches // pools
            end = first + (pool + 1) * batches // pools
            for slot in range(offsets[start + 1] - offsets[start]):
                for batch in range(start, end):
                    if offsets[batch] + slot < offsets[batch + 1]:
                        out[offsets[batch] + slot] = rows[entry]
                        dealt += 1
                        if dealt == copies[entry]:
                            entry += 1
                            dealt = 0


@kernel
def cut_window(lengths: Floats, copies: Ints, most: int, budget: float, multiple: int, out: Ints) -> Ints:
    """Write batches of entries, whose lengths ascend, and return their offsets.

    A batch takes one copy of each of the shortest entries that are left, so further copies join the next batches.
    It takes several only at the end, or if it would be half empty without them.
    """
    left = empty(len(lengths))
    queue = empty(len(lengths))
    for entry in range(len(lengths)):
        left[entry] = copies[entry]
        queue[entry] = entry
    offsets = zeros(len(out) + 1)
    batches = head = place = 0
    while head < len(queue):
        distinct = available = 0
        for entry in queue[head:]:
            if distinct == most or (distinct + 1) * lengths[u64(entry)] > budget:
                break
            distinct += 1
            available += left[u64(entry)]
        end = head + distinct
        size = distinct
        while size < smaller(most, available) and (size + 1) * lengths[queue[end - 1]] <= budget:
            size += 1
        if end < len(queue) and size < 2 * distinct:
            size = distinct
        batches += 1
        offsets[batches] = place + rounded_size(size, multiple)
        while place < offsets[batches]:
            for entry in queue[head:end]:
                if left[u64(entry)] and place < offsets[batches]:
                    out[u64(place)] = entry
                    left[u64(entry)] -= 1
                    place += 1
        kept = end
        for at in range(end - 1, head - 1, -1):
            entry = queue[u64(at)]
            queue[u64(kept - 1)] = entry
            kept -= left[u64(entry)] > 0
        head = kept
    return offsets[: batches + 1]


@kernel
def trade_entries(
    lengths: Floats, copies: Ints, offsets: Ints, budget: float, pool_size: int, key: int, entries: Ints
) -> None:
    """Shuffle the entries that have no copies within pools, which end where those of `cut_pools` do."""
    places = empty(len(entries))
    first = count = largest = i64(0)
    shortest = 0.0
    for batch in range(len(offsets) - 1):
        size = offsets[batch + 1] - offsets[batch]
        largest = larger(largest, size)
        for place in range(offsets[batch], offsets[batch + 1]):
            entry = entries[u64(place)]
            if copies[u64(entry)] > 1:
                continue
            length = lengths[u64(entry)]
            if count == 0 or batch >= first + pool_size or length * largest > budget or length > 2 * shortest:
                first = batch
                count = 0
                largest = size
                shortest = length
            places[u64(count)] = place
            count += 1
            other = u64(places[u64(below(derive(key, place), count))])
            entries[u64(place)] = entries[other]
            entries[other] = entry
