"""Eight float64 values as one machine vector, so that eight λ cost about what one does.

LLVM unrolls a loop this short instead of vectorising it, so the vector type is spelt out here.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 8
Lanes = Any  # a vector value; it has no counterpart in Python
_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


def zeros(rows: int, dtype: type = np.float64) -> np.ndarray:
    """A (rows, WIDTH) array whose rows do not straddle cache lines."""
    buffer: np.ndarray = np.zeros((rows + 2) * WIDTH, dtype)
    skip = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[skip : skip + rows * WIDTH].reshape(rows, WIDTH)


def packs(count: int) -> list[slice]:
    """range(count) in runs that each fit one vector."""
    return [slice(first, min(first + WIDTH, count)) for first in range(0, count, WIDTH)]


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("shrinkpath.Lanes")


_LANES = _Lanes()
intrinsic: Callable[..., Any] = extending.intrinsic
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _stored(context: Any, signature: Any) -> Any:
    return ir.VectorType(context.get_data_type(signature.args[0].dtype), WIDTH)


def _row_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    row = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, _stored(context, signature).as_pointer()), [row])


@intrinsic
def load(typing_context: Any, array: Any, row: Any) -> Any:
    """One row of a C-ordered (rows, WIDTH) array of float64 or float32."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fpext(builder.load(_row_address(context, builder, signature, values), align=4), _VECTOR)

    return _LANES(array, row), generate


@intrinsic
def store(typing_context: Any, array: Any, row: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        stored = builder.fptrunc(values[2], _stored(context, signature))
        builder.store(stored, _row_address(context, builder, signature, values), align=4)

    return types.void(array, row, _LANES), generate


@intrinsic
def splat(typing_context: Any, number: Any) -> Any:
    """The same number in every lane."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), values[0], cgutils.int32_t(0))
        return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, WIDTH)(None))

    return _LANES(types.float64), generate


@intrinsic
def any_nonzero(typing_context: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("!=", values[0], _VECTOR(None)), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(_LANES), generate


def _define(function: Any, emit: Any) -> None:
    type_callable(function)(lambda context: lambda a, b: _LANES if a == b == _LANES else None)
    lower_builtin(function, _Lanes, _Lanes)(lambda context, builder, signature, pair: emit(builder, *pair))


def larger(a: Any, b: Any) -> Any:
    """The lane-wise maximum; exists only inside kernels."""


def smaller(a: Any, b: Any) -> Any:
    """The lane-wise minimum; exists only inside kernels."""


_FUSE = ("contract",)
_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSE))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSE))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSE))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(larger, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
_define(smaller, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
