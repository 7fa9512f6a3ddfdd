"""The parts of a Hessian that row weights alone do not give: between classes, and within Cox's risk sets."""

import numpy as np

from shrinkpath import parallel
from shrinkpath.design import Design
from shrinkpath.design.design import PIECE
from shrinkpath.families.base import Likelihood

# With several times more rows than columns, a rough Hessian needs risk-set means over only this many periods.
_PERIODS = 4


def risk_set_means(design: Design, likelihood: Likelihood, eta: np.ndarray, rough: bool, strata: bool) -> np.ndarray:
    """Z such that Z Zᵀ comes off the Hessian."""
    pools = likelihood.pooled_rows(eta, _PERIODS) if rough and design.n > 3 * design.p else None
    if pools is not None:
        return design.tdot(pools).T
    most = max(4 * design.p, 256) if rough and not strata else 2 * PIECE // design.p
    parts = parallel.runs(design.p, design.p * design.n // 250_000)
    return np.vstack(parallel.map_over(lambda part: likelihood.centring(eta, design.select(part).dense(), most), parts))


def class_hessian(
    design: Design, columns: np.ndarray, classes: np.ndarray, diagonal: np.ndarray, coupling: np.ndarray, single: bool
) -> np.ndarray:
    """For coordinates of these columns and classes, given each class's row weights and `Likelihood.coupling`."""
    size, n = len(columns), design.n
    places = [(classes == k).nonzero()[0] for k in range(len(diagonal))]
    # One product for all pairs of classes takes far fewer calls, but gains nothing from shared or sparse columns.
    uneven = size < len(diagonal) * design.p and 8 * design.stored > n * design.p
    if n * size > PIECE or not (uneven or n * size * size < 1e8):
        return _pair_by_pair(design, columns, places, diagonal, coupling, single)
    values = design.dense().astype(np.float32 if single else np.float64)[columns]
    coupled = values * coupling.astype(values.dtype)[classes]
    out = coupled @ coupled.T
    out *= -1
    for place, weights in zip(places, np.sqrt(diagonal).astype(values.dtype), strict=True):
        weighted = values[place] * weights
        out[place[:, None], place] = weighted @ weighted.T
    return out


def _pair_by_pair(
    design: Design,
    columns: np.ndarray,
    places: list[np.ndarray],
    diagonal: np.ndarray,
    coupling: np.ndarray,
    single: bool,
) -> np.ndarray:
    chosen = [columns[place] for place in places]
    designs = [design.select(own) if len(own) == design.p else design.compact(own) for own in chosen]
    out = np.zeros((len(columns),) * 2)

    def fill(pair: tuple[int, int]) -> None:
        k, other = pair
        weights = diagonal[k] if k == other else coupling[k] * coupling[other]
        if np.array_equal(chosen[k], chosen[other]):
            block = designs[k].gram(weights, single)
        else:
            block = designs[k].cross(designs[other], weights)
        out[np.ix_(places[k], places[other])] = block if k == other else -block
        out[np.ix_(places[other], places[k])] = block.T if k == other else -block.T

    used = [k for k, place in enumerate(places) if len(place)]
    parallel.map_over(fill, [(k, j) for k in used for j in used if j <= k])
    return out
