"""What stands in for a certificate when the answer is a sample."""

from typing import NamedTuple

import numpy as np
import scipy  # loads its slow `special` module only on first use

from shrinkpath import parallel
from shrinkpath.kernels.mixing import diagnose

MOST_R_HAT = 1.01
LEAST_ESS = 400
# Draws are ranked this many at a time, which keeps them in the cache.
_RANKED_AT_ONCE = 100_000


class Mixing(NamedTuple):
    """R̂ and the effective sample size of each quantity; NaN for one that is held fixed."""

    r_hat: np.ndarray
    ess: np.ndarray

    @property
    def converged(self) -> bool:
        return not ((self.r_hat > MOST_R_HAT) | (self.ess < LEAST_ESS)).any()


def mixing(draws: np.ndarray, varying: np.ndarray) -> Mixing:
    """For finite draws by chain, draw and quantity, of which those at the positions `varying` are judged."""
    chains, length, quantities = draws.shape
    even = draws[:, length % 2 :]
    count = chains * even.shape[1]
    scores = scipy.special.ndtri((np.arange(2, 2 * count + 1) / 2 - 3 / 8) / (count + 1 / 4))
    found = Mixing(np.full(quantities, np.nan), np.full(quantities, np.nan))

    def judge(part: slice) -> None:
        chosen = varying[part]
        values = np.ascontiguousarray(even[..., chosen].reshape(count, -1).T)
        r_hat, ess = np.empty((2, len(chosen)))
        diagnose(values.ravel(), values.argsort().ravel(), scores, 2 * chains, r_hat, ess)
        found.r_hat[chosen] = r_hat
        found.ess[chosen] = ess

    parallel.map_over(judge, parallel.runs(len(varying), 1 + len(varying) * count // _RANKED_AT_ONCE))
    return found
