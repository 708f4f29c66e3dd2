"""Drop-ins for the samplers of Multilingual Text-to-Speech."""

from typing import Any

import idxgen
from idxgen.inputs.columns import read_complete

from ..samplers import BatchSampler, Sampler
from .base import Argument, DropIn, seed_from_torch


def _languages(data_source: Any) -> list[Any]:
    """Each item's language, with tensor scalars as plain values."""
    try:
        items = data_source.items
        labels = [items[row]["language"] for row in range(len(data_source))]
    except (AttributeError, LookupError, TypeError) as error:
        raise TypeError(f"data_source must have items[i]['language'] for each item, got {error!r}") from error
    if any(hasattr(kind, "item") for kind in set(map(type, labels))):
        return [label.item() if hasattr(label, "item") else label for label in labels]
    return labels


class RandomImbalancedSampler(DropIn, Sampler):
    """As many independent draws as there are items, with every language equally likely."""

    data_source = Argument()
    draw_seed = staticmethod(seed_from_torch)

    def __init__(self, data_source: Any, **options: Any) -> None:
        self.data_source = data_source
        super().__init__(self.build_plan(), **options)

    def build_plan(self) -> idxgen.Plan:
        labels = _languages(self.data_source)
        # Any hashable label will do, so they are numbered here. A missing one is passed on to be refused.
        numbers = {
            label: None if label is None or label != label else n for n, label in enumerate(dict.fromkeys(labels))
        }
        groups = idxgen.Groups(list(map(numbers.__getitem__, labels)), name="languages")
        return idxgen.weighted(idxgen.class_weights(groups))


class SubsetSampler(DropIn, Sampler):
    """The given indices, in order."""

    indices = Argument()

    def __init__(self, indices: Any, **options: Any) -> None:
        self.indices = indices
        super().__init__(self.build_plan(), **{"seed": 0, "tail": "pad", **options})

    def build_plan(self) -> idxgen.Plan:
        return idxgen.sequential(read_complete(self.indices, "indices"))


class PerfectBatchSampler(DropIn, BatchSampler):
    """Batches in which slot j holds language j mod L.

    Items name their language by value if any label occurs in `languages`, and otherwise by position in it.
    """

    data_source = Argument()
    languages = Argument()
    batch_size: Any = Argument()
    data_parallel_devices = Argument()
    shuffle = Argument()
    draw_seed = staticmethod(seed_from_torch)

    def __init__(
        self,
        data_source: Any,
        languages: Any,
        batch_size: int,
        data_parallel_devices: int = 1,
        shuffle: bool = True,
        drop_last: bool = False,
        **options: Any,
    ) -> None:
        self.data_source = data_source
        self.languages = languages
        self.batch_size = batch_size
        self.data_parallel_devices = data_parallel_devices
        self.shuffle = shuffle
        self._drop_last = drop_last
        super().__init__(self.build_plan(), **options)

    def build_plan(self) -> idxgen.Plan:
        groups = idxgen.Groups(_languages(self.data_source), ignore=(), name="the items' languages")
        present = set(groups.classes.tolist())
        names = read_complete(self.languages, "languages").tolist()
        if not names:
            raise ValueError("languages must not be empty")
        classes = names if present.intersection(names) else range(len(names))
        for name, label in zip(names, classes, strict=True):
            if label not in present:
                raise ValueError(f"every language must have items, but {name!r} has none")
        return idxgen.round_robin(
            groups,
            batch_size=self.batch_size,
            classes=classes,
            devices=self.data_parallel_devices,
            shuffle=self.shuffle,
            drop_last=self._drop_last,
        )
