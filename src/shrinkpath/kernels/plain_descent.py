"""Covariance-update coordinate descent with no Newton steps, eight λ at a time.

Where it converges in a few sweeps, this is the quickest way to minimise a model and the quickest to compile.
"""

from shrinkpath.kernels.blocks import Blocks, soft_threshold
from shrinkpath.kernels.compile import InMatrix, InVector, Matrix, inlined, kernel
from shrinkpath.kernels.lanes import WIDTH, Lanes, any_nonzero, larger, load, splat, store


@inlined
def _pull_back(row: InVector, change: Lanes, pull: Matrix) -> None:
    if any_nonzero(change):
        for k in range(len(pull)):
            store(pull, k, load(pull, k) - splat(row[k]) * change)


@kernel
def minimize(
    gram: Matrix,
    penalty: Blocks,
    lambdas: InVector,
    tolerances: InVector,
    centers: InMatrix,
    slopes: InMatrix,
    most: int,
    work: Matrix,
    out: Matrix,
) -> bool:
    """As `descent.minimize`, without groups and from the centres. False if `most` sweeps are too few.

    `work` has 2 × size + 2 rows.
    """
    count, size = out.shape
    theta, pull, zero = work[:size], work[size : 2 * size], splat(0.0)
    for first in range(0, count, WIDTH):
        for lane in range(WIDTH):
            k = min(first + lane, count - 1)
            work[2 * size, lane], work[2 * size + 1, lane] = lambdas[k], tolerances[k] / 2
            for c in range(size):
                own = min(k, len(centers) - 1)
                theta[c, lane], pull[c, lane] = centers[own, c], -slopes[own, c]
        lam, tolerance = load(work, 2 * size), load(work, 2 * size + 1)
        for sweep in range(most + 1):
            excess = zero
            for c in range(size):
                curvature, old = splat(max(gram[c, c], 1e-300)), load(theta, c)
                new = soft_threshold(penalty, c, lam, curvature, curvature * old + load(pull, c))
                store(theta, c, new)
                _pull_back(gram[c], new - old, pull)
                force = (new - old) * curvature
                excess = larger(excess, larger(force, zero - force) - tolerance)
            if sweep > 0 and not any_nonzero(excess):
                break
        else:
            return False
        for k in range(first, min(first + WIDTH, count)):
            for c in range(size):
                out[k, c] = theta[c, k - first]
    return True
