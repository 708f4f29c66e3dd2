import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import numpy as np
import pytest
from catalogue import listed, seeds, stream, unit_stream
from chance import assert_follows
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig

LISTS = st.lists(st.lists(st.integers(0, 20), min_size=1, max_size=5), max_size=20)


class Miscounted:
    """A sampler whose `len` is only an estimate, as some have."""

    def __init__(self, values):
        self.values = values

    def __len__(self):
        return 3

    def __iter__(self):
        return iter(self.values)


def fixed(order, **options):
    return ig.custom(lambda seed, epoch: order, **{"length": 3, "dataset_size": 9, "name": "fixed"} | options)


@given(LISTS, seeds)
def test_batches_stay_whole(lists, seed):
    assert listed(ig.batches(lists, shuffle=False).shard()) == lists
    assert sorted(listed(ig.batches(lists).shard(seed=seed, epoch=3))) == sorted(lists)


def test_the_order_of_batches_is_uniform():
    orders = stream(ig.batches([[0], [1], [2], [3]]), 2400).reshape(-1, 4)
    assert_follows(map(tuple, orders.tolist()), dict.fromkeys(permutations(range(4)), 1))


FORMS = {
    "tuples": lambda rows: tuple(map(tuple, rows)),
    "matrix": lambda rows: np.array(rows, np.uint8),
    "transposed": lambda rows: np.asfortranarray(rows),
    "arrays": lambda rows: list(np.array(rows, np.int32)),
    "unlike arrays": lambda rows: [np.array(rows[0], np.uint64), np.array(rows[1], float), rows[2]],
    "objects": lambda rows: np.fromiter(map(np.array, rows), object),
    "ranges": lambda rows: [range(row[0], row[0] + 2) for row in rows],
    "generators": lambda rows: map(iter, rows),
    "dict values": lambda rows: dict(enumerate(rows)).values(),
    "sampler": lambda rows: Miscounted(map(Miscounted, rows)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_batches_come_in_any_form(form):
    rows = [[4, 5], [0, 1], [7, 8]]
    assert ig.batches(form(rows)).fingerprint == ig.batches(rows).fingerprint
    assert listed(fixed(form(rows), batched=True).shard(seed=0, epoch=0)) == rows


@pytest.mark.parametrize("library, build", [("torch", "tensor"), ("pyarrow", "array"), ("pandas", "Series")])
def test_batches_come_from_other_libraries(library, build):
    rows, build = [[4, 5], [0, 1]], getattr(pytest.importorskip(library), build)
    assert ig.batches(build(rows)).fingerprint == ig.batches(map(build, rows)).fingerprint
    assert listed(ig.batches(build(rows), shuffle=False).shard()) == rows


def test_make_gets_the_seed_and_epoch_and_runs_once_an_epoch():
    calls = []

    def make(seed, epoch):
        calls.append((seed, epoch))
        return (row for row in range(9, 0, -1))

    plan = ig.custom(make, length=9, dataset_size=10, name="down").batch(2)
    assert len(plan) == 5 and calls == []
    for epoch in range(2):
        with ThreadPoolExecutor(3) as pool:
            shards = [plan.shard(seed=2**64 - 1, epoch=epoch, rank=rank, world_size=3) for rank in range(3)]
            assert list(pool.map(listed, shards)) == [[[9, 8], [3]], [[7, 6], [2]], [[5, 4], [1]]]
    assert calls == [(2**64 - 1, 0), (2**64 - 1, 1)]


def test_make_runs_once_for_each_of_its_epochs_inside_a_mix():
    epochs = []
    source = ig.custom(lambda seed, epoch: epochs.append(epoch) or range(10), length=10, dataset_size=10, name="up")
    stream(ig.mix([source, ig.shuffled(5)], [1, 1], num_samples=14), 5)
    assert epochs == [0, 1, 2, 3]


def test_custom_keeps_a_copy_of_each_order():
    order = np.arange(3)
    shard = fixed(order).shard(seed=0, epoch=0)
    assert shard[0] == 0
    order[:] = 2**40
    assert list(shard) == [0, 1, 2]


def test_batches_of_unknown_size_are_cut_right_beside_others():
    own = fixed([[0], [1, 2, 3], [4, 5]], batched=True)
    batches = unit_stream(ig.mix([own, ig.sequential(6).batch(2)]), 1)
    assert sorted(batches) == [[0], [1, 2, 3], [4, 5], [9, 10], [11, 12], [13, 14]]


def test_ranks_can_compare_what_was_made():
    def made(order, epoch):
        plan = ig.stack([fixed(order), ig.shuffled(3)], [1, 1])
        assert list(plan.made_orders()) == []
        plan.indices(seed=0, epoch=epoch)
        return dict(plan.made_orders())

    assert made([1, 2, 3], 0) == made(np.int8([1, 2, 3]), 0) != made([1, 3, 2], 0)
    assert made([1, 2, 3], 0).keys() == made([1, 3, 2], 0).keys() != made([1, 2, 3], 1).keys()


def backwards(seed, epoch):
    return np.arange(100_000)[::-1]


def test_a_pickle_holds_no_orders():
    plan = ig.custom(backwards, length=100_000, dataset_size=100_000, name="backwards")
    plan.indices(seed=0, epoch=0)
    assert len(pickle.dumps(plan)) < 1000


def test_the_fingerprint_follows_the_name_and_what_the_order_depends_on():
    values = [(), 1, 1.5, "1", None, [1], ["1"], ["a;b"], ["a", "b"], [1, 2], [[1], [2]], np.array([[1, 2]])]
    values += [{"a": 1}, {"a": 2}, (1, "a", np.arange(3)), (1, "a", np.arange(4)), ig.shuffled(3), ig.Groups([0, 1])]
    plans = [fixed([], depends_on=value) for value in values]
    plans += [fixed([], name="other"), fixed([], length=4), fixed([], dataset_size=8), fixed([], batched=True)]
    assert len({plan.fingerprint for plan in plans}) == len(plans)


@pytest.mark.parametrize(
    "one, other",
    [
        ([1, 2], np.array([1, 2], ">i2")),
        ((0.5, 2.0), np.float32([0.5, 2])),
        ([3, ["a", "bc"]], (np.int8(3), np.array(["a", "bc"]))),
        ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
    ],
)
def test_equal_dependencies_give_one_fingerprint_in_any_container(one, other):
    assert fixed([], depends_on=one).fingerprint == fixed([], depends_on=other).fingerprint


@pytest.mark.parametrize(
    "order, batched, error, message",
    [
        ([0, 1], False, ValueError, "length=3 indices, got 2"),
        (Miscounted([0, 1]), False, ValueError, "length=3 indices, got 2"),
        (iter(int, 1), False, ValueError, "length=3 indices, got at least 4"),
        ([0, 9, 1], False, ValueError, "below dataset_size=9, got 9 at row 1"),
        ([0, 1, -1], False, ValueError, "at least 0, got -1 at row 2"),
        ([0, 0.5, 1], False, ValueError, "whole numbers"),
        ([0, None, 1], False, ValueError, "missing"),
        (np.ones(3, bool), False, TypeError, "flatnonzero"),
        ({0, 1, 2}, False, TypeError, "a list, an array or a generator"),
        (None, False, TypeError, "got None"),
        ([[0, 1], [2, 3], [4, 5]], False, TypeError, "pass batched=True"),
        ([0, 1, 2], True, TypeError, "pass batched=False"),
        (Miscounted([[0], [1]]), True, ValueError, "length=3 batches, got 2"),
        ([[0], [], [1]], True, ValueError, "got 0 at row 1"),
        ([[0], [1], [2, 9]], True, ValueError, "below dataset_size=9, got 9"),
        ([[0], {1}, [2]], True, TypeError, "row 1 of"),
        ([[0], [[1, 2]], [2]], True, (TypeError, ValueError), "one"),
    ],
)
def test_no_mistake_of_make_reaches_a_kernel(order, batched, error, message):
    with pytest.raises(error, match=message) as caught:
        fixed(order, batched=batched).indices(seed=4, epoch=2)
    assert "custom('fixed') for seed 4 and epoch 2" in str(caught.value)


def test_parts_do_not_make_an_epoch_again():
    made = []
    own = ig.custom(lambda seed, epoch: made.append(epoch) or range(1000), length=1000, dataset_size=1000, name="own")
    ig.mix([own, ig.shuffled(9000)], [1, 1], num_samples=16000).batch(32, parts=8).indices(seed=0, epoch=0)
    assert sorted(made) == list(range(8))


def test_what_an_order_depends_on_hashes_alike_as_lists_and_as_arrays():
    def fingerprint(values):
        return ig.custom(lambda seed, epoch: [0], length=1, dataset_size=1, name="a", depends_on=values).fingerprint

    row = np.arange(8, dtype=np.uint8)
    matrix = row.reshape(2, 4)
    assert fingerprint(row) == fingerprint(list(row)) != fingerprint(matrix) == fingerprint(matrix.tolist())
    assert fingerprint([[1], [2, 3]]) != fingerprint([[1, 2], [3]])
