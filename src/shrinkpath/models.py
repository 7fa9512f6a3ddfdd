"""The models that users construct."""

import copy
import difflib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from shrinkpath.errors import DataError, caller_variables
from shrinkpath.families import Family, as_family
from shrinkpath.inference.metrics import Metric, as_metric
from shrinkpath.inference.rows import require_rows
from shrinkpath.inputs import dataset, options
from shrinkpath.inputs.dataset import Dataset
from shrinkpath.inputs.deferred import is_deferred
from shrinkpath.progress import progress_bar
from shrinkpath.results.cross_validation import CrossValidation
from shrinkpath.results.fit import Fit
from shrinkpath.results.path import Path
from shrinkpath.results.stability import Stability
from shrinkpath.selection.cross_validate import CrossValidator
from shrinkpath.selection.folds import Folds, make_folds
from shrinkpath.selection.leave_one_out import has_shortcut, leave_one_out
from shrinkpath.selection.paths import solve_path
from shrinkpath.selection.splits import make_splits
from shrinkpath.selection.stability import stability_selection
from shrinkpath.solver.engine import Engine, Specification
from shrinkpath.solver.samples import RowSample, Sample


@dataclass(frozen=True)
class _Options:
    family: str | Family = "gaussian"
    weights: Any = None
    offset: Any = None
    penalty_factor: Any = None
    lower: Any = None
    upper: Any = None
    groups: Any = None
    standardize: bool = True
    scale_response: bool = True
    tol: float = 1e-4
    threads: int | None = None
    contrasts: str = "treatment"
    missing: str = "warn"


_OPTION_NAMES = [field.name for field in fields(_Options)]


def _loader(data: Any) -> Any:
    """The module that reads this kind of data. Dask is imported only for a Dask collection."""
    if not is_deferred(data):
        return dataset
    from shrinkpath import partitioned

    return partitioned


class Model:
    """A formula, its data and a penalty: checked, but not yet solved.

    The objective, with weights that sum to 1 and θ the coefficients of the standardised columns, is

        mean loss + λ Σ_j f_j [ l1_ratio·|θ_j| + (1 − l1_ratio)·θ_j² / (2c) ]

    Options:
        family: "gaussian", "binomial", "poisson", "gamma", "inverse_gaussian", "negative_binomial",
            "multinomial", "mgaussian", "cox", or an object from `shrinkpath.families`.
        weights, offset: a column name, or one value a row.
        penalty_factor: the f_j, rescaled to average 1. 0 leaves a column free and infinity excludes it.
        lower, upper: bounds on the coefficients, with lower ≤ 0 ≤ upper. These and `penalty_factor` are
            one number, one a column, or a dict by term or column name.
        groups: "terms", or one label a column, for the group penalty √size·‖θ_g‖₂.
        standardize: penalise the coefficients of standardised columns. Results are in the data's units.
        scale_response: for the Gaussian family c is the standard deviation of y; False sets c = 1.
        tol: the largest KKT residual that counts as solved.
        threads: how many to use; by default as many as BLAS does.
        contrasts: "treatment", or "full" for one column a level.
        missing: "warn", "drop", "raise" or "impute", for incomplete rows.
    """

    _l1_ratio: ClassVar[float]
    _path_type: ClassVar[type[Path]] = Path
    # Options that only this kind of model has, with their defaults.
    _own_options: ClassVar[dict[str, Any]] = {}

    def __init__(self, formula: str, data: Any, **options: Any) -> None:
        if not isinstance(formula, str):
            raise DataError(
                f"The first argument is a formula, as in 'y ~ x'. For arrays, use {type(self).__name__}.from_arrays."
            )
        self._read_options(options)
        self._load(self._from_formula(formula, data, caller_variables(formula), self._options.missing))

    @classmethod
    def from_arrays(cls, X: Any, y: Any, *, intercept: bool = True, strata: Any = None, **options: Any) -> Self:
        """The model for an array, a SciPy sparse matrix or a frame of numbers. Missing values are an error.

        A Cox y has the columns (time, event) or (start, stop, event), and may have `strata`, one label a row.
        """
        model = cls.__new__(cls)
        model._read_options(options)
        given = model._options
        extras = {
            "weights": given.weights,
            "offset": given.offset,
            "strata": strata,
            "threads": given.threads,
        }
        model._load(_loader(X).from_arrays(X, y, model._family, intercept=bool(intercept), **extras))
        return model

    def _read_options(self, given: dict[str, Any]) -> None:
        name, known = type(self).__name__, [*_OPTION_NAMES, *self._own_options]
        for option in given.keys() - known:
            if option == "alpha":
                raise TypeError(
                    "alpha is the mix in glmnet but the strength in scikit-learn, so it is not an option here. "
                    "Give the mix as ElasticNet(l1_ratio=...), and the strength as path(lambdas=...) or fit(at=...)."
                )
            hints = {"l1_ratio": "Use ElasticNet.", "intercept": "Write - 1 in the formula."}
            nearest = difflib.get_close_matches(option, known, n=1)
            hint = hints.get(option) or (
                f"Did you mean {nearest[0]}?" if nearest else f"Its options are {', '.join(known)}."
            )
            raise TypeError(f"{name} has no option {option}. {hint}")
        self._own = {option: given.pop(option, default) for option, default in self._own_options.items()}
        self._options = _Options(**given)
        self._family = as_family(self._options.family)
        options.number("tol", self._options.tol, 0, 1, open_ends=True)
        if self._options.threads is not None:
            options.count("threads", self._options.threads, 1, 1024)
        for option in ("standardize", "scale_response"):
            if getattr(self._options, option) not in (True, False):
                raise DataError(f"{option} must be True or False, not {getattr(self._options, option)!r}.")

    def _from_formula(
        self,
        formula: str,
        data: Any,
        context: Mapping[str, Any],
        missing: str,
        reserved: Collection[str] = (),
    ) -> Dataset:
        given, self._context = self._options, context
        extras = {
            "weights": given.weights,
            "offset": given.offset,
            "contrasts": given.contrasts,
            "threads": given.threads,
        }
        return _loader(data).from_formula(
            formula, data, self._family, context=context, missing=missing, reserved=reserved, **extras
        )

    def _load(self, data: Dataset) -> None:
        given, self._data = self._options, data
        l1_ratio = options.number("l1_ratio", self._own.get("l1_ratio", self._l1_ratio), 0, 1)
        penalty = options.penalty_spec(
            data.schema, l1_ratio, given.penalty_factor, given.lower, given.upper, given.groups
        )
        self._spec = Specification(penalty, data.schema.intercept, given.standardize, given.scale_response, given.tol)

    def _engine(self, sample: Sample, spec: Specification, lambda_count: int) -> Engine:
        return Engine(sample, spec, lambda_count)

    def path(
        self,
        lambdas: Any = None,
        n_lambdas: int = 100,
        min_ratio: float | None = None,
        max_nonzero: int | None = None,
    ) -> Path:
        """Solve at every λ given, or along an automatic grid.

        The grid has `n_lambdas` points, from where the first column enters down to `min_ratio` of that: by
        default 1e-4, or 0.01 with more columns than rows. It ends early once the fit stops improving.
        With `max_nonzero`, the path ends before the first point that has more nonzero columns.
        """
        given = None if lambdas is None else options.decreasing(lambdas)
        count = options.count("n_lambdas", n_lambdas, 1, options.MOST_LAMBDAS) if given is None else len(given)
        if min_ratio is not None:
            options.number("min_ratio", min_ratio, 0, 1, open_ends=True)
        if max_nonzero is not None:
            options.count("max_nonzero", max_nonzero, 0)
        with self._data.working(), progress_bar(count, "path") as progress:
            engine = self._engine(self._data.sample, self._spec, count)
            grid = engine.grid(count, min_ratio) if given is None else given
            return self._path_type(self._data, engine, solve_path(engine, grid, given is None, max_nonzero, progress))

    def cv(
        self,
        folds: Any = 10,
        seed: Any = 0,
        metric: str | Callable[..., float] | None = None,
        lambdas: Any = None,
        l1_ratio: Any = None,
        gamma: Any = None,
        repeats: int = 1,
    ) -> CrossValidation:
        """Cross-validate the path.

        Args:
            folds: a count, one label a row, a column name (which `.` then leaves out), a scikit-learn
                splitter, or (train, test) pairs. Counted folds are stratified by class or event.
                "loo" leaves out each row in turn; for Gaussian ridge that costs one fit.
            seed: for dealing rows into counted folds.
            metric: "deviance", "mse", "rmse", "mae", "r2", "class", "auc", "concordance", or a function
                metric(y, prediction[, weights]) to minimise.
            lambdas: the grid; by default the automatic one, extended if the best λ is its last.
            l1_ratio: mixes to compare on the same folds.
            gamma: relaxations to compare, from 0 (the unpenalised refit) to 1.
            repeats: how many times to deal the folds afresh.
        """
        if self._means_leave_one_out(folds) and l1_ratio is None and gamma is None and repeats == 1:
            shortcut = self._leave_one_out(as_metric(metric, self._family), lambdas)
            if shortcut is not None:
                return shortcut
        if isinstance(folds, str):
            model, labels = self._named_folds(folds)
            return model.cv(labels, seed, metric, lambdas, l1_ratio, gamma, repeats)
        data, score = self._data, as_metric(metric, self._family)
        given = None if lambdas is None else options.decreasing(lambdas)
        mixes = [self._spec.penalty.l1_ratio] if l1_ratio is None else options.choices("l1_ratio", l1_ratio, 0, 1)
        gammas = None if gamma is None else options.choices("gamma", gamma, 0, 1)
        count, curves = 100 if given is None else len(given), []
        with data.working():
            parts = self._folds(folds, seed, repeats, score)
            with progress_bar(count * (len(parts.names) + 1) * len(mixes), "cross-validation") as progress:
                validator = CrossValidator(data, parts, score, gammas, progress)
                for mix in mixes:
                    spec = replace(self._spec, penalty=replace(self._spec.penalty, l1_ratio=mix))
                    engine, setting = (
                        self._engine(parts.whole, spec, count),
                        {} if l1_ratio is None else {"l1_ratio": mix},
                    )
                    grid = engine.grid(count, None) if given is None else given
                    curves += validator.curves(engine, grid, given is None, setting)
        return CrossValidation(curves, score, parts)

    def _folds(self, folds: Any, seed: Any, repeats: int, metric: Metric) -> Folds:
        sample = self._data.sample
        if not isinstance(sample, RowSample):
            from shrinkpath import partitioned

            return partitioned.make_folds(self._data, folds, seed, repeats, metric)
        return make_folds(self._data, sample, make_splits(self._data, sample, folds, seed, repeats))

    def _means_leave_one_out(self, folds: Any) -> bool:
        named = isinstance(folds, str) and folds == "loo"
        return named and "loo" not in getattr(self._data.table, "columns", ())

    def _leave_one_out(self, metric: Metric, lambdas: Any) -> CrossValidation | None:
        rows = require_rows(self._data.sample, 'folds="loo"')
        given = None if lambdas is None else options.decreasing(lambdas)
        with self._data.working():
            engine = self._engine(rows, self._spec, 100)
            return leave_one_out(self._data, rows, engine, metric, given) if has_shortcut(engine, metric) else None

    def _named_folds(self, name: str) -> tuple[Self, Any]:
        if self._means_leave_one_out(name):
            return self, self._data.sample.statistics.n
        return self._without_column(name)

    def _without_column(self, name: str) -> tuple[Self, Any]:
        """The model with this column left out of `.`, and the column."""
        frame, encoder = self._data.table, self._data.schema.encoder
        if frame is None or encoder is None:
            raise DataError("With arrays, give folds as one label a row. A column name needs a formula.")
        labels, model = self._data.fold_labels(name), copy.copy(self)
        missing = "drop" if encoder.imputation is None else "impute"
        model._load(model._from_formula(encoder.formula, frame, self._context, missing, [name]))
        return model, labels

    def fit(self, at: float | str = "min") -> Fit:
        """The Fit at a λ or by a rule. "min" and "1se" cross-validate first; other rules are `Path.at`'s."""
        if isinstance(at, str):
            return (self.cv() if at in ("min", "1se") else self.path()).at(at)
        return self.path([options.number("at", at, 0, np.inf)]).at(at)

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
            engine = self._engine(self._data.sample, self._spec, 100)
            return stability_selection(self._data, engine, expected_false, threshold, size, pairs, seed)

    def __repr__(self) -> str:
        schema = self._data.schema
        source = "arrays" if schema.encoder is None else repr(schema.encoder.formula)
        return f"<{type(self).__name__}: {source}, {self._family!r}, {schema.rows_used:,} rows, {schema.p:,} columns>"


class Lasso(Model):
    """The L1 penalty, which sets coefficients to exactly zero. See `Model` for the options."""

    _l1_ratio = 1.0


class Ridge(Model):
    """The squared L2 penalty, which shrinks every coefficient. See `Model` for the options."""

    _l1_ratio = 0.0


class ElasticNet(Model):
    """A mix of both penalties: `l1_ratio=0.5` of lasso. See `Model` for the other options."""

    _l1_ratio = 0.5
    _own_options: ClassVar[dict[str, Any]] = {"l1_ratio": _l1_ratio}
