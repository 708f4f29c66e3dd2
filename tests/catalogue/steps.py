"""Plans that promise something of a whole step."""

import numpy as np

import idxgen as ig

from .columns import noise


def plans(size):
    lengths = noise(size, 4) % 500 + 1
    people = noise(size, 6) % (size // 6)
    videos = np.sqrt(np.arange(size)).astype(int)
    clips = {"batch_size": 12, "num_batches": size // 5, "frames_per_sequence": [2, 3]}
    long_lengths = noise(size, 9) % 10**6
    budgets = {"tokens": lengths, "images": noise(size, 2) % 4}
    capacities = {"tokens": 1500, "images": 8}
    keys = noise(size, 8) % 7 % 4
    marked = ig.Groups(noise(size, 1) % 31 % 6 - 1, ignore=-1)
    pairs = {"anchor": noise(size, 3) % size, "positive": noise(size, 7) % (size // 2)}
    crowded = [[row % 11, 11 + row % 13] if row % 3 else [] for row in range(size)]
    tempered = ig.tempered(keys, power=0.3)
    return {
        "packed_even": lambda: ig.packed(lengths, capacity=1500, even=True, ranks=4),
        "packed_even_rounded": lambda: ig.packed(long_lengths, capacity=3 * 10**6, max_items=9, even=True),
        "packed_even_source": lambda: ig.packed(lengths, capacity=1500, source=tempered, even=True, ranks=2),
        "packed_budgets": lambda: ig.packed(budgets, capacity=capacities, ranks=2),
        "packed_budgets_even": lambda: ig.packed(budgets, capacity=capacities, max_items=6, even=True, shuffle=False),
        "packed_window": lambda: ig.packed(lengths, capacity=1500, source=ig.sequential(size), window=size // 5),
        "bucketed_window": lambda: ig.bucketed(lengths, batch_size=5, source=tempered, window=size // 5),
        "grouped_padded": lambda: ig.grouped(keys, batch_size={0: 2, 1: 3, 2: 5, 3: 16}, pad_last=True),
        "grouped_padded_source": lambda: ig.grouped(keys, batch_size=4, source=tempered, pad_last=True),
        "stratified": lambda: ig.stratified(marked, batch_size=8),
        "stratified_full": lambda: ig.stratified(people, batch_size=7, drop_last=True),
        "distinct": lambda: ig.distinct(pairs, batch_size=8),
        "distinct_full": lambda: ig.distinct(crowded, batch_size=9, drop_last=True),
        "identities_skipping": lambda: ig.identities(people, p=2, k=5, cameras=noise(size, 5) % 2, short="skip"),
        "split": lambda: ig.shuffled(size).batch(13).split(),
        "split_by_cost": lambda: ig.shuffled(size).batch(13).split(cost=lengths / 7),
        "split_padded": lambda: ig.bucketed(lengths, max_tokens=2500).split(cost=lengths, pad=True),
        "split_identities": lambda: ig.identities(people, p=5, k=2, passes=3).split(cost=lengths),
        "split_clips": lambda: ig.scenes(videos, **clips).split(pad=True),
    }
