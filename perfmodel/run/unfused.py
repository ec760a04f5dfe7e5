"""The two halves of a fused operator, each timed as a kernel of its own."""

from __future__ import annotations

from contextlib import suppress

from perfmodel.arithmetic import ceil_div
from perfmodel.errors import InputError
from perfmodel.kernels.build import build_program
from perfmodel.kernels.catalogue import family_type
from perfmodel.kernels.collectives.before import moved_names
from perfmodel.machine.spec import Hardware
from perfmodel.problem.matmul import Matmul
from perfmodel.problem.tiling import Tiling
from perfmodel.program.kernel import Kernel
from perfmodel.program.program import Program
from perfmodel.targets.default import tile
from perfmodel.timing.clock import time_program
from perfmodel.timing.records import TICKS

_CUT = dict.fromkeys(("comm_blocks",))
_OF_A_BLOCK = dict.fromkeys(("tail_m", "tail_n", "tail_split", "even_n"))


def times_apart(
    problem: Matmul, given: Tiling | None, hw: Hardware, l2_state: str, launch: str
) -> tuple[float, float]:
    """The collective's microseconds, and the matmul's."""
    programs = collective_alone(problem, hw), matmul_alone(problem, given, hw)
    collective, matmul = (ceil_div(time_program(p, l2_state, launch).end, TICKS) for p in programs)
    return collective / hw.cores.clock, matmul / hw.cores.clock


def matmul_alone(problem: Matmul, given: Tiling | None, hw: Hardware) -> Program:
    """With the fields that were given, less any that suit only a block."""
    alone = problem.alone()
    for dropped in (_CUT, _CUT | _OF_A_BLOCK) if given else ():
        with suppress(InputError):
            return build_program(tile(alone, given and given.replace(**dropped), hw).plan)
    return build_program(tile(alone, None, hw).plan)


def collective_alone(problem: Matmul, hw: Hardware) -> Program:
    """One round for each tensor that is moved, whole."""
    kernel, family, ranks = Kernel(hw, track_lines=False), family_type(problem), problem.ranks
    links, inputs = kernel.link(ranks), family.inputs(problem)
    moved = {name: inputs[name] for name in moved_names(problem) if name in inputs}
    for name, tensor in (moved or family.outputs(problem)).items():
        _, rows, columns = tensor.shape
        if problem.collective.startswith("all_to_all"):
            columns = ceil_div(columns, ranks)
        elif problem.collective != "all_reduce":
            rows //= ranks
        sent = 1 if problem.collective in ("all_gather", "all_reduce") else ranks
        received = 1 if problem.collective in ("reduce_scatter", "all_reduce") else ranks
        source = kernel.tensor(name, (sent * rows, columns), tensor.dtype)
        to = kernel.tensor(f"new_{name}", (received * rows, columns), tensor.dtype, role="output")
        queue = getattr(links, problem.collective.removesuffix("_in").removesuffix("_out"))
        last = queue(to[:rows, :], source[:rows, :])
    kernel.cube().wait_round("mte2", last)
    return kernel.program()
