import numpy as np

import idxgen as ig


def test_class_weights():
    assert np.allclose(ig.class_weights([5, 7, 5, 5], power=0.5), [3**-0.5, 1, 3**-0.5, 3**-0.5], rtol=1e-15)
