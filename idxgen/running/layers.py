"""Finding a feed inside loaders and samplers that wrap each other."""

from collections.abc import Iterator
from typing import Any

from .feed import Feed

_MOST_LAYERS = 512  # A sampler may hold one for each of many datasets.
_NOT_SAMPLERS = ("dataset", "data_source")


def feed_of(layer: object) -> Feed | None:
    feed = getattr(layer, "__dict__", {}).get("feed")
    return feed if isinstance(feed, Feed) else None


def paths(outer: object) -> Iterator[tuple[Any, ...]]:
    """The layers from `outer` down to each iterable that it holds under any name, nearest first."""
    found: list[tuple[Any, ...]] = [(outer,)]
    seen = {id(outer)}
    for path in found:
        yield path
        if feed_of(path[-1]) is not None:
            continue
        for inner in _held_by(path[-1]):
            if id(inner) not in seen and len(found) < _MOST_LAYERS:
                seen.add(id(inner))
                found.append((*path, inner))


def feeds_in(outer: object) -> list[Feed]:
    return list(dict.fromkeys(filter(None, (feed_of(path[-1]) for path in paths(outer)))))


def path_to(outer: object, feed: Feed) -> tuple[Any, ...]:
    """The layers through which `outer` reads this very feed, or none."""
    return next((path for path in paths(outer) if feed_of(path[-1]) is feed), ())


def _held_by(layer: object) -> Iterator[object]:
    for name, value in getattr(layer, "__dict__", {}).items():
        if name in _NOT_SAMPLERS:
            continue
        if is_layer(value):
            yield value
        elif isinstance(value, list | tuple):
            yield from filter(is_layer, value[:_MOST_LAYERS])


def is_layer(value: object) -> bool:
    """Return whether this could be a loader, a sampler, or an iterator over one."""
    return hasattr(type(value), "__iter__") and hasattr(value, "__dict__")
