"""Chains on threads, run until they have converged. Each has its own stream of random numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from shrinkpath import parallel
from shrinkpath.errors import ConvergenceError, DataError
from shrinkpath.kernels.gibbs import advance
from shrinkpath.kernels.gibbs_state import Chain, Record, Target
from shrinkpath.kernels.vectors import TINY
from shrinkpath.methods.bayesian.convergence import LEAST_ESS, MOST_R_HAT, Mixing, mixing
from shrinkpath.methods.bayesian.reduction import Reduction
from shrinkpath.progress import progress_bar

PRIORS = ("laplace", "horseshoe")
WARM_UP = 200
# The limit on chains × draws × coefficients.
MOST_VALUES = 10**8
# Chains that have not converged grow until they hold this many draws together, and only then are thinned. With fewer,
# even independent draws would fail the test by chance.
ENOUGH_DRAWS = 4000
# When the chains are thinned, this share of each is renewed. More than half, so that its start is dropped as well.
_RENEWED = 0.6
# A chain returns to Python, to show progress and to see Ctrl-C, after about this many multiplications.
_BETWEEN_CHECKS = 2e8
# The cost, in multiplications, of the random numbers and roots for one coefficient.
_COLUMN_COST = 2000
# The horseshoe's collapsed sweep multiplies this many columns at a time.
_SWEPT_AT_ONCE = 32
# Columns are twins if their correlation is above this. They are searched for this many at a time.
_TWIN_CORRELATION = 0.9
_SEARCHED_AT_ONCE = 256
# Metropolis steps for λ in an iteration: more where it mixes slowly, or where a factor costs little beside the rest.
_LAM_STEPS = {("laplace", "tall"): 1, ("laplace", "wide"): 3, ("horseshoe", "tall"): 2, ("horseshoe", "wide"): 5}


@dataclass(frozen=True)
class Request:
    """What to sample, and for how long."""

    prior: str
    lam: float | None
    draws: int
    streams: Sequence[np.random.Generator]  # one for each chain
    max_iterations: int


class Run(NamedTuple):
    """Chains that have converged."""

    draws: np.ndarray  # by chain, draw and quantity: the coefficients, σ and λ
    mixing: Mixing
    iterations: int
    thin: int


def run(reduction: Reduction, request: Request, names: Sequence) -> Run:
    """`names` are those of the coefficients."""
    target = _target(reduction, request)
    chains = [_Runner(target, request.lam, stream, reduction) for stream in request.streams]
    varying = np.r_[reduction.varying, len(names)]
    if request.lam is None:
        varying = np.r_[varying, len(names) + 1]

    kept = np.empty((len(chains), 0, len(names) + 2))
    iterations = 0
    thin = 1
    count = request.draws
    while True:
        cost = count * thin + (0 if iterations else WARM_UP)
        description = "sampling on" if iterations else "sampling"
        with progress_bar(len(chains) * cost, description, "iteration") as progress:
            fresh = parallel.map_over(partial(_Runner.sample, count=count, thin=thin, progress=progress), chains)
        iterations += cost
        kept = np.concatenate([kept, fresh], axis=1)
        del fresh
        found = mixing(kept, varying)
        if found.converged:
            return Run(kept, found, iterations, thin)

        length = kept.shape[1]
        if len(chains) * length < ENOUGH_DRAWS:
            count = min(length, -(-ENOUGH_DRAWS // len(chains)) - length)
        else:
            thin *= 2
            count = int(np.ceil(_RENEWED * length))
            kept = kept[:, length + 1 - 2 * (length - count) :: 2]
        if iterations + count * thin > request.max_iterations:
            raise _unconverged(found, [*names, "sigma", "lam"], iterations, request)


def _unconverged(found: Mixing, names: list, iterations: int, request: Request) -> ConvergenceError:
    split, slowest = np.nanargmax(found.r_hat), np.nanargmin(found.ess)
    return ConvergenceError(
        f"The chains have not converged after {iterations:,} iterations each. The largest R-hat is "
        f"{found.r_hat[split]:.3f}, for {names[split]!r}, and may be at most {MOST_R_HAT}. The least effective sample "
        f"size is {found.ess[slowest]:,.0f}, for {names[slowest]!r}, and must be {LEAST_ESS}. Raise max_iterations "
        f"from {request.max_iterations:,}, or leave out columns that nearly repeat others."
    )


def _target(reduction: Reduction, request: Request) -> Target:
    horseshoe = request.prior == "horseshoe"
    if reduction.fits_exactly and (horseshoe or request.lam is None):
        raise DataError(
            "The columns fit the response exactly with observations to spare, so the noise level collapses to 0 and "
            "there is no posterior. Remove repeated rows, or a column that gives the response away, or fix lam with "
            "the Laplace prior."
        )
    matrix, response, leftover = reduction.root
    rows, p = matrix.shape
    # Without residual degrees of freedom λ can come near 0, where only the smaller matrix keeps its rank.
    wide = rows < p and (rows >= reduction.df or 3 * rows < 2 * p)
    columns = np.ascontiguousarray(matrix.T)
    squares = np.maximum(np.vecdot(columns, columns), np.sqrt(TINY))
    return Target(
        columns=columns,
        response=np.ascontiguousarray(response),
        leftover=leftover,
        df=float(reduction.df),
        squares=squares,
        products=columns @ response,
        gram=np.empty((0, 0)) if wide else columns @ columns.T,
        twins=_twins(columns / np.sqrt(squares)[:, None]) if horseshoe else np.full(p, -1),
        wide=wide,
        horseshoe=horseshoe,
        learns_lam=request.lam is None,
        lam_steps=0 if request.lam is not None else _LAM_STEPS[request.prior, "wide" if wide else "tall"],
    )


def _twins(directions: np.ndarray) -> np.ndarray:
    """For each of these unit vectors, the nearest of those before it, or −1 if none is near. Copies form one tree."""
    twins = np.full(len(directions), -1)
    for first in range(0, len(directions), _SEARCHED_AT_ONCE):
        part = slice(first, first + _SEARCHED_AT_ONCE)
        sizes = np.tril(np.abs(directions[part] @ directions[: part.stop].T), first - 1)
        twins[part] = np.where(sizes.max(axis=1) > _TWIN_CORRELATION, sizes.argmax(axis=1), -1)
    return twins


class _Runner:
    """One chain, from a random start."""

    def __init__(self, target: Target, lam: float | None, random: np.random.Generator, reduction: Reduction) -> None:
        self._target = target
        self._random = random
        self._reduction = reduction
        self._is_warm = False
        p, rows = target.columns.shape
        size = rows if target.wide else p
        self._between_checks = 1 + int(_BETWEEN_CHECKS / (p * (size * size + _COLUMN_COST)))
        # Starts that lie far apart let R̂ show a chain that has not found the others.
        self._lam = np.array([np.exp(random.uniform(-2, 2)) if lam is None else lam])
        self._scales = np.exp(random.uniform(-2, 2, p)) / self._lam
        self._step = np.array([1.0])

    def sample(self, count: int, thin: int, progress: Callable[[int], None]) -> np.ndarray:
        """The next draws, in the data's units."""
        width = len(self._scales) + 2
        state = self._state()
        if not self._is_warm:
            self._advance(state, Record(np.empty((1, width)), WARM_UP, tuning=True), progress)
            self._is_warm = True
        record = Record(np.empty((count, width)), thin, tuning=False)
        self._advance(state, record, progress)
        draws = self._reduction.in_data_units(record.values, self._random)
        if not np.isfinite(draws).all():
            raise DataError("A coefficient is too large for floating point. Rescale the response or the columns.")
        return draws

    def _state(self) -> Chain:
        """With fresh scratch space, which only the chains that are running then hold."""
        p, rows = self._target.columns.shape
        size = rows if self._target.wide else p
        swept = rows if self._target.wide and self._target.horseshoe else 0
        return Chain(
            lam=self._lam,
            step=self._step,
            scales=self._scales,
            theta=np.empty(p),
            residual=np.empty(rows),
            solution=np.empty(size),
            scaled_columns=np.empty((p if self._target.wide else 0, rows)),
            signal=np.zeros((size, size)),
            factors=np.empty((2, size, size)),
            floors=np.empty(size),
            inverse=np.empty((swept, swept)),
            images=np.empty((_SWEPT_AT_ONCE, swept)),
            inverse_update=np.empty((2, _SWEPT_AT_ONCE, swept)),
            signal_update=np.empty((2, _SWEPT_AT_ONCE, swept)),
        )

    def _advance(self, state: Chain, record: Record, progress: Callable[[int], None]) -> None:
        total = len(record.values) * record.thin
        for start in range(0, total, self._between_checks):
            parallel.checkpoint()
            stop = min(start + self._between_checks, total)
            if not advance(self._target, state, self._random, record, start, stop):
                raise ConvergenceError(
                    "The coefficients grew too large beside the noise for floating point. Either a few columns fit "
                    "the response almost exactly, or lam or a penalty factor is very small. Give such columns a "
                    "penalty factor of 0, or raise lam."
                )
            progress(stop - start)
