"""Random compositions of plans, for hypothesis."""

from hypothesis import strategies as st

import idxgen as ig

from .batch_rules import ruled_plans
from .columns import column
from .generated import single_batch_plans, single_flat_plans


@st.composite
def flat_plans(draw, depth=2):
    """Any flat plan with a known dataset size."""
    count = st.integers(1, 90)
    kind = draw(st.integers(0, 13)) if depth else 4
    if kind >= 4:
        return draw(single_flat_plans())
    inner = draw(flat_plans(depth - 1))
    if kind == 0:
        return inner.repeat_augment(draw(count))
    if kind == 1:
        return inner.over(draw(column(inner.dataset_size, st.integers(0, 49))), dataset_size=50)
    if kind == 2:
        return ig.schedule([inner, ig.uniform(inner.dataset_size, num_samples=len(inner))])
    sources = [inner, *draw(st.lists(flat_plans(depth - 1), max_size=3))]
    return ig.mix(sources, draw(st.none() | column(len(sources), st.floats(0.01, 9))), num_samples=draw(count))


def batch_plans():
    cut = st.builds(lambda flat, size: flat.batch(size), flat_plans(), st.integers(1, 9))
    return cut | single_batch_plans() | ruled_plans(flat_plans(1))
