"""Single plans of awkward shapes, for hypothesis."""

from hypothesis import strategies as st

import idxgen as ig

from .columns import column, label_columns


@st.composite
def single_flat_plans(draw):
    """Each has a known dataset size."""
    labels, count = draw(label_columns), st.integers(1, 90)
    size, coin = len(labels), st.booleans()
    weights = [*draw(column(size, st.floats(0, 1e300))), 1]
    return [
        lambda: ig.sequential(size),
        lambda: ig.shuffled(size),
        lambda: ig.cycle(size, num_samples=draw(count), shuffle=draw(coin)),
        lambda: ig.uniform(size, num_samples=draw(count)),
        lambda: ig.weighted(weights, replacement=draw(coin)),
        lambda: ig.balanced(labels, per_class=draw(count), shuffle=draw(coin)),
        lambda: ig.capped(labels, per_class=draw(count), shuffle=draw(coin), rotate=draw(coin)),
        lambda: ig.tempered(labels, power=draw(st.floats(0, 1)), num_samples=size + 40),
        lambda: ig.repeat_factor([[label] * (label % 3) for label in [*labels, 0]], threshold=draw(st.floats(0, 1))),
        lambda: ig.block_shuffled(size, block_size=draw(st.integers(1, 50)), window=draw(st.integers(1, 5))),
        lambda: ig.block_shuffled(sum(labels) + 1, block_size=[*labels, 1], window=draw(st.integers(1, 5))),
        lambda: ig.balanced(ig.Groups([*labels, 6], ignore=labels[0]), per_class=draw(count), shuffle=draw(coin)),
        lambda: ig.proportioned([*labels, 6], {**dict.fromkeys(labels, 1), 6: draw(st.integers(0, 1))}, num_samples=40),
        lambda: ig.cycle(size + 1, num_samples=draw(count), shuffle=draw(coin)).without([draw(st.integers(0, size))]),
    ][draw(st.integers(0, 13))]()


@st.composite
def single_batch_plans(draw):
    labels, small, coin = draw(label_columns), st.integers(1, 9), st.booleans()
    classes, others = len(set(labels)), column(len(labels), st.integers(0, 3))
    windows = {"consecutive": True, "max_frame_gap": draw(small)} if draw(coin) else {}
    return [
        lambda: ig.round_robin(labels, batch_size=classes * draw(small), shuffle=draw(coin), drop_last=draw(coin)),
        lambda: ig.identities(
            labels, p=draw(st.integers(1, classes)), k=draw(small), cameras=draw(st.none() | others), passes=draw(small)
        ),
        lambda: ig.scenes(
            labels,
            batch_size=draw(st.integers(1, 50)),
            num_batches=draw(small),
            frames_per_sequence=draw(st.lists(small, min_size=1, max_size=3)),
            categories=draw(st.sampled_from([None, labels, [label % 2 for label in labels]])),
            frame_numbers=draw(st.permutations(range(len(labels)))),
            refill=draw(coin),
            short="keep",
            **windows,
        ),
        lambda: ig.identities(labels, p=min(classes, 2), k=1, passes=draw(small), cover="items"),
        lambda: ig.scenes(
            ig.Groups([*labels, 6, 6, 6], ignore=labels[0]),
            batch_size=draw(st.integers(1, 50)),
            num_batches=draw(small),
            frames_per_sequence=draw(st.integers(1, 3)),
            consecutive=draw(coin),
            short="skip",
        ),
        lambda: ig.stratified(labels, batch_size=min(draw(small), len(labels)), drop_last=draw(coin)),
        lambda: ig.distinct(
            {"label": labels, "other": draw(column(len(labels), st.integers(0, 30)))},
            batch_size=draw(small),
            check=False,
        ),
        lambda: ig.distinct(
            [*zip(labels, draw(others), strict=True), *[()] * 9], batch_size=draw(small), drop_last=True, check=False
        ),
        lambda: ig.packed(
            {"a": labels, "b": draw(others)}, capacity={"a": 9, "b": 4}, even=draw(coin), shuffle=draw(coin)
        ),
    ][draw(st.integers(0, 8))]()
