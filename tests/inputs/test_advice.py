"""Each error that names a way out: the call, the advice, the call that takes it, and what that must give."""

import ast
import datetime
import itertools

import numpy as np
import pytest
from scipy import sparse

import idxgen as ig

LABELS = [0, 1, 1, 2]
ONE_HOT = np.eye(3)[LABELS]
MULTI_HOT = np.array([[1, 1, 0], [0, 0, 1], [1, 0, 0]])
LISTS = [[0, 1], [2], [0]]
PAIRS = [[0, 1], [0, 2], [1, 1], [0, 1]]
TOKENS = [[5, 6], [7, 8, 9], [3]]
MASK = np.array([False, True, True])
VIDEOS = [0, 0, 0, 1, 1, 1]
DATES = np.datetime64("2024-01-01", "ns") + np.array([0, 50, 100, 3000], "m8[ms]")
UNIX = 1.7e9 + np.array([0, 1, 2, 202, 203])
SECOND = datetime.timedelta(seconds=1)
NAIVE = datetime.datetime(2024, 1, 1)
ZONED = NAIVE.replace(tzinfo=datetime.timezone.utc)


def numbers(labels, **options):
    return ig.Groups(labels, **options).class_numbers().tolist()


def rows(plan):
    return sorted(plan.indices(seed=0, epoch=0).tolist())


def repeated(*lists, **options):
    return (
        ig.repeat_factor(*lists, threshold=1, **options).fingerprint == ig.repeat_factor(LISTS, threshold=1).fingerprint
    )


def scenes(sequences=VIDEOS, **options):
    return ig.scenes(sequences, **{"batch_size": 6, "num_batches": 1, "frames_per_sequence": 3, **options})


def cuts(timestamps, gap):
    return ig.split_segments(timestamps=timestamps, max_time_gap=gap).tolist()


def by_length(lengths):
    return ig.bucketed(lengths, batch_size=1, shuffle=False).indices().tolist()


def covering(sizes, **options):
    return ig.identities(np.arange(len(sizes)).repeat(sizes), **{"cover": "items", **options})


def blocks(sizes):
    return rows(ig.block_shuffled(5, block_size=sizes, window=1))


CASES = {
    "one-hot": (
        lambda: numbers(ONE_HOT),
        "np.argmax(rows, axis=1)",
        lambda: numbers(np.argmax(ONE_HOT, axis=1)),
        LABELS,
    ),
    "soft lists": (
        lambda: numbers([[0.9, 0.1], [0.2, 0.8]]),
        "np.argmax(rows, axis=1)",
        lambda: numbers(np.argmax([[0.9, 0.1], [0.2, 0.8]], axis=1)),
        [0, 1],
    ),
    "multi-hot": (lambda: numbers(MULTI_HOT), "multi_hot=rows", lambda: repeated(multi_hot=MULTI_HOT), True),
    "pairs": (lambda: numbers(PAIRS), "map(tuple, rows)", lambda: numbers(map(tuple, PAIRS)), [0, 1, 2, 0]),
    "columns": (
        lambda: numbers((np.array(LABELS), np.array(LABELS))),
        "zip(*columns)",
        lambda: numbers(zip(np.array(LABELS), np.array(LABELS), strict=True)),
        LABELS,
    ),
    "lists": (lambda: numbers(LISTS), "repeat_factor(rows)", lambda: repeated(LISTS), True),
    "tuples": (lambda: numbers(map(tuple, LISTS)), "repeat_factor(rows)", lambda: repeated(map(tuple, LISTS)), True),
    "missing": (lambda: numbers([3, None]), "ignore=[None]", lambda: numbers([3, None], ignore=[None]), [0, -1]),
    "measurements": (lambda: numbers([0.5, 7]), "np.digitize", lambda: numbers(np.digitize([0.5, 7], [1])), [0, 1]),
    "records": (lambda: numbers([{"y": 1}]), "a tuple of them", lambda: numbers([(1, "a")]), [0]),
    "ignore": (lambda: numbers(LABELS, ignore="2"), "such as 0", lambda: numbers(LABELS, ignore=2), [0, 1, 1, -1]),
    "name": (lambda: numbers("label"), "the column itself", lambda: numbers(LABELS), LABELS),
    "mapping": (lambda: numbers({"a": 5, "b": 3}), ".values()", lambda: numbers({"a": 5, "b": 3}.values()), [1, 0]),
    "class mapping": (
        lambda: ig.weighted({0: 0, 1: 0, 2: 5}),
        "[mapping[label] for label in labels]",
        lambda: rows(ig.weighted([{0: 0, 1: 0, 2: 5}[label] for label in LABELS])),
        [3, 3, 3, 3],
    ),
    "share": (lambda: ig.shuffled(0.3), "round(share * len(dataset))", lambda: len(ig.shuffled(round(0.3 * 9))), 3),
    "yaml": (lambda: ig.shuffled("1e6"), "float(text)", lambda: len(ig.shuffled(float("1e6"))), 10**6),
    "gap as text": (lambda: cuts(DATES, "1s"), "datetime.timedelta", lambda: cuts(DATES, SECOND), [0, 3, 4]),
    "saved lists": (
        lambda: repeated(list(map(str, LISTS))),
        "map(ast.literal_eval, column)",
        lambda: repeated(map(ast.literal_eval, map(str, LISTS))),
        True,
    ),
    "set": (lambda: ig.shuffled({4, 2}), "sorted(", lambda: rows(ig.shuffled(sorted({4, 2}))), [2, 4]),
    "endless": (
        lambda: numbers(itertools.cycle("ab")),
        "itertools.islice",
        lambda: numbers(itertools.islice(itertools.cycle("ab"), 3)),
        [0, 1, 0],
    ),
    "plan": (
        lambda: ig.shuffled(ig.shuffled(3)),
        "plan.indices(",
        lambda: rows(ig.shuffled(ig.shuffled(3).indices(seed=0, epoch=0))),
        [0, 1, 2],
    ),
    "groups": (
        lambda: by_length(ig.Groups(["b", "a"])),
        "groups.class_numbers()",
        lambda: by_length(ig.Groups(["b", "a"]).class_numbers()),
        [1, 0],
    ),
    "mask": (
        lambda: ig.shuffled(MASK),
        "np.flatnonzero(mask)",
        lambda: rows(ig.shuffled(np.flatnonzero(MASK))),
        [1, 2],
    ),
    "paths": (lambda: ig.shuffled(["a.png"]), "len(dataset)", lambda: rows(ig.shuffled(len(["a.png"]))), [0]),
    "batches": (lambda: ig.shuffled(TOKENS), "idxgen.batches(lists)", lambda: len(ig.batches(TOKENS)), 3),
    "batches as indices": (lambda: ig.shuffled(3).over(TOKENS), "idxgen.batches(", lambda: len(ig.batches(TOKENS)), 3),
    "tokens": (lambda: by_length(TOKENS), "map(len, rows)", lambda: by_length(map(len, TOKENS)), [2, 0, 1]),
    "texts": (lambda: by_length(["ab", "c"]), "map(len, rows)", lambda: by_length(map(len, ["ab", "c"])), [1, 0]),
    "numerals": (lambda: by_length(["10", "9"]), "map(float, ", lambda: by_length(map(float, ["10", "9"])), [1, 0]),
    "labels as weights": (
        lambda: ig.weighted(["a", "b"]),
        "class_weights(labels)",
        lambda: len(ig.weighted(ig.class_weights(["a", "b"]))),
        2,
    ),
    "too many draws": (
        lambda: ig.weighted([1, 0], num_samples=2, replacement=False),
        "replacement=True",
        lambda: rows(ig.weighted([1, 0], num_samples=2, replacement=True)),
        [0, 0],
    ),
    "target": (
        lambda: ig.capped(LABELS, target_size=9),
        "tempered(labels, num_samples=9)",
        lambda: len(ig.tempered(LABELS, num_samples=9)),
        9,
    ),
    "starved class": (
        lambda: ig.tempered([0] * 9 + [1], power=3),
        "power nearer 0",
        lambda: 9 in rows(ig.tempered([0] * 9 + [1], power=0.5)),
        True,
    ),
    "slots": (
        lambda: ig.round_robin(LABELS, batch_size=2),
        "next one is 3",
        lambda: len(ig.round_robin(LABELS, batch_size=3)),
        1,
    ),
    "classes as text": (
        lambda: ig.round_robin(LABELS, batch_size=1, classes=["0"]),
        "no label is '0' (row 0). The labels start with [0, 1, 2]",
        lambda: rows(ig.round_robin(LABELS, batch_size=1, classes=[0])),
        [0],
    ),
    "single labels": (
        lambda: repeated(LABELS),
        "[[label] for label in labels]",
        lambda: len(ig.repeat_factor([[label] for label in LABELS], threshold=0)),
        4,
    ),
    "joined labels": (
        lambda: repeated(["a b", "c", "a"]),
        "text.split(separator)",
        lambda: repeated([text.split(" ") for text in ["a b", "c", "a"]]),
        True,
    ),
    "no list": (
        lambda: repeated([[1], None]),
        "an empty list",
        lambda: len(ig.repeat_factor([[1], []], threshold=0)),
        2,
    ),
    "padding": (
        lambda: repeated([[0, 1], [2, -1], [0, -1]]),
        "pass ignore=-1",
        lambda: repeated([[0, 1], [2, -1], [0, -1]], ignore=-1),
        True,
    ),
    "minus one as a label": (
        lambda: repeated([[0, 1], [-1], [0]]),
        "pass ignore=()",
        lambda: repeated([[0, 1], [-1], [0]], ignore=()),
        True,
    ),
    "missing label": (
        lambda: repeated([[0, 1], [2, None], [0]]),
        "row 1. To leave them out, pass ignore=[None]",
        lambda: repeated([[0, 1], [2, None], [0]], ignore=[None]),
        True,
    ),
    "matrix": (lambda: repeated(MULTI_HOT), "multi_hot=", lambda: repeated(multi_hot=MULTI_HOT), True),
    "sparse": (
        lambda: repeated(sparse.csr_array(MULTI_HOT)),
        "multi_hot=",
        lambda: repeated(multi_hot=sparse.csr_array(MULTI_HOT)),
        True,
    ),
    "ragged": (lambda: repeated(multi_hot=LISTS), "label_lists", lambda: repeated(label_lists=LISTS), True),
    "scores": (
        lambda: repeated(multi_hot=MULTI_HOT / 2),
        "matrix > ",
        lambda: repeated(multi_hot=MULTI_HOT / 2 > 0),
        True,
    ),
    "text matrix": (
        lambda: repeated(multi_hot=MULTI_HOT.astype(str)),
        "got '1' at row 0. For numbers that were read as text, pass np.array(matrix, float)",
        lambda: repeated(multi_hot=np.array(MULTI_HOT.astype(str), float)),
        True,
    ),
    "masked": (
        lambda: repeated(multi_hot=np.ma.masked_equal(MULTI_HOT, 0)),
        ".filled(0)",
        lambda: repeated(multi_hot=np.ma.masked_equal(MULTI_HOT, 0).filled(0)),
        True,
    ),
    "ignored column": (
        lambda: repeated(multi_hot=np.c_[MULTI_HOT, [1, 0, 0]], ignore=3),
        "leave those columns out",
        lambda: repeated(multi_hot=MULTI_HOT),
        True,
    ),
    "ignored camera": (
        lambda: ig.identities([0, 0], p=1, k=2, cameras=ig.Groups([0, -1], ignore=-1)),
        "Groups(cameras, ignore=())",
        lambda: rows(ig.identities([0, 0], p=1, k=2, cameras=ig.Groups([0, -1], ignore=()))),
        [0, 1],
    ),
    "large identity": (
        lambda: covering([90, 2, 2], p=3, k=2),
        "lower p",
        lambda: len(covering([90, 2, 2], p=2, k=2)),
        45,
    ),
    "small identities": (lambda: covering([1] * 8, p=2, k=4), "lower k", lambda: len(covering([1] * 8, p=2, k=2)), 4),
    "cover with cameras": (
        lambda: covering([2], p=1, k=2, cameras=[0, 1]),
        'cover="identities"',
        lambda: rows(covering([2], p=1, k=2, cameras=[0, 1], cover="identities")),
        [0, 1],
    ),
    "offsets": (lambda: blocks([0, 2, 5]), "np.diff(offsets)", lambda: blocks(np.diff([0, 2, 5])), [0, 1, 2, 3, 4]),
    "reused names": (
        lambda: scenes([0] * 6, categories=VIDEOS),
        "zip(categories, sequences)",
        lambda: rows(scenes(zip(VIDEOS, [0] * 6, strict=True), categories=VIDEOS)),
        [0, 1, 2, 3, 4, 5],
    ),
    "all short": (
        lambda: scenes(frames_per_sequence=4, short="skip"),
        "at most 3",
        lambda: len(scenes(frames_per_sequence=3, short="skip")),
        1,
    ),
    "scattered with a gap": (
        lambda: scenes(frame_numbers=range(6), max_frame_gap=1),
        "consecutive=True",
        lambda: len(scenes(frame_numbers=range(6), max_frame_gap=1, consecutive=True)),
        1,
    ),
    "two cameras": (
        lambda: scenes([0] * 6, frame_numbers=[0, 1, 2] * 2, max_frame_gap=1, consecutive=True),
        "each video and camera a sequence",
        lambda: rows(scenes(VIDEOS, frame_numbers=[0, 1, 2] * 2, max_frame_gap=1, consecutive=True)),
        [0, 1, 2, 3, 4, 5],
    ),
    "interleaved": (
        lambda: ig.window_starts([0, 1, 0], size=2),
        "Sort the dataset by sequence",
        lambda: ig.window_starts(sorted([0, 1, 0]), size=2).tolist(),
        [0],
    ),
    "tenth": (lambda: cuts(DATES, 0.1), "timedelta(seconds=0.1)", lambda: cuts(DATES, 0.1 * SECOND), [0, 3, 4]),
    "second": (lambda: cuts(DATES, 2), "timedelta(seconds=2)", lambda: cuts(DATES, 2 * SECOND), [0, 3, 4]),
    "span for numbers": (
        lambda: cuts(UNIX, SECOND),
        "a number in the timestamps' unit",
        lambda: cuts(UNIX, 1),
        [0, 3, 5],
    ),
    "float32": (lambda: cuts(UNIX.astype("f4"), 1.5), "as float64", lambda: cuts(UNIX, 1.5), [0, 3, 5]),
    "float32 from the start": (
        lambda: cuts(UNIX.astype("f4"), 1.5),
        "from the sequence's start",
        lambda: cuts((UNIX - UNIX[0]).astype("f4"), 1.5),
        [0, 3, 5],
    ),
    "dates as text": (
        lambda: cuts(DATES.astype(str), SECOND),
        'np.array(column, "datetime64[ns]")',
        lambda: cuts(np.array(DATES.astype(str), "datetime64[ns]"), SECOND),
        [0, 3, 4],
    ),
    "half zoned": (
        lambda: cuts([ZONED, NAIVE], SECOND),
        "all have a time zone",
        lambda: cuts([ZONED] * 2, SECOND),
        [0, 2],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_the_advice_works(case):
    wrong, advice, right, result = CASES[case]
    with pytest.raises((TypeError, ValueError)) as refusal:
        wrong()
    assert advice in str(refusal.value) and ("argmax" in advice or "argmax" not in str(refusal.value))
    assert right() == result


@pytest.mark.filterwarnings("error")
def test_whole_samples_as_labels_come_with_a_warning():
    samples = [(f"{row}.png", row % 3) for row in range(1000)]
    with pytest.warns(UserWarning, match=r"only their labels.*ignore=\(\)"):
        ig.Groups(samples)
    assert ig.Groups(label for _, label in samples).class_count == 3
    assert ig.Groups(samples, ignore=()).class_count == 1000
