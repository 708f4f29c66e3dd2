"""Streams and states are a stored format. If a test here fails, mend the code and never the pins.

`python tests/core/test_streams.py` with `tests` on PYTHONPATH adds pins for plans that are new to the catalogue.
"""

import hashlib
import json
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from catalogue import joined, noise, plans

import idxgen as ig
from idxgen.running.state import FORMAT
from idxgen_adapters.plain import Sampler

PINS = Path(__file__).with_name("streams.json")
WHEN = [(0, 0), (2**64 - 1, 2**32 - 1), (20240229, 2)]
HUGE = {
    "shuffled": lambda: ig.shuffled(2**62),
    "shuffled_trillion": lambda: ig.shuffled(10**12),
    "cycle": lambda: ig.cycle(10**10 + 1, num_samples=2**62),
    "uniform": lambda: ig.uniform(3 * 2**60),
    "weighted": lambda: ig.weighted([1e-9, 0.3, 7], num_samples=2**62),
    "balanced": lambda: ig.balanced(np.arange(1000) % 7, per_class=10**15),
    "tempered": lambda: ig.tempered(np.arange(1000) ** 2 % 11, power=0.3, num_samples=10**15),
    "block_shuffled": lambda: ig.block_shuffled(10**12 + 7, block_size=10**6, window=3),
    "mix": lambda: ig.mix([ig.shuffled(10**9 * n + 1) for n in range(1, 301)], np.sqrt(np.arange(1, 301))),
    "mix_changes": lambda: ig.mix(
        [ig.shuffled(10**9 + n) for n in range(3)],
        [3, 2, 0],
        num_samples=10**12,
        changes={n * 10**10 + 5: [n, 7, n % 3] for n in range(1, 200)},
    ),
    "repeat": lambda: ig.shuffled(10**12).repeat(3),
    "range": lambda: ig.shuffled(range(7, 10**13, 3)),
    "capped_choice": lambda: ig.sequential(ig.capped_choice(10**9, 500, replace=False, seed=1, epoch=2)),
}
CASES = {f"{name} {size}": (name, size) for size in (61, 200_003) for name in plans(61)}
CASES |= {f"{name} huge": (name, None) for name in HUGE}


def observe(name, size):
    """The stream's hash, a state, and what follows that state."""
    plan, digest = (plans(size) if size else HUGE)[name](), hashlib.sha256()
    for seed, epoch in WHEN:
        shard = plan.shard(seed=seed, epoch=epoch)
        for part in [shard.indices()] if size else [shard[:5000], shard[-5000:], shard[:: len(shard) // 499]]:
            digest.update(part.astype("<i8").tobytes())
        if isinstance(plan, ig.BatchPlan):
            digest.update(np.array(list(map(len, shard)), "<i8").tobytes())
        if plan.description.is_split:
            digest.update(plan.indices(seed=seed, epoch=epoch, rank=1, world_size=3).astype("<i8").tobytes())
    sampler = Sampler(plan, seed=7, rank=1, world_size=2)
    sampler.set_epoch(3)
    iterator = iter(sampler)
    next(iterator)
    state = sampler.state_dict()
    return plan, {"stream": digest.hexdigest()[:32], "state": state, "then": joined(islice(iterator, 1))[:4]}


@pytest.mark.parametrize("case", CASES)
def test_the_stream_is_as_released_and_its_pinned_state_goes_on(case):
    pinned, (plan, observed) = json.loads(PINS.read_text())[case], observe(*CASES[case])
    assert (observed["stream"], observed["then"]) == (pinned["stream"], pinned["then"])
    sampler = Sampler(plan, seed=7, rank=1, world_size=2)
    sampler.load_state_dict(pinned["state"])
    assert sampler.state_dict() == observed["state"]
    assert pinned["state"]["format"] != FORMAT or pinned["state"] == observed["state"]
    assert pinned["state"]["format"] == 1 or set(pinned["state"]["plan"].split()) <= set(
        observed["state"]["plan"].split()
    )
    assert joined(islice(sampler, 1))[:4] == pinned["then"]


def test_a_length_that_is_estimated_from_samples_is_as_released():
    lengths = noise(1000, 4) % 500 + 1
    source = ig.uniform(1000, num_samples=10**12)
    assert len(ig.packed(lengths, capacity=1500, source=source)) == 166_067_371_144
    assert len(ig.grouped(lengths % 7, batch_size=32, source=source)) == 31_250_000_012


if __name__ == "__main__":
    pins = {case: observe(*CASES[case])[1] for case in CASES} | (json.loads(PINS.read_text()) if PINS.exists() else {})
    PINS.write_text(
        "{\n" + ",\n".join(f"{json.dumps(case)}: {json.dumps(pin)}" for case, pin in pins.items()) + "\n}\n"
    )
