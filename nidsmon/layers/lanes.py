"""A vector type for Numba kernels: one float32 from each of `LANES` rows.

Kernels take (features, rows) arrays and do the same arithmetic in every lane, so no row's result can depend on its
neighbours. Numba's own vectoriser keeps no sums in registers across loops; this type does. A scalar may stand in for
any operand, and fills every lane.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model
from torch import Tensor
from torch.nn import functional

from nidsmon.compiled import Array

HAS_WIDE_REGISTERS = torch.backends.cpu.get_cpu_capability() == "AVX512"
LANES = 32 if HAS_WIDE_REGISTERS else 16  # Two registers. Only speed depends on the choice.

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_BYTES = ir.VectorType(ir.IntType(8), LANES)


def suits_kernels(*tensors: Tensor) -> bool:
    return all(tensor.is_cpu and tensor.dtype == torch.float32 for tensor in tensors)


def to_lanes(rows: Tensor) -> Tensor:
    """(rows, features) as (features, rows), filled up with rows of zeros to a whole number of vectors."""
    spare = -rows.shape[0] % LANES
    return (functional.pad(rows.T, (0, spare)) if spare else rows.T).contiguous()


def from_lanes(columns: Tensor, rows: int) -> Tensor:
    return columns.T if columns.shape[1] == rows else columns.T[:rows]


def as_array(tensor: Tensor) -> Array:
    return np.ascontiguousarray(tensor.detach().numpy())


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_lanes = _LanesType("lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _widened(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _lanes:
        return value
    first = builder.insert_element(_VECTOR(None), context.cast(builder, value, kind, types.float32), cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, LANES)(None))


def _lane_by_lane(emit: Callable[..., Any], *kinds: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_widened(context, builder, *each) for each in zip(values, kinds, strict=True)))

    return _lanes(*kinds), generate


def _multiply_add(builder: Any, total: Any, a: Any, b: Any) -> Any:
    signature = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.fmuladd.v{LANES}f32")
    return builder.call(function, [a, b, total])


def _choice(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b, yes, no: builder.select(builder.fcmp_ordered(comparison, a, b), yes, no)


filled = intrinsic(lambda _, value: _lane_by_lane(lambda builder, vector: vector, value))
plus = intrinsic(lambda _, a, b: _lane_by_lane(ir.IRBuilder.fadd, a, b))
times = intrinsic(lambda _, a, b: _lane_by_lane(ir.IRBuilder.fmul, a, b))
plus_product = intrinsic(lambda _, total, a, b: _lane_by_lane(_multiply_add, total, a, b))
if_greater = intrinsic(lambda _, a, b, yes, no: _lane_by_lane(_choice(">"), a, b, yes, no))
if_equal = intrinsic(lambda _, a, b, yes, no: _lane_by_lane(_choice("=="), a, b, yes, no))


def _address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """Of the vector at [feature, first row] in a C-ordered array of float32 or uint8."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    place = [context.cast(builder, values[axis], kinds[axis], types.intp) for axis in (1, 2)]
    pointer = cgutils.get_item_pointer(context, builder, kinds[0], array, place, boundscheck=context.enable_boundscheck)
    return builder.bitcast(pointer, (_BYTES if kinds[0].dtype == types.uint8 else _VECTOR).as_pointer())


def _load(_: Any, array: Any, feature: Any, first: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = builder.load(_address(context, builder, signature.args, values), align=1)
        return builder.uitofp(vector, _VECTOR) if array.dtype == types.uint8 else vector

    return _lanes(array, feature, first), generate


def _store(_: Any, array: Any, feature: Any, first: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        stored = builder.fptoui(values[3], _BYTES) if array.dtype == types.uint8 else values[3]
        builder.store(stored, _address(context, builder, signature.args, values), align=1)

    return types.void(array, feature, first, vector), generate


def _registers(_: Any, count: Any) -> Any:
    """Room for a constant number of vectors. Once the loops over it are unrolled, it lives in registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.alloca_once(builder, _VECTOR, count.literal_value)

    return types.CPointer(_lanes)(count), generate


load, store, registers = intrinsic(_load), intrinsic(_store), intrinsic(prefer_literal=True)(_registers)
