"""`seek` against a sampler that really gives the batches, and `auto_epoch`."""

import warnings
from itertools import islice

import numpy as np
import pytest
from catalogue import SMALL, listed
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig
from idxgen_adapters.plain import Sampler

FLAT = ig.shuffled(22)
PLAN = FLAT.batch(3)
RANK_1 = {"rank": 1, "world_size": 2}


def epoch(number, plan=PLAN, **place):
    return listed(plan.shard(seed=0, epoch=number, **place))


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize("place", [{}, {"rank": 2, "world_size": 3, "tail": "exact"}, {**RANK_1, "tail": "drop"}])
def test_seek_ends_where_reading_does(name, place):
    read = Sampler(SMALL[name], seed=0, **place)
    endless = read.forever()
    for count in range(1, 2 * len(read) + 2) if len(read) else ():
        next(endless)
        sought = Sampler(SMALL[name], seed=0, **place)
        sought.seek(count)
        assert sought.state_dict() == read.state_dict()


@given(st.integers(0, 20), st.integers(0, 30), st.integers(1, 5), st.integers(1, 4))
def test_seek_since_a_state_of_other_hardware(before, count, size, world_size):
    first = Sampler(PLAN, seed=0)
    list(islice(first.forever(), before))
    read, sought = (Sampler(FLAT.batch(size), seed=0, rank=0, world_size=world_size) for _ in range(2))
    read.load_state_dict(first.state_dict())
    sought.seek(count, since=first.state_dict())
    assert listed(islice(sought.forever(), 25)) == listed(islice(read.forever(), count, count + 25))


def test_seek_far_ahead_reads_nothing_between():
    sampler = Sampler(ig.shuffled(10**9).batch(10), seed=0)
    sampler.seek(10**15 + 7)
    state = sampler.state_dict()
    assert (state["epoch"], state["position"]) == (10**7, 70)


def test_seek_acts_as_a_loaded_state():
    sampler = Sampler(PLAN, seed=0)
    endless = sampler.forever()
    list(islice(endless, 3))
    sampler.seek(2, since=sampler.state_dict())
    assert listed(islice(endless, 3)) == epoch(0)[5:]
    sampler.seek(10)
    sampler.set_epoch(0)
    with pytest.raises(ValueError, match=r"set_epoch\(1\)"):
        list(sampler)
    sampler.set_epoch(1)
    assert listed(sampler) == epoch(1)[2:]


def test_a_seek_past_the_epochs_end_ends_the_open_loop():
    sampler = Sampler(PLAN, seed=0)
    batches = iter(sampler)
    next(batches)
    sampler.seek(10)
    assert batches.state_dict() == sampler.state_dict()
    assert list(batches) == []
    assert listed(sampler) == epoch(1)[2:]


def test_a_count_from_the_start_is_refused_after_another_step_size():
    first, sampler = Sampler(PLAN, seed=0), Sampler(FLAT.batch(2), seed=0)
    list(islice(first, 2))
    sampler.load_state_dict(first.state_dict())
    with pytest.raises(ValueError, match="since=state"):
        sampler.seek(3)
    sampler.seek(1, since=first.state_dict())
    with pytest.raises(ValueError, match="since=state"):
        sampler.seek(3)
    assert listed(sampler) == epoch(0, FLAT.batch(2))[4:]


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda sampler: sampler.seek(-1), "at least 0"),
        (lambda sampler: sampler.seek(1.5), "must be an integer"),
        (lambda sampler: sampler.seek(2**62), "must end within"),
        (lambda sampler: sampler.seek(1, since={}), "damaged"),
        (lambda sampler: sampler.seek(1, since=Sampler(PLAN, seed=1).state_dict()), "seed=1"),
        (lambda _: Sampler(ig.sequential(0)).seek(1), "nothing"),
    ],
)
def test_a_bad_seek_changes_nothing(call, message):
    sampler = Sampler(PLAN, seed=0)
    sampler.seek(2)
    with pytest.raises((TypeError, ValueError), match=message):
        call(sampler)
    assert listed(sampler) == epoch(0)[2:]


@pytest.mark.parametrize("place", [{}, RANK_1])
def test_auto_epoch_takes_the_next_epoch_whatever_it_is_told(place):
    sampler = Sampler(PLAN, seed=0, auto_epoch=True, **place)
    for number in range(3):
        sampler.set_epoch(7)
        for _ in range(4):
            assert listed(islice(sampler, 1)) == epoch(number, **place)[:1]
        assert (
            listed(islice(sampler, 2 if number == 1 else None)) == epoch(number, **place)[: 2 if number == 1 else None]
        )
    with pytest.raises(AttributeError, match="seek"):
        sampler.epoch = 0


def test_a_state_or_seek_sets_the_count_of_auto_epoch():
    first, second, third = (Sampler(PLAN, seed=0, auto_epoch=True, **RANK_1) for _ in range(3))
    list(first)
    list(islice(first, 2))
    second.load_state_dict(first.state_dict())
    third.seek(6)
    for sampler in (second, third):
        sampler.set_epoch(0)
        assert listed([*sampler, *sampler]) == epoch(1, **RANK_1)[2:] + epoch(2, **RANK_1)


@pytest.mark.parametrize("auto_epoch", [False, True])
@pytest.mark.parametrize("place", [{}, RANK_1])
@pytest.mark.parametrize("every", [1, 3])
def test_peeks_from_the_first_step_to_the_last_leave_the_state_alone(auto_epoch, place, every):
    sampler = Sampler(PLAN, seed=0, auto_epoch=auto_epoch, **place)
    for number in range(2):
        sampler.set_epoch(number)
        for step, _ in enumerate(sampler):
            if step % every == 0:
                next(iter(sampler))
            state = sampler.state_dict()
            assert (state["epoch"], state["position"]) == (number, min((step + 1) * state["step_size"], 22))
        state = sampler.state_dict()
        assert (state["epoch"], state["partial"]) == (number, None)


def test_with_auto_epoch_set_epoch_still_takes_a_peek_out_of_the_state():
    first, second = (Sampler(PLAN, seed=0, auto_epoch=True) for _ in range(2))
    list(first)
    next(iter(first))
    first.set_epoch(9)
    second.load_state_dict(first.state_dict())
    assert second.epoch == 1
    assert listed(second) == epoch(1)


def test_with_auto_epoch_an_epoch_of_one_batch_is_no_peek():
    plan = ig.cycle(22, num_samples=3).batch(3)
    sampler = Sampler(plan, seed=0, auto_epoch=True)
    assert listed(next(iter(sampler)) for _ in range(3)) == [epoch(number, plan)[0] for number in range(3)]


LABELS = np.repeat([0, 1], [90, 10])
STRIDED = {
    "balanced": ig.balanced(LABELS, per_class=15),
    "balanced, odd": ig.balanced(LABELS, per_class=7).batch(4),
    "tempered": ig.tempered(LABELS, num_samples=40).repeat(2),
    "capped": ig.capped(LABELS, per_class=9, rotate=True),
    "cycle": ig.cycle(60, num_samples=10, shuffle=False),
    "shuffled": ig.shuffled(100),
    "mix": ig.mix([ig.balanced(LABELS, per_class=15), ig.shuffled(5)], [6, 1], num_samples=70),
    "mix in order": ig.mix([ig.sequential(60), ig.shuffled(5)], num_samples=13),
    "packed": ig.packed(LABELS + 1, capacity=4, source=ig.balanced(LABELS, per_class=15)),
}


@pytest.mark.parametrize("name", STRIDED)
@pytest.mark.parametrize("stride", range(1, 8))
def test_a_stride_gives_one_warning_exactly_if_it_leaves_rows_out(name, stride):
    sampler, seen = Sampler(STRIDED[name], seed=0), set()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for number in range(100):
            sampler.set_epoch(stride * number)
            seen.update(np.hstack(list(sampler)).tolist())
    assert len(caught) == (len(seen) < STRIDED[name].dataset_size)
    assert all("auto_epoch=True" in str(warning.message) for warning in caught)
