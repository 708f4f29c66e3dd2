"""`split` in plain Python."""

import heapq
from itertools import groupby

import numpy as np
from catalogue import listed

from idxgen.combinators.blocks import numbered_blocks


def divide(blocks, world_size, costs=None, pad=False):
    """Return each rank's part as (row, is padding) pairs. `blocks` are lists of rows."""
    count = len(blocks)
    slots = -(-count // world_size) * world_size if pad else max(count, world_size)
    shift = sum(map(sum, blocks))
    block_in = [slot if slot < count else (slot + shift) % count for slot in range(slots)]
    parts = [part.tolist() for part in np.array_split(np.arange(slots), world_size)]
    if costs is not None and count > world_size:
        weights = [float(np.float32(sum(float(costs[row]) for row in block))) for block in blocks]
        sizes, parts = list(map(len, parts)), [[] for _ in parts]
        lightest = [(0, turn) for turn in range(world_size)]
        for slot in sorted(range(slots), key=lambda slot: (-weights[block_in[slot]], -block_in[slot], slot)):
            load, turn = heapq.heappop(lightest)
            parts[~turn].append(slot)
            if len(parts[~turn]) < sizes[~turn]:
                heapq.heappush(lightest, (load + weights[block_in[slot]], turn))
    return [[(row, slot >= count) for slot in sorted(part) for row in blocks[block_in[slot]]] for part in parts]


def parts_by_rank(plan, world_size, **when):
    """Return each rank's parts of a split plan, and their padding masks. Other tests check which rows form a block."""
    ranks = [[] for _ in range(world_size)]
    steps = listed(plan.steps.shard(**when))
    if size := plan.description.block_size:
        numbers = [[place // size for place in range(len(step))] for step in steps]
    else:
        numbers = listed(numbered_blocks(plan.steps).shard(**when))
    for step, owners in zip(steps, numbers, strict=True):
        runs = groupby(zip(owners, step, strict=True), lambda pair: pair[0])
        blocks = [[row for _, row in run] for _, run in runs]
        for parts, part in zip(ranks, divide(blocks, world_size, *plan.division[:2]), strict=True):
            parts.append(part)
    rows = [[[row for row, _ in part] for part in parts] for parts in ranks]
    return rows, [[is_padding for part in parts for _, is_padding in part] for parts in ranks]
