"""A finished epoch's state, and `set_plan`, where the next plan is another."""

import numpy as np
import pytest
from catalogue import SMALL, joined, listed

import idxgen as ig
from idxgen.combinators.parts import all_parts
from idxgen.core.description import Description
from idxgen.core.past import starts_afresh
from idxgen_adapters.plain import Sampler

OTHER = ig.shuffled(5000)
COMBINERS = {
    "mix": lambda source, **options: ig.mix([OTHER, source], [1, 1], num_samples=128, **options),
    "stack": lambda source, **options: ig.stack([OTHER, source], [2, 2], num_batches=32, **options),
    "mix of batches": lambda source, **options: ig.mix(
        [OTHER.batch(4), source.batch(4)], [1, 1], num_samples=32, **options
    ),
}
every_combiner = pytest.mark.parametrize("combine", COMBINERS.values(), ids=COMBINERS)


def refusal(old, new, epoch=0):
    """Why the run cannot go on in the new plan after this epoch, or None. A state and `set_plan` must agree."""
    running = Sampler(old, seed=0)
    running.set_epoch(epoch)
    list(running)
    resumed = Sampler(new, seed=0)
    reasons = []
    for go_on in (lambda: resumed.load_state_dict(running.state_dict()), lambda: running.set_plan(new)):
        try:
            go_on()
        except ValueError as error:
            reasons.append(str(error))
    if reasons:
        assert len(reasons) == 2
        return reasons[0]
    assert listed(resumed) == listed(new.shard(seed=0, epoch=epoch + 1))
    return None


def classes(rows):
    return np.arange(rows) // 100 > 0


# Each takes a number of rows. An epoch takes 64 draws of it, so its first pass ends after so many epochs.
SOURCES = {
    "shuffled": (ig.shuffled, 5),
    "sequential": (ig.sequential, 5),
    "some rows": (lambda rows: ig.shuffled(rows).over(np.arange(rows), dataset_size=400), 5),
    "blocks": (lambda rows: ig.block_shuffled(rows, block_size=10, window=2), 5),
    "cycle": (lambda rows: ig.cycle(rows, num_samples=8), 5),
    "balanced": (lambda rows: ig.balanced(classes(rows), per_class=44), 7),
    "inner mix": (lambda rows: ig.mix([ig.uniform(9), ig.shuffled(rows)], [1, 1], num_samples=64), 10),
}


@every_combiner
@pytest.mark.parametrize("source, epochs", SOURCES.values(), ids=SOURCES)
def test_a_source_may_change_only_after_its_first_pass(combine, source, epochs):
    old, new = combine(source(320)), combine(source(318))
    for epoch in (0, epochs - 2):
        assert "source 1" in refusal(old, new, epoch)
    assert refusal(old, new, epochs - 1) is None


@every_combiner
def test_the_refusal_names_the_ways_out(combine):
    reason = refusal(combine(ig.shuffled(320)), combine(ig.shuffled(420)))
    assert [word for word in ("without", "changes=", "check=False") if word not in reason] == []


def test_added_rows_go_on_as_a_new_source():
    sources = [OTHER, ig.shuffled(320)]
    old = ig.mix(sources, [1, 1], num_samples=128)
    new = ig.mix([*sources, ig.shuffled(100)], [1, 1, 0], num_samples=128, changes={128: [4, 3, 1]})
    assert refusal(old, new) is None
    rows = [row for epoch, plan in enumerate([old, new, new]) for row in joined(plan.shard(seed=0, epoch=epoch))]
    assert len(set(rows)) == len(rows)


def test_a_changed_source_is_named_also_where_it_changes_the_default_weights():
    old, new = (ig.mix([OTHER, ig.shuffled(rows)], num_samples=1280) for rows in (320, 317))
    assert "source 1" in refusal(old, new)


@every_combiner
@pytest.mark.parametrize("source", [ig.uniform, lambda rows: ig.weighted(np.ones(rows))])
def test_a_source_of_independent_draws_may_change(combine, source):
    assert refusal(combine(source(320)), combine(source(318))) is None


@every_combiner
def test_sources_may_change_unchecked_or_within_one_dataset(combine):
    assert refusal(combine(ig.shuffled(320)), combine(ig.shuffled(318), check=False)) is None
    old, new = (combine(ig.shuffled(np.arange(rows)), concatenated=False) for rows in (320, 318))
    assert refusal(old, new) is None


@pytest.mark.parametrize(
    "wrap",
    [
        lambda plan: plan.batch(4),
        lambda plan: plan.repeat(2),
        lambda plan: plan.over(np.arange(plan.dataset_size)),
        lambda plan: ig.schedule([plan]),
        lambda plan: ig.packed(np.full(plan.dataset_size, 3), capacity=12, source=plan),
    ],
    ids=["batch", "repeat", "over", "schedule", "rule"],
)
def test_a_wrapper_hides_no_changed_source(wrap):
    old, new = (wrap(COMBINERS["mix"](ig.shuffled(rows))) for rows in (320, 318))
    assert "source 1" in refusal(old, new)


def test_other_weights_are_refused_also_where_the_new_epochs_are_whole():
    sources = [OTHER, ig.shuffled(1000)]
    assert "changes=" in refusal(ig.mix(sources, [9, 1], num_samples=640), ig.mix(sources))
    assert "changes=" in refusal(ig.stack(sources, [1, 1], num_batches=9), ig.stack(sources, [5, 1]))
    assert refusal(ig.mix(sources), ig.mix(sources, [9, 1], num_samples=640)) is None


@pytest.mark.parametrize(
    "build",
    [
        lambda count: ig.tempered(np.arange(2000) % 2, num_samples=2 * count),
        lambda count: ig.balanced(np.arange(2000) % 2, per_class=count),
        lambda count: ig.capped(np.arange(2000) % 2, per_class=count, rotate=True),
    ],
)
def test_moving_windows_of_classes_keep_their_length_in_their_first_pass(build):
    assert "another length" in refusal(build(100), build(50), epoch=1)
    assert refusal(build(100), build(50), epoch=9) is None


def test_a_source_that_has_not_begun_or_a_stage_that_is_over_may_change():
    old, new = (ig.mix([OTHER, ig.shuffled(rows)], [1, 0], num_samples=64, changes={99: [1, 1]}) for rows in (320, 318))
    assert refusal(old, new) is None
    stages = (COMBINERS["mix"](ig.shuffled(rows).over(range(rows), dataset_size=400)) for rows in (320, 318))
    assert refusal(*(ig.schedule([stage, ig.uniform(5400, num_samples=128)]) for stage in stages)) is None


def test_a_refusal_in_mid_epoch_says_what_differs_and_advises_no_state_that_is_refused_too():
    sampler = Sampler(COMBINERS["mix"](ig.shuffled(320)), seed=0)
    next(iter(sampler))
    others = {
        r"weights, counts or length differ.*changes=": ig.mix([OTHER, ig.shuffled(320)], [1, 2], num_samples=128),
        r"a source or a batch rule differs": COMBINERS["mix"](ig.shuffled(318)),
    }
    for message, plan in others.items():
        with pytest.raises(ValueError, match=message) as raised:
            Sampler(plan, seed=0).load_state_dict(sampler.state_dict())
        assert "last batch" not in str(raised.value)
    with pytest.raises(ValueError, match=r"had 128 positions, and these have 9.*last batch"):
        Sampler(ig.shuffled(9), seed=0).load_state_dict(sampler.state_dict())


class Undeclared(ig.FlatPlan):
    def __init__(self, size):
        super().__init__(Description("undeclared", size, size))

    def identity(self):
        return "undeclared", len(self)

    def open(self, seed, epoch):
        return lambda values: None


class Declared(Undeclared):
    _past = starts_afresh


def test_a_plan_that_declares_nothing_is_taken_to_carry_everything():
    assert refusal(Undeclared(9), Undeclared(9)) is None
    assert "starts_afresh" in refusal(Undeclared(9), Undeclared(8))
    assert "source 1" in refusal(COMBINERS["mix"](Undeclared(9)), COMBINERS["mix"](Undeclared(8)), epoch=50)
    assert refusal(Declared(9), Declared(8)) is None


def test_every_plan_of_ours_declares_its_past():
    kinds = {type(part) for plan in SMALL.values() for part in all_parts(plan)}
    assert [kind for kind in kinds if next(base for base in kind.__mro__ if "_past" in vars(base)) is ig.Plan] == []
