"""Predictor-corrector steps along the path of a small model, without a return to Python.

Each λ starts from an extrapolation of the last few, which leaves one or two proximal Newton steps to do.
"""

import math
from typing import NamedTuple

from shrinkpath.kernels import descent, free_set, losses, search
from shrinkpath.kernels.blas import TRANSPOSED, UPPER, dsyrk
from shrinkpath.kernels.blocks import Blocks
from shrinkpath.kernels.compile import InVector, Matrix, Vector, helper, inlined, keep_out_of_line, kernel
from shrinkpath.kernels.free_set import FreeSetFactor
from shrinkpath.kernels.newton import NewtonScratch
from shrinkpath.kernels.vectors import add_multiple, clear, copy, dot, subtract_product

# The solved points that the extrapolating polynomial passes through.
MEMORY = 3
# The polynomial is not used if its weights add up to more than this in size, as after a long jump in λ.
_WILDEST = 30
# A trail's numbers: its points, the last one's loss, and the steps that a fresh Hessian might have saved.
KNOWN, LOSS, EXTRA_STEPS = TRAIL_NUMBERS = range(3)
# The rows of the scratch space, by coordinate.
_CENTER, _CENTER_GRADIENT, _TRIAL, _TRIAL_GRADIENT, _TOLERANCE = WORK_ROWS = range(5)

_FRESH_STEPS = 2  # that even a fresh Hessian needs
_MOST_STEPS = 40
_SHORTER = 0.25  # the share of a rejected step that is tried next
_MODEL_ACCURACY = 0.1  # as a share of the target
_SLACK = 1e-11  # a rise of this share in the objective may be rounding error
_NUDGE = 1e-6  # in η, to find a row's curvature
_JITTER = 1e-10  # the share added to the Hessian's diagonal, so that rounding cannot make it indefinite


class Rows(NamedTuple):
    """The data, and scratch space of its size."""

    columns: Matrix  # standardised, one a row
    offset: Matrix  # this and the next three are by output and row
    eta: Matrix
    gradient: Matrix
    nudged: Matrix
    coefs: Vector  # by column
    scaled: Matrix  # as `columns`
    block: Matrix  # of the Hessian, for one pair of outputs
    work: Matrix  # for the loss


class Model(NamedTuple):
    """A Hessian, and what `descent` needs to minimise on it."""

    hessian: Matrix
    factor: FreeSetFactor
    work: Matrix
    scratch: NewtonScratch
    measures: Matrix  # scratch space for a KKT check


class Trail(NamedTuple):
    """The last solved points, the latest first."""

    lambdas: Vector
    theta: Matrix
    gradient: Matrix
    numbers: Vector


@kernel
def follow(
    loss: losses.RowLoss,
    rows: Rows,
    model: Model,
    penalty: Blocks,
    trail: Trail,
    lambdas: InVector,
    targets: InVector,
    hessian_cost: float,
    work: Matrix,
    thetas: Matrix,
    values: Vector,
    gradients: Matrix,
) -> bool:
    """Write each λ's θ, loss and gradient. False if one resists. `hessian_cost` is in steps."""
    center = work[_CENTER]
    center_gradient = work[_CENTER_GRADIENT]
    trial = work[_TRIAL]
    trial_gradient = work[_TRIAL_GRADIENT]
    numbers = trail.numbers
    for k in range(lambdas.size):
        lam = lambdas[k]
        theta = thetas[k]
        gradient = gradients[k]
        copy(trail.theta[0], theta)
        copy(trail.gradient[0], gradient)
        violation, penalty_value = search.measure_one(penalty, lam, theta, gradient, model.measures)
        objective = numbers[LOSS] + penalty_value
        _extrapolate(trail, lam, center, center_gradient)
        work[_TOLERANCE, 0] = _MODEL_ACCURACY * targets[k]
        share = 1.0
        is_exact = False  # the Hessian is the one at θ
        steps = 0
        while violation > targets[k]:
            if steps == _MOST_STEPS:
                return False
            if numbers[EXTRA_STEPS] > hessian_cost and not is_exact:
                _renew_hessian(loss, rows, center, model.hessian)
                free_set.forget(model.factor)
                numbers[EXTRA_STEPS] = 0
                is_exact = steps > 0
            descent.minimize_each(
                model.hessian,
                model.factor,
                penalty,
                lambdas[k : k + 1],
                work[_TOLERANCE],
                work[_CENTER : _CENTER + 1],
                work[_CENTER_GRADIENT : _CENTER_GRADIENT + 1],
                thetas[k : k + 1],
                model.work,
                model.scratch,
                work[_TRIAL : _TRIAL + 1],
            )
            if share < 1:
                for c in range(trial.size):
                    trial[c] = theta[c] + share * (trial[c] - theta[c])
            trial_loss = _evaluate(loss, rows, trial, trial_gradient)
            trial_violation, penalty_value = search.measure_one(penalty, lam, trial, trial_gradient, model.measures)
            if trial_loss + penalty_value <= objective + _SLACK * abs(objective):
                copy(trial, theta)
                copy(trial_gradient, gradient)
                numbers[LOSS] = trial_loss
                objective = trial_loss + penalty_value
                violation = trial_violation
                share = 1.0
                is_exact = False
            elif is_exact:
                share *= _SHORTER
            else:
                numbers[EXTRA_STEPS] = math.inf
            copy(theta, center)
            copy(gradient, center_gradient)
            steps += 1
            if steps > _FRESH_STEPS:
                numbers[EXTRA_STEPS] += 1
        values[k] = numbers[LOSS]
        _remember(trail, lam, theta, gradient)
    return True


@helper
def _extrapolate(trail: Trail, lam: float, theta: Vector, gradient: Vector) -> None:
    """Lagrange's polynomial in λ. Taking θ and the gradient together cancels the Hessian's error along the path."""
    for count in range(int(trail.numbers[KNOWN]), 0, -1):
        clear(theta)
        clear(gradient)
        size = 0.0
        for i in range(count):
            weight = 1.0
            for j in range(count):
                if j != i:
                    weight *= (lam - trail.lambdas[j]) / (trail.lambdas[i] - trail.lambdas[j])
            add_multiple(weight, trail.theta[i], theta)
            add_multiple(weight, trail.gradient[i], gradient)
            size += abs(weight)
        if size <= _WILDEST:
            return


@helper
def _remember(trail: Trail, lam: float, theta: Vector, gradient: Vector) -> None:
    for i in range(MEMORY - 1, 0, -1):
        trail.lambdas[i] = trail.lambdas[i - 1]
        copy(trail.theta[i - 1], trail.theta[i])
        copy(trail.gradient[i - 1], trail.gradient[i])
    trail.lambdas[0] = lam
    copy(theta, trail.theta[0])
    copy(gradient, trail.gradient[0])
    trail.numbers[KNOWN] = min(trail.numbers[KNOWN] + 1, MEMORY)


@helper
def _predict(rows: Rows, theta: Vector, eta: Matrix) -> None:
    keep_out_of_line()
    outputs = len(eta)
    for k in range(outputs):
        for j in range(rows.coefs.size):
            rows.coefs[j] = -theta[j * outputs + k]
        copy(rows.offset[k], eta[k])
        subtract_product(rows.columns, rows.coefs, eta[k])


@inlined
def _evaluate(loss: losses.RowLoss, rows: Rows, theta: Vector, gradient: Vector) -> float:
    """The loss at θ. Writes its gradient."""
    _predict(rows, theta, rows.gradient)
    value = losses.loss_and_gradient(loss, rows.gradient, rows.work)
    outputs = len(rows.gradient)
    for j in range(len(rows.columns)):
        for k in range(outputs):
            gradient[j * outputs + k] = dot(rows.columns[j], rows.gradient[k])
    return value


@inlined
def _renew_hessian(loss: losses.RowLoss, rows: Rows, theta: Vector, hessian: Matrix) -> None:
    """From each row's curvature, which a nudge to η shows in its gradient."""
    outputs, n = rows.eta.shape
    _predict(rows, theta, rows.eta)
    _nudged_gradient(loss, rows, -1, rows.gradient)
    for c in range(len(hessian)):
        clear(hessian[c])
    for k in range(max(outputs - 1, 1)):
        _nudged_gradient(loss, rows, k, rows.nudged)
        # Adding a constant to every class's η changes nothing, so the pairs of classes determine the rest.
        for other in range(k + 1 if outputs > 1 else 0, outputs):
            roots = rows.nudged[other]
            sign = 1.0 if other == k else -1.0
            for i in range(n):
                roots[i] = math.sqrt(max(sign * (roots[i] - rows.gradient[other, i]) / _NUDGE, 0.0))
            _weighted_gram(rows, roots)
            _add_block(rows.block, 1.0, k, k, hessian)
            if other != k:
                _add_block(rows.block, 1.0, other, other, hessian)
                _add_block(rows.block, -1.0, k, other, hessian)
                _add_block(rows.block, -1.0, other, k, hessian)
    for c in range(len(hessian)):
        hessian[c, c] *= 1 + _JITTER


@helper
def _nudged_gradient(loss: losses.RowLoss, rows: Rows, output: int, out: Matrix) -> None:
    """The gradient in η, after a nudge to this output if there is one."""
    keep_out_of_line()
    for k in range(len(out)):
        nudge = _NUDGE if k == output else 0.0
        for i in range(out.shape[1]):
            out[k, i] = rows.eta[k, i] + nudge
    losses.loss_and_gradient(loss, out, rows.work)


@helper
def _weighted_gram(rows: Rows, roots: Vector) -> None:
    """The lower triangle of `block`, for weights with these square roots."""
    keep_out_of_line()
    count, n = rows.columns.shape
    for j in range(count):
        for i in range(n):
            rows.scaled[j, i] = rows.columns[j, i] * roots[i]
    dsyrk((UPPER, TRANSPOSED, count, n, 1.0, rows.scaled, n, 0.0, rows.block, count))


@helper
def _add_block(block: Matrix, sign: float, row_output: int, column_output: int, hessian: Matrix) -> None:
    keep_out_of_line()
    outputs = len(hessian) // len(block)
    for i in range(len(block)):
        for j in range(len(block)):
            hessian[i * outputs + row_output, j * outputs + column_output] += sign * block[max(i, j), min(i, j)]
