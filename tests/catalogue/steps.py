"""Plans that promise something of a whole step."""

import numpy as np

import idxgen as ig

from .columns import noise


def plans(size):
    lengths = noise(size, 4) % 500 + 1
    people = noise(size, 6) % (size // 6)
    videos = np.sqrt(np.arange(size)).astype(int)
    clips = {"batch_size": 12, "num_batches": size // 5, "frames_per_sequence": [2, 3]}
    return {
        "split": lambda: ig.shuffled(size).batch(13).split(),
        "split_by_cost": lambda: ig.shuffled(size).batch(13).split(cost=lengths / 7),
        "split_padded": lambda: ig.bucketed(lengths, max_tokens=2500).split(cost=lengths, pad=True),
        "split_identities": lambda: ig.identities(people, p=5, k=2, passes=3).split(cost=lengths),
        "split_clips": lambda: ig.scenes(videos, **clips).split(pad=True),
    }
