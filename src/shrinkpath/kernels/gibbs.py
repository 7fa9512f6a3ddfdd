"""One Markov chain for y ~ N(Xβ, σ²I), with p(σ²) ∝ 1/σ² and β_j ~ N(0, σ²τ_j²).

τ_j is the global scale 1/λ times a local scale, whose law makes the prior Laplace or the horseshoe. An iteration
moves λ with β and σ integrated out, draws σ and then β from the same Cholesky factor, and renews the scales.
"""

import math
from typing import Annotated, NamedTuple

import numba
import numpy as np

from shrinkpath.kernels import cholesky
from shrinkpath.kernels.blas import LOWER, PLAIN, TRANSPOSED, dsyrk, dtrsv
from shrinkpath.kernels.compile import Matrix, Stack, Vector, helper, inlined, kernel
from shrinkpath.kernels.vectors import TINY, add_multiple, clear, copy, dot

Random = Annotated[np.random.Generator, numba.typeof(np.random.default_rng(0))]

# Under the Laplace prior λ² is exponential with this rate (Park and Casella).
RATE = 1.78
# A squared pivot below this share of its diagonal entry is mostly rounding error.
_LOST_PIVOT = 1e-13
_PANEL = 16
# Warm-up tunes the step in log λ to this rate of acceptance, which is the best for one dimension.
_BEST_ACCEPTANCE = 0.44


class Target(NamedTuple):
    """The posterior. The residual sum of squares is leftover + ‖response − columnsᵀβ‖²."""

    columns: Matrix  # one a row
    response: Vector
    leftover: float
    df: float
    squares: Vector  # of each column's norm
    products: Vector  # of each column with the response
    gram: Matrix  # empty in the wide form
    wide: bool  # factor a matrix of the rows' size, and not the columns'
    horseshoe: bool
    learns_lam: bool


class Chain(NamedTuple):
    """A chain's state, which `advance` updates, and its scratch space."""

    lam: Vector  # one number
    step: Vector  # one number: the spread of proposals for log λ
    scales: Vector  # τ
    theta: Vector  # β / σ
    residual: Vector
    solution: Vector  # of the factored system
    scaled_columns: Matrix  # empty in the tall form
    signal: Matrix  # T XᵀX T, or X T² Xᵀ in the wide form, where T = diag(τ)
    factors: Stack  # of I + signal: at the current λ and the proposed one
    floors: Vector


class Record(NamedTuple):
    """Where iteration i goes: row i // thin. The last to write a row is the one that is kept."""

    values: Matrix  # β, then σ and λ
    thin: int
    tuning: bool


@kernel
def advance(target: Target, chain: Chain, random: Random, record: Record, start: int, stop: int) -> bool:
    """Run these iterations. False means that the scales have outgrown floating point."""
    p = chain.scales.size
    for iteration in range(start, stop):
        _form_signal(target, chain)
        factor = chain.factors[0]
        density, squares = _integrated(target, chain, factor, 1.0)
        if not math.isfinite(density):
            return False

        if target.learns_lam:
            stretch = math.exp(chain.step[0] * random.standard_normal())  # of every τ_j
            proposed, proposed_squares = _integrated(target, chain, chain.factors[1], stretch)
            gain = proposed + _log_prior(target, chain.lam[0] / stretch) - density - _log_prior(target, chain.lam[0])
            surprise = -_BEST_ACCEPTANCE
            if gain > -random.standard_exponential():
                surprise += 1
                factor = chain.factors[1]
                squares = proposed_squares
                chain.lam[0] /= stretch
                for j in range(p):
                    chain.scales[j] *= stretch
            if record.tuning:
                chain.step[0] *= math.exp(surprise / math.sqrt(iteration + 1))

        sigma = math.sqrt(squares / (2 * random.standard_gamma(target.df / 2)))
        if target.wide:
            _draw_wide(target, chain, random, factor, sigma)
        else:
            _draw_tall(target, chain, random, factor, sigma)

        row = record.values[iteration // record.thin]
        for j in range(p):
            row[j] = sigma * chain.theta[j]
        row[p] = sigma
        row[p + 1] = chain.lam[0]

        if target.horseshoe:
            _renew_horseshoe(target, chain, random, sigma)
        else:
            _renew_laplace(target, chain, random)
    return True


@inlined
def _log_prior(target: Target, lam: float) -> float:
    """The density of log λ, up to a constant. The reciprocal of a half-Cauchy is half-Cauchy."""
    if target.horseshoe:
        return -math.log(lam + 1 / lam)
    return 2 * math.log(lam) - RATE * lam * lam


@inlined
def _form_signal(target: Target, chain: Chain) -> None:
    """Fill the upper triangle of `signal`."""
    p, rows = target.columns.shape
    for j in range(p):
        if target.wide:
            out = chain.scaled_columns[j]
            clear(out)
            add_multiple(chain.scales[j], target.columns[j], out)
        else:
            out = chain.signal[j, j:]
            entries = target.gram[j, j:]
            scales = chain.scales[j:]
            own = scales[0]
            for k in range(out.size):
                out[k] = own * entries[k] * scales[k]
    if target.wide:
        dsyrk((LOWER, PLAIN, rows, p, 1.0, chain.scaled_columns, rows, 0.0, chain.signal, rows))


@helper
def _factor(chain: Chain, factor: Matrix, multiple: float) -> float:
    """Factor I + multiple × signal. Returns half its log determinant, or NaN if the factor has no digits left."""
    size = len(factor)
    for i in range(size):
        out = factor[i, i:]
        entries = chain.signal[i, i:]
        for k in range(out.size):
            out[k] = multiple * entries[k]
        out[0] += 1
        chain.floors[i] = _LOST_PIVOT * out[0]
    for first in range(0, size, _PANEL):
        cholesky.extend(factor, first, min(first + _PANEL, size), chain.floors[first:])
    total = 0.0
    for i in range(size):
        if not factor[i, i] ** 2 > 2 * chain.floors[i]:
            return math.nan
        total += math.log(factor[i, i])
    return total


@helper
def _integrated(target: Target, chain: Chain, factor: Matrix, stretch: float) -> tuple[float, float]:
    """With β and σ integrated out at the scales stretch × τ: the log likelihood, and the penalised sum of squares."""
    half_log_determinant = _factor(chain, factor, stretch * stretch)
    size = len(factor)
    solution = chain.solution
    if target.wide:
        copy(target.response, solution)
        dtrsv((LOWER, PLAIN, PLAIN, size, factor, size, solution, 1))
        squares = dot(solution, solution)
    else:
        for j in range(size):
            solution[j] = stretch * chain.scales[j] * target.products[j]
        cholesky.solve(factor, size, solution)
        # From the residuals, since yᵀy less the explained part would cancel in a close fit.
        copy(target.response, chain.residual)
        for j in range(size):
            add_multiple(-stretch * chain.scales[j] * solution[j], target.columns[j], chain.residual)
        squares = dot(solution, solution) + dot(chain.residual, chain.residual)
    squares += target.leftover
    return -half_log_determinant - target.df / 2 * math.log(squares), squares


@inlined
def _draw_tall(target: Target, chain: Chain, random: Random, factor: Matrix, sigma: float) -> None:
    """θ/τ is normal, with the factored matrix as its precision."""
    p = chain.scales.size
    solution = chain.solution
    for j in range(p):
        solution[j] = chain.scales[j] * target.products[j] / sigma
    dtrsv((LOWER, PLAIN, PLAIN, p, factor, p, solution, 1))
    for j in range(p):
        solution[j] += random.standard_normal()
    dtrsv((LOWER, TRANSPOSED, PLAIN, p, factor, p, solution, 1))
    for j in range(p):
        chain.theta[j] = chain.scales[j] * solution[j]


@inlined
def _draw_wide(target: Target, chain: Chain, random: Random, factor: Matrix, sigma: float) -> None:
    """Draw θ and a response from the prior, then correct θ for that response's error (Bhattacharya and others)."""
    p, rows = target.columns.shape
    solution = chain.solution
    for i in range(rows):
        solution[i] = target.response[i] / sigma - random.standard_normal()
    for j in range(p):
        chain.theta[j] = chain.scales[j] * random.standard_normal()
        add_multiple(-chain.theta[j], target.columns[j], solution)
    cholesky.solve(factor, rows, solution)
    for j in range(p):
        chain.theta[j] += chain.scales[j] ** 2 * dot(solution, target.columns[j])


@inlined
def _renew_laplace(target: Target, chain: Chain, random: Random) -> None:
    """Draw λ given θ with τ integrated out, and then τ."""
    p = chain.scales.size
    if target.learns_lam:
        total = 0.0
        for j in range(p):
            total += abs(chain.theta[j])
        # The density is λ^(p+1) exp(−λ total − RATE λ²). A tangent to the square bounds it by a gamma.
        touching = 2 * (p + 2) / (total + math.sqrt(total * total + 8 * RATE * (p + 2)))
        while True:
            chain.lam[0] = random.standard_gamma(p + 2.0) / (total + 2 * RATE * touching)
            if RATE * (chain.lam[0] - touching) ** 2 < random.standard_exponential():
                break
    lam = chain.lam[0]
    for j in range(p):
        # 1/τ² is inverse Gaussian. These are the two roots of Michael, Schucany and Haas, in a form that cannot cancel.
        middle = abs(chain.theta[j]) / lam
        shift = (random.standard_normal() / lam) ** 2 / 2
        variance = middle + shift + math.sqrt(shift * (shift + 2 * middle))
        if random.random() * (variance + middle) > variance:
            variance = middle * middle / variance
        chain.scales[j] = math.sqrt(variance)


@inlined
def _renew_horseshoe(target: Target, chain: Chain, random: Random, sigma: float) -> None:
    """Let each coefficient jump, then take Gibbs steps in τ and λ through Makalic and Schmidt's auxiliary rates."""
    p, rows = target.columns.shape
    residual = chain.residual
    for i in range(rows):
        residual[i] = target.response[i] / sigma
    for j in range(p):
        add_multiple(-chain.theta[j], target.columns[j], residual)
    lam = chain.lam[0]
    total_rate = 0.0
    for j in range(p):
        _jump(target, chain, random, j)
        rate = random.standard_exponential() / (1 / chain.scales[j] ** 2 + lam * lam)
        chain.scales[j] = math.sqrt((rate + chain.theta[j] ** 2 / 2) / (random.standard_exponential() + TINY))
        total_rate += rate
    if target.learns_lam:
        total_rate += random.standard_exponential() / (1 + lam * lam)
        chain.lam[0] = math.sqrt(random.standard_gamma((p + 1) / 2) / total_rate)


@inlined
def _jump(target: Target, chain: Chain, random: Random, j: int) -> None:
    """Move τ_j with θ_j integrated out, then draw θ_j.

    Gibbs steps alone cross between the spike at zero and the tail by a slow random walk. This proposes from an even
    mixture of two half-Cauchy laws: the prior, and one as wide as the coefficient that the residual asks for.
    """
    square = target.squares[j]
    score = dot(chain.residual, target.columns[j]) + square * chain.theta[j]
    narrow = 1 / chain.lam[0]
    broad = math.sqrt(score * score + square) / square
    proposed = abs(random.standard_normal() / random.standard_normal()) * (narrow if random.random() < 0.5 else broad)

    # Each of these is τ², and then the variance of θ_j given τ and the other coefficients.
    old_square = chain.scales[j] ** 2
    new_square = proposed * proposed
    variance = old_square / (1 + square * old_square)
    new_variance = new_square / (1 + square * new_square)
    ratio = math.exp(score * score * (new_variance - variance) / 2)
    ratio *= math.sqrt((1 + square * old_square) / (1 + square * new_square))
    ratio *= _proposal_over_prior(old_square, narrow, broad) / _proposal_over_prior(new_square, narrow, broad)
    if random.random() < ratio:
        chain.scales[j] = proposed
        variance = new_variance

    theta = variance * score + math.sqrt(variance) * random.standard_normal()
    add_multiple(chain.theta[j] - theta, target.columns[j], chain.residual)
    chain.theta[j] = theta


@inlined
def _proposal_over_prior(square: float, narrow: float, broad: float) -> float:
    """Up to a constant, at τ² = square."""
    return 1 + broad * (narrow * narrow + square) / (narrow * (broad * broad + square))
