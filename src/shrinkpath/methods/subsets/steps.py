"""Forward and backward steps. Each is the move that leaves the smallest AIC, as in R's `step`."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from shrinkpath import parallel
from shrinkpath.errors import ConvergenceError
from shrinkpath.methods.subsets.walk import Refit, Walk

# Values of the AIC that differ by less than this are tied. The earlier term then enters, or the later one leaves.
_TIED = 1e-8


class Found(NamedTuple):
    """The models of a search, by increasing size."""

    refits: list[Refit]
    separated: Refit | None = None  # the perfect fit before which it stopped
    proved: np.ndarray | None = None  # for every size up to the limit: no model of that size or less is better


# Told how many more sizes have been dealt with.
Progress = Callable[[int], object]


class _Move(NamedTuple):
    """A term that enters or leaves, and the model that results."""

    term: int
    aic: float
    loss: float
    size: int


def best_addition(walk: Walk) -> _Move | None:
    candidates = np.flatnonzero(walk.terms.may_enter(walk.basis.chosen))
    if not len(candidates) or walk.is_exact:
        return None
    loss, size = walk.additions(candidates)
    # A term that the model spans already is of use only to let its interactions in.
    scores = np.where((size > walk.basis.size) | walk.terms.is_margin[candidates], walk.aic(loss, size), np.inf)
    k = (scores <= scores.min() + _TIED).argmax()
    return _Move(int(candidates[k]), scores[k], loss[k], int(size[k])) if scores[k] < np.inf else None


def _best_removal(walk: Walk) -> _Move | None:
    candidates = np.flatnonzero(walk.terms.may_leave(walk.basis.chosen))
    if not len(candidates):
        return None
    loss, size = walk.removals(candidates)
    scores = walk.aic(loss, size)
    is_redundant = size == walk.basis.size
    k = np.flatnonzero(is_redundant if is_redundant.any() else scores <= scores.min() + _TIED)[-1]
    return _Move(int(candidates[k]), scores[k], loss[k], int(size[k]))


def forward(walk: Walk, limit: int, progress: Progress, drops: bool = False) -> Found:
    """Add terms until the next would pass the limit. With `drops`, a term leaves whenever that is the better move.

    It must also give the best model yet of its size, so the steps cannot cycle once the AIC has begun to rise.
    """
    first = _whole(walk)
    best = {first.size: first}
    separated = None
    while True:
        parallel.checkpoint()
        addition = best_addition(walk) if drops or walk.basis.size < limit else None
        if addition is not None and addition.size > limit:
            addition = None
        removal = _best_removal(walk) if drops else None
        if removal is not None and _pays(walk, removal, addition, best.get(removal.size)):
            walk.remove(removal.term)
        elif addition is not None:
            walk.add(addition.term)
        else:
            break
        refit = walk.refit()
        if walk.is_separated(refit):
            separated = refit
            break
        progress(max(refit.size - max(best), 0))
        if refit.size not in best or refit.loss < best[refit.size].loss:
            best[refit.size] = refit
    return Found([best[size] for size in sorted(best)], separated)


def _pays(walk: Walk, removal: _Move, addition: _Move | None, rival: Refit | None) -> bool:
    """Whether a removal beats staying, adding, and the best earlier model of its size."""
    others = (
        [(walk.loss, walk.basis.size)] if rival is None else [(walk.loss, walk.basis.size), (rival.loss, rival.size)]
    )
    bar = min(float(walk.aic(np.array(loss), np.array(size))) for loss, size in others)
    return bool(removal.aic < min(bar, np.inf if addition is None else addition.aic) - 100 * _TIED)


def backward(walk: Walk, progress: Progress) -> Found:
    """Remove terms from the full model until only those that are always in are left."""
    walk.add(*walk.terms.in_order().tolist())
    refits = [_whole(walk)]
    while (removal := _best_removal(walk)) is not None:
        parallel.checkpoint()
        walk.remove(removal.term)
        progress(refits[-1].size - walk.basis.size)
        if walk.basis.size == refits[-1].size:
            refits.pop()
        refits.append(walk.refit())
    return Found(refits[::-1])


def _whole(walk: Walk) -> Refit:
    """The model that the steps start from."""
    refit = walk.refit()
    if walk.is_separated(refit) and not walk.objective.spec.allow_separation:
        is_full = (walk.basis.chosen & ~walk.terms.forced).any()
        raise ConvergenceError(
            f"The model that the steps start from has no finite fit: {walk.objective.family.unbounded_cause}. "
            + ('Use direction="forward", or Lasso.' if is_full else "Give its columns a penalty_factor of 1.")
        )
    return refit
