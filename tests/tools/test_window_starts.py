import numpy as np
import pytest
import slow
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig

small = st.integers(1, 4)


@pytest.mark.parametrize("convert", [np.array, list, lambda ids: [f"video {number}" for number in ids], ig.Groups])
@given(st.lists(st.lists(small, min_size=1, max_size=12), min_size=1, max_size=6), small, small, small, st.randoms())
def test_window_starts(convert, steps, gap, size, stride, rng):
    sequences = np.repeat(rng.sample(range(99), len(steps)), list(map(len, steps))).tolist()
    numbers = np.concatenate(list(map(np.cumsum, steps)))
    expected = slow.window_starts(sequences, numbers, gap, size, stride)
    for frames in ({"frame_numbers": numbers, "max_frame_gap": gap}, {"timestamps": numbers, "max_time_gap": gap}):
        starts = ig.window_starts(convert(sequences), size=size, stride=stride, **frames)
        assert starts.dtype == np.int64 and starts.tolist() == expected


def test_ten_videos_of_eight_frames_make_twenty_clips():
    clips = ig.shuffled(ig.window_starts(np.arange(80) // 8, size=4, stride=4))
    assert sorted(clips.indices(seed=0, epoch=0)) == list(range(0, 80, 4))


@pytest.mark.parametrize("size, starts", [(1, [0, 1, 4, 5, 7]), (2, [0, 4]), (3, [])])
def test_ignored_rows_are_in_no_window(size, starts):
    videos = ig.Groups([0, 0, -1, -1, 0, 0, -1, 1], ignore=-1)
    assert ig.window_starts(videos, size=size, timestamps=[0, 1, 9, 0, 4, 5, 0, 0]).tolist() == starts


@pytest.mark.parametrize(
    "sequences, frames, message",
    [
        (np.array([3, 3, 1, 3]), {}, "adjacent.*row 3"),
        (["a", "b", "a", "b"], {}, "adjacent.*row 2"),
        ([0, 0, 0], {"frame_numbers": [0, 2, 1]}, "1 after 2 at row 2"),
        ([0, 0, 0], {"timestamps": [0, 2, 1]}, "1 after 2 at row 2"),
        ([0, 0, 0], {"timestamps": [0, 2]}, "as long as sequences"),
        (np.array([0, 1, -1]), {}, "ignore=-1"),
        (np.array([], int), {}, "sequences must not be empty"),
    ],
)
def test_refusals(sequences, frames, message):
    with pytest.raises(ValueError, match=message):
        ig.window_starts(sequences, size=2, **frames)


def test_tum(real_data):
    data = real_data("tum_rgbd_frames")
    starts = ig.window_starts(data["sequence"], size=16, timestamps=data["timestamp_ns"], max_time_gap=10**8)
    assert starts.tolist() == slow.window_starts(data["sequence"].tolist(), data["timestamp_ns"], 10**8, 16, 1)


def test_a_missing_timestamp_hides_no_gap():
    times = {"timestamps": [1.0, np.nan, 100.0, 101.0], "max_time_gap": 2}
    with pytest.raises(ValueError, match="missing at row 1"):
        ig.window_starts([5] * 4, size=2, **times)
    assert ig.window_starts([5] * 4, size=2, frame_numbers=[1, 2, 99, 100], max_frame_gap=1, **times).tolist() == [0, 2]
