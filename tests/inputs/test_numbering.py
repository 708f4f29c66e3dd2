import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig
from idxgen.inputs.numbering import NumberedGroups, number_values


@given(st.lists(st.integers(-5, 200) | st.integers(0, 2**50), min_size=1))
def test_numbers_are_those_of_unique(values):
    labels, sizes, numbers = number_values(np.array(values))
    distinct, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
    assert [labels.tolist(), numbers.tolist(), sizes.tolist()] == [distinct.tolist(), inverse.tolist(), counts.tolist()]


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16, ">i4", np.float32])
def test_a_narrow_column_does_not_overflow(dtype):
    values = np.array([127, 0 if dtype is np.uint8 else -128, 5, 127]).astype(dtype)
    labels, _, numbers = number_values(values)
    assert labels[numbers].tolist() == values.tolist()


@pytest.mark.parametrize("rows", [5, 300_000])
@pytest.mark.parametrize("classes", [2, 90, 30_000])
@pytest.mark.parametrize("lowest", [-1, 0, 3])
def test_the_hash_in_pieces_is_that_of_the_groups(rows, classes, lowest):
    numbers = (np.random.default_rng(0).random(rows) ** 3 * classes + lowest).round().astype(np.int16)
    assert NumberedGroups(numbers).digest == ig.Groups(numbers, ignore=-1).digest
