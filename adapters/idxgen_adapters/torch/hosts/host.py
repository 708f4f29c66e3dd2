"""What every host declares, and the error for a framework that has changed."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from idxgen import Plan
from idxgen.running import Feed

from ..call_stack import Caller
from .terms import Placement, Terms


class FrameworkChangedError(RuntimeError):
    """A framework no longer does what idxgen relies on, so going on could lose or repeat data."""


class Host:
    """A framework that reads our adapters. It may look at a feed, but never changes one.

    Each question comes with the framework's own frames, and is asked only while there are some.

    Attributes:
        module: the module under which the framework's code lives.
        oldest: the oldest version that is allowed.
        newest_tested: the newest version that the tests run on. A later one is refused only if it behaves otherwise.
        private_names: all that is used of it beyond its documented interface. The tests rename each of them.
    """

    oldest = "0.0"
    newest_tested: str
    private_names: tuple[str, ...] = ()

    def __init__(self, module: str) -> None:
        self.module = module
        self._package = module.partition(".")[0]

    def place(self, feed: Feed, callers: list[Caller]) -> Placement | None:
        """Return this process's place, if the framework is setting up or reading a loader over the feed."""
        return None

    def is_own_count(self, feed: Feed, callers: list[Caller]) -> bool:
        """Return whether a `set_epoch` carries only the framework's own count, which the feed must ignore."""
        return False

    def terms(self, feed: Feed, callers: list[Caller], terms: Terms) -> Terms:
        """Return the terms with the framework's part filled in, if it is starting a pass over the feed."""
        return terms

    @property
    def loaded(self) -> Any:
        """The framework's module. idxgen never imports a framework that the program has not."""
        return sys.modules[self.module]

    @contextmanager
    def inside(self) -> Iterator[None]:
        """Read private names in this block. A declared one that has gone raises `FrameworkChangedError`."""
        try:
            yield
        except (AttributeError, KeyError) as error:
            name = error.name if isinstance(error, AttributeError) else next(iter(error.args), None)
            if name not in self.private_names:
                raise
            raise self.changed(f"it has no {name!r} where idxgen looks for it") from error

    def require(self, owner: object, *names: str) -> None:
        """Check names that are to be assigned or overridden, since neither would fail by itself."""
        with self.inside():
            for name in names:
                getattr(owner, name)

    def changed(self, how: str) -> FrameworkChangedError:
        name = self._package.replace("_", "-")
        return FrameworkChangedError(
            f"idxgen cannot follow {name} {sys.modules[self._package].__version__}, because {how}. The newest version "
            f"tested is {self.newest_tested}. Upgrade idxgen, or run: pip install '{name}=={self.newest_tested}.*'. "
            "If you have that version, a subclass or a patch has replaced this part of it"
        )

    def check_version(self, advice: str = "") -> None:
        """Refuse a framework that is too old."""
        version = sys.modules[self._package].__version__
        if _numbers(version) < _numbers(self.oldest):
            name = self._package.replace("_", "-")
            raise RuntimeError(
                f"idxgen needs {name} {self.oldest} or later, because older ones lose the epoch or the position, "
                f"but this is {version}. Run: pip install '{name}>={self.oldest}'{advice}"
            )


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


def comes_from(thing: object, package: str) -> bool:
    """Return whether this package defines the object's class, or one of its bases."""
    return any(kind.__module__.startswith(f"{package}.") for kind in type(thing).__mro__)


def refuse_assigned_plan(wrapper: object, inner: object) -> None:
    """A framework's wrapper keeps what is assigned to it, and the loader inside would never see it."""
    assigned = vars(wrapper).get("plan")
    if isinstance(assigned, Plan) and assigned is not vars(inner).get("plan"):
        del vars(wrapper)["plan"]
        raise RuntimeError(
            "a plan was assigned to the framework's wrapper, where it has no effect. Call set_plan(plan) on the "
            "idxgen Loader or sampler itself"
        )
