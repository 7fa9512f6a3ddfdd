"""A model that has a path: solving it, cross-validating it, and fitting one point."""

import copy
import itertools
import numbers
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from shrinkpath.data import dataset, options
from shrinkpath.data.dataset import Dataset
from shrinkpath.data.samples import require_rows
from shrinkpath.errors import DataError
from shrinkpath.fitting.method import Method
from shrinkpath.fitting.objective import Specification
from shrinkpath.fitting.paths import GridRequest, solve_path
from shrinkpath.formula.frames import quoted
from shrinkpath.inference.metrics import Metric, as_metric
from shrinkpath.models import plugin
from shrinkpath.models.regression import Regression, model_class
from shrinkpath.progress import progress_bar
from shrinkpath.resampling.curves import CrossValidator
from shrinkpath.resampling.folds import Folds, make_folds
from shrinkpath.resampling.leave_one_out import LeaveOneOut, has_shortcut
from shrinkpath.resampling.splits import SplitRequest, cluster_codes, make_splits
from shrinkpath.resampling.stability import stability_selection
from shrinkpath.resampling.validation import OuterFolds, Resamples, Tuned
from shrinkpath.results.assessment import Assessment
from shrinkpath.results.cross_validation import CrossValidation
from shrinkpath.results.fit import Fit, point_of
from shrinkpath.results.path import Path
from shrinkpath.results.selection import Selector, refuse_glmnet_spelling
from shrinkpath.results.stability import Stability
from shrinkpath.results.validation import BootstrapValidation, NestedValidation

DEFAULT_POINTS = 100


class Search(NamedTuple):
    """What `cv` was asked to compare, not yet checked. None is an option that was not given."""

    lambdas: Any
    n_lambdas: int | None
    min_ratio: float | None
    max_nonzero: int | None
    l1_ratio: Any
    gamma: Any
    sparsity: Any
    concavity: Any
    ridge: Any
    fraction: Any


@model_class
class Model(Regression):
    """A formula, its data and a penalty: checked, but not yet solved.

    The objective, with weights that sum to 1 and θ the coefficients of the standardised columns, is

        mean loss + λ Σ_j f_j [ l1_ratio·|θ_j| + (1 − l1_ratio)·θ_j² / (2c) ]

    Options:
        family: "gaussian", "binomial", "poisson", "gamma", "inverse_gaussian", "negative_binomial",
            "multinomial", "mgaussian", "cox", "median", "huber", or an object from `shrinkpath.families`.
        weights, offset: a column name, or one value a row.
        frequency: the same, with whole numbers: everything behaves as if each row were repeated that often.
        penalty_factor: the f_j, rescaled to average 1. 0 leaves a column free and infinity excludes it.
        lower, upper: bounds on the coefficients, with lower ≤ 0 ≤ upper. These and `penalty_factor` are
            one number, one a column, or a dict by term or column name.
        groups: "terms", one label a column or a dict by name, for the group penalty √size·‖θ_g‖₂.
        standardize: penalise the coefficients of standardised columns. Results are in the data's units.
        scale_response: for the Gaussian family c is the standard deviation of y; False sets c = 1.
        tol: the largest KKT residual that counts as solved.
        threads: how many to use; by default as many as BLAS does.
        contrasts: "treatment", or "full" for one column a level.
        missing: "warn", "drop", "raise" or "impute", for incomplete rows.
    """

    _path_type: ClassVar[type[Path]] = Path
    _selector_type: ClassVar[type[Selector]] = Selector
    _cross_validation_type: ClassVar[type[CrossValidation]] = CrossValidation
    _most_sparsity: ClassVar[float] = 1.0

    def _method(self, spec: Specification) -> Method:
        """The method that the options name, given the lasso's specification. Each kind of model defines this."""
        raise DataError("Model is only the base class. Use Lasso, Ridge, ElasticNet or another of its subclasses.")

    def _load(self, data: Dataset) -> None:
        super()._load(data)
        self._fitted_by = self._method(self._specification())
        self._fitted_by.check(self._family)

    def path(
        self,
        lambdas: Any = None,
        n_lambdas: int = DEFAULT_POINTS,
        min_ratio: float | None = None,
        max_nonzero: int | None = None,
    ) -> Path:
        """Solve at every λ given, or along an automatic grid.

        The grid has `n_lambdas` points, from where the first column enters down to `min_ratio` of that: by
        default 1e-4, or 0.01 with more columns than rows. It ends early once the fit stops improving.
        With `max_nonzero`, the path ends before the first point that has more nonzero columns.
        """
        return self._path(self._grid_request(lambdas, n_lambdas, min_ratio, max_nonzero))

    def _path(self, request: GridRequest) -> Path:
        with self._data.working(), progress_bar(request.count, "path") as progress:
            fitter = self._fitted_by.bind(self._data.sample, request.count)
            solution = solve_path(fitter, request, progress)
            return self._path_type(self._selector_type(self._data, fitter, solution, request))

    def _grid_request(
        self, lambdas: Any, n_lambdas: int | None, min_ratio: float | None, max_nonzero: int | None
    ) -> GridRequest:
        max_nonzero = options.max_nonzero(max_nonzero)
        if min_ratio is not None:
            options.number("min_ratio", min_ratio, 0, 1, open_ends=True)
        if lambdas is not None:
            given = options.decreasing(lambdas)
            return GridRequest(given, len(given), max_nonzero=max_nonzero, open_ended=False)
        count = options.count("n_lambdas", DEFAULT_POINTS if n_lambdas is None else n_lambdas, 1, options.MOST_LAMBDAS)
        return GridRequest(None, count, min_ratio, max_nonzero, open_ended=min_ratio is None and max_nonzero is None)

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
        cluster: Any = None,
        n_lambdas: int | None = None,
        min_ratio: float | None = None,
        max_nonzero: int | None = None,
        sparsity: Any = None,
        concavity: Any = None,
        ridge: Any = None,
        fraction: Any = None,
    ) -> CrossValidation:
        """Cross-validate the path.

        Args:
            folds: a count, one label a row, a column name (which `.` then leaves out), a scikit-learn
                splitter, (train, test) pairs, or one such pair as a validation set. Counted folds are
                stratified by class or event. "loo" leaves out each row in turn; for Gaussian ridge that
                costs one fit.
            seed: for dealing rows into counted folds.
            metric: "deviance", "mse", "rmse", "mae", "r2", "class", "auc", "concordance", or a function
                metric(y, prediction[, weights]), whose direction is found by scoring perfect predictions.
            lambdas: the grid; by default the automatic one, continued while a better λ may lie past its end.
            l1_ratio: mixes to compare on the same folds.
            gamma: relaxations to compare, from 0 (the unpenalised refit) to 1.
            repeats: how many times to deal the folds afresh.
            cluster: a column name (which `.` then leaves out) or one label a row. A cluster stays in one
                fold, and a splitter gets these as its `groups`.
            n_lambdas, min_ratio, max_nonzero: as in `path`. The search does not pass either limit.
            sparsity, concavity: values to compare as for `l1_ratio`, in a sparse-group lasso or in MCP and SCAD.
            ridge, fraction: the grid that `Lars` searches, in place of λ.
        """
        search = Search(
            lambdas, n_lambdas, min_ratio, max_nonzero, l1_ratio, gamma, sparsity, concavity, ridge, fraction
        )
        return self._search(SplitRequest(folds, seed, repeats, cluster), metric, search)

    def _search(
        self, splits: SplitRequest, metric: str | Callable[..., float] | None, search: Search
    ) -> CrossValidation:
        """Cross-validate a grid of λ for each setting."""
        if search.ridge is not None or search.fraction is not None:
            raise DataError(f"{type(self).__name__}.cv does not support ridge or fraction. Only Lars searches them.")
        ranges = {
            "l1_ratio": (search.l1_ratio, 1),
            "sparsity": (search.sparsity, self._most_sparsity),
            "concavity": (search.concavity, np.inf),
        }
        tuning = {
            name: options.choices(name, given, 0, most) for name, (given, most) in ranges.items() if given is not None
        }
        grid = self._grid_request(search.lambdas, search.n_lambdas, search.min_ratio, search.max_nonzero)
        return self._cross_validate(splits, metric, grid, tuning, search.gamma)

    def _cross_validate(
        self,
        splits: SplitRequest,
        metric: str | Callable[..., float] | None,
        grid: GridRequest,
        tuning: Mapping[str, list[float]],
        gamma: Any = None,
    ) -> CrossValidation:
        """`tuning` holds the values to try for each of the method's options."""
        model, splits = self._with_columns_read(splits)
        data, rows = model._data, model._data.sample.in_memory
        gammas = None if gamma is None else options.choices("gamma", gamma, 0, 1)
        settings = [dict(zip(tuning, values, strict=True)) for values in itertools.product(*tuning.values())]
        methods = [model._for_cross_validation().tuned(setting) for setting in settings]
        with data.working():
            score = as_metric(metric, self._family, None if rows is None else rows.outcome)
            if isinstance(splits.folds, str):  # "loo"
                plain = not tuning and gammas is None and splits.cluster is None
                if plain and (shortcut := model._leave_one_out(score, grid)):
                    return shortcut
                splits = splits.leaving_one_out(data)
            folds = model._folds(splits, score)
            metrics = model._metrics(score, folds)
            with progress_bar(grid.count * (len(folds.names) + 1) * len(methods), "cross-validation") as progress:
                validator = CrossValidator(folds, metrics, gammas, progress)
                curves = [
                    curve
                    for method, setting in zip(methods, settings, strict=True)
                    for curve in validator.curves(method.bind(folds.whole, grid.count), grid, setting)
                ]
        return self._cross_validation_type(data, curves, metrics[0], folds, grid, self._path_type, self._selector_type)

    def _for_cross_validation(self) -> Method:
        return self._fitted_by

    def _metrics(self, metric: Metric, folds: Folds) -> list[Metric]:
        """The metric that picks the winner, then any others for the table."""
        return [metric]

    def _with_columns_read(self, splits: SplitRequest) -> tuple[Self, SplitRequest]:
        """The request with labels in place of column names, and the model without those columns."""
        names = {role: name for role in ("folds", "cluster") if isinstance(name := getattr(splits, role), str)}
        if names.get("folds") == "loo" and "loo" not in getattr(self._data.table, "columns", ()):
            del names["folds"]
        if not names:
            return self, splits
        model = self._without_columns(list(names.values()))
        return model, replace(splits, **{role: self._data.labels_in(name) for role, name in names.items()})

    def _folds(self, splits: SplitRequest, metric: Metric) -> Folds:
        data, rows = self._data, self._data.sample.in_memory
        if rows is not None:
            return make_folds(data, rows, make_splits(data, rows, splits))
        from shrinkpath import partitioned

        return partitioned.make_folds(data, splits, metric)

    def _leave_one_out(self, metric: Metric, grid: GridRequest) -> CrossValidation | None:
        """The result from one decomposition, where there is one."""
        rows = require_rows(self._data.sample, 'folds="loo"')
        fitter = self._fitted_by.bind(rows, grid.count)
        if not has_shortcut(fitter, rows, metric):
            return None
        folds = LeaveOneOut(self._data, rows, fitter.objective)
        return CrossValidation(self._data, [folds.curve(fitter, grid, metric)], metric, folds, grid)

    def fit(self, at: float | str = "min") -> Fit:
        """The Fit at a λ or by a rule. "min" and "1se" cross-validate first; other rules are `Path.at`'s.

        For a Gaussian lasso, "plugin" sets λ and each column's factor from the size of the noise, without resampling.
        """
        refuse_glmnet_spelling(at)
        if isinstance(at, str) and at == "plugin":
            return plugin.fit(self._data, self._fitted_by)
        if isinstance(at, str):
            return (self.cv() if at in ("min", "1se") else self.path()).at(at)
        position = options.number("at", at, 0, np.inf)
        return self._path(GridRequest(np.array([position]), 1, open_ended=False)).at(position)

    def validate(
        self,
        folds: Any = 10,
        repeats: int = 1,
        at: float | str = "min",
        seed: Any = 0,
        cluster: Any = None,
        *,
        bootstrap: int | None = None,
        times: Any = None,
        tuning: Mapping[str, Any] | None = None,
    ) -> Assessment:
        """Score the whole procedure, the choice of λ included, by nested cross-validation.

        Args:
            folds, repeats, seed, cluster: the outer folds, as in `cv`. Clusters stay whole in the inner folds too.
            at: how each training set gets its fit, as in `fit`.
            bootstrap: use this many bootstrap samples instead, to correct the training scores for optimism.
            times: for a Cox model's Brier score and calibration.
            tuning: keywords for the inner `cv`, such as `{"metric": "auc", "l1_ratio": [0.5, 1]}`.
        """
        model, splits = self._with_columns_read(SplitRequest(folds, seed, repeats, cluster))
        data, rows = model._data, require_rows(model._data.sample, "validate()")
        inner = {"seed": seed, "cluster": splits.cluster, **(tuning or {})}
        if not isinstance(inner.get("folds", 0), numbers.Integral):
            raise DataError("The inner folds in tuning must be a count, since each training set has other rows.")
        if bootstrap is not None and splits.cluster is None and self.frequency is None:
            inner["cluster"] = np.arange(data.given_rows)  # or a row's copies would predict each other
        cross_validates = bool(tuning) or (isinstance(at, str) and at in ("min", "1se"))

        def procedure(training: Dataset) -> Tuned:
            own = model._trained_on(training)
            fit = own.cv(**inner).at(at) if cross_validates else own.fit(at)
            return Tuned(point_of(fit), fit.family)

        with data.working():
            if bootstrap is not None:
                clusters = None if splits.cluster is None else cluster_codes(data, splits.cluster)
                return BootstrapValidation(Resamples(data, bootstrap, seed, clusters), procedure, times)
            if isinstance(splits.folds, str):  # "loo"
                splits = splits.leaving_one_out(data)
            return NestedValidation(OuterFolds(data, rows, make_splits(data, rows, splits)), procedure, times)

    def _trained_on(self, training: Dataset) -> Self:
        """The same model, with other weights on its rows."""
        model = copy.copy(self)
        model._data = training
        model._fitted_by = replace(self._fitted_by, spec=self._fitted_by.spec.for_training_set())
        return model

    def treatment_effect(
        self, term: Any, cluster: Any = None, instruments: Any = None, level: float = 0.95
    ) -> pd.DataFrame:
        """One term's coefficient with a valid interval, where the Gaussian lasso chooses among the other terms.

        The method is double selection, and the errors allow for unequal variances. The frame has a row for each
        column of the term, and `controls` counts those that were selected.

        Args:
            term: the name of a term or column of the model.
            cluster: a column name (which `.` then leaves out) or one label a row, for clustered errors.
            instruments: for a treatment that is itself related to the noise. These are names of the model's terms,
                which are then not controls, or of other columns of its frame.
            level: of the interval.
        """
        level = options.number("level", level, 0, 1, open_ends=True)
        model, request = self._with_columns_read(SplitRequest(cluster=cluster))
        names = None if instruments is None else pd.Series(instruments, dtype=object).tolist()
        if extra := plugin.outside_the_model(model._data, names or []):
            model = model._with_columns(extra, [cluster] if isinstance(cluster, str) else [])
        return plugin.treatment_effect(model._data, model._fitted_by, term, request.cluster, names, level)

    def _with_columns(self, names: list[str], reserved: list[str]) -> Self:
        """The model with these columns of its frame as further terms."""
        encoder = self._data.schema.encoder
        assert encoder is not None
        formula = " + ".join([encoder.formula, *map(quoted, names)])
        model = copy.copy(self)
        model._load(dataset.from_formula(formula, self._data.table, self._data_options(), self._context, reserved))
        return model

    def stability(
        self,
        expected_false: float = 1.0,
        threshold: float = 0.75,
        size: int | None = None,
        pairs: int = 50,
        seed: Any = 0,
    ) -> Stability:
        """Stability selection: the columns that are among the first to enter in most half-samples.

        Args:
            expected_false: how many noise columns to tolerate, on average, among those selected.
            threshold: the share of half-samples that a column needs; above 0.5.
            size: how many columns each half-sample may select; by default the most that `expected_false`
                allows, and at least 1.
            pairs: how many times to split the rows in two.
            seed: for the splits.
        """
        with self._data.working():
            fitter = self._fitted_by.bind(self._data.sample, DEFAULT_POINTS)
            found = stability_selection(self._data, fitter, expected_false, threshold, size, pairs, seed)
        return Stability(self._data.schema, found)
