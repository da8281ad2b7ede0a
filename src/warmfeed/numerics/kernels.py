"""Numba for the hot loops: compiled once and kept on disk, and free of the interpreter lock."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys
from numba.extending import intrinsic

Function = TypeVar("Function", bound=Callable[..., Any])


class _Cache(FunctionCache):
    """Numba's own first loads its whole compiler, a fifth of a short command. Machine code needs only the runtime."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(sig, target_context)


def compiled(**options: Any) -> Callable[[Function], Function]:
    def decorate(function: Function) -> Function:
        dispatcher: Any = numba.njit(nogil=True, **options)(function)
        dispatcher._cache = _Cache(function)
        return dispatcher

    return decorate


kernel = compiled(error_model="numpy")
summing = compiled(fastmath=True)  # in any order, and so by vector instructions


def _prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading an entry, or a row, that will be read soon. One request finds little in the processor's cache."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        held = context.make_array(array)(context, builder, arguments[0])
        offset = builder.mul(
            context.cast(builder, arguments[1], index, numba.intp), builder.extract_value(held.strides, 0)
        )
        address = cgutils.pointer_add(builder, held.data, offset, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, *map(cgutils.int32_t, (0, 3, 1))])  # to read, to keep, data

    return numba.void(array, index), generate


prefetch: Any = intrinsic(_prefetch)
