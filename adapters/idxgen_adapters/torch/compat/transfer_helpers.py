"""The data helpers of the Transfer Learning Library."""

import copy
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from idxgen.inputs.arguments import MAX_LENGTH, integer
from idxgen.running import Endless


def _rebuild(container: Any, values: list[Any]) -> Any:
    """A container of the same type and keys, with new values."""
    if isinstance(container, MutableMapping):
        rebuilt = copy.copy(container)  # Keeps a defaultdict's factory.
        for name, store in list(getattr(rebuilt, "__dict__", {}).items()):
            if isinstance(store, dict):  # A shallow copy would still write to the original's.
                vars(rebuilt)[name] = store.copy()
        for key, value in zip(container, values, strict=True):
            rebuilt[key] = value
        return rebuilt
    if isinstance(container, Mapping):
        return type(container)(dict(zip(container, values, strict=True)))  # type: ignore[call-arg]
    return container._make(values) if hasattr(container, "_fields") else type(container)(values)


def send_to_device(tensor: Any, device: Any) -> Any:
    """Rebuild nested lists, tuples and mappings, with `leaf.to(device)` for each leaf that has that method."""
    if isinstance(tensor, Mapping):
        return _rebuild(tensor, [send_to_device(value, device) for value in tensor.values()])
    if hasattr(tensor, "to"):  # Before tuples: a PackedSequence is one, and must keep its sizes on the CPU.
        return tensor.to(device)
    if isinstance(tensor, list | tuple):
        return _rebuild(tensor, [send_to_device(value, device) for value in tensor])
    return tensor


def concatenate(tensors: Sequence[Any]) -> Any:
    """Merge batches of one structure: tensors and arrays along axis 0, lists of strings end to end."""
    if len(tensors) == 0:
        raise ValueError("concatenate needs at least one batch")
    first = tensors[0]
    for kind in (torch.Tensor, np.ndarray, Mapping, list | tuple):
        if isinstance(first, kind):
            break
    else:
        raise TypeError(f"concatenate joins tensors, arrays, lists, tuples and mappings, got {first!r:.80}")
    for number, batch in enumerate(tensors):
        if not isinstance(batch, kind):
            raise TypeError(f"batches must have one structure, got {type(first)} and, in batch {number}, {type(batch)}")
    if isinstance(first, torch.Tensor):
        return torch.cat(list(tensors))
    if isinstance(first, np.ndarray):
        return np.concatenate(tensors)
    if not isinstance(first, Mapping) and all(isinstance(item, str | bytes) for batch in tensors for item in batch):
        return _rebuild(first, [item for batch in tensors for item in batch])
    keys = [list(batch) if isinstance(batch, Mapping) else list(range(len(batch))) for batch in tensors]
    for number, batch_keys in enumerate(keys):
        if set(batch_keys) != set(keys[0]):
            raise ValueError(
                f"batches must have one structure, got fields {keys[0]} and, in batch {number}, {batch_keys}"
            )
    return _rebuild(first, [concatenate([batch[key] for batch in tensors]) for key in keys[0]])


class ForeverDataIterator(Endless):
    """Pass after pass over a loader, each in the next epoch. Its length is that of one pass."""

    def __init__(self, data_loader: Any, device: Any = None) -> None:
        super().__init__(data_loader)
        self.device = device

    @property
    def data_loader(self) -> Any:
        return self.source

    @data_loader.setter
    def data_loader(self, data_loader: Any) -> None:
        self.restart(data_loader)

    def __len__(self) -> int:
        return len(self.data_loader)

    def __next__(self) -> Any:
        batch = super().__next__()
        return batch if self.device is None else send_to_device(batch, self.device)


class CombineDataset(Dataset[list[Any]]):
    """Datasets side by side, as long as the shortest. Item i is one list of all their fields.

    An item that is not a list or tuple is one field.
    """

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets:
            raise ValueError("datasets must not be empty")

    def __len__(self) -> int:
        return min(map(len, self.datasets))

    def __getitem__(self, index: int | slice) -> list[Any]:
        """A slice gives the members' slices end to end."""
        size = len(self)
        if isinstance(index, slice):
            return [item for dataset in self.datasets for item in dataset[index]]
        index = integer(index, "index", -MAX_LENGTH)
        if not -size <= index < size:
            raise IndexError(f"index {index} is outside a dataset of length {size}")
        fields: list[Any] = []
        for dataset in self.datasets:
            item = dataset[index % size]
            fields += item if isinstance(item, list | tuple) else [item]
        return fields
