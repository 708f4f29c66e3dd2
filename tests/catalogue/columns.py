"""Columns to build plans from."""

import numpy as np
from hypothesis import strategies as st

seeds = st.integers(0, 2**64 - 1)
epochs = st.integers(0, 5) | st.integers(0, 2**32 - 1)
label_columns = st.lists(st.integers(0, 5), min_size=1, max_size=40)


def column(size, values):
    return st.lists(values, min_size=size, max_size=size)


def noise(size, salt):
    rows = np.arange(size, dtype=np.int64) + salt
    return (rows * 48271 % 2147483647) ** 2 % 2147483647 // 7
