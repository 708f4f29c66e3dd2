"""The least of some changing values, found without a branch that could be mispredicted.

A tree of n leaves lies in an array from `root` on. Its leaves are nodes n to 2n - 1, and node i holds the lesser of
nodes 2i and 2i + 1. A value has its leaf's number in its last bits, so node 1 also says where the least one is.
"""

from .jit import helper
from .words import Ints, smaller, u64

NEVER = 2**63 - 1  # The value of a leaf that takes no part.


@helper
def set_leaf(tree: Ints, root: int, node: int, value: int) -> None:
    tree[u64(root + node)] = value
    while node > 1:
        value = smaller(value, tree[u64(root + (node ^ 1))])
        node >>= 1
        tree[u64(root + node)] = value
