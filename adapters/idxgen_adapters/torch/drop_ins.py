"""Drop-ins for the samplers of PyTorch3D, Multilingual Text-to-Speech and the Transfer Learning Library.

Each reads its dataset's own protocol and builds a plan. Further options are `tail` and `process_group`.
"""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

import idxgen
from idxgen.inputs.arguments import integer
from idxgen.inputs.columns import read_complete

from .samplers import BatchSampler, Sampler


def method(dataset: Any, name: str) -> Callable[..., Any]:
    if not callable(found := getattr(dataset, name, None)):
        raise TypeError(f"dataset must have a method {name}(), but {type(dataset).__name__} has none")
    return found


def _categories_of(dataset: Any, names: list[Any]) -> dict[Any, int]:
    categories: dict[Any, int] = {}
    known = set(names)
    for number, (category, members) in enumerate(method(dataset, "category_to_sequence_names")().items()):
        for name in members:
            if name not in known:
                raise ValueError(f"category {category!r} lists {name!r}, which is not among sequence_names()")
            if categories.setdefault(name, number) != number:
                raise ValueError(f"a sequence must have one category, but {name!r} is also in {category!r}")
    return categories


class SceneBatchSampler(BatchSampler):
    """PyTorch3D's sampler: `idxgen.scenes` without refill. The dataset is read once, here."""

    def __init__(
        self,
        dataset: Any,
        batch_size: int,
        num_batches: int,
        images_per_seq_options: Any,
        sample_consecutive_frames: bool = False,
        consecutive_frames_max_gap: int = 0,
        consecutive_frames_max_gap_seconds: float = 0.1,
        category_aware: bool = True,
        *,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        **options: Any,
    ) -> None:
        names = list(dict.fromkeys(method(dataset, "sequence_names")()))
        categories = _categories_of(dataset, names) if category_aware else None
        names = names if categories is None else [name for name in names if name in categories]
        read = method(dataset, "sequence_frames_in_order" if sample_consecutive_frames else "sequence_indices_in_order")
        rows: list[Any] = []
        ends = []
        for name in names:
            rows.extend(read(name))
            ends.append(len(rows))
        if not rows:
            raise ValueError("dataset must have at least one sequence with frames")
        sizes, timestamps, numbers = np.diff(ends, prepend=0), None, None
        if sample_consecutive_frames:
            fields = list(chain.from_iterable(rows))
            timestamps, numbers, rows = fields[0::3], fields[1::3], fields[2::3]
        plan = idxgen.scenes(
            np.arange(len(names)).repeat(sizes),
            batch_size=batch_size,
            num_batches=num_batches,
            frames_per_sequence=images_per_seq_options,
            categories=None if categories is None else np.repeat([categories[name] for name in names], sizes),
            consecutive=sample_consecutive_frames,
            frame_numbers=numbers,
            timestamps=timestamps,
            max_frame_gap=consecutive_frames_max_gap,
            max_time_gap=consecutive_frames_max_gap_seconds,
            refill=False,
            ordered=True,
        )
        super().__init__(plan.over(rows), seed=seed, rank=rank, world_size=world_size, **options)
        self.dataset, self.batch_size, self.num_batches = dataset, batch_size, num_batches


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


class RandomImbalancedSampler(Sampler):
    """As many independent draws as there are items, with every language equally likely."""

    def __init__(
        self, data_source: Any, *, seed: int = 0, rank: int | None = None, world_size: int | None = None, **options: Any
    ) -> None:
        labels = _languages(data_source)
        # Any hashable label will do, so they are numbered here. A missing one is passed on to be refused.
        numbers = {
            label: None if label is None or label != label else n for n, label in enumerate(dict.fromkeys(labels))
        }
        weights = idxgen.class_weights(idxgen.Groups(list(map(numbers.__getitem__, labels)), name="languages"))
        super().__init__(idxgen.weighted(weights), seed=seed, rank=rank, world_size=world_size, **options)


class SubsetSampler(Sampler):
    """The given indices, in order."""

    def __init__(
        self, indices: Any, *, seed: int = 0, rank: int | None = None, world_size: int | None = None, **options: Any
    ) -> None:
        plan = idxgen.sequential(read_complete(indices, "indices"))
        super().__init__(plan, seed=seed, rank=rank, world_size=world_size, **{"tail": "pad", **options})
        self.indices = indices


class PerfectBatchSampler(BatchSampler):
    """Batches in which slot j holds language j mod L.

    Items name their language by value if any label occurs in `languages`, and otherwise by position in it.
    """

    def __init__(
        self,
        data_source: Any,
        languages: Any,
        batch_size: int,
        data_parallel_devices: int = 1,
        shuffle: bool = True,
        drop_last: bool = False,
        *,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        **options: Any,
    ) -> None:
        groups = idxgen.Groups(_languages(data_source), name="the items' languages")
        present, names = set(groups.classes.tolist()), read_complete(languages, "languages").tolist()
        if not names:
            raise ValueError("languages must not be empty")
        classes = names if present.intersection(names) else range(len(names))
        for name, label in zip(names, classes, strict=True):
            if label not in present:
                raise ValueError(f"every language must have items, but {name!r} has none")
        plan = idxgen.round_robin(
            groups,
            batch_size=batch_size,
            classes=classes,
            devices=data_parallel_devices,
            shuffle=shuffle,
            drop_last=drop_last,
        )
        super().__init__(plan, seed=seed, rank=rank, world_size=world_size, **options)


class RandomMultipleGallerySampler(Sampler):
    """A block of `num_instances` items for each identity, which stays on one rank.

    The dataset is a sequence of (anything, identity, camera).
    """

    def __init__(
        self,
        dataset: Any,
        num_instances: int = 4,
        *,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        **options: Any,
    ) -> None:
        k = integer(num_instances, "num_instances", 1)
        people, cameras = [], []
        try:
            for _, person, camera in map(dataset.__getitem__, range(len(dataset))):
                people.append(person)
                cameras.append(camera)
        except (AttributeError, TypeError, ValueError) as error:
            message = f"dataset must hold (anything, identity, camera) triples, but row {len(people)} gave {error!r}"
            raise TypeError(message) from error
        plan = idxgen.identities(people, p=1, k=k, cameras=cameras) if people else idxgen.sequential(0)
        super().__init__(plan, seed=seed, rank=rank, world_size=world_size, **options)
        self.dataset, self.num_instances = dataset, k
