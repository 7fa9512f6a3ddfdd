"""A race in which each contender is a few lines of Python or R, and one function scores what they all return."""

import os
import re
import signal
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.lineup import PEERS, ROOT
from benchmarks.race import Entry, Race, memory_file, recall, remember
from benchmarks.timing import best_time
from shrinkpath import ConvergenceError, DataError

NOT_INSTALLED = 3  # the exit status of duel.R


@dataclass(frozen=True)
class InPython:
    """`run(data)` is timed; `answer(its result)` is not."""

    name: str
    run: Callable
    answer: Callable

    def solve(self, data, rules):
        seconds, result = best_time(lambda: self.run(data), rules.budget)
        return seconds, np.asarray(self.answer(result), float)


@dataclass(frozen=True)
class InR:
    """R expressions that see the data's arrays by name. `run` is timed, and `answer` sees its value as `fit`."""

    name: str  # of the package
    run: str
    answer: str
    setup: str = "NULL"

    def solve(self, data, rules):
        with tempfile.TemporaryDirectory() as directory:
            folder = Path(directory)
            for name, values in data.items():
                # The number of dimensions, the dimensions, then the values in R's order.
                np.r_[np.ndim(values), np.shape(values), np.ravel(values, order="F")].astype(float).tofile(
                    folder / name
                )
            script = [PEERS / "r/bin/Rscript", ROOT / "benchmarks/contenders/duel.R"]
            command = [*script, folder, self.name, self.setup, self.run, self.answer, str(rules.budget)]
            _run_with_workers(command, rules.timeout)
            seconds, rank, *rest = np.fromfile(folder / ".answer")
        shape, values = rest[: int(rank)], rest[int(rank) :]
        return seconds, np.reshape(values, np.array(shape, int), order="F")


def _run_with_workers(command, timeout):
    """A timeout also ends the processes that the peer has forked, which would slow the next contender."""
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, process_group=0
    ) as peer:
        try:
            _, errors = peer.communicate(timeout=timeout)
        except (subprocess.TimeoutExpired, KeyboardInterrupt):
            os.killpg(peer.pid, signal.SIGKILL)
            raise
    if peer.returncode:
        raise subprocess.CalledProcessError(peer.returncode, command, stderr=errors)


@dataclass(frozen=True)
class Duel:
    """`error(data, answer)` is the accuracy shown beside each time, in plain NumPy: 0 for an exact answer."""

    label: str
    target: float | None
    data: Callable[[], dict]
    ours: InPython
    peers: list
    error: Callable
    # For samplers, whose runs differ in worth: the units of work in an answer. Times are then for each unit.
    work: Callable | None = None
    seed: int = 0  # of the data

    @property
    def name(self):
        """The label in a form that is easy to type, like a workload's name."""
        plain = re.sub(r"[,()]", "", self.label).replace(" × ", "x").replace("λ", "lambda")
        return re.sub(r"[ /]", "-", plain)


def fight(duel, rules):
    data = duel.data()
    shapes = [np.shape(values) for values in data.values()]
    memory = memory_file(duel.name, (duel.seed, shapes, duel.peers), rules)
    reused = rules.reuse_peers and memory.exists()
    if reused:
        peers = recall(memory)["peers"]
    else:
        peers = [_entry(duel, peer, data, rules) for peer in duel.peers]
        remember(memory, peers)
    return Race(duel.name, duel.label, duel.target, _entry(duel, duel.ours, data, rules), peers, reused)


def _entry(duel, contender, data, rules):
    try:
        seconds, answer = contender.solve(data, rules)
    except subprocess.TimeoutExpired:
        return Entry(contender.name, note=f"timed out after {rules.timeout:g} s", counts=False)
    except subprocess.CalledProcessError as error:
        reason = "not installed" if error.returncode == NOT_INSTALLED else " ".join(error.stderr.splitlines()[-2:])
        return Entry(contender.name, note=f"left out: {reason}", counts=False)
    except (ConvergenceError, DataError) as error:
        return Entry(contender.name, note=f"failed: {error}", counts=False)
    work = 1 if duel.work is None else duel.work(data, answer)
    entry = Entry(contender.name, seconds / work, float(duel.error(data, answer)))
    is_path = "lambdas" in data and answer.ndim == 2  # with a column for each λ that was reached
    if is_path and answer.shape[1] < len(data["lambdas"]):
        # It still counts, since picasso ends a path on purpose once the fit has ceased to improve.
        entry.note = f"stopped after {answer.shape[1]} of {len(data['lambdas'])} λ"
    return entry
