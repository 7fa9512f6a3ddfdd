"""tr H (H + P)⁺ for symmetric H and P: exactly, along a ridge path, or from random probes."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import lapack

from shrinkpath import parallel
from shrinkpath.solver.problems import View

# A symmetric matrix, as its products with the rows of an array.
Products = Callable[[np.ndarray], np.ndarray]

# Eigenvalues below this share of the largest are rounding error,
NEGLIGIBLE = 1e-11
# and so are those of a difference of matrices below this share.
_CANCELLED = 1e-14
# A Cholesky factor of a matrix with unit diagonal is trusted if no pivot is smaller than this.
_SMALLEST_PIVOT = 1e-4
# With this many probes, a trace t has a standard error of at most √(t / 8): about 1% at the sizes that need them.
_PROBES = 16
# Conjugate gradients stop once a step adds less than this share of the trace, or after this many.
_CONVERGED, _MOST_STEPS = 1e-5, 1000
# The Hessian's products are differences of gradients, over a step of this length in θ.
_DIFFERENCE_STEP = 1e-5


def spectrum(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues that are not rounding error, and their vectors."""
    values, vectors = np.linalg.eigh(matrix)
    real = values > NEGLIGIBLE * values.max(initial=0)
    return values[real], vectors[:, real]


def exact(hessian: np.ndarray, curvature: np.ndarray) -> float:
    total = hessian + curvature
    # Equilibrated, so that neither a huge λ nor a column's units can pass for rank deficiency.
    scale = np.where(total.diagonal() > 0, total.diagonal(), 1) ** -0.5
    scales = np.outer(scale, scale)
    total *= scales
    hessian = hessian * scales
    factor, failed = lapack.dpotrf(total, lower=1)
    if not failed and factor.diagonal().min() > _SMALLEST_PIVOT:
        if not curvature.any():
            return float(len(total))
        lower_inverse = lapack.dpotri(factor, lower=1, overwrite_c=1)[0]
        return float(2 * np.vdot(lower_inverse.T, hessian) - lower_inverse.diagonal() @ hessian.diagonal())
    values, vectors = spectrum(total)
    return float(np.sum(hessian @ vectors * vectors / values) if curvature.any() else len(values))


def along_ridge_path(hessian: np.ndarray, ridge: np.ndarray, lambdas: np.ndarray) -> np.ndarray:
    """For P = λ diag(ridge): the rank of the unpenalised part, plus Σ e / (e + λ) over what it leaves of H."""
    shrunk, free = ridge > 0, ridge == 0
    free_values, free_vectors = spectrum(hessian[np.ix_(free, free)])
    explained = hessian[np.ix_(shrunk, free)] @ (free_vectors / np.sqrt(free_values))
    scale = ridge[shrunk] ** -0.5
    values = np.linalg.eigvalsh((hessian[np.ix_(shrunk, shrunk)] - explained @ explained.T) * np.outer(scale, scale))
    floor = NEGLIGIBLE * (hessian.diagonal()[shrunk] / ridge[shrunk]).max(initial=0)
    values = values[values > max(floor, _CANCELLED * values.max(initial=0))]
    return len(free_values) + (values / (values + lambdas[:, None])).sum(axis=1)


def random_signs(size: int) -> np.ndarray:
    """Probes for `probed`, the same every time."""
    return np.random.default_rng(0).choice(np.array([-1, 1], np.int8), (_PROBES, size))


def hessian_products(view: View, theta: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """The Hessian at θ times each vector, without forming it."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    steps = _DIFFERENCE_STEP * (1 + np.abs(theta).max()) / np.where(lengths > 0, lengths, 1)
    _, gradients = view.evaluate(np.vstack([theta + steps * vectors, theta]))
    return (gradients[:-1] - gradients[-1]) / steps


def probed(hessian: Products, curvature: Products, diagonal: np.ndarray, probes: np.ndarray) -> float:
    """Hutchinson's estimate, the mean of zᵀ (H + P)⁺ H z, by conjugate gradients. `diagonal` is near that of H + P.

    The right side H z lies in the range of H + P, so dependent columns do no harm.
    """
    probes = probes.astype(np.float64)
    residual = hessian(probes)
    direction = residual / diagonal
    energy = np.vecdot(residual, direction)
    first_energy, trace = energy.sum(), 0.0
    for _ in range(_MOST_STEPS):
        parallel.checkpoint()
        image = hessian(direction) + curvature(direction)
        bend = np.vecdot(direction, image)
        step = np.divide(energy, bend, out=np.zeros(len(bend)), where=bend > 0)
        gain = float(step @ np.vecdot(probes, direction)) / len(probes)
        trace += gain
        residual -= step[:, None] * image
        previous, energy = energy, np.vecdot(residual, residual / diagonal)
        if abs(gain) <= _CONVERGED * trace and energy.sum() <= _CONVERGED * first_energy:
            break
        direction = residual / diagonal + (energy / np.where(previous > 0, previous, 1))[:, None] * direction
    return trace
