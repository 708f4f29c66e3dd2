"""Categorical, string, list, zoned and composite columns: the right result, in little memory."""

import subprocess
import sys

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch
from peaks import peak_bytes

import idxgen as ig

ROWS = 400_000
CODES = np.random.default_rng(0).integers(0, 300, ROWS)
WORDS = np.array([f"class {number}" for number in range(300)], object)


def hugging_face(column, form=None):
    return datasets.Dataset(pa.table({"y": column})).with_format(form)["y"]


def in_chunks(array):
    return pa.chunked_array([array[start : start + 1000] for start in range(0, len(array), 1000)])


def total_peak(work):
    """Arrow's allocations are added to Python's, as if both peaks fell together."""
    default = pa.default_memory_pool()
    pool = pa.proxy_memory_pool(default)
    pa.set_memory_pool(pool)
    try:
        return peak_bytes(work) + pool.max_memory()
    finally:
        pa.set_memory_pool(default)


CODED = {
    "categorical": lambda: pd.Categorical.from_codes(CODES, WORDS),
    "series": lambda: pd.Series(pd.Categorical.from_codes(CODES, WORDS)),
    "dictionary": lambda: pa.DictionaryArray.from_arrays(CODES.astype("i4"), WORDS),
    "polars": lambda: pl.Series(WORDS[CODES].tolist(), dtype=pl.Categorical),
    "polars_enum": lambda: pl.Series(WORDS[CODES].tolist(), dtype=pl.Enum(WORDS.tolist())),
}
FROM_ARROW = {
    "arrow": lambda array: array,
    "chunks": in_chunks,
    "pandas": lambda array: array.to_pandas(),
    "arrow_backed": lambda array: array.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.Series,
    "hugging_face": hugging_face,
    "hugging_face_torch": lambda array: hugging_face(array, "torch"),
}


@pytest.mark.parametrize("name", CODED)
def test_a_categorical_takes_about_the_memory_of_its_codes(name):
    column = CODED[name]()
    assert ig.Groups(column).digest == ig.Groups(WORDS[CODES]).digest
    assert total_peak(lambda: ig.Groups(column)) <= 2 * total_peak(lambda: ig.Groups(CODES))


@pytest.mark.parametrize("name", FROM_ARROW)
def test_strings_take_at_most_40_bytes_a_row(name):
    column = FROM_ARROW[name](pa.array(WORDS[CODES]))
    assert ig.Groups(column).digest == ig.Groups(WORDS[CODES]).digest
    assert total_peak(lambda: ig.Groups(column)) <= 40 * ROWS


@pytest.mark.parametrize("labels, each", [(CODES + 1000, 4), (WORDS[CODES], 4), (CODES, 1)])
@pytest.mark.parametrize("name", FROM_ARROW)
def test_lists_take_at_most_40_bytes_a_label(name, labels, each):
    lists = pa.ListArray.from_arrays(np.arange(0, ROWS + 1, each), labels)
    column = FROM_ARROW[name](lists)
    expected = ig.repeat_factor(lists.to_pylist(), threshold=0.1)
    assert ig.repeat_factor(column, threshold=0.1).fingerprint == expected.fingerprint
    assert total_peak(lambda: ig.repeat_factor(column, threshold=0.1)) <= 40 * ROWS


@pytest.mark.parametrize("name", FROM_ARROW)
def test_zoned_times_take_at_most_40_bytes_a_row(name):
    seconds = 1_700_000_000 + CODES.cumsum()  # Across several changes of the clocks.
    column = FROM_ARROW[name](pa.array(seconds * 10**6, pa.timestamp("us", "Europe/Berlin")))

    def split():
        return ig.split_segments(timestamps=column, max_time_gap=pd.Timedelta(290, "s"))

    assert np.array_equal(split(), ig.split_segments(timestamps=seconds, max_time_gap=290))
    assert total_peak(split) <= 40 * ROWS


@pytest.mark.parametrize("name", FROM_ARROW)
def test_multi_hot_as_a_list_column(name):
    matrix = [[1, 1, 0], [0, 0, 1], [1, 0, 0]]
    plan = ig.repeat_factor(multi_hot=FROM_ARROW[name](pa.array(matrix)), threshold=1)
    assert plan.fingerprint == ig.repeat_factor(multi_hot=matrix, threshold=1).fingerprint
    with pytest.raises(ValueError, match="label_lists"):
        ig.repeat_factor(multi_hot=FROM_ARROW[name](pa.array([[0, 1, 1], [1]])), threshold=1)


@pytest.mark.parametrize("name", FROM_ARROW)
def test_a_missing_list_is_refused_with_its_row(name):
    with pytest.raises(TypeError, match="None at row 1"):
        ig.repeat_factor(FROM_ARROW[name](pa.array([[3], None, [4]])), threshold=1)


PAIR = {"y": [1, 0, 1, 1], "site": ["b", "b", "a", "b"]}


@pytest.mark.parametrize(
    "labels",
    [
        pd.DataFrame(PAIR),
        pd.DataFrame(PAIR).astype("category"),
        pd.MultiIndex.from_frame(pd.DataFrame(PAIR)),
        pd.Series(list(zip(*PAIR.values(), strict=True))),
        pd.Series(list(zip(*PAIR.values(), strict=True)), dtype="category"),
        list(pd.DataFrame(PAIR).itertuples(index=False)),
        pl.DataFrame(PAIR),
        pl.DataFrame(PAIR).to_struct(),
        pa.table(PAIR),
        pa.record_batch(PAIR).to_struct_array(),
        list(zip(torch.tensor(PAIR["y"]), np.array(PAIR["site"]), strict=True)),
    ],
)
def test_composite_labels(labels):
    groups = ig.Groups(labels)
    assert groups.classes.tolist() == [(0, "b"), (1, "a"), (1, "b")] and groups.class_numbers().tolist() == [2, 0, 1, 2]


def narrow_dictionary(numbers):
    return pa.DictionaryArray.from_arrays(np.arange(len(numbers), dtype="i1"), numbers)


@pytest.mark.parametrize(
    "column, numbers",
    [
        (pd.Categorical([7, 3], [7, 0.5, 3, "unused"]), [1, 0]),
        (pd.Categorical([7, 0], [-1, 7, 0]), [1, 0]),
        (pd.cut([9, 1, 2], [0, 5, 10, 20]), [1, 0, 0]),
        (pd.CategoricalIndex(["b", "a"]), [1, 0]),
        (pd.Series(["b", "a"], dtype="string[python]"), [1, 0]),
        (pa.DictionaryArray.from_arrays([0, 1, 2, 0], ["b", "a", "b"]), [1, 0, 1, 1]),
        (pa.array(["c", "b", "a"]).dictionary_encode()[1:], [1, 0]),
        (pa.chunked_array([narrow_dictionary(range(100)), narrow_dictionary(range(100, 200))]), list(range(200))),
        (pl.Series(["b", "a", "b"], dtype=pl.Object), [1, 0, 1]),
        (pl.Series([b"b", b"a"]), [1, 0]),
    ],
)
def test_odd_dictionaries(column, numbers):
    assert ig.Groups(column).class_numbers().tolist() == numbers


@pytest.mark.parametrize("convert", [pd.Categorical, pd.Series, pa.array, pl.Series])
def test_missing_labels_can_be_ignored(convert):
    assert ig.Groups(convert(["b", None, "a"]), ignore=[None]).class_numbers().tolist() == [1, -1, 0]


@pytest.mark.parametrize("unit", ["s", "ns"])
@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
@pytest.mark.parametrize("convert", [pd.Series, list])
def test_a_date_names_its_class(convert, zone, unit):
    days = pd.date_range("2024", periods=3, tz=zone, unit=unit)
    assert ig.Groups(convert(days), ignore=days[1]).class_numbers().tolist() == [0, -1, 1]
    assert ig.round_robin(convert(days), batch_size=1, classes=[days[2]]).indices(seed=0, epoch=0).tolist() == [2]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_frame_of_one_column_holds_lists_or_is_a_matrix(frame):
    def plan(**rows):
        return ig.repeat_factor(**rows, threshold=1).fingerprint

    assert plan(label_lists=frame({"y": [[5], [], [5, 6]]})) == plan(label_lists=[[5], [], [5, 6]])
    assert plan(label_lists=frame({"y": [5, 6, 5]})) == plan(label_lists=[[5], [6], [5]])
    assert plan(multi_hot=frame({"y": [[1, 0], [1, 1]]})) == plan(multi_hot=[[1, 0], [1, 1]])
    assert plan(multi_hot=frame({"y": [1, 0, 0]})) == plan(multi_hot=[[1], [0], [0]])


def test_a_streamed_column_is_read_once():
    assert ig.Groups(datasets.Dataset.from_dict(PAIR).to_iterable_dataset()["y"]).sizes.tolist() == [1, 3]


def test_the_codes_of_a_categorical_with_gaps_are_refused():
    with pytest.raises(ValueError, match="ignore=-1"):
        ig.balanced(pd.Series(["b", None, "a"], dtype="category").cat.codes)


@pytest.mark.parametrize("form", [None, "numpy", "torch"])
def test_a_hugging_face_column_is_what_its_rows_are(form):
    table = {"w": [0.1, 0.7, 0.3, 0.9], "y": [3, 1, 2, 1], "meta": [{"y": y} for y in (3, 1, 2, 1)]}
    dataset = datasets.Dataset.from_dict(table).select([2, 0, 3]).with_format(form)
    for column in (dataset["w"], dataset["y"], dataset["meta"]["y"]):
        assert ig.weighted(column).fingerprint == ig.weighted(list(column)).fingerprint


def test_a_hugging_face_transform_counts():
    dataset = datasets.Dataset.from_dict({"y": [3, 1, 2]}).with_transform(
        lambda rows: {"y": [y % 2 for y in rows["y"]]}
    )
    assert ig.Groups(dataset["y"]).class_numbers().tolist() == [1, 1, 0]


def test_datasets_of_the_frameworks_as_items():
    for dataset in (datasets.Dataset.from_dict(PAIR), torch.utils.data.TensorDataset(torch.ones(4, 2), torch.ones(4))):
        with pytest.raises((TypeError, ValueError), match=r"len\(dataset\)"):
            ig.shuffled(dataset)
    train, _ = torch.utils.data.random_split(range(9), [6, 3])
    assert ig.sequential(train).indices().tolist() == train.indices


def test_pandas_and_polars_need_no_pyarrow():
    code = """
import sys
sys.modules["pyarrow"] = None
import idxgen, pandas as pd, polars as pl
names = ["b", "a"]
for column in (pd.Series(names), pd.Categorical(names), pl.Series(names), pl.DataFrame({"y": names, "z": names})):
    assert idxgen.Groups(column).class_numbers().tolist() == [1, 0]
assert len(idxgen.repeat_factor(pl.Series([[3], [3, 4]]), threshold=0)) == 2
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("wrap", [lambda column: column, lambda column: pa.chunked_array([column])])
def test_large_labels_stay_apart_in_a_dictionary_that_encodes_its_nulls(wrap):
    column = wrap(pa.array([2**60, 2**60 + 1, None, 2**60]).dictionary_encode(null_encoding="encode"))
    assert ig.Groups(column, ignore=[None]).class_numbers().tolist() == [0, 1, -1, 0]
    with pytest.raises(ValueError, match=r"missing.*row 2"):
        ig.Groups(column)
