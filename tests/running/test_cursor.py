"""The epoch and state rules, through the adapter that needs no framework."""

import copy
import json
import pickle
import random
from itertools import islice, permutations

import pytest
from catalogue import SMALL, batch_plans, flat_plans, joined, listed
from chance import assert_follows
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig
from idxgen_adapters.plain import CycleIter, Sampler

PLAN = ig.shuffled(22)


def epoch(number, plan=PLAN, **place):
    return listed(plan.shard(seed=0, epoch=number, **place))


def state_after(count, number=0, plan=PLAN, **place):
    sampler = Sampler(plan, seed=0, **place)
    sampler.set_epoch(number)
    list(islice(sampler, count))
    return json.loads(json.dumps(sampler.state_dict()))


def resumed(state, plan=PLAN, number=None, **place):
    sampler = Sampler(plan, seed=0, **place)
    sampler.load_state_dict(state)
    if number is not None:
        sampler.set_epoch(number)
    return sampler


def test_one_rank_takes_the_next_epoch_at_the_first_next():
    sampler = Sampler(PLAN, seed=0)
    iter(sampler)
    assert [list(sampler), [next(iter(sampler))], list(sampler)] == [epoch(0), epoch(1)[:1], epoch(2)]
    sampler.set_epoch(7)
    assert list(sampler) == list(sampler) == epoch(7)


def test_several_ranks_may_peek_but_must_set_the_epoch():
    sampler = Sampler(PLAN, seed=0, rank=1, world_size=2)
    next(iter(sampler))
    assert list(sampler) == epoch(0, rank=1, world_size=2)
    with pytest.raises(RuntimeError, match="set_epoch"):
        list(sampler)
    sampler = Sampler(PLAN, seed=0, rank=1, world_size=2)
    assert [next(iter(sampler)) for _ in range(3)] == epoch(0, rank=1, world_size=2)[:1] * 3
    with pytest.raises(RuntimeError, match="set_epoch"):
        next(iter(sampler))
    fixed = Sampler(ig.sequential(4), rank=1, world_size=2)
    assert list(fixed) == list(fixed) == list(fixed) == [1, 3]


def test_an_open_pass_finishes_its_own_epoch():
    sampler = Sampler(PLAN, seed=0)
    iterator = iter(sampler)
    first = next(iterator)
    sampler.set_epoch(4)
    assert [first, *iterator] == epoch(0) and sampler.epoch == 4 and list(sampler) == epoch(4)


def test_forever_advances_on_every_rank_and_obeys_set_epoch():
    place = {"rank": 1, "world_size": 2}
    sampler = Sampler(PLAN, seed=0, **place)
    sampler.set_epoch(3)
    endless = sampler.forever()
    assert list(islice(endless, 25)) == epoch(3, **place) + epoch(4, **place) + epoch(5, **place)[:3]
    again = resumed(sampler.state_dict(), **place).forever()
    assert list(islice(again, 40)) == list(islice(endless, 40))
    sampler.set_epoch(0)
    assert list(islice(endless, 23)) == epoch(8, **place)[-1:] + epoch(0, **place) + epoch(1, **place)
    with pytest.raises(ValueError, match="nothing"):
        next(Sampler(ig.sequential(0)).forever())


def check_resume(plan, world_size, tail, stops):
    whole = [epoch(2, plan, rank=rank, world_size=world_size, tail=tail) for rank in range(world_size)]
    for stop in stops:
        states = [state_after(stop, 2, plan, rank=rank, world_size=world_size, tail=tail) for rank in range(world_size)]
        assert all(state == states[0] for state in states) or len(set(map(len, whole))) > 1
        for rank, units in enumerate(whole):
            sampler = resumed(states[0], plan, 2, rank=rank, world_size=world_size, tail=tail)
            assert len(sampler) == len(units) and listed(islice(sampler, 1)) == units[stop : stop + 1]
            again = resumed(sampler.state_dict(), plan, 2, rank=rank, world_size=world_size, tail=tail)
            assert listed(again) == units[stop + 1 :]


@pytest.mark.parametrize("name", SMALL)
def test_resume_twice_at_every_point(name):
    for world_size, tail in ((1, None), (3, "pad"), (5, "exact"), (2, "drop")):
        check_resume(SMALL[name], world_size, tail, range(SMALL[name].layout(world_size=world_size).steps + 2))


@pytest.mark.filterwarnings("ignore:a batch is shorter")
@given(flat_plans() | batch_plans(), st.integers(1, 5), st.integers(1, 5), st.integers(0, 9))
def test_resume_on_another_world_size_loses_and_repeats_nothing(plan, before, after, stop):
    seen = [epoch(0, plan, rank=rank, world_size=before, tail="exact")[:stop] for rank in range(before)]
    state = state_after(stop, 0, plan, rank=0, world_size=before, tail="exact")
    seen += [listed(resumed(state, plan, 0, rank=rank, world_size=after, tail="exact")) for rank in range(after)]
    assert sorted(joined(map(joined, seen))) == sorted(joined(epoch(0, plan)))


def test_resume_on_other_hardware_keeps_the_global_batches():
    flat = ig.shuffled(48)
    state = state_after(2, plan=flat.batch(3), rank=2, world_size=4)
    ranks = [listed(resumed(state, flat.batch(4), rank=rank, world_size=3)) for rank in range(3)]
    assert [joined(step) for step in zip(*ranks, strict=True)] == [epoch(0, flat)[24:36], epoch(0, flat)[36:]]


def test_resume_far_into_a_huge_epoch_and_across_chunks():
    plan = ig.shuffled(10**12)
    assert (
        list(islice(resumed(state_after(8192 * 3, plan=plan), plan), 3))
        == plan.shard(seed=0, epoch=0)[24576:24579].tolist()
    )
    assert state_after(20_001, plan=plan, rank=1, world_size=8)["position"] == 160_008


@pytest.mark.parametrize(
    "stop, number, expected",
    [
        (5, 3, epoch(3)[5:]),
        (22, 3, []),
        (5, 4, epoch(4)),
        (5, None, epoch(3)[5:]),
        (22, None, epoch(4)),
        (0, None, epoch(3)),
    ],
)
def test_what_a_loaded_state_does(stop, number, expected):
    assert list(resumed(state_after(stop, 3), number=number)) == expected


def test_an_earlier_epoch_raises_and_keeps_the_state():
    sampler = resumed(state_after(5, 3), number=2)
    with pytest.raises(ValueError, match=r"set_epoch\(3\)"):
        list(sampler)
    sampler.set_epoch(3)
    assert sampler.state_dict() == state_after(5, 3) and list(sampler) == epoch(3)[5:] and list(sampler) == epoch(3)


def test_a_foreign_or_damaged_state_changes_nothing():
    good, sampler = state_after(5), resumed(state_after(9))
    other_seed = Sampler(PLAN, seed=1).state_dict()
    for state, message in [
        (state_after(5, plan=ig.shuffled(23)), "another plan"),
        (other_seed, "seed=1"),
        ({**good, "format": 4}, "upgrade"),
        (None, "damaged"),
        *(({**good, key: value}, "damaged") for key in good for value in (-1, "7", None, 1.5, object())),
        *(({name: good[name] for name in good if name != key}, "damaged") for key in good),
        ({**good, "position": 6}, "checksum"),
    ]:
        with pytest.raises(ValueError, match=message):
            sampler.load_state_dict(state)
    assert list(sampler) == epoch(0)[9:]


def test_iterators_have_a_state_of_their_own():
    sampler = Sampler(PLAN, seed=0)
    list(sampler)
    iterator = iter(sampler)
    assert iterator.state_dict() == state_after(0, 1)
    list(islice(iterator, 4))
    assert list(copy.copy(iterator)) == list(pickle.loads(pickle.dumps(iterator))) == epoch(1)[4:]
    iterator.load_state_dict(state_after(20, 6))
    assert list(iterator) == epoch(6)[20:]


def test_a_sampler_pickles_in_the_middle_of_a_pass():
    sampler = Sampler(PLAN, seed=0)
    list(islice(sampler, 4))
    assert pickle.loads(pickle.dumps(sampler)).state_dict() == state_after(4)


def test_bad_arguments_fail_at_construction():
    with pytest.raises(TypeError, match="seed="):
        Sampler(PLAN)
    with pytest.raises(TypeError, match="plan must be"):
        Sampler(range(5))
    with pytest.raises(ValueError, match="rank"):
        Sampler(PLAN, seed=0, rank=3)


def test_cycle_iter():
    data = list("abc")
    letters = CycleIter(data)
    data.clear()
    assert_follows([tuple(islice(letters, 3)) for _ in range(3000)], dict.fromkeys(permutations("abc"), 1))
    twin = pickle.loads(pickle.dumps(letters))
    assert list(islice(twin, 50)) == list(islice(letters, 50))
    assert "".join(islice(CycleIter("abc", False, rank=1, world_size=2), 4)) == "bacb"
    with pytest.raises(ValueError, match="empty"):
        CycleIter([])
    with pytest.raises(AttributeError):
        letters.shuffle = False


def test_a_state_says_what_comes_next_after_set_epoch():
    sampler = Sampler(PLAN, seed=0)
    iterator = iter(sampler)
    next(iterator)
    sampler.set_epoch(0)
    assert sampler.state_dict() == state_after(0)
    next(iterator)
    assert sampler.state_dict() == state_after(2)
    endless = sampler.forever()
    next(endless)
    sampler.set_epoch(2)
    assert endless.state_dict() == state_after(1)
    list(islice(endless, 21))
    assert endless.state_dict() == state_after(0, 2)


def test_a_subclass_of_cycle_iter():
    class Digits(CycleIter):
        def __init__(self, count):
            super().__init__(range(count), shuffle=False)
            self.count = count

    digits = pickle.loads(pickle.dumps(CycleIter("ab", False))), copy.copy(Digits(3))
    assert [list(islice(each, 4)) for each in digits] == [list("abab"), [0, 1, 2, 0]] and digits[1].count == 3


def test_an_unseeded_cycle_iter_is_as_random_as_python():
    def draw(number, **options):
        random.seed(number)
        return [list(islice(CycleIter((n for n in range(200)), **options), 20)) for _ in range(2)]

    assert draw(1) == draw(1) != draw(2) and draw(1)[0] != draw(1)[1]
    assert draw(1, rank=0, world_size=1) == draw(2, seed=0)
    first, second = CycleIter(range(200)), CycleIter(range(200))
    next(first)
    second.load_state_dict(first.state_dict())
    assert list(islice(first, 300)) == list(islice(second, 300))
