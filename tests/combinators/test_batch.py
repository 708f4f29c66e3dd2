import numpy as np
import pytest
import slow_combinators as slow
from catalogue import flat_plans, listed, seeds
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig


@given(flat_plans(1), st.integers(1, 9), st.integers(1, 9), seeds)
def test_parts_take_turns_and_the_rest_comes_last(flat, size, parts, seed):
    expected = slow.batches_in_parts(flat.indices(seed=seed, epoch=1).tolist(), size, parts)
    assert listed(flat.batch(size, parts=parts).shard(seed=seed, epoch=1)) == expected


@pytest.mark.parametrize("block_size, batch_size", [(1024, 32), (1000, 32), (250, 3)])
def test_a_rank_touches_few_of_512_blocks(block_size, batch_size):
    plan = ig.block_shuffled(512 * block_size, block_size=block_size, window=2).batch(batch_size, parts=64)
    shares = [plan.indices(seed=0, epoch=0, rank=rank, world_size=64) for rank in range(64)]
    assert max(len(np.unique(share // block_size)) for share in shares) <= 12
    assert np.array_equal(np.sort(np.concatenate(shares)), np.arange(512 * block_size))


@pytest.mark.parametrize("start", [0, 20])
def test_each_worker_keeps_to_its_own_parts_after_a_resume_too(start):
    plan = ig.sequential(1200).batch(5, parts=12)
    for rank in range(2):
        batches = np.array(list(plan.shard(rank=rank, world_size=2, start=start)))
        assert [len(np.unique(batches[worker::3] // 100)) for worker in range(3)] == [2, 2, 2]


def test_only_parts_put_the_batch_size_in_the_fingerprint():
    flat = ig.shuffled(100)
    plans = [flat.batch(2), flat.batch(2, parts=2), flat.batch(2, parts=5), flat.batch(5, parts=2)]
    assert len({plan.fingerprint for plan in plans}) == 4
    assert flat.batch(5, interleaved=True).fingerprint == flat.fingerprint


def test_absurd_parts_leave_all_to_the_rest():
    assert listed(ig.sequential(3).batch(2**62, parts=2**62).shard()) == [[0, 1, 2]]


@pytest.mark.parametrize("size", [96, 101])
def test_interleaved_copies_go_to_different_ranks(size):
    flat = ig.shuffled(size).repeat_augment(3)
    for rank in range(4):
        share = flat.batch(8, interleaved=True).over(range(size)).indices(seed=0, epoch=0, rank=rank, world_size=4)
        assert np.array_equal(share, flat.indices(seed=0, epoch=0, rank=rank, world_size=4))
        assert len(np.unique(share[: size // 4])) == size // 4
