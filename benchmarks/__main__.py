"""Race shrinkpath against its peers. Run benchmarks/setup_peers.sh once first."""

import argparse
import json
import sys
from dataclasses import asdict, replace
from pathlib import Path

from benchmarks import report
from benchmarks.duel import Duel, fight
from benchmarks.growth import GROWTH_SUITES
from benchmarks.limits import LIMIT_SUITES
from benchmarks.lineup import limit_threads
from benchmarks.race import Rules, race
from benchmarks.suites import DRAWN_SUITES, FIXED_SUITES, TARGET_MEANS, rows

SWEEP_RULES = Rules(budget=0.3, timeout=60)
MEASURED_SUITES = LIMIT_SUITES | GROWTH_SUITES


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("filters", nargs="*", help="run only the rows whose name contains one of these, in any case")
    add("--suite", nargs="+", default=["main"], choices=[*FIXED_SUITES, *DRAWN_SUITES, *MEASURED_SUITES, "all"])
    add("--list", action="store_true", help="print the rows' names and stop")
    add("--seed", type=int, default=0, help="of the sweep and the frames")
    add("--count", type=int, default=30, help="random problems in the sweep, or data sets among the frames")
    add("--budget", type=float, help=f"seconds of warm repeats ({Rules.budget:g}; {SWEEP_RULES.budget:g} in a sweep)")
    add("--timeout", type=float, help=f"seconds a contender ({Rules.timeout:g}; {SWEEP_RULES.timeout:g} in a sweep)")
    add("--threads", type=int, choices=[1], help="hold every contender to one thread")
    add("--reuse-peers", action="store_true", help="take the peers' times and the grid from the last run")
    add("--all-peers", action="store_true", help="time glum, celer and skglm too")
    add("--tight-glmnet", action="store_true", help="time glmnet tightened to our accuracy too")
    add(
        "--shrink",
        type=int,
        default=1,
        help="divide the workloads' rows and columns by this, to try the harness quickly",
    )
    add("--json", type=Path, help="save the results here")
    add("--markdown", type=Path, nargs="?", const=Path("-"), help="print tables for the docs, or save them here")
    return parser.parse_args()


def select(args):
    """The workloads and duels to race by suite, and the limits to check by name."""
    suites = [*FIXED_SUITES, *MEASURED_SUITES] if "all" in args.suite else args.suite

    def wanted(name):
        return not args.filters or any(text.lower() in name.lower() for text in args.filters)

    racing = {}
    for suite in suites:
        if suite in MEASURED_SUITES:
            continue
        if chosen := [row for row in rows(suite, args.seed, args.count) if wanted(row.name)]:
            racing[suite] = chosen
    checks = {
        name: (measure, workload.shrunk(args.shrink))
        for suite in suites
        for label, measure, measured_on in MEASURED_SUITES.get(suite, [])
        for workload in measured_on
        if wanted(name := f"{label}: {workload.name}")
    }
    return racing, checks


def show_progress(row):
    print(*filter(None, row.values()), sep="  ", file=sys.stderr, flush=True)


def run_suite(suite, chosen, args):
    defaults = SWEEP_RULES if suite == "sweep" else Rules()
    budget = defaults.budget if args.budget is None else args.budget
    timeout = args.timeout or defaults.timeout
    rules = Rules(budget, timeout, args.reuse_peers, args.all_peers, args.tight_glmnet, args.threads)
    races = []
    for row in chosen:
        if args.threads:  # a row's own target is for two threads; with one, it need only tie
            row = replace(row, target=1)
        races.append(fight(row, rules) if isinstance(row, Duel) else race(row.shrunk(args.shrink), rules))
        show_progress(report.race_row(races[-1]))
    if suite == "sweep":
        races.sort(key=lambda each: each.ratio or 0)
    return races


def run_checks(checks):
    measurements = {}
    for name, (measure, workload) in checks.items():
        found = measure(workload)
        parts = {f"{name}: {part}": each for part, each in found.items()} if isinstance(found, dict) else {name: found}
        measurements |= parts
        for part in parts.items():
            show_progress(report.limit_row(*part))
    return measurements


def main():
    args = parse_arguments()
    racing, checks = select(args)
    if not (racing or checks):
        sys.exit("No row matches. Use --list to see the names in a suite.")
    if args.list:
        print(*(row.name for chosen in racing.values() for row in chosen), *checks, sep="\n")
        return

    if args.threads:
        limit_threads(args.threads)
    suites = {suite: run_suite(suite, chosen, args) for suite, chosen in racing.items()}
    measurements = run_checks(checks)

    target_means = {suite: TARGET_MEANS.get((suite, args.threads)) for suite in suites}
    print("\n" + report.render(suites, measurements, target_means))
    if args.markdown == Path("-"):
        print(report.markdown(suites, measurements))
    elif args.markdown:
        args.markdown.write_text(report.markdown(suites, measurements))
    if args.json:
        results = {
            "races": [{**asdict(each), "ratio": each.ratio} for races in suites.values() for each in races],
            "limits": {name: asdict(each) for name, each in measurements.items()},
        }
        args.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
