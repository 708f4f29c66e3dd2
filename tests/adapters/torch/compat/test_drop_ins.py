"""The upstream projects' worked examples and tests, and the defects that must not come along."""

import random
from collections import Counter, UserDict, defaultdict, namedtuple
from itertools import islice, pairwise
from types import MappingProxyType, SimpleNamespace

import numpy as np
import pytest
import torch
from catalogue import joined, listed
from chance import assert_follows
from torch.utils.data import DataLoader, DistributedSampler

import idxgen as ig
from idxgen_adapters import torch as ours


class Classes:
    def __init__(self, *sizes, pairs=None, size=None):
        self.pairs = pairs or list(pairwise(np.cumsum([0, *sizes])))
        self.size = size or sum(sizes)

    def __len__(self):
        return self.size

    def num_classes(self):
        return 1

    def get_class_boundaries(self):
        return self.pairs


class Videos:
    """Sequences of (timestamp, frame number). Indices run on from `first`."""

    def __init__(self, sequences, categories=None, first=0):
        indices = iter(range(first, 10**6))
        self.frames = {name: [(*frame, next(indices)) for frame in frames] for name, frames in sequences.items()}
        self.categories = categories or {"all": list(sequences)}

    def sequence_names(self):
        return iter(self.frames)

    def category_to_sequence_names(self):
        return self.categories

    def sequence_frames_in_order(self, name):
        return iter(self.frames[name])

    def sequence_indices_in_order(self, name):
        return (index for _, _, index in self.frames[name])


def ten_frames(count, jump=0):
    return Videos({name: [(0.0, n + jump * (n >= 5)) for n in range(10)] for name in range(count)})


class Speech(SimpleNamespace):
    def __init__(self, labels):
        super().__init__(items=[{"language": label} for label in labels])

    def __len__(self):
        return len(self.items)


def gallery(people, cameras):
    return [("image", person, camera) for person, camera in zip(people, cameras, strict=True)]


def ranks(build, world_size):
    samplers = [build(rank=rank, world_size=world_size) for rank in range(world_size)]
    shares = [list(sampler) for sampler in samplers]
    assert list(map(len, shares)) == list(map(len, samplers))
    return shares


def test_class_aware_examples():
    def build(sizes, rounds):
        return lambda **place: ours.ClassAwareDistributedSampler(
            Classes(*sizes), None, place["rank"], False, rounds, world_size=place["world_size"]
        )

    assert ranks(build([1, 2, 3], 3), 1) == [[0, 1, 3, 0, 2, 4, 0, 1, 5]]
    assert ranks(build([1, 2, 3], 3), 2) == [[0, 3, 2, 0, 5], [1, 0, 4, 1, 0]]
    assert ranks(build([3, 3], 3), 2) == [[0, 1, 2], [3, 4, 5]]
    assert ranks(build([2, 0, 2], 1), 5) == [[0], [2], [0], [2], [0]]
    assert ranks(build([2], 0), 1) == [[]]


def test_rounds_from_class_sizes_leave_out_empty_classes():
    assert len(ours.ClassAwareAverageSampler(Classes(1, 0, 9))) == 10
    assert len(ours.ClassAwareMedianSampler(Classes(0, 1, 9), 2, 1)) == 9
    assert list(ours.ClassAwareAverageSampler(Classes(0, 0, 1))) == [0]
    assert list(ours.ClassAwareAverageSampler(Classes(pairs=[(7, 9), (2, 4)], size=9), shuffle=False)) == [7, 2, 8, 3]


@pytest.mark.parametrize(
    "sizes, target, expected",
    [
        ([5, 5, 5], 4, [0, 1, 5, 6, 10, 11]),
        ([1, 5], 4, [0, 1, 2, 3]),
        ([0, 4], 2, [0, 1]),
        ([0, 0, 0, 1], 1, [0]),
        ([2, 1], 0, [0, 1, 2]),
    ],
)
def test_target_size_examples(sizes, target, expected):
    assert list(ours.ClassAwareTargetSizeSampler(Classes(*sizes), target, shuffle=False)) == expected


def test_target_size_order_depends_on_the_epoch_alone_and_padding_moves():
    samplers, repeated = [ours.ClassAwareTargetSizeSampler(Classes(3, 4), 0, 2, rank) for rank in (0, 1)], set()
    for epoch in range(40):
        for sampler in samplers:
            sampler.set_epoch(epoch)
        assert list(samplers[0]) == list(samplers[0])
        counts = Counter(joined(map(list, samplers)))
        assert set(counts) == set(range(7))
        repeated.add(counts.most_common(1)[0][0])
    assert len(repeated) > 5


@pytest.mark.parametrize("consecutive", [False, True])
@pytest.mark.parametrize("gap", [0, 1, 3])
@pytest.mark.parametrize("options", [[10], [2], [3], [2, 3, 4]])
def test_scene_batches_are_full_and_even(consecutive, gap, options):
    sampler, used = ours.SceneBatchSampler(ten_frames(5), 10, 40, options, consecutive, gap), set()
    batches = list(sampler)
    assert len(batches) == len(sampler) == 40 and "SceneBatchSampler" in repr(sampler)
    for batch in batches:
        counts = list(Counter(index // 10 for index in batch).values())
        assert len(set(batch)) == 10 and set(counts[:-1]) <= {counts[0]}
        assert not consecutive or all(b == a + 1 for a, b in pairwise(batch) if a // 10 == b // 10)
        used.add(counts[0])
    assert used == set(options)


def test_scene_windows_do_not_cross_a_jump():
    with pytest.warns(UserWarning, match="shorter"):
        assert set(map(len, ours.SceneBatchSampler(ten_frames(5, 3), 10, 20, [10], True, 1))) == {5}
    for batch in ours.SceneBatchSampler(ten_frames(5, 3), 10, 20, [2, 3], True, 1):
        assert len(batch) == 10 and len({index // 5 for index in batch}) == len({index // 10 for index in batch})


@pytest.mark.parametrize(
    "times", [[i / 10 for i in range(10)], [None] * 10, [np.nan] * 10, [i / 10 - 2 for i in range(10)]]
)
@pytest.mark.parametrize("category_aware", [False, True])
def test_scene_timestamps_and_empty_sequences(times, category_aware):
    dataset = Videos({"empty": [], "a": list(zip(times, range(-1, 9), strict=True))}, {1: ["empty"], 2: ["a"]}, first=5)
    sampler = ours.SceneBatchSampler(dataset, 10, 3, [10], True, -1, category_aware=category_aware)
    assert list(sampler) == [list(range(5, 15))] * 3
    assert {type(index) for batch in ours.SceneBatchSampler(dataset, 2, 9, [2]) for index in batch} == {int}


def test_scene_ties_between_segments_are_fair():
    sampler = ours.SceneBatchSampler(Videos({"a": [(float(n + 1), n) for n in range(6)]}), 1, 3000, [2], True, 5)
    assert_follows(joined(sampler), dict.fromkeys(range(6), 1))


@pytest.mark.parametrize("labels", ["aaab", list(torch.tensor([7, 7, 7, 2])), [(1, 2)] * 3 + ["x"]])
def test_imbalanced(labels):
    sampler = ours.RandomImbalancedSampler(Speech(labels))
    assert_follows([index for _ in range(1000) for index in sampler], {0: 1, 1: 1, 2: 1, 3: 3})


def test_subset():
    sampler = ours.SubsetSampler([4, 4, 1])
    assert list(sampler) == list(sampler) == [4, 4, 1]
    assert ranks(lambda **place: ours.SubsetSampler([4, 5, 1], **place), 2) == [[4, 1], [5, 4]]


@pytest.mark.parametrize(
    "labels, languages, options, expected",
    [
        ([0, 0, 0, 0, 1, 1, 1], ["de", "fr"], {}, [[0, 4, 1, 5], [2, 6]]),
        ([0, 0, 0, 0, 1, 1, 1], ["de", "fr"], {"drop_last": True}, [[0, 4, 1, 5]]),
        ([0, 0, 0, 0, 1, 1, 1], ["de", "fr"], {"data_parallel_devices": 2}, [[0, 4, 1, 5]]),
        ([0, 1, 1, 1], ["de", "fr"], {"data_parallel_devices": 2}, []),
        ([0, 1, 2], [2, 1], {}, [[2, 1]]),
        (["fr", "nl", "de"], ["de", "fr"], {}, [[2, 0]]),
    ],
)
def test_perfect_batches(labels, languages, options, expected):
    sampler = ours.PerfectBatchSampler(Speech(labels), languages, 4, shuffle=False, **options)
    assert list(sampler) == expected and len(sampler) == len(expected)


def test_gallery():
    dataset = gallery(torch.tensor([0, 1, 1, 1, 1]), [0] * 5)
    for seed in range(20):
        shares = ranks(lambda seed=seed, **place: ours.RandomMultipleGallerySampler(dataset, seed=seed, **place), 2)
        assert sorted(map(sorted, shares)) == [[0, 0, 0, 0], [1, 2, 3, 4]]
    assert list(ours.RandomMultipleGallerySampler([])) == []


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda: ours.ClassAwareAverageSampler(range(3)), r"num_classes\(\)"),
        (lambda: ours.ClassAwareAverageSampler(Classes(0, 0)), "at least one class"),
        (lambda: ours.ClassAwareAverageSampler(Classes(pairs=[(0, 5)], size=4)), "dataset's length"),
        (lambda: ours.ClassAwareAverageSampler(Classes(pairs=[(3, 1)], size=4)), "before its start"),
        (lambda: ours.ClassAwareAverageSampler(Classes(2), 2, 2), "rank must be below"),
        (lambda: ours.ClassAwareTargetSizeSampler(Classes(2, 2, size=20), 10), "target_size"),
        (lambda: ours.SceneBatchSampler(range(3), 2, 1, [1]), r"sequence_names\(\)"),
        (lambda: ours.SceneBatchSampler(Videos({}), 2, 1, [1]), "at least one sequence"),
        (lambda: ours.SceneBatchSampler(ten_frames(1), 0, 1, [1]), "batch_size"),
        (lambda: ours.SceneBatchSampler(ten_frames(1), 1, -1, [1]), "num_batches"),
        (lambda: ours.SceneBatchSampler(ten_frames(1), 1, 1, []), "option"),
        (lambda: ours.SceneBatchSampler(Videos({"a": [(0.0, 2), (0.0, 1)]}), 1, 1, [1], True), "unordered frames"),
        (lambda: ours.RandomImbalancedSampler(Speech([])), "empty"),
        (lambda: ours.RandomImbalancedSampler(Speech([0, None])), "missing.*row 1"),
        (lambda: ours.RandomImbalancedSampler(range(3)), "language"),
        (lambda: ours.PerfectBatchSampler(Speech([0, 0]), ["de", "fr"], 2), "'fr' has none"),
        (lambda: ours.PerfectBatchSampler(Speech([0, 1]), ["de", "fr"], 3), "multiple of 2"),
        (lambda: ours.PerfectBatchSampler(Speech([0, 1]), ["de", "fr"], 0), "batch_size"),
        (lambda: ours.PerfectBatchSampler(Speech([0, 1]), [], 2), "languages"),
        (lambda: ours.RandomMultipleGallerySampler(gallery([0], [0]), 0), "num_instances"),
        (lambda: ours.RandomMultipleGallerySampler([(1, 2)]), "triples"),
        (lambda: next(ours.ForeverDataIterator([])), "empty"),
        (lambda: list(ours.ForeverDataIterator(iter([1]))), "only once"),
        (lambda: ours.CombineDataset([]), "empty"),
        (lambda: ours.concatenate([]), "at least one"),
        (lambda: ours.concatenate([1, 2]), "joins tensors"),
        (lambda: ours.concatenate([{"a": torch.ones(1)}, {"a": torch.ones(1), "b": torch.ones(1)}]), "one structure"),
        (lambda: ours.concatenate([[torch.ones(1)], [torch.ones(1)] * 2]), "one structure"),
    ],
)
def test_refusals(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()


@pytest.mark.parametrize("workers", [0, 2])
def test_forever_advances_on_every_rank_and_resumes(workers):
    plan, place = ig.shuffled(12).batch(2), {"seed": 0, "rank": 1, "world_size": 2}
    expected = [batch for epoch in range(2, 6) for batch in listed(plan.shard(epoch=epoch, **place))]
    bare = DataLoader(range(12), batch_sampler=ours.BatchSampler(plan, **place), num_workers=workers)
    bare.batch_sampler.set_epoch(2)
    assert listed(islice(ours.ForeverDataIterator(bare), 12)) == expected
    for stop in (3, 4):
        first, second = (ours.Loader(range(12), plan, num_workers=workers, **place) for _ in range(2))
        first.set_epoch(2)
        endless = ours.ForeverDataIterator(first, "cpu")
        seen = listed(islice(endless, stop))
        second.load_state_dict(first.state_dict())
        assert seen + listed(islice(ours.ForeverDataIterator(second), 12 - stop)) == expected and len(endless) == 3


def test_forever_advances_a_distributed_sampler():
    assert list(islice(ours.ForeverDataIterator([1, 2]), 5)) == [1, 2, 1, 2, 1]
    loader = DataLoader(range(20), 20, sampler=DistributedSampler(range(20), 1, 0))
    assert len(set(map(tuple, listed(islice(ours.ForeverDataIterator(loader), 4))))) == 4


def test_send_to_device_keeps_containers_and_leaves_the_original():
    leaf, One = torch.ones(1), namedtuple("One", "only")
    nested = [One(leaf), defaultdict(list, a=leaf), UserDict(a=leaf), MappingProxyType({"a": leaf}), (leaf, "s", None)]
    moved = ours.send_to_device(nested, "meta")
    assert list(map(type, moved)) == list(map(type, nested)) and moved[1].default_factory is list
    assert all(tensor.is_meta for tensor in (moved[0].only, *(part["a"] for part in moved[1:4]), moved[4][0]))
    assert moved[4][1:] == ("s", None) and not any(part["a"].is_meta for part in nested[1:4])


def seed_everything(seed):
    for generator in (random.seed, np.random.seed, torch.manual_seed):
        generator(seed)


PEOPLE = gallery(np.arange(200) // 10, np.arange(200) % 3)
UNSEEDED = [
    lambda **options: ours.RandomMultipleGallerySampler(PEOPLE, 1, **options),
    lambda **options: ours.SceneBatchSampler(ten_frames(5), 4, 9, [2], **options),
    lambda **options: ours.RandomImbalancedSampler(Speech("aaab" * 9), **options),
    lambda **options: ours.PerfectBatchSampler(Speech([0, 1] * 20), [0, 1], 4, **options),
]


@pytest.mark.parametrize("build", UNSEEDED)
def test_an_unseeded_drop_in_follows_the_global_generators(build):
    def run(number, **options):
        seed_everything(number)
        kept = build(**options)
        return [list(kept), list(kept), list(build(**options)), list(build(**options))]

    assert run(1) == run(1) != run(2) and len(set(map(repr, run(1)))) == 4
    assert run(1, seed=0) == run(2, seed=0) == run(3, rank=0, world_size=1)
    unbroken, orders = build(), []
    for epoch in range(3):
        seed_everything(7 + epoch)
        orders.append(list(unbroken))
    seed_everything(7 + 2)
    assert list(build()) == orders[2]


@pytest.mark.parametrize("build", UNSEEDED)
@pytest.mark.parametrize("options", [{}, {"seed": 0}])
def test_an_unseeded_drop_in_adopts_the_seed_of_a_state(build, options):
    first, second = iter(build(**options)), iter(build())
    list(islice(first, 4))
    state = first.state_dict()
    second.load_state_dict(state)
    assert list(second) == list(first)
    with pytest.raises(ValueError, match=r"without seed=|seed=0"):
        iter(build(seed=5)).load_state_dict(state)


def test_a_gallery_that_is_built_anew_each_epoch_reaches_its_items():
    seed_everything(0)
    assert len({index for _ in range(50) for index in ours.RandomMultipleGallerySampler(PEOPLE, 1)}) > 190


@pytest.mark.parametrize("place", [{}, {"rank": 1, "world_size": 3}, {"rank": 2, "world_size": 3}])
def test_the_gallerys_plan_gives_the_batches_of_the_bare_sampler(place):
    sampler = ours.RandomMultipleGallerySampler(PEOPLE, 4, seed=0, **place)
    first, second = (ours.Loader(range(200), sampler.plan, 12, seed=0, **place) for _ in range(2))
    expected = listed(DataLoader(range(200), 12, sampler=sampler))
    seen = listed(islice(first, 2))
    second.load_state_dict(first.state_dict())
    assert seen + listed(second) == expected and len(first) == len(expected) and len(first.sampler) == len(sampler)
    joined_shard, bare_shard = (plan.shard(seed=0, epoch=0, **place) for plan in (sampler.plan.batch(12), sampler.plan))
    assert joined_shard.padding().tolist() == bare_shard.padding().tolist()
    with pytest.raises(ValueError, match="multiple of num_instances=4"):
        ours.Loader(range(200), sampler.plan, seed=0)


def test_assigned_arguments_take_effect():
    scenes = ours.SceneBatchSampler(ten_frames(5), 4, 9, [2], consecutive_frames_max_gap=3)
    scenes.num_batches, scenes.batch_size, scenes.dataset = 3, 6, ten_frames(3)
    assert [len(batch) for batch in scenes if max(batch) < 30] == [6] * len(scenes) == [6] * 3
    assert (scenes.images_per_seq_options, scenes.consecutive_frames_max_gap, scenes.category_aware) == ([2], 3, True)
    with pytest.raises(ValueError, match="batch_size"):
        scenes.batch_size = 0
    assert scenes.batch_size == 6
    subset = ours.SubsetSampler([1])
    subset.indices = [5, 4]
    assert list(subset) == [5, 4]
    classes = ours.ClassAwareDistributedSampler(Classes(2, 2))
    classes.dataset, classes.shuffle, classes.num_samples_cls = Classes(1, 2), False, 2
    assert list(classes) == [0, 1, 0, 2] and (classes.num_samples, classes.total_size) == (4, 4)
    forever = ours.ForeverDataIterator([1, 2])
    next(forever)
    forever.data_loader = [7]
    assert next(forever) == 7 and len(forever) == 1


def test_what_the_originals_accept():
    assert len(ours.PerfectBatchSampler(Speech("abab"), {"a": 0, "b": 1}.keys(), 2)) == 2
    assert len(ours.PerfectBatchSampler(Speech([-1, 0, 1]), [-1, 0, 1], 3)) == 1
    assert len(ours.RandomImbalancedSampler(Speech([-1, 0, 1]))) == 3
    for seed in range(9):
        blocks = ours.RandomMultipleGallerySampler(gallery([-1, -1, 0, 1], [None, 1, -1, 0]), 2, seed=seed)
        assert sorted(blocks) == [0, 1, 2, 2, 3, 3]
    assert ours.CombineDataset([["a", "b", "c"], ["x", "y"]])[:2] == ["a", "b", "x", "y"]


def test_combine_dataset():
    combined = ours.CombineDataset(iter([[("a", 0), ("b", 1), ("c", 2)], [("x",), ("y",)], ["no", "yes"]]))
    assert len(combined) == len(list(combined)) == 2 and combined[1] == combined[-1] == ["b", 1, "y", "yes"]


def test_concatenate():
    batches = [{"x": (torch.tensor([n]), np.array([n])), "names": [f"a{n}"] * n} for n in (1, 2)]
    merged = ours.concatenate(batches)
    assert listed(merged["x"]) == [[1, 2], [1, 2]] and merged["names"] == ["a1", "a2", "a2"]
