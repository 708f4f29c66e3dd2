import random
import re

import numpy as np
import pytest
import slow
from catalogue import listed
from chance import assert_follows, assert_same_law
from hypothesis import given
from hypothesis import strategies as st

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


VIDEOS = np.arange(50).repeat([5] * 5 + [20] * 45)
CLIPS = {"batch_size": 32, "frames_per_sequence": 8}


@pytest.mark.parametrize("consecutive", [False, True])
def test_short_videos_are_refused_or_skipped_or_kept(consecutive):
    with pytest.raises(ValueError, match=r'5 of 50 sequences.*short="skip".*short="keep"'):
        batches(VIDEOS, 1, consecutive=consecutive, **CLIPS)
    clips = VIDEOS[np.reshape(batches(VIDEOS, 1000, consecutive=consecutive, short="skip", **CLIPS), (-1, 8))]
    assert (clips == clips[:, :1]).all() and set(clips[:, 0]) == set(range(5, 50))
    assert set(VIDEOS[np.ravel(batches(VIDEOS, 1000, consecutive=consecutive, short="keep", **CLIPS))]) == set(VIDEOS)


def test_a_video_is_as_long_as_its_longest_segment():
    windows = {"consecutive": True, "frame_numbers": [0, 1, 5, 6, 0, 1, 2], "max_frame_gap": 1}
    options = {"batch_size": 3, "frames_per_sequence": 3, **windows}
    with pytest.raises(ValueError, match="sequence 'a' gives 2"):
        batches(list("aaaabbb"), 1, **options)
    assert set(batches(list("aaaabbb"), 20, short="skip", **options)) == {(4, 5, 6)}


@pytest.mark.parametrize("options", [{"refill": False}, {"frames_per_sequence": [4, 8]}, {"batch_size": 5}])
def test_short_videos_pass_where_no_clips_are_promised(options):
    assert batches(VIDEOS, 9, **CLIPS | options) == batches(VIDEOS, 9, short="keep", **CLIPS | options)


def test_skipping_is_the_plan_of_the_other_videos():
    rows = np.flatnonzero(VIDEOS >= 5)
    options = {"consecutive": True, "batch_size": 16, "frames_per_sequence": [2, 8]}
    ours = batches(VIDEOS, 50, short="skip", categories=VIDEOS // 4, **options)
    assert np.array_equal(ours, rows[np.array(batches(VIDEOS[rows], 50, categories=VIDEOS[rows] // 4, **options))])


def test_an_ignored_category_is_not_even_used_to_refill():
    categories = ig.Groups(np.where(VIDEOS < 45, -1, 0), ignore=-1)
    assert set(VIDEOS[np.ravel(batches(VIDEOS, 50, categories=categories, **CLIPS))]) == set(range(45, 50))


@given(st.lists(st.integers(1, 6), min_size=1, max_size=6), st.integers(1, 12), st.integers(1, 5), st.booleans())
def test_the_advice_for_short_batches_leads_to_full_ones(sizes, batch_size, k, refill):
    videos = np.arange(len(sizes)).repeat(sizes)
    options = {"batch_size": batch_size, "frames_per_sequence": k, "refill": refill, "short": "keep"}
    for _ in range(3):
        plan = ig.scenes(videos, num_batches=300, categories=videos % 2, **options)
        if (advice := plan.description.short_batches) is None:
            break
        most = re.search(r"batch_size of at most (\d+)", advice)
        assert most or "refill=True" in advice
        options |= {"batch_size": int(most[1])} if most else {"refill": True}
    assert advice is None and set(map(len, plan.shard(seed=0, epoch=0))) == {options["batch_size"]}


def test_the_warning_tells_of_too_few_videos():
    with pytest.warns(UserWarning, match="at most 16, which is all that its 2 sequences give"):
        batches([0] * 100 + [1] * 100, 1, **CLIPS)
