"""The closed table of everything that an expression can call, by a name that does not change."""

import ast
import builtins
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from shrinkpath.errors import DataError
from shrinkpath.formula import factors, functions
from shrinkpath.formula.contrasts import CONTRASTS
from shrinkpath.formula.summaries import STATISTICS
from shrinkpath.formula.transforms import TRANSFORMS

Argument = TypeVar("Argument")


class Role(Enum):
    """How a function's result depends on the rows."""

    OPERATOR = "combines columns and scalars row by row"
    ROW = "works row by row on its first argument, given options"
    TRANSFORM = "learns from its column"
    STATISTIC = "sums up a column"
    FOREIGN = "the user's, NumPy's or pandas': its behaviour has to be observed"


@dataclass(frozen=True)
class Function:
    """What a call runs. A transform is given its Memory before its arguments."""

    implementation: Callable[..., Any]
    role: Role


def _with_role(role: Role, implementations: Mapping[str, Callable[..., Any]]) -> dict[str, Function]:
    return {name: Function(implementation, role) for name, implementation in implementations.items()}


def _call_method(target: Any, name: str, /, *args: Any, **options: Any) -> Any:
    return getattr(target, name)(*args, **options)


def _as_list(*items: Any) -> list[Any]:
    return list(items)


def outside_function(callee: Callable[..., Any], has_options: bool) -> Function:
    """A function of the user's own, of which only a ufunc is known to work row by row."""
    if isinstance(callee, np.ufunc) and not has_options:
        return Function(partial(functions.call_ufunc, callee), Role.OPERATOR)
    return Function(callee, Role.FOREIGN)


_OPERATORS: dict[type, tuple[str, Callable[..., Any]]] = {
    ast.Add: ("+", partial(functions.arithmetic, operator.add)),
    ast.Sub: ("-", partial(functions.arithmetic, operator.sub)),
    ast.Mult: ("*", partial(functions.arithmetic, operator.mul)),
    ast.Div: ("/", partial(functions.arithmetic, operator.truediv)),
    ast.Pow: ("^", partial(functions.arithmetic, operator.pow)),
    ast.Mod: ("%%", partial(functions.arithmetic, operator.mod)),
    ast.FloorDiv: ("%/%", partial(functions.arithmetic, operator.floordiv)),
    ast.USub: ("unary -", partial(functions.of_one_number, np.negative)),
    ast.UAdd: ("unary +", partial(functions.of_one_number, np.positive)),
    ast.Eq: ("==", partial(functions.compare, operator.eq)),
    ast.NotEq: ("!=", partial(functions.compare, operator.ne)),
    ast.Lt: ("<", partial(functions.compare, operator.lt)),
    ast.LtE: ("<=", partial(functions.compare, operator.le)),
    ast.Gt: (">", partial(functions.compare, operator.gt)),
    ast.GtE: (">=", partial(functions.compare, operator.ge)),
    ast.And: ("&", functions.all_of),
    ast.Or: ("|", functions.any_of),
    ast.Not: ("!", functions.negate),
    ast.Invert: ("!", functions.negate),
}
OPERATOR_NAMES = {kind: name for kind, (name, _) in _OPERATORS.items()}

# Those that a formula calls by these names, with arguments matched as R matches them.
R_FUNCTIONS = {
    **_with_role(Role.ROW, {**functions.ROW_FUNCTIONS, **CONTRASTS, "fused": factors.fused}),
    **_with_role(Role.OPERATOR, functions.ELEMENTWISE),
    **_with_role(Role.TRANSFORM, {**TRANSFORMS, "relevel": factors.relevel}),  # it learns which level is ref=2
    **_with_role(Role.STATISTIC, STATISTICS),
}

_NUMPY_FUNCTIONS = (
    "clip round digitize interp isin select nan_to_num mean median std var min max sum percentile quantile "
    "nanmean nanmedian nanstd nanvar nanmin nanmax nansum nanpercentile nanquantile"
)
_PANDAS_FUNCTIONS = "cut isna isnull notna notnull to_datetime to_numeric to_timedelta"
BUILTINS = {name: getattr(builtins, name) for name in ("float", "int", "str", "bool", "len")}
_LIBRARY = {
    **{f"np.{value.__name__}": value for value in vars(np).values() if isinstance(value, np.ufunc)},
    **{f"np.{name}": getattr(np, name) for name in _NUMPY_FUNCTIONS.split()},
    **{f"pd.{name}": getattr(pd, name) for name in _PANDAS_FUNCTIONS.split()},
    **BUILTINS,
}
_LIBRARY_NAMES = {id(value): name for name, value in _LIBRARY.items()}

FUNCTIONS: dict[str, Function] = {
    **R_FUNCTIONS,
    **_with_role(Role.OPERATOR, dict(_OPERATORS.values())),
    **{name: outside_function(callee, has_options=False) for name, callee in _LIBRARY.items()},
    "%in%": Function(functions.is_in, Role.ROW),
    "list": Function(_as_list, Role.OPERATOR),
    "slice": Function(slice, Role.ROW),
    "subscript": Function(operator.getitem, Role.FOREIGN),
    "attribute": Function(getattr, Role.FOREIGN),  # of the first argument, named by the second
    "method": Function(_call_method, Role.FOREIGN),  # likewise, and the rest are its arguments
}


def library_name(callee: Any) -> str | None:
    """The name in FUNCTIONS of a NumPy, pandas or built-in function, however the user imported it."""
    return _LIBRARY_NAMES.get(id(callee))


def match_arguments(
    name: str, args: Sequence[Argument], keywords: Mapping[str, Argument]
) -> tuple[list[Argument], dict[str, Argument]]:
    """R's matching: by name, then by the start of a name, then by position among those that are left.

    The data comes back by position, and each option under its parameter's name.
    """
    function = R_FUNCTIONS[name]
    parameters = list(inspect.signature(function.implementation).parameters.values())
    if function.role is Role.TRANSFORM:
        parameters = parameters[1:]
    is_variadic = any(x.kind is x.VAR_POSITIONAL for x in parameters)
    named = [x for x in parameters if x.kind is not x.VAR_POSITIONAL]
    listing = ", ".join("..." if x.kind is x.VAR_POSITIONAL else _in_r(x.name) for x in parameters)
    usage = f"Here it is {name}({listing})."
    # Beside R's `...`, a shortened name is one more value.
    options = _match_names(name, keywords, [x.name for x in named], usage, may_shorten=not is_variadic)
    if is_variadic:
        return list(args), options
    free = [x.name for x in named if x.kind is not x.KEYWORD_ONLY and x.name not in options]
    if len(args) > len(free):
        raise DataError(f"{name}() is given too many arguments without a name. {usage}")
    options |= dict(zip(free, args, strict=False))
    if lacking := [x.name for x in named if x.default is x.empty and x.name not in options]:
        raise DataError(f"{name}() needs its argument {_in_r(lacking[0])}. {usage}")
    first = [options.pop(named[0].name)] if named[0].name in options else []
    return first, options


def _in_r(parameter: str) -> str:
    """`na_rm` is na.rm, and `from_` is from."""
    return parameter.rstrip("_").replace("_", ".")


def _match_names(
    name: str, keywords: Mapping[str, Argument], parameters: list[str], usage: str, may_shorten: bool
) -> dict[str, Argument]:
    unmatched = {_in_r(parameter): parameter for parameter in parameters}
    options = {}
    for keyword in sorted(keywords, key=lambda keyword: _in_r(keyword) not in unmatched):
        written = _in_r(keyword)
        if written in unmatched:
            candidates = [written]
        else:
            candidates = [full for full in unmatched if may_shorten and full.startswith(written)]
        if len(candidates) != 1:
            fault = "could be several of its arguments" if candidates else "is not one of its arguments, or is repeated"
            raise DataError(f"In {name}(), {keyword}= {fault}. {usage}")
        options[unmatched.pop(candidates[0])] = keywords[keyword]
    return options
