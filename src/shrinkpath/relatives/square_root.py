"""The square-root lasso. Its fit at λ is the lasso's at λσ, where σ is that fit's own root mean square residual."""

from dataclasses import replace
from statistics import NormalDist

import numpy as np

from shrinkpath.errors import ConvergenceError
from shrinkpath.solver.engine import Engine, Progress, Solution
from shrinkpath.solver.path import SMALLEST_SCALE
from shrinkpath.solver.points import leading
from shrinkpath.solver.track import Track

# Below this share of the null model's σ the fit counts as interpolating, and the loss has no gradient there.
_SMALLEST_NOISE = 1e-4


class SquareRootEngine(Engine):
    ends_early = True
    _known: Track | None = None  # the lasso path behind the automatic grid

    @property
    def title(self) -> str:
        return f"Square-root {super().title.lower()}"

    def lasso_lambdas(self, track: Track) -> np.ndarray:
        return track.lambdas * _noise(track)

    def rules(self) -> dict[str, float]:
        """Belloni, Chernozhukov and Wang's λ: with probability 0.95 it exceeds 1.1 × the largest noise gradient."""
        tests = max(int(self.solver.penalised.sum()), 1)
        return {"pivotal": 1.1 * NormalDist().inv_cdf(1 - 0.05 / (2 * tests)) / np.sqrt(self.sample.statistics.n)}

    def grid(self, count: int, min_ratio: float | None) -> np.ndarray:
        """A grid down to where the lasso's own path ends; a geometric one in λ could run into interpolation."""
        lasso = super().solve(super().grid(count, min_ratio), stops_early=True).complete()
        lasso = lasso.take((_noise(lasso) > 10 * self._floor).nonzero()[0])
        if not len(lasso) or lasso.lambdas[0] == 0:
            return np.zeros(1)
        self._known = lasso
        return np.unique(lasso.lambdas / _noise(lasso))[::-1].copy()

    @property
    def _floor(self) -> float:
        return _SMALLEST_NOISE * np.sqrt(2 * self.solver.start.loss)

    def solve(
        self,
        lambdas: np.ndarray,
        *,
        near: Track | None = None,
        stops_early: bool = False,
        max_nonzero: int | None = None,
        progress: Progress | None = None,
    ) -> Solution:
        known, positive = self._bracketing(lambdas), lambdas[lambdas > 0]
        lowest = _ratio(known)[-1] * (1 - 1e-9)
        reachable = positive[(positive >= lowest) | (lowest < 1e-9 * _ratio(known)[0])]
        for _ in range(30):
            guesses, nearest, error = _lasso_lambdas(known, reachable)
            if not (error > self.spec.tol / 100).any():
                break
            more = super().solve(np.unique(guesses[error > self.spec.tol / 100])[::-1].copy()).complete()
            known = Track.join([known, more])
            known = known.take(np.unique(-known.lambdas, return_index=True)[1])
        track = known.take(nearest)
        if len(positive) == len(reachable) < len(lambdas):
            track = Track.join([track, super().solve(np.zeros(1)).complete()])
        if len(track):
            track = self.measured(replace(track, lambdas=lambdas[: len(track)] * _noise(track)))
        solved = leading(track.kkt <= self.spec.tol)
        small = leading(track.active.sum(axis=1) <= (np.inf if max_nonzero is None else max_nonzero))
        failure = None
        if solved < len(lambdas) and (solved < small or small == len(track)):
            failure = ConvergenceError(
                f"At lambda = {lambdas[solved]:.6g} the square-root lasso fits the response exactly, "
                "so its loss has no gradient to certify. Use a larger lambda."
            )
        if progress is not None:
            progress(len(lambdas))
        return Solution(replace(track, lambdas=lambdas[: len(track)]).take(slice(min(solved, small))), failure)

    def _bracketing(self, lambdas: np.ndarray) -> Track:
        """Lasso points, from the null model down to below every positive λ if the data allow."""
        entry = self.solver.entry_lambda(self.penalty.blocks.l1) or 1.0
        known = self._known or super().solve(np.array([entry])).complete()
        lowest = lambdas.min(where=lambdas > 0, initial=np.inf)
        while _ratio(known)[-1] > lowest * (1 + 1e-9) and known.lambdas[-1] > 1e-12 * entry:
            last = known.take([len(known) - 1])
            more = super().solve(last.lambdas * 0.8 ** np.arange(1, 7), near=last).track
            more = more.take((_noise(more) > self._floor).nonzero()[0])
            if not len(more):
                break
            known = Track.join([known, more])
        return known


def _noise(track: Track) -> np.ndarray:
    return np.sqrt(2 * np.maximum(track.loss, 0))


def _ratio(lasso: Track) -> np.ndarray:
    """The square-root lasso's λ at each lasso point. It falls along the path."""
    return np.where(lasso.loss > 0, lasso.lambdas / _noise(lasso), 0)


def _lasso_lambdas(known: Track, lambdas: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A guess at each λ's lasso λ, the nearest known point, and that point's relative error.

    While the active set holds, σ² is linear in the lasso's λ², so 1/λ² is linear in its reciprocal.
    """
    ratio = np.minimum.accumulate(_ratio(known))
    wanted = np.minimum(lambdas, ratio[0])[:, None]
    errors = np.abs(ratio - wanted) / np.maximum(wanted, SMALLEST_SCALE * ratio[0])
    guesses = np.interp(lambdas**-2, ratio**-2, known.lambdas**-2) ** -0.5
    return guesses, errors.argmin(axis=1), np.nan_to_num(errors.min(axis=1))
