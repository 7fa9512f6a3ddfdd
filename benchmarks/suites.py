"""The rows of every suite that races, and the geometric mean that each should reach."""

import importlib
import pkgutil
from dataclasses import replace

import numpy as np

from benchmarks import duels, frames
from benchmarks.draws import draw_workload
from benchmarks.workloads import REAL, SUITES

FIXED_SUITES = [*SUITES, "methods"]
DRAWN_SUITES = ["frames", "sweep"]
# By the suite and the limit on threads.
TARGET_MEANS = {("main", None): 5, ("main", 1): 3.5, ("frames", None): 10, ("sweep", None): 4}


def rows(suite, seed=0, count=0):
    """Workloads and duels. Only the drawn suites use the seed and the count."""
    match suite:
        case "methods":
            return [duel for module in _duel_modules() for duel in module.DUELS]
        case "frames":
            return frames.draw(seed, count)
        case "sweep":
            return [*sweep(seed, count), *REAL]
    return SUITES[suite]


def sweep(seed, count):
    """Random problems, of which a third are duels. A larger count gives the same problems, and more."""
    duel_count = count // 3
    rng = np.random.default_rng(seed)
    (duel_rng,) = rng.spawn(1)
    kinds = [draw for module in _duel_modules() for draw in module.DRAWS]
    duel_rng.shuffle(kinds)
    workloads = [draw_workload(rng) for _ in range(count - duel_count)]
    # The kinds take turns, so that none comes twice before all have come. Each should at least tie.
    drawn = [replace(kinds[turn % len(kinds)](duel_rng), target=1) for turn in range(duel_count)]
    return [*workloads, *drawn]


def _duel_modules():
    return [importlib.import_module(f"{duels.__name__}.{found.name}") for found in pkgutil.iter_modules(duels.__path__)]
