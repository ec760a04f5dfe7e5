"""Hints to LLVM and the processor, which change no result.

`likely` and `unlikely` are truth tests that state their usual answer. With no hint, LLVM takes the
inner loops of the rare paths for the hottest, and gives them the registers. `prefetch` starts to
bring a record into the processor's cache.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic


def _test(expected: bool) -> Callable[[Any], bool]:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        truth = context.is_true(builder, signature.args[0], arguments[0])
        return _call(builder, "llvm.expect.i1", truth.type, truth, truth.type(expected))

    return _intrinsic(numba.boolean, emit)


def _emit_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    address = builder.bitcast(arguments[0], ir.IntType(8).as_pointer())
    to_read, nearest_cache, of_data = map(ir.IntType(32), (0, 3, 1))
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, to_read, nearest_cache, of_data)
    return context.get_dummy_value()


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(get_or_insert_function(builder.module, kind, name), arguments)


def _intrinsic(result: Any, emit: Callable[..., Any]) -> Callable[[Any], bool]:
    def define(typing_context: Any, value: Any) -> Any:
        return result(value), emit

    return bool if numba.config.DISABLE_JIT else intrinsic(define)


likely, unlikely, prefetch = _test(True), _test(False), _intrinsic(numba.void, _emit_prefetch)
