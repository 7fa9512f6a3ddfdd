"""shrinkpath on one row of a suite in this process, for use under a profiler."""

from functools import partial

from benchmarks.contenders.run_shrinkpath import prepare
from benchmarks.duel import Duel
from benchmarks.race import problem_with_grid
from benchmarks.suites import FIXED_SUITES, rows

LONGEST_SWEEP = 1_000


def runner(row, seed=None):
    """The very call that the benchmark times, for a Workload, a Duel or the name of either.

    With a seed, the name is that of a row in that seed's sweep.
    """
    if isinstance(row, str):
        suites = FIXED_SUITES if seed is None else ["sweep"]
        # A name can come twice in a long sweep, and then it means the first.
        named = {known.name: known for suite in suites for known in reversed(rows(suite, seed, LONGEST_SWEEP))}
        row = named[row]
    if isinstance(row, Duel):
        return partial(row.ours.run, row.data())
    run, _ = prepare(problem_with_grid(row))
    return run
