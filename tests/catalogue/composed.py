"""Random compositions of plans, for hypothesis. Some of them miss rows on purpose, so they pass `check=False`."""

from hypothesis import strategies as st

import idxgen as ig
from idxgen.combinators.parts import all_parts

from .batch_rules import ruled_plans
from .columns import column, noise
from .combinators import own_order
from .generated import single_batch_plans, single_flat_plans

COUNT = st.integers(1, 90)
SMALL_COUNT = st.integers(1, 9)
ROWS = 50


def _onto_rows(draw, plan):
    return plan.over(draw(column(plan.dataset_size, st.integers(0, ROWS - 1))), dataset_size=ROWS)


def _placed(draw, sources):
    """The sources, and whether their datasets are concatenated."""
    if draw(st.integers(0, 3)):
        return sources, True
    return [_onto_rows(draw, source) for source in sources], False


def _mixed(draw, sources, ranks=1):
    sources, concatenated = _placed(draw, sources)
    amounts = st.tuples(*(st.sampled_from([0, 1]) | st.floats(0.01, 9) for _ in sources)).filter(any)
    positions = st.integers(0, 300).map(lambda position: position * ranks)
    return ig.mix(
        sources,
        draw(st.none() | amounts),
        num_samples=draw(COUNT) * ranks,
        changes=draw(st.none() | st.dictionaries(positions, amounts, max_size=3)),
        ranks=ranks,
        concatenated=concatenated,
        check=False,
    )


def _stacked(draw, sources):
    """A schedule must keep the stack's epochs, so it is stacked alone."""
    if timed := [source for source in sources if source.switches]:
        return ig.stack(timed[:1], [draw(SMALL_COUNT)])
    sources, concatenated = _placed(draw, sources)
    counts = draw(column(len(sources), st.integers(0, 5)).filter(any))
    return ig.stack(sources, counts, num_batches=draw(st.just("all") | COUNT), concatenated=concatenated)


def _several(plans):
    return st.lists(plans, min_size=1, max_size=4)


@st.composite
def flat_plans(draw, depth=2):
    """Any flat plan with a known dataset size."""
    kind = draw(st.integers(0, 13)) if depth else 6
    if kind >= 6:
        return draw(single_flat_plans())
    if kind == 5:
        return own_order(draw(COUNT), draw(COUNT))
    if kind == 4:
        return _mixed(draw, draw(_several(flat_plans(depth - 1))))
    inner = draw(flat_plans(depth - 1))
    if kind == 3:
        return inner.repeat(draw(st.integers(1, 3)))
    if kind == 2:
        return ig.schedule([inner, ig.uniform(inner.dataset_size, num_samples=len(inner))], check=False)
    if kind == 1:
        return _onto_rows(draw, inner)
    return inner.repeat_augment(draw(COUNT), check=False)


@st.composite
def _cut_plans(draw, depth):
    return draw(flat_plans(depth)).batch(draw(SMALL_COUNT), parts=draw(st.none() | SMALL_COUNT))


@st.composite
def _own_batch_plans(draw):
    if draw(st.booleans()):
        return own_order(draw(COUNT), draw(COUNT), batched=True)
    lists = draw(st.lists(st.lists(st.integers(0, ROWS - 1), min_size=1, max_size=6), min_size=1, max_size=12))
    return ig.batches(lists, shuffle=draw(st.booleans()), dataset_size=ROWS)


def _batch_sources(depth):
    return batch_plans(depth).filter(lambda plan: len(plan) and plan.dataset_size is not None)


@st.composite
def _combined_batch_plans(draw, depth):
    kind = draw(st.integers(0, 3))
    if kind == 0:
        return _stacked(draw, draw(_several(flat_plans(depth - 1))))
    if kind == 1:
        return _mixed(draw, draw(_several(_batch_sources(depth - 1))))
    inner = draw(_batch_sources(depth - 1))
    if kind == 2:
        return _onto_rows(draw, inner)
    return ig.schedule([inner, own_order(inner.dataset_size, len(inner), batched=True)], check=False)


def batch_plans(depth=2):
    """Any batch plan whose batches and resumes are the same on any number of ranks."""
    single = _cut_plans(depth) | single_batch_plans() | ruled_plans(flat_plans(1)) | _own_batch_plans()
    return single | _combined_batch_plans(depth) if depth else single


@st.composite
def _plans_for_ranks(draw):
    if draw(st.booleans()):
        return draw(flat_plans()).batch(draw(SMALL_COUNT), interleaved=True)
    return _mixed(draw, draw(_several(_batch_sources(1))), ranks=draw(st.integers(2, 4)))


@st.composite
def split_plans(draw):
    plan = draw(batch_plans().filter(lambda plan: "stack" not in {part.description.name for part in all_parts(plan)}))
    costs = noise(plan.index_bound, draw(COUNT)) % draw(st.sampled_from([3, 1000]))
    return plan.split(cost=costs if len(costs) and draw(st.booleans()) else None, pad=draw(st.booleans()))


def any_plans():
    return flat_plans() | batch_plans() | _combined_batch_plans(2) | _plans_for_ranks() | split_plans()
