"""`likely` and `unlikely`: truth tests that tell LLVM their usual answer.

With no hint it takes the inner loops of the rare paths for the hottest, and gives them the
registers.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic


def _hint(expected: bool) -> Callable[[Any], bool]:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        truth = context.is_true(builder, signature.args[0], arguments[0])
        kind = ir.FunctionType(truth.type, [truth.type, truth.type])
        expect = builder.module.declare_intrinsic("llvm.expect", [truth.type], kind)
        return builder.call(expect, [truth, truth.type(expected)])

    def define(typing_context: Any, value: Any) -> Any:
        return numba.boolean(value), emit

    return bool if numba.config.DISABLE_JIT else intrinsic(define)


likely, unlikely = _hint(True), _hint(False)
