"""Run every contender on one workload, and score what each returns."""

import hashlib
import json
import subprocess
import tempfile
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.data import generate
from benchmarks.lineup import GLMNET, PEERS, SHRINKPATH, SKLEARN, peers_for
from benchmarks.problem import Problem, save
from benchmarks.score import largest_lambda, worst_kkt

OUR_TOLERANCE = 1e-4
TIGHTER_THRESHOLDS = [1e-9, 1e-11, 1e-13, 1e-15, 1e-17, 1e-19]


@dataclass(frozen=True)
class Rules:
    budget: float = 1.0
    timeout: float = 600.0
    reuse_peers: bool = False
    all_peers: bool = False
    tight_glmnet: bool = False
    threads: int | None = None  # the most that any contender may use


@dataclass
class Entry:
    contender: str
    seconds: float | None = None
    kkt: float | None = None
    note: str = ""
    counts: bool = True  # whether its time may enter the ratio


@dataclass
class Race:
    workload: str
    label: str
    target: float | None
    ours: Entry
    peers: list[Entry]
    reused_peers: bool

    @property
    def fastest_peer(self):
        return min((peer for peer in self.peers if peer.counts), key=lambda peer: peer.seconds, default=None)

    @property
    def ratio(self):
        peer = self.fastest_peer
        return peer.seconds / self.ours.seconds if peer and self.ours.counts else None


def race(workload, rules):
    problem = generate(workload)
    with tempfile.TemporaryDirectory() as directory:
        track = _Track(problem, Path(directory), rules)
        peers = _recall_peers(workload, problem, rules) if rules.reuse_peers else None
        reused = peers is not None
        if not reused:
            peers = track.run_peers()
            remember(_memory_of(workload, rules), peers, lambdas=problem.lambdas.tolist())
        return Race(workload.name, workload.label, workload.target, track.run(SHRINKPATH), peers, reused)


def problem_with_grid(workload):
    """The problem as it is raced. The grid is the last run's, or else found anew."""
    problem = generate(workload)
    if _recall_peers(workload, problem, Rules()) is None:
        with tempfile.TemporaryDirectory() as directory:
            _Track(problem, Path(directory), Rules(budget=0)).run_peers(most=1)
    return problem


@dataclass
class _Track:
    problem: Problem
    directory: Path
    rules: Rules

    def run_peers(self, most=None):
        """The peers' entries. Leaves the problem with its grid."""
        peers = peers_for(self.problem, self.rules.all_peers, self.rules.threads)[:most]
        entries = [self.run(GLMNET)] if GLMNET in peers else []
        if self.problem.lambdas is None:
            self.problem.lambdas = _plain_grid(self.problem)
        entries += [self.run(peer) for peer in peers if peer != GLMNET]
        if self.rules.tight_glmnet and GLMNET in peers:
            entries.append(self._tightened_glmnet())
        return entries

    def run(self, contender):
        problem = self.problem
        save(problem, self.directory)
        try:
            solution = contender.solve(self.directory, self.rules.budget, self.rules.timeout)
        except subprocess.TimeoutExpired:
            return Entry(contender.name, note=f"timed out after {self.rules.timeout:g} s", counts=False)
        except subprocess.CalledProcessError as error:
            last_lines = " ".join(error.stderr.strip().splitlines()[-2:])
            return Entry(contender.name, note=f"failed ({error.returncode}): {last_lines}", counts=False)
        if problem.lambdas is None:
            problem.lambdas = solution.lambdas
        entry = Entry(contender.name, solution.seconds)
        if problem.task in ("adaptive", "sqrt"):  # other objectives than the one that is scored
            return entry
        entry.kkt = worst_kkt(problem, solution)
        solved, asked = len(solution.lambdas), len(problem.lambdas)
        if contender == SKLEARN and problem.task == "cv":
            entry.note = "scored at its chosen λ only"
        elif problem.task != "lars" and solved < asked:
            entry.note, entry.counts = f"gave up after {solved} of {asked} λ", False
        return entry

    def _tightened_glmnet(self):
        """glmnet at the loosest threshold that reaches our tolerance, or the tightest tried."""
        for thresh in TIGHTER_THRESHOLDS:
            entry = self.run(replace(GLMNET, name=f"glmnet, thresh {thresh:g}", settings={"thresh": thresh}))
            if not entry.counts or entry.kkt <= OUR_TOLERANCE:
                break
        return replace(entry, counts=False)


def _plain_grid(problem):
    """adelie's default range, for where glmnet gives no grid."""
    grid = largest_lambda(problem) * np.geomspace(1, 0.01, 100)
    return grid[[50]] if problem.task == "single" else grid


def memory_file(name, description, rules):
    """Where the peers' last entries are kept. The description tells apart problems of one name."""
    digest = hashlib.sha256(repr(description).encode()).hexdigest()[:8]
    folder = "last_run" if rules.threads is None else f"last_run/threads{rules.threads}"
    return PEERS / folder / f"{name}-{digest}.json"


def remember(file, peers, **others):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps({"peers": list(map(asdict, peers)), **others}))


def recall(file):
    """What `remember` was given, by name."""
    remembered = json.loads(file.read_text())
    return remembered | {"peers": [Entry(**peer) for peer in remembered["peers"]]}


def _memory_of(workload, rules):
    return memory_file(workload.name, replace(workload, target=None), rules)


def _recall_peers(workload, problem, rules):
    """The last run's entries, if any. Gives the problem that run's grid."""
    file = _memory_of(workload, rules)
    if not file.exists():
        return None
    remembered = recall(file)
    problem.lambdas = np.array(remembered["lambdas"])
    return remembered["peers"]
