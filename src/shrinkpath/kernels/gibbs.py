"""One Markov chain for y ~ N(Xβ, σ²I), with p(σ²) ∝ 1/σ² and β_j ~ N(0, σ²τ_j²).

τ_j is the global scale 1/λ times a local scale, whose law makes the prior Laplace or the horseshoe. An iteration
moves λ with β and σ integrated out, draws σ and then β from the same Cholesky factor, and renews the scales.
"""

import math

from shrinkpath.kernels import cholesky
from shrinkpath.kernels.blas import LOWER, PLAIN, TRANSPOSED, dsyrk, dtrsv
from shrinkpath.kernels.compile import Matrix, helper, inlined, kernel
from shrinkpath.kernels.gibbs_state import RATE, Chain, Random, Record, Target
from shrinkpath.kernels.local_scales import collapsed_sweep, renew_horseshoe, renew_laplace
from shrinkpath.kernels.vectors import add_multiple, clear, copy, dot

# A squared pivot below this share of its diagonal entry is mostly rounding error.
_LOST_PIVOT = 1e-13
_PANEL = 16
# Warm-up tunes the step in log λ to this rate of acceptance, which is the best for one dimension.
_BEST_ACCEPTANCE = 0.44


@kernel
def advance(target: Target, chain: Chain, random: Random, record: Record, start: int, stop: int) -> bool:
    """Run these iterations. False means that the scales have outgrown floating point."""
    p = chain.scales.size
    for iteration in range(start, stop):
        _form_signal(target, chain)
        density, squares = _integrated(target, chain, chain.factors[0], 1.0)
        if target.horseshoe and target.wide and math.isfinite(density):
            collapsed_sweep(target, chain, random, chain.factors[0], _draw_sigma(target, random, squares))
            density, squares = _integrated(target, chain, chain.factors[0], 1.0)
        if not math.isfinite(density):
            return False

        tuning_rate = 1 / math.sqrt(iteration + 1) if record.tuning else 0.0
        current, squares = _move_lam(target, chain, random, density, squares, tuning_rate)
        sigma = _draw_sigma(target, random, squares)
        if target.wide:
            _draw_wide(target, chain, random, chain.factors[current], sigma)
        else:
            _draw_tall(target, chain, random, chain.factors[current], sigma)

        row = record.values[iteration // record.thin]
        for j in range(p):
            row[j] = sigma * chain.theta[j]
        row[p] = sigma
        row[p + 1] = chain.lam[0]

        if target.horseshoe:
            renew_horseshoe(target, chain, random, sigma)
        else:
            renew_laplace(target, chain, random)
    return True


@inlined
def _move_lam(
    target: Target, chain: Chain, random: Random, density: float, squares: float, tuning_rate: float
) -> tuple[int, float]:
    """Metropolis steps that stretch 1/λ and every τ_j alike, from the results of `_integrated` in the first factor.

    Returns which factor holds the outcome, and its sum of squares.
    """
    current = 0
    stretch = 1.0
    lam = chain.lam[0]
    density += _log_prior(target, lam)
    for _ in range(target.lam_steps):
        proposed = stretch * math.exp(chain.step[0] * random.standard_normal())
        proposed_density, proposed_squares = _integrated(target, chain, chain.factors[1 - current], proposed)
        proposed_density += _log_prior(target, lam / proposed)
        if proposed_density > density - random.standard_exponential():
            current = 1 - current
            stretch = proposed
            density = proposed_density
            squares = proposed_squares
            chain.step[0] *= math.exp(tuning_rate)
        chain.step[0] *= math.exp(-tuning_rate * _BEST_ACCEPTANCE)
    chain.lam[0] = lam / stretch
    for j in range(chain.scales.size):
        chain.scales[j] *= stretch
    return current, squares


@helper
def _draw_sigma(target: Target, random: Random, squares: float) -> float:
    return math.sqrt(squares / (2 * random.standard_gamma(target.df / 2)))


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
