"""Records for the trees of a formula's expressions, over a closed list of functions, methods and attributes."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from shrinkpath.formula.expressions import Call, Column, Constant, Node
from shrinkpath.formula.imputation import Fill, FilledColumn
from shrinkpath.formula.memory import Memory, Spread
from shrinkpath.formula.values import Kind
from shrinkpath.formula.vocabulary import FUNCTIONS, Role, library_name
from shrinkpath.results.model_file.record import Own, Record, require

# Evaluation takes three of Python's 1,000 frames for each level of a tree.
_DEEPEST_TREE = 300

# What a saved formula may ask of a pandas or NumPy value. None of these reads or writes a file, evaluates text,
# or takes the name of another method.
_ATTRIBUTES = (
    "dt str cat values array real imag T codes categories "
    "year quarter month week day hour minute second microsecond nanosecond date time days seconds microseconds "
    "dayofweek day_of_week weekday dayofyear day_of_year days_in_month daysinmonth start_time end_time "
    "is_month_start is_month_end is_quarter_start is_quarter_end is_year_start is_year_end is_leap_year"
)
_METHODS = (
    "abs add sub mul div truediv floordiv mod pow radd rsub rmul rdiv rpow multiply divide subtract round clip "
    "eq ne lt le gt ge between isin where mask case_when combine_first replace map astype to_numpy copy "
    "fillna isna isnull notna notnull "
    "lower upper title capitalize casefold swapcase strip lstrip rstrip removeprefix removesuffix zfill "
    "len slice get split rsplit partition rpartition extract contains startswith endswith match fullmatch count "
    "find rfind isalpha isalnum isdigit isdecimal isnumeric isspace islower isupper istitle "
    "day_name month_name isocalendar strftime total_seconds normalize floor ceil to_period to_timestamp as_unit "
    "tz_convert tz_localize add_categories remove_categories rename_categories reorder_categories set_categories "
    "as_ordered as_unordered"
)
_ALLOWED = {"attribute": frozenset(_ATTRIBUTES.split()), "method": frozenset(_METHODS.split())}
# Given text, these would call the method of that name, so they may be given one function and nothing else.
_TAKE_A_FUNCTION = ("apply", "pipe", "transform")
_OWN_FUNCTION_REMEDY = "Compute the term as a column, or in a function of your own that you pass to load, and fit again"


def _library() -> dict[str, Any]:
    """The functions and types that a formula can pass as arguments, as in x.astype(float)."""
    implementations = (function.implementation for function in FUNCTIONS.values())
    callees = (x.args[0] if isinstance(x, partial) and x.args else x for x in implementations)
    types = (np.bool_, np.int8, np.int16, np.int32, np.int64, np.uint8, np.float32, np.float64)
    named = {name: callee for callee in callees if (name := library_name(callee))}
    return named | {f"np.{np.dtype(kind).name}": kind for kind in types}


_LIBRARY = _library()


@dataclass(frozen=True)
class Step:
    """A call to the values that the steps before it left: first its arguments, then its options."""

    function: str | Own | Fill
    arguments: int
    options: list[str]
    memory: Memory | None = None  # if the function learns from its column


def _steps(root: Call) -> dict[str, Any]:
    """The tree with each call after its operands, so that a long sum does not nest in the file."""
    steps: list[Any] = []
    waiting: list[Node] = [root]
    while waiting:
        node = waiting.pop()
        if not isinstance(node, Call):
            steps.append(node)
        elif node.frozen:  # a statistic is never computed again, so only its value is kept
            steps.append(Constant(statistic_of(node)))
        else:
            memory = node.memory if node.role is Role.TRANSFORM else None
            steps.append(Step(_function_of(node), len(node.args), list(node.options), memory))
            waiting += [*node.args, *node.options.values()]
    return {"steps": steps[::-1]}


def statistic_of(call: Call) -> Any:
    (value,) = call.memory.learnt.values()
    return value


def _function_of(call: Call) -> str | Own | Fill:
    if isinstance(call.function, Fill):
        return call.function
    if not call.is_own:
        return call.name
    is_wrapped_ufunc = call.role is Role.OPERATOR and isinstance(call.function, partial)
    return Own(call.name, call.function.args[0] if is_wrapped_ufunc else call.function)  # type: ignore[attr-defined]


def _tree(steps: list[Step | Column | Constant]) -> Node:
    nodes: list[Node] = []
    depths: list[int] = []
    for step in steps:
        if not isinstance(step, Step):
            nodes.append(step)
            depths.append(1)
            continue
        first = len(nodes) - step.arguments - len(step.options)
        require(step.arguments >= 0 and first >= 0, "a call lacks its arguments")
        depths[first:] = [1 + max(depths[first:], default=0)]
        require(depths[-1] <= _DEEPEST_TREE, f"a term is nested too deeply, over {_DEEPEST_TREE} operations")
        options = dict(zip(step.options, nodes[first + step.arguments :], strict=True))
        nodes[first:] = [_call(step, nodes[first : first + step.arguments], options)]
    require(len(nodes) == 1, "the steps of a term do not form one tree")
    return nodes[0]


def _call(step: Step, args: list[Node], options: dict[str, Node]) -> Call:
    function = step.function
    if isinstance(function, Fill):
        call = Call(function, Role.ROW, args)
    elif isinstance(function, Own):
        call = Call.named(function.name, args, options, own=function.value)
    else:
        require(function in FUNCTIONS, f"a term calls the unknown function {function[:50]!r}")
        if function in _ALLOWED:
            _require_allowed(function, args, options)
        call = Call.named(function, args, options)
    call.memory = step.memory or Memory(fitted=True)
    return call


def _require_allowed(function: str, args: list[Node], options: dict[str, Node]) -> None:
    member = args[1].value if isinstance(args[1], Constant) else None
    require(type(member) is str, f"a term does not name its {function}")
    given_a_function = len(args) == 3 and not options and isinstance(args[2], Constant) and callable(args[2].value)
    require(
        member in _ALLOWED[function] or (function == "method" and member in _TAKE_A_FUNCTION and given_a_function),
        f"a term uses the {function} {member!r:.50} in a way that a model file does not allow. {_OWN_FUNCTION_REMEDY}",
    )


def _constant_parts(constant: Constant) -> dict[str, Any]:
    if not callable(constant.value):
        return {"value": constant.value}
    for name, known in _LIBRARY.items():
        if known is constant.value:
            return {"function": name}
    require(constant.name, f"a term uses a function that has no name. {_OWN_FUNCTION_REMEDY}")
    return {"function": Own(str(constant.name), constant.value)}


def _constant(value: Any = None, function: str | Own | None = None) -> Constant:
    if isinstance(function, Own):
        return Constant(function.value, function.name)
    return Constant(value) if function is None else Constant(_LIBRARY[function], function)


def _kind(name: str) -> Kind:
    return Kind[name.upper()]


def _check_fill(fill: Fill) -> None:
    require(fill.kind in ("level", "logical", "number", "date", "duration"), "a fill is of an unknown kind")
    if fill.kind in ("date", "duration"):
        fill._scalar()  # which fails on other text


EXPRESSIONS = [
    Record("tree", Call, _tree, _steps),
    Record("call", Step),
    Record("column", Column),
    Record("filled_column", FilledColumn),
    Record("constant", Constant, _constant, _constant_parts),
    Record("kind", Kind, _kind, lambda kind: {"name": kind.name.lower()}),
    Record("fill", Fill, check=_check_fill),
    Record("memory", Memory),
    Record("spread", Spread),
]
