"""The lasso's exact piecewise-linear path: least angle regression, in which a column may leave at zero."""

from typing import NamedTuple

import numpy as np

from shrinkpath.kernels import cholesky
from shrinkpath.kernels.compile import Ints, InVector, Matrix, Vector, kernel
from shrinkpath.kernels.vectors import add_multiple, copy, subtract_product

NO_COLUMN = -1
# A column is spanned by the active ones if they leave less than this share of its sum of squares.
_DEPENDENT = 1e-11


class State(NamedTuple):
    """A point of the path, with the factor of its active set."""

    theta: Vector
    negative_gradient: Vector
    sign: Vector  # ±1 if active, 0 if not, NaN if spanned by the active columns
    upper: Matrix  # the Cholesky factor of the active Gram matrix
    order: Ints


@kernel
def follow(
    gram: Matrix,
    l1: InVector,
    lam: float,
    drops: bool,
    state: State,
    knots: Vector,
    columns: Ints,
    out: Matrix,
) -> int:
    """Go down from λ, writing each knot, the column that enters or leaves there, and θ. Returns their number.

    Without `drops` a coefficient passes through zero, and its column stays.
    """
    theta, negative_gradient, sign, upper, order = state
    work = np.empty((4, theta.size))
    direction = work[0]
    move = work[1]
    drift = work[2]
    scratch = work[3]
    size = 0
    count = 0
    for j in range(sign.size):
        if abs(sign[j]) == 1.0:
            size += 1
    while count < knots.size and lam > 0.0:
        for i in range(size):
            direction[i] = sign[order[i]] * l1[order[i]]
        cholesky.solve(upper, size, direction)
        for j in range(move.size):
            move[j] = 0.0
            drift[j] = 0.0
        for i in range(size):
            move[order[i]] = direction[i]
        subtract_product(gram, move, drift)

        fall = lam * (1 - 1e-9)  # an event any nearer to λ = 0 is only rounding
        column = NO_COLUMN
        place = -1  # in the factor, of a column that leaves
        for j in range(theta.size):  # how far λ must fall for each gradient to reach its threshold, on either side
            rising = l1[j] + drift[j]
            sinking = l1[j] - drift[j]
            up = max(lam * l1[j] - negative_gradient[j], 0.0) / rising if rising > _DEPENDENT * l1[j] else np.inf
            down = max(lam * l1[j] + negative_gradient[j], 0.0) / sinking if sinking > _DEPENDENT * l1[j] else np.inf
            scratch[j] = min(up, down) if sign[j] == 0.0 else np.inf
        if size < len(upper):
            for j in range(theta.size):
                if scratch[j] < fall:
                    fall = scratch[j]
                    column = j
        for i in range(size):
            j = order[i]
            if drops and sign[j] * move[j] < 0.0 and -theta[j] / move[j] < fall:
                fall = max(-theta[j] / move[j], 0.0)
                column = j
                place = i
        if column == NO_COLUMN:
            fall = lam
        lam -= fall
        add_multiple(fall, move, theta)
        add_multiple(fall, drift, negative_gradient)

        if place >= 0:
            cholesky.delete(upper, size, place, scratch)
            size -= 1
            for i in range(place, size):
                order[i] = order[i + 1]
            theta[column] = 0.0
            for j in range(sign.size):
                if j == column or sign[j] != sign[j]:
                    sign[j] = 0.0
        elif column != NO_COLUMN:
            order[size] = column
            scratch[0] = 0.0
            for i in range(size + 1):
                upper[i, size] = gram[column, order[i]]
            cholesky.extend(upper, size, size + 1, scratch)
            if upper[size, size] ** 2 <= _DEPENDENT * gram[column, column]:
                sign[column] = np.nan
                continue
            sign[column] = 1.0 if negative_gradient[column] > 0.0 else -1.0
            size += 1
        knots[count] = lam
        columns[count] = column
        copy(theta, out[count])
        count += 1
    return count
