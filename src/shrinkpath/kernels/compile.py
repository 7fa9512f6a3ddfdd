"""The compile policy: one signature a kernel, read from its annotations, compiled on first use."""

import ast
import contextlib
import functools
import gc
import hashlib
import importlib.util
import pickle
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, ParamSpec, TypeVar, get_type_hints

import numba
import numpy as np
from numba import extending, types
from numba.core import event

from shrinkpath import progress
from shrinkpath.kernels.borrowed import borrowed, holds_borrowed

P = ParamSpec("P")
R = TypeVar("R")
intrinsic: Callable[..., Any] = extending.intrinsic

# The In types also accept read-only arrays, which Numba would otherwise compile for separately.
Vector = Annotated[np.ndarray, types.float64[::1]]
Matrix = Annotated[np.ndarray, types.float64[:, ::1]]
Stack = Annotated[np.ndarray, types.float64[:, :, ::1]]
Singles = Annotated[np.ndarray, types.float32[::1]]
SingleMatrix = Annotated[np.ndarray, types.float32[:, ::1]]
SingleStack = Annotated[np.ndarray, types.float32[:, :, ::1]]
PairMatrix = Annotated[np.ndarray, types.int32[:, ::1]]
PairStack = Annotated[np.ndarray, types.int32[:, :, ::1]]
Mask = Annotated[np.ndarray, types.boolean[::1]]
Marks = Annotated[np.ndarray, types.boolean[:, ::1]]
Ints = Annotated[np.ndarray, types.int64[::1]]
InVector = Annotated[np.ndarray, types.Array(types.float64, 1, "C", readonly=True)]
InMatrix = Annotated[np.ndarray, types.Array(types.float64, 2, "C", readonly=True)]
InInts = Annotated[np.ndarray, types.Array(types.int64, 1, "C", readonly=True)]
# Unsigned indices spare the check for a negative index in every gather.
Indices = Annotated[np.ndarray, types.uint32[::1]]
InIndices = Annotated[np.ndarray, types.Array(types.uint32, 1, "C", readonly=True)]

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}

_OPTIONS: dict[str, Any] = {
    "error_model": "numpy",
    # Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
    "fastmath": {"reassoc", "contract", "nsz"},
    # These two only save compile time: nothing calls a kernel from C, and kernels have no array expressions.
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
}

# For each kernel that has been imported, a function that compiles it or loads it from the cache.
LOADERS: list[Callable[[], Any]] = []
_loading = threading.Lock()


def helper(function: Callable[P, R]) -> Callable[P, R]:
    """Let kernels call a function, by position. LLVM optimises it alone, and again with each function above it."""
    # `register_jitable` would compile it again for each kind of caller, and for arrays that a kernel allocates.
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
    dispatcher: Any = numba.njit(**options)(function)

    @extending.type_callable(function)
    def type_call(typing_context: Any) -> Any:
        @functools.wraps(function)
        def signature(*arguments: types.Type) -> Any:
            callee: Any = types.Dispatcher(dispatcher)
            given = [types.unliteral(kind) for kind in arguments]
            lent = callee.get_call_type(typing_context, [borrowed(kind) for kind in given], {})
            if holds_borrowed(lent.return_type):  # a view that outlives the call must keep its owner alive
                return callee.get_call_type(typing_context, given, {})
            return lent

        return signature

    @extending.lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_function(types.Dispatcher(dispatcher), signature)(builder, values)

    return function


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """A helper that is copied into its callers: for one that does little, or that mostly calls other helpers."""
    return numba.njit(inline="always", **_OPTIONS)(function)


@intrinsic
def keep_out_of_line(typing_context: Any) -> Any:
    """Stop LLVM copying the helper that calls this. Copies of a vectorised loop compile slowly and run no faster."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.function.attributes.add("noinline")

    return types.void(), generate


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that Python calls, and keep the machine code on disk."""
    compiled = None

    def load() -> Any:
        nonlocal compiled
        with _loading:
            if compiled is None:
                with _collector_paused(), event.install_listener("numba:compile", _CompileNotice(function)):
                    compiled = _compile(function)
        return compiled

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        return (compiled or load())(*args, **kwargs)

    LOADERS.append(load)
    return call


def _compile(function: Any) -> Any:
    arguments = _argument_types(function)
    signature = tuple(arguments.values())
    inside = {name: borrowed(kind) for name, kind in arguments.items() if borrowed(kind) != kind}
    jit = functools.partial(numba.njit, nogil=True, locals=inside, **_OPTIONS)
    # Numba's cache watches only a kernel's own file; this name makes it watch the helpers' too.
    function.__qualname__ = f"{function.__name__}_{source_digest(Path(function.__code__.co_filename))}"
    try:
        try:
            return jit(signature, cache=True)(function)
        except (EOFError, pickle.UnpicklingError):  # a file in the cache is empty or cut short
            jit(cache=True)(function).recompile()  # with no signature, this only clears the kernel's index
            return jit(signature, cache=True)(function)
    except (RuntimeError, OSError):  # nowhere to write
        return jit(signature)(function)


class _CompileNotice(event.Listener):
    """Explains the wait. Numba sends no event for a kernel that it loads from the cache."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func is self.function:
            progress.say_once("shrinkpath is compiling for this machine, which takes some seconds on first use.")

    def on_end(self, ended: Any) -> None:
        pass


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Compiling makes millions of objects, and searching them for cycles would take a sixth of its time."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def _argument_types(annotated: Any) -> dict[str, types.Type]:
    hints = get_type_hints(annotated, include_extras=True)
    return {name: _numba_type(hint) for name, hint in hints.items() if name != "return"}


def _numba_type(hint: Any) -> types.Type:
    if hasattr(hint, "_fields"):
        return types.BaseTuple.from_types(list(_argument_types(hint).values()), hint)
    return _SCALARS.get(hint) or hint.__metadata__[0]


@functools.cache
def source_digest(module: Path) -> str:
    """A digest of a module of kernels and those beside it that it imports, directly or not."""
    found = {module}
    waiting = [module]
    while waiting:
        fresh = _imported_kernel_files(waiting.pop()) - found
        found |= fresh
        waiting.extend(fresh)
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(found))).hexdigest()[:8]


@functools.cache
def _imported_kernel_files(module: Path) -> set[Path]:
    names = []
    for statement in ast.parse(module.read_bytes()).body:
        if isinstance(statement, ast.Import):
            names += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            source = importlib.util.resolve_name("." * statement.level + (statement.module or ""), __package__)
            names += [source, *(f"{source}.{alias.name}" for alias in statement.names)]
    parts = (name.rpartition(".") for name in names)
    return {module.with_name(f"{stem}.py") for package, _, stem in parts if package == __package__}
