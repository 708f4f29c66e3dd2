import numpy as np
import pytest
from catalogue import any_plans, joined, seeds
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig


@pytest.mark.filterwarnings("ignore:a batch is shorter")
@given(any_plans(), st.integers(1, 9), st.sampled_from([None, "pad", "exact"]), seeds)
def test_results_come_back_by_index_without_the_padding(plan, world_size, tail, seed):
    run = {"seed": seed, "epoch": 1, "tail": tail}
    shards = [plan.shard(rank=rank, world_size=world_size, **run) for rank in range(world_size)]
    results = [np.where(shard.padding(), -1, 3 * shard.indices()) for shard in shards]
    expected = sorted(3 * index for index in joined(plan.shard(seed=seed, epoch=1)))
    assert ig.in_dataset_order(plan, results, **run).tolist() == expected


def test_predictions_of_three_ranks_for_ten_rows():
    logits = np.arange(40, dtype=np.float32).reshape(10, 4)
    plan = ig.sequential(10).batch(2)
    results = [logits[plan.indices(rank=rank, world_size=3, tail="pad")] for rank in range(3)]
    for form in (results, np.stack(results)):
        ordered = ig.in_dataset_order(plan, form, tail="pad")
        assert np.array_equal(ordered, logits) and ordered.dtype == np.float32


@pytest.mark.parametrize("world_size", [1, 2, 4])
@pytest.mark.parametrize("cut", [lambda flat: flat, lambda flat: flat.batch(2), lambda flat: ig.mix([flat.batch(4)])])
def test_copies_keep_their_order_in_the_epoch(cut, world_size):
    positions, plan = (
        cut(ig.sequential(15)),
        cut(ig.sequential([4, 3, 2, 1, 0]).over(range(5), dataset_size=5).repeat(3)),
    )
    run = {"seed": 0, "epoch": 0, "tail": "pad"}
    results = [positions.indices(rank=rank, world_size=world_size, **run) for rank in range(world_size)]
    assert ig.in_dataset_order(plan, results, **run).tolist() == np.arange(15).reshape(5, 3)[::-1].ravel().tolist()


def test_ranks_without_results_and_results_of_unequal_lengths():
    assert ig.in_dataset_order(ig.sequential(2), [np.ones((1, 3), np.int8)] * 2 + [[]]).dtype == np.int8
    assert ig.in_dataset_order(ig.sequential(3), [[[1], [3]], [[2, 2]]]).tolist() == [[1], [2, 2], [3]]
    assert ig.in_dataset_order(ig.sequential(2), iter([[(1, "a")], [(2, "b")]])).tolist() == [(1, "a"), (2, "b")]


def test_tensors_that_numpy_cannot_read():
    torch = pytest.importorskip("torch")
    results = [torch.tensor([0.5, 2], dtype=torch.bfloat16), torch.tensor([1.0], requires_grad=True)]
    assert ig.in_dataset_order(ig.sequential(3), results).tolist() == [0.5, 1, 2]


def test_advice():
    flat = ig.sequential(6)
    batches = [list(flat.batch(2).shard(rank=rank, world_size=2)) for rank in range(2)]
    with pytest.raises(ValueError, match=r"3 indices of rank 0 of 2, got 2. Join each rank's batches.*batch\(B\)"):
        ig.in_dataset_order(flat, batches)
    assert ig.in_dataset_order(flat.batch(2), list(map(np.concatenate, batches))).tolist() == list(range(6))
    with pytest.raises(TypeError, match=r"pass \[results\]"):
        ig.in_dataset_order(flat, np.arange(6))
    assert ig.in_dataset_order(flat, [np.arange(6)]).tolist() == list(range(6))
    outputs = [{"loss": [0, 2, 4]}, {"loss": [1, 3, 5]}]
    with pytest.raises(TypeError, match="one key at a time"):
        ig.in_dataset_order(flat, outputs)
    assert ig.in_dataset_order(flat, [output["loss"] for output in outputs]).tolist() == list(range(6))
    tokens = [np.zeros((3, 2)), np.zeros((3, 5))]
    with pytest.raises(ValueError, match="pass each rank's as a list"):
        ig.in_dataset_order(flat, tokens)
    assert list(map(len, ig.in_dataset_order(flat, list(map(list, tokens))))) == [2, 5] * 3


def test_records_keep_their_large_integers():
    records = [(2**60 + row, row / 2) for row in range(4)]
    assert ig.in_dataset_order(ig.sequential(4), [records[0::2], records[1::2]]).tolist() == records
