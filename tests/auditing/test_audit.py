from collections import Counter
from itertools import zip_longest

import numpy as np
import pytest
from catalogue import SMALL, joined
from scipy import sparse

import idxgen as ig


@pytest.mark.parametrize("name", SMALL)
def test_audit_counts_what_the_ranks_receive(name):
    plan = SMALL[name]
    labels = np.arange(plan.index_bound) % 4
    report, uses, reached = ig.audit(plan, labels, seed=2, epochs=3, world_size=4), Counter(), []
    shards = [[plan.shard(seed=2, epoch=epoch, rank=rank, world_size=4) for rank in range(4)] for epoch in range(3)]
    for ranks in shards:
        uses.update(index for shard in ranks for index in joined(shard))
        reached.append(len(uses) / len(labels))
    assert np.allclose(report.sample_shares, np.bincount(labels[list(uses.elements())], minlength=4) / uses.total())
    assert np.allclose(report.data_shares, np.bincount(labels) / len(labels)) and np.allclose(report.reached, reached)
    assert report.most_repeats == max(uses.values()) and report.steps.tolist() == list(map(len, shards[0]))
    assert np.allclose(
        report.padding, np.mean([[shard.padding().sum() for shard in ranks] for ranks in shards], axis=0)
    )


def test_the_table_stays_short():
    labels = np.repeat(range(8000), 1 + 300 // np.arange(1, 8001))
    text = str(ig.audit(ig.balanced(labels), labels, seed=0, epochs=50, world_size=3))
    assert len(text.splitlines()) < 20 and "(7,990 more)" in text and max(map(len, text.splitlines())) < 110


def test_without_labels():
    assert "epoch 1: 100.0%" in repr(ig.audit(ig.sequential(10), world_size=3))


def test_labels_stay_text():
    labels = ["<script>x</script>", "a\nb\x1b[31m"]
    report = ig.audit(ig.sequential(2), labels)
    assert "<script>" not in report._repr_html_() and "&lt;script&gt;" in report._repr_html_()
    assert "\x1b" not in str(report) and r"a\nb" in str(report)


@pytest.mark.parametrize("labels", [None, [r"$\bad{$", "b"] * 4000, np.arange(8000)])
def test_plot(labels, tmp_path):
    pytest.importorskip("matplotlib").use("Agg")
    figure = ig.audit(ig.shuffled(8000), labels, seed=0, epochs=2).plot()
    figure.savefig(tmp_path / "audit.png")
    assert figure.axes[-1].lines[0].get_ydata().tolist() == [0, 1, 1]


LENGTHS = np.random.default_rng(0).lognormal(6, 1, 4000).astype(np.int64).clip(16, 4096)


def padded(batch):
    return np.size(batch) * LENGTHS[batch].max()


def unpadded(batch):
    return LENGTHS[batch].sum()


@pytest.mark.parametrize(
    "plan, cost, budget",
    [
        (ig.shuffled(4000), padded, None),
        (ig.shuffled(4000).batch(7), padded, None),
        (ig.grouped(LENGTHS % 3, batch_size=7), padded, None),
        (ig.bucketed(LENGTHS, batch_size=7, max_tokens=10**6), padded, None),
        (ig.bucketed(LENGTHS, max_tokens=9000), padded, 9000),
        (ig.packed(LENGTHS, capacity=5000, source=ig.uniform(4000)), unpadded, 5000),
        (ig.packed(LENGTHS[::-1], capacity=5000).over(range(3999, -1, -1)), unpadded, 5000),
    ],
    ids=lambda value: getattr(value, "__name__", repr(value)),
)
@pytest.mark.parametrize("tail", ["pad", "exact"])
def test_fill_and_step_efficiency(plan, cost, budget, tail):
    real = offered = time = 0
    for epoch in range(2):
        shards = [plan.shard(seed=1, epoch=epoch, rank=rank, world_size=3, tail=tail) for rank in range(3)]
        for step in zip_longest(*shards):
            batches = [batch for batch in step if batch is not None]
            real += sum(map(unpadded, batches))
            offered += sum(budget or cost(batch) for batch in batches)
            time += max(map(cost, batches))
    report = ig.audit(plan, lengths=LENGTHS, seed=1, epochs=2, world_size=3, tail=tail)
    assert (report.fill, report.step_efficiency) == pytest.approx((real / offered, real / (3 * time)))
    assert f"fill {report.fill:.1%}, step efficiency {report.step_efficiency:.1%}" in str(report)


def test_the_hint_about_ranks_comes_true():
    before, after = (
        ig.audit(ig.bucketed(LENGTHS, batch_size=4, ranks=ranks), lengths=LENGTHS, seed=0, world_size=8)
        for ranks in (1, 8)
    )
    assert "ranks=8" in str(before) and "ranks=8" in before._repr_html_() and "ranks=" not in str(after)
    assert before.ranks_saving == pytest.approx(1 - before.step_efficiency / after.step_efficiency, abs=0.02)


@pytest.mark.parametrize(
    "plan, world_size",
    [(ig.bucketed(LENGTHS, batch_size=4), 1), (ig.packed(LENGTHS, capacity=4096), 8), (ig.shuffled(4000).batch(4), 8)],
)
def test_no_hint_where_ranks_would_not_help(plan, world_size):
    assert "ranks=" not in str(ig.audit(plan, lengths=LENGTHS, seed=0, world_size=world_size))


def test_without_lengths():
    report = ig.audit(ig.packed(LENGTHS, capacity=4096), seed=0)
    assert report.fill is None and report.step_efficiency is None and "fill" not in str(report)


LISTS = [[0, 2], [], [2, 2], [0, 2, 3]]
MATRIX = np.array([[1, 0, 1, 0], [0, 0, 0, 0], [0, 0, 1, 0], [1, 0, 1, 1]])


@pytest.mark.parametrize(
    "labels",
    [LISTS, list(map(set, LISTS)), iter(LISTS), MATRIX, MATRIX > 0, MATRIX.tolist(), sparse.csr_matrix(MATRIX)],
)
def test_a_row_counts_for_each_of_its_labels(labels):
    report = ig.audit(ig.sequential([0, 0, 1, 3, 3]), labels)
    assert report.classes.tolist() == [0, 2, 3] and report.data_shares.tolist() == [0.5, 0.75, 0.25]
    assert report.sample_shares.tolist() == [0.8, 0.8, 0.4] and report.class_reached.tolist() == [1, 2 / 3, 1]


def test_label_lists_keep_their_names():
    assert ig.audit(ig.sequential(2), [["dog", "ant"], ["dog", None]]).classes.tolist() == ["ant", "dog"]


def test_repeat_factors_lift_the_rare_classes_of_coco(real_data):
    coco = real_data("coco_multilabel")
    lists = np.split(coco["labels"], coco["indptr"][1:-1])
    report = ig.audit(ig.repeat_factor(lists, threshold=0.1), lists, seed=0)
    rarest = report.class_sizes.argmin()
    assert report.class_sizes.tolist() == np.bincount(coco["labels"]).tolist()
    assert report.sample_shares[rarest] > 2 * report.data_shares[rarest]


def test_ignored_rows_are_in_no_class():
    report = ig.audit(ig.sequential(4), ig.Groups([0, -1, 1, 1], ignore=-1))
    assert report.classes.tolist() == [0, 1] and report.sample_shares.tolist() == [0.25, 0.5]


MIXED = ig.mix([ig.shuffled(3000), ig.shuffled(1000)], [1, 3], num_samples=2048)


@pytest.mark.parametrize(
    "plan",
    [MIXED, MIXED.batch(8), ig.bucketed(LENGTHS, batch_size=8, source=MIXED)],
    ids=lambda value: getattr(value, "__name__", repr(value)),
)
def test_the_sources_of_a_mixture(plan):
    report = ig.audit(plan, seed=0)
    assert report.sources.sample_shares.tolist() == [0.25, 0.75] and report.sources.repeats.tolist() == [1, 2]
    assert report.sources.reached.tolist() == [512 / 3000, 1] and "\nsource " in str(report)


def test_no_sources_where_rows_do_not_tell_them_apart():
    halves = [ig.shuffled(range(2000)), ig.shuffled(4000)]
    for plan in (MIXED.over(range(3999, -1, -1)), ig.mix(halves, concatenated=False), ig.shuffled(4000)):
        assert len(ig.audit(plan, seed=0).sources.names) == 0


def test_the_plot_shows_sources_and_efficiency(tmp_path):
    pytest.importorskip("matplotlib").use("Agg")
    report = ig.audit(MIXED.batch(8), LENGTHS % 3, lengths=LENGTHS, seed=0, world_size=2)
    figure = report.plot()
    figure.savefig(tmp_path / "audit.png")
    sources, efficiency = ([bar.get_height() for bar in panel.patches] for panel in figure.axes[1:3])
    assert sources == [0.75, 0.25, 0.25, 0.75] and efficiency == [report.fill, report.step_efficiency]


@pytest.mark.parametrize("library, kind", [("pandas", "Series"), ("polars", "Series"), ("pyarrow", "array")])
def test_list_columns_of_labels(library, kind):
    column = getattr(pytest.importorskip(library), kind)
    for labels in (LISTS, MATRIX.tolist()):
        assert ig.audit(ig.sequential(4), column(labels)).class_sizes.tolist() == [2, 3, 1]


def test_tuples_are_composite_labels():
    assert ig.audit(ig.sequential(3), [(0, 1), (1, 0), (0, 1)]).classes.tolist() == [(0, 1), (1, 0)]


def test_the_shares_of_the_length_in_a_mixture():
    lengths = np.repeat([100, 700], 500)
    sources = ig.audit(ig.mix([ig.shuffled(500)] * 2, [3, 1], num_samples=640), lengths=lengths, seed=0).sources
    assert sources.data_length_shares.tolist() == [0.125, 0.875]
    assert sources.sample_length_shares.tolist() == [0.3, 0.7]
    assert ig.audit(ig.sequential(9), [0] * 9).data_length_shares is None


@pytest.mark.parametrize("source", [lambda n: ig.token_windows([n], size=1), lambda n: ig.shuffled(n * 10**10)])
def test_token_windows_and_huge_plans_leave_out_the_counts_of_rows(source):
    plan = ig.mix([source(300), source(100)], [1, 3], num_samples=6400).batch(7)
    report = ig.audit(plan, seed=0, epochs=2, world_size=3)
    assert report.sources.data_shares.tolist() == [0.75, 0.25]
    assert report.sources.sample_shares == pytest.approx([0.25, 0.75], abs=0.001)
    assert (report.samples, report.reached, report.most_repeats, report.sources.repeats) == (12_804, None, None, None)
    assert "12,804 samples" in str(report) and "reached" not in report._repr_html_()
    pytest.importorskip("matplotlib").use("Agg")
    assert len(report.plot().axes) == 1
