"""numba's compiler, without the work that makes a first start slow and no kernel faster.

It overrides one private method. A numba without that method compiles the same kernels more slowly.
"""

import gc
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _Library(JITCodeLibrary):  # type: ignore[misc]
    """numba would optimise a kernel alone, then with its callees, and again inside its wrapper. Once is enough."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if not function.is_declaration and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
        super().add_ir_module(module)

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = str(self.codegen.target_data)


class QuickCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _Library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        was_collecting = gc.isenabled()
        gc.disable()  # Each collection would visit all that the program has imported.
        try:
            return super().compile_extra(function)
        finally:
            if was_collecting:
                gc.enable()
