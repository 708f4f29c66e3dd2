"""Batches of similar length, cut from the items in ascending order of length."""

from .jit import helper, kernel
from .keys import derive_key, purpose
from .lookup import fetch_members, gather, locate, shuffle_within, sizes_of
from .memory import empty, zeros
from .words import Floats, Ints, i64, larger, smaller, u64

_POOL = purpose("buckets pool")
_TIES = purpose("buckets ties")


@helper
def rounded_size(size: int, multiple: int) -> int:
    return size if size < multiple else size - size % multiple


@kernel
def cut_batches(lengths: Floats, length_offsets: Ints, most: int, budget: float, multiple: int, cuts: Ints) -> int:
    """Fill each batch as far as both limits allow. Writes the batches' offsets, and returns their number."""
    batches = start = cuts[0] = 0
    for group in range(len(lengths)):
        limit = most if lengths[group] * most <= budget else i64(budget / lengths[group]) + 1
        while limit * lengths[group] > budget:
            limit -= 1
        while length_offsets[group + 1] - start > limit:
            start += rounded_size(larger(limit, length_offsets[group] - start), multiple)
            batches += 1
            cuts[batches] = start
    while start < length_offsets[-1]:
        start += rounded_size(length_offsets[-1] - start, multiple)
        batches += 1
        cuts[batches] = start
    return batches


@kernel
def cut_pools(
    lengths: Floats, length_offsets: Ints, cuts: Ints, budget: float, most: int, pools: Ints
) -> tuple[Ints, Ints]:
    """Cut the sorted items into pools, in which any item fits any place, of up to `most` batches.

    A pool goes to the end of the batch that it starts in, and on as far as items fit that batch, which is its
    largest. So under a tight budget pools straddle batches. One stops at a doubling of length, which would trade
    much padding for little variety. Writes each batch's first pool. Returns the pools' offsets, and for each its
    group of equal lengths, or -1 if it has several.
    """
    pool_offsets = zeros(len(cuts))
    pool_groups = empty(len(cuts))
    count = batch = group = 0
    pools[:1] = 0
    while batch < len(pools):
        while length_offsets[group + 1] <= pool_offsets[count]:
            group += 1
        first_group = group
        size = cuts[batch + 1] - cuts[batch]
        limit = cuts[smaller(batch + most, len(pools))]
        while length_offsets[group + 1] < limit and (
            length_offsets[group + 1] < cuts[batch + 1]
            or (lengths[group + 1] * size <= budget and lengths[group + 1] <= 2 * lengths[first_group])
        ):
            group += 1
        end = pool_offsets[count + 1] = smaller(length_offsets[group + 1], limit)
        pool_groups[count] = group if group == first_group else -1
        while batch < len(pools) and cuts[batch + 1] <= end:
            batch += 1
            if batch < len(pools):
                pools[batch] = count + (cuts[batch] == end)
        count += 1
    return pool_offsets[: count + 1], pool_groups[:count]


@kernel
def bucket_batches(
    length_offsets: Ints,
    guide: Ints,
    pool_groups: Ints,
    members: Ints,
    cuts: Ints,
    pools: Ints,
    pool_offsets: Ints,
    gap: int,
    dropped: int,
    shuffle: bool,
    seed: int,
    epoch: int,
    batches: Ints,
) -> tuple[Ints, Ints]:
    """The batches end to end, and their offsets. The cuts pass over `dropped` items, from place `gap` on."""
    batch_sizes = sizes_of(cuts, batches)
    offsets = zeros(len(batches) + 1)
    for i in range(len(batches)):
        offsets[i + 1] = offsets[i] + batch_sizes[i]
    slots = empty(offsets[-1])
    groups = empty(offsets[-1])
    # A pool of one length needs only the shuffle of ties. The lanes of the others are gathered here.
    places = empty(len(slots))
    ranks = empty(len(slots))
    owners = empty(len(slots))
    count = place = 0
    for i in range(len(batches)):
        start = cuts[u64(batches[i])]
        pool = pools[u64(batches[i])]
        while place < offsets[i + 1]:
            lanes = smaller(offsets[i + 1] - place, pool_offsets[u64(pool + 1)] - start)
            group = pool_groups[u64(pool)]
            if group >= 0:
                first = start - length_offsets[u64(group)]
                for j in range(lanes):
                    slots[u64(place + j)] = first + j
                    groups[u64(place + j)] = group
            else:
                first = start - pool_offsets[u64(pool)]
                for j in range(lanes):
                    places[u64(count + j)] = place + j
                    ranks[u64(count + j)] = first + j
                    owners[u64(count + j)] = pool
                count += lanes
            place = place + lanes
            start = start + lanes
            pool = pool + 1
    ranks = ranks[:count]
    owners = owners[:count]
    if shuffle:
        shuffle_within(derive_key(i64(_POOL), seed, epoch), owners, sizes_of(pool_offsets, owners), ranks)
    for i in range(count):
        ranks[i] += pool_offsets[u64(owners[i])]
        ranks[i] += dropped if ranks[i] >= gap else 0
    if count == len(slots) and len(length_offsets) > len(members):  # No ties, as with durations.
        gather(members, ranks)
        return ranks, offsets
    mixed_groups = locate(length_offsets, guide, ranks)
    for i in range(count):
        slots[u64(places[i])] = ranks[i]
        groups[u64(places[i])] = mixed_groups[i]
    if shuffle:  # Equal lengths trade places freely, or a common length would be batched in row order.
        shuffle_within(derive_key(i64(_TIES), seed, epoch), groups, sizes_of(length_offsets, groups), slots)
    fetch_members(length_offsets, members, groups, slots)
    return slots, offsets
