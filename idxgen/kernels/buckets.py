"""Batches of similar length, cut from the items in ascending order of length."""

import numpy as np

from .jit import kernel
from .keys import derive_key
from .lookup import fetch_members, gather, locate, shuffle_within, sizes_of
from .permute import permute
from .words import Floats, Ints, i64, u64

_BATCH_ORDER, _POOL, _TIES = 13, 14, 15


@kernel
def cut_batches(lengths: Floats, length_offsets: Ints, most: int, budget: float, cuts: Ints) -> int:
    """Fill each batch as far as both limits allow. Writes the batches' offsets, and returns their number."""
    batches = start = cuts[0] = 0
    for group in range(len(lengths)):
        limit = most if lengths[group] * most <= budget else int(budget / lengths[group]) + 1
        while limit * lengths[group] > budget:
            limit -= 1
        while length_offsets[group + 1] - start > limit:
            start = max(start + limit, length_offsets[group])
            batches += 1
            cuts[batches] = start
    cuts[batches + 1] = length_offsets[-1]
    return batches + 1


@kernel
def pool_batches(lengths: Floats, length_offsets: Ints, cuts: Ints, budget: float, most: int, pools: Ints) -> Ints:
    """Join up to `most` neighbouring batches where any of their items fit in any of them.

    A pool never spans more than a doubling of length, which would trade much padding for little variety.
    Writes each batch's pool, and returns the pools' offsets among the sorted items.
    """
    pool_offsets = np.empty(len(cuts), np.int64)
    count = joined = widest = group = 0
    shortest = 0.0
    for batch in range(len(cuts) - 1):
        while length_offsets[group + 1] <= cuts[batch]:
            group += 1
        first_length, size = lengths[group], cuts[batch + 1] - cuts[batch]
        while length_offsets[group + 1] < cuts[batch + 1]:
            group += 1
        widest = max(widest, size)
        if batch == 0 or joined == most or widest * lengths[group] > budget or lengths[group] > 2 * shortest:
            pool_offsets[count] = cuts[batch]
            count, joined, widest, shortest = count + 1, 0, size, first_length
        pools[batch] = count - 1
        joined += 1
    pool_offsets[count] = cuts[-1]
    return pool_offsets[: count + 1].copy()


@kernel
def bucket_batches(
    length_offsets: Ints,
    guide: Ints,
    members: Ints,
    cuts: Ints,
    pools: Ints,
    pool_offsets: Ints,
    shuffle: bool,
    seed: int,
    epoch: int,
    batches: Ints,
) -> tuple[Ints, Ints]:
    """The batches end to end, and their offsets."""
    if shuffle:
        permute(batches, derive_key(i64(_BATCH_ORDER), seed, epoch), len(pools))
    batch_sizes, offsets = sizes_of(cuts, batches), np.zeros(len(batches) + 1, np.int64)
    for i in range(len(batches)):
        offsets[i + 1] = offsets[i] + batch_sizes[i]
    slots, groups = np.empty(offsets[-1], np.int64), np.empty(offsets[-1], np.int64)
    first_ranks = np.empty(len(batches), np.int64)
    for i in range(len(batches)):
        first_ranks[i] = pool_offsets[u64(pools[u64(batches[i])])]
    first_groups = locate(length_offsets, guide, first_ranks)
    # A pool of one length needs only the shuffle of ties. The lanes of the others are gathered here.
    places, ranks, owners = np.empty_like(slots), np.empty_like(slots), np.empty_like(slots)
    count = 0
    for i in range(len(batches)):
        batch, group = u64(batches[i]), first_groups[i]
        pool, batch_slots, batch_groups = pools[batch], slots[offsets[i] :], groups[offsets[i] :]
        if pool_offsets[u64(pool + 1)] <= length_offsets[u64(group + 1)]:
            first = cuts[batch] - length_offsets[u64(group)]
            for j in range(batch_sizes[i]):
                batch_slots[j], batch_groups[j] = first + j, group
        else:
            first, place = cuts[batch] - pool_offsets[u64(pool)], offsets[i]
            for j in range(batch_sizes[i]):
                places[u64(count + j)], ranks[u64(count + j)], owners[u64(count + j)] = place + j, first + j, pool
            count += batch_sizes[i]
    ranks, owners = ranks[:count], owners[:count]
    if shuffle:
        shuffle_within(derive_key(i64(_POOL), seed, epoch), owners, sizes_of(pool_offsets, owners), ranks)
    for i in range(count):
        ranks[i] += pool_offsets[u64(owners[i])]
    if count == len(slots) and len(length_offsets) > len(members):  # No ties, as with durations.
        gather(members, ranks)
        return ranks, offsets
    mixed_groups = locate(length_offsets, guide, ranks)
    for i in range(count):
        slots[u64(places[i])], groups[u64(places[i])] = ranks[i], mixed_groups[i]
    if shuffle:  # Equal lengths trade places freely, or a common length would be batched in row order.
        shuffle_within(derive_key(i64(_TIES), seed, epoch), groups, sizes_of(length_offsets, groups), slots)
    fetch_members(length_offsets, members, groups, slots)
    return slots, offsets
