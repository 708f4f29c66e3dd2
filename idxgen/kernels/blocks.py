"""Blocks in shuffled order, with the items of each window of blocks mixed."""

from .divide import NARROW, quotient
from .jit import kernel
from .keys import below, derive_key, purpose
from .lookup import shuffle_within
from .memory import empty
from .permute import permute
from .words import Ints, i64, smaller

_BLOCK_ORDER = purpose("blocks block order")
_SHORT_BLOCK = purpose("blocks short block")
_WINDOW = purpose("blocks window")


@kernel
def shuffle_blocks(size: int, block_size: int, window: int, seed: int, epoch: int, values: Ints) -> None:
    """Full blocks are permuted, and the short one is put at a uniform place among them.

    `block_size` is at most `size`, and `window` at most the number of blocks.
    """
    full_blocks = size // block_size
    short = size % block_size
    place = below(derive_key(i64(_SHORT_BLOCK), seed, epoch), full_blocks + 1) if short else full_blocks
    span = window * block_size
    hole = block_size - short
    short_start = place * block_size
    short_window = place // window
    narrow = size < NARROW // 2
    lanes = len(values)
    windows = empty(lanes)
    starts = empty(lanes)
    sizes = empty(lanes)
    for i in range(lanes):
        number = quotient(values[i] + (hole if values[i] >= short_start + short else 0), span, narrow)
        start = number * span - (hole if number > short_window else 0)
        windows[i] = number
        starts[i] = start
        sizes[i] = smaller(span - (hole if number == short_window else 0), size - start)
        values[i] -= start
    shuffle_within(derive_key(i64(_WINDOW), seed, epoch), windows, sizes, values)
    blocks = windows
    for i in range(lanes):
        starts[i] += values[i]
        slot = starts[i] - (short if starts[i] >= short_start + short else 0)
        block = quotient(slot, block_size, narrow)
        blocks[i] = smaller(block, full_blocks - 1)
        values[i] = slot - block * block_size
    permute(blocks, derive_key(i64(_BLOCK_ORDER), seed, epoch), full_blocks)
    for i in range(lanes):
        in_short = (starts[i] >= short_start) & (starts[i] < short_start + short)
        values[i] += (full_blocks if in_short else blocks[i]) * block_size
