"""Every container gives the same result, and none can smuggle in a missing value."""

import array

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import torch

import idxgen as ig

NUMBERS, NAMES = [3, 1, 3, 7, 0, 1, 3], ["d", "b", "d", "é", "a", "b", "d"]


def read_only(values):
    values = np.array(values)
    values.flags.writeable = False
    return values


TABLES = {
    "series": lambda values: pd.Series(values, index=range(len(values), 0, -1)),
    "nullable": lambda values: pd.Series(values).convert_dtypes(),
    "categorical": lambda values: pd.Categorical(values, sorted(set(values) - {None}, reverse=True)),
    "categorical_series": lambda values: pd.Series(values, dtype="category"),
    "arrow_backed": lambda values: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values).dictionary_encode())),
    "frame": lambda values: pd.DataFrame({"y": values}),
    "polars": pl.Series,
    "polars_frame": lambda values: pl.DataFrame({"y": values}),
    "arrow": pa.array,
    "arrow_table": lambda values: pa.table({"y": pa.array(values).dictionary_encode()}),
    "arrow_chunks": lambda values: pa.chunked_array([values[:3], values[3:]]),
    "arrow_dictionary": lambda values: pa.array(values).dictionary_encode(),
    "arrow_dictionary_chunks": lambda values: pa.chunked_array([pa.array(values).dictionary_encode()]),
    "arrow_null_in_dictionary": lambda values: pa.array(values).dictionary_encode("encode"),
    "hugging_face": lambda values: datasets.Dataset.from_dict({"y": values})["y"],
    "hugging_face_numpy": lambda values: datasets.Dataset.from_dict({"y": values}).with_format("numpy")["y"],
    "tuple": tuple,
    "objects": lambda values: np.array(values, object),
    "nested": lambda values: [[value] for value in values],
}
ARRAYS = {
    "array": np.array,
    "strided": lambda values: np.repeat(values, 2)[::2],
    "swapped": lambda values: np.array(values).astype(np.array(values).dtype.newbyteorder()),
    "column": lambda values: np.array(values)[:, None],
    "read_only": read_only,
    "scalars": lambda values: list(np.array(values)),
    "unmasked": np.ma.array,
}
NUMERIC = {
    **{dtype: lambda values, dtype=dtype: np.array(values, dtype) for dtype in ("u1", "i2", "u8", "f2", "f4", "g")},
    "tensor": torch.tensor,
    "bfloat16": lambda values: torch.tensor(values, dtype=torch.bfloat16),
    "gradient": lambda values: torch.tensor(values, dtype=torch.float32, requires_grad=True),
    "tensor_scalars": lambda values: list(torch.tensor(values)),
    "tensor_rows": lambda values: list(torch.tensor(values)[:, None]),
    "hugging_face_torch": lambda values: datasets.Dataset.from_dict({"y": values}).with_format("torch")["y"],
    "ints_and_floats": lambda values: [float(values[0]), np.int8(values[1]), *values[2:]],
    "stdlib": lambda values: array.array("i", values),
}
USES = [
    ig.balanced,
    ig.shuffled,
    ig.weighted,
    lambda column: ig.bucketed(column, max_tokens=9),
    lambda column: ig.mix([ig.shuffled(9)] * 7, column),
    lambda column: ig.scenes(
        [0] * 7, batch_size=2, num_batches=2, frames_per_sequence=2, consecutive=True, timestamps=column
    ),
]


@pytest.mark.parametrize("name", {**TABLES, **ARRAYS, **NUMERIC})
def test_numbers(name):
    column = {**TABLES, **ARRAYS, **NUMERIC}[name](NUMBERS)
    assert [use(column).fingerprint for use in USES] == [use(NUMBERS).fingerprint for use in USES]


@pytest.mark.parametrize("name", [*TABLES, *ARRAYS, "polars_categorical", "string_dtype"])
def test_strings(name):
    others = {
        "polars_categorical": lambda values: pl.Series(values, dtype=pl.Categorical),
        "string_dtype": lambda values: np.array(values, "T"),
    }
    groups = ig.Groups({**TABLES, **ARRAYS, **others}[name](NAMES))
    assert groups.classes.tolist() == ["a", "b", "d", "é"] and groups.class_numbers().tolist() == [2, 1, 2, 3, 0, 1, 2]


@pytest.mark.parametrize("values", [NUMBERS, NAMES])
@pytest.mark.parametrize("name", TABLES)
def test_missing_values(name, values):
    with pytest.raises(ValueError, match=r"missing.*row 4"):
        ig.Groups(TABLES[name]([*values[:4], None, *values[5:]]))


def test_memory_maps_and_ranges(tmp_path):
    np.save(tmp_path / "labels.npy", NUMBERS)
    assert ig.balanced(np.load(tmp_path / "labels.npy", mmap_mode="r")).fingerprint == ig.balanced(NUMBERS).fingerprint
    assert ig.sequential(range(9, 2, -3)).indices().tolist() == [9, 6, 3]


@pytest.mark.parametrize(
    "convert", [list, lambda values: np.array(values, np.uint64), lambda values: [*values[:2], 1.0]]
)
def test_huge_ids_stay_apart(convert):
    assert ig.Groups(convert([2**63 + 2, 2**63 + 1, 1])).classes.tolist() == [1, 2**63 + 1, 2**63 + 2]


@pytest.mark.parametrize("convert", [pd.Series, pl.Series, pa.array, TABLES["hugging_face"]])
def test_label_lists(convert):
    rows = [[4, 2], [], [4], [4, 9, 2]]
    assert ig.repeat_factor(convert(rows), threshold=1).fingerprint == ig.repeat_factor(rows, threshold=1).fingerprint


@pytest.mark.parametrize("zone", [None, "Europe/Berlin"])
@pytest.mark.parametrize("convert", [pd.Series, pa.array, pl.Series, list])
def test_datetimes_compare_exactly(convert, zone):
    times = pd.to_datetime(1_700_000_000_000_000_000 + np.array([0, 100, 201])).tz_localize(zone)
    assert ig.split_segments(timestamps=convert(times), max_time_gap=pd.Timedelta(100, "ns")).tolist() == [0, 2, 3]


def test_tensor_scalars_count_as_integers():
    assert len(ig.shuffled(torch.tensor(6)).batch(torch.tensor(2))) == 3


@pytest.mark.parametrize("convert", [list, pa.array, pl.Series, lambda values: pd.Series(values, dtype="Int64")])
def test_a_missing_timestamp_does_not_round_the_others(convert):
    start = 17 * 10**17
    times = convert([start, start + 1, None, start + 2, start + 100])
    assert ig.split_segments(timestamps=times, max_time_gap=1).tolist() == [0, 4, 5]
