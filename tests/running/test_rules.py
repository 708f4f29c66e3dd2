"""The cursor against a model of its rules, and the habits that those rules are for."""

import copy
import pickle
import signal
import sys
import threading
from collections import Counter
from itertools import islice

import pytest
from catalogue import listed
from rules import check_random_run

import idxgen as ig
from idxgen_adapters.plain import CycleIter, Sampler

PLAN = ig.shuffled(40).batch(4)


def epoch(number, plan=PLAN, **place):
    return listed(plan.shard(seed=0, epoch=number, **place))


def state_after(count, number=0, plan=PLAN, seed=0):
    sampler = Sampler(plan, seed=seed)
    sampler.set_epoch(number)
    list(islice(sampler, count))
    return sampler.state_dict()


def test_random_runs_follow_the_model():
    for seed in range(1500):
        check_random_run(lambda plan, **place: Sampler(plan, seed=0, **place), seed, most_open=1)


def test_two_peeks_leave_a_loaded_state_and_the_third_counts():
    for peeks, expected in ((1, epoch(0)[4:]), (2, epoch(0)[4:]), (3, epoch(1))):
        sampler = Sampler(PLAN, seed=0)
        sampler.load_state_dict(state_after(4))
        assert listed(next(iter(sampler)) for _ in range(peeks)) == [epoch(0)[4]] * peeks
        assert listed(sampler) == expected


def test_an_open_iterator_goes_on_from_a_loaded_state():
    sampler = Sampler(PLAN, seed=0)
    endless = sampler.forever()
    next(endless)
    sampler.load_state_dict(state_after(3, 5))
    assert listed(islice(endless, 9)) == epoch(5)[3:] + epoch(6)[:2] and sampler.state_dict() == state_after(2, 6)


def test_a_loaded_state_wins_over_a_used_set_epoch():
    sampler = Sampler(PLAN, seed=0)
    sampler.set_epoch(2)
    list(sampler)
    sampler.load_state_dict(state_after(3, 1))
    assert sampler.epoch == 1 and listed(sampler) == epoch(1)[3:]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda each: pickle.loads(pickle.dumps(each))])
def test_a_finished_sampler_is_copied_as_complete(duplicate):
    sampler = Sampler(PLAN, seed=0)
    list(sampler)
    twin = duplicate(sampler)
    assert twin.state_dict() == state_after(10) and listed(twin) == epoch(1) == listed(sampler)


def test_the_state_after_fewer_steps_than_were_fetched():
    sampler = Sampler(PLAN, seed=0)
    sampler.load_state_dict(state_after(2))
    list(sampler)
    assert [sampler.state_dict(steps) for steps in range(9)] == [state_after(count) for count in range(2, 11)]
    with pytest.raises(ValueError, match="steps must be at most 8"):
        sampler.state_dict(steps=9)


def test_the_state_is_right_between_any_two_lines():
    """A signal handler can run wherever a tracer does."""
    plan = ig.shuffled(9000).batch(1000)
    sampler, seen, states = Sampler(plan, seed=0), [], set()

    def handler(frame, event, argument):
        state = sampler.state_dict()
        states.add((9 * state["epoch"] + state["position"] // 1000) - len(seen))
        return handler

    list(sampler.plan.shard(seed=0, epoch=0))  # Compiled before it is traced.
    sys.settrace(handler)
    try:
        for number in range(2):
            sampler.set_epoch(number)
            seen.extend(sampler)
    finally:
        sys.settrace(None)
    assert states == {0} and len(seen) == 18


def test_a_real_signal_handler_gets_the_state():
    def make(seed, epoch):
        signal.raise_signal(signal.SIGUSR1)
        return range(6)

    sampler, states = Sampler(ig.custom(make, length=6, dataset_size=6, name="slow"), seed=0), []
    before = signal.signal(signal.SIGUSR1, lambda *_: states.append(sampler.state_dict()["position"]))
    try:
        next(iter(sampler))
    finally:
        signal.signal(signal.SIGUSR1, before)
    assert states == [0]


def test_threads_that_share_an_iterator_get_each_element_once_a_lap():
    shared, counts = CycleIter(range(1000), seed=0), [Counter() for _ in range(4)]

    def draw(counter):
        for _ in range(50_000):
            counter[next(shared)] += 1

    threads = [threading.Thread(target=draw, args=[counter]) for counter in counts]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert sum(counts, Counter()) == dict.fromkeys(range(1000), 200)


def test_a_finished_epoch_loads_into_any_plan_with_the_same_seed():
    other = ig.weighted(range(7)).batch(2)
    sampler = Sampler(other, seed=0)
    sampler.load_state_dict(state_after(10, 3))
    assert sampler.epoch == 3 and listed(sampler) == epoch(4, other)
    for state, message in ((state_after(9), "after an epoch's last batch"), (state_after(10, seed=1), "seed=1")):
        with pytest.raises(ValueError, match=message):
            sampler.load_state_dict(state)


def test_a_mixture_with_other_weights_is_refused_and_one_with_changes_is_not():
    def mixture(weights, **options):
        return ig.mix([ig.shuffled(100), ig.shuffled(100)], weights, num_samples=50, **options)

    first, other, changed = mixture([6, 4]), mixture([4, 6]), mixture([6, 4], changes={100: [4, 6]})
    running = Sampler(first, seed=0)
    list(running), list(running)
    with pytest.raises(ValueError, match="changes="):
        Sampler(other, seed=0).load_state_dict(running.state_dict())
    with pytest.raises(ValueError, match="changes="):
        running.set_plan(other)
    resumed = Sampler(changed, seed=0)
    resumed.load_state_dict(running.state_dict())
    running.plan = changed
    assert list(resumed) == list(running) == epoch(2, changed) != epoch(2, first)


@pytest.mark.parametrize(
    "build",
    [
        lambda size: ig.stack([ig.shuffled(1000), ig.shuffled(9000)], [size, 4], num_batches=10),
        lambda size: ig.mix([ig.shuffled(1000).batch(size)] * 2, [1, 1], num_samples=10),
    ],
)
def test_other_counts_or_batch_sizes_would_replay_the_sources(build):
    sampler = Sampler(build(8), seed=0)
    list(sampler)
    sampler.set_plan(build(8))
    with pytest.raises(ValueError, match="would replay"):
        sampler.set_plan(build(4))
    with pytest.raises(ValueError, match="would replay"):
        Sampler(build(4), seed=0).load_state_dict(sampler.state_dict())


def test_a_batch_rule_over_a_mixture_keeps_its_state_when_a_later_change_is_added():
    def rule(**options):
        source = ig.mix([ig.shuffled(500), ig.shuffled(500)], [6, 4], num_samples=10**7, **options)
        return ig.packed([3, 5] * 500, capacity=16, source=source, num_batches=10**6)

    state = state_after(5000, plan=rule())
    resumed = Sampler(rule(changes={10**6: [1, 9]}), seed=0)
    resumed.load_state_dict(state)
    assert listed(islice(resumed, 5)) == listed(rule().shard(seed=0, epoch=0)[5000:5005])
    with pytest.raises(ValueError, match="changes="):
        Sampler(rule(changes={100: [1, 9]}), seed=0).load_state_dict(state)


def test_an_assignment_takes_effect_or_raises():
    sampler = Sampler(PLAN, seed=1)
    sampler.seed, sampler.epoch, sampler.plan = 0, 3, ig.shuffled(5)
    assert list(sampler) == epoch(3, ig.shuffled(5)) and len(sampler) == 5
    for name in ("rank", "world_size", "tail"):
        with pytest.raises(AttributeError):
            setattr(sampler, name, 1)
    with pytest.raises(TypeError, match="seed="):
        Sampler(ig.sequential(3)).set_plan(PLAN)
