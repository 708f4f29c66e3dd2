"""What differs on systems that CI does not have, and tools that build plans from a file."""

import ast
from pathlib import Path

import pytest

import idxgen as ig

ROOT = Path(__file__).parents[2]


def test_every_range_names_its_type():
    """On Windows, NumPy 1.26 would give 32 bits."""
    paths = [*ROOT.glob("idxgen/**/*.py"), *ROOT.glob("adapters/**/*.py")]
    calls = [(path, node) for path in paths for node in ast.walk(ast.parse(path.read_text())) if type(node) is ast.Call]
    ranges = [(path, call) for path, call in calls if ast.unparse(call.func) == "np.arange"]
    assert len(ranges) > 20
    assert [f"{path.name}:{call.lineno}" for path, call in ranges if "dtype=" not in ast.unparse(call)] == []


def call(name, /, **arguments):
    return {"class_path": f"idxgen.{name}", "init_args": arguments}


def in_order(seed: int, epoch: int) -> list[int]:
    return [0, 1]


FIVE = call("shuffled", items=5)
MIX = call("mix", plans=[FIVE, FIVE], weights=[1, 2], num_samples=9)


@pytest.mark.parametrize(
    "config, length",
    [
        (MIX, 9),
        (call("schedule", plans=[MIX, MIX]), 9),
        (call("stack", plans=[MIX, FIVE], counts=[3, 1]), 5),
        (call("packed", lengths=[2] * 10, capacity=6, source=MIX, num_batches=3), 3),
        (call("custom", make=f"{__name__}.in_order", length=2, dataset_size=2, name="two"), 2),
    ],
)
def test_jsonargparse_builds_combinators(config, length):
    parser = pytest.importorskip("jsonargparse").ArgumentParser(exit_on_error=False)
    parser.add_argument("--plan", type=ig.Plan)
    assert len(parser.instantiate(parser.parse_object({"plan": config})).plan) == length
