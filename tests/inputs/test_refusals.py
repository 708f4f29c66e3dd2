"""Every refusal names its cause."""

import itertools
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import idxgen as ig

NAN, INF = float("nan"), float("inf")
FOUR = ig.shuffled(4)


def scenes(sequences=(0, 0, 0), **options):
    return ig.scenes(sequences, **{"batch_size": 2, "num_batches": 1, "frames_per_sequence": 1, **options})


WRONG_VALUES = [
    (lambda: ig.balanced([]), "labels must not be empty"),
    (lambda: ig.balanced([1, None]), "labels.*missing.*row 1"),
    (lambda: ig.balanced(["a", NAN]), "labels.*missing.*row 1"),
    (lambda: ig.balanced(np.array([1, 2, NAN])), "labels.*missing.*row 2"),
    (lambda: ig.balanced(np.ma.array([1, 2, 3], mask=[0, 1, 0])), "labels.*missing.*row 1"),
    (lambda: ig.balanced(np.array(["2020", "NaT"], "M8[Y]")), "labels.*missing.*row 1"),
    (lambda: ig.balanced([1, 2.5]), "labels must be whole numbers, got 2.5 at row 1"),
    (lambda: ig.balanced([Fraction(1), Fraction(1, 2)]), "whole numbers, got 0.5 at row 1"),
    (lambda: ig.balanced(sparse.eye(3)), "one-dimensional"),
    (lambda: ig.repeat_factor(np.ma.array([[3, 1], [2, 9]], mask=[[0, 0], [0, 1]]), threshold=1), "missing.*row 1"),
    (lambda: ig.repeat_factor(multi_hot=[[0, 1], [1]], threshold=1), "multi_hot must be"),
    (lambda: ig.balanced([1.0, INF]), "whole numbers, got inf at row 1"),
    (lambda: ig.balanced(np.eye(3)), r"one-dimensional.*\(3, 3\).*argmax"),
    (lambda: ig.balanced([[1], [0, 1]]), "2 values at row 1"),
    (lambda: ig.balanced([0], per_class="most"), "per_class.*'most'"),
    (lambda: ig.balanced([0, 1], per_class=2**62), r"2\^62"),
    (lambda: ig.capped([0, 1], target_size=3), "target_size.*2 labelled rows, got 3"),
    (lambda: ig.tempered([0, 1], power=NAN), "power must be finite"),
    (lambda: ig.shuffled(-1), "items must be at least 0, got -1"),
    (lambda: ig.shuffled(2**62 + 1), "items must be at most"),
    (lambda: ig.shuffled([3, -2]), "items must be at least 0, got -2 at row 1"),
    (lambda: ig.shuffled([1, 2**64]), r"below 2\^62.*row 1"),
    (lambda: ig.shuffled(range(10**30)), r"at most 2\^62"),
    (lambda: ig.shuffled(range(-1, 3)), "at least 0, got -1 at row 0"),
    (lambda: ig.Groups([1, 1], ignore=1), "a row that is not ignored"),
    (lambda: ig.identities([0], p=1, k=1, cover="rows"), "cover must be.*'rows'"),
    (lambda: scenes(short="pad"), "short must be.*'pad'"),
    (lambda: ig.shuffled([0.5]), "whole numbers"),
    (lambda: ig.cycle([], num_samples=3), "items must not be empty"),
    (lambda: ig.capped_choice(0, 2, replace=True, seed=0), "items must not be empty"),
    (lambda: ig.weighted([1, -1]), "weights.*not negative, got -1.0 at row 1"),
    (lambda: ig.weighted([1, INF]), "weights.*finite.*row 1"),
    (lambda: ig.weighted([NAN, 1]), "weights.*NaN at row 0"),
    (lambda: ig.weighted([0, 0]), "weights must not all be zero"),
    (lambda: ig.weighted([]), "weights must not be empty"),
    (lambda: FOUR.batch(0), "batch size must be at least 1"),
    (lambda: FOUR.over([1, 2, 3]), "4 rows, got 3"),
    (lambda: FOUR.over(range(5)), "4 rows, got 5"),
    (lambda: FOUR.over([0, 9, 2, 3], dataset_size=9), "dataset_size=9, got 9 at row 1"),
    (lambda: ig.shuffled([7]).over([1, 2]), "8 rows, got 2"),
    (lambda: FOUR.shard(seed=-1, epoch=0), "seed must be at least 0"),
    (lambda: FOUR.shard(seed=2**64, epoch=0), "seed must be at most"),
    (lambda: FOUR.shard(seed=0, epoch=2**32), "epoch must be at most"),
    (lambda: FOUR.shard(seed=0, epoch=0, rank=2, world_size=2), "rank must be below world_size=2, got 2"),
    (lambda: FOUR.shard(seed=0, epoch=0, tail="wrap"), "tail.*'wrap'"),
    (lambda: ig.scatter([1], rank=-1, world_size=2), "rank must be at least 0"),
    (lambda: ig.round_robin([0, 1], batch_size=6, devices=2), "multiple of 2 classes x 2 devices, got 6"),
    (lambda: ig.round_robin(["de"], batch_size=2, classes=["de", "fr"]), "no label is 'fr'"),
    (lambda: ig.round_robin([0], batch_size=2, classes=[0, 0]), "distinct"),
    (lambda: ig.identities([0, 0, 1], p=3, k=1), "2 identities in labels, got 3"),
    (lambda: ig.identities([0, 1], p=1, k=2**40), r"p \* k must be at most"),
    (lambda: ig.identities([0, 1], p=1, k=1, cameras=[0]), r"cameras must be as long as labels \(2 rows\), got 1"),
    (lambda: scenes(frames_per_sequence=[]), "at least one option"),
    (lambda: scenes(frames_per_sequence=[2, 0]), "at least 1, got 0 at row 1"),
    (lambda: scenes(num_batches=-1), "num_batches"),
    (lambda: scenes(categories=["a", "b", "a"]), "same throughout a sequence, got 'b' at row 1"),
    (lambda: scenes(timestamps=[1, 2]), "timestamps must be as long as sequences"),
    (lambda: scenes(consecutive=True, frame_numbers=[4, 1, 4], max_frame_gap=1), "unordered frames.*row 2"),
    (lambda: ig.split_segments(frame_numbers=[0, 2, 1], timestamps=[0] * 3, max_frame_gap=1), "1 after 2 at row 2"),
    (lambda: ig.split_segments(timestamps=[2, 1], max_time_gap=1), "timestamps must not fall"),
    (lambda: ig.split_segments(timestamps=[2, INF]), "timestamps must be finite"),
    (lambda: ig.repeat_factor([[0, 1], [1, 0]], threshold=0.1), "multi_hot="),
    (lambda: ig.repeat_factor(np.eye(3, dtype=bool), threshold=0.1), "multi_hot="),
    (lambda: ig.repeat_factor([[2, 3], [], [4, None]], threshold=0.1), "missing.*row 2"),
    (lambda: ig.repeat_factor(multi_hot=[[0, 1], [2, 0]], threshold=0.1), "only 0 and 1, got 2 at row 1"),
    (lambda: ig.repeat_factor([[2]], threshold=2), "threshold must be between 0 and 1"),
    (lambda: ig.block_shuffled(5, block_size=0, window=1), "block_size"),
]
WRONG_KINDS = [
    (lambda: ig.balanced([1, "1"]), "mix types, got 1 at row 0 and '1' at row 1"),
    (lambda: ig.balanced([True, 2]), "mix types"),
    (lambda: ig.balanced("abc"), "labels must be a list"),
    (lambda: ig.balanced({1, 2}), "ordered column"),
    (lambda: ig.balanced(itertools.count()), "labels must be a list"),
    (lambda: ig.balanced([frozenset("a"), frozenset("b")]), "hashable and sortable"),
    (lambda: ig.balanced([{}, {}]), "hashable and sortable"),
    (lambda: ig.balanced(np.array([1j])), "labels.*complex"),
    (lambda: ig.balanced([0], shuffle="no"), "shuffle must be True or False"),
    (lambda: ig.capped([0]), "one of target_size and per_class"),
    (lambda: ig.shuffled(True), "items must be an integer, got True"),
    (lambda: ig.shuffled(4.5), "items must be an integer"),
    (lambda: ig.shuffled(np.array([True, False])), "flatnonzero"),
    (lambda: ig.shuffled(["a"]), "items must hold numbers"),
    (lambda: FOUR.batch(np.True_), "must be an integer"),
    (lambda: ig.split_segments(), "frame_numbers or timestamps"),
    (lambda: ig.split_segments(timestamps=[1], max_frame_gap=1), "needs frame_numbers"),
    (lambda: ig.repeat_factor([1, 2], threshold=0.1), "list of labels.*row 0"),
    (lambda: ig.repeat_factor(["cat"], threshold=0.1), "list of labels.*'cat'"),
]


@pytest.mark.parametrize("call, message", WRONG_VALUES)
def test_wrong_values(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("call, message", WRONG_KINDS)
def test_wrong_kinds(call, message):
    with pytest.raises(TypeError, match=message):
        call()


scalars = st.none() | st.booleans() | st.integers(-3, 9) | st.integers() | st.floats() | st.text(max_size=2)
scalars |= st.sampled_from([2**62, 2**63, 2**64, 10**400, np.float16(2), np.uint64(2**63), b"x"])
junk = scalars | st.lists(scalars, max_size=4) | st.lists(st.integers(0, 3) | st.lists(scalars, max_size=2), max_size=4)
CALLS = [
    lambda a, b: ig.cycle(a, num_samples=b),
    lambda a, b: ig.weighted(a, num_samples=b, replacement=False),
    lambda a, b: ig.weighted(a, num_samples=b),
    lambda a, b: ig.balanced(a, per_class=b),
    lambda a, b: ig.capped(a, target_size=b),
    lambda a, b: ig.tempered(a, power=b),
    lambda a, b: ig.balanced(ig.Groups(a, ignore=b)),
    lambda a, b: ig.balanced(ig.Groups([(a, b), (b, a)], ignore=[None])),
    lambda a, b: ig.identities(a, p=1, k=b, cover="items"),
    lambda a, b: ig.shuffled(ig.window_starts(a, size=b, stride=b)),
    lambda a, b: ig.block_shuffled(3, block_size=[a, b], window=1),
    lambda a, b: ig.repeat_factor(a, threshold=1, ignore=b),
    lambda a, b: ig.round_robin(a, batch_size=b),
    lambda a, b: ig.identities(a, p=1, k=2, cameras=b),
    lambda a, b: scenes(consecutive=True, timestamps=[a, b, 5], max_time_gap=1),
    lambda a, b: scenes(a, frames_per_sequence=b),
    lambda a, b: ig.bucketed(a, max_tokens=b),
    lambda a, b: ig.repeat_factor(a, threshold=b),
    lambda a, b: ig.repeat_factor(multi_hot=[a, b], threshold=0.5),
    lambda a, b: ig.block_shuffled(a, block_size=b, window=b),
    lambda a, b: ig.mix([FOUR, FOUR], [a, b]),
    lambda a, b: FOUR.batch(a).over([0, 1, 2, b]),
]


@pytest.mark.filterwarnings("ignore:a batch is shorter", "error::RuntimeWarning")
@pytest.mark.parametrize("call", CALLS)
@settings(max_examples=3 * settings.default.max_examples)
@given(junk, junk)
def test_junk_is_refused_or_gives_indices_in_range(call, a, b):
    try:
        plan = call(a, b)
    except (TypeError, ValueError):
        return
    shard = plan.shard(seed=0, epoch=0, rank=2, world_size=3)
    assert all(0 <= np.min(unit) <= np.max(unit) < plan.index_bound for unit in [*shard[:9], *shard[-9:]])
