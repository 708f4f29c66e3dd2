"""Loader and the bare samplers in one process, with real DataLoaders."""

import pickle
from itertools import islice

import numpy as np
import pytest
import torch
from catalogue import SMALL, joined, listed
from torch.utils.data import DataLoader, IterableDataset
from torchdata.stateful_dataloader import StatefulDataLoader

import idxgen as ig
from idxgen_adapters.torch import BatchSampler, ForeverDataIterator, Loader, Sampler

pytestmark = pytest.mark.filterwarnings("ignore:'set_vital' is deprecated")
FLAT = ig.shuffled(64)
PLAN = FLAT.batch(4)
WORKERS = [{}, {"num_workers": 2}, {"num_workers": 2, "persistent_workers": True}]
NEW_PROCESSES = [{"num_workers": 1, "multiprocessing_context": method} for method in ("forkserver", "spawn")]


def epoch(number, plan=PLAN, **place):
    return listed(plan.shard(seed=0, epoch=number, **place))


class Logged:
    def __init__(self):
        self.read = []

    def __len__(self):
        return 64

    def __getitem__(self, index):
        self.read.append(index)
        return index


@pytest.mark.parametrize("name", SMALL)
def test_every_plan_through_every_adapter(name):
    plan, place = SMALL[name], {"seed": 0, "rank": 1, "world_size": 3, "tail": "pad"}
    expected = listed(plan.shard(epoch=0, **place))
    loader = Loader(range(plan.index_bound), plan, batch_size=None, **place)
    assert listed(loader) == expected and len(loader) == len(expected)
    if isinstance(plan, ig.BatchPlan):
        sampler = BatchSampler(plan, **place)
        assert list(sampler) == expected and len(sampler) == len(expected)


@pytest.mark.parametrize("name", SMALL)
def test_a_plan_is_flattened_if_it_can_count_its_indices(name):
    plan, place = SMALL[name], {"rank": 1, "world_size": 3, "tail": "pad"}
    count = plan.count_indices(plan.layout(**place))
    if count is None:
        with pytest.raises(ValueError, match="vary by epoch"):
            Sampler(plan, seed=0, **place)
    else:
        sampler = Sampler(plan, seed=0, **place)
        assert [list(sampler), len(sampler)] == [joined(epoch(0, plan, **place)), count]


@pytest.mark.parametrize("workers", WORKERS)
def test_epochs_count_one_by_one_with_workers(workers):
    for loader in (
        Loader(range(64), FLAT, batch_size=4, seed=0, **workers),
        DataLoader(range(64), batch_sampler=BatchSampler(PLAN, seed=0), **workers),
        DataLoader(range(64), 4, sampler=Sampler(FLAT, seed=0), **workers),
    ):
        assert [listed(loader) for _ in range(3)] == [epoch(0), epoch(1), epoch(2)]


@pytest.mark.parametrize("workers", [*WORKERS, *NEW_PROCESSES])
def test_a_second_resume_counts_delivered_batches(workers):
    plan, state, seen = ig.shuffled(120).batch(2), None, []
    for count in (30, 10, None):
        loader = Loader(range(120), plan, seed=0, **workers)
        if state:
            loader.load_state_dict(state)
        seen += listed(islice(loader, count))
        state = loader.state_dict()
        assert state["position"] == 2 * len(seen)
    assert seen == epoch(0, plan) and listed(loader) == epoch(1, plan)


def test_a_resume_reads_nothing_twice():
    first, dataset = Loader(range(64), PLAN, seed=0, num_workers=2), Logged()
    list(islice(first, 5))
    second = Loader(dataset, FLAT, batch_size=11, seed=0)
    second.load_state_dict(pickle.loads(pickle.dumps(first)).state_dict())
    assert joined(second) == dataset.read == epoch(0, FLAT)[20:]


def test_nothing_is_fetched_before_the_first_batch():
    loader = Loader(range(64), PLAN, seed=0, num_workers=2)
    iterator = iter(loader)
    loader.set_epoch(3)
    assert listed(iterator) == epoch(3)


def test_a_batch_that_raises_does_not_end_the_epoch():
    def collate(batch):
        if batch == [2, 3]:
            raise OSError
        return batch

    loader = Loader(range(8), ig.sequential(8), batch_size=2, collate_fn=collate)
    iterator = iter(loader)
    next(iterator)
    with pytest.raises(OSError):
        next(iterator)
    assert loader.state_dict()["position"] == 2
    assert next(iterator) == [4, 5] and loader.state_dict()["position"] == 6


def test_out_of_order_delivery_saves_only_between_epochs():
    loader = Loader(range(64), PLAN, seed=0, num_workers=2, in_order=False)
    iterator = iter(loader)
    first = next(iterator)
    with pytest.raises(RuntimeError, match="in_order"):
        loader.state_dict()
    assert sorted(listed([first, *iterator])) == sorted(epoch(0)) and loader.state_dict()["position"] == 64


def test_drop_last_and_unequal_steps():
    assert listed(Loader(range(5), ig.sequential(5), batch_size=2, drop_last=True)) == [[0, 1], [2, 3]]
    with pytest.raises(ValueError, match="tail="):
        Sampler(ig.sequential(10), rank=0, world_size=3)
    assert list(Sampler(ig.sequential(10), rank=2, world_size=3, tail="exact")) == [2, 5, 8]


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda: Loader(range(99), FLAT, seed=0), r"\.over"),
        (lambda: Loader(range(9), ig.shuffled([9]), seed=0), "reaches row 9"),
        (lambda: Loader(range(64), PLAN, batch_size=4, seed=0), "leave out batch_size"),
        (lambda: Loader(range(64), PLAN, seed=0, shuffle=True), "plan decides"),
        (lambda: Loader(range(64), PLAN, seed=0, batch_sampler=[[0]]), "plan decides"),
        (lambda: Loader(range(64), PLAN, seed=0, drop_last=True, tail="pad"), "drop_last"),
        (lambda: Loader(range(64), 4), "plan must be"),
        (lambda: Loader(IterableDataset(), PLAN, seed=0), "IterableDataset"),
        (lambda: BatchSampler(FLAT, seed=0), r"plan\.batch"),
    ],
)
def test_refusals(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


def test_a_flattened_batch_resumes_in_its_middle():
    plan = SMALL["bucketed_tokens"]
    whole = joined(epoch(0, plan))
    for stop in range(len(whole)):
        first, second, third = (iter(Sampler(plan, seed=0)) for _ in range(3))
        list(islice(first, stop))
        second.load_state_dict(first.state_dict())
        assert next(second) == whole[stop]
        third.load_state_dict(second.state_dict())
        assert list(third) == (whole[stop + 1 :] or joined(epoch(1, plan)))
    with pytest.raises(ValueError, match="middle of a flattened batch"):
        iter(BatchSampler(plan, seed=0)).load_state_dict(first.state_dict())


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("set_epoch", [False, True])
@pytest.mark.parametrize("stop", [0, 5, 16, None])
def test_torchdata_resumes_without_replaying(workers, flat, set_epoch, stop):
    def build(dataset):
        sampler = Sampler(FLAT, seed=0) if flat else BatchSampler(PLAN, seed=0)
        options = {"sampler": sampler, "batch_size": 4} if flat else {"batch_sampler": sampler}
        return sampler, StatefulDataLoader(dataset, **options, **workers)

    sampler, loader = build(range(64))
    sampler.set_epoch(2)
    iterator = iter(loader)
    list(islice(iterator, stop))
    state, dataset = loader.state_dict(), Logged()
    sampler, loader = build(dataset)
    loader.load_state_dict(state)
    if set_epoch:
        sampler.set_epoch(3 if stop is None else 2)
    expected = epoch(3) if stop is None or (stop == 16 and not set_epoch) else epoch(2)[stop:]
    assert listed(loader) == expected and dataset.read == ([] if workers else joined(expected))


@pytest.mark.parametrize("plan", [FLAT, SMALL["bucketed_tokens"], SMALL["identities_cameras"]])
def test_a_flat_sampler_seeks_by_items(plan):
    whole = joined(epoch(0, plan) + epoch(1, plan) + epoch(2, plan) + epoch(3, plan))
    per_epoch = len(whole) // 4
    for count in range(0, 2 * per_epoch, 3):
        first, second = Sampler(plan, seed=0), Sampler(plan, seed=0)
        first.seek(count)
        second.seek(per_epoch - 1, since=iter(first).state_dict())
        assert [*first, *first][:per_epoch] == whole[count:][:per_epoch]
        assert [*second, *second][:per_epoch] == whole[count + per_epoch - 1 :][:per_epoch]


@pytest.mark.parametrize("workers", WORKERS)
@pytest.mark.parametrize("kind", [DataLoader, StatefulDataLoader])
def test_a_peek_through_a_data_loader_takes_no_epoch(kind, workers):
    for options in (
        {"batch_sampler": BatchSampler(PLAN, seed=0, auto_epoch=True)},
        {"sampler": Sampler(FLAT, seed=0, auto_epoch=True), "batch_size": 4},
    ):
        loader = kind(range(64), **options, **workers)
        next(iter(loader))
        assert listed([*loader, *loader]) == epoch(0) + epoch(1)


def test_global_generators_are_left_alone():
    before = torch.get_rng_state()
    list(Sampler(FLAT, seed=0))
    assert torch.equal(torch.get_rng_state(), before)


def test_places_lt(real_data):
    labels = real_data("places_lt_train")["label"]
    plan, dataset = ig.balanced(labels), torch.from_numpy(labels)
    loaders = [Loader(dataset, plan, 256, seed=0, rank=r, world_size=4, tail="exact", num_workers=2) for r in range(4)]
    assert set(np.bincount(joined(batch for loader in loaders for batch in loader))) == {171}


def test_the_usual_attributes_of_a_data_loader():
    loader = Loader(range(64), FLAT.batch(5), seed=0, drop_last=True)
    assert (len(loader.sampler), len(loader.batch_sampler), loader.batch_size, loader.drop_last) == (60, 12, 5, True)
    loader.sampler.set_epoch(2)
    assert list(loader.sampler) == joined(loader) == epoch(2, FLAT)[:60]


def test_two_open_iterators():
    loader = Loader(range(64), PLAN, seed=0)
    first, second = ForeverDataIterator(loader), ForeverDataIterator(loader)
    pairs = [listed([next(first), next(second)]) for _ in range(3)]
    assert pairs == [list(pair) for pair in zip(epoch(0), epoch(1), strict=True)][:3]
    next(first)
    assert (loader.state_dict()["epoch"], loader.state_dict()["position"]) == (0, 16)


@pytest.mark.parametrize("workers", [0, 1])
def test_torchdata_after_a_dropped_batch_and_under_forever(workers):
    def build():
        return StatefulDataLoader(range(64), 5, drop_last=True, sampler=Sampler(FLAT, seed=0), num_workers=workers)

    first, second = build(), build()
    list(first)
    second.load_state_dict(first.state_dict())
    assert joined(second) == epoch(1, FLAT)[:60]
    first, second = ForeverDataIterator(build()), ForeverDataIterator(build())
    list(islice(first, 15))
    second.load_state_dict(first.state_dict())
    assert listed(islice(second, 20)) == listed(islice(first, 20))


@pytest.mark.parametrize("stop", [2, 16, 19])
@pytest.mark.parametrize("bare", [False, True])
def test_forever_pickles_in_any_epoch(stop, bare):
    loader = (
        DataLoader(range(64), batch_sampler=BatchSampler(PLAN, seed=0)) if bare else Loader(range(64), PLAN, seed=0)
    )
    endless = ForeverDataIterator(loader)
    list(islice(endless, stop))
    twin = pickle.loads(pickle.dumps(endless))
    assert listed(islice(twin, 20)) == (epoch(0) + epoch(1) + epoch(2))[stop : stop + 20]


def test_a_flattened_split_plan_saves_only_between_steps():
    sampler = Sampler(FLAT.batch(8).split(), seed=0, rank=0, world_size=2)
    indices = iter(sampler)
    next(indices)
    with pytest.raises(ValueError, match="between two steps"):
        indices.state_dict()
    list(islice(indices, 3))
    assert indices.state_dict()["position"] == 8
