"""Every plan and some compositions, for the tests that hold for all of them."""

from . import batch_rules, combinators, options, released, steps, tokens
from .columns import epochs, label_columns, noise, seeds
from .composed import any_plans, batch_plans, flat_plans, split_plans
from .reading import joined, listed, stream, unit_stream

__all__ = [
    "SMALL",
    "any_plans",
    "batch_plans",
    "epochs",
    "flat_plans",
    "joined",
    "label_columns",
    "listed",
    "noise",
    "plans",
    "seeds",
    "split_plans",
    "stream",
    "unit_stream",
]


def plans(size):
    """Builders of plans over `size` rows, at least 40."""
    return (
        released.plans(size)
        | options.plans(size)
        | batch_rules.plans(size)
        | combinators.plans(size)
        | tokens.plans(size)
        | steps.plans(size)
    )


SMALL = {name: build() for name, build in plans(61).items()}
