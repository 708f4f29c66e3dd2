"""Batch rules and their options."""

from hypothesis import strategies as st

import idxgen as ig

from .columns import column, label_columns, noise


def plans(size):
    lengths, keys = noise(size, 4) % 500 + 1, noise(size, 8) % 7 % 4
    durations = noise(size, 9) % 10**6 / 10**5
    tempered, shuffled = ig.tempered(keys, power=0.3), ig.shuffled(size)
    sizes = {0: 2, 1: 3, 2: 5, 3: 8}
    halves = [ig.shuffled(size // 2), ig.shuffled(size - size // 2)]
    changing = ig.mix(halves, [1, 0], num_samples=size, changes={size - 2: [1, 1], 2 * size + size // 2: [1, 3]})
    return {
        "packed": lambda: ig.packed(lengths, capacity=1500),
        "packed_ranks": lambda: ig.packed(noise(size, 9) % 10**6, capacity=3 * 10**6, max_items=8, ranks=4),
        "packed_in_order": lambda: ig.packed(lengths, capacity=1500, ranks=2, shuffle=False),
        "packed_source": lambda: ig.packed(lengths, capacity=1500, source=tempered, ranks=3),
        "packed_cut": lambda: ig.packed(lengths, capacity=1500, source=ig.uniform(size), num_batches=size // 8),
        "packed_changes": lambda: ig.packed(lengths, capacity=1500, source=changing, num_batches=size // 5),
        "grouped": lambda: ig.grouped(keys, batch_size=sizes),
        "grouped_full": lambda: ig.grouped(keys, batch_size=4, drop_last=True),
        "grouped_in_order": lambda: ig.grouped(keys, batch_size=4, shuffle=False),
        "grouped_source": lambda: ig.grouped(keys, batch_size=sizes, source=ig.uniform(size)),
        "grouped_source_full": lambda: ig.grouped(keys, batch_size=4, source=shuffled, drop_last=True),
        "grouped_cut": lambda: ig.grouped(keys, batch_size=sizes, source=tempered, num_batches=size // 8),
        "bucketed_ranks": lambda: ig.bucketed(lengths, max_tokens=3000, ranks=4, multiple_of=4),
        "bucketed_full": lambda: ig.bucketed(durations, batch_size=7, drop_last=True, ranks=2),
        "bucketed_source": lambda: ig.bucketed(durations, max_tokens=40, source=tempered, ranks=2, multiple_of=2),
        "bucketed_going_on": lambda: ig.bucketed(lengths, batch_size=7, source=shuffled, num_batches=size // 5),
        "bucketed_stages_mixed": lambda: ig.mix(
            [ig.schedule([ig.bucketed(lengths, batch_size=7, ranks=ranks) for ranks in (2, 4)])],
            num_samples=size // 8 * 4,
            ranks=4,
            check=False,
        ),
        "bucketed_source_in_order": lambda: ig.bucketed(
            lengths, max_tokens=1500, source=ig.sequential(size), shuffle=False
        ),
    }


@st.composite
def ruled_plans(draw, sources):
    """Batch rules of awkward shapes. `sources` is a strategy for flat plans."""
    small, coin = st.integers(1, 9), st.booleans()
    source = draw(st.none() | sources)
    values = draw(label_columns if source is None else column(source.dataset_size, st.integers(0, 5)))
    options = {"shuffle": draw(coin), "source": source, "check": False}
    size = draw(st.integers(1, min(9, len(values if source is None else source))))
    budget = draw(small) + 4
    window = None if source is None else draw(st.none() | small)
    return [
        lambda: ig.bucketed(values, batch_size=size, drop_last=draw(coin), ranks=draw(small), window=window, **options),
        lambda: ig.bucketed(
            values,
            batch_size=draw(st.none() | small),
            max_tokens=budget,
            multiple_of=draw(small),
            ranks=draw(small),
            **options,
        ),
        lambda: ig.packed(values, capacity=budget, max_items=draw(st.none() | small), ranks=draw(small), **options),
        lambda: ig.grouped(values, batch_size=size, drop_last=draw(coin), **options),
        lambda: ig.grouped(values, batch_size=draw(small), pad_last=True, **options),
        lambda: ig.packed(
            values,
            capacity=budget,
            max_items=draw(st.none() | small),
            even=True,
            ranks=draw(small),
            window=window,
            **options,
        ),
    ][draw(st.integers(0, 5))]()
