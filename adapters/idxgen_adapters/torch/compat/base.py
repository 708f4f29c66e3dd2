"""What all drop-ins share: arguments that stay assignable, and seeds from their originals' generators."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

import idxgen

from ..samplers import TorchAdapter

_SEEDS = 2**63 - 1


def seed_from_python() -> int:
    return random.randrange(_SEEDS)


def seed_from_numpy() -> int:
    return int(np.random.randint(_SEEDS, dtype=np.int64))


def seed_from_torch() -> int:
    return int(torch.randint(_SEEDS, (), device="cpu"))


def method(dataset: Any, name: str) -> Callable[..., Any]:
    if not callable(found := getattr(dataset, name, None)):
        raise TypeError(f"dataset must have a method {name}(), but {type(dataset).__name__} has none")
    return found


class DropIn(TorchAdapter):
    """Its plan is a function of its `Argument`s."""

    def build_plan(self) -> idxgen.Plan:
        raise NotImplementedError


class Argument:
    """An argument that the original keeps as an attribute. Assigning it builds the plan again, for the next pass."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, sampler: DropIn | None, owner: type) -> Any:
        if sampler is None:
            return self
        if self._name == "batch_size" and "feed" in vars(sampler):
            sampler.feed.look_around()  # As any `BatchSampler` does.
        return vars(sampler)[self._name]

    def __set__(self, sampler: DropIn, value: Any) -> None:
        attributes = vars(sampler)
        before = attributes.get(self._name)
        attributes[self._name] = value
        if "feed" not in attributes:  # It is still being built.
            return
        try:
            sampler.set_plan(sampler.build_plan())
        except Exception:
            attributes[self._name] = before
            raise
