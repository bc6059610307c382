"""Asks the processor for memory that a kernel will soon need. Waiting for it is most of the cost of a packet."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

CACHE_LINE = 64
_READ, _ALL_LEVELS, _DATA = (cgutils.int32_t(value) for value in (0, 3, 1))


def _prefetch(_: Any, array: Any, offset: Any) -> Any:
    """At a byte offset in an array. It reads nothing and cannot fault, so the offset may lie outside."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        start = builder.bitcast(context.make_array(array)(context, builder, values[0]).data, cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [builder.gep(start, [values[1]]), _READ, _ALL_LEVELS, _DATA])

    return types.void(array, types.intp), generate


prefetch = intrinsic(_prefetch)
