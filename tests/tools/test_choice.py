from itertools import permutations, product

import pytest
from chance import assert_follows

import idxgen as ig


@pytest.mark.parametrize(
    "size, replace, outcomes",
    [
        (2, False, permutations(range(3), 2)),
        (5, False, permutations(range(3))),
        (3, True, permutations(range(3))),
        (4, True, product(range(3), repeat=4)),
        (0, True, [()]),
    ],
)
def test_capped_choice(size, replace, outcomes):
    chosen = [tuple(ig.capped_choice(3, size, replace=replace, seed=seed)) for seed in range(3000)]
    assert_follows(chosen, dict.fromkeys(outcomes, 1))


def test_capped_choice_from_collections():
    assert sorted(ig.capped_choice(["b", "a"], 5, replace=False, seed=0)) == ["a", "b"]
    assert set(ig.capped_choice([7, 9], 50, replace=True, seed=0)) == {7, 9}
    assert len(set(ig.capped_choice(10**15, 5, replace=False, seed=0))) == 5
    assert len(ig.capped_choice([], 5, replace=False, seed=0)) == 0
