"""The only looks at the call stack. Frameworks wrap a sampler without telling it, so nothing else shows them."""

import sys
import zlib
from collections.abc import Iterator
from inspect import CO_GENERATOR
from types import FrameType
from typing import Any, NamedTuple

_HOSTS = (
    "torch.utils.data",
    "torchdata",
    "accelerate",
    "lightning",
    "pytorch_lightning",
    "transformers.trainer",
    "keras",
)


class Caller(NamedTuple):
    """A framework's frame above the current call. It counts only if it reads the very sampler that asks."""

    module: str
    function: str
    frame: FrameType

    def get(self, variable: str) -> Any:
        return self.frame.f_locals.get(variable)


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)  # noqa: SLF001
    while frame is not None:
        yield frame
        frame = frame.f_back


def _module_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__") or ""


def find_callers() -> list[Caller]:
    """Nearest first."""
    modules = ((_module_of(frame), frame) for frame in _frames())
    return [Caller(module, frame.f_code.co_name, frame) for module, frame in modules if module.startswith(_HOSTS)]


def call_site() -> str:
    """A name for the chain of calls that led here. Ranks that run the same lines get the same one.

    Generators are left out, because a progress bar often wraps a loader on one rank only. So is torch, whose path
    depends on which worker is quickest.
    """
    calls = (frame for frame in _frames() if not frame.f_code.co_flags & CO_GENERATOR)
    lines = [(frame.f_code.co_name, frame.f_lineno) for frame in calls if not _module_of(frame).startswith("torch.")]
    return f"{zlib.crc32(repr(lines).encode()):08x}"
