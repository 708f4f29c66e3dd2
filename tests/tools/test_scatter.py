import numpy as np
import slow
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig

TAILS = ("pad", "exact", "drop")


@given(st.lists(st.text(max_size=2), max_size=9), st.integers(1, 5), st.sampled_from(TAILS))
def test_scatter_deals_any_array(values, world_size, tail):
    values = np.array(values, object)
    shares = [ig.scatter(values, rank=rank, world_size=world_size, tail=tail).tolist() for rank in range(world_size)]
    assert shares == slow.deal_units(values.tolist(), world_size, tail)
