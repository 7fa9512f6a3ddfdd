"""The models for the lasso's relatives."""

from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np

from shrinkpath.errors import DataError
from shrinkpath.inference.metrics import SQUARED_CORRELATION, Metric, as_metric
from shrinkpath.inputs import options
from shrinkpath.inputs.dataset import Dataset
from shrinkpath.models import Model
from shrinkpath.progress import progress_bar
from shrinkpath.relatives.adaptive import AdaptiveEngine
from shrinkpath.relatives.lars import LarsEngine
from shrinkpath.relatives.square_root import SquareRootEngine
from shrinkpath.results.cross_validation import CrossValidation, Curve
from shrinkpath.results.fit import Fit
from shrinkpath.results.lars_path import LarsPath
from shrinkpath.selection.cross_validate import each_fold, summarize
from shrinkpath.selection.folds import Folds
from shrinkpath.solver.engine import Engine, Specification
from shrinkpath.solver.samples import Sample
from shrinkpath.solver.track import Track


class AdaptiveLasso(Model):
    """The lasso with each penalty factor divided by |pilot coefficient| ** `power` (Zou 2006).

    `pilot` is "ridge", whose λ is columns / rows in units of the null model's curvature; a number, for a
    ridge λ of your own (as `Ridge(scale_response=False)` takes it); or "unpenalised". Cross-validation
    refits the pilot inside each fold. See `Model` for the other options.
    """

    _l1_ratio = 1.0
    _own_options: ClassVar[dict[str, Any]] = {"pilot": "ridge", "power": 1.0}

    def _load(self, data: Dataset) -> None:
        super()._load(data)
        pilot, named = self._own["pilot"], {"ridge": None, "unpenalised": 0.0}
        if isinstance(pilot, str) and pilot not in named:
            raise DataError(f'pilot must be "ridge", "unpenalised" or a ridge lambda, not {pilot!r}.')
        self._pilot = named[pilot] if isinstance(pilot, str) else options.number("pilot", pilot, 0, np.inf)
        self._power = options.number("power", self._own["power"], 0, 10)

    def _engine(self, sample: Sample, spec: Specification, lambda_count: int) -> Engine:
        return AdaptiveEngine(sample, spec, lambda_count, self._pilot, self._power)


def _require_least_squares(model: Model) -> None:
    if not model._family.quadratic or model._family.multiple:
        raise DataError(f"{type(model).__name__} does not support {model._family!r}: only the Gaussian family.")


class SqrtLasso(Model):
    """‖y − η‖₂/√n + λ‖θ‖₁, whose good λ does not depend on the noise level (Belloni et al. 2011).

    `fit()` uses the rule "pivotal", which needs no cross-validation, and `fit.sigma` is the noise level.
    Gaussian only. See `Model` for the options.
    """

    _l1_ratio = 1.0

    def _load(self, data: Dataset) -> None:
        _require_least_squares(self)
        super()._load(data)

    def _engine(self, sample: Sample, spec: Specification, lambda_count: int) -> Engine:
        if spec.penalty.l1_ratio != 1:
            raise DataError("SqrtLasso does not support l1_ratio: it has no ridge part.")
        return SquareRootEngine(sample, spec, max(lambda_count, 30))

    def fit(self, at: float | str = "pivotal") -> Fit:
        """As `Model.fit`, with the rule "pivotal": λ = 1.1 Φ⁻¹(1 − 0.05 / 2p) / √n."""
        if at != "pivotal":
            return super().fit(at)
        with self._data.working():
            engine = self._engine(self._data.sample, self._spec, 1)
            return Fit(self._data, engine, engine.solve(np.array([engine.rules()["pivotal"]])).complete(), "pivotal")


class Lars(Model):
    """The exact piecewise-linear lasso path. `path()` holds every knot, and the order of entry.

    With `ridge` above 0 it is Zou and Hastie's elastic net, as R's `elasticnet::enet`: the minimiser of
    half the mean squared error + ridge ‖θ‖²/2 + λ‖θ‖₁, times 1 + ridge.
    Gaussian only, without bounds, groups or unpenalised columns. See `Model` for the other options.
    """

    _l1_ratio = 1.0
    _own_options: ClassVar[dict[str, Any]] = {"ridge": 0.0}
    _path_type = LarsPath

    def _load(self, data: Dataset) -> None:
        _require_least_squares(self)
        super()._load(data)
        self._ridge, penalty = options.number("ridge", self._own["ridge"], 0, np.inf), self._spec.penalty
        unsupported = {
            "bounds": penalty.lower is not None or penalty.upper is not None,
            "groups": penalty.groups is not None,
            "a penalty factor of 0": penalty.factors is not None and not penalty.factors.all(),
        }
        for feature in filter(unsupported.get, unsupported):
            raise DataError(f"Lars does not support {feature}. Use Lasso or ElasticNet.")

    def _engine(self, sample: Sample, spec: Specification, lambda_count: int) -> Engine:
        if spec.penalty.l1_ratio != 1:
            raise DataError("Lars does not support l1_ratio. Give its ridge part as ridge=.")
        return LarsEngine(sample, spec, self._ridge)

    def cv(
        self,
        folds: Any = 10,
        seed: Any = 0,
        metric: str | Callable[..., float] | None = None,
        lambdas: Any = None,
        l1_ratio: Any = None,
        gamma: Any = None,
        repeats: int = 1,
        *,
        ridge: Any = None,
        fraction: Any = None,
    ) -> CrossValidation:
        """Search a grid of `ridge` and `fraction`, the L1 norm's share of its final value, as caret does.

        The table has `rmse`, `r2` (the squared correlation) and `mae` for each cell; `metric`, by default
        "rmse", picks the winner. The fractions default to 0, 0.02, ..., 1. See `Model.cv` for the folds.
        """
        if lambdas is not None or l1_ratio is not None or gamma is not None:
            raise DataError("Lars.cv does not support lambdas, l1_ratio or gamma. It searches ridge and fraction.")
        if isinstance(folds, str):
            model, labels = self._named_folds(folds)
            return model.cv(labels, seed, metric, repeats=repeats, ridge=ridge, fraction=fraction)
        ridges = [self._ridge] if ridge is None else options.choices("ridge", ridge, 0, np.inf)
        fractions = np.arange(51) / 50 if fraction is None else np.sort(options.choices("fraction", fraction, 0, 1))
        shown = [as_metric("rmse", self._family), SQUARED_CORRELATION, as_metric("mae", self._family)]
        chosen = SQUARED_CORRELATION if metric == "r2" else as_metric(metric or "rmse", self._family)
        with self._data.working(), progress_bar(len(ridges), "cross-validation") as progress:
            parts, curves = self._folds(folds, seed, repeats, chosen), []
            for value in ridges:
                curves.append(self._curve(LarsEngine(parts.whole, self._spec, value), parts, fractions, chosen, shown))
                progress(1)
        return CrossValidation(curves, chosen, parts)

    def _curve(
        self, engine: LarsEngine, folds: Folds, fractions: np.ndarray, chosen: Metric, shown: list[Metric]
    ) -> Curve:
        metrics = list(dict.fromkeys([chosen, *shown]))

        def points(own: LarsEngine) -> Track:
            return own.solve(own.lambdas_at(fractions)).complete()

        def fit(k: int) -> tuple[Track, list[np.ndarray]]:
            track = points(engine.on(folds.training(k)))
            return track, [folds.score(k, track, metric) for metric in metrics]

        tracks, scores = zip(*each_fold(folds, fit), strict=True)
        by_metric = dict(zip(metrics, np.swapaxes(scores, 0, 1), strict=True))
        more = {"fraction": fractions} | {m.name: summarize(folds, by_metric[m], m)[0] for m in shown}
        path = LarsPath(self._data, engine, points(engine))
        return Curve({"ridge": engine.ridge}, path, list(tracks), *summarize(folds, by_metric[chosen], chosen), more)
