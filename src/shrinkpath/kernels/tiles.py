"""The tile of a matrix product: as many lane vectors as stay in the processor's registers through its inner loop."""

import functools
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from shrinkpath.kernels.compile import intrinsic
from shrinkpath.kernels.lanes import HAS_AVX512, SINGLES, WIDE, LanesType, vector_type

# The registers of AVX2 and of ARM hold eight vectors of 64 bytes, and a product's operands need two of them.
# AVX-512 has room for 32, but eight already keep its multipliers busy.
HEIGHT = 8 if HAS_AVX512 else 6
_MOST_ROWS = 12  # of a tile; those that are not used cost nothing


@intrinsic
def new_tile(typing_context: Any, lanes: Any) -> Any:
    """Rows for `load` and `store`, each set to these lanes.

    They stay in registers if every loop over them has a constant length, so that LLVM unrolls it.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = cgutils.alloca_once(builder, vector_type(lanes.element, lanes.width), _MOST_ROWS)
        for row in range(_MOST_ROWS):
            builder.store(values[0], cgutils.gep(builder, rows, row))
        return builder.bitcast(rows, context.get_value_type(signature.return_type))

    return types.CPointer(lanes.element)(lanes), generate


@intrinsic
def keep_rolled(typing_context: Any) -> Any:
    """Stop LLVM unrolling the loop that calls this. With a full tile, two rounds at once run out of registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)

    return types.void(), generate


@intrinsic
def prefetch(typing_context: Any, array: Any, place: Any) -> Any:
    """Start to bring an element of a C-ordered array into the cache. It may lie past the array's end."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        data = context.make_array(array)(context, builder, values[0]).data
        address = builder.bitcast(builder.gep(data, [values[1]]), cgutils.voidptr_t)
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
        to_read, keep_near, is_data = map(cgutils.int32_t, (0, 3, 1))
        builder.call(
            cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0"),
            [address, to_read, keep_near, is_data],
        )

    return types.void(array, types.intp), generate


@intrinsic
def empty_register(typing_context: Any) -> Any:
    """SINGLES float32 zeros."""
    return LanesType(types.float32, SINGLES)(), lambda *_: vector_type(types.float32, SINGLES)(None)


def _row(builder: Any, data: Any, row: Any, vector: ir.VectorType) -> Any:
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [row])


def _shuffled(builder: Any, a: Any, b: Any, places: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(cgutils.int32_t, len(places))(places))


@intrinsic
def add_four_sums(typing_context: Any, tile: Any, first: Any, out: Any) -> Any:
    """Add to out[:4] the totals of four rows of a tile of registers."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def neighbours_added(a: Any, b: Any) -> Any:
            """In each run of four lanes, two from a and two from b. Shuffles within such runs are the quickest."""
            evens = [run + place for run in range(0, SINGLES, 4) for place in (0, 2, SINGLES, SINGLES + 2)]
            return builder.fadd(_shuffled(builder, a, b, evens), _shuffled(builder, a, b, [k + 1 for k in evens]))

        register = vector_type(types.float32, SINGLES)
        rows = (builder.add(values[1], values[1].type(k)) for k in range(4))
        a, b, c, d = (builder.load(_row(builder, values[0], row, register)) for row in rows)
        mixed = neighbours_added(neighbours_added(a, b), neighbours_added(c, d))
        runs = [_shuffled(builder, mixed, mixed, list(range(run, run + 4))) for run in range(0, SINGLES, 4)]
        doubles = vector_type(types.float64, 4)
        totals = builder.fpext(functools.reduce(builder.fadd, runs), doubles)
        address = builder.bitcast(context.make_array(out)(context, builder, values[2]).data, doubles.as_pointer())
        builder.store(builder.fadd(builder.load(address, align=8), totals), address, align=8)

    return types.void(tile, types.intp, out), generate


_INTEGERS = ir.VectorType(cgutils.int32_t, WIDE)


@intrinsic
def no_integers(typing_context: Any) -> Any:
    """Lanes for a `new_tile` of WIDE int32 zeros, which have the bits of float32 zeros."""
    return LanesType(types.float32, WIDE)(), lambda *_: vector_type(types.float32, WIDE)(None)


@intrinsic
def add_pair_products(typing_context: Any, tile: Any, row: Any, pairs: Any, place: Any, pair: Any) -> Any:
    """Add to a tile's row, as WIDE integers, the products of a row of `pairs` with one pair. A pair is two int16."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def widened(vector: Any) -> Any:
            halves = builder.bitcast(vector, ir.VectorType(ir.IntType(16), 2 * WIDE))
            return builder.sext(halves, ir.VectorType(cgutils.int32_t, 2 * WIDE))

        data = context.make_array(pairs)(context, builder, values[2]).data
        entries = builder.load(_row(builder, data, values[3], _INTEGERS), align=4)
        first = builder.insert_element(_INTEGERS(ir.Undefined), values[4], cgutils.int32_t(0))
        # LLVM knows this pattern as one instruction.
        products = builder.mul(widened(entries), widened(_shuffled(builder, first, first, [0] * WIDE)))
        low, high = (_shuffled(builder, products, products, list(range(k, 2 * WIDE, 2))) for k in (0, 1))
        address = _row(builder, values[0], values[1], _INTEGERS)
        builder.store(builder.add(builder.load(address), builder.add(low, high)), address)

    return types.void(tile, types.intp, pairs, types.intp, types.int32), generate


@intrinsic
def load_integers(typing_context: Any, tile: Any, row: Any) -> Any:
    """A row that `add_pair_products` has summed, as float64."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        totals = builder.load(_row(builder, values[0], values[1], _INTEGERS))
        return builder.sitofp(totals, vector_type(types.float64, WIDE))

    return LanesType(types.float64, WIDE)(tile, types.intp), generate
