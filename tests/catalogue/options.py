"""Options that plans have gained since 0.1.0."""

import numpy as np

import idxgen as ig

from .columns import noise


def plans(size):
    rows = np.arange(size)
    marked = noise(size, 1) % 5 - 1
    people = noise(size, 6) % (size // 6) - 1
    cameras = noise(size, 5) % 3
    videos = np.sqrt(rows).astype(int)
    scene = {"batch_size": 8, "num_batches": size // 5, "frames_per_sequence": 4}

    def labelled(column):
        return ig.Groups(column, ignore=-1)

    return {
        "shuffled_range": lambda: ig.shuffled(range(size + 5, 4, -2)),
        "balanced_ignoring": lambda: ig.balanced(labelled(marked)),
        "balanced_composite": lambda: ig.balanced(labelled(zip(marked, cameras, strict=True))),
        "tempered_ignoring": lambda: ig.tempered(labelled(marked)),
        "capped_ignoring": lambda: ig.capped(labelled(marked), target_size=size // 2),
        "repeat_factor_ignoring": lambda: ig.repeat_factor(np.stack([marked, people], 1), threshold=0.3, ignore=-1),
        "unequal_blocks": lambda: ig.block_shuffled(size, block_size=np.bincount(videos), window=2),
        "round_robin_ignoring": lambda: ig.round_robin(labelled(marked), batch_size=8),
        "identities_ignoring": lambda: ig.identities(labelled(people), p=2, k=3, cameras=cameras),
        "identities_covering": lambda: ig.identities(labelled(people), p=3, k=2, passes=2, cover="items"),
        "scenes_skipping": lambda: ig.scenes(videos, short="skip", consecutive=True, categories=videos % 2, **scene),
        "clips": lambda: ig.shuffled(ig.window_starts(videos, size=3, stride=2)),
    }
