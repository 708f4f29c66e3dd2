from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from catalogue import epochs, joined, listed, seeds
from hypothesis import given, settings
from hypothesis import strategies as st

import idxgen as ig

key_lists = st.lists(st.lists(st.none() | st.integers(0, 25), max_size=4), min_size=1, max_size=60)


def epoch_of(plan, keys, **when):
    """Return the batches, once it is clear that no key and no row is in one twice."""
    batches = listed(plan.shard(**{"seed": 0, **when}))
    for batch in batches:
        counts = Counter(key for row in batch for key in set(keys[row]) - {None})
        assert max(counts.values(), default=1) == 1
    assert len(set(joined(batches))) == len(joined(batches))
    return batches


@settings(max_examples=5 * settings.default.max_examples)
@given(key_lists, st.integers(1, 12), seeds, epochs)
def test_every_row_comes_once_in_about_equal_batches_with_no_key_twice(keys, size, seed, epoch):
    batches = epoch_of(ig.distinct(keys, batch_size=size, check=False), keys, seed=seed, epoch=epoch)
    assert sorted(joined(batches)) == list(range(len(keys)))
    assert max(map(len, batches)) <= min(size, min(map(len, batches)) + 1)


@settings(max_examples=5 * settings.default.max_examples)
@given(key_lists, st.integers(1, 12), seeds, epochs)
def test_with_drop_last_all_batches_are_full(keys, size, seed, epoch):
    keys = [*keys, *[[]] * size]  # So that there is a full batch.
    plan = ig.distinct(keys, batch_size=size, drop_last=True, check=False)
    assert list(map(len, epoch_of(plan, keys, seed=seed, epoch=epoch))) == [size] * len(plan)


@given(st.lists(st.integers(0, 9), min_size=1, max_size=60), st.integers(1, 9))
def test_one_column_gets_the_best_count_of_batches(labels, size):
    counts = Counter(labels).values()
    assert len(ig.distinct(labels, batch_size=size, check=False)) == max(-(-len(labels) // size), *counts)
    size = min(size, len(counts))
    most = max(count for count in range(61) if sum(min(count, rows) for rows in counts) >= count * size)
    assert len(ig.distinct(labels, batch_size=size, drop_last=True, check=False)) == most


@pytest.mark.parametrize("per_row", [1, 2, 3, 8])
@pytest.mark.parametrize("rows, size", [(12_800, 64), (5000, 250), (3001, 3)])
def test_keys_that_leave_room_cost_no_batch(per_row, rows, size):
    fewest = -(-rows // size)
    rng = np.random.default_rng(per_row)
    keys = (rng.permutation(rows * per_row) // max(fewest // (2 * per_row), 1)).reshape(rows, per_row)
    plan = ig.distinct(keys, batch_size=size)
    assert len(epoch_of(plan, keys.tolist(), epoch=1)) == fewest
    assert len(ig.distinct(keys, batch_size=size, drop_last=True)) == rows // size


def test_real_columns(real_data):
    coco = real_data("coco_multilabel")
    objects = [labels.tolist() for labels in np.split(coco["labels"], coco["indptr"][1:-1])]
    commonest = max(Counter(joined(objects)).values())
    assert len(epoch_of(ig.distinct(objects, batch_size=3), objects, epoch=0)) == commonest
    people = real_data("market1501_train")["pid"]
    assert len(epoch_of(ig.distinct(people, batch_size=128), people[:, None].tolist(), epoch=0)) == 102


def skewed_pairs(share, rows=4000):
    """One positive is in this share of the rows, and anchors come about twice."""
    rng = np.random.default_rng(0)
    positives = np.where(np.arange(rows) < share * rows, -1, rows + np.arange(rows))
    return np.stack([rng.integers(rows // 2, size=rows), positives], axis=1).tolist()


def test_a_key_in_many_rows_sets_the_count_of_batches():
    keys = skewed_pairs(0.05)
    assert set(map(len, epoch_of(ig.distinct(keys, batch_size=32), keys, epoch=0))) == {20}
    with pytest.raises(
        ValueError, match="the commonest, -1, is in 200 of 4000 rows, and batches would hold at most 20"
    ):
        ig.distinct(keys, batch_size=41)
    assert len(ig.distinct(keys, batch_size=41, check=False)) == 200


def test_a_key_in_most_rows_is_refused_by_name_or_left_out_in_turn():
    with pytest.raises(ValueError, match="the commonest, 'yes', is in 80 of 100 rows, and each epoch would leave out"):
        ig.distinct(["yes"] * 80 + list(map(str, range(20))), batch_size=5, drop_last=True)
    with pytest.raises(ValueError, match=r"no full batch.*fewer of its rows$"):
        ig.distinct([1] * 4, batch_size=2, drop_last=True, check=False)
    keys = skewed_pairs(0.3, rows=400)
    plan = ig.distinct(keys, batch_size=8, drop_last=True)
    assert len(plan) == 280 // 7
    assert len({row for epoch in range(40) for row in joined(epoch_of(plan, keys, epoch=epoch))}) == 400


@pytest.mark.parametrize("keys", [skewed_pairs(0), skewed_pairs(0.03), [[row % 40] for row in range(4000)]])
def test_rows_get_new_companions_and_places(keys):
    plan = ig.distinct(keys, batch_size=32)
    first, second = (epoch_of(plan, keys, epoch=epoch) for epoch in (0, 1))
    met, meet = ({pair for batch in batches for pair in combinations(sorted(batch), 2)} for batches in (first, second))
    assert len(met & meet) < 2 * len(met) / len(plan)  # Twice what chance gives.
    assert len({batch.index(min(batch)) for batch in first}) > 20


def tag_lists(rows, tags):
    rng = np.random.default_rng(0)
    return [rng.choice(tags, rng.geometric(0.1), replace=False).tolist() for _ in range(rows)]


@pytest.mark.parametrize(
    "keys, size",
    [
        ([["a"]] * 20 + [["b"]] * 20 + [["a", "b"]] * 4 + [[]] * 80, 8),
        ([["a"]] * 20 + [["b"]] * 20 + [["a", "b"]] * 4 + [[]] * 78, 8),
        (tag_lists(500, 1500), 32),
    ],
)
def test_drop_last_leaves_no_row_out_for_ever(keys, size):
    plan = ig.distinct(keys, batch_size=size, drop_last=True)
    assert len({row for epoch in range(100) for row in joined(plan.shard(seed=0, epoch=epoch))}) == len(keys)


def test_a_row_that_fits_no_full_batch_is_refused():
    keys = [[row // 2] for row in range(40)] + [list(range(20))]
    with pytest.raises(ValueError, match="no full batch of 4 with row 40"):
        ig.distinct(keys, batch_size=4, drop_last=True)
    assert len(ig.distinct(keys[:40], batch_size=4, drop_last=True)) == 10


def test_long_lists_are_placed_first():
    keys = tag_lists(2000, 3000)
    assert len(epoch_of(ig.distinct(keys, batch_size=64), keys, epoch=0)) <= 40


def test_gaps_in_lists_neither_clash_nor_round_large_ids():
    pa = pytest.importorskip("pyarrow")
    assert len(ig.distinct(pa.array([[2**60], None, [2**60 + 1], [2**60 + 2, None]]), batch_size=4)) == 1
    assert len(ig.distinct(np.ma.masked_equal([[1, 0], [2, 0]], 0), batch_size=2)) == 1


def test_a_few_rows_are_not_refused_for_a_large_batch_size():
    assert len(ig.distinct([0, 0, 1, 2], batch_size=256)) == 2


ANCHORS = ["a", "b", "c", None, "e", "b", None, "h"]
POSITIVES = ["b", "x", "c", "y", "y", "z", None, "a"]


def containers():
    pd, pl, pa, datasets = map(pytest.importorskip, ("pandas", "polars", "pyarrow", "datasets"))
    columns = {"anchor": ANCHORS, "positive": POSITIVES}
    numbers = {name: [text and ord(text) for text in column] for name, column in columns.items()}
    for table in (columns, numbers):
        yield from (table, pd.DataFrame(table), pl.DataFrame(table), pa.table(table), datasets.Dataset.from_dict(table))
        yield {name: iter(column) for name, column in table.items()}
        yield {"anchor": pa.chunked_array([table["anchor"][:3], table["anchor"][3:]]), "positive": table["positive"]}
    yield pd.DataFrame(columns, dtype="category")
    yield pl.DataFrame(columns).cast(pl.Categorical)
    yield {name: ig.Groups(column, ignore=[None]) for name, column in columns.items()}


def test_every_container_of_columns_gives_one_plan():
    plans = [ig.distinct(keys, batch_size=4) for keys in containers()]
    assert len({plan.fingerprint for plan in plans}) == 1
    assert len(epoch_of(plans[0], list(zip(ANCHORS, POSITIVES, strict=True)), epoch=0)) == 3
    assert plans[0].describe()["arguments"]["keys"]["length"] == 8


def test_every_container_of_lists_gives_one_plan():
    pd, pl, pa, datasets = map(pytest.importorskip, ("pandas", "polars", "pyarrow", "datasets"))
    rows = [None, ["a", "b"], [], ["b"], ["a", "c", "d"], ["d", "e"]]
    filled = [row or [] for row in rows]
    forms = [rows, filled, pd.Series(rows), pl.Series(rows), pl.Series(filled), pa.array(rows), pa.array(filled)]
    forms += [list(map(set, filled)), list(map(tuple, filled)), map(list, filled), [np.array(row) for row in filled]]
    forms += [datasets.Dataset.from_dict({"texts": rows}), {"texts": rows}]
    assert len({ig.distinct(keys, batch_size=3).fingerprint for keys in forms}) == 1


def test_columns_and_lists_share_one_space():
    plan = ig.distinct({"query": ["a", "b", "c"], "negatives": [["x"], ["x", "y"], ["a", "y"]]}, batch_size=2)
    assert len(plan) == 3


def test_large_integers_stay_apart_beside_floats():
    assert len(ig.distinct({"a": np.array([2**60, 2**60 + 1]), "b": np.array([np.nan, 0.5])}, batch_size=2)) == 1


@pytest.mark.parametrize(
    "keys, message",
    [
        ([], "not be empty"),
        ({}, "not be empty"),
        ({"a": [1, 2], "b": [1]}, "as long as the first"),
        ([{"text": "a"}, {"text": "b"}], "hashable"),
        ("anchor", "not its name"),
        ((range(9), range(9)), "as a mapping"),
    ],
)
def test_bad_keys(keys, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ig.distinct(keys, batch_size=2)
