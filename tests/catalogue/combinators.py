"""Combinators, and the user's own orders."""

from functools import partial

import numpy as np

import idxgen as ig

from .columns import noise


def _draws(size, length, seed, epoch):
    return noise(length, (seed * 31 + epoch * 1009) % 2**20) % size


def _drawn_batches(size, length, seed, epoch):
    ends = (_draws(4, length, seed + 1, epoch) + 1).cumsum()
    return np.split(_draws(size, ends[-1], seed, epoch), ends[:-1])


def own_order(size, length, batched=False):
    """A `custom` plan that pickles, and is the same on every NumPy."""
    make = partial(_drawn_batches if batched else _draws, size, length)
    inputs = {"size": size, "scale": 0.5, "names": ["a", "b"], "table": np.eye(2), "ragged": [[1], [2, 3]]}
    return ig.custom(make, length=length, dataset_size=size, name="draws", batched=batched, depends_on=inputs)


def plans(size):
    labels, lengths, rows = noise(size, 1) % 5, noise(size, 4) % 500 + 1, np.arange(size)
    lists = np.split(np.argsort(lengths, kind="stable"), np.flatnonzero(noise(size - 1, 8) % 4 == 0) + 1)

    def sources():
        return [ig.shuffled(size), ig.sequential(7), ig.balanced(labels)]

    def tasks():
        return [ig.shuffled(size).batch(4), ig.bucketed(lengths, max_tokens=1500), ig.identities(labels, p=2, k=3)]

    def halves():
        return [ig.shuffled(rows[::5]), ig.shuffled(size)]

    changes = {size // 3: [1, 1, 0], size + 5: [1, 2, 3], 2 * size + size // 2: [0, 1, 1]}
    return {
        "repeat": lambda: ig.shuffled(size // 3).repeat(3),
        "repeat_in_order": lambda: ig.sequential(size // 2).repeat(2),
        "parts": lambda: ig.block_shuffled(size, block_size=size // 7 + 1, window=2).batch(3, parts=4),
        "stack": lambda: ig.stack(sources(), [3, 1, 2]),
        "stack_in_order": lambda: ig.stack([ig.sequential(size), ig.sequential(7)], [4, 1], num_batches="first"),
        "stack_of_one_dataset": lambda: ig.stack(halves(), [1, 4], concatenated=False),
        "mix_of_one_dataset": lambda: ig.mix(halves(), [1, 4], concatenated=False),
        "mix_changes": lambda: ig.mix(sources(), [3, 1, 0], num_samples=size, changes=changes),
        "mix_batches": lambda: ig.mix(tasks(), [5, 5, 1], num_samples=size // 3),
        "mix_ranks": lambda: ig.mix(tasks(), [5, 5, 1], num_samples=size // 6 * 2, ranks=2, changes={6: [4, 9, 1]}),
        "batches": lambda: ig.batches(lists, dataset_size=size),
        "batches_in_order": lambda: ig.batches(lists, shuffle=False),
        "custom": lambda: own_order(size, size),
        "custom_batches": lambda: own_order(size, size // 3, batched=True),
    }
