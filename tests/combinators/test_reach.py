"""A composition that would miss part of its data, or switch at the wrong time, is refused."""

import numpy as np
import pytest
from catalogue import stream
from hypothesis import given, settings
from hypothesis import strategies as st

import idxgen as ig

LABELS = np.arange(90) % 9 // 4


def reached(plan, epochs):
    return set(stream(plan, epochs).tolist())


@st.composite
def unshuffled_plans(draw, depth=2):
    size, kind = draw(st.integers(1, 12)), draw(st.integers(0, 4 if depth else 2))
    if kind == 0:
        return ig.sequential(size)
    if kind == 1:
        return ig.cycle(size, num_samples=draw(st.integers(1, 30)), shuffle=False)
    if kind == 2:
        return ig.balanced(LABELS[:size], per_class=draw(st.integers(1, 20)), shuffle=False)
    inner = draw(unshuffled_plans(depth - 1))
    return inner.repeat(2) if kind == 3 else inner.over(np.arange(inner.dataset_size)[::-1], dataset_size=12)


@settings(max_examples=4 * settings.default.max_examples)
@given(unshuffled_plans(), st.integers(1, 5))
def test_repeat_augment_is_refused_exactly_if_it_loses_rows(flat, k):
    unchecked = flat.repeat_augment(k, check=False)
    if reached(unchecked, 13) == reached(flat, 13):
        assert flat.repeat_augment(k).fingerprint == unchecked.fingerprint
    else:
        with pytest.raises(ValueError, match=rf"Use \.repeat\({k}\).*check=False"):
            flat.repeat_augment(k)
        assert reached(flat.repeat(k), 13) == reached(flat, 13)


def with_web(source, *arguments, **options):
    return ig.mix([source, ig.shuffled(600)], *arguments, **options)


CUT = {
    "sequential": lambda order: order(600),
    "items": lambda order: order(np.arange(600)[::-1]),
    "mix": lambda order: with_web(order(600)),
    "mix that drifts too slowly": lambda order: with_web(order(601), [599, 600], num_samples=1203),
    "mix in which it takes two epochs": lambda order: with_web(order(1200), [1, 1], num_samples=1200),
    "mix in a mix": lambda order: with_web(with_web(order(600))),
    "later source": lambda order: with_web(order(600), [0, 1], changes={1200: [1, 0]}),
    "schedule": lambda order: ig.schedule([ig.uniform(600, num_samples=1200), order(600).repeat(2)]),
}


@pytest.mark.parametrize("build", CUT.values(), ids=CUT)
def test_repeat_augment_finds_an_unshuffled_source_at_any_depth(build):
    with pytest.raises(ValueError, match=r"never reach some rows of the unshuffled <sequential.*\.repeat\(3\)"):
        build(ig.sequential).repeat_augment(3)
    assert len(build(ig.shuffled).repeat_augment(3)) == len(build(ig.sequential).repeat_augment(3, check=False))


@pytest.mark.parametrize(
    "flat",
    [
        with_web(ig.sequential(50), [1, 1], num_samples=1200),
        with_web(ig.sequential(600), [1, 1], num_samples=700),
        with_web(ig.sequential(600), [0, 1]),
        ig.schedule([ig.sequential(600), ig.shuffled(600)]),
        ig.balanced(LABELS),
    ],
    ids=repr,
)
def test_repeat_augment_passes_a_plan_that_reaches_its_rows(flat):
    assert reached(flat.repeat_augment(3), 80) == reached(flat, 80)


def test_huge_plans_are_judged_by_their_sizes():
    for flat in (ig.sequential(10**12), ig.sequential(10**12).repeat(3)):
        with pytest.raises(ValueError, match="never reach"):
            flat.repeat_augment(3)
    assert len(ig.cycle(10**9, num_samples=10**12, shuffle=False).repeat_augment(3)) == 10**12


def test_a_schedule_of_mixes_is_sent_to_changes():
    sources = [ig.sequential(100_000), ig.shuffled(50_000)]
    weights = [[9 - stage, 1 + stage] for stage in range(5)]
    stages = [ig.mix(sources, shares, num_samples=20_000) for shares in weights]
    with pytest.raises(ValueError, match=r"start the unshuffled <sequential: 100000.*changes=.*check=False"):
        ig.schedule(stages)
    assert (np.unique(stream(ig.schedule(stages, check=False), 5)) < 100_000).sum() == 18_000
    changes = {20_000 * stage: shares for stage, shares in enumerate(weights)}
    advised = ig.mix(sources, weights[0], num_samples=20_000, changes=changes)
    assert (np.unique(stream(advised, 5)) < 100_000).sum() == 70_000


RESTARTED = {
    "batched": lambda source, k: with_web(source, [k, 1], num_samples=60).batch(4),
    "over": lambda source, k: with_web(source, [k, 1], num_samples=60).over(np.arange(1200)[::-1]),
    "repeat": lambda source, k: with_web(source, [k, 1], num_samples=60).repeat(2),
    "nested": lambda source, k: with_web(with_web(source), [k, 1], num_samples=60),
    "stack": lambda source, k: ig.stack([source, ig.shuffled(9)], [k, 4 - k], num_batches=10),
    "batch sizes": lambda source, k: ig.mix([source.batch(k), ig.shuffled(9).batch(3)], num_samples=10),
}


@pytest.mark.parametrize("stage", RESTARTED.values(), ids=RESTARTED)
def test_a_schedule_finds_a_restarted_source_at_any_depth(stage):
    with pytest.raises(ValueError, match="again before it has ended"):
        ig.schedule([stage(ig.sequential(600), k) for k in (1, 2)])
    assert ig.schedule([stage(ig.shuffled(600), k) for k in (1, 2)]).switches


@pytest.mark.parametrize(
    "stages",
    [
        [with_web(ig.sequential(20), [k, 1], num_samples=60) for k in (1, 2)],
        [with_web(ig.sequential(60), [k, 1], num_samples=60) for k in (1, 1, 2)],
        [with_web(ig.sequential(600), num_samples=60)] * 3,
        [with_web(ig.sequential(600), num_samples=60), with_web(ig.shuffled(600), num_samples=60)],
        [ig.cycle(rows, num_samples=10, shuffle=False) for rows in (range(50), range(50, 100))],
    ],
    ids=["short source", "finished in two epochs", "no switch", "begun once", "other rows"],
)
def test_a_schedule_that_replays_no_unfinished_source_passes(stages):
    assert ig.schedule(stages).fingerprint == ig.schedule(stages, check=False).fingerprint


def halves():
    """Rows 0 to 29 in epoch 0, and 30 to 59 from then on."""
    return [ig.shuffled(30).over(rows, dataset_size=60) for rows in (range(30), range(30, 60))]


def switches_on_time(plan):
    first, second = (plan.indices(seed=0, epoch=epoch) for epoch in range(2))
    return first[first < 60].max() < 30 <= second.min()


TIMED = {
    "alone": lambda plan: plan,
    "repeat": lambda plan: plan.repeat(2),
    "in a mix of its own": lambda plan: ig.mix([plan, ig.shuffled(30)]),
}


@pytest.mark.parametrize("wrap", TIMED.values(), ids=TIMED)
def test_a_schedule_in_a_mix_must_keep_its_epochs(wrap):
    source = wrap(ig.schedule(halves()))
    with pytest.raises(ValueError, match=rf"wrong time.*take {len(source)}, or mix each stage.*check=False"):
        with_web(source, [1, 1], num_samples=200)
    assert not switches_on_time(with_web(source, [1, 1], num_samples=200, check=False))
    assert switches_on_time(with_web(source, [1, 1], num_samples=2 * len(source)))
    assert switches_on_time(ig.schedule([with_web(wrap(half), [1, 1], num_samples=200) for half in halves()]))


def test_a_schedule_in_a_stack_must_keep_its_epochs():
    sources = [ig.schedule(halves()), ig.shuffled(600)]
    with pytest.raises(ValueError, match=r"wrong time. Pass num_batches=15, or stack each stage"):
        ig.stack(sources, [2, 3])
    assert switches_on_time(ig.stack(sources, [2, 3], num_batches=15))
    assert switches_on_time(ig.schedule([ig.stack([half, sources[1]], [2, 3]) for half in halves()]))


def test_changes_and_batches_cannot_mistime_a_schedule_either():
    source = ig.schedule(halves())
    with pytest.raises(ValueError, match="wrong time"):
        with_web(source, changes={10: [1, 1]})
    with pytest.raises(ValueError, match="wrong time"):
        ig.mix([source.batch(3), ig.shuffled(600).batch(3)], num_samples=20)


def test_a_schedule_passes_if_the_mix_only_rounds_its_length_or_it_never_switches():
    assert len(with_web(ig.schedule(halves()), [7, 3])) == 42
    assert len(with_web(ig.schedule(halves()), [0, 1])) == 600
    assert len(with_web(ig.schedule([ig.shuffled(30)] * 2), num_samples=7)) == 7
