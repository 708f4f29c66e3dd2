"""Packs under several budgets. `sizes` has a row for each item and a column for each budget, in whole floats."""

from .jit import kernel
from .keys import below, derive
from .words import Floats, Ints, bit_length, bits_of, f64, smaller

_NO_FIT = 2.0**900
_TRIES = 4  # To find a row to trade places with.


@kernel
def pack_budgets(
    sizes: Floats, capacities: Floats, weights: Floats, packs: int, closing: int, rooms: Floats, pack_of: Ints
) -> int:
    """Write the pack of each item, which come largest first, and return how many packs that takes.

    It begins with so many `packs`. An item goes where there is most room of the kinds that it needs, and each of the
    last `closing` where it leaves least (Panigrahy et al., 2011). `rooms` is working memory, with a row for each
    budget and one more.
    """
    budgets = len(capacities)
    scores = rooms[budgets]
    for budget in range(budgets):
        for pack in range(packs):
            rooms[budget, pack] = capacities[budget]
    for item in range(len(sizes)):
        closes = item >= len(sizes) - closing
        for pack in range(packs):
            scores[pack] = 0.0
        for budget in range(budgets):
            room = rooms[budget]
            size = sizes[item, budget]
            capacity = capacities[budget]
            weight = weights[budget]
            for pack in range(packs):
                left = room[pack] - size
                score = left * left if closes else size * (capacity - room[pack])
                scores[pack] += weight * score if left >= 0 else f64(_NO_FIT)
        pack_mask = (1 << bit_length(packs)) - 1
        best = bits_of(f64(_NO_FIT))
        for pack in range(packs):  # With the pack in its score's last bits, the search needs no branch.
            best = smaller(best, bits_of(scores[pack]) & ~pack_mask | pack)
        chosen = best & pack_mask
        if best == bits_of(f64(_NO_FIT)):
            chosen = packs
            packs += 1
            for budget in range(budgets):
                rooms[budget, chosen] = capacities[budget]
        for budget in range(budgets):
            rooms[budget, chosen] -= sizes[item, budget]
        pack_of[item] = chosen
    return packs


@kernel
def trade_places(class_offsets: Ints, sizes: Floats, key: int, rooms: Floats, pack_of: Ints) -> None:
    """Shuffle the packs of each class's items, as far as the room in those packs allows."""
    for group in range(len(class_offsets) - 1):
        first = class_offsets[group]
        for item in range(first, class_offsets[group + 1]):
            for attempt in range(_TRIES):
                other = first + below(derive(key, item * _TRIES + attempt), item - first + 1)
                pack = pack_of[item]
                other_pack = pack_of[other]
                fits = True
                for budget in range(sizes.shape[1]):
                    growth = sizes[other, budget] - sizes[item, budget]
                    fits &= (growth <= rooms[pack, budget]) & (-growth <= rooms[other_pack, budget])
                if fits:
                    for budget in range(sizes.shape[1]):
                        rooms[pack, budget] -= sizes[other, budget] - sizes[item, budget]
                        rooms[other_pack, budget] += sizes[other, budget] - sizes[item, budget]
                    pack_of[item] = other_pack
                    pack_of[other] = pack
                    break
