"""Records as JSON values, and back. The list here is closed: a file can name nothing else."""

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from shrinkpath.data.points import Points
from shrinkpath.data.schema import Schema
from shrinkpath.data.trends import Spline, TrendPoints
from shrinkpath.errors import DataError
from shrinkpath.fitting.method import Description
from shrinkpath.results.effects import Effects, Scale, TermEffect
from shrinkpath.results.estimate import Estimate, Findings, HeldOut
from shrinkpath.results.model_file import checks
from shrinkpath.results.model_file.document import DEEPEST
from shrinkpath.results.model_file.expressions import EXPRESSIONS
from shrinkpath.results.model_file.families import FAMILIES, FAMILY_BASES
from shrinkpath.results.model_file.formulas import FORMULAS, refuse_training_rows
from shrinkpath.results.model_file.record import Own, Record, require
from shrinkpath.results.model_file.values import VALUE_BASES, VALUES
from shrinkpath.results.posterior_draws import PosteriorDraws

# The tags and the names of the fields are the file format. Renaming one makes older files unreadable.
RECORDS = [
    Record("fit", Estimate, check=checks.check_estimate),
    Record("posterior", PosteriorDraws, check=checks.check_posterior),
    Record("schema", Schema, check=checks.check_schema),
    Record("points", Points, check=checks.check_points),
    Record("trend_points", TrendPoints, check=checks.check_trends),
    Record("spline", Spline),
    Record("description", Description),
    Record("findings", Findings),
    Record("effects", Effects, check=checks.check_effects),
    Record("term_effect", TermEffect, check=checks.check_term_effect),
    Record("effect_scale", Scale, check=checks.check_scale),
    Record("held_out", HeldOut),
    *FAMILIES,
    *FORMULAS,
    *EXPRESSIONS,
    *VALUES,
]
_BY_TAG = {record.tag: record for record in RECORDS}
_BY_KIND = {record.kind: record for record in RECORDS}
_TAG, _OWN = "@type", "own"
_PLAIN = frozenset({type(None), bool, int, str})


class Writer:
    """Turns records into JSON values, and collects the user's own functions by name."""

    def __init__(self) -> None:
        self.functions: dict[str, Any] = {}

    def write(self, value: Any, depth: int = 0) -> Any:
        require(depth <= DEEPEST, "a value is nested too deeply")
        if type(value) is MappingProxyType:
            value = dict(value)
        kind = type(value)
        if kind in _PLAIN or (kind is float and math.isfinite(value)):
            return value
        if kind is list:
            if set(map(type, value)) == {float} and math.isfinite(sum(value)):  # a wide model is mostly such lists
                return value
            return [item if type(item) in _PLAIN else self.write(item, depth + 1) for item in value]
        if kind is dict and _TAG not in value and all(type(key) is str for key in value):
            return {key: self.write(item, depth + 1) for key, item in value.items()}
        if kind is Own:
            self.functions.setdefault(value.name, value.value)
            return {_TAG: _OWN, "name": value.name}
        if kind is Schema and value.encoder is not None:
            refuse_training_rows(value.encoder, value.rows_used + value.rows_dropped)
        record = _record_for(value)
        return {_TAG: record.tag} | self.write(record.take_apart(value), depth)


def _record_for(value: Any) -> Record:
    for kind in (type(value), *VALUE_BASES, *FAMILY_BASES):
        if kind in _BY_KIND and isinstance(value, kind):
            return _BY_KIND[kind]
    raise DataError(
        f"it holds an object of type {type(value).__name__}. Labels, column names and the variables in a formula must "
        "be numbers, text, dates or collections of them. Convert it, or use it inside a function of your own, "
        "and fit again"
    )


def read(value: Any, functions: Mapping[str, Any]) -> Any:
    """What a JSON value stands for."""
    if type(value) is list:
        return [read(item, functions) if type(item) in (list, dict) else item for item in value]
    if type(value) is not dict:
        return value
    parts = {name: read(part, functions) for name, part in value.items() if name != _TAG}
    if _TAG not in value:
        return parts
    tag = value[_TAG]
    if tag == _OWN:
        name: Any = value.get("name")
        require(isinstance(name, str) and name in functions, "it uses a function that it does not list")
        return Own(name, functions[name])
    require(isinstance(tag, str) and tag in _BY_TAG, f"it has a record of the unknown type {tag!r:.50}")
    return _BY_TAG[tag].put_together(parts)
