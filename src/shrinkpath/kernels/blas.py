"""SciPy's BLAS, callable from kernels on parts of a matrix. Linking by name keeps the kernels cacheable."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from shrinkpath.kernels.compile import intrinsic

LOWER, UPPER, RIGHT, PLAIN, TRANSPOSED = (ord(letter) for letter in "LURNT")


def _routine(name: str) -> Any:
    """A Fortran routine that takes one tuple of arguments and passes each by address."""
    symbol = f"shrinkpath_{name}"
    binding.add_symbol(symbol, get_cython_function_address("scipy.linalg.cython_blas", name))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        addresses = []
        for kind, value in zip(signature.args[0], cgutils.unpack_tuple(builder, values[0]), strict=True):
            if isinstance(kind, types.Array):
                address = context.make_array(kind)(context, builder, value).data
            else:
                narrow = builder.trunc(value, ir.IntType(32)) if isinstance(kind, types.Integer) else value
                address = cgutils.alloca_once_value(builder, narrow)
            addresses.append(builder.bitcast(address, cgutils.voidptr_t))
        prototype = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(addresses))
        builder.call(cgutils.get_or_insert_function(builder.module, prototype, symbol), addresses)

    @intrinsic
    def call(typing_context: Any, arguments: Any) -> Any:
        return types.void(arguments), generate

    return call


dtrsv, dtrsm, dsyrk, ssyrk = (_routine(name) for name in ("dtrsv", "dtrsm", "dsyrk", "ssyrk"))
dgemm = _routine("dgemm")
