"""What frameworks settle about a pass before it starts, and the versions that are known to do so."""

import re
import sys
from dataclasses import dataclass
from typing import Any

from idxgen.running import Advance

_FLOORS = {
    "accelerate": (1, 9),
    "lightning": (2, 5),
    "lightning_fabric": (2, 5),
    "pytorch_lightning": (2, 5),
    "torchdata": (0, 11),
    "transformers": (5, 3),
}


@dataclass
class Terms:
    """Each framework that reads a feed fills in its part.

    Attributes:
        advance: when the pass takes the next epoch by itself.
        peek_size: the items that one batch takes, with those fetched ahead.
        earnest: whether the pass is surely no peek.
        aside_epoch: the epoch to read, if the pass must leave the cursor alone.
        prepared: Accelerate's loader, if that is reading.
        evaluator: the Trainer, if it is evaluating.
    """

    advance: Advance
    peek_size: int = 1
    earnest: bool = False
    aside_epoch: int | None = None
    prepared: Any = None
    evaluator: Any = None


def check_version(module: str) -> None:
    """Refuse a framework that is too old, given the name of any of its modules."""
    package = module.partition(".")[0]
    version = sys.modules[package].__version__
    major, minor = _FLOORS[package]
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < (major, minor):
        name = package.replace("_", "-")
        raise RuntimeError(
            f"idxgen needs {name} {major}.{minor} or later, because older ones lose the epoch or the position, "
            f"but this is {version}. Run: pip install '{name}>={major}.{minor}'"
        )
