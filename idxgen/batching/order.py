"""The order of a rule's batches: at random, or in random groups of equal cost."""

from typing import NamedTuple

import numpy as np

from ..kernels.keys import derive_key, purpose
from ..kernels.lookup import shuffle_within
from ..kernels.permute import permute_few
from ..kernels.words import ABSENT, Ints

BATCH_ORDER = purpose("buckets batch order")
_TURNS = purpose("batch order turns")
_WITHIN = purpose("batch order within a group")


def turn_of(seed: int, epoch: int, choices: int) -> int:
    """A random choice that comes again only when all others have had an epoch."""
    choice = np.array([epoch % choices], np.int64)
    permute_few(choice, derive_key(_TURNS, seed, 0), choices)
    return int(choice[0])


class BatchOrder(NamedTuple):
    """With several `ranks`, `by_cost` holds the batches from the cheapest to the dearest."""

    batches: int
    shuffle: bool
    ranks: int = 1
    by_cost: Ints = ABSENT

    def look_up(self, seed: int, epoch: int, positions: Ints) -> Ints:
        """The batches that stand at these positions, which may be overwritten."""
        if self.ranks > 1:
            return self.by_cost[self._places_by_cost(seed, epoch, positions) if self.shuffle else positions]
        if self.shuffle:
            permute_few(positions, derive_key(BATCH_ORDER, seed, epoch), self.batches)
        return positions

    def _places_by_cost(self, seed: int, epoch: int, positions: Ints) -> Ints:
        """The incomplete group is cut out at another cost each epoch, and the groups above it move up."""
        full_groups, rest = divmod(self.batches, self.ranks)
        groups, places = np.divmod(positions, self.ranks)
        in_full = groups < full_groups
        sizes = np.where(in_full, self.ranks, rest).astype(np.int64)
        shuffle_within(derive_key(_WITHIN, seed, epoch), groups, sizes, places)
        shuffled = groups[in_full]
        permute_few(shuffled, derive_key(BATCH_ORDER, seed, epoch), full_groups)
        gap = turn_of(seed, epoch, full_groups + 1)
        starts = np.full(len(positions), gap * self.ranks, np.int64)
        starts[in_full] = shuffled * self.ranks + np.where(shuffled >= gap, rest, 0)
        return starts + places
