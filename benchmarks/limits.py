"""Costs that are held to a limit rather than raced: formula overhead, start-up and peak memory."""

import compileall
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from scipy import sparse

import shrinkpath
from benchmarks.contenders.run_shrinkpath import model_builder, prepare
from benchmarks.data import generate
from benchmarks.problem import Problem, load, save
from benchmarks.timing import best_time
from benchmarks.workloads import INSURANCE, Workload

MEGABYTE = 1e6
BUDGET = 1.0
# Start-up may take this many times as long as importing the dependencies.
FIRST_FIT_IMPORTS, WARM_START_IMPORTS = 12, 1.5

# It imports nothing that a user's script would not, since the whole process is timed.
FIRST_FIT = """
import sys
import numpy as np
from shrinkpath import Lasso
directory, family = sys.argv[1:]
Lasso.from_arrays(np.load(f"{directory}/X.npy"), np.load(f"{directory}/y.npy"), family=family).path()
"""


@dataclass
class Measurement:
    value: float
    limit: float | None
    unit: str


def formula_overhead(workload, step):
    """The limit is 1.3 times the array route's time, plus 10 ms, plus one copy of the data."""
    problem = generate(workload)
    seconds = {}
    for interface in ("arrays", "formula"):
        variant = replace(problem, interface=interface)
        run, _ = prepare(variant)
        if step == "predict":
            new = problem.X if interface == "arrays" else problem.predictors()
            run = partial(_fit_on_path(variant).predict, new)
        seconds[interface], _ = best_time(run, BUDGET)
    one_copy, _ = best_time(partial(problem.X.copy, "K"), BUDGET)
    return Measurement(seconds["formula"], 1.3 * seconds["arrays"] + 0.01 + one_copy, "s")


def one_row_prediction(workload):
    problem = generate(replace(workload, interface="formula"))
    problem.offset = None
    seconds, _ = best_time(partial(_fit_on_path(problem).predict, problem.predictors().head(1)), BUDGET)
    return Measurement(seconds, 0.002, "s")


def _fit_on_path(problem):
    path = model_builder(problem)().path()
    return path.at(path.lambdas[len(path.lambdas) // 2])


def start_up(workload, compiling):
    """A new process that imports shrinkpath and fits one small path."""
    problem = generate(workload)
    compileall.compile_dir(Path(shrinkpath.__file__).parent, quiet=1)  # as an installer does
    with tempfile.TemporaryDirectory() as directory:
        np.save(f"{directory}/X.npy", problem.X)
        np.save(f"{directory}/y.npy", problem.y)

        command = [sys.executable, "-c", FIRST_FIT, directory, problem.family]
        if compiling:
            start = time.perf_counter()
            subprocess.run(command, env=os.environ | {"NUMBA_CACHE_DIR": f"{directory}/cache"}, check=True)
            seconds = time.perf_counter() - start
        else:
            seconds, _ = best_time(partial(subprocess.run, command, check=True), 3 * BUDGET)
    return Measurement(seconds, (FIRST_FIT_IMPORTS if compiling else WARM_START_IMPORTS) * _import_seconds(), "s")


@cache
def _import_seconds():
    command = [sys.executable, "-c", "import formulaic, numba, numpy, pandas, scipy.linalg, scipy.sparse"]
    return best_time(partial(subprocess.run, command, check=True), 3 * BUDGET)[0]


def peak_memory(workload):
    """Resident memory beyond the input, in a process that has done nothing else large. Linux only."""
    problem = generate(workload)
    X = problem.X
    input_bytes = X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if sparse.issparse(X) else X.nbytes
    limit = 1_000 if workload.factor_levels else input_bytes / 2 / MEGABYTE + 200
    spawn = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as directory:
        save(problem, Path(directory))
        for _ in range(2):  # the first process fills the compilation cache
            with ProcessPoolExecutor(1, spawn) as pool:
                megabytes = pool.submit(_extra_megabytes, Path(directory)).result()
    return Measurement(megabytes, limit, "MB")


def _extra_megabytes(directory):
    run, _ = prepare(load(Problem, directory))
    Path("/proc/self/clear_refs").write_text("5")  # restart the high-water mark from the present size
    before = _peak_megabytes()
    run()
    return _peak_megabytes() - before


def _peak_megabytes():
    kibibytes = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return int(kibibytes) * 1024 / MEGABYTE


_FRAMES = [Workload("gaussian", 200, 20_000), Workload("gaussian", 1_000_000, 20)]
_SMALL = [
    Workload(family, 100, 20, "independent", order="C")
    for family in ("gaussian", "binomial", "poisson", "gamma", "multinomial", "mgaussian", "cox")
]
# On correlated columns sweeps can prove slow, and then the Newton kernel compiles too.
_SMALL += [Workload(family, 100, 20, "ar", correlation=0.9, order="C") for family in ("gaussian", "cox")]
_LARGE = [
    Workload("gaussian", 500_000, 200),
    Workload("gaussian", 500_000, 200, order="C", weighted=True),
    Workload("gaussian", 500_000, 200, task="cv"),
    Workload("gaussian", 1_000, 50_000, "ar"),
    Workload("gaussian", 10_000, 50_000, "sparse"),
    Workload("binomial", 250_000, 200),
    Workload("binomial", 10_000, 50_000, "sparse"),
    INSURANCE,
]

# Each suite lists (what is measured, the function that measures it, the workloads).
LIMIT_SUITES = {
    "formula": [
        ("formula fit", partial(formula_overhead, step="fit"), _FRAMES),
        ("formula predict", partial(formula_overhead, step="predict"), _FRAMES),
        ("one-row predict", one_row_prediction, [*_FRAMES, replace(INSURANCE, n=20_000)]),
    ],
    "startup": [
        ("warm start", partial(start_up, compiling=False), _SMALL[:1]),
        ("first fit, compiling", partial(start_up, compiling=True), _SMALL),
    ],
    "memory": [("peak memory", peak_memory, _LARGE)],
}
