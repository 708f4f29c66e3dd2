"""Token windows, shares by a column, and plans that leave rows out."""

import numpy as np

import idxgen as ig

from .columns import noise


def plans(size):
    lengths = noise(size, 4) % 300 * (noise(size, 5) % 9 > 0)
    labels = noise(size, 1) % 5
    some = np.arange(3, size, 17)
    shares = {0: 3, 1: 0, 2: 1, 3: 0.5, 4: 2}
    return {
        "token_windows": lambda: ig.token_windows(lengths, size=size * 2 + 1, overlap=1, seed=5),
        "token_windows_whole": lambda: ig.token_windows(lengths, size=size * 3, whole=True),
        "token_windows_in_order": lambda: ig.token_windows(lengths, size=size * 2, overlap=7, shuffle=False),
        "token_windows_without": lambda: ig.token_windows(lengths, size=size * 2).without_documents([3, 20]),
        "proportioned": lambda: ig.proportioned(labels, shares),
        "proportioned_by": lambda: ig.proportioned(labels, shares, by=lengths + labels * 50),
        "tempered_by": lambda: ig.tempered(labels, power=0.3, by=lengths + labels * 50),
        "without": lambda: ig.shuffled(size).without(some),
        "without_in_a_cycle": lambda: ig.cycle(size * 3, num_samples=size).without(some),
    }
