import enum

import numpy as np
import pytest
import slow
from hypothesis import given
from hypothesis import strategies as st
from peaks import peak_bytes

import idxgen as ig


@given(st.lists(st.integers(-3, 3) | st.integers(-(2**70), 2**70), min_size=1) | st.lists(st.text("abé😀"), min_size=1))
def test_groups(labels):
    groups, expected = ig.Groups(labels, ignore=()), slow.by_class(labels)
    assert groups.classes.tolist() == list(expected) and groups.sizes.tolist() == list(map(len, expected.values()))
    assert groups.classes[groups.class_numbers()].tolist() == labels


@pytest.mark.parametrize("convert", [lambda ids: ids * 10**9, lambda ids: ids.astype(str), lambda ids: ids.astype("S")])
def test_groups_with_many_sparse_labels(convert):
    labels = convert(np.random.default_rng(0).integers(-9000, 9000, 30_000))
    classes, numbers = np.unique(labels, return_inverse=True)
    groups = ig.Groups(labels)
    assert np.array_equal(groups.classes, classes) and np.array_equal(groups.class_numbers(), numbers)


@pytest.mark.parametrize("dtype", ["i1", "u2", ">i4", "f4"])
def test_a_long_narrow_column(dtype):
    labels = np.random.default_rng(0).integers(0, 100, 100_000)
    assert np.array_equal(ig.Groups(labels.astype(dtype)).members, labels.argsort(kind="stable"))


OF_LABELS = {
    "balanced": ig.balanced,
    "capped": lambda labels: ig.capped(labels, target_size=0),
    "capped_mean": lambda labels: ig.capped(labels, per_class="mean"),
    "tempered": ig.tempered,
    "class_weights": lambda labels: ig.weighted(ig.class_weights(labels), replacement=False),
    "round_robin": lambda labels: ig.round_robin(labels, batch_size=12),
    "identities": lambda labels: ig.identities(labels, p=2, k=2),
    "covering": lambda labels: ig.identities(labels, p=2, k=2, cover="items"),
    "scenes": lambda labels: ig.scenes(labels, batch_size=4, num_batches=9, frames_per_sequence=2, consecutive=True),
}


@pytest.mark.parametrize("marker", [-1, -100])
@pytest.mark.parametrize("name", OF_LABELS)
def test_unlabelled_rows_are_refused_or_ignored_or_a_class(name, marker):
    build, when = OF_LABELS[name], {"seed": 0, "epoch": 1}
    labels = np.random.default_rng(0).choice([marker, 0, 1, 2], 90)
    with pytest.raises(ValueError, match=rf"ignore={marker}\).*ignore=\(\)"):
        build(labels)
    rows = np.flatnonzero(labels >= 0)
    ignoring = build(ig.Groups(labels, ignore=marker))
    assert ignoring.dataset_size == 90
    assert np.array_equal(ignoring.indices(**when), rows[build(labels[rows]).indices(**when)])
    assert build(ig.Groups(labels, ignore=())).fingerprint == build(labels + 100).fingerprint


@pytest.mark.parametrize("labels", [[-1, 0], [-1, 1, 2], [-100.0, 0.0], [(0, "a"), (-1, "b")], [-1, 0, 2**70]])
def test_what_looks_unlabelled(labels):
    with pytest.raises(ValueError, match="ignore"):
        ig.Groups(labels)


@pytest.mark.parametrize("labels", [[-1, 1], [-1], [-2, -1, 0, 1], [-100, -1, 0], [-3, 0, 1], [(-1, 0), (1, 0)]])
def test_what_does_not(labels):
    assert ig.Groups(labels).classes.tolist() == labels


class Animal(enum.Enum):
    ZEBRA = 1
    ANT = 2


PAIRS = [(0, "a"), (1, "a"), (1, "b"), (2, "b")]


@pytest.mark.parametrize(
    "labels, ignore, numbers",
    [
        ([255, 0, 7], 255, [-1, 0, 1]),
        ([255, 0, 7], (0, 255), [-1, -1, 0]),
        ([255, 0, 7], np.array([7, 8]), [1, 0, -1]),
        ([255, 0, 7], {np.uint8(0)}, [1, -1, 0]),
        ([255, 0, 7], -1, [2, 0, 1]),
        (["ab", "a", "b"], "ab", [-1, 0, 1]),
        (["b", None, "a"], [None], [1, -1, 0]),
        (np.array([3, np.nan, -1]), [np.nan, -1], [0, -1, -1]),
        ([Animal.ANT, Animal.ZEBRA], Animal.ZEBRA, [0, -1]),
        (PAIRS, (1, "a"), [0, -1, 1, 2]),
        (PAIRS, [(1, "a"), (2, "b")], [0, -1, 1, -1]),
        (PAIRS, 1, [0, -1, -1, 1]),
        ([(1, None), (2, "a"), None, (0, "b")], [None], [-1, 1, -1, 0]),
    ],
)
def test_ignore(labels, ignore, numbers):
    groups = ig.Groups(labels, ignore=ignore)
    assert groups.class_numbers().tolist() == numbers and groups.dataset_size == len(labels)


@pytest.mark.parametrize("name", [name for name in OF_LABELS if name != "class_weights"])
def test_ignored_rows_at_the_end_count_in_the_fingerprint(name):
    one, two = (OF_LABELS[name](ig.Groups([0, 0, 1, 1] + [9] * rows, ignore=9)) for rows in (1, 2))
    assert one.fingerprint != two.fingerprint


@given(
    st.lists(st.tuples(st.integers(0, 2**64) | st.integers(0, 2), st.text("ab", max_size=2), st.booleans()), min_size=1)
)
def test_composite_labels(labels):
    groups, expected = ig.Groups(iter(labels)), slow.by_class(labels)
    assert groups.classes.tolist() == list(expected)
    assert groups.members.tolist() == [row for rows in expected.values() for row in rows]


def test_records_are_composite_labels():
    assert ig.Groups(np.array(PAIRS[::-1], [("y", int), ("site", "U1")])).classes.tolist() == PAIRS


@pytest.mark.parametrize("labels", [PAIRS, [Animal.ZEBRA, Animal.ANT]])
def test_round_robin_picks_any_kind_of_class(labels):
    plan = ig.round_robin(labels, batch_size=2, classes=dict.fromkeys(labels[1::-1]).keys())
    assert plan.indices(seed=0, epoch=0).tolist() == [1, 0]


def test_enums_go_by_value():
    assert ig.Groups([Animal.ANT, Animal.ZEBRA, Animal.ANT]).classes.tolist() == [Animal.ZEBRA, Animal.ANT]


def test_enums_with_unordered_values_go_by_name():
    task = enum.Enum("Task", {"B": {"heads": 1}, "A": None})
    assert ig.Groups(task).classes.tolist() == [task.A, task.B]


@pytest.mark.parametrize("kind", [str, np.str_, str.encode])
def test_one_long_label_does_not_widen_the_others(kind):
    labels = list(map(kind, [*map(str, range(20_000)), "x" * 3000]))
    assert peak_bytes(lambda: ig.Groups(labels).classes) < 400 * len(labels)
