"""A large dense matrix times a few vectors. BLAS would copy the matrix first; these loops read it once.

Both work on `base[rows, columns]`, where `part` holds the two ranges' starts and stops.
"""

from shrinkpath.kernels.compile import InInts, InMatrix, Matrix, helper, kernel
from shrinkpath.kernels.lanes import WIDTH, load, pack, splat, store, unpack

TILE = 512


@helper
def _eight_rows(base: InMatrix, row: int, stop: int, column: int) -> tuple:
    """Past the last row, it is repeated."""
    last = stop - 1
    return (
        base[row, column:],
        base[min(row + 1, last), column:],
        base[min(row + 2, last), column:],
        base[min(row + 3, last), column:],
        base[min(row + 4, last), column:],
        base[min(row + 5, last), column:],
        base[min(row + 6, last), column:],
        base[min(row + 7, last), column:],
    )


@helper
def _pack(vectors: InMatrix, out: Matrix) -> None:
    """Lay vectors out in lanes, one pack of WIDTH vectors after another."""
    length = len(out) // ((len(vectors) + WIDTH - 1) // WIDTH)
    for first in range(0, len(vectors), WIDTH):
        pack(vectors[first:], out[first // WIDTH * length :])


@kernel
def dot_rows(base: InMatrix, part: InInts, vectors: InMatrix, work: Matrix, out: Matrix, place: int) -> None:
    """out[:, place:] = vectors @ partᵀ. `work` has a row for each column and pack, and WIDTH more."""
    length, count = part[3] - part[2], len(vectors)
    sums = work[-WIDTH:]
    _pack(vectors, work[:-WIDTH])
    for row in range(part[0], part[1], 8):
        a, b, c, d, e, f, g, h = _eight_rows(base, row, part[1], part[2])
        for first in range(0, count, WIDTH):
            lanes = work[first // WIDTH * length :]
            s = t = u = v = w = x = y = z = splat(0.0)
            for i in range(length):
                value = load(lanes, i)
                s, t, u, v = (
                    s + splat(a[i]) * value,
                    t + splat(b[i]) * value,
                    u + splat(c[i]) * value,
                    v + splat(d[i]) * value,
                )
                w, x, y, z = (
                    w + splat(e[i]) * value,
                    x + splat(f[i]) * value,
                    y + splat(g[i]) * value,
                    z + splat(h[i]) * value,
                )
            for j, total in enumerate((s, t, u, v, w, x, y, z)):
                store(sums, j, total)
            unpack(sums[: part[1] - row], out[first:], place + row - part[0])


@kernel
def mix_rows(base: InMatrix, part: InInts, vectors: InMatrix, work: Matrix, out: Matrix, place: int) -> None:
    """out[:, place:] = vectors @ part. `work` is zero, with TILE + the rows, rounded up to 8, for each pack."""
    count = len(vectors)
    packs = (count + WIDTH - 1) // WIDTH
    sums, coefs = work[: packs * TILE], work[packs * TILE :]
    _pack(vectors, coefs)
    for column in range(part[2], part[3], TILE):
        length = min(TILE, part[3] - column)
        for i in range(len(sums)):
            store(sums, i, splat(0.0))
        for row in range(part[0], part[1], 8):
            a, b, c, d, e, f, g, h = _eight_rows(base, row, part[1], column)
            for k in range(packs):
                lanes, own = sums[k * TILE :], coefs[k * len(coefs) // packs + row - part[0] :]
                s, t, u, v = load(own, 0), load(own, 1), load(own, 2), load(own, 3)
                w, x, y, z = load(own, 4), load(own, 5), load(own, 6), load(own, 7)
                for i in range(length):
                    total = load(lanes, i) + splat(a[i]) * s + splat(b[i]) * t + splat(c[i]) * u + splat(d[i]) * v
                    store(lanes, i, total + splat(e[i]) * w + splat(f[i]) * x + splat(g[i]) * y + splat(h[i]) * z)
        for k in range(packs):
            unpack(sums[k * TILE : k * TILE + length], out[k * WIDTH :], place + column - part[2])
