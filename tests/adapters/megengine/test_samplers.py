"""The MegEngine-style samplers on their own."""

import copy
import pickle
import sys
from itertools import islice

import numpy as np
import pytest
import slow
from catalogue import SMALL, joined, listed
from chance import assert_follows
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig
from idxgen_adapters.megengine import (
    Infinite,
    MapSampler,
    PlanSampler,
    RandomSampler,
    ReplacementSampler,
    SequentialSampler,
    StreamSampler,
)


class Reversed(MapSampler):
    def sample(self):
        return range(len(self.dataset))[::-1]


class OwnShuffle(MapSampler):
    def sample(self):
        return self.rng.permutation(len(self.dataset))


class StepByStep(RandomSampler):
    def batch(self):
        return super().batch()


class EpochDriven:
    epoch = 0

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __iter__(self):
        yield from ([self.epoch, 0], [self.epoch, 1])


def test_worked_examples():
    assert list(SequentialSampler(range(5), 2)) == [[0, 1], [2, 3], [4]]
    assert [list(SequentialSampler(range(5), 2, world_size=2, rank=r)) for r in (0, 1)] == [
        [[0, 2], [4]],
        [[1, 3], [0]],
    ]
    assert list(islice(StreamSampler(2), 2)) == list(islice(StreamSampler(np.int64(2)), 2)) == [[0, 1], [2, 3]]
    assert list(islice(Infinite(SequentialSampler(range(3), 2)), 3)) == [[0, 1], [2], [0, 1]]


@given(st.lists(st.integers(0, 9), max_size=25), st.integers(1, 6), st.booleans(), st.integers(1, 7))
def test_ranks_shard_first_and_batch_afterwards(indices, size, drop_last, world_size):
    for rank, share in enumerate(slow.deal_units(indices, world_size, "pad")):
        sampler = SequentialSampler(range(10), size, drop_last, np.array(indices), world_size, rank)
        expected = [share[at : at + size] for at in range(0, len(share), size)]
        expected = [batch for batch in expected if len(batch) == size or not drop_last]
        assert list(sampler) == expected and len(sampler) == len(expected)
        assert sampler and sampler.num_samples == len(share)


def test_each_pass_differs_and_equal_seeds_agree():
    first, second, other = (
        [joined(s) for _ in range(3)] for s in (RandomSampler(range(20), seed=n) for n in (1, 1, 2))
    )
    assert first == second != other and len(set(map(tuple, first))) == 3
    assert sorted(first[0]) == list(range(20)) != first[0]
    assert list(RandomSampler(range(30))) != list(RandomSampler(range(30)))


def test_set_epoch_brings_a_peeking_rank_back_and_passes_go_on_from_it():
    ranks = [RandomSampler(range(6), 3, world_size=2, rank=rank) for rank in (0, 1)]
    next(iter(ranks[0]))
    for sampler in ranks:
        sampler.set_epoch(4)
    for epoch in (4, 5):
        shares = [joined(sampler) for sampler in ranks]
        assert shares == [ig.shuffled(6).indices(seed=0, epoch=epoch)[rank::2].tolist() for rank in (0, 1)]


def test_replacement():
    sampler = ReplacementSampler(range(3), 7, num_samples=9001, weights=np.array([1, 0, 3]), world_size=2, rank=1)
    assert sampler.num_samples == 4501
    assert_follows(joined(sampler), {0: 1, 2: 3})
    assert_follows(joined(ReplacementSampler(range(3), 5, num_samples=3000, seed=0)), {0: 1, 1: 1, 2: 1})


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda: SequentialSampler(range(3), 0), "batch_size"),
        (lambda: SequentialSampler(range(3), True), "batch_size"),
        (lambda: SequentialSampler(range(3), 1, 1), "drop_last"),
        (lambda: SequentialSampler(range(3), rank=3), "rank"),
        (lambda: SequentialSampler(range(2), rank=-1, world_size=2), "rank"),
        (lambda: SequentialSampler(range(3), indices=[5, 1]), "got 5 at row 0"),
        (lambda: RandomSampler(range(3), indices=[1, -1]), "got -1 at row 1"),
        (lambda: ReplacementSampler(range(3), num_samples=True), "num_samples"),
        (lambda: ReplacementSampler(range(3), num_samples=0), "num_samples"),
        (lambda: ReplacementSampler(range(3), weights=[1, 2]), "weights must be as long"),
        *((lambda w=w: ReplacementSampler(range(2), weights=w), "weights") for w in ([0, 0], [np.nan, 1], [-1, -3])),
        (lambda: StreamSampler(0), "batch_size"),
        (lambda: Infinite(SequentialSampler([])), "empty"),
        (lambda: PlanSampler(ig.sequential(3).batch(1), rank=0, world_size=2), "tail="),
    ],
)
def test_refusals(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_each_step_can_be_overridden():
    class Halves(SequentialSampler):
        def scatter(self, indices):
            return indices[self.rank * self.num_samples :][: self.num_samples]

    class Doubled(SequentialSampler):
        def batch(self):
            return (batch * 2 for batch in super().batch())

    class Finite(StreamSampler):
        def sample(self):
            return range(5)

    assert list(Reversed(range(5), 2, world_size=2, rank=1)) == [[3, 1], [4]]
    assert list(Halves(range(6), 2, world_size=2, rank=1)) == [[3, 4], [5]]
    assert list(Doubled(range(3), 2)) == [[0, 1, 0, 1], [2, 2]] and list(Finite(2)) == [[0, 1], [2, 3]]
    slow_way, quick_way = (kind(range(23), 3, world_size=2, rank=1) for kind in (StepByStep, RandomSampler))
    assert [list(slow_way), list(slow_way)] == [list(quick_way), list(quick_way)]
    with pytest.raises(NotImplementedError, match="sample"):
        list(MapSampler(range(3)))


@pytest.mark.parametrize("kind", [RandomSampler, OwnShuffle, ReplacementSampler])
@pytest.mark.parametrize("drop_last", [False, True])
def test_resume_at_every_batch(kind, drop_last):
    def build():
        return kind(range(23), 5, drop_last, world_size=2, rank=1, seed=3)

    whole = list(islice(Infinite(build()), 12))
    for stop in range(8):
        endless, again = Infinite(build()), Infinite(build())
        list(islice(endless, stop))
        again.load_state_dict(endless.state_dict())
        assert list(islice(again, 4)) == whole[stop : stop + 4]


def test_overridden_steps_refuse_another_step_size():
    iterator = iter(Reversed(range(9), 2, seed=0))
    next(iterator)
    with pytest.raises(ValueError, match="world_size"):
        iter(Reversed(range(9), 3, seed=0)).load_state_dict(iterator.state_dict())


@pytest.mark.parametrize(
    "build", [lambda: RandomSampler(range(7), 2, seed=0), EpochDriven, lambda: OwnShuffle(range(7), 2)]
)
def test_infinite_copies_and_pickles(build):
    endless = Infinite(build())
    list(islice(endless, 3))
    twins = [copy.deepcopy(endless), pickle.loads(pickle.dumps(endless))]
    expected = list(islice(endless, 9))
    assert all(list(islice(twin, 9)) == expected for twin in twins) and len(next(copy.copy(endless))) > 0


def test_infinite_advances_other_samplers_and_forwards_attributes():
    assert list(islice(Infinite(EpochDriven()), 5)) == [[0, 0], [0, 1], [1, 0], [1, 1], [2, 0]]
    endless = Infinite(SequentialSampler(range(3), 2))
    assert len(endless) == sys.maxsize and endless.batch_size == 2 and iter(endless) is endless


@pytest.mark.parametrize("name", [name for name, plan in SMALL.items() if isinstance(plan, ig.BatchPlan)])
def test_plan_sampler(name):
    place = {"seed": 1, "rank": 1, "world_size": 3, "tail": "pad"}
    sampler = PlanSampler(SMALL[name], **place)
    for epoch in range(3):
        assert list(sampler) == listed(SMALL[name].shard(epoch=epoch, **place))
    assert len(sampler) == len(list(sampler)) and isinstance(sampler, MapSampler)


def test_a_subclass_with_its_own_iter_still_gets_new_epochs():
    class OwnIter(RandomSampler):
        def __iter__(self):
            yield from self.batch()

    own, usual = OwnIter(range(9), 3, seed=0), RandomSampler(range(9), 3, seed=0)
    assert [*own, *own, *islice(Infinite(own), 6)] == list(islice(Infinite(usual), 12))
    with pytest.raises(ValueError, match="own __iter__"):
        Infinite(own).load_state_dict(iter(usual).state_dict())


def test_subclasses_as_upstream_allows_them():
    class Grouped(MapSampler):
        def __init__(self):
            super().__init__(range(8), 2)
            self.rng, self.epoch, self.seed = np.random.RandomState(0), 7, 3

        def batch(self):
            return ([self.epoch, row] for row in range(5))

        def __len__(self):
            raise NotImplementedError

    class Bare(MapSampler):
        def __init__(self):
            pass

        def batch(self):
            return iter([[1], [2]])

    assert list(islice(Infinite(Bare()), 3)) == [[1], [2], [1]]
    endless = Infinite(Grouped())
    assert list(islice(endless, 4)) == [[7, row] for row in range(4)]
    with pytest.raises(RuntimeError, match="more batches than its length"):
        endless.state_dict()
    assert next(endless) == [7, 4] and endless.state_dict()["position"] == 8


def test_changed_attributes_take_effect_or_are_refused():
    sampler = ReplacementSampler(range(4), 4)
    sampler.weights = [0, 0, 0, 1]
    assert list(sampler) == [[3] * 4]
    sampler = SequentialSampler(range(8), 2)
    sampler.indices = [5, 6, 7]
    assert len(sampler) == 2 and list(sampler) == [[5, 6], [7]]
    for name, value in (("num_samples", 1), ("batch_size", 0), ("indices", [8]), ("rank", 1), ("rng", None)):
        with pytest.raises(ValueError, match=name):
            setattr(sampler, name, value)
    assert list(sampler) == [[5, 6], [7]]
    sampler.indices = None
    sampler.dataset = range(3)
    sampler.batch_size = 1
    sampler.world_size = 2
    sampler.rank = 1
    assert list(sampler) == [[1], [0]] and len(sampler) == 2
    sampler = RandomSampler(range(9), 9, seed=0)
    sampler.epoch = 3
    sampler.seed = 5
    assert joined(sampler) == ig.shuffled(9).indices(seed=5, epoch=3).tolist()


def test_infinite_passes_assignments_on():
    endless = Infinite(SequentialSampler(range(4), 4))
    endless.batch_size = 3
    assert list(islice(endless, 3)) == [[0, 1, 2], [3], [0, 1, 2]]
    endless.sampler = SequentialSampler(range(2), 2)
    assert list(islice(endless, 2)) == [[0, 1], [0, 1]]


def test_an_unseeded_sampler_adopts_the_seed_of_a_state():
    first, second = (Infinite(RandomSampler(range(20), 3)) for _ in range(2))
    list(islice(first, 9))
    second.load_state_dict(first.state_dict())
    assert list(islice(second, 20)) == list(islice(first, 20)) and second.seed == first.seed


def test_a_peek_on_one_of_several_ranks_is_free():
    peeking, other = (RandomSampler(range(12), 2, world_size=2, rank=0) for _ in range(2))
    for _ in range(3):
        next(iter(peeking))
        assert list(peeking) == list(other)
    assert len({tuple(next(iter(peeking))) for _ in range(12)}) > 5
