"""From a plan to its program: deal the tasks, then write one body for each kind of core."""

from __future__ import annotations

from perfmodel.errors import InputError
from perfmodel.kernels.parts.context import Context
from perfmodel.kernels.parts.feeds import Feeds
from perfmodel.kernels.parts.main_loop import as_dealt, multiply_tile
from perfmodel.kernels.parts.tasks import Task, Tasks
from perfmodel.kernels.plan import Plan
from perfmodel.machine.spec import Hardware
from perfmodel.problem.dtypes import DType
from perfmodel.problem.epilogues import Epilogue
from perfmodel.program import isa
from perfmodel.program.draft import Draft
from perfmodel.program.kernel import Kernel
from perfmodel.program.program import Program, link
from perfmodel.program.storage import Allocation, Place, describe_overflow
from perfmodel.replay import Replay, replayed, settled


def build_program(plan: Plan) -> Program:
    if (level := plan.overflowing) is not None:
        raise InputError(describe_overflow(level, plan.used[level], plan.hw))
    return link(*DRAFTS(plan, deal(plan)))


def deal(plan: Plan) -> Tasks:
    tasks = plan.units.deal(plan)
    for sink in plan.sinks:
        sink.mark(tasks, plan)
    return tasks


def write(plan: Plan, tasks: Tasks) -> Draft:
    family = plan.units
    kernel = Kernel(plan.hw, plan.tiling.cores_used, track_lines=False)
    kernel.set_up = ("groups",) * bool(plan.problem.groups) + settled(family.set_up)
    _declare_tensors(kernel, plan)
    _place_buffers(kernel, plan)
    context = Context(kernel, plan, plan.pass_rows)
    task = Task(kernel.cube(tasks.core), tasks)
    feeds = Feeds(context, task, plan.feeds)
    accumulator = family.accumulator_part(context, task, plan.sinks)
    with as_dealt(context, task):
        multiply_tile(task, plan, feeds, accumulator)

    parts = (*feeds.each, *accumulator.sinks)
    if on_vector := [part for part in parts if part.on_vector]:
        shares = family.share_out(tasks, plan, any(feed.on_vector for feed in feeds.each))
        share = Task(kernel.vector(shares.core), shares)
        for part in on_vector:
            part.vector_tile(share)
    for part in parts:
        part.after_tiles()
    context.close(parts)
    return Draft(kernel)


# A kernel is written once for each structure. Its extents and its tasks are gaps in its draft.
DRAFTS = Replay(write, settled=(Hardware, DType, Epilogue))


def _place_buffers(kernel: Kernel, plan: Plan) -> None:
    numbers, places = plan.buffer_sizes, _places(plan)
    for number, (name, level, dtype, layout) in enumerate(settled(plan.buffer_kinds)):
        planes, rows, columns, size = (numbers[4 * number + place] for place in range(4))
        address, slots, gap = kernel.used[level], 1, 0
        if level == isa.L1:
            address, slots, gap = (places[3 * number + place] for place in range(3))
        allocation = Allocation(level, (planes, rows, columns), dtype, layout)
        kernel.place(name, allocation, Place(address, size, slots, gap))
        kernel.used[level] += size


@replayed
def _places(plan: Plan) -> list[int]:
    """The address, slots and gap of each buffer in turn, if it is in L1.

    When `banked`, the earlier half of the slots lie at the bottom of L1, the later half at its top,
    and a buffer with one slot between them."""
    t, hw, numbers = plan.tiling, plan.hw, plan.buffer_sizes
    banked, places = t.l1_layout == "banked", [0] * (3 * len(plan.buffers))
    in_l1 = [at for at, buffer in enumerate(plan.buffers.values()) if buffer.level == isa.L1]
    low, high = 0, hw.buffers.l1 - hw.buffers.l1 % hw.cube.fractal_row
    for at in sorted(in_l1, key=lambda at: banked and numbers[4 * at] == 1):
        planes, size = numbers[4 * at], numbers[4 * at + 3]
        slots = planes if planes % t.l1_buffers else t.l1_buffers  # which may each hold batches
        late = size // slots * (slots // 2) * banked
        places[3 * at : 3 * at + 3] = low, slots, high - low - size if late else 0
        low, high = low + size - late, high - late
    return places


def _declare_tensors(kernel: Kernel, plan: Plan) -> None:
    family, problem, bypass = plan.units, plan.problem, plan.tiling.l2_bypass
    bypassed = ("a", "b") if bypass == "both" else (bypass,)
    inputs = family.inputs(problem)
    for name, tensor in (inputs | family.outputs(problem)).items():
        shape, role = tensor.in_memory or tensor.shape, "input" if name in inputs else "output"
        kernel.tensor(
            name, shape, tensor.dtype, tensor.layout, role, name in bypassed, tensor.strides
        )
