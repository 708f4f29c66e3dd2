"""Names for what public calls take, so that a signature says more than `Any`.

Each is a list, a NumPy array, a tensor, a generator, or a column of pandas, polars, Arrow or a Hugging Face dataset.
The entries stay `Any`, because jsonargparse checks a config against these types, and knows no protocols of numbers.
"""

from collections.abc import Iterable
from typing import Any, TypeAlias

from .groups import Groups

ColumnLike: TypeAlias = Iterable[Any]  # One value for each row.
NumberColumn: TypeAlias = Iterable[Any]  # One number for each row, such as a weight or a length.
RowNumbers: TypeAlias = Iterable[Any]  # Indices into a dataset.
LabelColumn: TypeAlias = Iterable[Any] | Groups  # One label for each row, or their class index.
