"""The length of a rule with a source: it fits every epoch and repeats little, or it is refused with a way out."""

import re
from unittest.mock import patch

import numpy as np
import pytest
from catalogue import flat_plans, listed, noise, seeds
from clustered import CAPACITY, RULES, files, fits, random_case, with_one_file
from hypothesis import given
from hypothesis import strategies as st

import idxgen as ig
from idxgen.batching.scanning import demand, reader
from idxgen.combinators.mixture import Phase
from idxgen.combinators.parts import all_parts
from idxgen.core.plan import strands_of
from idxgen.core.strands import Strand

packed = RULES["packed"]
DIFFERENT = {"medians": [300, 900, 4000], "shares": [0.9, 0.08, 0.02]}


@pytest.fixture
def low_thresholds(monkeypatch):
    """Let 200,000 rows stand for 17 million: they are sampled, and too many for the default to read whole."""
    for name, value in {"_SHORT_EPOCH": 2**16, "_SAMPLED": 2**14, "_LONG_EPOCH": 2**17}.items():
        monkeypatch.setattr(demand, name, value)


def top_up(plan, source, epoch=0):
    ours, theirs = (
        np.bincount(one.indices(seed=0, epoch=epoch), minlength=plan.dataset_size) for one in (plan, source)
    )
    assert (ours >= theirs).all()
    return ours.sum() / theirs.sum() - 1


def test_samples_of_different_files_would_repeat_much_of_them(low_thresholds):
    lengths = files(400_000, 4000, **DIFFERENT)
    source = ig.block_shuffled(400_000, block_size=4000, window=2)
    with pytest.raises(ValueError, match=r'come twice.*num_batches="all".*check=False'):
        packed(lengths, source=source)
    unchecked = packed(lengths, source=source, check=False)
    assert top_up(unchecked, source) > 0.2
    assert top_up(packed(lengths, source=source, num_batches="all"), source) < 0.03


@pytest.mark.parametrize("rows", [2**21, 2**21 + 1])
def test_many_keys_on_both_sides_of_sampling(rows):
    options = {"keys": noise(rows, 1) % 10_000, "batch_size": 32, "source": ig.shuffled(rows)}
    exact = len(ig.grouped(options["keys"], batch_size=32))
    assert len(ig.grouped(**options, num_batches="all")) == exact
    if rows > 2**21:
        with pytest.raises(ValueError, match=rf'"all", which gives {exact}\b'):
            ig.grouped(**options)
    else:
        assert len(ig.grouped(**options)) == exact


def test_one_long_file_that_no_sample_meets():
    lengths = with_one_file(files(2_200_000, 500, [200]), 500, 17)
    source = ig.block_shuffled(2_200_000, block_size=500, window=1)
    with pytest.raises(ValueError, match=r'would fail in mid-run.*"all"'):
        packed(lengths, source=source)
    assert not fits(packed(lengths, source=source, check=False), epoch=0)
    assert top_up(packed(lengths, source=source, num_batches="all"), source) < 0.001


@pytest.mark.parametrize("rule", ["packed", "bucketed"])
@pytest.mark.parametrize("draws", [2**16, 2**16 + 1, 2**17, 2**17 + 1, 2**19, 2**19 + 1, 2**20])
def test_all_fits_on_both_sides_of_every_threshold(low_thresholds, rule, draws):
    """Beyond four draws a row, the length comes from the column."""
    lengths = with_one_file(files(2**17, 256, [380, 400]), 256, 300, length=2100)
    source = ig.mix([ig.block_shuffled(2**17, block_size=256, window=2)], num_samples=draws)
    plan = RULES[rule](lengths, source=source, num_batches="all")
    assert np.mean([top_up(plan, source, epoch) for epoch in range(3)]) < 0.11


@pytest.mark.parametrize("rule", RULES)
def test_all_for_a_trillion_draws_comes_from_the_column(rule):
    lengths = with_one_file(files(100_000, 100, **DIFFERENT), 100, 7)
    laps = [ig.mix([ig.block_shuffled(100_000, block_size=100, window=8)], num_samples=n) for n in (2 * 10**6, 10**12)]
    measured = len(RULES[rule](lengths, source=laps[0], num_batches="all")) * 10**12 / len(laps[0])
    assert len(RULES[rule](lengths, source=laps[1], num_batches="all")) == pytest.approx(measured, rel=0.02)


@pytest.mark.parametrize("num_batches", [None, "all"])
@pytest.mark.parametrize("draws", [10_000, 50_000])
@pytest.mark.parametrize("part", [ig.block_shuffled(500_000, block_size=5000, window=2), ig.sequential(500_000)])
def test_short_epochs_over_different_files_are_refused_and_a_mix_of_rules_works(part, draws, num_batches):
    columns = [with_one_file(files(500_000, 5000, [300]), 5000, 97), files(1000, 1000, [300])]
    parts = [part, ig.shuffled(1000)]
    with pytest.raises(ValueError, match=r"differ too much.*mix the rules"):
        packed(np.concatenate(columns), source=ig.mix(parts, [9, 1], num_samples=draws), num_batches=num_batches)
    if (draws, num_batches) == (50_000, "all"):
        rules = [packed(column, source=part) for column, part in zip(columns, parts, strict=True)]
        plan = ig.mix(rules, [9, 1], num_samples=5000)
        rows = np.concatenate([plan.indices(seed=0, epoch=epoch) for epoch in range(8)])
        assert np.bincount(rows)[:500_000].max() == 1


def test_a_file_that_packs_badly_counts_though_its_tokens_are_usual():
    lengths = with_one_file(np.full(200_000, 2048), 100, 1500, length=2050)
    source = ig.cycle(200_000, num_samples=100, shuffle=False)
    with pytest.raises(ValueError, match="differ too much"):
        packed(lengths, source=source)
    assert not fits(packed(lengths, source=source, check=False), epoch=1500)
    assert fits(packed(lengths, source=source, num_batches="all", check=False), epoch=1500)


@pytest.mark.parametrize("part", [ig.block_shuffled(200_000, block_size=4000, window=1), ig.sequential(200_000)])
def test_one_file_with_a_few_rows_of_many_keys(part):
    keys = np.zeros(200_000, np.int64)
    keys[184_000:188_000] = np.arange(4000) % 125 + 1
    options = {"keys": keys, "batch_size": 32, "source": ig.mix([part], num_samples=400)}
    plan = ig.grouped(**options, num_batches="all", check=False)
    assert all(fits(plan, epoch) for epoch in range(500))
    with pytest.raises(ValueError, match="differ too much"):
        ig.grouped(**options)


@pytest.mark.parametrize("seed", range(40))
def test_clustered_plans_fit_or_are_refused(seed):
    _, source, build = random_case(seed, rows=8000, draws=[40, 400, 4000][seed % 3])
    try:
        plan = build()
    except ValueError as error:
        plan = build(num_batches="all", check="differ too much" not in str(error))
    assert [epoch for epoch in range(64, 64 + 60_000 // max(len(source), 400)) if not fits(plan, epoch)] == []


@pytest.mark.parametrize("rule", RULES)
@given(source=flat_plans(1), seed=seeds)
def test_all_cuts_nothing_and_check_changes_nothing(rule, source, seed):
    lengths = files(source.dataset_size, 5, [100, 2000])
    plan = RULES[rule](lengths, source=source, num_batches="all", check=False)
    assert top_up(plan, source, epoch=seed % 100) >= 0
    checked, unchecked = (
        RULES[rule](np.full(len(lengths), 900), source=source, check=check) for check in (True, False)
    )
    assert checked.fingerprint == unchecked.fingerprint


@given(source=flat_plans(), epoch=st.integers(0, 4))
def test_strands_account_for_every_draw_and_row(source, epoch):
    strands = list(strands_of(Strand(source, epoch * len(source), len(source))))
    assert sum(strand.draws * strand.copies for strand in strands) == pytest.approx(len(source))
    reachable = set()
    for strand in strands:
        rows = np.arange(strand.plan.index_bound)
        for to_rows in strand.to_rows:
            to_rows(rows)
        reachable.update(rows.tolist())
    assert max(reachable) < source.dataset_size
    if "mix" not in [part.description.name for part in all_parts(source)]:  # A mix rounds its shares.
        assert reachable >= set(source.indices(seed=0, epoch=epoch).tolist())


def test_a_count_that_would_go_round_a_short_source_names_num_samples():
    lengths = files(101_000, 1000, [400])
    parts = [ig.shuffled(100_000), ig.shuffled(100)]
    options = {"lengths": lengths[:100_100], "num_batches": 2000}
    with pytest.raises(ValueError, match=r"only 1000\b.*num_samples=\d+") as raised:
        packed(**options, source=ig.mix(parts, [9, 1]))
    advised = int(re.search(r"num_samples=(\d+)", str(raised.value))[1])
    rows = packed(**options, source=ig.mix(parts, [9, 1], num_samples=advised)).indices(seed=0, epoch=0)
    assert len(set(rows.tolist())) > 0.85 * len(rows)


@pytest.mark.parametrize("rule", ["packed", "bucketed", "few keys"])
def test_a_count_is_refused_only_if_it_more_than_doubles_the_draws(rule):
    options = {"lengths": files(20_000, 100, **DIFFERENT), "source": ig.shuffled(20_000)}
    needed = len(RULES[rule](**options))
    assert top_up(RULES[rule](**options, num_batches=int(1.9 * needed)), options["source"]) < 1
    with pytest.raises(ValueError, match="again and again"):
        RULES[rule](**options, num_batches=int(2.1 * needed))


def test_the_longer_source_that_is_advised_is_not_refused_as_cut():
    def build(draws):
        return packed(
            files(100_000, 1000, [400]), source=ig.cycle(100_000, num_samples=draws, shuffle=False), num_batches=4000
        )

    with pytest.raises(ValueError, match="again and again") as raised:
        build(5000)
    assert len(build(int(re.search(r"num_samples=(\d+)", str(raised.value))[1]))) == 4000


def test_the_count_that_the_refusal_of_a_cut_names_is_taken():
    options = {"lengths": files(5000, 100, [400]), "source": ig.sequential(5000)}
    with pytest.raises(ValueError, match="unshuffled") as raised:
        packed(**options, num_batches=99, check=False)
    count = int(str(raised.value).split()[-1])
    assert top_up(packed(**options, num_batches=count), options["source"]) == 0


def test_all_is_the_only_word_and_needs_no_source():
    assert packed([9, 9], num_batches="all").fingerprint == packed([9, 9]).fingerprint
    with pytest.raises(ValueError, match="a count, 'all' or None"):
        packed([9, 9], source=ig.shuffled(2), num_batches="first")


def test_all_is_the_same_on_every_machine():
    lengths = noise(50_000, 4) % 500 + np.arange(50_000) // 500 % 7 * 9 + 1
    blocks = ig.block_shuffled(50_000, block_size=500, window=2)
    sources = [ig.mix([blocks], num_samples=draws) for draws in (9000, 10**12)]
    sources.append(ig.tempered(lengths % 3, num_samples=10**12))
    found = [len(packed(lengths, source=source, num_batches="all")) for source in sources]
    assert found == [662, 67_486_109_929, 67_560_578_825]


def test_print_and_audit_name_a_top_up():
    lengths = np.full(10_000, 400)
    plan = packed(lengths, source=ig.shuffled(10_000), num_batches=1250)
    assert "top-up of about 25.0%" in str(plan)
    assert "top-up of about 25.0%" in str(ig.mix([plan, ig.shuffled(8).batch(2)]))
    report = ig.audit(plan.over(np.arange(10_000)), seed=0, world_size=3)
    assert report.top_up == pytest.approx(0.25)
    assert "top-up: 25% more draws" in str(report)
    assert "top-up" not in str(ig.audit(packed(lengths, source=ig.sequential(10_000)), seed=0))
    assert ig.audit(packed(lengths), seed=0).top_up is None


def test_an_audit_scans_once_for_all_ranks():
    plan = packed(files(3000, 100, [400]), source=ig.shuffled(3000))
    with patch.object(reader.Scan, "__init__", autospec=True, side_effect=reader.Scan.__init__) as opened:
        report = ig.audit(plan, seed=0, world_size=4096)
    assert opened.call_count == 1
    assert report.steps.tolist() == [1] * 4096


def test_the_work_for_changes_is_linear():
    def steps_to_build(count):
        changes = {200 * epoch + 3: [epoch, count] for epoch in range(1, count + 1)}
        source = ig.mix([ig.shuffled(100)] * 2, changes=changes)
        with patch.object(Phase, "_descend", autospec=True, side_effect=Phase._descend) as descend:  # noqa: SLF001
            packed(np.repeat([100, 900], 100), source=source)
        return descend.call_count

    assert steps_to_build(80) < 4.4 * steps_to_build(20)


@pytest.mark.parametrize("source", [None, ig.shuffled(54), ig.sequential(54)])
def test_drop_last_refuses_a_key_that_fills_no_batch(source):
    options = {"keys": np.repeat(["a", "b", "c", "d"], [40, 9, 3, 2]), "batch_size": 4, "source": source}
    with pytest.raises(ValueError, match=r"5 rows would never come.*'c' has 3 rows.*pad_last.*check=False"):
        ig.grouped(**options, drop_last=True)
    assert len(ig.grouped(**options, drop_last=True, check=False)) == 12
    assert len(set(ig.grouped(**options).indices(seed=0, epoch=0))) == 54


def test_drop_last_refuses_a_key_that_short_epochs_never_fill():
    keys = np.repeat([0, 1], [99_900, 100])
    with pytest.raises(ValueError, match="key 1 has 100 rows"):
        ig.grouped(keys, batch_size=32, drop_last=True, source=ig.cycle(100_000, num_samples=2000))
    assert ig.grouped(keys, batch_size=32, drop_last=True, source=ig.cycle(100_000, num_samples=80_000))


def test_drop_last_takes_a_small_key_that_the_source_repeats_or_never_draws():
    keys = np.repeat([0, 1], [40, 2])
    assert 41 in ig.grouped(keys, batch_size=4, source=ig.balanced(keys), drop_last=True).indices(seed=0, epoch=0)
    assert len(ig.grouped(keys, batch_size=4, source=ig.shuffled(range(40)), drop_last=True)) == 10


@pytest.mark.parametrize("num_batches", [None, "all", 5])
def test_an_ignored_row_that_is_seldom_drawn_is_left_out(num_batches):
    keys = np.arange(5000) % 2
    keys[4321] = -1
    source = ig.cycle(5000, num_samples=20)
    epoch = next(epoch for epoch in range(250) if 4321 in source.indices(seed=0, epoch=epoch))
    plan = ig.grouped(ig.Groups(keys, ignore=-1), batch_size=5, source=source, num_batches=num_batches)
    assert set(plan.indices(seed=0, epoch=epoch)) == set(source.indices(seed=0, epoch=epoch)) - {4321}


def test_an_epoch_of_only_ignored_rows_raises_and_does_not_hang():
    source = ig.custom(lambda seed, epoch: [int(epoch == 99)] * 8, length=8, dataset_size=2, name="late")
    plan = ig.grouped(ig.Groups([0, -1], ignore=-1), batch_size=4, source=source)
    with pytest.raises(RuntimeError, match="nothing to top up with"):
        listed(plan.shard(seed=0, epoch=99))


@pytest.mark.parametrize("with_source", [False, True])
def test_the_advice_for_a_row_that_is_too_long_works(with_source):
    lengths = np.array([9, CAPACITY + 1, 7, 8])
    with pytest.raises(ValueError, match=r"flatnonzero\(lengths <= capacity\).*source.*\.over\(keep\).*token_windows"):
        packed(lengths)
    keep = np.flatnonzero(lengths <= CAPACITY)
    plan = packed(lengths[keep], source=ig.shuffled(len(keep)) if with_source else None).over(keep)
    assert sorted(plan.indices(seed=0, epoch=0)) == [0, 2, 3]


@pytest.mark.parametrize("method", ["batch", "repeat", "repeat_augment"])
def test_a_flat_plan_s_method_on_a_batch_plan_says_what_to_do(method):
    with pytest.raises(AttributeError, match="has its batches already"):
        getattr(packed([9, 9]), method)(4)
