"""Small symmetric blocks, one for each term, stored one after another: updating them, and solving with them."""

import numpy as np

from shrinkpath.kernels.compile import InInts, InMatrix, InVector, Mask, Matrix, Vector, kernel
from shrinkpath.kernels.vectors import clear, subtract_product


@kernel
def add_basis_vector(
    known: Vector, scale: float, loadings: Matrix, effects: Matrix, recipes: Matrix, coefficients: Matrix
) -> None:
    """A step of Cholesky's method, for a column with these `known` products with the earlier vectors.

    The next row of `loadings` and of `effects` comes holding its products with the columns and with the residuals.
    """
    size = known.size
    subtract_product(loadings, known, loadings[size])
    recipe = recipes[size, : size + 1]
    clear(recipe)
    subtract_product(recipes, known, recipe[:size])
    recipe[size] = 1.0
    for j in range(loadings.shape[1]):
        loadings[size, j] *= scale
    for k in range(effects.shape[1]):
        effects[size, k] *= scale
    for j in range(size + 1):
        recipe[j] *= scale
        for k in range(effects.shape[1]):
            coefficients[j, k] += recipe[j] * effects[size, k]


@kernel
def add_outer_products(factor: float, rows: InMatrix, starts: InInts, blocks: Vector) -> None:
    """To each term's block add factor · rᵀr, for the term's part r of every row."""
    for row in range(len(rows)):
        entry = 0
        for term in range(starts.size - 1):
            for i in range(starts[term], starts[term + 1]):
                for j in range(starts[term], starts[term + 1]):
                    blocks[entry] += factor * rows[row, i] * rows[row, j]
                    entry += 1


@kernel
def quadratic_forms(
    blocks: InVector, starts: InInts, vectors: InMatrix, floors: InVector, forms: Vector, independent: Mask
) -> None:
    """For each term's block B, write the sum of v B⁺ vᵀ over the term's part v of every vector.

    A column whose pivot does not exceed its floor is passed over. The others are marked `independent`.
    """
    widest = 0
    for term in range(starts.size - 1):
        widest = max(widest, starts[term + 1] - starts[term])
    work = np.empty((widest, widest + len(vectors)))
    entry = 0
    for term in range(starts.size - 1):
        first = starts[term]
        width = starts[term + 1] - first
        stop = width + len(vectors)
        for i in range(width):
            for j in range(width):
                work[i, j] = blocks[entry]
                entry += 1
            for k in range(len(vectors)):
                work[i, width + k] = vectors[k, first + i]
        forms[term] = 0.0
        for i in range(width):
            pivot = work[i, i]
            independent[first + i] = pivot > floors[first + i]
            if not independent[first + i]:
                continue
            for k in range(width, stop):
                forms[term] += work[i, k] ** 2 / pivot
            for r in range(i + 1, width):
                multiple = work[i, r] / pivot
                for j in range(r, stop):
                    work[r, j] -= multiple * work[i, j]
