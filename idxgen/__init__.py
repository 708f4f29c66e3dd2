"""Fast, sharded, resumable index generation for training loops."""

from .auditing.counting import audit
from .auditing.report import Audit
from .groups import Groups
from .layout import scatter
from .plan import BatchPlan, FlatPlan, Plan
from .plans.blocks import block_shuffled
from .plans.buckets import bucketed
from .plans.classes import balanced, capped, class_weights, tempered
from .plans.draws import capped_choice, uniform, weighted
from .plans.identities import identities
from .plans.mix import mix
from .plans.orders import cycle, sequential, shuffled
from .plans.repeats import repeat_factor
from .plans.round_robin import round_robin
from .plans.scenes import scenes
from .plans.schedule import schedule
from .plans.segments import split_segments
from .shard import Shard

__version__ = "0.1.0"

__all__ = [
    "Audit",
    "BatchPlan",
    "FlatPlan",
    "Groups",
    "Plan",
    "Shard",
    "audit",
    "balanced",
    "block_shuffled",
    "bucketed",
    "capped",
    "capped_choice",
    "class_weights",
    "cycle",
    "identities",
    "mix",
    "repeat_factor",
    "round_robin",
    "scatter",
    "scenes",
    "schedule",
    "sequential",
    "shuffled",
    "split_segments",
    "tempered",
    "uniform",
    "weighted",
]
