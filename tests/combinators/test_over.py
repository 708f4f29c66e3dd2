import numpy as np

import idxgen as ig


def test_over_keeps_held_out_rows_out():
    labels, train = np.arange(40) % 3, np.arange(0, 40, 2)
    plan = ig.balanced(labels[train]).over(train)
    assert plan.dataset_size is None and set(plan.indices(seed=0, epoch=0)) <= set(train)
    assert np.array_equal(ig.shuffled(train).indices(seed=1, epoch=1), train[ig.shuffled(20).indices(seed=1, epoch=1)])
