"""The calls of all bodies, sorted by core."""

from typing import NamedTuple

import numpy as np

from perfmodel.compiled import compiled, inlined, uint64

# A body: its rows of code, a bit for each argument that is keyed, and what its calls take.
FIRST_ROW, STOP_ROW, KEYED, CALLS, ARGUMENTS, LANES = range(6)
BODY_WIDTH = 6


class Calls(NamedTuple):
    """Core by core. Expanding turns `bodies` into routines, and `arguments` into origins."""

    starts: np.ndarray  # core c has the calls from starts[c] up to starts[c + 1]
    bodies: np.ndarray
    arguments: np.ndarray


def empty_calls(count: int, arguments: int, cores: int) -> Calls:
    return Calls(
        np.zeros(cores + 1, np.int64),
        np.empty(count, np.int32),
        np.zeros((count, 1 + arguments), np.int32),
    )


def in_stages(calls: Calls, columns: np.ndarray) -> Calls:
    """Each core's calls by stage. `columns` has each body's argument for that, or 0."""
    own, count = columns[calls.bodies], len(calls.bodies)
    cores = np.arange(len(calls.starts) - 1).repeat(calls.starts[1:] - calls.starts[:-1])
    keys = cores << 32 | calls.arguments[np.arange(count), own]
    order = np.where(own, keys, np.maximum.accumulate(keys)).argsort(kind="stable")
    return Calls(calls.starts, calls.bodies[order], calls.arguments.take(order, axis=0))


@inlined
def _on_chip(listed: int, lanes: int, cube_cores: int) -> int:
    """A core's number in a program. `lanes` is 0 for a body of the cube cores."""
    return (1 + listed % lanes) * cube_cores + listed // lanes if lanes else listed


@compiled
def sort_calls(bodies: np.ndarray, columns: np.ndarray, cube_cores: int, calls: Calls) -> int:
    """`columns` has each body's cores and then its arguments, end to end. A core keeps its calls
    in that order. Returns a body that lists a core which is not launched, or -1."""
    ends, at = calls.starts, 0
    for body in range(len(bodies)):
        count, lanes = bodies[body, CALLS], bodies[body, LANES]
        for listed in columns[at : at + count]:
            if not 0 <= listed < cube_cores * max(lanes, 1):
                return body
            ends[_on_chip(listed, lanes, cube_cores)] += 1
        at += count * (1 + bodies[body, ARGUMENTS])
    for core in range(1, len(ends)):
        ends[core] += ends[core - 1]
    for body in range(len(bodies) - 1, -1, -1):  # from the last, so that ends become starts
        count, lanes, width = bodies[body, CALLS], bodies[body, LANES], bodies[body, ARGUMENTS]
        at -= count * (1 + width)
        for own in range(count - 1, -1, -1):
            core = _on_chip(columns[at + own], lanes, cube_cores)
            ends[core] = call = ends[core] - 1
            calls.bodies[call] = body
            arguments = calls.arguments[uint64(call)]
            for column in range(1, 1 + width):
                arguments[uint64(column)] = columns[uint64(at + column * count + own)]
    return -1
