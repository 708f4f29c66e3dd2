"""A mixture whose weights change."""

import math
import tracemalloc

import numpy as np
import pytest
import slow_combinators as slow
from catalogue import flat_plans, seeds, stream, unit_stream
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig
from idxgen.core.plan import past_of

WEIGHTS = st.lists(st.integers(0, 9), min_size=3, max_size=3).filter(any)
CHANGES = st.dictionaries(st.integers(0, 500), WEIGHTS, min_size=1, max_size=5)
LENGTHS = st.integers(40, 200)
THREE = [ig.shuffled(30), ig.sequential(7), ig.uniform(11)]


@given(st.lists(flat_plans(1), min_size=3, max_size=3), WEIGHTS, CHANGES, LENGTHS, seeds)
def test_every_source_goes_on_from_its_actual_count(sources, weights, changes, length, seed):
    units = unit_stream(ig.mix(sources, weights, num_samples=length, changes=changes, check=False), 4, seed)
    assert units == slow.mix(sources, [slow.source_of(unit, sources) for unit in units], seed)


@given(WEIGHTS, CHANGES, LENGTHS, seeds)
def test_a_change_leaves_all_before_it_alone(weights, changes, length, seed):
    whole = unit_stream(ig.mix(THREE, weights, num_samples=length, changes=changes), 4, seed)
    for position in changes:
        earlier = {at: changes[at] for at in changes if at < position}
        without = ig.mix(THREE, weights, num_samples=length, changes=earlier)
        assert unit_stream(without, 4, seed)[:position] == whole[:position]


@given(st.lists(st.integers(0, 999), min_size=2, max_size=20).filter(any), st.integers(0, 300), LENGTHS, seeds)
def test_every_run_after_a_change_ends_close_to_the_new_shares(weights, change, length, seed):
    count = len(weights)
    plan = ig.mix([ig.sequential(1)] * count, num_samples=length, changes={change: weights})
    sources = stream(plan, 9, seed)
    end = change
    while end < len(sources):
        end = min(end + 64, (end // length + 1) * length)
        errors = np.bincount(sources[change:end], minlength=count) - (end - change) * np.array(weights) / sum(weights)
        assert np.abs(errors).max() <= math.ceil(math.log2(count))


def test_new_weights_replay_nothing():
    sources = [ig.shuffled(38_100), ig.shuffled(42_100)]
    plan = ig.mix(sources, [0.6, 0.4], num_samples=80_000, changes={30_000: [0.4, 0.6]})
    indices = plan.indices(seed=0, epoch=0)
    assert len(np.unique(indices)) == 80_000
    assert abs((indices[:30_000] < 38_100).sum() - 18_000) <= 8 and (indices[30_000:] < 38_100).sum() == 20_000


def test_the_length_comes_from_the_first_weights():
    assert len(ig.mix(THREE, [1, 1, 0], changes={0: [1, 0, 9], 3: [1, 9, 0]})) == 14


def test_a_small_share_survives_many_short_phases():
    changes = {100 * step: [1, 499 + step % 3] for step in range(1, 500)}
    plan = ig.mix([ig.sequential(1)] * 2, [1, 500], num_samples=50_000, changes=changes)
    assert 70 <= (plan.indices(seed=0, epoch=0) == 0).sum() <= 130


def test_memory_is_flat_for_a_trillion_with_a_thousand_changes():
    def read_late(length):
        changes = {length // 1001 * step + 7: [1000, step, 1 + step % 7] for step in range(1, 1001)}
        plan = ig.mix([ig.shuffled(length)] * 3, num_samples=length, changes=changes)
        return plan.shard(seed=0, epoch=0, rank=3, world_size=8)[-20_000:]

    read_late(10**6)  # Compiles.
    tracemalloc.start()
    try:
        indices = read_late(10**12)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 4e6 and len(np.unique(indices)) == 20_000


WRAPPERS = {
    "alone": lambda plan: plan,
    "batch": lambda plan: plan.batch(3),
    "parts": lambda plan: plan.batch(3, parts=4),
    "over": lambda plan: plan.over(np.arange(48)[::-1]),
    "repeat": lambda plan: plan.repeat(2),
    "repeat_augment": lambda plan: plan.repeat_augment(3, check=False),
    "schedule": lambda plan: ig.schedule([ig.uniform(48, num_samples=len(plan)), plan]),
    "stack": lambda plan: ig.stack([ig.shuffled(5), plan], [1, 3], num_batches=25),
    "mix": lambda plan: ig.mix([ig.shuffled(5), plan], [1, 3], num_samples=90),
    "changing mix": lambda plan: ig.mix([ig.shuffled(5), plan], num_samples=90, changes={9: [1, 1], 30: [0, 1]}),
    "mix of batches": lambda plan: ig.mix([ig.shuffled(5).batch(2), plan.batch(3)], [1, 3], num_samples=30, ranks=2),
}


def weights(plan, drawn):
    return past_of(plan, drawn).weights


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@given(st.integers(1, 60), LENGTHS, seeds)
def test_plans_count_as_mixed_alike_only_while_their_streams_agree(wrap, change, length, seed):
    plain = wrap(ig.mix(THREE, [1, 1, 0], num_samples=length))
    changed = wrap(ig.mix(THREE, [1, 1, 0], num_samples=length, changes={change: [0, 1, 5]}))
    assert plain.state_key == changed.state_key and plain.fingerprint != changed.fingerprint
    assert weights(plain, 0) == weights(changed, 0)
    drawn = next(at for at in range(4 * plain.total_positions) if weights(plain, at + 1) != weights(changed, at + 1))
    read = unit_stream if plain.total_positions == len(plain) else stream
    assert list(read(plain, 4, seed)[:drawn]) == list(read(changed, 4, seed)[:drawn])


def test_the_fingerprint_tells_all_changes_apart():
    def build(changes, last=THREE[2]):
        return ig.mix([*THREE[:2], last], [1, 1, 0], changes=changes)

    plans = [
        build(None),
        build({5: [1, 2, 0]}),
        build({6: [1, 2, 0]}),
        build({5: [1, 0, 2]}),
        build({5: [1, 0, 2]}, last=ig.shuffled(11)),
        build({5: [1, 2, 0], 9: [1, 1, 0]}),
    ]
    assert len({plan.fingerprint for plan in plans}) == len(plans) and len({plan.state_key for plan in plans}) == 1
    assert build({}).fingerprint == ig.mix(THREE[:2], [1, 1]).fingerprint
    assert build({9: [1, 1, 0], 5.0: [0.1, 0.2, 0]}).fingerprint == plans[-1].fingerprint
    assert plans[1].batch(4).fingerprint == plans[1].fingerprint
    assert ig.stack(plans[:2], [1, 1]).fingerprint != ig.stack(plans[1::-1], [1, 1]).fingerprint
