"""Batch rules and their options."""

from hypothesis import strategies as st

import idxgen as ig

from .columns import label_columns


def plans(size):
    return {}


@st.composite
def ruled_plans(draw, sources):
    """Batch rules of awkward shapes. `sources` is a strategy for flat plans."""
    small = st.integers(1, 9)
    limits = {"batch_size": draw(st.none() | small), "max_tokens": draw(small) + 4}
    return ig.bucketed(draw(label_columns), shuffle=draw(st.booleans()), **limits)
