import numpy as np
from catalogue import seeds
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig


@given(st.integers(1, 50), st.integers(1, 7), seeds)
def test_repeat_augment(size, k, seed):
    plain = ig.shuffled(size).indices(seed=seed, epoch=1)
    assert np.array_equal(ig.shuffled(size).repeat_augment(k).indices(seed=seed, epoch=1), plain.repeat(k)[:size])
