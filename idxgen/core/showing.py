"""A plan's description as a tree of text."""

from collections.abc import Iterator
from typing import Any

_SHOWN_PARTS = 12
_WIDEST_VALUE = 60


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
