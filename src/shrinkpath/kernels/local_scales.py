"""Updates of the prior scales τ, under the Laplace prior and the horseshoe."""

import math

from shrinkpath.kernels.blas import LOWER, PLAIN, RIGHT, TRANSPOSED, dgemm, dtrsm
from shrinkpath.kernels.compile import Matrix, Stack, Vector, helper, inlined
from shrinkpath.kernels.gibbs_state import RATE, Chain, Random, Target
from shrinkpath.kernels.vectors import TINY, add_multiple, clear, copy, dot

# A column's leverage is τ² xᵀM⁻¹x, where M is the response's covariance without it. `collapsed_sweep` leaves moves
# below the first to the cheaper steps, and those above the second too, since taking the column out of M would cancel.
_LEAST_LEVERAGE = 1.0
_MOST_LEVERAGE = 1e5
# Proposals for each column in that sweep. They cost little beside the column's product with M⁻¹.
_TRIES = 3


@inlined
def renew_laplace(target: Target, chain: Chain, random: Random) -> None:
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
def renew_horseshoe(target: Target, chain: Chain, random: Random, sigma: float) -> None:
    """Let each coefficient jump, then take Gibbs steps in τ and λ through Makalic and Schmidt's auxiliary rates."""
    p, rows = target.columns.shape
    residual = chain.residual
    for i in range(rows):
        residual[i] = target.response[i] / sigma
    for j in range(p):
        add_multiple(-chain.theta[j], target.columns[j], residual)
    for j in range(p):
        if target.twins[j] >= 0 and random.random() < 0.5:
            _swap(target, chain, random, j, target.twins[j])
    lam = chain.lam[0]
    total_rate = 0.0
    for j in range(p):
        square = target.squares[j]
        score = dot(residual, target.columns[j]) + square * chain.theta[j]
        prior_variance = _jump(random, chain.scales[j] ** 2, square, score, lam, 1)
        variance = prior_variance / (1 + square * prior_variance)
        theta = variance * score + math.sqrt(variance) * random.standard_normal()
        add_multiple(chain.theta[j] - theta, target.columns[j], residual)

        rate = random.standard_exponential() / (1 / prior_variance + lam * lam)
        chain.scales[j] = math.sqrt((rate + theta * theta / 2) / (random.standard_exponential() + TINY))
        total_rate += rate
    if target.learns_lam:
        total_rate += random.standard_exponential() / (1 + lam * lam)
        chain.lam[0] = math.sqrt(random.standard_gamma((p + 1) / 2) / total_rate)


@inlined
def _swap(target: Target, chain: Chain, random: Random, j: int, k: int) -> None:
    """Propose that two columns exchange θ and τ, which leaves the prior as it is.

    The horseshoe gives a strong effect to one twin or the other, and has little mass on the way between.
    """
    first = target.columns[j]
    second = target.columns[k]
    product = dot(first, second)
    sign = math.copysign(1.0, product)
    change = sign * chain.theta[k] - chain.theta[j]  # in θ_j
    score = dot(chain.residual, first) - sign * dot(chain.residual, second)
    square = target.squares[j] + target.squares[k] - 2 * abs(product)
    if change * (score - change * square / 2) > -random.standard_exponential():
        add_multiple(-change, first, chain.residual)
        add_multiple(sign * change, second, chain.residual)
        chain.theta[j], chain.theta[k] = sign * chain.theta[k], sign * chain.theta[j]
        chain.scales[j], chain.scales[k] = chain.scales[k], chain.scales[j]


@inlined
def collapsed_sweep(target: Target, chain: Chain, random: Random, factor: Matrix, sigma: float) -> None:
    """In the wide form, let each of the horseshoe's τ_j jump with all of β integrated out. Keeps `signal` in step.

    Wide data can be fitted almost exactly, and then no coefficient can leave unless the others make up for it.
    `factor` is that of M = I + signal. A jump changes M by rank one, and a block's changes are made together.
    """
    p, rows = target.columns.shape
    inverse = chain.inverse
    for i in range(rows):
        clear(inverse[i])
        inverse[i, i] = 1
    dtrsm((RIGHT, LOWER, TRANSPOSED, PLAIN, rows, rows, 1.0, factor, rows, inverse, rows))
    dtrsm((RIGHT, LOWER, PLAIN, PLAIN, rows, rows, 1.0, factor, rows, inverse, rows))
    for first in range(0, p, len(chain.images)):
        count = min(len(chain.images), p - first)
        block = target.columns[first:]
        dgemm((PLAIN, PLAIN, rows, count, rows, 1.0, inverse, rows, block, rows, 0.0, chain.images, rows))
        moved = 0
        for k in range(count):
            image = chain.images[k]
            old = chain.scales[first + k] ** 2
            square = dot(image, block[k])
            remainder = 1 - old * square  # dividing by it takes the column out of M
            if not (square > 0 and remainder * (1 + _MOST_LEVERAGE) > 1):
                continue
            score = dot(image, target.response) / sigma
            new = _jump(random, old, square / remainder, score / remainder, chain.lam[0], _TRIES)
            if new == old or not _LEAST_LEVERAGE < max(old, new) * square / remainder < _MOST_LEVERAGE:
                continue

            chain.scales[first + k] = math.sqrt(new)
            multiple = (old - new) / (remainder + new * square)  # Sherman and Morrison
            for later in range(k + 1, count):
                add_multiple(multiple * dot(image, block[later]), image, chain.images[later])
            _note_rank_one(chain.inverse_update, moved, multiple, image)
            _note_rank_one(chain.signal_update, moved, new - old, block[k])
            moved += 1
        _apply(chain.inverse_update, moved, inverse)
        _apply(chain.signal_update, moved, chain.signal)


@helper
def _note_rank_one(update: Stack, place: int, multiple: float, vector: Vector) -> None:
    copy(vector, update[0, place])
    clear(update[1, place])
    add_multiple(multiple, vector, update[1, place])


@helper
def _apply(update: Stack, count: int, matrix: Matrix) -> None:
    size = len(matrix)
    dgemm((PLAIN, TRANSPOSED, size, size, count, 1.0, update[0], size, update[1], size, 1.0, matrix, size))


@helper
def _jump(random: Random, variance: float, square: float, score: float, lam: float, tries: int) -> float:
    """Metropolis steps from τ² = variance, for a θ whose log likelihood is score·θ − square·θ²/2, integrated out.

    Gibbs steps alone cross between the horseshoe's spike and its tail by a slow random walk. These propose from an even
    mixture of two half-Cauchy laws: the prior, and one as wide as the θ that the likelihood asks for.
    """
    narrow = 1 / lam
    broad = math.sqrt(score * score + square) / square
    for _ in range(tries):
        cauchy = random.standard_normal() / random.standard_normal()
        proposed = (cauchy * (narrow if random.random() < 0.5 else broad)) ** 2
        spread = 1 + square * variance
        proposed_spread = 1 + square * proposed
        ratio = math.exp(score * score * (proposed - variance) / (2 * spread * proposed_spread))
        ratio *= math.sqrt(spread / proposed_spread)
        ratio *= _proposal_over_prior(variance, narrow, broad) / _proposal_over_prior(proposed, narrow, broad)
        if random.random() < ratio:
            variance = proposed
    return variance


@inlined
def _proposal_over_prior(variance: float, narrow: float, broad: float) -> float:
    """Up to a constant, at τ² = variance."""
    return 1 + broad * (narrow * narrow + variance) / (narrow * (broad * broad + variance))
