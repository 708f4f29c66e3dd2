"""Calls between kernels by address.

numba copies a callee into each of its callers and optimises it again there. That would double the time to compile.
"""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from llvmlite.binding import add_symbol
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, type_callable

from .words import Floats, Ints, Matrix

_TYPES: dict[Any, Any] = {
    None: types.void,
    int: types.int64,
    float: types.float64,
    Ints: types.int64[::1],
    Floats: types.float64[::1],
    Matrix: types.int64[:, ::1],
}
_PREFIX = "idxgen_linked_"
_DEFINERS: dict[bytes, Callable[[], None]] = {}


def define_symbols(machine_code: bytes) -> None:
    """Load the kernels that some stored code calls, which must happen before that is loaded."""
    for symbol, define in _DEFINERS.items():
        if symbol in machine_code:
            define()


def by_address(dispatcher: Any) -> Any:
    """A function for Python and kernels alike. The kernel's annotations are its signature."""
    declared = inspect.signature(dispatcher.py_func)
    result = _TYPES[declared.return_annotation]
    signature = result(*(_TYPES[each.annotation] for each in declared.parameters.values()))
    symbol = f"{_PREFIX}{dispatcher.__name__}_end"  # So that none is the beginning of another.

    def define() -> None:
        dispatcher.compile(signature.args)
        compiled = dispatcher.overloads[signature.args]
        add_symbol(symbol, compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))

    @wraps(dispatcher.py_func)
    def call(*arguments: Any) -> Any:
        return dispatcher(*arguments)

    @type_callable(call)  # type: ignore[untyped-decorator]
    def _typed(context: Any) -> Any:
        def typer(*arguments: Any) -> Any:
            define()
            return signature

        typer.pysig = declared  # type: ignore[attr-defined]
        return typer

    @lower_builtin(call, *signature.args)  # type: ignore[untyped-decorator]
    def _lowered(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        convention = context.call_conv
        kind = convention.get_function_type(result, signature.args)
        callee = cgutils.get_or_insert_function(builder.module, kind, symbol)
        status, value = convention.call_function(builder, callee, result, signature.args, arguments)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return value

    _DEFINERS[symbol.encode()] = define
    return call
