"""The plans of 0.1.0.

The columns come from arithmetic and not from a generator, because the pinned streams depend on them.
"""

import numpy as np

import idxgen as ig

from .columns import noise


def plans(size):
    """Builders of plans over `size` rows, at least 40."""
    classes = max(size // 50, 5)
    labels = (noise(size, 1) % classes) * (noise(size, 2) % classes + 1) // classes
    weights = (noise(size, 3) % 100) / 7
    lengths, cameras = noise(size, 4) % 500 + 1, noise(size, 5) % 3
    people, rows = noise(size, 6) % (size // 6), np.arange(size)
    videos, frames = rows // 9, rows + noise(size, 7) % 7 // 6 * 3 + rows * 3
    train = rows[rows % 4 > 0]
    scene = {"batch_size": 6, "num_batches": size // 5, "frames_per_sequence": [2, 3, 4]}
    return {
        "sequential": lambda: ig.sequential(size),
        "shuffled": lambda: ig.shuffled(size),
        "shuffled_items": lambda: ig.shuffled(train),
        "cycle": lambda: ig.cycle(size // 3, num_samples=size),
        "cycle_in_order": lambda: ig.cycle(7, num_samples=size + 1, shuffle=False),
        "uniform": lambda: ig.uniform(size),
        "weighted": lambda: ig.weighted(weights),
        "weighted_distinct": lambda: ig.weighted(weights, replacement=False),
        "weighted_few": lambda: ig.weighted(weights, num_samples=size // 4, replacement=False),
        "class_weights": lambda: ig.weighted(ig.class_weights(labels, power=0.3)),
        "balanced": lambda: ig.balanced(labels),
        "balanced_in_order": lambda: ig.balanced(labels, per_class="median", shuffle=False),
        "balanced_over": lambda: ig.balanced(labels[train]).over(train, dataset_size=size),
        "capped": lambda: ig.capped(labels, target_size=size // 2),
        "capped_rotating": lambda: ig.capped(labels, per_class=6, rotate=True),
        "tempered": lambda: ig.tempered(labels, power=0.7),
        "repeat_factor": lambda: ig.repeat_factor(
            [[a, b + 9] for a, b in zip(labels, cameras, strict=True)], threshold=0.3
        ),
        "block_shuffled": lambda: ig.block_shuffled(size, block_size=size // 7 + 1, window=3),
        "repeat_augment": lambda: ig.shuffled(size).repeat_augment(3),
        "mix": lambda: ig.mix(
            [ig.shuffled(size), ig.sequential(5), ig.balanced(labels)], [0.5, 0.2, 0.3], num_samples=size
        ),
        "mix_nested": lambda: ig.mix(
            [ig.mix([ig.uniform(9), ig.shuffled(size)]), ig.weighted(weights, replacement=False)]
        ),
        "schedule": lambda: ig.schedule([ig.tempered(labels, power=power) for power in (1, 0.5, 0)]),
        "sequential_batches": lambda: ig.sequential(size).batch(4),
        "shuffled_batches": lambda: ig.shuffled(size).batch(7),
        "balanced_batches_over": lambda: ig.balanced(labels[train]).batch(3).over(train),
        "round_robin": lambda: ig.round_robin(cameras, batch_size=12, devices=2),
        "identities": lambda: ig.identities(people, p=3, k=4, passes=2),
        "identities_cameras": lambda: ig.identities(people, p=2, k=3, cameras=cameras),
        "identities_over": lambda: ig.identities(people[train], p=2, k=2).over(train),
        "scenes": lambda: ig.scenes(videos, **scene),
        "scenes_categories": lambda: ig.scenes(videos, categories=videos % 2, **scene),
        "scenes_windows": lambda: ig.scenes(videos, consecutive=True, frame_numbers=frames, max_frame_gap=4, **scene),
        "bucketed": lambda: ig.bucketed(lengths, batch_size=6),
        "bucketed_tokens": lambda: ig.bucketed(lengths, max_tokens=1500),
        "bucketed_in_order": lambda: ig.bucketed(lengths / 8, max_tokens=200, batch_size=9, shuffle=False),
        "schedule_batches": lambda: ig.schedule([ig.sequential(size).batch(5), ig.shuffled(size).batch(5)]),
        "schedule_structured": lambda: ig.schedule([ig.bucketed(lengths, batch_size=8), ig.shuffled(size).batch(8)]),
    }
