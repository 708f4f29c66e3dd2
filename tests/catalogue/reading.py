"""What plans give, as plain values."""

import numpy as np


def listed(units):
    """Ints or batches, as plain lists."""
    return [unit.tolist() if hasattr(unit, "tolist") else unit for unit in units]


def joined(units):
    return [index for unit in listed(units) for index in (unit if isinstance(unit, list) else [unit])]


def stream(plan, count, seed=0):
    return np.concatenate([plan.indices(seed=seed, epoch=epoch) for epoch in range(count)])


def unit_stream(plan, count, seed=0):
    """The units of the first `count` epochs: ints, or lists of them."""
    return [unit for epoch in range(count) for unit in listed(plan.shard(seed=seed, epoch=epoch))]
