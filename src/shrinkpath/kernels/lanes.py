"""Values for several λ as one machine vector, so that they cost about what one does.

A vector has WIDTH float64 lanes, SINGLES of either precision, or one lane. Arithmetic spreads a plain number over
the lanes. LLVM unrolls a loop this short instead of vectorising it, so the vector type is spelt out here.
"""

import ctypes
import operator
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from shrinkpath.kernels.compile import InMatrix, Matrix, helper, intrinsic


def _target_features() -> list[str]:
    """The instruction sets that Numba compiles for. They are part of its cache's key."""
    features = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
    if features is None:
        try:
            features = binding.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM cannot list them on every system
            features = ""
    return features.split(",")


HAS_AVX512 = "+avx512f" in _target_features()
SINGLES = 16 if HAS_AVX512 else 8  # float32 values in one register
CACHE_LINE = 64  # bytes
WIDTH = 8  # float64 values in a cache line
WIDE = 16  # float32 values in a cache line
Lanes = Any  # a vector value; it has no counterpart in Python


def zeros(rows: int, dtype: type = np.float64, width: int = WIDTH) -> np.ndarray:
    """A (rows, width) array whose rows do not straddle cache lines."""
    buffer: np.ndarray = np.zeros((rows + 2) * width, dtype)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(buffer.data)) % CACHE_LINE // buffer.itemsize
    return buffer[skip : skip + rows * width].reshape(rows, width)


def packs(count: int, width: int = WIDTH) -> list[slice]:
    """range(count) in runs that each fit one vector."""
    return [slice(first, min(first + width, count)) for first in range(0, count, width)]


def vector_type(element: types.Float, width: int) -> ir.VectorType:
    return ir.VectorType(ir.DoubleType() if element == types.float64 else ir.FloatType(), width)


class LanesType(types.Type):
    """Numba's type for a machine vector."""

    def __init__(self, element: types.Float, width: int) -> None:
        super().__init__(f"shrinkpath.Lanes[{element}x{width}]")
        self.element = element
        self.width = width


_LANES = LanesType(types.float64, WIDTH)
_VECTOR = vector_type(types.float64, WIDTH)


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    """Lanes are one LLVM vector."""

    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, vector_type(kind.element, kind.width))


def _convert(builder: Any, value: Any, kind: LanesType) -> Any:
    """A vector in this precision, or a number in every lane."""
    target = vector_type(kind.element, kind.width)
    resize = builder.fpext if kind.element == types.float64 else builder.fptrunc
    if isinstance(value.type, ir.VectorType):
        return resize(value, target)
    first = builder.insert_element(target(ir.Undefined), resize(value, target.element), cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(cgutils.int32_t, kind.width)(None))


def _row_address(context: Any, builder: Any, signature: Any, values: Any, width: int) -> Any:
    data = values[0]
    if isinstance(signature.args[0], types.Array):  # otherwise it is already a pointer, to a tile
        data = context.make_array(signature.args[0])(context, builder, data).data
    row = context.cast(builder, values[1], signature.args[1], types.intp)
    return builder.gep(builder.bitcast(data, vector_type(signature.args[0].dtype, width).as_pointer()), [row])


def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.return_type
    return _convert(builder, builder.load(_row_address(context, builder, signature, values, kind.width), align=4), kind)


@intrinsic
def load(typing_context: Any, array: Any, row: Any) -> Any:
    """One row of a C-ordered (rows, WIDTH) array, as float64."""
    return _LANES(array, row), _load


@intrinsic
def load_register(typing_context: Any, array: Any, row: Any) -> Any:
    """One row of a C-ordered (rows, SINGLES) array, in the array's own precision."""
    return LanesType(array.dtype, SINGLES)(array, row), _load


@intrinsic
def load_like(typing_context: Any, array: Any, row: Any, lanes: Any) -> Any:
    """One row, for code that serves every width. With one lane, the array may be a plain vector."""
    return lanes(array, row, lanes), _load


@intrinsic
def store(typing_context: Any, array: Any, row: Any, lanes: Any) -> Any:
    """Write one row, in the array's own precision."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        stored = _convert(builder, values[2], LanesType(array.dtype, lanes.width))
        builder.store(stored, _row_address(context, builder, signature, values, lanes.width), align=4)

    return types.void(array, row, lanes), generate


def _cast(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _convert(builder, values[0], signature.return_type)


@intrinsic
def splat(typing_context: Any, number: Any) -> Any:
    """The same number in WIDTH lanes."""
    return _LANES(types.float64), _cast


@intrinsic
def splat_register(typing_context: Any, number: Any) -> Any:
    """The same number in SINGLES float64 lanes."""
    return LanesType(types.float64, SINGLES)(types.float64), _cast


@intrinsic
def one_lane(typing_context: Any, number: Any) -> Any:
    """A number as a vector of one lane, so that code written for lanes serves a single λ."""
    return LanesType(types.float64, 1)(types.float64), _cast


@intrinsic
def single(typing_context: Any, lanes: Any) -> Any:
    """The lanes in float32. Mixed with float64 lanes, they become float64 again."""
    return LanesType(types.float32, lanes.width)(lanes), _cast


@intrinsic
def root(typing_context: Any, lanes: Any) -> Any:
    """The square root of float64 lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        prototype = ir.FunctionType(values[0].type, [values[0].type])
        name = f"llvm.sqrt.v{lanes.width}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), values)

    return lanes(lanes), generate


@intrinsic
def any_nonzero(typing_context: Any, lanes: Any) -> Any:
    """Whether some lane is not zero. NaN counts."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("!=", values[0], values[0].type(None)), ir.IntType(lanes.width))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(lanes), generate


@intrinsic
def turn(typing_context: Any, source: Any, source_stride: Any, target: Any, target_stride: Any) -> Any:
    """Transpose one WIDTH × WIDTH tile of float64. Each side is its first row and the distance to the next."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def addresses(side: int) -> list[Any]:
            data = context.make_array(signature.args[side])(context, builder, values[side]).data
            offsets = (builder.mul(values[side + 1], values[side + 1].type(k)) for k in range(WIDTH))
            return [builder.bitcast(builder.gep(data, [offset]), _VECTOR.as_pointer()) for offset in offsets]

        rows = [builder.load(address, align=8) for address in addresses(0)]
        half = WIDTH // 2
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
    """Give lanes an operation on two values. Its result has the higher precision of the two."""

    def result(a: Any, b: Any) -> Any:
        vectors = [kind for kind in (a, b) if isinstance(kind, LanesType)]
        return max(vectors, key=lambda kind: kind.element.bitwidth, default=None)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_convert(builder, value, signature.return_type) for value in values))

    type_callable(function)(lambda context: lambda a, b: result(a, b))
    for pair in (LanesType, LanesType), (LanesType, types.Float), (types.Float, LanesType):
        lower_builtin(function, *pair)(lower)


def _maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def larger(a: Any, b: Any) -> Any:
    """The lane-wise maximum; exists only inside kernels."""


def smaller(a: Any, b: Any) -> Any:
    """The lane-wise minimum; exists only inside kernels."""


@intrinsic
def clip(typing_context: Any, lanes: Any, lower: Any, upper: Any) -> Any:
    """The lanes held between two limits, which may be lanes or numbers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, low, high = (_convert(builder, value, lanes) for value in values)
        return _maximum(builder, _minimum(builder, value, high), low)

    return lanes(lanes, lower, upper), generate


_FUSE = ("contract",)
_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FUSE))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FUSE))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FUSE))
_define(operator.truediv, lambda builder, a, b: builder.fdiv(a, b))
_define(larger, _maximum)
_define(smaller, _minimum)
