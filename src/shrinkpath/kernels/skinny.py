"""A large dense matrix times a few vectors. BLAS would copy the matrix first; these loops read it once.

Both kernels work on the part `base[first_row:stop_row, first_column:stop_column]`. `part` holds those four numbers.
"""

import numpy as np

from shrinkpath.kernels.compile import InInts, InMatrix, Matrix, inlined, kernel
from shrinkpath.kernels.lanes import WIDTH, load, pack, splat, store, unpack
from shrinkpath.kernels.tiles import HEIGHT, new_tile

# The columns that `mix_rows` sums at a time, so that their sums stay in the cache.
TILE = 512


@inlined
def _pack_all(vectors: InMatrix, length: int, out: Matrix) -> None:
    """Lay vectors out in lanes, with `length` rows of `out` for each pack of WIDTH vectors."""
    for first in range(0, len(vectors), WIDTH):
        pack(vectors[first:], out[first // WIDTH * length :])


@kernel
def dot_rows(base: InMatrix, part: InInts, vectors: InMatrix, work: Matrix, out: Matrix, place: int) -> None:
    """out[:, place:] = vectors @ partᵀ. `work` has a row for each column and pack, and WIDTH more."""
    first_row, stop_row, first_column, stop_column = part
    length = stop_column - first_column
    finished = work[-WIDTH:]
    _pack_all(vectors, length, work)
    for row in range(first_row, stop_row, HEIGHT):
        height = min(HEIGHT, stop_row - row)
        for first in range(0, len(vectors), WIDTH):
            packed = work[first // WIDTH * length :]
            sums = new_tile(splat(0.0))
            for i in range(length):
                value = load(packed, i)
                for r in range(HEIGHT):  # a short tile repeats its last row
                    entry = base[np.uint64(row + min(r, height - 1)), np.uint64(first_column + i)]
                    store(sums, r, load(sums, r) + entry * value)
            for r in range(HEIGHT):
                store(finished, r, load(sums, r))
            unpack(finished[:height], out[first:], place + row - first_row)


@kernel
def mix_rows(base: InMatrix, part: InInts, vectors: InMatrix, work: Matrix, out: Matrix, place: int) -> None:
    """out[:, place:] = vectors @ part. `work` is zero. For each pack it has TILE rows, and one for each of part's."""
    first_row, stop_row, first_column, stop_column = part
    rows = stop_row - first_row
    packs = (len(vectors) + WIDTH - 1) // WIDTH
    packed = work[packs * TILE :]
    _pack_all(vectors, rows, packed)
    for column in range(first_column, stop_column, TILE):
        length = min(TILE, stop_column - column)
        for i in range(packs * TILE):
            store(work, i, splat(0.0))
        for row in range(first_row, stop_row, HEIGHT):
            height = min(HEIGHT, stop_row - row)
            for k in range(packs):
                sums = work[k * TILE :]
                factors = new_tile(splat(0.0))
                for r in range(HEIGHT):
                    if r < height:
                        store(factors, r, load(packed, k * rows + row - first_row + r))
                for i in range(length):
                    total = load(sums, i)
                    for r in range(HEIGHT):  # a short tile repeats its last row, with a factor of zero
                        entry = base[np.uint64(row + min(r, height - 1)), np.uint64(column + i)]
                        total = total + entry * load(factors, r)
                    store(sums, i, total)
        for k in range(packs):
            unpack(work[k * TILE : k * TILE + length], out[k * WIDTH :], place + column - first_column)
