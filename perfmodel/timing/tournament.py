"""The least of many keys, kept in a binary tree whose leaves are the keys and whose root is 1."""

import numpy as np

from perfmodel.compiled import inlined, uint64
from perfmodel.timing.hints import unlikely
from perfmodel.timing.records import NEVER

_LEAST_HEIGHT = 5  # so many levels are climbed with no test for the root


def empty_tournament(leaves: int) -> np.ndarray:
    """It must be cleared before its first use."""
    return np.empty(2 << max((leaves - 1).bit_length(), _LEAST_HEIGHT), np.int64)


@inlined
def clear(tree: np.ndarray) -> None:
    for node in range(len(tree)):
        tree[node] = NEVER


@inlined
def _climb(tree: np.ndarray, node: int, key: int) -> tuple[int, int]:
    parent = node >> uint64(1)
    tree[parent] = key = min(key, tree[node ^ uint64(1)])
    return parent, key


@inlined
def enter(tree: np.ndarray, leaf: int, key: int) -> None:
    node = uint64(len(tree) // 2 + leaf)
    if tree[node] == key:
        return
    tree[node] = key
    for _ in range(_LEAST_HEIGHT):
        node, key = _climb(tree, node, key)
    while unlikely(node > 1):
        node, key = _climb(tree, node, key)
