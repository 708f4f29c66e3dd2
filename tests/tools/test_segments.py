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
        ({"frame_numbers": [], "max_frame_gap": 1}, [0]),
    ],
)
def test_segments(arguments, offsets):
    assert ig.split_segments(**arguments).tolist() == offsets
