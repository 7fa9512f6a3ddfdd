"""What results cost to use, and how time and memory grow with the data."""

import io
import math
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import NamedTuple

import matplotlib.pyplot as plt

import shrinkpath
from benchmarks.contenders.run_shrinkpath import formula_and_frame, model_builder, prepare
from benchmarks.data import generate
from benchmarks.limits import BUDGET, Measurement, peak_memory
from benchmarks.timing import best_time
from benchmarks.workloads import INSURANCE, Workload

# Ten times the data should cost ten times as much; the rest allows for its no longer fitting in cache.
MOST_GROWTH = 15
FOLDS = 3


def _drawn(axes):
    axes.figure.savefig(io.BytesIO(), format="png")
    plt.close(axes.figure)


def _between(path):
    return (path.lambdas[30] * path.lambdas[31]) ** 0.5


class Case(NamedTuple):
    """What the steps work on. `rows` holds the training data, as the arguments of `assess`."""

    model: shrinkpath.Model
    cv: shrinkpath.CrossValidation
    rows: tuple
    file: Path

    @property
    def X(self):
        return self.rows[0]

    @property
    def fit(self):
        """A new one each time, which has computed nothing yet."""
        return self.cv.at("min")


STEPS = {
    "path.predict": lambda case: case.cv.path.predict(case.X),
    "fit.predict": lambda case: case.fit.predict(case.X),
    "at, off the grid": lambda case: case.cv.path.at(_between(case.cv.path)),
    "at, by BIC": lambda case: case.cv.path.at("bic"),
    "cv.summary": lambda case: str(case.cv.summary()),
    "fit.summary": lambda case: str(case.fit.summary()),
    "assess": lambda case: case.fit.assess(*case.rows).metrics,
    "effects": lambda case: case.fit.effects(),
    "save": lambda case: case.fit.save(case.file),
    "load": lambda case: shrinkpath.load(case.file),
    "path.plot": lambda case: _drawn(case.cv.path.plot()),
    "cv.plot": lambda case: _drawn(case.cv.plot()),
    "assessment.plot": lambda case: _drawn(case.fit.assess(*case.rows).plot()),
    # `validate` runs one `cv` for each outer fold, so this is its yardstick.
    "cv": lambda case: case.model.cv(FOLDS),
    "validate": lambda case: case.model.validate(FOLDS, tuning={"folds": FOLDS}).metrics,
}


def result_times(workload):
    """The best of three for each step; plots are drawn to a PNG."""
    problem = replace(generate(workload), offset=None)
    model, best = model_builder(problem)(), {}
    rows = (formula_and_frame(problem)[1],) if problem.interface == "formula" else (problem.X, problem.y)
    with tempfile.TemporaryDirectory() as directory:
        for _ in range(3):
            # Results remember what they have computed, so each round starts from a new one.
            case = Case(model, model.cv(FOLDS), rows, Path(directory, "model.json"))
            for name, step in STEPS.items():
                start = perf_counter()
                step(case)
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
    Workload("binomial", 200, 30),
    Workload("cox", 200, 10),
    replace(INSURANCE, n=2_000, factor_levels=(3, 10)),
    Workload("gaussian", 1_000_000, 50),
    Workload("gaussian", 500, 100_000),
    Workload("gaussian", 500, 20_000, l1_ratio=0.1),
    Workload("gaussian", 500, 20_000, l1_ratio=0),
    Workload("binomial", 5_000, 1_000, l1_ratio=0.5),
    Workload("binomial", 500_000, 50),
    Workload("binomial", 10_000, 50_000, "sparse"),
    Workload("multinomial", 20_000, 100),
    Workload("cox", 100_000, 50),
    replace(INSURANCE, n=200_000),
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
