"""The paths that a function has taken, and following them for new inputs."""

from __future__ import annotations

from abc import ABCMeta
from collections.abc import Callable, Iterable
from types import FunctionType, NoneType
from typing import Any, Generic, TypeVar

from perfmodel.replay.shortcuts import Shortcut, shortcut
from perfmodel.replay.stand_ins import Exactly, Path, Step

Written = TypeVar("Written")

_MOST_STEPS = 1 << 17  # of all paths together
_WIDEST_FORK = 32  # where each input goes its own way, recording would only cost time
_AFRESH = object()  # ends a path that could not be followed
_WALKS_TO_A_SHORTCUT = 50  # writing one takes as long as so many


class _Node:
    """A step, with the node that `follows` each of its outcomes."""

    __slots__ = ("follows", "passed", "shortcut", "step", "walks")
    passed: list[_Node]  # by the shortcut that starts here

    def __init__(self, step: Step, follows: dict[Any, Any]) -> None:
        self.step, self.follows, self.walks = step, follows, 0
        self.shortcut: Shortcut | None = None


class Replay(Generic[Written]):
    """A tree of steps, whose leaves are what the function wrote. `settled` are further types whose
    values are few, and never change."""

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
        following = self._start
        node = following.get(None)
        try:
            while type(node) is _Node:
                if node.shortcut:
                    following = node.passed[node.shortcut(values)].follows
                else:
                    following = self._walk(node, values)
                node = following.get(self._outcome(values[-1]))
        except Exception:  # the function itself will say what is wrong
            node = _AFRESH
        if node is None and len(following) >= _WIDEST_FORK and self.steps <= _MOST_STEPS:
            node, self.steps = _AFRESH, self.steps + len(values)  # in time the tree starts anew
        if node is None:
            node, values = self._record(inputs)
        written: Any = node
        return (self.write(*inputs), []) if node is _AFRESH else (written, values)

    def _outcome(self, value: Any) -> Any:
        return value if type(value) in self.settled else type(value)

    def _walk(self, start: _Node, values: list[Any]) -> dict[Any, Any]:
        """Take steps for as long as the tree has them. Returns what may follow the last."""
        node: Any = start
        passed, settled = [], self.settled
        while type(node) is _Node:
            function, left, right, constant = node.step
            value = function(values[left], values[right] if right else constant)
            values.append(value)
            passed.append(node)
            node = node.follows.get(value if type(value) in settled else type(value))
        start.walks += 1
        if start.walks >= _WALKS_TO_A_SHORTCUT and node is not None:
            taken = shortcut([node.step for node in passed], values, self._outcome)
            start.passed, start.shortcut = passed, taken
        return passed[-1].follows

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
        outcomes = list(map(self._outcome, path.values[1:]))
        branches, outcome, shared = self._start, None, 0
        for step in path.steps:
            node = branches.get(outcome)
            if type(node) is not _Node or node.step != step:
                break
            branches, outcome, shared = node.follows, outcomes[shared], shared + 1
        for place in reversed(range(shared, len(outcomes))):
            end = _Node(path.steps[place], {outcomes[place]: end})
        branches[outcome] = end
        self.steps, self.paths = self.steps + len(outcomes) - shared, self.paths + 1
