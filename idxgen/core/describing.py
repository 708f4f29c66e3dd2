"""What `Plan.describe` gives, and the same as a tree of text."""

import copy
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from .calls import Call, ColumnNote

if TYPE_CHECKING:
    from .plan import Plan

LEAST_TOP_UP = 0.0005  # A smaller one would be shown as 0.0%.
_SHOWN_PARTS = 12
_WIDEST_VALUE = 60


def describe(plan: "Plan") -> dict[str, Any]:
    name, given, parts = plan._built_by or Call(plan.description.name, {}, None)
    arguments = copy.deepcopy(given)
    if columns := [key for key, value in given.items() if isinstance(value, ColumnNote)]:
        digest = plan._column_hash()
        arguments |= {key: {"length": given[key].length, "hash": digest} for key in columns}
    described = list(map(describe, plan.description.parts if parts is None else parts))
    facts = plan._facts()
    for part, epochs in zip(described, facts.pop("epochs", ()), strict=False):
        part["epochs"] = epochs
    if (top_up := plan.description.top_up()) >= LEAST_TOP_UP:
        facts["top_up"] = top_up
    sizes = {"length": len(plan), "unit": plan._unit, "dataset_size": plan.dataset_size}
    return {"name": name, "arguments": arguments, **sizes, "fingerprint": plan.fingerprint, **facts, "parts": described}


def _value(value: Any) -> str:
    if isinstance(value, dict) and list(value) == ["length", "hash"]:
        return f"<{value['length']} values, {value['hash'][:8]}>"
    text = repr(value)
    return text if len(text) <= _WIDEST_VALUE else text[: _WIDEST_VALUE - 3] + "..."


def _line(entry: dict[str, Any]) -> str:
    arguments = ", ".join(f"{name}={_value(value)}" for name, value in entry["arguments"].items())
    facts = [f"{entry['length']} {entry['unit']} an epoch"]
    if "top_up" in entry:
        facts[0] += f" with a top-up of about {entry['top_up']:.1%}"
    if "replaced" in entry:
        facts.append(f"{entry['replaced']:.2%} replaced")
    if "epochs" in entry:
        facts.append(f"{entry['epochs']:.4g} of its epochs taken")
    return f"{entry['name']}({arguments}): {', '.join(facts)}"


def tree_lines(entry: dict[str, Any]) -> Iterator[str]:
    yield _line(entry)
    for part in entry["parts"][:_SHOWN_PARTS]:
        yield from ("  " + line for line in tree_lines(part))
    if len(entry["parts"]) > _SHOWN_PARTS:
        yield f"  ({len(entry['parts']) - _SHOWN_PARTS} more)"
