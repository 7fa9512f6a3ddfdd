"""Covariance-update coordinate descent on a Gram matrix, finished by Newton steps on the active set."""

import math

import numpy as np

from shrinkpath.kernels.blocks import Blocks, violations
from shrinkpath.kernels.compile import InMatrix, InVector, Matrix, helper, inlined, kernel
from shrinkpath.kernels.free_set import FreeSetFactor
from shrinkpath.kernels.lanes import one_lane
from shrinkpath.kernels.newton import NewtonScratch, solve_active_set
from shrinkpath.kernels.prox import prox
from shrinkpath.kernels.vectors import TINY, add_multiple, clear, copy, largest, subtract_product

# The rows of the scratch space, by coordinate. The middle three are what `violations` writes.
_THETA, _NEGATIVE_GRADIENT, _NORMS, _RESIDUAL, _DISTANCE, _OFFSET, _PROPOSAL = _ROWS = range(7)

# In the first rounds a sweep only admits blocks. Later ones update every violator, which always converges.
_QUICK_ROUNDS = 8
_MOST_ROUNDS = 300
# A round stalls if it admits nothing, and leaves more than this share of the least violation so far.
_STALLED_SHARE = 0.9
_MOST_STALLS = 12
# Rounding lets one round reduce a violation to about this share of it.
_ROUNDING = 1e-14
# A block does not enter if its step would change the gradient by less than this share of the tolerance.
_SLIVER = 1e-3


def work_for(size: int) -> np.ndarray:
    """The `work` that `minimize` needs for this many coordinates."""
    return np.empty((len(_ROWS), size))


def _minimize(
    gram: Matrix,
    factor: FreeSetFactor,
    penalty: Blocks,
    lambdas: InVector,
    tolerances: InVector,
    centers: InMatrix,
    gradients: InMatrix,
    warm_starts: InMatrix,
    work: Matrix,
    scratch: NewtonScratch,
    out: Matrix,
) -> None:
    """For each λ, minimise gradient·(θ − center) + ½ (θ − center)ᵀ gram (θ − center) + penalty.

    Where `warm_starts`, or `centers` and `gradients`, have one row, each λ goes on from the one before.
    """
    theta = work[_THETA]
    negative_gradient = work[_NEGATIVE_GRADIENT]
    offset = work[_OFFSET]
    for k in range(lambdas.size):
        lam = lambdas[k]
        tolerance = tolerances[k]
        if k < len(warm_starts):
            for c in range(theta.size):
                theta[c] = warm_starts[k, c]
        if k < len(centers):
            for c in range(theta.size):
                negative_gradient[c] = -gradients[k, c]
                offset[c] = theta[c] - centers[k, c]
            subtract_product(gram, offset, negative_gradient)

        violation = 0.0
        least_violation = math.inf
        stalls = 0
        for rounds in range(_MOST_ROUNDS):
            # The active set moves first: many blocks that violate the new λ stop doing so once it has.
            accuracy = max(tolerance / 2, _ROUNDING * violation)
            solve_active_set(gram, factor, penalty, lam, accuracy, theta, negative_gradient, scratch)
            violations(penalty, lam, theta, negative_gradient, work[_NORMS], work[_RESIDUAL], work[_DISTANCE])
            violation = largest(work[_DISTANCE])
            if not violation > tolerance or stalls > _MOST_STALLS:
                break
            admitted = _sweep(gram, penalty, lam, tolerance, rounds < _QUICK_ROUNDS, work)
            stalls = 0 if admitted or violation < _STALLED_SHARE * least_violation else stalls + 1
            least_violation = violation if admitted else min(least_violation, violation)
        copy(theta, out[k])


# For Python, and for other kernels.
minimize = kernel(_minimize)
minimize_each = inlined(_minimize)


@helper
def _sweep(gram: Matrix, penalty: Blocks, lam: float, tolerance: float, only_held: bool, work: Matrix) -> bool:
    """Take a proximal step on each block that violates the KKT conditions. True if a held block moved.

    A block is held if it or a coordinate is at zero or at a bound, where Newton steps cannot move it.
    """
    theta = work[_THETA]
    negative_gradient = work[_NEGATIVE_GRADIENT]
    admitted = False
    for b in range(penalty.starts.size - 1):
        first = penalty.starts[b]
        if not work[_DISTANCE, first] > tolerance:
            continue
        stop = penalty.starts[b + 1]
        at_zero = work[_NORMS, first] == 0.0
        held = at_zero and lam * penalty.l1[first] > 0.0
        for c in range(first, stop):
            held |= theta[c] <= penalty.lower[c] or theta[c] >= penalty.upper[c]
            held |= (penalty.sparsity.size > 0) & (theta[c] == 0.0) & (work[_RESIDUAL, c] != 0.0)
        if only_held and not held:
            continue

        curvature = 0.0  # Gershgorin's bound: the diagonal itself for a single coordinate
        for c in range(first, stop):
            row_sum = 0.0
            for k in range(first, stop):
                row_sum += abs(gram[c, k])
            curvature = max(curvature, row_sum)
        total_curvature = curvature + lam * penalty.l2[first]
        proposal = work[_PROPOSAL, : stop - first]
        if total_curvature > TINY:
            for c in range(first, stop):
                proposal[c - first] = curvature * theta[c] + negative_gradient[c]
            prox(penalty, first, stop, one_lane(lam), one_lane(curvature), proposal)
        else:
            clear(proposal)

        # A near copy of a block that has just moved is left with a sliver, which would only clog the factor.
        if at_zero and largest(proposal) * total_curvature < _SLIVER * tolerance:
            continue
        for c in range(first, stop):
            if proposal[c - first] != theta[c]:
                add_multiple(theta[c] - proposal[c - first], gram[c], negative_gradient)
                theta[c] = proposal[c - first]
                admitted |= held
    return admitted
