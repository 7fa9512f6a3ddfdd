"""Who races on which problem, and how each is started in a process of its own."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.problem import Solution, load

ROOT = Path(__file__).parent.parent
PEERS = ROOT / ".peers"


@dataclass(frozen=True)
class Contender:
    name: str
    command: tuple
    settings: dict = field(default_factory=dict)

    def solve(self, problem_directory, budget, timeout=None):
        """Raises subprocess's TimeoutExpired or CalledProcessError if the contender does not finish."""
        if not Path(self.command[0]).exists():
            sys.exit(f"{self.name} is not installed. Run benchmarks/setup_peers.sh first.")
        result_directory = problem_directory / "result"
        settings = json.dumps({"budget": budget, **self.settings})
        command = [*self.command, problem_directory, result_directory, settings]
        subprocess.run(command, cwd=ROOT, timeout=timeout, check=True, capture_output=True, text=True)
        return load(Solution, result_directory)


def _in_python(name, module, environment=None, **settings):
    python = PEERS / environment / "bin/python" if environment else sys.executable
    return Contender(name, (python, "-m", "benchmarks.timing", module), settings)


SHRINKPATH = _in_python("shrinkpath", "run_shrinkpath")
GLMNET = Contender("glmnet", (PEERS / "r/bin/Rscript", ROOT / "benchmarks/contenders/run_glmnet.R"))
ADELIE = [
    _in_python("adelie, 1 thread", "run_adelie", "adelie", threads=1),
    _in_python("adelie, 2 threads", "run_adelie", "adelie", threads=2),
]
SKLEARN = _in_python("scikit-learn", "run_sklearn")
GLUM, CELER, SKGLM = (_in_python(name, f"run_{name}", "python") for name in ("glum", "celer", "skglm"))


def limit_threads(count):
    """Hold BLAS and OpenMP to this many threads, here and in every process started from now on.

    shrinkpath takes as many as BLAS may.
    """
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = str(count)
    threadpool_limits(count)


def peers_for(problem, everyone=False, threads=None):
    """The peers that solve this very problem. glmnet comes first, because it sets the grid."""
    adelie = [each for each in ADELIE if threads is None or each.settings["threads"] <= threads]
    if problem.task in ("adaptive", "sqrt"):
        return []
    if problem.task == "lars":
        return [SKLEARN]
    if problem.task == "relaxed":
        return [GLMNET]
    if problem.group_size > 1:
        return adelie
    if problem.factors is not None:
        return [GLMNET, GLUM]

    n, p = problem.X.shape
    unbounded = problem.bound is None
    dense_least_squares = problem.family == "gaussian" and unbounded and not sparse.issparse(problem.X)
    peers = [GLMNET]
    if problem.family not in ("gamma", "multinomial"):  # adelie's multinomial penalty is the grouped one
        peers += adelie
    if dense_least_squares and n > p:
        peers.append(SKLEARN)
    if everyone and unbounded and problem.task != "cv":
        if problem.family in ("gaussian", "binomial", "poisson", "gamma"):
            peers.append(GLUM)
        if dense_least_squares and problem.weights is None and problem.l1_ratio > 0:
            peers += [CELER, SKGLM]
    return peers
