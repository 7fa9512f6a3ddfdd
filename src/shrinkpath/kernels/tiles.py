"""The tile of a matrix product: as many lane vectors as stay in the processor's registers through its inner loop."""

from typing import Any

import numba
from llvmlite import binding
from numba import types
from numba.core import cgutils

from shrinkpath.kernels.compile import intrinsic
from shrinkpath.kernels.lanes import vector_type


def _target_features() -> list[str]:
    """The instruction sets that Numba compiles for. They are part of its cache's key."""
    features = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
    if features is None:
        try:
            features = binding.get_host_cpu_features().flatten()
        except RuntimeError:  # LLVM cannot list them on every system
            features = ""
    return features.split(",")


# The registers of AVX2 and of ARM hold eight vectors of 64 bytes, and a product's operands need two of them.
# AVX-512 has room for 32, but eight already keep its multipliers busy.
HEIGHT = 8 if "+avx512f" in _target_features() else 6


@intrinsic
def new_tile(typing_context: Any, lanes: Any) -> Any:
    """HEIGHT rows for `load` and `store`, each set to these lanes.

    They stay in registers if every loop over them is `range(HEIGHT)`, which LLVM unrolls.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = cgutils.alloca_once(builder, vector_type(lanes.element, lanes.width), HEIGHT)
        for row in range(HEIGHT):
            builder.store(values[0], cgutils.gep(builder, rows, row))
        return builder.bitcast(rows, context.get_value_type(signature.return_type))

    return types.CPointer(lanes.element)(lanes), generate
