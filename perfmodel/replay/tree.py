"""The paths that a function has taken, and following them for new inputs."""

from __future__ import annotations

from abc import ABCMeta
from collections.abc import Callable, Iterable
from types import FunctionType, NoneType
from typing import Any, Generic, TypeVar, cast

from perfmodel.replay.stand_ins import Exactly, Path

Written = TypeVar("Written")

_MOST_STEPS = 1 << 17  # of all paths together
_WIDEST_FORK = 32  # where each input goes its own way, recording would only cost time
_AFRESH = object()  # ends a path that could not be followed


class Replay(Generic[Written]):
    """A node of the tree is a step, with the node that follows each of its outcomes. A leaf is
    what the function wrote. `settled` are further types whose values are few, and never change."""

    def __init__(self, write: Callable[..., Written], settled: Iterable[type] = ()) -> None:
        basic = (bool, str, float, NoneType, type, ABCMeta, FunctionType, Exactly)
        self.write, self.settled = write, frozenset[type]((*basic, *settled))
        self.forget()

    def forget(self) -> None:
        self._start: dict[Any, Any] = {}
        self.steps = self.paths = 0

    def __call__(self, *inputs: Any) -> tuple[Written, list[Any]]:
        """What the function writes for these inputs, and the values for its gaps."""
        values: list[Any] = [inputs]
        following, settled = self._start, self.settled
        node = following.get(None)
        try:
            while type(node) is list:
                function, left, right, constant, following = node
                value = function(values[left], values[right] if right else constant)
                values.append(value)
                node = following.get(value if type(value) in settled else type(value))
        except Exception:  # the function itself will say what is wrong
            node = _AFRESH
        if node is None and len(following) >= _WIDEST_FORK and self.steps <= _MOST_STEPS:
            node, self.steps = _AFRESH, self.steps + len(values)  # in time the tree starts anew
        if node is None:
            node, values = self._record(inputs)
        return (self.write(*inputs), []) if node is _AFRESH else (cast(Written, node), values)

    def _record(self, inputs: tuple[Any, ...]) -> tuple[Any, list[Any]]:
        path = Path(inputs, self.settled)
        try:
            written: Any = self.write(*[path.results[0][place] for place in range(len(inputs))])
        except Exception:
            path.broken = True
        values, end = path.values, _AFRESH if path.broken else written
        self._graft(path, end)
        path.values, path.steps, path.results, path.numbers = [], [], [], {}  # keep no input
        return end, values

    def _graft(self, path: Path, end: Any) -> None:
        """Follow the tree as far as it agrees with a path, and add the rest there."""
        if self.steps > _MOST_STEPS:
            self.forget()
        outcomes = [v if type(v) in self.settled else type(v) for v in path.values[1:]]
        branches, outcome, shared = self._start, None, 0
        for step in path.steps:
            node = branches.get(outcome)
            if type(node) is not list or tuple(node[:4]) != step:
                break
            branches, outcome, shared = node[4], outcomes[shared], shared + 1
        for place in reversed(range(shared, len(outcomes))):
            end = [*path.steps[place], {outcomes[place]: end}]
        branches[outcome] = end
        self.steps, self.paths = self.steps + len(outcomes) - shared, self.paths + 1
