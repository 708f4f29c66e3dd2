"""`identities(cover="items")`: batches of p identities that use every row."""

import numpy as np

from ..arithmetic import divide_up
from ..core.description import Description
from ..core.past import starts_afresh
from ..core.plan import BatchPlan
from ..core.shard import Batches, BatchReader, equal_batches
from ..core.stream import batch_stream
from ..fingerprint import Identity
from ..inputs.arguments import epoch_length
from ..inputs.groups import Groups
from ..kernels.covering import block_slots, deal_blocks, top_up
from ..kernels.keys import derive_key, purpose
from ..kernels.lookup import fetch_members, shuffle_within, sizes_of
from ..kernels.permute import permute_few
from ..kernels.words import Ints

_EPOCH = purpose("covering epoch")
_TOP_UP = purpose("covering top-up")
_DEAL = purpose("covering deal")
_BATCH_ORDER = purpose("covering batch order")
_ITEM_ORDER = purpose("covering item order")


class CoveringIdentities(BatchPlan):
    """Each pass has a table with one entry per block."""

    _past = starts_afresh

    def __init__(self, groups: Groups, p: int, k: int, passes: int) -> None:
        self._groups = groups
        self._p = p
        self._k = k
        self._blocks = (groups.sizes + k - 1) // k
        self._pass_length = max(divide_up(int(self._blocks.sum()), p), int(self._blocks.max()))
        if self._pass_length * p * k > 2 * groups.labelled_size:
            raise ValueError(
                f'cover="items" must not take more than twice the {groups.labelled_size} rows, but a pass would hold '
                f'{self._pass_length * p * k}. {self._cause()}, or pass cover="identities"'
            )
        length = passes * self._pass_length
        epoch_length(length * p * k)
        super().__init__(Description("identities", length, groups.dataset_size, batch_size=p * k, block_size=k))

    def _cause(self) -> str:
        if self._blocks.max() * self._p > self._blocks.sum():
            return f"An identity of {self._groups.sizes.max()} rows has only one block in each batch, so lower p"
        return "Small identities are repeated to fill their blocks, so lower k"

    def identity(self) -> Identity:
        return "covering identities", self._groups, self._p, self._k, len(self)

    def open(self, seed: int, epoch: int) -> BatchReader:
        key = derive_key(_EPOCH, seed, epoch)
        return batch_stream(lambda number: self._open_pass(key, number), self._pass_length, 0)

    def _open_pass(self, key: int, number: int) -> BatchReader:
        blocks = self._blocks.copy()
        places = self._pass_length * self._p
        extra = places - int(blocks.sum())
        # At most p - 1 identities are passed over, so no more than these get a turn.
        order = np.arange(min(extra + self._p, len(blocks)), dtype=np.int64)
        permute_few(order, derive_key(_TOP_UP, key, number), len(blocks))
        top_up(blocks, self._pass_length, extra, order)
        owners = np.empty(places, np.int64)
        block_numbers = np.empty(places, np.int64)
        deal_blocks(blocks, self._p, derive_key(_DEAL, key, number), owners, block_numbers)
        offsets, members = self._groups.tables()

        def read(batches: Ints) -> Batches:
            # The deal leaves large identities for its end, so its batches are shuffled.
            permute_few(batches, derive_key(_BATCH_ORDER, key, number), self._pass_length)
            identities, slots = block_slots(offsets, owners, block_numbers, self._p, self._k, batches)
            shuffle_within(derive_key(_ITEM_ORDER, key, number), identities, sizes_of(offsets, identities), slots)
            fetch_members(offsets, members, identities, slots)
            return equal_batches(slots, self._p * self._k)

        return read
