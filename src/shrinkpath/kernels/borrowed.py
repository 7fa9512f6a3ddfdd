"""Arrays that a kernel borrows from its caller, and so need no reference counts.

Numba counts references to every array, slice and row with atomic instructions, which cost more than a short loop.
A caller keeps its arguments alive throughout the call, so inside a kernel or helper they take a type that has nothing
to count. Their views inherit it. An array has Numba's usual type in the function that allocates it, which frees it.
"""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import lower_cast, models, register_model


class BorrowedArray(types.Array):
    """An argument of a kernel or helper, or a view of one."""

    def __init__(self, array: types.Array) -> None:
        super().__init__(array.dtype, array.ndim, array.layout, not array.mutable, name=f"borrowed {array}")

    def copy(self, dtype: Any = None, ndim: Any = None, layout: Any = None, readonly: Any = None) -> Any:
        """The type of a view. Numba sets `readonly` for a new array, which must be counted."""
        plain = types.Array(self.dtype, self.ndim, self.layout, not self.mutable).copy(dtype, ndim, layout, readonly)
        return BorrowedArray(plain) if readonly is None else plain


class BorrowedTuple(types.NamedTuple):
    """A named tuple of borrowed arrays and numbers."""

    def __init__(self, original: Any) -> None:
        super().__init__([borrowed(member) for member in original], original.instance_class)
        self.original = original

    def can_convert_from(self, typing_context: Any, other: types.Type) -> Any:
        return typing_context.can_convert(other, self.original)


def borrowed(kind: Any) -> types.Type:
    """The type that an argument has inside the function that receives it."""
    if type(kind) is types.Array:
        return BorrowedArray(kind)
    if isinstance(kind, types.NamedTuple | types.NamedUniTuple) and any(borrowed(member) != member for member in kind):
        return BorrowedTuple(kind)
    return kind


def holds_borrowed(kind: Any) -> bool:
    """Whether a value of this type may be, or contain, a borrowed array."""
    if isinstance(kind, types.Tuple | types.UniTuple | types.NamedTuple | types.NamedUniTuple):
        return any(holds_borrowed(member) for member in kind)
    if isinstance(kind, types.Optional):
        return holds_borrowed(kind.type)
    return isinstance(kind, BorrowedArray)


@register_model(BorrowedArray)
class _BorrowedArrayModel(models.StructModel):
    """The fields of any array, with a bare pointer to the memory's owner in place of a counted one."""

    def __init__(self, manager: Any, kind: BorrowedArray) -> None:
        members = [
            ("meminfo", types.voidptr),
            ("parent", types.pyobject),
            ("nitems", types.intp),
            ("itemsize", types.intp),
            ("data", types.CPointer(kind.dtype)),
            ("shape", types.UniTuple(types.intp, kind.ndim)),
            ("strides", types.UniTuple(types.intp, kind.ndim)),
        ]
        super().__init__(manager, kind, members)


register_model(BorrowedTuple)(models.TupleModel)


@lower_cast(types.Array, BorrowedArray)
@lower_cast(BorrowedArray, types.Array)
@lower_cast(BorrowedArray, BorrowedArray)
def _same_fields(context: Any, builder: Any, source: Any, target: Any, value: Any) -> Any:
    return value


@lower_cast(types.BaseNamedTuple, BorrowedTuple)
def _borrow_members(context: Any, builder: Any, source: Any, target: BorrowedTuple, value: Any) -> Any:
    members = zip(cgutils.unpack_tuple(builder, value), source, target, strict=True)
    return context.make_tuple(builder, target, [context.cast(builder, *member) for member in members])
