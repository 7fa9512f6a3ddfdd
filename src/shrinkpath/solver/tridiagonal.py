"""Solving (A + λ I) x = b for many λ. Reducing A to tridiagonal form is a third of the work of diagonalising it."""

import numpy as np
from scipy.linalg import lapack

# LAPACK works on blocks of up to this many reflections, given room for as many copies of a row.
_BLOCK = 64


class Tridiagonal:
    """A symmetric A as Q T Qᵀ. Q leaves the first coordinate alone, and is a product of reflections of the others."""

    def __init__(self, matrix: np.ndarray) -> None:
        self.size = len(matrix)
        if self.size < 2:
            self.diagonal, self.beside = matrix.diagonal(), np.empty(0)
            return
        packed, self.diagonal, self.beside, self.factors, _ = lapack.dsytrd(matrix.T, lower=1, lwork=_BLOCK * self.size)
        self.reflections = np.asfortranarray(packed[1:, :-1])

    def solve_shifted(self, shifts: np.ndarray, sides: np.ndarray) -> np.ndarray:
        """`sides` holds some right sides for each shift, or the same for all. Returns a row for each shift and side."""
        points, each, size = sides.shape
        rotated = self._rotated(sides.reshape(points * each, size), "T").reshape(sides.shape)
        rotated = np.broadcast_to(rotated, (len(shifts), each, size))
        diagonal = self.diagonal + shifts[:, None]
        if size < 2:
            return (rotated / diagonal[:, None]).reshape(len(shifts) * each, size)
        # The systems are solved as one, with zeros where they join.
        beside = np.tile(np.append(self.beside, 0), len(shifts))[:-1]
        *_, solved, _ = lapack.dgtsv(beside, diagonal.ravel(), beside, rotated.swapaxes(1, 2).reshape(-1, each))
        return self._rotated(solved.reshape(-1, size, each).swapaxes(1, 2).reshape(-1, size), "N")

    def _rotated(self, vectors: np.ndarray, transposed: str) -> np.ndarray:
        """Q, or with "T" its transpose, times each row."""
        if self.size < 2:
            return vectors
        room = _BLOCK * (len(vectors) + _BLOCK + 1)
        out = vectors.copy()
        out[:, 1:] = lapack.dormqr("L", transposed, self.reflections, self.factors, vectors[:, 1:].T, room)[0].T
        return out
