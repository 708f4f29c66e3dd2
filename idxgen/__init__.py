"""Fast, sharded, resumable index generation for training loops."""

from .auditing.counting import audit
from .auditing.report import Audit
from .combinators.mix import mix
from .combinators.schedule import schedule
from .core.plan import BatchPlan, FlatPlan, Plan
from .core.shard import Shard
from .inputs.groups import Groups
from .plans.blocks import block_shuffled
from .plans.buckets import bucketed
from .plans.classes import balanced, capped, tempered
from .plans.draws import uniform, weighted
from .plans.identities import identities
from .plans.orders import cycle, sequential, shuffled
from .plans.repeats import repeat_factor
from .plans.round_robin import round_robin
from .plans.scenes import scenes
from .tools.choice import capped_choice
from .tools.class_weights import class_weights
from .tools.scatter import scatter
from .tools.segments import split_segments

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
