"""The least of many keys, kept in a binary tree whose leaves are the keys and whose root is 1."""

import numpy as np

from perfmodel.compiled import inlined, uint64
from perfmodel.timing.records import NEVER


def empty_tournament(leaves: int) -> np.ndarray:
    """It must be cleared before its first use."""
    return np.empty(2 << (leaves - 1).bit_length(), np.int64)


@inlined
def clear(tree: np.ndarray) -> None:
    for node in range(len(tree)):
        tree[node] = NEVER


@inlined
def enter(tree: np.ndarray, leaf: int, key: int) -> None:
    node = uint64(len(tree) // 2 + leaf)
    tree[node] = key
    while node > 1:
        key = min(key, tree[node ^ uint64(1)])
        node >>= uint64(1)
        tree[node] = key
