"""R's functions that make factors and text, or read numbers from them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from shrinkpath.errors import DataError, some
from shrinkpath.formula.contrasts import Contrast, chosen_contrast
from shrinkpath.formula.memory import Memory
from shrinkpath.formula.values import (
    MISSING_LEVEL,
    Labels,
    LevelIndex,
    as_labels,
    as_numbers,
    as_text,
    as_value,
    plain_levels,
    text_of,
    whole_number,
    with_levels,
)

DEFAULT_KNOTS = 50  # of fused()
_TRUTH_OF_TEXT = dict.fromkeys(("TRUE", "True", "true", "T"), True)
_TRUTH_OF_TEXT |= dict.fromkeys(("FALSE", "False", "false", "F"), False)


def as_factor(x: Any) -> Labels:
    return replace(as_labels(x), declared=True)


def factor(x: Any, levels: Any = None, labels: Any = None, exclude: Any = np.nan, ordered: Any = None) -> Labels:
    found = as_factor(x)
    is_ordered = found.ordered if ordered is None else bool(ordered)
    excluded = [] if exclude is None else plain_levels(exclude)
    keeps_missing = not any(pd.isna(excluded))
    found = add_missing_level(found) if keeps_missing else _without(found, [MISSING_LEVEL])
    if levels is not None:
        stated = [MISSING_LEVEL if pd.isna(level) else level for level in plain_levels(levels)]
        index = LevelIndex(excluded if keeps_missing else [*excluded, MISSING_LEVEL])
        found = _relabelled(found, [level for level in stated if index.find(level) < 0], labels)
    elif labels is not None:
        raise DataError("factor() needs levels= beside labels=, so that new data is labelled alike.")
    else:
        # R drops the unused levels here, so the positions of the rest depend on the rows at hand.
        found = replace(_without(found, excluded), stated=False)
    return with_order(found, is_ordered)


def with_order(labels: Labels, is_ordered: bool) -> Labels:
    """A factor that the formula itself orders gets polynomial contrasts, as in R."""
    return replace(labels, ordered=is_ordered, contrasts=Contrast("poly") if is_ordered else None)


def _without(labels: Labels, excluded: list[Any]) -> Labels:
    index = LevelIndex(excluded)
    return with_levels(labels, [level for level in labels.levels if index.find(level) < 0])


def _relabelled(found: Labels, levels: list[Any], labels: Any) -> Labels:
    names = levels if labels is None else plain_levels(labels)
    if len(names) != len(levels):
        raise DataError(f"factor() has {len(levels)} levels but {len(names)} labels: {some(names)}.")
    if any(pd.isna(names)):
        raise DataError("A label cannot be NA. Leave its level out of levels= to make it missing.")
    distinct = {name: code for code, name in enumerate(dict.fromkeys(names))}
    places = map(LevelIndex(levels).find, found.levels)
    codes = found.spread((distinct[names[place]] if place >= 0 else -1 for place in places), -1, np.int32)
    return Labels(codes, list(distinct), own_order=True, declared=True, stated=True)


def ordered(x: Any, levels: Any = None, labels: Any = None, exclude: Any = np.nan) -> Labels:
    return factor(x, levels, labels, exclude, ordered=True)


def as_ordered(x: Any) -> Labels:
    return ordered(x)


def add_missing_level(x: Any, ifany: bool = False) -> Labels:
    """R's addNA(). `ifany` changes nothing, because a level that no row has is always dropped."""
    found = as_factor(x)
    levels = found.levels if MISSING_LEVEL in found.levels else [*found.levels, MISSING_LEVEL]
    codes = np.where(found.codes < 0, levels.index(MISSING_LEVEL), found.codes)
    return with_order(replace(found, codes=codes, levels=levels), found.ordered)


def relevel(memory: Memory, x: Any, ref: Any) -> Labels:
    """Text names the level that comes first. A number counts levels, as in R."""
    found = as_factor(x)
    if np.size(ref) != 1:
        raise DataError("ref must be one level.")
    (ref,) = plain_levels(ref)
    if isinstance(ref, bool):
        raise DataError(f'R would read this ref as a position. To name the level, write ref="{text_of(ref)}".')
    if not isinstance(ref, str):
        position = ref
        remedy = 'Name the level in quotes, as in ref="2".'
        ref = memory.recall("reference level", lambda: _level_at(found, position), remedy)
    first = LevelIndex(found.levels).find(ref)
    if first >= 0:
        found = with_levels(found, [found.levels[first], *found.levels[:first], *found.levels[first + 1 :]])
    return with_order(replace(found, reference=(*(found.reference or ()), ref)), False)


def _level_at(labels: Labels, position: Any) -> Any:
    remedy = f'To name a level, put it in quotes: ref="{position}".'
    if not 1 <= position <= len(labels.levels):
        raise DataError(f"ref={position} counts levels, as in R, and there are {len(labels.levels)}. {remedy}")
    leading = labels.levels[: whole_number(position, "ref")]
    if not labels.stated and not set(leading) <= set(labels.present()):
        raise DataError(f"ref={position} counts levels, as in R, and some of {some(leading)} are unused. {remedy}")
    return leading[-1]


def with_contrasts(
    x: Any,
    contr: Any = None,
    how_many: Any = None,
    *,
    contrasts: Any = None,
    levels: Any = None,
    base: Any = None,
    scores: Any = None,
) -> Labels:
    """R's C(), which also takes formulaic's contrasts= and levels=."""
    found = as_factor(x) if levels is None else factor(x, levels)
    given = contrasts if contr is None else contr
    if given is None and found.ordered:
        given = "contr.poly"
    return replace(found, contrasts=chosen_contrast(given, how_many, base, scores))


def fused(x: Any, order: Any = 0, monotone: Any = None, knots: Any = DEFAULT_KNOTS) -> Any:
    """The values stay as they are. The options are read at fit, to give the term its columns."""
    dtype = getattr(x, "dtype", None)
    return replace(as_labels(x), ordered=True) if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered else x


def as_character(x: Any) -> Any:
    text = as_text(x)
    return _without(text, [MISSING_LEVEL]) if isinstance(text, Labels) else text


def as_numeric(x: Any) -> Any:
    """Text is read as numbers. A factor gives its codes, as in R, if the formula states its levels."""
    value = as_value(x)
    if isinstance(value, str):
        return float(value)
    if not isinstance(value, Labels):
        return as_numbers(value)
    if value.stated:
        return np.where(value.codes < 0, np.nan, value.codes + 1.0)
    if value.declared:
        raise DataError(
            "R would give the factor's codes, which depend on the levels at hand. For its labels as numbers, write "
            'as.numeric(as.character(f)); for codes, state the levels: as.numeric(factor(f, levels=c("a", "b"))).'
        )
    numbers = pd.to_numeric(pd.Series(value.levels, dtype=object), errors="coerce")
    return value.spread(numbers, np.nan, np.float64)


def as_integer(x: Any) -> Any:
    return np.trunc(as_numeric(x))


def as_logical(x: Any) -> Any:
    value = as_value(x)
    if isinstance(value, Labels):
        text = as_text(value)
        return pd.array(text.spread(map(_TRUTH_OF_TEXT.get, text.levels), None, object), dtype="boolean")
    numbers = as_numbers(value)
    return pd.arrays.BooleanArray(numbers != 0, np.isnan(numbers))
