"""Results that depend on bytes of a buffer that nothing wrote.

A ragged tile may be moved and multiplied whole, as long as its unwritten part is never stored. So
each element is marked once it holds something that comes from written bytes alone. Marks are never
taken back, so an instruction whose result was wholly marked need not be followed again.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from perfmodel.compiled import compiled, uint64
from perfmodel.hazards.words import Hazard, where
from perfmodel.machine.topology import MEMORIES
from perfmodel.program import isa
from perfmodel.program.addresses import NIBBLE, nibbles, overlap_groups
from perfmodel.program.flags import owning_core
from perfmodel.program.listing import describe_operand
from perfmodel.program.program import Program
from perfmodel.program.storage import Storage
from perfmodel.program.tally import COLUMNS, ROWS

# Where buffers overlap, marks are kept by address, with a further axis for an element's nibbles.
Box = tuple[slice, ...] | np.ndarray
Arrays = dict[tuple[int, int, int | None], np.ndarray]  # by member, level and storage
_SETTLED = np.iinfo(np.int64).max
_WRITTEN = np.ones((1, 1, 1), bool)  # what a tensor holds
_HASH = np.random.default_rng(0).integers(1 << 62, size=64) * 2 + 1


class Marks:
    """For each cluster, the elements of its buffers that hold a value."""

    def __init__(self, program: Program) -> None:
        self.program, self.groups = program, overlap_groups(program.storages)
        self.likes = _likes(program)
        # By cluster, member and like: the cluster's version when it was last followed.
        members = program.core_count // program.cube_cores
        self.seen = np.zeros((program.cube_cores, members, self.likes.max(initial=0) + 1), np.int64)
        self.seen[..., 0] = _SETTLED
        self.versions = [1] * program.cube_cores  # each counts the changes to a cluster's marks
        self.marks: dict[int, Arrays] = {}  # by cluster
        self.openings: dict[bytes, tuple[Arrays, np.ndarray, int]] = {}
        self.boxes: dict[tuple[int, int, bool], tuple[Storage, int, Box | None]] = {}

    def follow(self, cluster: int, steps: np.ndarray) -> Iterator[tuple[int, Storage, Hazard]]:
        """Each instruction at fault, with the buffer that it should not have read."""
        if cluster in self.marks:
            yield from self._follow(cluster, steps)
            return
        # Most clusters begin as another did, and so come to the same marks and the same faults.
        members = steps["core"] // self.program.cube_cores
        opening = (self.likes[steps["row"]] * len(self.seen[cluster]) + members).tobytes()
        if opening not in self.openings:
            self.marks[cluster] = {}
            yield from self._follow(cluster, steps)
            state = self.marks[cluster], self.seen[cluster].copy(), self.versions[cluster]
            self.openings[opening] = state
        arrays, self.seen[cluster], self.versions[cluster] = self.openings[opening]
        self.marks[cluster] = {key: marks.copy() for key, marks in arrays.items()}

    def _follow(self, cluster: int, steps: np.ndarray) -> Iterator[tuple[int, Storage, Hazard]]:
        at, seen, cubes = -1, self.seen[cluster], self.program.cube_cores
        while (
            at := _next_unseen(steps, at + 1, self.likes, seen, self.versions[cluster], cubes)
        ) >= 0:
            core, _, row, _, _ = steps[at].item()
            read, results = self._run(cluster, core, row)
            whole = all(result is _WRITTEN or result.all() for result in results)
            if not whole and self._is_at_fault(row, results):
                yield row, *self._describe(steps[at], read)
                results, whole = [_WRITTEN] * len(results), True  # one hazard for one cause
            for index, result in enumerate(results):
                self.versions[cluster] += self._mark(cluster, core, row, index, result)
            seen[core // cubes, self.likes[row]] = _SETTLED if whole else self.versions[cluster]

    def _run(
        self, cluster: int, core: int, row: int
    ) -> tuple[dict[int, np.ndarray], list[np.ndarray]]:
        """The marks of the operands that an instruction reads, and those of its results."""
        program = self.program
        op, _, value, detail, first, count, writes = program.instructions[
            row, : isa.SOURCE
        ].tolist()
        extents = program.operands[first : first + count, isa.PLANES :].tolist()
        accumulates = op == isa.MMAD and not value
        indices = [i for i in range(0 if accumulates else writes, count) if min(extents[i]) > 0]
        if op == isa.MMAD and count % 2 == 0 and not value:  # the bias only starts a sum
            indices = [index for index in indices if index != count - 1]
        read = {index: self._read(cluster, core, row, index) for index in indices}
        if all(marks is _WRITTEN or marks.all() for marks in read.values()):
            return read, [_WRITTEN] * writes
        if op == isa.MMAD:
            return read, [_multiply(read, has_scales=count >= 5)]
        if op == isa.COMPUTE:
            reduced = program.functions[detail].reduced_axes or 0
            return read, [_compute(read, reduced, extent) for extent in extents[:writes]]
        return read, _move(read, extents[:writes], detail)

    def _is_at_fault(self, row: int, results: list[np.ndarray]) -> bool:
        """Nothing of its result is sound, or something unsound goes to a user's tensor."""
        stored = self.program.storages[self._destination(row).base].role in ("input", "output")
        return stored or not any(result.any() for result in results)

    def _destination(self, row: int) -> Storage:
        first = self.program.instructions[row, isa.FIRST]
        return self.program.storages[self.program.operands[first, isa.STORAGE]]

    def _describe(self, step: np.void, read: dict[int, np.ndarray]) -> tuple[Storage, Hazard]:
        program, index = self.program, min(read, key=lambda index: read[index].mean())
        at = program.instructions[step["row"], isa.FIRST] + index
        box, marks = describe_operand(program, at), read[index]
        if marks.any():
            element = np.argwhere(~marks)[0][1:].tolist()
            cause = f"element {element} of {box} comes from bytes that nothing wrote"
        else:
            cause = f"nothing wrote {box}" + "; the first mmad of a sum needs `init`" * (index == 0)
        storage = program.storages[program.operands[at, isa.STORAGE]]
        return storage, Hazard("unwritten", f"{where(program, step)}: {cause}")

    def _find(
        self, cluster: int, core: int, row: int, index: int, pad: bool = False
    ) -> tuple[np.ndarray, Box] | None:
        """An operand's array of marks, and its index there. None if it is empty or in GM."""
        program = self.program
        if (known := (self.likes[row], index, pad)) not in self.boxes:
            self.boxes[known] = self._box(row, index, pad)
        storage, peer, box = self.boxes[known]
        if box is None:
            return None
        memory, by_address = MEMORIES[storage.level], isinstance(box, np.ndarray)
        owner = owning_core(memory.owner, cluster, core, peer, program.cube_cores)
        key = (owner // program.cube_cores, storage.level, None if by_address else storage.base)
        if key not in (arrays := self.marks[cluster]):
            shape = 8 * memory.capacity(program.hw) // NIBBLE if by_address else storage.shape
            arrays[key] = np.zeros(shape, bool)
        return arrays[key], box

    def _box(self, row: int, index: int, pad: bool) -> tuple[Storage, int, Box | None]:
        """An operand's storage, the vector core that it names, and its index among the marks."""
        program, instruction = self.program, self.program.instructions[row].tolist()
        operand = program.operands[instruction[isa.FIRST] + index].tolist()
        storage = program.storages[operand[isa.STORAGE]]
        peer = isa.vector_core_of(instruction[isa.DETAIL], index)
        corner, extent = operand[isa.PLANE : isa.PLANES], operand[isa.PLANES :]
        if storage.level == isa.GM or min(extent) <= 0:
            return storage, peer, None
        if pad:
            extent = storage.padded(corner, extent, program.hw)
        box = storage.slices(corner, extent)
        if self.groups[storage.index] < 0:
            return storage, peer, box
        return storage, peer, nibbles(storage, program.hw, [np.r_[axis] for axis in box])

    def _read(self, cluster: int, core: int, row: int, index: int) -> np.ndarray:
        if (found := self._find(cluster, core, row, index)) is None:
            return _WRITTEN
        marks = found[0][found[1]]
        return np.asarray(marks.all(axis=3)) if marks.ndim == 4 else marks

    def _mark(self, cluster: int, core: int, row: int, index: int, result: np.ndarray) -> bool:
        """Returns whether anything changed. A copy into L1 fills the rest of its fractal rows."""
        copies = self.program.instructions[row, isa.OP] == isa.COPY
        pads = copies and result is _WRITTEN and self._destination(row).level == isa.L1
        if (found := self._find(cluster, core, row, index, pads)) is None:
            return False
        marks, box = found
        before = marks[box]
        if before.all():
            return False
        if result is _WRITTEN:
            marks[box] = True
            return True
        after = before | (result[..., np.newaxis] if before.ndim == 4 else result)
        changed = np.count_nonzero(after) != np.count_nonzero(before)
        marks[box] = after
        return changed


def _multiply(read: dict[int, np.ndarray], has_scales: bool) -> np.ndarray:
    """By operand: c, a, b, perhaps their scales, and perhaps the bias."""
    result = _WRITTEN
    for index, marks in read.items():
        by_rows = index == 1 or (index == 3 and has_scales)
        result = result & (marks.all(axis=2 if by_rows else 1, keepdims=True) if index else marks)
    return result


def _compute(read: dict[int, np.ndarray], reduced: int, extent: list[int]) -> np.ndarray:
    result, reduces = _WRITTEN, (False, reduced & ROWS, reduced & COLUMNS)
    for marks in read.values():
        axes = tuple(a for a in range(3) if reduces[a] or marks.shape[a] != extent[a])
        result = result & marks.all(axis=axes, keepdims=True)
    return result


def _move(read: dict[int, np.ndarray], extents: list[list[int]], detail: int) -> list[np.ndarray]:
    result, *scales = read.values()
    for scale in scales:
        result = result & scale
    if len(extents) == 2:
        return list(isa.share_out(result, extents[0]))
    return [result.swapaxes(1, 2) if detail & isa.TRANSPOSE else result]


def _likes(program: Program) -> np.ndarray:
    """A number for each instruction, shared by those that do the same on chip; 0 if it does no
    work. They are told apart by a hash of 64 bits."""
    table, operands = program.instructions, program.operands.astype(np.int64)
    in_gm = program.storage_table[operands[:, isa.STORAGE], isa.LEVEL] == isa.GM
    operands[in_gm, isa.ORIGIN_PLANE : isa.PLANES] = 0
    boxes = operands @ _HASH[: isa.OPERAND_WIDTH]
    rows = np.flatnonzero(isa.is_work(table[:, isa.OP]))
    hashes = table[rows, : isa.FIRST] @ _HASH[-isa.FIRST :]
    for index in range(table[:, isa.COUNT].max(initial=0)):
        has = table[rows, isa.COUNT] > index
        hashes[has] = (hashes[has] ^ boxes[table[rows[has], isa.FIRST] + index]) * _HASH[-1]
        hashes[has] ^= hashes[has] >> 32
    likes = np.zeros(len(table), np.int64)
    likes[rows] = 1 + np.unique(hashes, return_inverse=True)[1]
    return likes


@compiled
def _next_unseen(
    steps: np.ndarray, first: int, likes: np.ndarray, seen: np.ndarray, version: int, cubes: int
) -> int:
    """The next step that could change a mark, or -1."""
    for at in range(first, len(steps)):
        step = steps[uint64(at)]
        member = (step.core >= cubes) + (step.core >= 2 * cubes)
        if seen[uint64(member), uint64(likes[uint64(step.row)])] < version:
            return at
    return -1
