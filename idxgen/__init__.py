"""Fast, sharded, resumable index generation for training loops."""

from . import batching, tools
from .auditing.counting import audit
from .auditing.report import Audit
from .batching import *  # noqa: F403
from .combinators.mix import mix
from .combinators.schedule import schedule
from .combinators.stack import stack
from .core.plan import BatchPlan, FlatPlan, Plan
from .core.shard import Shard
from .inputs.groups import Groups
from .own_orders.batches import batches
from .own_orders.custom import custom
from .plans.blocks import block_shuffled
from .plans.classes import balanced, capped, tempered
from .plans.draws import uniform, weighted
from .plans.identities import identities
from .plans.orders import cycle, sequential, shuffled
from .plans.repeats import repeat_factor
from .plans.round_robin import round_robin
from .plans.scenes import scenes
from .tools import *  # noqa: F403
from .tools.dataset_order import in_dataset_order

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
    "batches",
    "block_shuffled",
    "capped",
    "custom",
    "cycle",
    "identities",
    "in_dataset_order",
    "mix",
    "repeat_factor",
    "round_robin",
    "scenes",
    "schedule",
    "sequential",
    "shuffled",
    "stack",
    "tempered",
    "uniform",
    "weighted",
]
__all__ += batching.__all__
__all__ += tools.__all__
