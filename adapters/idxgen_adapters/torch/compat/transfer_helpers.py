"""The data helpers of the Transfer Learning Library."""

import copy
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from idxgen.inputs.arguments import MAX_LENGTH, integer
from idxgen.running import Endless


def _rebuild(container: Any, values: list[Any]) -> Any:
    """A container of the same type and keys, with new values."""
    if type(container) is dict:
        return dict(zip(container, values, strict=True))
    if type(container) is list:
        return values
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


def send_to_device(tensor: Any, device: torch.device | str | int | None) -> Any:
    """Rebuild nested lists, tuples and mappings, with `leaf.to(device)` for each leaf that has that method.

    Args:
        tensor: a tensor, or any nesting of them. Leaves without `to` stay as they are.
    """
    kind = type(tensor)
    if kind is torch.Tensor:  # The usual types come first, since asking an abstract class is slow.
        return tensor.to(device)
    if kind is dict:
        return {key: send_to_device(value, device) for key, value in tensor.items()}
    if kind is list:
        return [send_to_device(value, device) for value in tensor]
    if isinstance(tensor, Mapping):
        return _rebuild(tensor, [send_to_device(value, device) for value in tensor.values()])
    if hasattr(tensor, "to"):  # Before tuples: a PackedSequence is one, and must keep its sizes on the CPU.
        return tensor.to(device)
    if isinstance(tensor, list | tuple):
        return _rebuild(tensor, [send_to_device(value, device) for value in tensor])
    return tensor


def concatenate(tensors: Sequence[Any]) -> Any:
    """Merge batches of one structure: tensors and arrays along axis 0, lists of strings end to end.

    Args:
        tensors: the batches, which may nest lists, tuples and mappings.

    Raises:
        TypeError: for any other kind of leaf, or if the batches differ in kind.
        ValueError: if there is no batch, or if the batches differ in their fields.
    """
    if len(tensors) == 0:
        raise ValueError("concatenate needs at least one batch")
    first = tensors[0]
    if isinstance(first, torch.Tensor):
        return torch.cat(tuple(tensors))  # It names any batch that is no tensor.
    if isinstance(first, (list, tuple)):
        return _rebuild(first, _join_sequences(tensors))
    if isinstance(first, np.ndarray):
        _check_kind(tensors, np.ndarray)
        return np.concatenate(tensors)
    if isinstance(first, (dict, Mapping)):
        return _rebuild(first, _join_mappings(tensors))
    raise TypeError(f"concatenate joins tensors, arrays, lists, tuples and mappings, got {first!r:.80}")


def _check_kind(batches: Sequence[Any], *kinds: type) -> None:
    for other in set(map(type, batches)):
        if not issubclass(other, kinds):
            raise TypeError(f"batches must have one structure, got {type(batches[0])} and {other}")


def _check_fields(batches: Sequence[Any]) -> None:
    if len(sizes := set(map(len, batches))) > 1:
        raise ValueError(f"batches must have one structure, but they have {sorted(sizes)} fields")


def _join_sequences(batches: Sequence[Any]) -> list[Any]:
    _check_kind(batches, list, tuple)
    if all(isinstance(item, (str, bytes)) for batch in batches for item in batch):
        return list(chain.from_iterable(batches))
    _check_fields(batches)
    return list(map(concatenate, zip(*batches, strict=True)))


def _join_mappings(batches: Sequence[Any]) -> list[Any]:
    _check_kind(batches, dict, Mapping)
    _check_fields(batches)
    try:
        columns = [[batch[key] for batch in batches] for key in batches[0]]
    except KeyError as error:
        raise ValueError(f"batches must have one structure, but one lacks the field {error}") from None
    return list(map(concatenate, columns))


class ForeverDataIterator(Endless):
    """Run pass after pass over a loader, each in the next epoch. Its length is that of one pass.

    Args:
        device: where to send each batch, as `send_to_device` does. None leaves it where it is.

    Raises:
        ValueError: from `next`, if the loader is empty.

    >>> batches = ForeverDataIterator([1, 2])
    >>> [next(batches) for _ in range(5)]
    [1, 2, 1, 2, 1]
    """

    def __init__(self, data_loader: Any, device: torch.device | str | int | None = None) -> None:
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
    """Read datasets side by side, for as long as the shortest. Item i is one list of all their fields.

    An item that is not a list or tuple is one field.

    Raises:
        ValueError: if there are no datasets.

    >>> CombineDataset([[("a", 0), ("b", 1)], [7, 8, 9]])[1]
    ['b', 1, 8]
    """

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets:
            raise ValueError("datasets must not be empty")

    def __len__(self) -> int:
        return min(map(len, self.datasets))

    def __getitem__(self, index: int | slice) -> list[Any]:
        """A slice gives the members' slices end to end."""
        if type(index) is not int or index < 0:  # Past the end, the shortest member raises by itself.
            if isinstance(index, slice):
                return [item for dataset in self.datasets for item in dataset[index]]
            index = range(len(self))[integer(index, "index", -MAX_LENGTH)]
        fields: list[Any] = []
        for dataset in self.datasets:
            item = dataset[index]
            fields += item if isinstance(item, (tuple, list)) else [item]
        return fields
