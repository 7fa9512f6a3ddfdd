"""The relaxed lasso: γ × the penalised fit + (1 − γ) × the unpenalised refit of its columns."""

from dataclasses import replace

import numpy as np

from shrinkpath.errors import ConvergenceError, DataError
from shrinkpath.solver.engine import Engine
from shrinkpath.solver.points import Segment
from shrinkpath.solver.track import Track


def refits(engine: Engine, track: Track) -> Track:
    """The refits of the first points: up to one that has no unique, finite refit."""
    if not engine.relaxable:
        raise DataError(f"gamma is not supported for {engine.title.lower()}: it needs a penalty that selects columns.")
    runs: list[Segment] = []
    known: dict[bytes, Segment | None] = {}
    previous = None
    for k in range(len(track)):
        theta = engine.theta(track.take([k]))[0]
        blocks = engine.penalty.unpenalised | (engine.penalty.norms(theta) > 0)
        key = np.packbits(blocks).tobytes()
        if key not in known:
            if previous is not None:  # the last refit is nearer than the shrunken fit
                theta[previous.coordinates] = np.where(theta[previous.coordinates] != 0, previous.theta[0], 0)
            known[key] = engine.solver.refit(blocks, theta)
        if (previous := known[key]) is None:
            break
        runs.append(previous)
    return engine.track(runs, remeasure=False)


def at(engine: Engine, point: Track, gamma: float) -> Track:
    """One point, relaxed."""
    refitted = refits(engine, point)
    if not len(refitted):
        raise ConvergenceError(
            f"The {len(point.columns):,} columns selected at lambda = {point.lambdas[0]:.6g} have no unique, finite "
            "unpenalised refit: they are too many, or they fit the response perfectly. Use a larger lambda."
        )
    blended = blend(point, refitted, gamma)
    return replace(blended, loss=engine.measured(blended).loss)


def blend(track: Track, refitted: Track, gamma: float) -> Track:
    """The blend, for the points that have a refit. Its certificate is the worse of the two, and its loss unknown."""
    if gamma == 1:
        return track
    track = track.take(slice(len(refitted)))
    columns = np.union1d(track.columns, refitted.columns)
    track, refitted = track.widened(columns), refitted.widened(columns)
    return replace(
        track,
        slopes=gamma * track.slopes + (1 - gamma) * refitted.slopes,
        intercepts=gamma * track.intercepts + (1 - gamma) * refitted.intercepts,
        loss=np.full(len(track), np.nan),
        kkt=np.maximum(track.kkt, refitted.kkt),
    )
