"""Names for what public calls take, so that a signature says more than `Any`.

A column is a list, a NumPy array, a tensor or a generator, or comes from pandas, polars, Arrow or Hugging Face.
The entries stay `Any`, because jsonargparse checks a config against these types, and knows no protocols of numbers.
"""

from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, TypeAlias

import numpy as np

from .groups import Groups

ColumnLike: TypeAlias = Iterable[Any]  # One value for each row.
NumberColumn: TypeAlias = Iterable[Any]  # One number for each row, such as a weight or a length.
RowNumbers: TypeAlias = Iterable[Any]  # Indices into a dataset.
LabelColumn: TypeAlias = Iterable[Any] | Groups  # One label for each row, or their class index.
Columns: TypeAlias = Mapping[Any, Any] | Iterable[Any]  # One column, or several by name.

# jsonargparse takes the first member that fits. With `int` before `float`, a whole number stays one.
Number: TypeAlias = int | float | np.integer[Any] | np.floating[Any]
NumberOrSpan: TypeAlias = Number | timedelta | np.timedelta64  # A limit on numbers, or on times.
Integers: TypeAlias = Number | Iterable[Any]  # One, which may be written as 1e6, or several: a size or row numbers.
