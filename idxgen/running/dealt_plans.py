"""The flat plans that adapters in this process have dealt to ranks in runs, as `flat.batch(B)` does.

Nothing in the ranks' results shows how they were dealt, so only this lets `in_dataset_order` notice the wrong plan.
"""

from weakref import WeakSet

from ..combinators.batch import Batched
from ..core.layout import Layout
from ..core.plan import Plan

_IN_RUNS: WeakSet[Plan] = WeakSet()


def note_dealing(plan: Plan, layout: Layout) -> None:
    if isinstance(plan, Batched) and layout.world_size > 1 and layout.run > 1 and not layout.interleaved:
        _IN_RUNS.add(plan.flat)


def was_dealt_in_runs(flat: Plan) -> bool:
    return flat in _IN_RUNS
