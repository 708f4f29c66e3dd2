"""A run is made longer or shorter, and keeps its checkpoint wherever the stream so far is the same."""

import re
from itertools import islice

import numpy as np
import pytest
from catalogue import listed, noise, seeds
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig
from idxgen_adapters.plain import Sampler

PAIR = [ig.shuffled(700), ig.sequential(300)]
ROWS = np.arange(1000)[::-1]
RESIZABLE = {
    "cycle": lambda length: ig.cycle(1000, num_samples=length),
    "cycle in order": lambda length: ig.cycle(70, num_samples=length, shuffle=False),
    "cycle over rows": lambda length: ig.cycle(ROWS, num_samples=length),
    "cycle over a range": lambda length: ig.cycle(range(5, 900, 2), num_samples=length),
    "repeat": lambda length: ig.cycle(1000, num_samples=length // 2).repeat(2),
    "repeat_augment": lambda length: ig.cycle(1000, num_samples=length).repeat_augment(3),
    "mix": lambda length: ig.mix(PAIR, [3, 1], num_samples=length),
    "mix with changes": lambda length: ig.mix(PAIR, [3, 1], num_samples=length, changes={70: [1, 1], 150: [1, 5]}),
    "mix of batches": lambda length: ig.mix([plan.batch(3) for plan in PAIR], [3, 1], num_samples=length, ranks=2),
    "stack": lambda length: ig.stack(PAIR, [3, 1], num_batches=length),
}
even = st.integers(1, 200).map(lambda half: 2 * half)


def state_at(plan, units, epoch=0, seed=0):
    sampler = Sampler(plan, seed=seed)
    sampler.set_epoch(epoch)
    list(islice(sampler, units))
    return sampler.state_dict()


def loaded(plan, state, seed=0):
    sampler = Sampler(plan, seed=seed)
    sampler.load_state_dict(state)
    return sampler


def units_of(plan, epoch=0, seed=0):
    return listed(plan.shard(seed=seed, epoch=epoch))


@pytest.mark.parametrize("build", RESIZABLE.values(), ids=RESIZABLE)
@given(first=even, second=even, share=st.floats(0, 1) | st.just(1), seed=seeds)
def test_a_state_of_epoch_0_goes_on_only_where_the_streams_agree(build, first, second, share, seed):
    old, new, position = build(first), build(second), int(share * first)
    try:
        sampler = loaded(new, state_at(old, position, seed=seed), seed)
    except ValueError as error:
        assert "run more epochs" in str(error)
        assert position > min(first, second) - (128 if "mix" in repr(new) else 0)
        return
    sampler.set_epoch(0)
    assert units_of(old, seed=seed)[:position] + listed(sampler) == units_of(new, seed=seed)


@pytest.mark.parametrize("build", RESIZABLE.values(), ids=RESIZABLE)
@pytest.mark.parametrize("units", [10, 128])
def test_another_length_is_refused_in_later_epochs(build, units):
    with pytest.raises(ValueError, match=r"another length.*run more epochs"):
        loaded(build(256), state_at(build(128), units, epoch=1))


@pytest.mark.parametrize("build", RESIZABLE.values(), ids=RESIZABLE)
def test_set_plan_refuses_another_length_since_the_epoch_count_goes_on(build):
    sampler = Sampler(build(128), seed=0)
    list(sampler)
    with pytest.raises(ValueError, match="another length"):
        sampler.set_plan(build(256))
    assert listed(sampler) == units_of(build(128), epoch=1)


def test_a_cycle_under_a_rule_or_in_a_schedule_keeps_its_length_too():
    wrappers = [lambda plan: ig.schedule([plan]), lambda plan: ig.grouped(ROWS % 2, batch_size=4, source=plan)]
    for wrap in wrappers:
        old, new = (wrap(ig.cycle(1000, num_samples=length)) for length in (200, 100))
        with pytest.raises(ValueError, match="another length"):
            loaded(new, state_at(old, len(old), epoch=1))


def test_a_cycle_over_other_rows_may_have_any_length():
    state = state_at(ig.cycle(ROWS[:500], num_samples=200), 200, epoch=1)
    plan = ig.cycle(ROWS[:400], num_samples=100)
    assert listed(loaded(plan, state)) == units_of(plan, epoch=2)


def test_the_last_short_run_of_a_mix_is_refused():
    build = RESIZABLE["mix"]
    assert len(listed(loaded(build(300), state_at(build(100), 64)))) == 236
    with pytest.raises(ValueError, match="first 64 positions"):
        loaded(build(300), state_at(build(100), 65))


@pytest.mark.parametrize("units", [3, 32])
def test_parts_are_refused(units):
    old, new = (RESIZABLE["mix"](length).batch(4, parts=2) for length in (128, 256))
    with pytest.raises(ValueError, match="run more epochs"):
        loaded(new, state_at(old, units))


def test_a_longer_run_can_change_its_hardware_and_later_weights_too():
    state = state_at(RESIZABLE["mix"](128).batch(4), 32)
    plan = ig.mix(PAIR, [3, 1], num_samples=320, changes={128: [1, 9]})
    ranks = [Sampler(plan.batch(8), seed=0, rank=rank, world_size=2) for rank in range(2)]
    for sampler in ranks:
        sampler.load_state_dict(state)
    assert np.concatenate([np.concatenate(step) for step in zip(*ranks, strict=True)]).tolist() == units_of(plan)[128:]
    with pytest.raises(ValueError, match="changes"):
        loaded(ig.mix(PAIR, [3, 1], num_samples=320, changes={64: [1, 9]}), state)


def test_a_loop_that_takes_the_epoch_for_finished_is_stopped():
    build = RESIZABLE["cycle"]
    sampler = loaded(build(300), state_at(build(100), 100))
    sampler.set_epoch(1)
    with pytest.raises(ValueError, match=r"has become longer.*set_epoch\(0\)"):
        list(sampler)
    sampler.set_epoch(0)
    assert list(sampler) == units_of(build(300))[100:]


LENGTHS = noise(100_000, 4) % 500 + 1
RULES = {
    "packed": lambda **options: ig.packed(LENGTHS, capacity=8000, ranks=3, **options),
    "bucketed": lambda **options: ig.bucketed(LENGTHS, max_tokens=8000, **options),
    "grouped": lambda **options: ig.grouped(LENGTHS % 300, batch_size=32, **options),
}
SOURCE = ig.uniform(100_000)


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
@pytest.mark.parametrize("first, second", [(None, 4000), (4000, "all"), (2000, None), ("all", 2000)])
def test_a_rule_takes_a_state_from_before_both_last_windows(rule, first, second):
    old, new = (rule(source=SOURCE, num_batches=length) for length in (first, second))
    before, after = units_of(old, epoch=3), units_of(new, epoch=3)
    shorter = min(len(old), len(new))
    for position in (0, 500, 1000):
        assert before[:position] + listed(loaded(new, state_at(old, position, epoch=3))) == after
    for position in range(shorter - 900, shorter, 150):
        try:
            rest = listed(loaded(new, state_at(old, position, epoch=3)))
        except ValueError as error:
            assert "last window" in str(error)
        else:
            assert before[:position] + rest == after
    with pytest.raises(ValueError, match="last window"):
        loaded(new, state_at(old, shorter - 1, epoch=3))
    assert listed(loaded(new, state_at(old, len(old)))) == units_of(new, epoch=1)


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_the_advice_for_an_epoch_that_does_not_fit_keeps_the_last_checkpoint(rule):
    light = np.flatnonzero(LENGTHS < 3)

    def make(seed, epoch):
        return np.arange(100_000) if epoch == 500 else np.resize(light, 100_000)

    source = ig.custom(make, length=100_000, dataset_size=100_000, name="one heavy epoch")
    sampler = Sampler(rule(source=source), seed=0)
    sampler.set_epoch(500)
    received = []
    with pytest.raises(RuntimeError, match="checkpoint") as raised:
        received.extend(sampler)
    count = int(re.search(r"num_batches=(\d+)", str(raised.value))[1])
    received += loaded(rule(source=source, num_batches=count, check=False), sampler.state_dict())
    assert len(received) == count
    assert np.bincount(np.concatenate(received), minlength=100_000).all()
