"""The only looks at the call stack. Frameworks wrap a sampler without telling it, so nothing else shows them."""

import sys
import zlib
from collections.abc import Iterator
from inspect import CO_GENERATOR
from types import FrameType
from typing import Any, NamedTuple


class Caller(NamedTuple):
    """A framework's frame above the current call."""

    module: str
    frame: FrameType

    @property
    def owner(self) -> Any:
        """The object whose method is running, if there is one."""
        return self.frame.f_locals.get("self")

    @property
    def is_iterating(self) -> bool:
        code = self.frame.f_code
        return bool(code.co_flags & CO_GENERATOR) or code.co_name == "__iter__"


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)  # noqa: SLF001
    while frame is not None:
        yield frame
        frame = frame.f_back


def _module_of(frame: FrameType) -> str:
    return frame.f_globals.get("__name__") or ""


def find_callers(prefixes: tuple[str, ...]) -> list[Caller]:
    """Return the frames whose module's name has one of these prefixes, nearest first."""
    return [Caller(module, frame) for frame in _frames() if (module := _module_of(frame)).startswith(prefixes)]


def nearest(kind: type, callers: list[Caller]) -> Any:
    """Return the nearest object of this class that has a method running, or None."""
    return next((caller.owner for caller in callers if isinstance(caller.owner, kind)), None)


def call_site() -> str:
    """A name for the chain of calls that led here. Ranks that run the same lines get the same one.

    Generators are left out, because a progress bar often wraps a loader on one rank only. So is torch, whose path
    depends on which worker is quickest.
    """
    calls = (frame for frame in _frames() if not frame.f_code.co_flags & CO_GENERATOR)
    lines = [(frame.f_code.co_name, frame.f_lineno) for frame in calls if not _module_of(frame).startswith("torch.")]
    return f"{zlib.crc32(repr(lines).encode()):08x}"
