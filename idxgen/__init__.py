"""Fast, sharded, resumable index generation for training loops."""

from .auditing.counting import audit
from .auditing.report import Audit
from .batching.buckets import bucketed
from .batching.distinct import distinct
from .batching.keys import grouped
from .batching.packs import packed
from .batching.strata import stratified
from .combinators.mix import mix
from .combinators.schedule import schedule
from .combinators.stack import stack
from .core.plan import BatchPlan, FlatPlan, Plan
from .core.shard import Shard
from .inputs.groups import Groups
from .plans.balanced import balanced
from .plans.batches import batches
from .plans.blocks import block_shuffled
from .plans.custom import custom
from .plans.draws import uniform, weighted
from .plans.identities import identities
from .plans.orders import cycle, sequential, shuffled
from .plans.quotas import capped
from .plans.repeats import repeat_factor
from .plans.round_robin import round_robin
from .plans.scenes import scenes
from .plans.shares import proportioned, tempered
from .tokens.windows import TokenWindows, token_windows
from .tools.choice import capped_choice
from .tools.class_weights import class_weights
from .tools.dataset_order import in_dataset_order
from .tools.finding import find
from .tools.scatter import scatter
from .tools.segments import split_segments
from .tools.windows import window_starts

__version__ = "0.2.0"

__all__ = [
    "Audit",
    "BatchPlan",
    "FlatPlan",
    "Groups",
    "Plan",
    "Shard",
    "TokenWindows",
    "audit",
    "balanced",
    "batches",
    "block_shuffled",
    "bucketed",
    "capped",
    "capped_choice",
    "class_weights",
    "custom",
    "cycle",
    "distinct",
    "find",
    "grouped",
    "identities",
    "in_dataset_order",
    "mix",
    "packed",
    "proportioned",
    "repeat_factor",
    "round_robin",
    "scatter",
    "scenes",
    "schedule",
    "sequential",
    "shuffled",
    "split_segments",
    "stack",
    "stratified",
    "tempered",
    "token_windows",
    "uniform",
    "weighted",
    "window_starts",
]
