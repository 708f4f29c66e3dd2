"""Reading a dataset once a batch, and not once a row."""

from typing import Any

import numpy as np
import torch
from torch.utils.data import TensorDataset

from idxgen.kernels.words import Ints


def is_plain_tensors(dataset: Any) -> bool:
    """Whether gathering rows surely gives what stacking them one by one does."""
    return type(dataset) is TensorDataset and all(map(_is_dense, dataset.tensors))


def _is_dense(tensor: Any) -> bool:
    return type(tensor) is torch.Tensor and tensor.layout is torch.strided and not tensor.is_quantized


def gather(dataset: TensorDataset, indices: Ints) -> list[torch.Tensor]:
    rows = torch.from_numpy(indices)
    return [_select(tensor, rows if tensor.is_cpu else rows.to(tensor.device)) for tensor in dataset.tensors]


def _select(tensor: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    try:
        return tensor.index_select(0, rows)
    except RuntimeError:  # For types such as uint16, torch can copy whole rows but not select single values.
        return tensor[:, None].index_select(0, rows)[:, 0]


class WholeBatchDataset:
    """A dataset as torch's loaders must see it to ask for whole batches. Its other attributes are the dataset's."""

    def __init__(self, dataset: Any) -> None:
        vars(self)["wrapped"] = dataset

    def __getitems__(self, indices: list[int] | Ints) -> Any:
        rows = np.asarray(indices, np.int64)
        return gather(self.wrapped, rows) if is_plain_tensors(self.wrapped) else self.wrapped[rows]

    def __getitem__(self, index: Any) -> Any:
        return self.wrapped[index]

    def __len__(self) -> int:
        return len(self.wrapped)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "wrapped":  # As while it is unpickled.
            raise AttributeError(name)
        return getattr(self.wrapped, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self.wrapped, name, value)
