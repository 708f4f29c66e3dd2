import random

import numpy as np
import pytest
import slow
from catalogue import epochs, label_columns, seeds
from chance import assert_same_law
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig


def of_sizes(*sizes):
    return np.repeat(range(len(sizes)), sizes)


@given(label_columns, st.integers(0, 20))
def test_balanced_in_order(labels, rounds):
    assert ig.balanced(labels, per_class=rounds, shuffle=False).indices(epoch=3).tolist() == slow.balanced(
        labels, rounds
    )


@pytest.mark.parametrize("sizes, rounds", [((1, 2, 3), 1), ((3, 2), 2), ((3,), 5), ((1, 2), 3)])
@pytest.mark.parametrize("epoch", [0, 3])
def test_balanced_by_distribution(sizes, rounds, epoch):
    plan, rng = ig.balanced(of_sizes(*sizes), per_class=rounds), random.Random(0)
    ours = [tuple(plan.indices(seed=seed, epoch=epoch)) for seed in range(4000)]
    assert_same_law(ours, [tuple(slow.balanced(of_sizes(*sizes), rounds, rng)) for _ in ours])


@pytest.mark.parametrize("per_class, rounds", [("min", 1), ("median", 9), ("mean", 5), ("max", 9), (np.int8(3), 3)])
def test_per_class(per_class, rounds):
    assert len(ig.balanced(of_sizes(1, 9), per_class=per_class)) == 2 * rounds


@given(label_columns, st.integers(1, 12), st.sampled_from(["balanced", "capped", "tempered"]), seeds, epochs)
def test_coverage_over_any_run_of_epochs(labels, count, kind, seed, first):
    plan = {
        "balanced": lambda: ig.balanced(labels, per_class=count),
        "capped": lambda: ig.capped(labels, per_class=count, rotate=True),
        "tempered": lambda: ig.tempered(labels, num_samples=count + 25),
    }[kind]()
    uses = np.zeros(len(labels), int)
    for epoch in range(first, min(first + 8, 2**32)):
        uses += np.bincount(plan.indices(seed=seed, epoch=epoch), minlength=len(labels))
        assert all(np.ptp(uses[rows]) <= 1 for rows in slow.by_class(labels).values())


def test_undersampling_reaches_all_the_data():
    plan = ig.balanced(of_sizes(8, 2), per_class=2)
    uses = np.bincount(np.concatenate([plan.indices(seed=0, epoch=epoch) for epoch in range(4)]))
    assert uses.tolist() == [1] * 8 + [4, 4]


@given(label_columns, st.integers(-1, 40), seeds)
def test_capped(labels, target, seed):
    target = min(target, len(labels))
    expected = slow.capped(labels, target if target > 0 else len(labels))
    assert ig.capped(labels, target_size=target, shuffle=False).indices().tolist() == expected
    first, second = (ig.capped(labels, target_size=target).indices(seed=seed, epoch=epoch) for epoch in (0, 5))
    assert sorted(first) == sorted(second) == sorted(set(first))
    assert sorted(labels[row] for row in first) == [labels[row] for row in expected]


def test_capped_by_distribution():
    plan, rng = ig.capped(of_sizes(1, 4), target_size=3), random.Random(0)
    ours = [tuple(plan.indices(seed=seed, epoch=1)) for seed in range(4000)]
    assert_same_law(ours, [tuple(slow.capped(of_sizes(1, 4), 3, rng)) for _ in ours])


@given(
    st.lists(st.integers(1, 50), min_size=1, max_size=8), st.sampled_from([0, 0.3, 0.5, 1, 2, -1]), st.integers(1, 300)
)
def test_tempered_counts(sizes, power, total):
    labels, expected = of_sizes(*sizes), slow.tempered_counts(sizes, power, total)
    if 0 in expected:
        with pytest.raises(ValueError, match=f"class {expected.index(0)} gets none"):
            ig.tempered(labels, power=power, num_samples=total)
    else:
        indices = ig.tempered(labels, power=power, num_samples=total).indices(seed=0, epoch=0)
        assert np.bincount(labels[indices]).tolist() == expected


@pytest.mark.parametrize(
    "sizes, power, total, counts",
    [((900, 100), 0.5, 1000, [750, 250]), ((18, 2), 0.5, 6, [5, 1]), ((2, 18), 0.5, 6, [2, 4]), ((1, 3), 1, 2, [1, 1])],
)
def test_tempered_examples_and_ties(sizes, power, total, counts):
    indices = ig.tempered(of_sizes(*sizes), power=power, num_samples=total).indices(seed=0, epoch=0)
    assert np.bincount(of_sizes(*sizes)[indices]).tolist() == counts


def test_tempered_order_is_uniform():
    plan, rng = ig.tempered(of_sizes(3, 1), power=0, num_samples=4), random.Random(0)
    ours = [tuple(plan.indices(seed=seed, epoch=2)) for seed in range(4000)]
    assert_same_law(ours, [tuple(rng.sample([*rng.sample(range(3), 2), 3, 3], 4)) for _ in ours])


def test_places_lt(real_data):
    labels = real_data("places_lt_train")["label"]
    plan = ig.balanced(ig.Groups(labels))
    shares = [plan.indices(seed=0, epoch=0, rank=rank, world_size=8, tail="exact") for rank in range(8)]
    assert set(np.bincount(labels[np.concatenate(shares)])) == {62_500 // 365}
    assert len(set(np.concatenate([plan.indices(seed=0, epoch=epoch) for epoch in range(30)]))) == 62_500
