"""The compile policy: one signature a kernel, read from its annotations, compiled on first use."""

import contextlib
import functools
import gc
import hashlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, ParamSpec, TypeVar, get_type_hints

import numba
import numpy as np
from numba import types
from numba.core import codegen, compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.typing import templates
from numba.extending import lower_builtin

P = ParamSpec("P")
R = TypeVar("R")

# The In types also accept read-only arrays, which Numba would otherwise compile for separately.
Vector = Annotated[np.ndarray, types.float64[::1]]
Matrix = Annotated[np.ndarray, types.float64[:, ::1]]
Stack = Annotated[np.ndarray, types.float64[:, :, ::1]]
Singles = Annotated[np.ndarray, types.float32[::1]]
SingleMatrix = Annotated[np.ndarray, types.float32[:, ::1]]
Marks = Annotated[np.ndarray, types.boolean[:, ::1]]
Ints = Annotated[np.ndarray, types.int64[::1]]
InVector = Annotated[np.ndarray, types.Array(types.float64, 1, "C", readonly=True)]
InMatrix = Annotated[np.ndarray, types.Array(types.float64, 2, "C", readonly=True)]
InInts = Annotated[np.ndarray, types.Array(types.int64, 1, "C", readonly=True)]
# Unsigned indices spare the check for a negative index in every gather.
Indices = Annotated[np.ndarray, types.uint32[::1]]
InIndices = Annotated[np.ndarray, types.Array(types.uint32, 1, "C", readonly=True)]

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}


def _options(function: Callable[..., Any]) -> dict[str, Any]:
    return {
        "nogil": True,
        "error_model": "numpy",
        "no_cfunc_wrapper": True,
        "no_rewrites": True,
        # Sums may be reordered so that they vectorise; NaN and infinity keep their meaning.
        "fastmath": {"reassoc", "contract", "nsz"},
        # Counting references to arrays costs far more than a short loop, and only their maker needs to.
        "_nrt": not {"empty", "zeros", "arange"}.isdisjoint(function.__code__.co_names),
    }


class _Unfinished(codegen.JITCodeLibrary):
    """Code that only goes into kernels. Numba would optimise and assemble it again at every level of calls."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:  # copies of vectorised loops are slow to compile, and no quicker to run
            if function.blocks and "alwaysinline" not in function.attributes:
                function.attributes.add("noinline")
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def helper(function: Callable[P, R], inline: bool = False) -> Callable[P, R]:
    """Let kernels call a function."""

    @functools.cache
    def translated(arguments: tuple[types.Type, ...]) -> Any:
        options = {"nopython": True, "no_cpython_wrapper": True, "forceinline": inline, **_options(function)}
        flags, target = compiler.Flags(), cpu_target.target_context
        cpu_target.options.parse_as_flags(flags, options)
        flags.no_compile = True  # type: ignore[assignment, misc]
        library = _Unfinished(target.codegen(), function.__qualname__)
        return compiler.compile_extra(cpu_target.typing_context, target, function, arguments, None, flags, {}, library)

    class Typing(templates.AbstractTemplate):
        key = function

        def generic(self, arguments: tuple[types.Type, ...], keywords: dict) -> Any:
            return translated(tuple(map(types.unliteral, arguments))).signature

    @lower_builtin(function, types.VarArg(types.Any))
    def call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = translated(signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, signature, values)

    templates.infer_global(function, types.Function(Typing))
    return function


def inlined(function: Callable[P, R]) -> Callable[P, R]:
    """A helper that does so little in a call that passing its arrays would cost more."""
    return helper(function, inline=True)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile a function that Python calls, and keep the machine code on disk."""

    @functools.cache
    def compiled() -> Any:
        signature = tuple(_argument_types(function))
        # Numba's cache watches only a kernel's own file; this name makes it watch the helpers' too.
        function.__qualname__ = f"{function.__name__}_{_source_digest()}"
        jit = functools.partial(numba.njit, signature, **_options(function))
        with global_compiler_lock, _collector_paused():
            try:
                return jit(cache=True)(function)
            except (RuntimeError, OSError):  # nowhere to write
                return jit()(function)

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        return compiled()(*args, **kwargs)

    return call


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


def _argument_types(annotated: Any) -> list[types.Type]:
    hints = get_type_hints(annotated, include_extras=True)
    return [_numba_type(hint) for name, hint in hints.items() if name != "return"]


def _numba_type(hint: Any) -> types.Type:
    if hasattr(hint, "_fields"):
        return types.BaseTuple.from_types(_argument_types(hint), hint)
    return _SCALARS.get(hint) or hint.__metadata__[0]


@functools.cache
def _source_digest() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:8]
