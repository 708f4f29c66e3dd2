"""Batches of p identities with a block of k items each."""

from .jit import kernel
from .keys import below, derive, derive_key, purpose
from .lookup import gather, shuffle_within
from .memory import empty
from .permute import permute_lanes
from .words import Ints, i64, u64

_ORDER = purpose("identities order")
_BLOCK = purpose("identities block")


@kernel
def _choose_identities(count: int, p: int, seed: int, epoch: int, batches: Ints) -> tuple[Ints, Ints]:
    """The identity and the key of every block."""
    blocks = len(batches) * p
    per_pass = (count + p - 1) // p
    identities = empty(blocks)
    keys = empty(blocks)
    passes = empty(blocks)
    sizes = empty(blocks)
    key = derive_key(i64(_BLOCK), seed, epoch)
    for i in range(len(batches)):
        number = batches[i] // per_pass
        first = batches[i] % per_pass * p
        for j in range(p):
            block = u64(i * p + j)
            identities[block] = first + j if first + j < count else first + j - count
            keys[block] = derive(key, batches[i] * p + j)
            passes[block] = number
            sizes[block] = count
    shuffle_within(derive_key(i64(_ORDER), seed, epoch), passes, sizes, identities)
    return identities, keys


@kernel
def identity_batches(
    offsets: Ints,
    members: Ints,
    camera_starts: Ints,
    camera_sizes: Ints,
    p: int,
    k: int,
    least_pool: int,
    seed: int,
    epoch: int,
    batches: Ints,
) -> Ints:
    """The batches end to end.

    Without cameras (empty arrays), a block runs in laps through a fresh order of its identity. With them,
    each identity's members are sorted by camera, and the arrays give the run that each member is in. A block
    is an anchor, then draws from a pool: the identity with the anchor's run cut out, or just the anchor if that
    would leave fewer than `least_pool`.
    """
    identities, block_keys = _choose_identities(len(offsets) - 1, p, seed, epoch, batches)
    lanes = len(identities) * k
    cameras = len(camera_starts) > 0
    slots = empty(lanes)
    keys = empty(lanes)
    pools = empty(lanes)
    anchors = empty(len(identities))
    cuts = empty((len(identities), 2))
    for block in range(len(identities)):
        key = block_keys[block]
        first = offsets[u64(identities[block])]
        size = offsets[u64(identities[block] + 1)] - first
        cut = first
        width = 0
        if cameras:
            anchors[block] = anchor = first + below(derive(key, i64(0)), size)
            cut = camera_starts[u64(anchor)]
            width = camera_sizes[u64(anchor)]
            if size - width < least_pool:
                cut = anchor
                width = i64(size > 1)
        cuts[block, 0] = cut
        cuts[block, 1] = width
        pool = size - width
        slot = 0
        independent = cameras and pool < k - 1
        for j in range(k):
            lane = u64(block * k + j)
            slots[lane] = slot
            keys[lane] = derive(key, j + 1) if independent else key
            pools[lane] = pool
            slot = slot + 1 if slot + 1 < pool else 0
    permute_lanes(slots, keys, pools)
    for block in range(len(identities)):
        first = offsets[u64(identities[block])]
        cut = cuts[block, 0]
        width = cuts[block, 1]
        previous = anchors[block]
        for j in range(k):
            lane = u64(block * k + j)
            slot = first + slots[lane]
            slot += width if slot >= cut else 0
            slots[lane] = previous if cameras else slot  # An anchor moves the draws along.
            previous = slot
    gather(members, slots)
    return slots
