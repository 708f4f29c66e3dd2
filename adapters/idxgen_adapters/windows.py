"""The dataset that a plan of token windows indexes."""

from collections.abc import Mapping, Sized
from typing import Any, NoReturn

import numpy as np

import idxgen
from idxgen.inputs.arguments import MAX_LENGTH, flag, integer
from idxgen.kernels.words import Ints

_NO_LOSS = -100  # The label that torch's and transformers' losses pass over.


class WindowDataset:
    """The windows of a `token_windows` plan as a dataset, for any framework.

    An item is a dict of int64 arrays of the window's size: `input_ids`, padded at the end, and `labels`. The labels are
    not shifted. They are -100 on padding, and on tokens that the window before has had.

    Args:
        windows: what `token_windows` returned.
        documents: anything for which `documents[d][start:stop]` gives those tokens of document d.
        pad: the token that fills a short window.
        separate: whether to add `position_ids`, which restart at each piece, and leave each piece's first label out.

    Raises:
        ValueError: if a document has another length than the plan was told.

    >>> windows = idxgen.token_windows([3, 2], size=4, shuffle=False)
    >>> dataset = WindowDataset(windows, [[1, 2, 3], [4, 5]])
    >>> dataset[1]["input_ids"].tolist(), dataset[1]["labels"].tolist()
    ([5, 0, 0, 0], [5, -100, -100, -100])
    """

    def __init__(self, windows: idxgen.TokenWindows, documents: Any, *, pad: int = 0, separate: bool = False) -> None:
        if not isinstance(windows, idxgen.TokenWindows):
            raise TypeError(
                f"windows must be what token_windows returned, got {windows!r:.80}. Pass any batched or mixed plan to "
                "the Loader, with a ConcatDataset of one WindowDataset for each source"
            )
        if not hasattr(documents, "__getitem__"):
            raise TypeError(f"documents must be read by index, as a list is, got {documents!r:.80}")
        if isinstance(documents, Sized) and len(documents) != windows.document_count:
            raise ValueError(
                f"documents must have an entry for each of the plan's {windows.document_count} lengths, got "
                f"{len(documents)}. For a flat array of tokens, pass an object that slices it at the documents' offsets"
            )
        self.windows = windows
        self.documents = documents
        self.pad = integer(pad, "pad", -MAX_LENGTH)
        self.separate = flag(separate, "separate")

    def __len__(self) -> int:
        return self.windows.index_bound

    def __getitem__(self, index: int) -> dict[str, Ints]:
        ids = np.empty(self.windows.size, np.int64)
        starts = [0]  # Of the pieces, and then of the padding.
        by_position = getattr(self.documents, "iloc", self.documents)  # pandas would go by its labels.
        for number, start, stop, length in self.windows.pieces(index).tolist():
            document = _as_sequence(by_position[number])
            if isinstance(document, Mapping | str) or not isinstance(document, Sized) or len(document) != length:
                _refuse(number, document, length)
            starts.append(starts[-1] + stop - start)
            ids[starts[-2] : starts[-1]] = _as_tokens(document[start:stop])  # type: ignore[index]
        labels = ids.copy()
        ids[starts[-1] :] = self.pad
        labels[starts[-1] :] = _NO_LOSS
        if index % len(self.windows):
            labels[: self.windows.overlap] = _NO_LOSS
        if not self.separate:
            return {"input_ids": ids, "labels": labels}
        labels[starts[:-1]] = _NO_LOSS
        positions = np.arange(len(ids), dtype=np.int64) - np.repeat(starts, np.diff([*starts, len(ids)]))
        return {"input_ids": ids, "labels": labels, "position_ids": positions}


def _as_sequence(document: Any) -> Any:
    """A row of an Arrow column cannot be sliced, but its values can."""
    return document.values if hasattr(document, "as_py") else document


def _as_tokens(piece: Any) -> Any:
    return np.frombuffer(piece, np.uint8) if isinstance(piece, bytes) else np.asarray(piece)


def _refuse(number: int, document: Any, length: int) -> NoReturn:
    if isinstance(document, Mapping | str) or not isinstance(document, Sized):
        raise TypeError(
            f"documents[{number}] must be a sequence of tokens, got {document!r:.80}. For a dataset, pass its column "
            'of tokens, such as dataset["input_ids"]'
        )
    raise ValueError(
        f"documents[{number}] has {len(document)} tokens, but the plan was told {length}. Give token_windows the "
        "lengths of these very documents, in their order and with any separator"
    )
