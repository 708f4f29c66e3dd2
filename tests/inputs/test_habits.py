"""Ordinary ways to write an argument all give the clean result."""

from collections import deque
from itertools import repeat

import numpy as np
import pytest

import idxgen as ig

NUMBERS = [3, 1, 4, 7, 0, 2]
LAZY = {
    "generator": lambda values: (value for value in values),
    "map": lambda values: map(len, ["x" * value for value in values]),
    "keys": lambda values: dict.fromkeys(values).keys(),
    "values": lambda values: dict(enumerate(values)).values(),
    "deque": deque,
    "where": lambda values: (np.array(values),),
}
USES = {
    "items": ig.shuffled,
    "indices": lambda column: ig.shuffled(6).over(column),
    "labels": ig.balanced,
    "weights": ig.weighted,
    "shares": lambda column: ig.mix([ig.shuffled(9)] * 6, column),
    "lengths": lambda column: ig.bucketed(column, max_tokens=9),
    "cameras": lambda column: ig.identities([0] * 6, p=1, k=2, cameras=column),
    "classes": lambda column: ig.round_robin(range(8), batch_size=6, classes=column),
    "block_size": lambda column: ig.block_shuffled(17, block_size=column, window=2),
    "choice": lambda column: ig.sequential(ig.capped_choice(column, 3, replace=False, seed=0)),
    "windows": lambda column: ig.sequential(ig.window_starts(column, size=1)),
    "timestamps": lambda column: ig.scenes(
        [0] * 6, batch_size=2, num_batches=2, frames_per_sequence=2, consecutive=True, timestamps=column
    ),
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("form", LAZY)
def test_lazy_columns(form, use):
    assert USES[use](LAZY[form](NUMBERS)).fingerprint == USES[use](NUMBERS).fingerprint


def test_where_and_repeat():
    assert ig.sequential(np.where([0, 1, 1])).indices().tolist() == [1, 2]
    assert ig.Groups(repeat("a", 3)).sizes.tolist() == [3]
    assert ig.scatter(iter([5, 6, 7]), rank=1, world_size=2).tolist() == [6, 5]


@pytest.mark.parametrize(
    "build",
    [
        ig.shuffled,
        lambda count: ig.uniform(9, num_samples=count),
        lambda count: ig.cycle(9, num_samples=count),
        lambda count: ig.weighted([1, 2], num_samples=count),
        lambda count: ig.tempered([1, 2], num_samples=count),
        lambda count: ig.balanced([1], per_class=count),
        lambda count: ig.mix([ig.shuffled(9)], num_samples=count),
    ],
)
def test_a_count_may_be_a_whole_float(build):
    assert build(1e6).fingerprint == build(np.float32(1e6)).fingerprint == build(10**6).fingerprint
    for wrong in (1.5, 1e17, float("inf"), float("nan")):
        with pytest.raises(TypeError, match="must be an integer"):
            build(wrong)


def test_the_largest_weights():
    assert ig.weighted([1e308, 0, 1e308]).fingerprint == ig.weighted([1, 0, 1]).fingerprint
    assert ig.mix([ig.shuffled(9)] * 2, [1.7e308, 0]).fingerprint == ig.mix([ig.shuffled(9)] * 2, [1, 0]).fingerprint


LISTS = [[4, 2], [], [4], [4, 9, 2]]


@pytest.mark.parametrize(
    "arguments",
    [
        {"label_lists": iter(LISTS)},
        {"label_lists": dict(enumerate(LISTS)).values()},
        {"label_lists": [np.array(row, int) for row in LISTS]},
        {"label_lists": [np.array(row) for row in LISTS]},
        {"label_lists": np.array([row + [-1] * (3 - len(row)) for row in LISTS]), "ignore": -1},
        {"label_lists": [[*row, None] for row in LISTS], "ignore": [None]},
        {"multi_hot": ([label in row for label in range(10)] for row in LISTS)},
    ],
)
def test_several_labels_per_row(arguments):
    assert ig.repeat_factor(**arguments, threshold=1).fingerprint == ig.repeat_factor(LISTS, threshold=1).fingerprint


class Wrapping:
    """A dataset that never raises IndexError."""

    def __init__(self, sample):
        self.sample = sample
        self.loads = 0

    def __len__(self):
        return 50

    def __getitem__(self, row):
        self.loads += 1
        return self.sample(row % 50)


@pytest.mark.parametrize("build", [ig.shuffled, ig.weighted, ig.balanced])
@pytest.mark.parametrize("sample", [(np.zeros(3), 1), {"x": 1}, np.zeros((2, 2))], ids=["pair", "dict", "image"])
def test_a_dataset_is_refused_at_its_first_item(sample, build):
    dataset = Wrapping(lambda row: sample)
    with pytest.raises((TypeError, ValueError), match=r"len\(dataset\)" if build is ig.shuffled else None):
        build(dataset)
    assert dataset.loads == 1


def test_a_column_that_wraps_around_is_read_to_its_length():
    assert ig.sequential(Wrapping(lambda row: 2 * row)).indices().tolist() == list(range(0, 100, 2))
