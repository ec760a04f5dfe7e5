"""numba's compiler, made quicker for the first run."""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from perfmodel.host import collecting_rarely


class EntryCompiler(Compiler):
    """Compiling makes millions of objects that last."""

    def compile_extra(self, function: Any) -> Any:
        with collecting_rarely():
            return super().compile_extra(function)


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
