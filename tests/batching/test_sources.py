"""The laws of `source=`, for all three rules."""

import tracemalloc
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest
from catalogue import flat_plans, joined, listed, seeds, stream
from hypothesis import given
from hypothesis import strategies as st
from slow_rules import chat_lengths, pairs_that_meet_again, share_with_copies

import idxgen as ig
from idxgen_adapters.plain import Sampler

ROWS = 100_000
CHAT = chat_lengths(ROWS)
RULES = {
    "packed": lambda lengths, **options: ig.packed(lengths, capacity=4096, **options),
    "budget": lambda lengths, **options: ig.bucketed(lengths, max_tokens=8192, **options),
    "sized": lambda lengths, **options: ig.bucketed(lengths, batch_size=7, **options),
    "grouped": lambda lengths, **options: ig.grouped(lengths // 1000, batch_size=7, **options),
}
LIMITS = {
    "packed": lambda lengths: lengths.sum() <= 4096,
    "budget": lambda lengths: len(lengths) * lengths.max() <= 8192,
    "sized": lambda lengths: len(lengths) <= 7,
    "grouped": lambda lengths: len(lengths) <= 7 and len(set(lengths // 1000)) == 1,
}
every_rule = pytest.mark.parametrize("rule", RULES)


def extra_draws(plan, source, **when):
    """What the plan holds beyond the source's epoch, all of which it must hold."""
    ours, theirs = (np.bincount(one.indices(**when), minlength=plan.dataset_size) for one in (plan, source))
    assert (ours >= theirs).all()
    return int(ours.sum() - theirs.sum())


@every_rule
@given(source=flat_plans(1), ranks=st.integers(1, 4), seed=seeds, epoch=st.integers(0, 5))
def test_batches_hold_the_source_s_epoch_within_the_limits(rule, source, ranks, seed, epoch):
    lengths = CHAT[: source.dataset_size]
    plan = RULES[rule](lengths, source=source, **({} if rule == "grouped" else {"ranks": ranks}))
    batches = list(plan.shard(seed=seed, epoch=epoch))
    assert len(batches) == len(plan) and all(LIMITS[rule](lengths[batch]) for batch in batches)
    extra = extra_draws(plan, source, seed=seed, epoch=epoch)
    assert extra == 0 or source.needs_seed or source.needs_epoch


@every_rule
def test_rows_move_by_a_window(rule):
    plan = RULES[rule](CHAT, source=ig.sequential(ROWS))
    batches = list(plan.shard(seed=0, epoch=0))
    rows = np.concatenate(batches)
    assert sorted(rows) == list(range(ROWS)) and all(LIMITS[rule](CHAT[batch]) for batch in batches)
    assert np.abs(rows - np.arange(ROWS)).max() < 25_000


@every_rule
def test_any_order_of_reading_and_two_readers_at_once(rule):
    plan = RULES[rule](CHAT, source=ig.uniform(ROWS, num_samples=200_000))
    whole = listed(plan.shard(seed=0, epoch=0))
    numbers = [len(plan) - 1, 0, len(plan) // 2, len(plan) // 2 - 3000, 5, len(plan) - 2]
    shard = plan.shard(seed=0, epoch=0)
    assert listed(shard[number] for number in numbers) == [whole[number] for number in numbers]
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(listed, [plan.shard(seed=0, epoch=0) for _ in range(2)])) == [whole, whole]


@every_rule
def test_as_a_part_of_other_plans(rule):
    lengths = CHAT[:40_000]
    part = RULES[rule](lengths, source=ig.shuffled(40_000))
    mixed = ig.mix([part, ig.shuffled(64).batch(4)], [3, 1], num_samples=2 * len(part))
    batches = [batch for batch in mixed.shard(seed=0, epoch=1) if batch[0] < 40_000]
    assert abs(len(batches) - 1.5 * len(part)) < 2 and all(LIMITS[rule](lengths[batch]) for batch in batches)
    assert len(np.unique(np.concatenate(batches[-len(part) - 100 :]))) == 40_000


@every_rule
def test_a_trillion_draws_start_at_once_in_flat_memory(rule):
    plan = RULES[rule](CHAT, source=ig.uniform(ROWS, num_samples=10**12))
    assert len(plan) == pytest.approx(len(RULES[rule](CHAT)) * 10**12 / ROWS, rel=0.02)
    chunks = plan.shard(seed=0, epoch=0, rank=1, world_size=2).chunks()
    next(chunks)
    tracemalloc.start()
    try:
        drawn = sum(len(indices) for indices, _ in islice(chunks, 200))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert drawn > 500_000 and peak < 5 * 10**6


def test_a_million_rows_are_packed_tightly_with_little_top_up():
    lengths = chat_lengths(10**6)
    source = ig.tempered(np.arange(10**6) ** 2 % 11 // 3, power=0.3)
    plan = ig.packed(lengths, capacity=4096, source=source)
    assert lengths[plan.indices(seed=0, epoch=0)].sum() / len(plan) / 4096 >= 0.995
    assert extra_draws(plan, source, seed=0, epoch=0) <= 5000


def test_tempered_languages_under_a_budget(real_data):
    clips = real_data("comvoi_clean")
    lengths, source = clips["text_chars"].astype(np.int64), ig.tempered(clips["language"], power=0.3)
    plan = ig.bucketed(lengths, max_tokens=2048, source=source)
    batches = listed(plan.shard(seed=0, epoch=0))
    assert lengths[joined(batches)].sum() / len(plan) / 2048 >= 0.93 and share_with_copies(batches) < 0.05
    assert extra_draws(plan, source, seed=0, epoch=0) < 0.03 * len(source)


@every_rule
@pytest.mark.parametrize(
    "source",
    [
        ig.shuffled(5000).repeat(4),
        ig.uniform(500, num_samples=20_000),
        ig.weighted([100] * 3 + [1] * 4997, num_samples=20_000),
    ],
    ids=["in a row", "many of all", "many of a few"],
)
def test_copies_go_to_different_batches(rule, source):
    plan = RULES[rule](CHAT[: source.dataset_size], source=source)
    assert share_with_copies(listed(plan.shard(seed=0, epoch=0))) < 0.03


@every_rule
def test_copies_that_cannot_be_kept_apart_still_fill_their_batches(rule):
    plan = RULES[rule](np.array([1024]), source=ig.sequential(1).repeat(56))
    assert len(plan) == {"packed": 14, "budget": 7}.get(rule, 8)


@pytest.mark.parametrize("rule", ["packed", "sized"])
def test_a_small_source_still_gives_new_companions(rule):
    plan = RULES[rule](CHAT[:10_000], source=ig.sequential(10_000))
    assert pairs_that_meet_again(plan) < 0.25


@every_rule
def test_a_shuffle_that_fits_one_window_needs_no_top_up(rule):
    source = ig.shuffled(3000)
    assert extra_draws(RULES[rule](CHAT[:3000], source=source), source, seed=5, epoch=9) == 0


@every_rule
def test_a_small_random_source_fits_in_every_epoch(rule):
    source = ig.uniform(200, num_samples=100)
    plan = RULES[rule](CHAT[:200], source=source)
    assert max(extra_draws(plan, source, seed=0, epoch=epoch) for epoch in range(500)) < 200


def test_a_key_has_one_short_batch_also_when_topped_up():
    keys = np.arange(100) % 5
    plan = ig.grouped(keys, batch_size=8, source=ig.uniform(100), num_batches=100, check=False)
    shorts = Counter(keys[batch[0]] for batch in plan.shard(seed=0, epoch=0) if len(batch) < 8)
    assert max(shorts.values()) == 1


SHORT_AND_LONG = np.array([100] * 500 + [1000] * 500)
HALVES = [ig.shuffled(500), ig.shuffled(500)]
CHEAP, DEAR = [9, 1], [1, 9]


@pytest.mark.parametrize(
    "source, dear_epoch",
    [
        (ig.schedule([ig.weighted(np.repeat(w, 500)) for w in [CHEAP] * 70 + [DEAR, [8, 1], [7, 1], CHEAP]]), 70),
        (ig.mix(HALVES, CHEAP, num_samples=1000, changes={900_000: DEAR, 902_000: CHEAP}), 901),
        (ig.mix(HALVES, CHEAP, num_samples=1000, changes={900_200: DEAR, 900_800: CHEAP}), 900),
        (ig.cycle(1000, num_samples=5, shuffle=False), 150),
    ],
    ids=["schedule", "changes", "changes inside an epoch", "cycle"],
)
def test_the_length_is_that_of_the_dearest_phase(source, dear_epoch):
    plan = ig.packed(SHORT_AND_LONG, capacity=1000, source=source)
    assert extra_draws(plan, source, seed=0, epoch=dear_epoch) < extra_draws(plan, source, seed=0, epoch=0)


def test_an_epoch_that_does_not_fit_raises_and_num_batches_helps():
    source = ig.custom(lambda seed, epoch: [999 * (epoch == 500)] * 40, length=40, dataset_size=1000, name="late")
    with pytest.raises(RuntimeError, match=r"epoch 500.*4 batches.*num_batches"):
        ig.packed(SHORT_AND_LONG, capacity=1000, source=source).indices(seed=0, epoch=500)
    plan = ig.packed(SHORT_AND_LONG, capacity=1000, source=source, num_batches=40, check=False)
    assert plan.indices(seed=0, epoch=500).tolist() == [999] * 40


@pytest.mark.parametrize("num_batches", [None, 393, 499])
def test_an_unshuffled_source_is_never_cut_and_the_error_names_the_count(num_batches):
    lengths = np.full(200_000, 50)
    lengths[77_000:78_000] = 1000
    source = ig.cycle(200_000, num_samples=1000, shuffle=False)
    with pytest.raises(RuntimeError, match=r"epoch 77.*num_batches=500\b"):
        ig.packed(lengths, capacity=2048, source=source, num_batches=num_batches, check=False).indices(seed=0, epoch=77)
    plan = ig.packed(lengths, capacity=2048, source=source, num_batches=500)
    assert sorted(plan.indices(seed=0, epoch=77)) == list(range(77_000, 78_000))


def test_the_count_in_the_error_covers_the_windows_that_were_not_reached():
    source = ig.custom(lambda seed, epoch: [999 * (epoch == 500)] * 50_000, length=50_000, dataset_size=1000, name="x")
    with pytest.raises(RuntimeError, match=r"num_batches=50000\b"):
        ig.packed(SHORT_AND_LONG, capacity=1000, source=source).indices(seed=0, epoch=500)


@every_rule
def test_top_ups_hold_only_rows_of_the_source_s_epoch(rule):
    source = ig.capped(np.arange(50_000) % 10, per_class=100)
    plan = RULES[rule](CHAT[:50_000], source=source, num_batches=250, check=False)
    for epoch in range(5):
        assert set(plan.indices(seed=0, epoch=epoch)) == set(source.indices(seed=0, epoch=epoch))


def test_other_rows_are_topped_up_each_epoch():
    plan = ig.packed(np.full(60_000, 100), capacity=1000, source=ig.sequential(60_000), num_batches=6100)
    again = np.concatenate([np.flatnonzero(np.bincount(plan.indices(seed=0, epoch=e)) > 1) for e in range(60)])
    assert len(set(again)) > 30_000 and np.bincount(again // 20_000) == pytest.approx([20_000] * 3, rel=0.4)


def test_a_plan_without_seed_and_epoch_tops_up_alike():
    plan = ig.grouped(np.arange(100) % 2, batch_size=5, source=ig.sequential(100), num_batches=24)
    assert plan.indices().tolist() == plan.indices(seed=3, epoch=4).tolist()


def test_top_ups_come_from_after_the_epoch_s_last_change():
    source = ig.mix([ig.shuffled(50_000)] * 2, [1, 1], changes={120_000: [3, 1], 150_000: [0, 1]})
    plan = ig.packed(np.repeat([750, 75], 50_000), capacity=4096, source=source)
    ours, theirs = (one.indices(seed=0, epoch=1) for one in (plan, source))
    assert len(ours) > len(theirs) and (ours < 50_000).sum() == (theirs < 50_000).sum()


@every_rule
def test_num_batches_cuts_fairly_or_goes_on(rule):
    lengths, source = CHAT[:2000], ig.shuffled(2000)
    few = RULES[rule](lengths, source=source, num_batches=50)
    rows = np.concatenate([few.indices(seed=0, epoch=epoch) for epoch in range(100)])
    assert len(few) == 50 and len(set(rows)) > 1990 and lengths[rows].mean() == pytest.approx(lengths.mean(), rel=0.15)
    many = RULES[rule](lengths, source=source, num_batches=3 * len(RULES[rule](lengths)), check=False)
    assert extra_draws(many, source, seed=0, epoch=0) == pytest.approx(4000, rel=0.03)


def test_drop_last_with_a_source():
    plan = ig.bucketed(CHAT, batch_size=48, source=ig.shuffled(ROWS), drop_last=True)
    assert list(map(len, plan.shard(seed=0, epoch=0))) == [48] * (ROWS // 48)
    assert len(set(plan.indices(seed=0, epoch=0))) == ROWS // 48 * 48


def state_at(plan, batches, epoch=0):
    sampler = Sampler(plan, seed=9)
    sampler.set_epoch(epoch)
    list(islice(sampler, batches))
    return sampler.state_dict()


def loads(plan, state):
    try:
        Sampler(plan, seed=9).load_state_dict(state)
    except ValueError as error:
        assert "changes" in str(error)
        return False
    return True


def growing_mixture(rule, sources, changes):
    plans = [ig.shuffled(20_000) for _ in range(sources)]
    changes = {position: weights[:sources] for position, weights in changes.items()}
    source = ig.mix(plans, [3, 1, 0, 0][:sources], num_samples=10**7, changes=changes)
    return RULES[rule](CHAT[: 20_000 * sources], source=source, num_batches=10**5)


@every_rule
def test_later_changes_and_sources_leave_earlier_batches_and_states_alone(rule):
    first = {150_000: [1, 1, 1, 0]}
    plans = [growing_mixture(rule, *given) for given in ((2, {}), (3, first), (4, first | {400_000: [0, 0, 1, 1]}))]
    assert len({plan.fingerprint for plan in plans}) == 3
    for old, new, change in zip(plans, plans[1:], (150_000, 400_000), strict=False):
        shards = old.shard(seed=0, epoch=0), new.shard(seed=0, epoch=0)
        drawn = np.cumsum([len(batch) for batch in islice(shards[0], change // 5)])
        early, late = drawn.searchsorted([0.6 * change, change + 2000]).tolist()
        assert listed(islice(shards[0], early)) == listed(islice(shards[1], early)) and old.state_key == new.state_key
        assert loads(new, state_at(old, early)) and not loads(new, state_at(old, late))


def test_the_lengths_of_a_later_source_count_once_it_has_joined():
    source = ig.mix(HALVES, [1, 0], num_samples=10**6, changes={200_000: [1, 1]})
    first, second = (
        ig.bucketed(np.repeat([100, length], 500), batch_size=10, source=source, num_batches=10**5) for length in (7, 8)
    )
    assert first.state_key == second.state_key and first.fingerprint != second.fingerprint
    assert [loads(second, state_at(first, at)) for at in (100, 20_000)] == [True, False]


def short_rows_first(changes):
    """Under seed 9, the epoch begins with a block of short rows, which no sample foresees."""
    rows = 2_000_000
    lengths = np.full(2 * rows, 1000)
    lengths[550_000:600_000] = 20
    parts = [ig.block_shuffled(rows, block_size=50_000, window=1), ig.shuffled(rows)]
    source = ig.mix(parts, [9, 1], num_samples=2 * rows, changes=changes)
    return ig.packed(lengths, capacity=4096, num_batches=500_000, source=source)


def test_a_state_loads_exactly_if_the_windows_have_not_reached_the_change():
    plain, passed = short_rows_first(None), short_rows_first({90_000: DEAR})
    state, read = state_at(plain, 12_000), 6 * 16_384
    with pytest.raises(ValueError, match=rf"changes.*at least {read}$"):
        Sampler(passed, seed=9).load_state_dict(state)
    assert not loads(short_rows_first({read - 1: DEAR}), state)
    allowed = short_rows_first({read: DEAR})
    assert loads(allowed, state)
    assert listed(islice(allowed.shard(seed=9, epoch=0), 12_000)) == listed(
        islice(plain.shard(seed=9, epoch=0), 12_000)
    )
    state = state_at(passed, 12_000)
    assert loads(passed, state) and loads(short_rows_first({90_000: DEAR, 120_000: CHEAP}), state)
    assert not loads(plain, state) and not loads(short_rows_first({90_000: [1, 1]}), state)


def changing(changes):
    source = ig.mix(HALVES, CHEAP, num_samples=10**6, changes=changes)
    return ig.packed(SHORT_AND_LONG, capacity=1000, source=source, num_batches=10_000)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda plan: plan.over(np.arange(1000)[::-1]),
        lambda plan: ig.mix([plan, ig.shuffled(64).batch(4)], [3, 1], num_samples=10_000),
        lambda plan: ig.schedule([plan, changing({5: DEAR}).over(np.arange(1000), dataset_size=1000)]),
    ],
    ids=["over", "mix", "schedule"],
)
def test_changes_are_checked_in_a_rule_that_is_a_part(wrap):
    early = {1000: [1, 1]}
    state = state_at(wrap(changing(early)), 100)
    assert loads(wrap(changing(early)), state) and loads(wrap(changing(early | {50_000: DEAR})), state)
    assert not loads(wrap(changing(early | {16_000: DEAR})), state) and not loads(wrap(changing(None)), state)


def test_positions_count_whole_epochs_of_the_source():
    state = state_at(changing(None), 100, epoch=2)
    allowed = [loads(changing({at: DEAR}), state) for at in (900_000, 2_000_000, 2_016_383, 2_016_384)]
    assert allowed == [False, False, False, True]
    state = state_at(changing(None), 10_000)
    assert [loads(changing({at: DEAR}), state) for at in (999_999, 10**6)] == [False, True]


def test_a_shuffle_that_is_cut_into_two_windows_always_gets_a_margin():
    for rows in range(30_000, 30_040):
        plan = ig.bucketed(np.full(rows, 10), max_tokens=640, source=ig.shuffled(rows))
        assert len(plan) == -(-rows // 64) + 1, rows


def test_a_count_of_packs_that_seldom_varies_fits_every_epoch():
    lengths = np.random.default_rng(0).integers(1, 200, 30_003)
    plan = ig.packed(lengths, capacity=9664, source=ig.shuffled(30_003))
    for epoch in range(20):
        assert np.bincount(plan.indices(seed=0, epoch=epoch), minlength=30_003).all()


@pytest.mark.parametrize("batches", [7, 200, 800])
def test_rare_keys_keep_their_share_of_an_epoch_that_is_cut(batches):
    keys = np.repeat(np.arange(51), [50_000] + [100] * 50)
    source = ig.uniform(55_000, num_samples=10**12)
    plan = ig.grouped(keys, batch_size=32, source=source, num_batches=batches)
    for epoch in range(3):
        cut = listed(plan.shard(seed=0, epoch=epoch))
        rows = joined(cut)
        draws = source.shard(seed=0, epoch=epoch)[: len(rows) + 1]
        assert len(cut) == batches and sorted(rows) == sorted(draws[:-1])
        assert np.ceil(np.bincount(keys[draws]) / 32).sum() == batches + 1


def test_a_change_at_an_epoch_s_very_end_is_not_all_that_tops_it_up():
    lengths = np.random.default_rng(0).integers(1, 500, 10_003)
    source = ig.mix([ig.shuffled(5000), ig.shuffled(5003)], changes={10_000: [4, 6]})
    plan = ig.packed(lengths, capacity=2048, source=source, num_batches=1250)
    assert np.bincount(plan.indices(seed=0, epoch=0)).max() <= 3


THOUSANDS = [ig.shuffled(1000)] * 2


@pytest.mark.parametrize(
    "source",
    [
        ig.schedule([ig.mix(THOUSANDS, weights, num_samples=2000) for weights in ([1, 0], [1, 1])]),
        ig.mix(THOUSANDS, [1, 0], num_samples=2000, changes={1999: [9, 1]}),
        ig.mix(THOUSANDS, [99_999, 1], num_samples=2000),
    ],
    ids=["schedule", "late change", "rare source"],
)
def test_a_state_knows_the_lengths_of_every_source_that_has_had_a_share(source):
    lengths = np.random.default_rng(0).integers(1, 500, 2000)
    others = np.append(lengths[:1000], lengths[:999:-1])
    first, second = (
        Sampler(ig.packed(column, capacity=1024, source=source, num_batches=450), seed=0)
        for column in (lengths, others)
    )
    first.set_epoch(2)
    batches = iter(first)
    for _ in range(225):
        next(batches)
    with pytest.raises(ValueError):
        second.load_state_dict(first.state_dict())


@pytest.mark.parametrize("rule, limit", [(ig.bucketed, {"batch_size": 20}), (ig.packed, {"capacity": 5000})])
def test_an_unshuffled_rule_starves_no_row_of_a_shuffled_source_that_it_cuts(rule, limit):
    lengths = np.random.default_rng(0).integers(1, 500, 2000)
    plan = rule(lengths, **limit, source=ig.shuffled(2000), num_batches=50, shuffle=False)
    uses = np.bincount(stream(plan, 60), minlength=2000)
    assert 0 < uses.min() <= uses.max() < 60


def test_a_dropped_tail_does_not_starve_a_rare_key():
    keys = np.repeat([0, 1, 2], [1500, 470, 30])
    plan = ig.grouped(keys, batch_size=32, source=ig.shuffled(2000))
    ranks = [{"rank": rank, "world_size": 8, "tail": "drop"} for rank in range(8)]
    rows = np.concatenate([plan.indices(seed=0, epoch=epoch, **rank) for epoch in range(20) for rank in ranks])
    assert (np.bincount(keys[rows]) > 0.8 * 20 * np.bincount(keys)).all()


@pytest.mark.parametrize(
    "wrap, first_row",
    [(lambda plan: ig.mix([ig.shuffled(100), plan], [1, 500]), 100), (lambda plan: ig.schedule([plan]), 0)],
    ids=["mix", "schedule"],
)
def test_a_state_loads_after_an_inner_mixture_gains_a_source(wrap, first_row):
    lengths = np.random.default_rng(0).integers(1, 500, first_row + 55_000)
    sources = list(map(ig.shuffled, (30_000, 20_000, 5000)))
    old = ig.mix(sources[:2], [1, 1], num_samples=50_000)
    new = ig.mix(sources, [1, 1, 0], num_samples=50_000, changes={45_000: [1, 1, 1]})
    before, after = (
        Sampler(ig.packed(column, capacity=2048, num_batches=3000, source=wrap(plan)), seed=0)
        for column, plan in ((lengths[:-5000], old), (lengths, new))
    )
    batches = iter(before)
    next(batches), next(batches)
    after.load_state_dict(before.state_dict())
    assert next(iter(after)).tolist() == next(batches).tolist()


def test_changes_are_seen_in_a_schedule_that_ends_on_a_plain_stage():
    lengths = np.repeat([10, 100], 1000)

    def staged(changes, *last):
        return ig.schedule([ig.mix(THOUSANDS, changes=changes)] * 3 + list(last))

    def sampler(changes):
        source = staged(changes, ig.shuffled(2000))
        return Sampler(ig.bucketed(lengths, batch_size=10, source=source, num_batches=200), seed=0)

    plain, ending = (staged({2000: [1, 9]}, *last) for last in ([], [ig.shuffled(2000)]))
    assert len(ig.packed(lengths, capacity=400, source=ending)) == len(ig.packed(lengths, capacity=400, source=plain))
    unchanged = sampler(None)
    batches = iter(unchanged)
    next(batches), next(batches)
    with pytest.raises(ValueError, match="other changes"):
        sampler({100: [9, 1]}).load_state_dict(unchanged.state_dict())


def test_an_unshuffled_source_of_a_middle_phase_is_not_cut():
    sources = [ig.sequential(120), ig.shuffled(120)]
    source = ig.mix(sources, [0, 1], num_samples=240, changes={240: [1, 1], 24_000: [0, 1]})
    with pytest.raises(ValueError, match="unshuffled"):
        ig.grouped(np.arange(240) % 2, batch_size=4, source=source, num_batches=20)
    with pytest.raises(ValueError, match="unshuffled"):
        source.repeat_augment(3)
