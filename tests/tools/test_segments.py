import datetime

import numpy as np
import pytest

import idxgen as ig

MOMENT = datetime.datetime(2024, 3, 31, tzinfo=datetime.timezone.utc)


NANOSECONDS = 1_700_000_000_000_000_000 + np.array([0, 100, 201, 301])


@pytest.mark.parametrize(
    "arguments, offsets",
    [
        ({"timestamps": [i / 10 for i in range(100)], "max_time_gap": 0.1}, [0, 100]),
        ({"timestamps": np.arange(100, dtype=np.float32) / 10, "max_time_gap": 0.1}, [0, 100]),
        ({"timestamps": 1.7e9 + np.arange(100) * 0.1, "max_time_gap": 0.1}, [0, 100]),
        ({"timestamps": [0, 0.1, 0.20001], "max_time_gap": 0.1}, [0, 2, 3]),
        ({"timestamps": (np.arange(9000, dtype=np.float32) / 10).tolist(), "max_time_gap": 0.1}, [0, 9000]),
        ({"timestamps": (1.3e9 + np.arange(100) / 10) - 1.3e9, "max_time_gap": 0.1}, [0, 100]),
        ({"timestamps": [1e7, 1e7 + 1, 1e7 + 3], "max_time_gap": 1}, [0, 2, 3]),
        ({"timestamps": [2**63, 2**63 + 1, 2**63 + 100], "max_time_gap": 1}, [0, 2, 3]),
        ({"timestamps": [datetime.date(2024, 1, day) for day in (1, 2, 9)], "max_time_gap": 1}, [0, 2, 3]),
        ({"timestamps": [5, 5, 5.1, 5.1], "frame_numbers": [0, 0, 1, 1], "max_time_gap": 0.1}, [0, 4]),
        ({"timestamps": NANOSECONDS, "max_time_gap": 100}, [0, 2, 4]),
        ({"timestamps": [*NANOSECONDS.tolist(), None], "max_time_gap": 100.5}, [0, 2, 5]),
        ({"timestamps": NANOSECONDS.astype("M8[ns]"), "max_time_gap": 100}, [0, 2, 4]),
        ({"timestamps": np.array([0, 1, 3], "M8[s]"), "max_time_gap": np.timedelta64(1999, "ms")}, [0, 2, 3]),
        (
            {
                "timestamps": [MOMENT + datetime.timedelta(seconds=s) for s in (0, 1, 3)],
                "max_time_gap": datetime.timedelta(seconds=1),
            },
            [0, 2, 3],
        ),
        ({"timestamps": [-(2**63), 2**63 - 1], "max_time_gap": 5}, [0, 1, 2]),
        ({"timestamps": [-2.0, -1.95, -1], "frame_numbers": [5, 4, 3], "max_time_gap": 0.1}, [0, 2, 3]),
        ({"timestamps": [np.nan, None, 7], "frame_numbers": [-1, 0, 1], "max_time_gap": 0.1}, [0, 3]),
        ({"timestamps": [0, 0, 0], "frame_numbers": [-1, 1, 4], "max_frame_gap": 2}, [0, 2, 3]),
        ({"timestamps": [1, 2, 9], "frame_numbers": [0, 5, 6], "max_frame_gap": 1, "max_time_gap": 1}, [0, 1, 2, 3]),
        ({"frame_numbers": [9, 0, 50], "max_frame_gap": -1}, [0, 3]),
        ({"frame_numbers": [0, 50], "max_frame_gap": float("inf")}, [0, 2]),
        ({"frame_numbers": [], "max_frame_gap": 1}, [0]),
    ],
)
def test_segments(arguments, offsets):
    assert ig.split_segments(**arguments).tolist() == offsets


class Autumn(datetime.tzinfo):
    """The clocks go back from 3:00 to 2:00."""

    def utcoffset(self, moment):
        return datetime.timedelta(hours=1 if moment.hour >= 3 or moment.fold else 2)


def test_zoned_datetimes_go_by_the_instant():
    zone = Autumn()
    clock = [(2, 40, 0), (2, 55, 0), (2, 10, 1), (2, 25, 1), (3, 30, 0)]
    times = [datetime.datetime(2024, 10, 27, hour, minute, tzinfo=zone, fold=fold) for hour, minute, fold in clock]
    assert ig.split_segments(timestamps=times, max_time_gap=datetime.timedelta(minutes=15)).tolist() == [0, 4, 5]
    plan = ig.scenes([0] * 5, batch_size=5, num_batches=1, frames_per_sequence=5, consecutive=True, timestamps=times)
    assert plan.indices(seed=0, epoch=0).tolist() == [0, 1, 2, 3, 4]
