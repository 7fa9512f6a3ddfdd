"""The dual of a quadratic with the penalty λ‖Dθ‖₁: least squares in u, within the box |u| ≤ λ.

With the quadratic's matrix M = (B Bᵀ)⁻¹, the dual minimises ‖r‖ for r = c − BᵀDᵀu, and then θ = B r. This is Lawson
and Hanson's active-set method. Only independent rows of D are ever free, so D may have any rank.
"""

import math
from typing import NamedTuple

import numpy as np

from shrinkpath.kernels.compile import Ints, Mask, Matrix, Vector, helper, kernel
from shrinkpath.kernels.vectors import add_multiple, clear, copy, dot

_NO_ROW = -1
# A row of Dθ is zero if it is below this share of the numbers that it was summed from.
_ROUNDING = 1e-14
# A row depends on the free ones if they leave less than this share of its length.
_DEPENDENT = 1e-11


class Rows(NamedTuple):
    """D, by compressed rows."""

    pointers: Ints
    columns: Ints
    values: Vector


class Factors(NamedTuple):
    """B, and the QR factors of the free columns of BᵀDᵀ."""

    root: Matrix  # B, upper triangular
    lengths: Vector  # roughly, of every column of BᵀDᵀ
    orthonormal: Matrix  # Qᵀ
    upper: Matrix
    free: Ints


@helper
def _remove(factors: Factors, count: int, place: int, projection: Vector) -> None:
    """Take one free row out, and restore the triangle by Givens rotations."""
    upper, orthonormal = factors.upper, factors.orthonormal
    for k in range(count):
        first = max(place, k - 1)
        copy(upper[k, first + 1 : count], upper[k, first : count - 1])
    for k in range(place, count - 1):
        factors.free[k] = factors.free[k + 1]
        length = math.hypot(upper[k, k], upper[k + 1, k])
        cosine = upper[k, k] / length
        sine = upper[k + 1, k] / length
        _rotate(cosine, sine, upper[k, k : count - 1], upper[k + 1, k : count - 1])
        _rotate(cosine, sine, orthonormal[k], orthonormal[k + 1])
        _rotate(cosine, sine, projection[k : k + 1], projection[k + 1 : k + 2])


@helper
def _rotate(cosine: float, sine: float, above: Vector, below: Vector) -> None:
    for i in range(above.size):
        x = above[i]
        y = below[i]
        above[i] = cosine * x + sine * y
        below[i] = cosine * y - sine * x


@helper
def _descend(factors: Factors, count: int, lam: float, dual: Vector, residual: Vector, projection: Vector) -> int:
    """Move the free duals towards their least squares. Returns the place of one that meets the box first, if any."""
    move = np.empty(count)
    step = 1.0
    blocked = _NO_ROW
    for k in range(count - 1, -1, -1):
        move[k] = (projection[k] - dot(move[k + 1 :], factors.upper[k, k + 1 : count])) / factors.upper[k, k]
        room = max(lam - dual[factors.free[k]] if move[k] > 0.0 else lam + dual[factors.free[k]], 0.0)
        if room < step * abs(move[k]):
            step = room / abs(move[k])
            blocked = k
    for k in range(count):
        dual[factors.free[k]] += step * move[k]
        if projection[k] != 0.0:
            add_multiple(-step * projection[k], factors.orthonormal[k], residual)
            projection[k] *= 1 - step
    if blocked != _NO_ROW:
        dual[factors.free[blocked]] = lam if move[blocked] > 0.0 else -lam
    return blocked


@helper
def _worst_row(rows: Rows, lengths: Vector, theta: Vector, dual: Vector, lam: float, passed: Mask, least: float) -> int:
    """The row whose dual could lower ‖r‖ fastest."""
    worst = _NO_ROW
    for row in range(dual.size):
        if passed[row]:
            continue
        slope = 0.0
        for entry in range(rows.pointers[row], rows.pointers[row + 1]):
            slope += rows.values[entry] * theta[rows.columns[entry]]
        has_room = dual[row] < lam if slope > 0.0 else dual[row] > -lam
        if has_room and abs(slope) > least * lengths[row]:
            least = abs(slope) / lengths[row]
            worst = row
    return worst


@helper
def _append(rows: Rows, factors: Factors, count: int, row: int) -> bool:
    """Put a row in the next place of the factors, by Gram and Schmidt twice over. False if it is dependent."""
    vector = factors.orthonormal[count]
    clear(vector)
    for entry in range(rows.pointers[row], rows.pointers[row + 1]):
        add_multiple(rows.values[entry], factors.root[rows.columns[entry]], vector)
    for k in range(count):
        factors.upper[k, count] = 0.0
    for _ in range(2):
        for k in range(count):
            share = dot(factors.orthonormal[k], vector)
            factors.upper[k, count] += share
            add_multiple(-share, factors.orthonormal[k], vector)
    length = math.sqrt(dot(vector, vector))
    if not length > _DEPENDENT * factors.lengths[row]:
        return False
    for i in range(vector.size):
        vector[i] /= length
    factors.upper[count, count] = length
    factors.free[count] = row
    return True


@kernel
def pivot(
    rows: Rows, factors: Factors, count: int, lam: float, dual: Vector, residual: Vector, theta: Vector, most: int
) -> tuple[int, bool]:
    """Free or fix at most this many duals. Returns how many are free, and whether θ is the solution."""
    size = theta.size
    projection = np.empty(size)
    for k in range(count):
        projection[k] = dot(factors.orthonormal[k], residual)
    passed = np.empty(dual.size, np.bool_)  # free, or of no use while these are
    has_changed = True
    for _ in range(most):
        blocked = _descend(factors, count, lam, dual, residual, projection)
        if blocked != _NO_ROW:
            _remove(factors, count, blocked, projection)
            count -= 1
            has_changed = True
            continue
        if has_changed:
            for row in range(dual.size):
                passed[row] = False
            for k in range(count):
                passed[factors.free[k]] = True
            has_changed = False
        for j in range(size):
            theta[j] = dot(factors.root[j, j:], residual[j:])
        least = _ROUNDING * math.sqrt(dot(residual, residual))
        row = _worst_row(rows, factors.lengths, theta, dual, lam, passed, least)
        if row == _NO_ROW or count == size:
            return count, True
        passed[row] = True
        if _append(rows, factors, count, row):
            projection[count] = dot(factors.orthonormal[count], residual)
            has_room = dual[row] < lam if projection[count] > 0.0 else dual[row] > -lam
            if has_room:  # otherwise its slope was only rounding error
                count += 1
    return count, False


@kernel
def join(first: Ints, second: Ints, groups: Ints) -> None:
    """Label each node with the largest one that these edges connect it to."""
    for node in range(groups.size):
        groups[node] = node
    for edge in range(first.size):
        one, other = first[edge], second[edge]
        while groups[one] != groups[other]:  # Rem's union, which shortens the paths as it goes
            if groups[one] > groups[other]:
                one, other = other, one
            parent = groups[one]
            groups[one] = groups[other]
            one = parent
    for node in range(groups.size - 1, -1, -1):
        groups[node] = groups[groups[node]]
