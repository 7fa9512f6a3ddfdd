"""What results cost to use, and how time and memory grow with the data."""

import io
import math
from dataclasses import replace
from functools import partial
from time import perf_counter

import matplotlib.pyplot as plt

from benchmarks.contenders.run_shrinkpath import model_builder, prepare
from benchmarks.data import generate
from benchmarks.limits import BUDGET, Measurement, peak_memory
from benchmarks.timing import best_time
from benchmarks.workloads import Workload

# Ten times the data should cost ten times as much; the rest allows for its no longer fitting in cache.
MOST_GROWTH = 15


def _drawn(axes):
    axes.figure.savefig(io.BytesIO(), format="png")
    plt.close(axes.figure)


def _between(path):
    return (path.lambdas[30] * path.lambdas[31]) ** 0.5


# Results remember what they have computed, so each round starts from a new one.
STEPS = {
    "path.predict": lambda cv, X, y: cv.path.predict(X),
    "fit.predict": lambda cv, X, y: cv.at("min").predict(X),
    "at, off the grid": lambda cv, X, y: cv.path.at(_between(cv.path)),
    "at, by BIC": lambda cv, X, y: cv.path.at("bic"),
    "cv.summary": lambda cv, X, y: str(cv.summary()),
    "fit.summary": lambda cv, X, y: str(cv.at("min").summary()),
    "assess": lambda cv, X, y: cv.at("min").assess(X, y).metrics,
    "path.plot": lambda cv, X, y: _drawn(cv.path.plot()),
    "cv.plot": lambda cv, X, y: _drawn(cv.plot()),
    "assessment.plot": lambda cv, X, y: _drawn(cv.at("min").assess(X, y).plot()),
}


def result_times(workload):
    """The best of three for each step; plots are drawn to a PNG."""
    problem = generate(workload)
    model, best = model_builder(problem)(), {}
    for _ in range(3):
        cv = model.cv(folds=3)
        for name, step in STEPS.items():
            start = perf_counter()
            step(cv, problem.X, problem.y)
            best[name] = min(best.get(name, math.inf), perf_counter() - start)
    return {name: Measurement(seconds, None, "s") for name, seconds in best.items()}


def growth(workload, dimension):
    """Time and peak memory at ten times this many rows or columns, over those at this many."""
    larger = replace(workload, **{dimension: 10 * getattr(workload, dimension)})
    seconds = [best_time(prepare(generate(each))[0], BUDGET)[0] for each in (workload, larger)]
    megabytes = [peak_memory(each).value for each in (workload, larger)]
    return {
        "time": Measurement(seconds[1] / seconds[0], MOST_GROWTH, "×"),
        "memory": Measurement(megabytes[1] / megabytes[0], MOST_GROWTH, "×"),
    }


RESULTS = [
    Workload("gaussian", 100, 20),
    Workload("gaussian", 1_000_000, 50),
    Workload("gaussian", 500, 100_000),
    Workload("gaussian", 500, 20_000, l1_ratio=0.1),
    Workload("gaussian", 500, 20_000, l1_ratio=0),
    Workload("binomial", 5_000, 1_000, l1_ratio=0.5),
    Workload("binomial", 500_000, 50),
    Workload("binomial", 10_000, 50_000, "sparse"),
    Workload("multinomial", 20_000, 100),
    Workload("cox", 100_000, 50),
]
TALL = [
    Workload("gaussian", 100_000, 100),
    Workload("gaussian", 50_000, 100, task="cv"),
    Workload("binomial", 50_000, 100),
    Workload("multinomial", 10_000, 50),
    Workload("cox", 30_000, 50),
    Workload("poisson", 50_000, 10, "independent", interface="formula", factor_levels=(10, 100)),
]
WIDE = [
    Workload("gaussian", 200, 20_000),
    Workload("gaussian", 200, 20_000, l1_ratio=0),
    Workload("gaussian", 200, 10_000, task="cv"),
    Workload("binomial", 200, 20_000, l1_ratio=0.1),
    Workload("binomial", 10_000, 50_000, "sparse"),
    Workload("cox", 200, 10_000, interface="formula"),
]
GROWTH_SUITES = {
    "results": [("result", result_times, RESULTS)],
    "growth": [
        ("ten times the rows", partial(growth, dimension="n"), TALL),
        ("ten times the columns", partial(growth, dimension="p"), WIDE),
    ],
}
