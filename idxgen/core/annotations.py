"""A return type for calls that give a flat plan or a batch plan, depending on their arguments."""

from collections.abc import Callable
from typing import Any, TypeVar

from .plan import BatchPlan, FlatPlan

Function = TypeVar("Function", bound=Callable[..., Any])


class EitherPlan(FlatPlan, BatchPlan):  # type: ignore[misc]
    """A flat plan or a batch plan. This class is only an annotation."""


def gives_either_kind(function: Function) -> Function:
    """Show a return type at run time that is both kinds of plan. Type checkers still see the one that is written.

    jsonargparse, and so LightningCLI, takes a function for a class only if it returns a subclass of that class.
    """
    function.__annotations__ = {**function.__annotations__, "return": EitherPlan}
    return function
