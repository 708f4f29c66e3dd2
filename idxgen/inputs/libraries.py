"""Columns of pandas, polars, Arrow and Hugging Face datasets, taken apart without a Python object per row.

Each function returns None for what it does not apply to. A library is imported only once a value has come from it.
"""

import sys
from collections.abc import Callable, Mapping
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Not its numbers, which NumPy reads in place, nor its objects, which Arrow would take for bytes.
_POLARS_FOR_ARROW = {"String", "Binary", "Categorical", "Enum", "List", "Array", "Struct"}
_PIECE = 2**14


def _is(values: Any, library: str, *kinds: str) -> bool:
    module = sys.modules.get(library)
    return module is not None and isinstance(values, tuple(getattr(module, kind, ()) for kind in kinds))


def _arrow() -> Any:
    return import_module("pyarrow")


def unpack(values: Any) -> Any:
    """The same column in the form that is quickest to read."""
    if _is(values, "datasets.arrow_dataset", "Column"):
        return _hugging_face_column(values)
    if len(fields := fields_of(values) or []) == 1:
        return unpack(fields[0])
    if _is(values, "pandas", "Series", "Index") and not isinstance(values.dtype, np.dtype):
        values = values.array
    if _is(values, "pandas.arrays", "DatetimeArray"):
        return np.asarray(values, values.dtype.base)  # In UTC, if it has a zone.
    if _is(values, "pandas.arrays", "ArrowExtensionArray"):
        values = _arrow().array(values)
    return values.cast(values.type.value_type) if _encodes_nulls(values) else values


def _encodes_nulls(values: Any) -> bool:
    """Such an Arrow dictionary counts no nulls, and NumPy would read its integers as floats."""
    if not (_is(values, "pyarrow", "Array", "ChunkedArray") and _is(values.type, "pyarrow", "DictionaryType")):
        return False
    return any(chunk.dictionary.null_count for chunk in _as_arrow(values).chunks)


def _hugging_face_column(column: Any) -> Any:
    dataset = column.source
    if isinstance(dataset, type(column)):  # A field of a nested column.
        return column[:]
    form = dataset.format["type"]
    if form == "custom":  # A transform may load whole samples, so they are read one by one.
        return column
    if len(column) == 0 or (form not in (None, "numpy") and getattr(column.features, "dtype", "").startswith("float")):
        return column[:]  # The format decides how floats are rounded.
    table = dataset.select_columns(column.column_name).with_format("arrow")
    chunks: list[Any] = []
    for start in range(0, len(table), _PIECE):
        piece = table[start : start + _PIECE].column(0)
        shuffled = piece.num_chunks == len(piece)  # After `shuffle` or `select`, each row is a chunk.
        chunks += [piece.combine_chunks()] if shuffled else piece.chunks
    return _arrow().chunked_array(chunks)


def _as_arrow(values: Any) -> Any:
    """A chunked Arrow array that shares the column's memory."""
    from_polars = _is(values, "polars", "Series") and type(values.dtype).__name__ in _POLARS_FOR_ARROW
    if _is(values, "pyarrow", "Array") or (from_polars and find_spec("pyarrow")):
        return _arrow().chunked_array(values if from_polars else [values])
    return values if _is(values, "pyarrow", "ChunkedArray") else None


def _has_polars_categories(values: Any) -> bool:
    """Whether its codes index its categories, so that the slow way through Arrow is not needed."""
    return _is(values, "polars", "Series") and hasattr(values.dtype, "categories")


def fields_of(values: Any) -> list[Any] | None:
    """The columns of a frame, a table or a column of records."""
    if isinstance(values, np.ndarray):
        return [values[name] for name in values.dtype.names] if values.dtype.names else None
    if _is(values, "pandas", "DataFrame"):
        return [column for _, column in values.items()]
    if _is(values, "polars", "DataFrame"):
        return values.get_columns()
    if _is(values, "pyarrow", "Table", "RecordBatch"):
        return values.columns
    column = None if _has_polars_categories(values) else _as_arrow(values)
    return column.flatten() if column is not None and _is(column.type, "pyarrow", "StructType") else None


def columns_of(values: Any) -> list[Any]:
    """Return the columns of a frame, a table or a Hugging Face dataset. Anything else is one column."""
    if _is(values, "datasets", "Dataset"):
        return [values[name] for name in values.column_names]
    return fields_of(values) or [values]


def column_names(values: Any) -> list[Any]:
    """Return the keys of a mapping, or the names in a frame, a table or a Hugging Face dataset."""
    if isinstance(values, Mapping):
        return list(values)
    return list(getattr(values, "column_names", getattr(values, "columns", ())))


def _plain_type(column: Any) -> str:
    return str(column.type).removeprefix("large_").removesuffix("_view")


def number_texts(columns: list[Any]) -> tuple[NDArray[np.int64], Callable[[int], Any]] | None:
    """Return codes for the strings of all these columns, by first appearance, and a function that gives a code's text.

    A missing string has -1.
    """
    columns = list(map(_as_arrow, columns))
    if not all(column is not None and len(column) and _plain_type(column) == "string" for column in columns):
        return None
    pa = _arrow()
    chunks = [chunk for column in columns for chunk in column.cast(pa.large_string()).chunks]
    coded = pa.chunked_array(chunks).dictionary_encode().chunks
    codes = np.concatenate([np.asarray(chunk.indices.fill_null(-1)) for chunk in coded], dtype=np.int64)
    return codes, lambda code: coded[-1].dictionary[code].as_py()


def codes_of(values: Any) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """A categorical or string column as codes, -1 where it is missing, and the dictionary that they index."""
    if _is(values, "pandas", "Categorical"):
        return values.codes, np.asarray(values.categories)
    if _has_polars_categories(values) and not values.null_count():
        return np.asarray(values.to_physical()), np.array(list(values.dtype.categories), object)
    if (column := _as_arrow(values)) is None:
        return None
    pa = _arrow()
    if _plain_type(column) in ("string", "binary"):
        column = column.dictionary_encode()
    if not pa.types.is_dictionary(column.type):
        return None
    if column.num_chunks == 1:
        whole = column.chunk(0)
    else:  # Chunks with dictionaries of their own may need wider codes together.
        whole = column.cast(pa.dictionary(pa.int32(), column.type.value_type)).combine_chunks()
    codes = whole.indices.cast(pa.int32()).fill_null(-1) if whole.null_count else whole.indices
    return np.asarray(codes), np.asarray(whole.dictionary)


def lists_of(values: Any, missing_is_empty: bool = False) -> tuple[NDArray[Any], Any] | None:
    """A column with a list in every row, as the lists' lengths and one column of their entries."""
    column = _as_arrow(values)
    if column is None or not _is(column.type, "pyarrow", "ListType", "LargeListType", "FixedSizeListType"):
        return None
    compute = import_module("pyarrow.compute")
    if column.null_count and not missing_is_empty:
        return None
    lengths = compute.list_value_length(column)
    return np.asarray(lengths.fill_null(0) if column.null_count else lengths), compute.list_flatten(column)
