import random

import numpy as np
import pytest
import slow
from catalogue import listed
from chance import assert_follows, assert_same_law

import idxgen as ig

pytestmark = pytest.mark.filterwarnings("ignore:a batch is shorter")


def batches(sequences, count=20_000, **options):
    return list(map(tuple, listed(ig.scenes(sequences, num_batches=count, **options).shard(seed=0, epoch=0))))


@pytest.mark.parametrize("refill", [False, True])
@pytest.mark.parametrize(
    "sequences, size, options, categories, numbers",
    [
        ([0, 1, 0, 2, 0], 3, [1, 2, 2], None, None),
        ([0, 1, 2, 3, 3], 2, [1], [0, 1, 1, 2, 2], None),
        ([0, 1, 2, 3], 3, [1], [0, 1, 1, 1], None),
        ([0, 1, 1, 2, 3], 4, [2, 5], [0, 1, 1, 1, 0], None),
        ([0] * 9 + [1], 3, [1, 2, 3, 4], None, [21, 0, 1, 2, 3, 10, 11, 20, 22, 0]),
        ([0] * 5 + [1] * 2, 3, [3, 7], [0] * 5 + [1] * 2, [0, 1, 5, 6, 9, 0, 1]),
    ],
)
def test_by_distribution(sequences, size, options, categories, numbers, refill):
    rng, windows = random.Random(0), {"consecutive": True, "frame_numbers": numbers, "max_frame_gap": 1}
    windows = {"short": "keep"} | (windows if numbers else {})
    ours = batches(
        sequences, batch_size=size, frames_per_sequence=options, categories=categories, refill=refill, **windows
    )
    theirs = [tuple(slow.scene_batch(sequences, size, options, rng, categories, numbers, 1, refill)) for _ in ours]
    assert_same_law(ours, theirs)


def test_the_worked_window():
    frames = {"frame_numbers": [0, 1, 2, 3, 10, 11, 20, 21, 22], "timestamps": [0.0] * 9, "max_frame_gap": 1}
    ours = batches([0] * 9, batch_size=3, frames_per_sequence=3, consecutive=True, **frames)
    assert_follows(ours, {(0, 1, 2): 2, (1, 2, 3): 2, (6, 7, 8): 3})


def test_refill_fills_what_upstream_leaves_short():
    assert set(map(len, batches(range(6), 50, batch_size=4, frames_per_sequence=2, short="keep"))) == {4}
    with pytest.warns(UserWarning, match="shorter than batch_size=4"):
        assert set(map(len, batches(range(6), 50, batch_size=4, frames_per_sequence=2, refill=False))) == {2}


def test_a_large_batch_has_no_sequence_twice():
    sequences = np.arange(3000)
    for batch in batches(sequences, 5, batch_size=2900, frames_per_sequence=1, categories=sequences // 2 % 1400):
        assert len(set(batch)) == 2900


def test_frames_are_ordered_by_time_then_number():
    columns = {"batch_size": 4, "frames_per_sequence": 4, "consecutive": True, "frame_numbers": [0, 9, 8, 7]}
    assert batches([0] * 4, 1, timestamps=[3, -1, 2, 2], **columns) == [(1, 3, 2, 0)]
    assert batches([0] * 4, 1, timestamps=[3, None, 2, 1], **columns) == [(0, 3, 2, 1)]


def test_tum(real_data):
    data = real_data("tum_rgbd_frames")
    order = np.random.default_rng(0).permutation(len(data["sequence"]))
    sequences, times = data["sequence"][order], data["timestamp_ns"][order]
    cuts = [ig.split_segments(timestamps=np.sort(times[sequences == s]), max_time_gap=10**8) for s in range(11)]
    assert sum(len(offsets) - 2 for offsets in cuts) == 4
    options = {"consecutive": True, "timestamps": times, "max_time_gap": 10**8, "frames_per_sequence": 16}
    windows = np.reshape(
        batches(sequences, 3000, batch_size=48, categories=data["sequence_group"][sequences], **options), (-1, 16)
    )
    assert (np.diff(data["frame"][order][windows]) == 1).all() and np.diff(times[windows]).max() <= 10**8
    assert (np.sort(data["sequence_group"][sequences[windows[:, 0]]].reshape(-1, 3)) == [0, 1, 2]).all()
