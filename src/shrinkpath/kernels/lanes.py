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

from shrinkpath.kernels.compile import InMatrix, Matrix, helper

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
def root(typing_context: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        prototype = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, prototype, f"llvm.sqrt.v{WIDTH}f64"), values)

    return _LANES(_LANES), generate


@intrinsic
def any_nonzero(typing_context: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("!=", values[0], _VECTOR(None)), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(_LANES), generate


@intrinsic
def turn(typing_context: Any, source: Any, source_stride: Any, target: Any, target_stride: Any) -> Any:
    """Transpose one WIDTH × WIDTH tile of float64. Each side is its first row and the distance to the next."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def addresses(side: int) -> list[Any]:
            data = context.make_array(signature.args[side])(context, builder, values[side]).data
            offsets = (builder.mul(values[side + 1], values[side + 1].type(k)) for k in range(WIDTH))
            return [builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer()) for offset in offsets]

        rows, half = [builder.load(address, align=8) for address in addresses(0)], WIDTH // 2
        zips = [[start + k // 2 + WIDTH * (k % 2) for k in range(WIDTH)] for start in (0, half)]
        masks = [ir.VectorType(cgutils.int32_t, WIDTH)(indices) for indices in zips]
        for _ in range(3):  # three perfect shuffles of eight rows are a transposition
            rows = [builder.shuffle_vector(rows[k], rows[k + half], mask) for k in range(half) for mask in masks]
        for row, address in zip(rows, addresses(2), strict=True):
            builder.store(row, address, align=8)

    return types.void(source, types.intp, target, types.intp), generate


@helper
def pack(vectors: InMatrix, out: Matrix) -> None:
    """Lay the first WIDTH vectors, or fewer, side by side in lanes."""
    length = vectors.shape[1]
    whole = length - length % WIDTH if len(vectors) >= WIDTH else 0
    for i in range(0, whole, WIDTH):
        turn(vectors[0, i:], length, out[i], WIDTH)
    for lane in range(min(WIDTH, len(vectors))):
        for i in range(whole, length):
            out[i, lane] = vectors[lane, i]


@helper
def unpack(rows: Matrix, out: Matrix, place: int) -> None:
    """The reverse: write the lanes to out[:WIDTH, place:]."""
    whole = len(rows) - len(rows) % WIDTH if len(out) >= WIDTH else 0
    for i in range(0, whole, WIDTH):
        turn(rows[i], WIDTH, out[0, place + i :], out.shape[1])
    for lane in range(min(WIDTH, len(out))):
        for i in range(whole, len(rows)):
            out[lane, place + i] = rows[i, lane]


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
