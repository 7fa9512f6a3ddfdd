"""The parts of a Hessian that row weights alone do not give: between classes, and within Cox's risk sets."""

from itertools import combinations

import numpy as np

from shrinkpath import costs, parallel
from shrinkpath.design import Design
from shrinkpath.design.slabs import Slabs
from shrinkpath.families.base import Likelihood


def risk_set_means(design: Design, likelihood: Likelihood, eta: np.ndarray, rough: bool, strata: bool) -> np.ndarray:
    """Z such that Z Zᵀ comes off the Hessian."""
    if rough and design.n > costs.TALL_FOR_PERIODS * design.p:
        pools = likelihood.pooled_rows(eta, costs.RISK_SET_PERIODS)
        if pools is not None:
            return design.tdot(pools).T
    most = costs.risk_set_pools(design.p, rough and not strata)
    parts = parallel.runs(design.p, design.p * design.n // costs.RISK_SET_PIECE)
    return np.vstack(parallel.map_over(lambda part: likelihood.centring(eta, design.select(part).dense(), most), parts))


def class_hessian(
    design: Design, columns: np.ndarray, classes: np.ndarray, diagonal: np.ndarray, coupling: np.ndarray, single: bool
) -> np.ndarray:
    """For coordinates of these columns and classes, given each class's row weights and `Likelihood.coupling`."""
    size = len(columns)
    places = [(classes == k).nonzero()[0] for k in range(len(diagonal))]
    if not costs.suits_one_class_product(design.n, design.p, design.stored, len(diagonal), size):
        return _pair_by_pair(design, columns, places, diagonal, coupling, single)
    dtype = np.float32 if single else np.float64

    def of_rows(rows: slice) -> np.ndarray:
        part = design if rows.stop - rows.start == design.n else design.rows(rows)
        values = part.dense().astype(dtype)[columns]
        coupled = values * coupling[:, rows].astype(dtype)[classes]
        out = coupled @ coupled.T
        out *= -1
        for place, roots in zip(places, np.sqrt(diagonal[:, rows]).astype(dtype), strict=True):
            weighted = values[place] * roots
            out[place[:, None], place] = weighted @ weighted.T
        return out

    first, *others = parallel.runs(design.n, -(-design.n * size // costs.PIECE))
    hessian = of_rows(first)
    for rows in others:
        parallel.checkpoint()
        hessian += of_rows(rows)
    return hessian


def class_hessian_from_pairs(design: Slabs, coupling: np.ndarray) -> np.ndarray:
    """For every coordinate, in order. A shift of all classes changes nothing, so their pairs determine the rest."""
    classes = len(coupling)
    pairs = list(combinations(range(classes), 2))
    out = np.zeros((design.p, classes, design.p, classes))
    blocks = parallel.map_over(lambda pair: design.gram(coupling[pair[0]] * coupling[pair[1]]), pairs)
    for (k, other), block in zip(pairs, blocks, strict=True):
        out[:, k, :, other] = out[:, other, :, k] = -block
        out[:, k, :, k] += block
        out[:, other, :, other] += block
    return out.reshape(design.p * classes, -1)


def _pair_by_pair(
    design: Design,
    columns: np.ndarray,
    places: list[np.ndarray],
    diagonal: np.ndarray,
    coupling: np.ndarray,
    single: bool,
) -> np.ndarray:
    """One product for each pair of classes. `places` are each class's coordinates."""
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
