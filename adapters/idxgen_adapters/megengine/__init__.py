"""Plans and drop-ins in the style of MegEngine's samplers, which yield batches as lists of ints.

They work without MegEngine, and plug into its DataLoader where it is installed. Each pass takes the next
epoch by itself, on every rank; `set_epoch` chooses the next one.
"""

from contextlib import suppress

from .base import MapSampler, Sampler
from .samplers import Infinite, PlanSampler, RandomSampler, ReplacementSampler, SequentialSampler, StreamSampler

__all__ = [
    "Infinite",
    "MapSampler",
    "PlanSampler",
    "RandomSampler",
    "ReplacementSampler",
    "Sampler",
    "SequentialSampler",
    "StreamSampler",
]

MapSampler.register(PlanSampler)
MapSampler.register(Infinite)
with suppress(ImportError):
    from megengine.data import sampler as _theirs

    _theirs.MapSampler.register(MapSampler)
    _theirs.StreamSampler.register(StreamSampler)
