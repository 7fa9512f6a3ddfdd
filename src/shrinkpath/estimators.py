"""scikit-learn estimators. Here the names and defaults are scikit-learn's, so `alpha` is the strength."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
    from sklearn.metrics import get_scorer, get_scorer_names
    from sklearn.model_selection import check_cv
    from sklearn.utils import Tags
    from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ModuleNotFoundError as error:
    raise ImportError("shrinkpath.estimators needs scikit-learn: install shrinkpath[sklearn].") from error

from shrinkpath.data import options
from shrinkpath.errors import DataError
from shrinkpath.families import Family, as_family
from shrinkpath.fitting.paths import GridRequest
from shrinkpath.models.elastic_net import ElasticNet
from shrinkpath.results.fit import Fit

__all__ = ["ElasticNetClassifier", "ElasticNetClassifierCV", "ElasticNetRegressor", "ElasticNetRegressorCV"]

# scikit-learn reads the parameters from the signature of __init__, which a dataclass writes for us.
_parameters = dataclass(eq=False, repr=False, kw_only=True)
_INPUT: dict[str, Any] = {"accept_sparse": ["csc", "csr"], "dtype": np.float64}


class _Net(ElasticNet):
    """As in scikit-learn, an automatic grid is solved whole. But `eps` has a default, so it does not end a search."""

    def _grid_request(
        self, lambdas: Any, n_lambdas: int | None, min_ratio: float | None, max_nonzero: int | None
    ) -> GridRequest:
        request = super()._grid_request(lambdas, n_lambdas, min_ratio, max_nonzero)
        return replace(request, stops_early=False, open_ended=request.automatic)


@_parameters
class _Adapter(BaseEstimator):
    """What all four estimators share: their parameters as a shrinkpath model, and its Fit as their attributes."""

    family: str | Family | None = None
    fit_intercept: bool = True
    standardize: bool = False
    positive: bool = False
    penalty_factor: Any = None
    tol: float = 1e-8
    threads: int | None = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    @property
    def penalty(self) -> str:
        """The penalty's kind. For "l1", SelectFromModel keeps every nonzero column by default."""
        mix = getattr(self, "l1_ratio_", getattr(self, "l1_ratio", None))
        return "l1" if np.all(mix == 1) else "l2" if np.all(mix == 0) else "elasticnet"

    def _model(self, X: Any, y: Any, weights: Any, family: Family, l1_ratio: float) -> ElasticNet:
        if weights is not None:
            weights = np.full(len(y), weights) if isinstance(weights, numbers.Real) else np.asarray(weights)
        if is_classifier(self) and np.shape(weights) == y.shape:
            totals = np.bincount(y, weights != 0)
            if totals.any() and not totals.all():
                raise DataError(f"No row of class {self.classes_[totals.argmin()]} has any weight.")
        return _Net.from_arrays(
            X,
            y,
            family=family,
            l1_ratio=l1_ratio,
            weights=weights,
            intercept=self.fit_intercept,
            standardize=self.standardize,
            scale_response=False,
            lower=0 if self.positive else None,
            penalty_factor=self.penalty_factor,
            tol=self.tol,
            threads=self.threads,
        )

    def _training_data(self, X: Any, y: Any) -> tuple[Any, np.ndarray, Family]:
        raise NotImplementedError

    def _with_names(self, checked: Any, given: Any) -> Any:
        """The checked X under the column names that it came with, so that `fit_` and the options can use them."""
        if not hasattr(self, "feature_names_in_"):
            return checked
        return given if sparse.issparse(checked) else pd.DataFrame(checked, columns=self.feature_names_in_, copy=False)

    def _keep(self, fit: Fit) -> Self:
        self.fit_ = fit.detached()
        table, p = np.array(pd.DataFrame(fit.coef)).T, self.n_features_in_
        self.coef_ = table[:, -p:]
        self.intercept_ = table[:, 0] if table.shape[1] > p else np.zeros(len(table))
        if len(table) == 1 and not is_classifier(self):
            self.coef_, self.intercept_ = self.coef_[0], self.intercept_[0]
        return self

    def _predict(self, X: Any, kind: str) -> np.ndarray:
        check_is_fitted(self, "fit_")
        return self.fit_.predict(validate_data(self, X, reset=False, **_INPUT), kind)


class _Regressor(RegressorMixin, _Adapter):
    """For a numeric or survival response."""

    def _training_data(self, X: Any, y: Any) -> tuple[Any, np.ndarray, Family]:
        family = as_family("gaussian" if self.family is None else self.family)
        if "concordance" in family.metric_names:  # scikit-learn cannot check a structured y
            checked = validate_data(self, X, **_INPUT)
            y = np.asarray(y)
        else:
            checked, y = validate_data(self, X, y, y_numeric=True, multi_output=family.multiple, **_INPUT)
        return self._with_names(checked, X), y, family

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R², or for Cox the concordance."""
        check_is_fitted(self, "fit_")
        if "concordance" not in self.fit_.family.metric_names:
            return super().score(X, y, sample_weight)
        X = validate_data(self, X, reset=False, **_INPUT)
        return float(self.fit_.assess(X, y, weights=sample_weight)["concordance"])

    def predict(self, X: Any) -> np.ndarray:
        """The fitted mean of each row, or for Cox its relative risk."""
        return self._predict(X, "response")


class _Classifier(ClassifierMixin, _Adapter):
    """For classes, which the model sees as positions in `classes_`."""

    def _training_data(self, X: Any, y: Any) -> tuple[Any, np.ndarray, Family]:
        checked, y = validate_data(self, X, y, **_INPUT)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise DataError(f"A classifier needs two classes, but y has only one class: {self.classes_[0]}.")
        usual = "binomial" if len(self.classes_) == 2 else "multinomial"
        family = as_family(usual if self.family is None else self.family)
        if not family.classifies:
            raise DataError(f"A classifier needs a binomial or multinomial family, not {family!r}.")
        return self._with_names(checked, X), codes, family

    def decision_function(self, X: Any) -> np.ndarray:
        """The linear predictor: of the second class against the first, or with more classes, of each."""
        return _as_decision(self._predict(X, "link"))

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class, in the order of `classes_`."""
        return _chance_of_each_class(self._predict(X, "response"))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """The likeliest class of each row."""
        codes = self._predict(X, "class")
        return self.classes_[codes]


@dataclass(eq=False, repr=False)
class _AtOneAlpha(_Adapter):
    """The penalty is given."""

    alpha: float = 1.0
    l1_ratio: float = 0.5

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve at `alpha`."""
        X, y, family = self._training_data(X, y)
        alpha = options.number("alpha", self.alpha, 0, np.inf)
        return self._keep(self._model(X, y, sample_weight, family, self.l1_ratio).fit(alpha))


@_parameters
class _CrossValidated(_Adapter):
    """The penalty is chosen by cross-validation."""

    # It is the splitter that asks for groups, when it needs them.
    __metadata_request__fit = {"groups": False}  # noqa: RUF012

    l1_ratio: Any = 0.5
    alphas: Any = 100
    eps: float = 1e-3
    cv: Any = None
    metric: Any = None
    rule: str = "min"

    def get_metadata_routing(self) -> MetadataRouter:
        """`fit` takes what the splitter requests."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        splitter = self.cv if hasattr(self.cv, "split") else None
        return router.add(splitter=splitter, method_mapping=MethodMapping().add(caller="fit", callee="split"))

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any) -> Self:
        """Choose `alpha_` and `l1_ratio_`, then solve on all rows. `groups` and routed `params` go to the splitter."""
        X, y, family = self._training_data(X, y)
        if self.rule not in ("min", "1se"):
            raise DataError(f'rule must be "min" or "1se", not {self.rule!r}.')
        mixes = options.choices("l1_ratio", self.l1_ratio, 0, 1)
        split_params = {"groups": groups}
        if params:
            split_params |= process_routing(self, "fit", **params).splitter.split
        splits = list(check_cv(self.cv, y, classifier=is_classifier(self)).split(X, y, **split_params))
        scorer = _as_scorer(self.metric)
        metric = self.metric if scorer is None else self._loss_from(scorer, family, y.dtype)
        model = self._model(X, y, sample_weight, family, mixes[0])
        result = model.cv(splits, metric=metric, l1_ratio=mixes, **self._grid())
        fit, table = result.at(self.rule), result.table
        if scorer is not None:
            table["mean"] *= -1
        self.cv_results_ = table.rename(columns={"lambda": "alpha"})
        self.alpha_, self.l1_ratio_ = fit.lam, fit.l1_ratio
        return self._keep(fit)

    def _loss_from(self, scorer: Callable[..., float], family: Family, y_type: np.dtype) -> Callable[..., float]:
        """Minus the score, as a metric of the response and the predictions."""
        estimator = _GivenChances(self.classes_, family) if is_classifier(self) else _GivenMeans()

        def negated_score(y: np.ndarray, prediction: np.ndarray, weights: np.ndarray) -> float:
            if is_classifier(self):
                y = self.classes_[y.argmax(axis=1) if y.ndim == 2 else y.astype(np.int64)]
            elif y_type.names:
                y = _as_records(y, y_type)
            weighting = {"sample_weight": weights} if np.ptp(weights) > 0 else {}
            return -scorer(estimator, prediction, y, **weighting)

        return negated_score

    def _grid(self) -> dict[str, Any]:
        if not isinstance(self.alphas, numbers.Integral):
            return {"lambdas": self.alphas}
        return {
            "n_lambdas": options.count("alphas", self.alphas, 1, options.MOST_LAMBDAS),
            "min_ratio": options.number("eps", self.eps, 0, 1, open_ends=True),
        }


def _as_scorer(metric: Any) -> Callable[..., float] | None:
    """The scikit-learn scorer that this is or names, if any. "r2" is also a metric of our own."""
    if isinstance(metric, str):
        return get_scorer(metric) if metric != "r2" and metric in get_scorer_names() else None
    return metric if hasattr(metric, "get_metadata_routing") else None


def _as_records(columns: np.ndarray, record_type: np.dtype) -> np.ndarray:
    """Survival times, then the event, as the structured array that they were given in."""
    records = np.empty(len(columns), record_type)
    event_last = sorted(record_type.names or (), key=lambda name: record_type[name].kind == "b")
    for name, values in zip(event_last, columns.T, strict=True):
        records[name] = values
    return records


class _GivenMeans(RegressorMixin, BaseEstimator):
    """A scorer asks an estimator to predict X. This one is given its predictions as X."""

    def predict(self, X: np.ndarray) -> np.ndarray:
        return X


class _GivenChances(ClassifierMixin, BaseEstimator):
    """As `_GivenMeans`, where X is the chance of each class, or of the second of two."""

    def __init__(self, classes: np.ndarray, family: Family) -> None:
        self.classes = self.classes_ = classes
        self.family = family

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return _chance_of_each_class(X)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        chance = X.clip(np.finfo(np.float64).tiny, np.nextafter(1, 0))  # so that its link is finite
        return self.family.link.link(chance) if X.ndim == 1 else _as_decision(np.log(chance))


def _chance_of_each_class(chance: np.ndarray) -> np.ndarray:
    return np.column_stack([1 - chance, chance]) if chance.ndim == 1 else chance


def _as_decision(eta: np.ndarray) -> np.ndarray:
    return eta[:, 1] - eta[:, 0] if eta.shape[1:] == (2,) else eta


class ElasticNetRegressor(_Regressor, _AtOneAlpha):
    """Minimises mean loss + alpha · [l1_ratio ‖w‖₁ + (1 − l1_ratio) ‖w‖²/2], as scikit-learn's ElasticNet.

    Parameters:
        alpha, l1_ratio: the strength of the penalty, and the lasso's share of it.
        family: as in `shrinkpath.Model`; by default Gaussian, whose loss is half the squared error.
        fit_intercept: add an unpenalised intercept.
        standardize: penalise the coefficients of standardised columns. `coef_` stays in the data's units.
        positive: allow no negative coefficient.
        penalty_factor, threads: as in `shrinkpath.Model`.
        tol: the largest KKT residual that counts as solved.

    After `fit` it has `coef_`, `intercept_`, and the underlying `shrinkpath.Fit` as `fit_`.
    """


@dataclass(eq=False, repr=False)
class ElasticNetClassifier(_Classifier, _AtOneAlpha):
    """Penalised logistic regression, multinomial for more than two classes.

    It is scikit-learn's LogisticRegression with C = 1 / (alpha × the number of rows, or their total weight).
    The parameters are `ElasticNetRegressor`'s; the default `alpha` is SGDClassifier's.
    """

    alpha: float = 1e-4


class ElasticNetRegressorCV(_Regressor, _CrossValidated):
    """`ElasticNetRegressor` with `alpha`, and `l1_ratio` if it is a list, chosen by cross-validation.

    Parameters, beside `ElasticNetRegressor`'s:
        alphas: the values to try, or how many to space from where the first column enters to `eps` of that.
        cv: anything that scikit-learn takes as `cv`; by default 5 folds.
        metric: as in `shrinkpath.Model.cv`, or a scikit-learn scorer or its name.
        rule: "min" for the best score, or "1se" for the largest alpha within one standard error of it.

    After `fit` it also has `alpha_`, `l1_ratio_`, and every score in the frame `cv_results_`.
    """


class ElasticNetClassifierCV(_Classifier, _CrossValidated):
    """`ElasticNetClassifier`, tuned as `ElasticNetRegressorCV` is. Counted folds are stratified by class."""
