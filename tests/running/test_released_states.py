"""States that 0.1.0 and 0.2.0 saved go on, or are refused, as in 0.2.0. Never change the recording.

To record, run this file with a release's `idxgen` and `idxgen_adapters` first on PYTHONPATH: 0.1.0, and then 0.2.0.
"""

import json
import zlib
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

import idxgen as ig
from idxgen_adapters.plain import Sampler

RECORDING = Path(__file__).with_name("released_states.json")
LENGTHS = np.arange(60_000, dtype=np.int64) ** 2 % 499 + 1


def pair(first=700):
    return [ig.shuffled(first), ig.sequential(300)]


def rule(num_batches=None, **options):
    source = ig.mix([ig.shuffled(30_000)] * 2, [3, 1], num_samples=60_000, **options)
    return ig.packed(LENGTHS, capacity=25_000, source=source, num_batches=num_batches)


FIRST_RELEASE = {
    "shuffled": lambda: ig.shuffled(1000),
    "cycle": lambda: ig.cycle(1000, num_samples=200),
    "longer cycle": lambda: ig.cycle(1000, num_samples=400),
    "mix": lambda: ig.mix(pair(), [3, 1], num_samples=256),
    "mix in batches": lambda: ig.mix(pair(), [3, 1], num_samples=256).batch(4),
    "longer mix": lambda: ig.mix(pair(), [3, 1], num_samples=512),
    "other weights": lambda: ig.mix(pair(), [1, 1], num_samples=256),
    "other source": lambda: ig.mix(pair(697), [3, 1], num_samples=256),
    "whole epochs": lambda: ig.mix(pair()),
    "schedule": lambda: ig.schedule([ig.mix(pair()[:1] * 2, [w, 1], num_samples=256) for w in (3, 3, 2)]),
}
PLANS = FIRST_RELEASE | {
    "early change": lambda: ig.mix(pair(), [3, 1], num_samples=256, changes={50: [1, 1]}),
    "late change": lambda: ig.mix(pair(), [3, 1], num_samples=256, changes={600: [1, 1]}),
    "stack": lambda: ig.stack(pair(), [3, 1], num_batches=150),
    "longer stack": lambda: ig.stack(pair(), [3, 1], num_batches=200),
    "stack of another source": lambda: ig.stack(pair(697), [3, 1], num_batches=150),
    "rule": rule,
    "counted rule": lambda: rule(500),
    "rule with an early change": lambda: rule(500, changes={20_000: [1, 1]}),
    "rule with a late change": lambda: rule(500, changes={150_000: [1, 1]}),
    "mix of rules": lambda: ig.mix([rule(500), rule(500, changes={20_000: [1, 1]})], [1, 2], num_samples=300),
    "schedule of rules": lambda: ig.schedule([rule(500), rule(500, changes={9: [1, 1]}).over(range(60_000))]),
}
POINTS = [(0, 0.2), (0, 1), (2, 0.6), (2, 1)]  # An epoch, and the share of it that is done.
# Before its last window, a state of a rule with the default length now loads into one with a count.
NOW_LOADS = {("rule", "counted rule"), ("rule", "rule with a late change"), ("rule", "rule with an early change")}


@cache
def built(name):
    return PLANS[name]()


def state_at(name, epoch, share):
    sampler = Sampler(built(name), seed=5)
    sampler.set_epoch(epoch)
    list(islice(sampler, int(share * len(sampler))) if share < 1 else sampler)
    return sampler.state_dict()


def outcome(name, state):
    """A hash of what follows the state, or None if it is refused."""
    sampler = Sampler(built(name), seed=5)
    try:
        sampler.load_state_dict(state)
    except ValueError:
        return None
    return zlib.crc32(json.dumps([np.ravel(unit).tolist() for unit in islice(sampler, 3)]).encode())


def recorded():
    return json.loads(RECORDING.read_text()) if RECORDING.exists() else []


@pytest.mark.parametrize("entry", recorded(), ids=lambda entry: f"{entry['from']}, format {entry['state']['format']}")
def test_a_released_state_goes_on_as_it_did(entry):
    is_finished = entry["state"]["partial"] is None
    names = [name for name in PLANS if is_finished or (entry["from"], name) not in NOW_LOADS]
    assert {name: outcome(name, entry["state"]) for name in names} == {name: entry["into"].get(name) for name in names}


def test_a_state_of_the_default_length_loads_into_a_count():
    early = next(entry for entry in recorded() if entry["from"] == "rule")
    assert outcome("counted rule", early["state"]) == early["into"]["rule"]


def test_both_formats_are_recorded():
    assert {entry["state"]["format"] for entry in recorded()} == {1, 2}


if __name__ == "__main__":
    is_first = ig.__version__ == "0.1.0"
    names = FIRST_RELEASE if is_first else PLANS
    entries = recorded() + [{"from": name, "state": state_at(name, *point)} for name in names for point in POINTS]
    for entry in [] if is_first else entries:
        entry["into"] = {name: value for name in PLANS if (value := outcome(name, entry["state"])) is not None}
    RECORDING.write_text("[\n" + ",\n".join(map(json.dumps, entries)) + "\n]\n")
