"""Batches of p distinct identities that together use all blocks of every identity."""

from .jit import kernel
from .keys import below, derive
from .memory import empty
from .words import Ints, i64, u64


@kernel
def top_up(blocks: Ints, batches: int, extra: int, order: Ints) -> None:
    """Give out `extra` more blocks, one each in turn, to the identities that are not yet in every batch."""
    turn = 0
    while extra:
        if blocks[order[turn]] < batches:
            blocks[order[turn]] += 1
            extra -= 1
        turn = (turn + 1) % len(order)


@kernel
def deal_blocks(left: Ints, p: int, key: int, owners: Ints, numbers: Ints) -> None:
    """Write each place's identity, and which of its blocks stands there. `left` counts the blocks yet to deal.

    The blocks are cards, drawn at random and put back if their identity is in the batch already. An identity
    with as many blocks left as there are batches is pressed: it joins every batch from then on, and its cards
    are thrown away as they come up. To notice that in time, each waits in a list for the first batch that could
    press it.
    """
    batches = len(owners) // p
    deck = empty(len(owners))
    first_waiting = empty(batches + 1)
    next_waiting = empty(len(left))
    last_batch = empty(len(left))
    pressed = empty(p)
    for to_go in range(batches + 1):
        first_waiting[to_go] = -1
    cards = i64(0)
    for identity in range(len(left)):
        for _ in range(left[identity]):
            deck[cards] = identity
            cards += 1
        next_waiting[identity] = first_waiting[left[identity]]
        first_waiting[left[identity]] = identity
        last_batch[identity] = -1
    pressed_count = 0
    draws = i64(0)
    for batch in range(batches):
        identity = first_waiting[batches - batch]
        while identity >= 0:
            following = next_waiting[identity]
            if left[identity] == batches - batch:
                pressed[pressed_count] = identity
                pressed_count += 1
                last_batch[identity] = batches
            else:
                next_waiting[identity] = first_waiting[left[identity]]
                first_waiting[left[identity]] = identity
            identity = following
        first = batch * p
        filled = i64(0)
        while filled < p - pressed_count:
            place = u64(below(derive(key, draws), cards))
            draws += 1
            identity = deck[place]
            if last_batch[u64(identity)] != batch:
                cards -= 1
                deck[place] = deck[u64(cards)]
            if last_batch[u64(identity)] < batch:
                last_batch[u64(identity)] = batch
                owners[u64(first + filled)] = identity
                filled += 1
        for i in range(pressed_count):  # Each takes a uniform place in the batch.
            place = u64(first + below(derive(key, draws), filled + 1))
            draws += 1
            owners[u64(first + filled)] = owners[place]
            owners[place] = pressed[i]
            filled += 1
        for at in range(first, first + p):
            left[u64(owners[at])] -= 1
            numbers[at] = left[u64(owners[at])]


@kernel
def block_slots(offsets: Ints, owners: Ints, numbers: Ints, p: int, k: int, batches: Ints) -> tuple[Ints, Ints]:
    """The identity and the slot of each item of these batches. An identity's blocks run on through its laps."""
    identities = empty(len(batches) * p * k)
    slots = empty(len(identities))
    lane = 0
    for batch in batches:
        for at in range(batch * p, batch * p + p):
            identity = owners[u64(at)]
            size = offsets[u64(identity + 1)] - offsets[u64(identity)]
            slot = numbers[u64(at)] * k
            slot = slot if slot < size else slot % size
            for _ in range(k):
                identities[u64(lane)] = identity
                slots[u64(lane)] = slot
                slot = slot + 1 if slot + 1 < size else 0
                lane += 1
    return identities, slots
