import numpy as np
from catalogue import seeds
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig


@given(st.integers(1, 30), st.integers(0, 70), st.booleans(), seeds)
def test_cycle_goes_on_where_it_stopped(size, length, shuffle, seed):
    plan = ig.cycle(size, num_samples=length, shuffle=shuffle)
    stream = np.concatenate([plan.indices(seed=seed, epoch=epoch) for epoch in range(4)])
    laps = stream[: len(stream) // size * size].reshape(-1, size)
    assert ((np.sort(laps) if shuffle else laps) == np.arange(size)).all()
