"""A running job changes its mixture, and keeps its checkpoint."""

from itertools import islice

import pytest
from catalogue import joined, listed, seeds, stream
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig
from idxgen_adapters.plain import Sampler

OLD = [ig.shuffled(70), ig.sequential(45)]
NEW = ig.shuffled(20)


def state_after(plan, units, seed=0):
    sampler = Sampler(plan, seed=seed)
    epoch, position = divmod(units - 1, len(plan))
    sampler.set_epoch(epoch)
    list(islice(sampler, position + 1))
    return sampler.state_dict()


def resumed(plan, state, count, seed=0):
    sampler = Sampler(plan, seed=seed)
    sampler.load_state_dict(state)
    return listed(islice(sampler.forever(), count))


def grown(changes, newcomer=NEW):
    return ig.mix([*OLD, newcomer], [3, 2, 0], num_samples=100, changes=changes)


@given(st.integers(1, 300), st.sampled_from([0, 1, 64, 150]), seeds)
def test_a_state_loads_into_a_mixture_that_changes_later(drawn, ahead, seed):
    state = state_after(ig.mix(OLD, [3, 2], num_samples=100), drawn, seed)
    plan = grown({drawn + ahead: [1, 1, 1]})
    assert resumed(plan, state, 200, seed) == stream(plan, 5, seed)[drawn : drawn + 200].tolist()


@pytest.mark.parametrize("drawn", [1, 64, 100, 101, 250])
def test_a_state_past_a_new_change_is_refused(drawn):
    with pytest.raises(ValueError, match="changes"):
        resumed(grown({drawn - 1: [1, 1, 1]}), state_after(grown(None), drawn), 1)


@pytest.mark.parametrize(
    "other",
    [grown(None), grown({31: [1, 1, 1]}), grown({30: [1, 1, 2]}), grown({30: [1, 1, 1]}, ig.uniform(20))],
    ids=["no change", "another position", "other weights", "another newcomer"],
)
@pytest.mark.parametrize("drawn", [50, 100])
def test_changes_that_have_taken_effect_must_stay(other, drawn):
    state = state_after(grown({30: [1, 1, 1]}), drawn)
    with pytest.raises(ValueError, match="changes"):
        resumed(other, state, 1)
    plan = grown({30: [1, 1, 1], drawn: [0, 1, 5]})
    assert resumed(plan, state, 50) == stream(plan, 2)[drawn : drawn + 50].tolist()


def test_a_change_that_is_still_ahead_can_be_moved_or_dropped():
    state = state_after(grown({80: [1, 1, 1]}), 50)
    for plan in (grown(None), grown({60: [1, 0, 1]})):
        assert resumed(plan, state, 50) == stream(plan, 1)[50:].tolist()


def test_the_job_can_change_its_ranks_and_batch_size_too():
    before = Sampler(grown(None).batch(5), seed=0, rank=1, world_size=2)
    list(islice(before, 4))
    plan = grown({40: [1, 1, 1]})
    ranks = [Sampler(plan.batch(4), seed=0, rank=rank, world_size=3) for rank in range(3)]
    for sampler in ranks:
        sampler.load_state_dict(before.state_dict())
    assert joined(batch for step in zip(*ranks, strict=True) for batch in step) == stream(plan, 1)[40:].tolist()


def test_a_finished_epoch_goes_on_with_new_weights_only_as_changes():
    state = state_after(ig.mix(OLD, [3, 2], num_samples=100), 100)
    with pytest.raises(ValueError, match="changes"):
        resumed(ig.mix(OLD, [2, 3], num_samples=100), state, 1)
    plan = ig.mix(OLD, [3, 2], num_samples=100, changes={100: [2, 3]})
    in_order = [row - 70 for row in [*stream(plan, 1).tolist(), *resumed(plan, state, 100)] if row >= 70]
    assert in_order == [row % 45 for row in range(100)]


@pytest.mark.parametrize(
    "wrap, drawn",
    [
        (lambda plan: ig.stack([NEW, plan], [1, 2]), 20),
        (lambda plan: plan.repeat(3), 120),
        (lambda plan: ig.schedule([ig.uniform(135, num_samples=100), plan]), 140),
        (lambda plan: ig.mix([plan.batch(4)], ranks=5), 10),
    ],
    ids=["stack", "repeat", "schedule", "mix of batches"],
)
def test_a_mixture_inside_a_combinator_counts_its_own_positions(wrap, drawn):
    state = state_after(wrap(grown(None)), drawn)  # The mixture has given 40 indices.
    later = wrap(grown({100: [1, 1, 1]}))
    assert resumed(later, state, 1) == listed([later.shard(seed=0, epoch=drawn // len(later))[drawn % len(later)]])
    with pytest.raises(ValueError, match="changes"):
        resumed(wrap(grown({39: [1, 1, 1]})), state, 1)


def test_a_state_inside_a_group_resumes_on_the_ranks_that_saved_it():
    plan = ig.mix([source.batch(2) for source in OLD], ranks=4)
    state = state_after(plan, 6)
    wider = Sampler(plan, seed=0, rank=0, world_size=4)
    with pytest.raises(ValueError, match="inside a group of ranks=4"):
        wider.load_state_dict(state)
        next(iter(wider))
    assert resumed(plan, state, 2) == listed(plan.shard(seed=0, epoch=0)[6:8])
