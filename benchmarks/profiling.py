"""shrinkpath on one workload in this process, for use under a profiler."""

from benchmarks.contenders.run_shrinkpath import prepare
from benchmarks.race import problem_with_grid
from benchmarks.workloads import SUITES


def runner(workload):
    """The very call that the benchmark times, for a Workload or the name of one in a fixed suite."""
    if isinstance(workload, str):
        workload = {known.name: known for suite in SUITES.values() for known in suite}[workload]
    run, _ = prepare(problem_with_grid(workload))
    return run
