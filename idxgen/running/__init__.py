"""All that an adapter needs to run a plan, with no framework."""

from .adapter import Adapter
from .cursor import Advance, Cursor
from .endless import Endless
from .feed import Feed
from .forms import Arrays, Form, Indices, Lists
from .iterators import PassIterator
from .passes import Pass, Piece
from .progress import Progress

__all__ = [
    "Adapter",
    "Advance",
    "Arrays",
    "Cursor",
    "Endless",
    "Feed",
    "Form",
    "Indices",
    "Lists",
    "Pass",
    "PassIterator",
    "Piece",
    "Progress",
]
