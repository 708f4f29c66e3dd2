from collections import Counter

import numpy as np
import pytest
from catalogue import SMALL, joined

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
