"""Products with a matrix that is rounded to 16-bit integers, which run four times as fast as float64's.

An int32 holds the pair of rows i and i + ⌈n/2⌉. The matrix is stored by panel of WIDE columns, then by pair.
"""

import numpy as np

from shrinkpath.kernels.compile import InInts, InMatrix, InVector, Matrix, PairMatrix, PairStack, inlined, kernel
from shrinkpath.kernels.lanes import WIDE, load_like, store
from shrinkpath.kernels.tiles import HEIGHT, add_pair_products, load_integers, new_tile, no_integers


@inlined
def _pair(low: float, high: float) -> np.int32:
    return np.int32((np.int32(np.rint(low)) & 0xFFFF) | (np.int32(np.rint(high)) << 16))


@kernel
def fill(
    base: InMatrix, by_column: bool, corner: InInts, n: int, center: InVector, scale: InVector, panels: PairStack
) -> None:
    """Round (x − center) × scale, for n rows from `corner`. If n is odd, the last pair repeats a row."""
    pairs = panels.shape[1]
    first_row, first_column = corner
    line = np.empty(max(pairs, center.size), np.int32)
    if by_column:
        for j in range(center.size):
            low = base[first_column + j, first_row:]
            high = low[pairs:]
            for i in range(n // 2):
                line[i] = _pair((low[i] - center[j]) * scale[j], (high[i] - center[j]) * scale[j])
            if n % 2:
                line[pairs - 1] = _pair((low[pairs - 1] - center[j]) * scale[j], 0.0)
            panel = panels[j // WIDE]
            for i in range(pairs):
                panel[i, np.uint64(j % WIDE)] = line[i]
    else:
        for i in range(pairs):
            low = base[first_row + i, first_column:]
            high = base[first_row + min(i + pairs, n - 1), first_column:]
            for j in range(center.size):
                line[j] = _pair((low[j] - center[j]) * scale[j], (high[j] - center[j]) * scale[j])
            for j in range(center.size):
                panels[np.uint64(j // WIDE), i, np.uint64(j % WIDE)] = line[j]


@kernel
def correlate(
    panels: PairStack,
    vectors: PairMatrix,
    units: InVector,
    sums: InVector,
    scale: InVector,
    shift: InVector,
    out: Matrix,
    place: int,
) -> None:
    """out[v, place + j] = (vectorᵀ column) × units[v] × scale[j] + sums[v] × shift[j].

    `vectors` has a row for each pair, and room for a whole tile. It writes whole panels.
    """
    for k in range(len(panels)):
        panel = panels[k]
        for first in range(0, len(out), HEIGHT):
            totals = new_tile(no_integers())
            for i in range(len(panel)):
                for r in range(HEIGHT):
                    add_pair_products(totals, r, panel, i, vectors[i, np.uint64(first + r)])
            for r in range(HEIGHT):
                v = first + r
                if v < len(out):
                    products = load_integers(totals, r) * units[v]
                    products = products * load_like(scale, k, products)
                    store(out[v, place:], k, products + sums[v] * load_like(shift, k, products))
