"""numba's compiler, made quicker for the first run."""

import gc
from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


class EntryCompiler(Compiler):
    """Compiling makes millions of objects that last, which Python's collector would search again
    and again. It runs less often meanwhile."""

    def compile_extra(self, function: Any) -> Any:
        thresholds = gc.get_threshold()
        gc.set_threshold(thresholds[0] and _OBJECTS_BETWEEN_COLLECTIONS)  # 0 is "never"
        try:
            return super().compile_extra(function)
        finally:
            gc.set_threshold(*thresholds)


class _PartLibrary(JITCodeLibrary):
    """Keeps its code for callers to link, and loads none of it."""

    @property
    def codegen(self) -> Any:
        # numba would write the address of the function's Python globals into the loaded code.
        return SimpleNamespace(set_env=lambda name, environment: None)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        self._ensure_finalized()
        return 0


class PartCompiler(Compiler):
    """For a function that is only ever inlined. numba would optimise it and make machine code of
    it, and again inside each caller, though only the entry point's copy is ever run."""

    def define_pipelines(self) -> Any:
        state = self.state
        state.library = _PartLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        return super().define_pipelines()
