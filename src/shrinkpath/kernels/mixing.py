"""How well chains have mixed: rank-normalised split R̂ and effective sample sizes (Vehtari and others, 2021)."""

import math

import numpy as np

from shrinkpath.kernels.compile import InInts, InVector, Matrix, Vector, helper, kernel
from shrinkpath.kernels.vectors import dot

# The tails' effective sample sizes are those of the quantiles this far from each end.
_TAIL = 0.05


@kernel
def diagnose(values: InVector, order: InInts, scores: InVector, halves: int, r_hat: Vector, ess: Vector) -> None:
    """For each of len(r_hat) quantities: the worse of the bulk and folded R̂, and the least of the bulk and tail ESS.

    A quantity's `values` are its half-chains end to end, and `order` sorts them. `scores` has the normal scores of the
    ranks 1, 1.5, 2 and so on.
    """
    count = values.size // r_hat.size
    series = np.empty(count)
    by_half = series.reshape(halves, count // halves)
    distances = np.empty(count)
    by_distance = np.empty(count, np.int64)
    for quantity in range(r_hat.size):
        own = values[quantity * count : (quantity + 1) * count]
        ranked = order[quantity * count : (quantity + 1) * count]

        _normalise(own, ranked, scores, series)
        within, total = _centre(by_half)
        r_hat[quantity] = math.sqrt(total / within)
        ess[quantity] = _effective_size(by_half, within, total)

        _fold(own, ranked, distances, by_distance)
        _normalise(distances, by_distance, scores, series)
        within, total = _centre(by_half)
        r_hat[quantity] = max(r_hat[quantity], math.sqrt(total / within))

        for share in (_TAIL, 1 - _TAIL):
            quantile = own[ranked[int(share * (count - 1))]]
            for i in range(count):
                series[i] = 1.0 if own[i] <= quantile else 0.0
            within, total = _centre(by_half)
            ess[quantity] = min(ess[quantity], _effective_size(by_half, within, total))


@helper
def _normalise(values: InVector, order: InInts, scores: InVector, out: Vector) -> None:
    """Each value's normal score. Ties share their mean rank."""
    first = 0
    while first < order.size:
        last = first
        while last + 1 < order.size and values[order[last + 1]] == values[order[first]]:
            last += 1
        for place in range(first, last + 1):
            out[order[place]] = scores[first + last]
        first = last + 1


@helper
def _fold(values: InVector, order: InInts, distances: Vector, by_distance: InInts) -> None:
    """The distances from the median of an even number of values, and their order, merged from the two sides."""
    count = order.size
    above = count // 2
    below = above - 1
    median = (values[order[below]] + values[order[above]]) / 2
    for i in range(count):
        distances[i] = abs(values[i] - median)
    for place in range(count):
        if above == count or (below >= 0 and distances[order[below]] <= distances[order[above]]):
            by_distance[place] = order[below]
            below -= 1
        else:
            by_distance[place] = order[above]
            above += 1


@helper
def _centre(chains: Matrix) -> tuple[float, float]:
    """Take each chain's mean from it. Returns the variance within chains, and the estimate of the whole variance."""
    count, length = chains.shape
    squares = 0.0
    sum_of_means = 0.0
    squared_means = 0.0
    for c in range(count):
        chain = chains[c]
        mean = 0.0
        for i in range(length):
            mean += chain[i]
        mean /= length
        for i in range(length):
            chain[i] -= mean
        squares += dot(chain, chain)
        sum_of_means += mean
        squared_means += mean * mean
    between = (squared_means - sum_of_means * sum_of_means / count) / (count - 1)
    return squares / (count * (length - 1)), squares / (count * length) + between


@helper
def _effective_size(chains: Matrix, within: float, total: float) -> float:
    """Geyer's initial monotone sequence, for centred chains. Few lags are needed, so each is summed directly."""
    count, length = chains.shape
    if not total > 0:
        return 0.0
    time = -1.0  # the integrated autocorrelation time
    least = math.inf
    for lag in range(0, length - 1, 2):
        products = 0.0
        for c in range(count):
            products += dot(chains[c, lag:], chains[c]) + dot(chains[c, lag + 1 :], chains[c])
        pair = 2 - (2 * within - products / chains.size) / total
        if pair <= 0:
            break
        least = min(least, pair)
        time += 2 * least
    return chains.size / max(time, 1 / math.log10(chains.size))
