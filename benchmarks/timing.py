"""Time one Python contender in this process: python -m benchmarks.timing MODULE PROBLEM RESULT SETTINGS."""

import importlib
import json
import sys
from pathlib import Path
from time import perf_counter

from benchmarks.problem import Problem, load, save

MOST_REPEATS = 1_000


def best_time(run, budget):
    """One call to warm up, then at least one more, until `budget` seconds have gone on the warm ones."""
    times = []
    while len(times) < 2 or (sum(times[1:]) < budget and len(times) < MOST_REPEATS):
        result = None  # free the last result outside the timed part
        start = perf_counter()
        result = run()
        times.append(perf_counter() - start)
    return min(times), result


def main(module, problem_directory, result_directory, settings):
    settings = json.loads(settings)
    budget = settings.pop("budget")
    contender = importlib.import_module(f"benchmarks.contenders.{module}")
    run, to_solution = contender.prepare(load(Problem, Path(problem_directory)), **settings)
    seconds, result = best_time(run, budget)
    solution = to_solution(result)
    solution.seconds = seconds
    save(solution, Path(result_directory))


if __name__ == "__main__":
    main(*sys.argv[1:])
