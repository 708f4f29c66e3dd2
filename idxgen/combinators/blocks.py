"""Which neighbours in a batch belong together, as the rows of an identity or the frames of a clip do."""

import numpy as np

from ..core.plan import BatchPlan, Plan, numbered_blocks_of
from ..fingerprint import Identity
from ..kernels.words import Ints
from .indices import MappedIndices


class _EqualBlocks(MappedIndices, BatchPlan):
    def identity(self) -> Identity:
        return "blocks", self._inner

    def _to_rows(self, indices: Ints) -> None:
        indices[:] = np.arange(len(indices), dtype=np.int64) // self.description.block_size


def numbered_blocks(plan: Plan) -> Plan:
    """Return a plan with batches of the same sizes, in which equal neighbours stand for the rows of one block."""
    return _EqualBlocks(plan, None, -1) if plan.description.block_size else numbered_blocks_of(plan)
