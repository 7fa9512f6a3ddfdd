"""What every model has: its data and options, read and checked."""

import copy
import difflib
import inspect
from collections.abc import Callable, Collection
from dataclasses import InitVar, dataclass, field, fields, replace
from typing import Any, Concatenate, NamedTuple, ParamSpec, Protocol, Self, TypeVar, dataclass_transform

import numpy as np
import pandas as pd

from shrinkpath.data import dataset, options
from shrinkpath.data.dataset import DataOptions, Dataset
from shrinkpath.data.deferred import is_deferred
from shrinkpath.data.schema import Schema
from shrinkpath.errors import DataError, caller_variables
from shrinkpath.families import Family, as_family
from shrinkpath.fitting.objective import Specification
from shrinkpath.penalties.elastic_net import ElasticNetPenalty

P = ParamSpec("P")
M = TypeVar("M")
M_co = TypeVar("M_co", covariant=True)

_MOST_THREADS = 1024
_HINTS = {
    "alpha": "alpha is the mix in glmnet but the strength in scikit-learn. Give the mix as "
    "ElasticNet(l1_ratio=...), and the strength as path(lambdas=...) or fit(at=...).",
    "l1_ratio": "Use ElasticNet.",
    "intercept": "Write - 1 in the formula.",
    "strata": "Write strata(...) in the formula.",
}


@dataclass_transform(kw_only_default=True, eq_default=False, field_specifiers=(field,))
def model_class(cls: type[M]) -> type[M]:
    """Make each annotated attribute a keyword of the constructor and of `from_arrays`."""
    return dataclass(cls, kw_only=True, eq=False, repr=False)


class _Arrays(NamedTuple):
    """What `from_arrays` gives the constructor in place of a frame."""

    X: Any
    y: Any
    intercept: bool
    strata: Any


class _ArrayConstructor(Protocol[P, M_co]):
    """The type of `from_arrays`, given the constructor's options."""

    def __call__(
        self, X: Any, y: Any, intercept: bool = ..., strata: Any = ..., *_: P.args, **options: P.kwargs
    ) -> M_co: ...


class _FromArrays:
    """A class method whose keywords are those of the class's own constructor."""

    def __get__(self, instance: object, owner: Callable[Concatenate[str, Any, P], M]) -> _ArrayConstructor[P, M]:
        def from_arrays(X: Any, y: Any, *, intercept: bool = True, strata: Any = None, **options: Any) -> M:
            """The model for an array, a SciPy sparse matrix or a frame of numbers. Missing values are an error.

            A Cox y has the columns (time, event) or (start, stop, event), and may have `strata`, one label a row.
            """
            return owner("", _Arrays(X, y, bool(intercept), strata), **options)  # type: ignore[call-arg]

        if owner not in _array_constructors:
            *own, _ = inspect.signature(from_arrays).parameters.values()
            _, _, *keywords = inspect.signature(owner).parameters.values()
            from_arrays.__signature__ = inspect.Signature([*own, *keywords], return_annotation=owner)  # type: ignore[attr-defined]
            _array_constructors[owner] = from_arrays
        return _array_constructors[owner]


_array_constructors: dict[Any, Any] = {}


class _NamesUnknownOptions:
    """Python's own error for an unknown keyword cannot say what was meant."""

    def __new__(cls, *arguments: Any, **given: Any) -> Self:
        known = [option.name for option in fields(cls)]  # type: ignore[arg-type]
        for option in given.keys() - {"formula", "data", *known}:
            nearest = difflib.get_close_matches(option, known, n=1)
            hint = f"Did you mean {nearest[0]}?" if nearest else f"Its options are {', '.join(known)}."
            raise TypeError(f"{cls.__name__} has no option {option}. {_HINTS.get(option, hint)}")
        return super().__new__(cls)


@model_class
class Regression(_NamesUnknownOptions):
    """A formula and its data, or arrays, with the options that `Model` describes."""

    formula: InitVar[str] = field(kw_only=False)
    data: InitVar[Any] = field(kw_only=False)
    family: str | Family = "gaussian"
    weights: Any = None
    frequency: Any = None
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

    from_arrays = _FromArrays()

    def __post_init__(self, formula: str, data: Any) -> None:
        if not isinstance(formula, str):
            raise DataError(
                f"The first argument is a formula, as in 'y ~ x'. For arrays, use {type(self).__name__}.from_arrays."
            )
        self._family = as_family(self.family)
        self._check_options()
        if isinstance(data, _Arrays):
            reader = _reader(data.X)
            self._load(reader.from_arrays(data.X, data.y, self._data_options(), data.intercept, data.strata))
        else:
            self._context = caller_variables(formula)
            self._load(_reader(data).from_formula(formula, data, self._data_options(), self._context))
            self._check_monotone_terms()

    def _check_monotone_terms(self) -> None:
        """A model that refuses bounds as options must also refuse those that its formula asks for."""
        for label, term in self._data.schema.fused.items():
            if term.fusion.monotone is None:
                continue
            bounded = copy.copy(self)
            setattr(bounded, "lower" if term.fusion.monotone == "increasing" else "upper", {label: 0})
            try:
                bounded._check_options()
            except DataError as error:
                raise DataError(f"{label} bounds its steps. {error}") from None

    def design_matrix(self) -> pd.DataFrame:
        """The design's columns under their names, in the data's units and without the intercept.

        It has the rows that the model uses, under their index. Columns that are stored sparse are sparse here too.
        """
        return self._data.design_matrix()

    def _check_options(self) -> None:
        options.number("tol", self.tol, 0, 1, open_ends=True)
        if self.threads is not None:
            options.count("threads", self.threads, 1, _MOST_THREADS)
        options.flag("standardize", self.standardize)
        options.flag("scale_response", self.scale_response)

    def _data_options(self) -> DataOptions:
        given = {"weights": self.weights, "offset": self.offset, "frequency": self.frequency}
        by_row = {role: values for role, values in given.items() if values is not None}
        return DataOptions(self._family, by_row, self.contrasts, self.missing, self.threads)

    def _load(self, data: Dataset) -> None:
        self._data = data

    def _specification(self, l1_ratio: float = 1.0) -> Specification:
        schema = self._data.schema
        penalty: ElasticNetPenalty = options.elastic_net(
            schema, l1_ratio, self.penalty_factor, self.lower, self.upper, self.groups
        )
        penalty = _with_monotone_bounds(penalty, schema)
        return Specification(penalty, schema.intercept, self.standardize, self.scale_response, self.tol, schema)

    def _without_columns(self, names: Collection[str]) -> Self:
        """The model with these columns left out of `.`."""
        encoder = self._data.schema.encoder
        if encoder is None:
            raise DataError("With arrays, give folds and cluster as one label a row. A column name needs a formula.")
        frame, model = self._data.table, copy.copy(self)
        model._load(
            _reader(frame).from_formula(encoder.formula, frame, self._data_options().quiet(), self._context, names)
        )
        return model

    def __repr__(self) -> str:
        schema = self._data.schema
        source = "arrays" if schema.encoder is None else repr(schema.encoder.formula)
        return f"<{type(self).__name__}: {source}, {self._family!r}, {schema.rows_used:,} rows, {schema.p:,} columns>"


def _with_monotone_bounds(penalty: ElasticNetPenalty, schema: Schema) -> ElasticNetPenalty:
    """The user's bounds hold 0, so a bound of 0 on a monotone term's steps can only tighten them."""
    for term in schema.fused.values():
        if term.fusion.monotone == "increasing":
            lower = np.full(schema.p, -np.inf) if penalty.lower is None else penalty.lower.copy()
            lower[term.steps] = 0
            penalty = replace(penalty, lower=lower)
        elif term.fusion.monotone == "decreasing":
            upper = np.full(schema.p, np.inf) if penalty.upper is None else penalty.upper.copy()
            upper[term.steps] = 0
            penalty = replace(penalty, upper=upper)
    return penalty


def _reader(data: Any) -> Any:
    """The module that reads this kind of data. Dask is imported only for a Dask collection."""
    if not is_deferred(data):
        return dataset
    from shrinkpath import partitioned

    return partitioned
