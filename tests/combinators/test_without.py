"""Other rows stand in for some, and nothing else moves."""

from collections import Counter
from itertools import islice

import numpy as np
import pytest
from catalogue import epochs, listed, seeds
from catalogue.generated import single_flat_plans
from chance import assert_follows
from hypothesis import assume, given
from hypothesis import strategies as st

import idxgen as ig
from idxgen_adapters.plain import Sampler


@given(single_flat_plans(), seeds, epochs, st.data())
def test_only_the_excluded_rows_give_way(plan, seed, epoch, data):
    rows = data.draw(st.sets(st.integers(0, plan.dataset_size - 1), max_size=4))
    try:
        clean = plan.without(rows)
    except ValueError as error:
        assert "evaluates" in str(error) or "at most half" in str(error)
        assume(False)
    old, new = (each.indices(seed=seed, epoch=epoch) for each in (plan, clean))
    assert (old != new).tolist() == np.isin(old, list(rows)).tolist()
    assert not rows & set(new.tolist())
    assert clean.state_key == plan.state_key


@pytest.mark.parametrize(
    "plan, law",
    [
        (ig.shuffled(6), dict.fromkeys([0, 1, 3, 4, 5], 1)),
        (ig.cycle(40, num_samples=3), dict.fromkeys({*range(40)} - {2}, 1)),
        (ig.weighted([1, 0, 2, 3, 6], num_samples=400), {0: 1, 3: 3, 4: 6}),
        (ig.balanced([0, 0, 0, 1, 1, 1, 1, 1, 1], per_class=6), {0: 2, 1: 2, **dict.fromkeys(range(3, 9), 1)}),
    ],
    ids=["shuffled", "cycle", "weighted", "balanced"],
)
def test_stand_ins_follow_the_plan_s_own_law(plan, law):
    clean = plan.without(2)
    stand_ins = []
    for seed in range(2500):
        stand_ins += clean.indices(seed=seed, epoch=0)[plan.indices(seed=seed, epoch=0) == 2][:1].tolist()
    assert_follows(stand_ins, law)


def test_a_run_of_excluded_rows_in_stored_order_is_replaced_from_elsewhere():
    plan = ig.cycle(100_000, num_samples=10, shuffle=False).without(range(40_000))
    rows = np.concatenate([plan.indices(epoch=epoch) for epoch in range(200)])
    assert rows.min() >= 40_000
    assert len(set(rows)) > 1900


def test_an_epoch_of_only_excluded_rows_still_ends():
    def make(seed, epoch):
        return [0, 0] if seed == 7 else [1, 2]

    plan = ig.custom(make, length=2, dataset_size=3, name="stuck").without(0)
    assert set(plan.indices(seed=7, epoch=0)) <= {1, 2}


def test_exactly_half_can_be_replaced():
    for plan in (ig.shuffled(10**6), ig.shuffled(np.arange(10**6)[::-1])):
        assert plan.without(range(500_000)).describe()["replaced"] == 0.5
        with pytest.raises(ValueError, match=r"at most half.*\.over"):
            plan.without(range(500_001))
    with pytest.raises(ValueError, match=r"(89|90|91)%"):
        ig.weighted([90, 5, 5]).without(0)


SOURCE = ig.shuffled(300)
WRAPPERS = {
    "alone": lambda plan: plan,
    "batch": lambda plan: plan.batch(4),
    "over": lambda plan: plan.over(np.arange(300)[::-1]),
    "mix": lambda plan: ig.mix([plan, SOURCE], [1, 1], num_samples=128),
    "stack": lambda plan: ig.stack([plan, SOURCE], [1, 1], num_batches=99),
    "mix of batches": lambda plan: ig.mix([plan.batch(3), SOURCE.batch(2)], [1, 1], num_samples=64),
}


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("is_finished", [False, True])
def test_a_state_loads_with_or_without_it_but_ranks_must_agree(wrap, is_finished):
    plans = [wrap(SOURCE), wrap(SOURCE.without(range(50))), wrap(SOURCE.without([7]))]
    assert len({plan.fingerprint for plan in plans}) == 3
    for old, new in zip(plans, [*plans[1:], plans[0]], strict=True):
        running, resumed = Sampler(old, seed=0), Sampler(new, seed=0)
        list(islice(running, None if is_finished else 20))
        resumed.load_state_dict(running.state_dict())
        assert listed(resumed) == listed(new.shard(seed=0, epoch=int(is_finished)))[0 if is_finished else 20 :]


def test_under_a_batch_rule_it_is_another_plan():
    lengths = np.arange(600) % 50 + 1
    sources = (ig.mix([each, SOURCE]) for each in (SOURCE, SOURCE.without(range(50))))
    old, new = (ig.packed(lengths, capacity=200, source=source, num_batches=70) for source in sources)
    assert new.indices(seed=0, epoch=0).min() >= 50
    running = Sampler(old, seed=0)
    list(islice(running, 5))
    with pytest.raises(ValueError, match="another plan"):
        Sampler(new, seed=0).load_state_dict(running.state_dict())


def test_the_advice_for_a_changed_source_works():
    old = ig.mix([SOURCE, ig.sequential(300)], [1, 1], num_samples=128)
    with pytest.raises(ValueError, match=r"cycle\(n, num_samples=n, shuffle=False\)"):
        ig.sequential(300).without([70])
    in_order = ig.cycle(300, num_samples=300, shuffle=False)
    running = Sampler(old, seed=0)
    seen = list(running)
    running.set_plan(ig.mix([SOURCE.without(range(3)), in_order.without([70])], [1, 1], num_samples=128))
    seen += [row for _ in range(3) for row in running]
    assert 370 not in seen
    assert len(seen) - len(Counter(seen)) <= 4


def test_exclusions_add_up_and_none_is_no_change():
    assert SOURCE.without([5]).without([1, 5]).fingerprint == SOURCE.without({1, 5}).fingerprint
    assert SOURCE.without([]).fingerprint == SOURCE.fingerprint


@pytest.mark.parametrize(
    "plan",
    [
        ig.mix([SOURCE] * 2),
        ig.mix([SOURCE] * 2).over(range(600)),
        SOURCE.repeat(2),
        SOURCE.repeat_augment(2),
        ig.schedule([SOURCE]),
    ],
)
def test_it_belongs_on_the_source(plan):
    with pytest.raises(TypeError, match="on the source"):
        plan.without([1])


@pytest.mark.parametrize("plan, rows", [(ig.shuffled(0), []), (ig.uniform(5, num_samples=0), [1])])
def test_an_empty_plan_stays_empty(plan, rows):
    assert len(plan.without(rows).indices(seed=0, epoch=0)) == 0


def test_other_refusals():
    with pytest.raises(ValueError, match="rows must be below 300"):
        SOURCE.without([300])
    with pytest.raises(TypeError, match="flatnonzero"):
        SOURCE.without(np.arange(300) < 5)
    with pytest.raises(AttributeError, match=r"before \.batch"):
        SOURCE.batch(2).without([1])
    with pytest.raises(ValueError, match="rows of `without`"):
        ig.schedule([SOURCE, SOURCE.without([1])])
