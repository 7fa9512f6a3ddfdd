"""How a factor that drops a level is coded. A formula's choice is plain data; formulaic supplies the matrices."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from formulaic.transforms import contrasts as formulaic

from shrinkpath.errors import DataError
from shrinkpath.formula.limits import MAX_BASIS, check_limit
from shrinkpath.formula.values import Basis, LevelIndex, plain_levels, whole_number

_CODINGS: dict[str, Any] = {
    "treatment": formulaic.TreatmentContrasts,
    "SAS": formulaic.SASContrasts,
    "sum": formulaic.SumContrasts,
    "helmert": formulaic.HelmertContrasts,
    "poly": formulaic.PolyContrasts,
    "diff": formulaic.DiffContrasts,
    "custom": formulaic.CustomContrasts,
}


@dataclass(frozen=True)
class Contrast:
    """A coding by name, with options that are numbers, text or lists of them."""

    name: str
    options: dict[str, Any] = field(default_factory=dict)
    n_levels: int | None = None  # the 4 of contr.sum(4)
    base_position: int | None = None  # R's base=, counted from 1
    how_many: int | None = None  # only the first few columns are kept


def _named(name: str, n: Any, **options: Any) -> Contrast:
    if n is not None:
        n = whole_number(n, f"The first argument of contr.{name}(), the number of levels,")
    return Contrast(name, {key: value for key, value in options.items() if value is not None}, n)


def _treatment(name: str, n: Any = None, base: Any = None) -> Contrast:
    """R's contr.treatment(3, base=2) counts levels; formulaic's contr.treatment("b") names one."""
    if isinstance(n, str):
        return _by_reference(n, name)
    if n is None or base is None or isinstance(base, str):
        return dataclasses.replace(_by_reference(base, name), n_levels=_named(name, n).n_levels)
    return dataclasses.replace(_named(name, n), base_position=whole_number(base, "base"))


def _by_reference(reference: Any = None, name: str = "treatment") -> Contrast:
    return Contrast(name, {} if reference is None else {"base": plain_levels(reference)[0]})


def _sum(n: Any = None) -> Contrast:
    return _named("sum", n)


def _helmert(n: Any = None, *, reverse: bool = True, scale: bool = False) -> Contrast:
    return _named("helmert", n, reverse=reverse, scale=scale)


def _poly(n: Any = None, scores: Any = None) -> Contrast:
    return _named("poly", n, scores=None if scores is None else np.asarray(scores, dtype=np.float64).tolist())


def _patsy_helmert(reverse: bool = True, scale: bool = False) -> Contrast:
    return _helmert(reverse=reverse, scale=scale)


def _diff(backward: bool = True) -> Contrast:
    return Contrast("diff", {"backward": backward})


def _custom(contrasts: Any, names: Any = None) -> Contrast:
    """A matrix with a row for each level, or a dict of its columns."""
    if isinstance(contrasts, Mapping):
        names = list(contrasts) if names is None else names
        contrasts = np.transpose(list(contrasts.values()))
    matrix = np.asarray(contrasts.matrix if isinstance(contrasts, Basis) else contrasts, dtype=np.float64)
    if matrix.ndim not in (1, 2) or not np.isfinite(matrix).all():
        raise DataError("Contrasts must be a name such as contr.sum, or a matrix with a row for each level.")
    matrix = matrix.reshape(len(matrix), -1)
    options = {"contrasts": matrix.tolist(), "names": None if names is None else plain_levels(names)}
    return Contrast("custom", options, n_levels=len(matrix), how_many=matrix.shape[1])


CONTRASTS: dict[str, Callable[..., Contrast]] = {
    "contr.treatment": functools.partial(_treatment, "treatment"),
    "contr.SAS": functools.partial(_treatment, "SAS"),
    "contr.sum": _sum,
    "contr.helmert": _helmert,
    "contr.poly": _poly,
    "contr.diff": _diff,
    "contr.custom": _custom,
    "Treatment": _by_reference,
    "Sum": _sum,
    "Helmert": _patsy_helmert,
    "Poly": functools.partial(_poly, None),
    "Diff": _diff,
}


def from_formulaic(value: Any) -> Any:
    """One of formulaic's own contrasts as plain data; any other value as it is."""
    for name, coding in _CODINGS.items():
        if type(value) is coding and name == "custom":
            return _custom(value.contrasts, value.contrast_names)
        if type(value) is coding:
            return Contrast(name, {key: option for key, option in vars(value).items() if option != formulaic.UNSET})
        if value is coding:
            return Contrast(name)
    return value


def chosen_contrast(given: Any, how_many: Any, base: Any, scores: Any) -> Contrast:
    """The contrasts that the arguments of R's C() ask for."""
    if isinstance(given, str) and given not in CONTRASTS:
        raise DataError(f"There are no contrasts named {given!r}. Write contr.treatment, contr.sum or contr.poly.")
    if given is None or isinstance(given, str):
        contrast = CONTRASTS[given or "contr.treatment"]()
    else:
        contrast = given if isinstance(given, Contrast) else _custom(given)
    is_matrix = not isinstance(given, Contrast | Mapping) and contrast.name == "custom"
    if is_matrix and how_many is None and contrast.how_many != len(given) - 1:
        raise DataError(
            f"R would fill or cut these contrasts to {len(given) - 1} columns. "
            f"Give that many, or add how.many={contrast.how_many} to keep them as they are."
        )
    if (base is not None and contrast.name != "treatment") or (scores is not None and contrast.name != "poly"):
        raise DataError("base= goes with contr.treatment, and scores= with contr.poly.")
    if base is not None:
        position = None if isinstance(base, str) else whole_number(base, "base")
        contrast = _by_reference(base) if position is None else Contrast("treatment", base_position=position)
    if scores is not None:
        contrast = _poly(scores=scores)
    if how_many is not None:
        contrast = dataclasses.replace(contrast, how_many=whole_number(how_many, "how.many, the third argument,"))
    return contrast


def reduced_coding(contrast: Contrast | None, levels: list[Any]) -> tuple[list[str], int | np.ndarray]:
    """The suffixes of a factor's columns, and either its baseline's position or its coding matrix."""
    contrast = contrast or Contrast("treatment")
    if contrast.n_levels not in (None, len(levels)):
        raise DataError(f"Its contrasts are for {contrast.n_levels} levels, but it has {len(levels)}.")
    coding = _CODINGS[contrast.name](**_with_base(contrast, levels))
    pattern = coding.get_factor_format(levels, reduced_rank=True)
    suffixes = [pattern.format(name="", field=name) for name in coding.get_coding_column_names(levels)]
    kept = len(suffixes) if contrast.how_many is None else contrast.how_many
    if kept > len(suffixes):
        raise DataError(f"how.many is {kept}, but there are only {len(suffixes)} contrasts.")
    if isinstance(coding, formulaic.TreatmentContrasts) and kept == len(suffixes):
        return suffixes, levels.index(coding.get_drop_field(levels, reduced_rank=False))
    check_limit(len(levels), MAX_BASIS, "levels", "A dense contrast", "Use treatment contrasts.")
    return suffixes[:kept], coding.get_coding_matrix(levels).to_numpy(dtype=np.float64)[:, :kept]


def _with_base(contrast: Contrast, levels: list[Any]) -> dict[str, Any]:
    """The options, with the baseline spelt as the level that it is."""
    if contrast.base_position is not None:
        if contrast.base_position > len(levels):
            raise DataError(f"base={contrast.base_position} counts levels, as in R. To name a level, put it in quotes.")
        return {"base": levels[contrast.base_position - 1]}
    if "base" in contrast.options:
        position = LevelIndex(levels).find(contrast.options["base"])
        if position < 0:
            raise DataError(f"It has no level {contrast.options['base']!r}.")
        return {"base": levels[position]}
    return contrast.options
