"""Race shrinkpath against its peers. Run benchmarks/setup_peers.sh once first."""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path

from benchmarks import frames, report
from benchmarks.duel import all_duels, fight
from benchmarks.growth import GROWTH_SUITES
from benchmarks.limits import LIMIT_SUITES
from benchmarks.race import Rules, race
from benchmarks.workloads import REAL, SUITES, sweep

SWEEP_TIMEOUT = 60
MEASURED_SUITES = LIMIT_SUITES | GROWTH_SUITES


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("filters", nargs="*", help="run only the rows whose name contains one of these")
    add(
        "--suite", nargs="+", default=["main"], choices=[*SUITES, *MEASURED_SUITES, "methods", "frames", "sweep", "all"]
    )
    add("--list", action="store_true", help="print the rows' names and stop")
    add("--seed", type=int, default=0, help="of the sweep and the frames")
    add("--count", type=int, default=30, help="random problems in the sweep, or data sets among the frames")
    add("--budget", type=float, default=Rules.budget, help="seconds of warm repeats for each contender")
    add("--timeout", type=float, help=f"seconds a contender ({Rules.timeout:g}; {SWEEP_TIMEOUT} in a sweep)")
    add("--reuse-peers", action="store_true", help="take the peers' times and the grid from the last run")
    add("--all-peers", action="store_true", help="time glum, celer and skglm too")
    add("--tight-glmnet", action="store_true", help="time glmnet tightened to our accuracy too")
    add("--shrink", type=int, default=1, help="divide rows and columns by this, to try the harness quickly")
    add("--json", type=Path, help="save the results here")
    add("--markdown", type=Path, help="save the tables here")
    return parser.parse_args()


def select(args):
    """The workloads and duels to race, and the limits to check by name."""
    suites = [*SUITES, *MEASURED_SUITES, "methods"] if "all" in args.suite else args.suite
    race_suites = {**SUITES, "sweep": [*sweep(args.seed, args.count), *REAL]}

    def wanted(name):
        return not args.filters or any(text in name for text in args.filters)

    workloads = [each for suite in suites for each in race_suites.get(suite, []) if wanted(each.name)]
    checks = {
        name: (measure, workload.shrunk(args.shrink))
        for suite in suites
        for label, measure, measured_on in MEASURED_SUITES.get(suite, [])
        for workload in measured_on
        if wanted(name := f"{label}: {workload.name}")
    }
    duels = all_duels() if "methods" in suites else []
    if "frames" in suites:
        duels += frames.draw(args.seed, args.count)
    duels = [duel for duel in duels if wanted(duel.name)]
    return [workload.shrunk(args.shrink) for workload in workloads], duels, checks


def show_progress(row):
    print(*filter(None, row.values()), sep="  ", file=sys.stderr, flush=True)


def main():
    args = parse_arguments()
    workloads, duels, checks = select(args)
    if not (workloads or duels or checks):
        sys.exit("No row matches. Use --list to see the names in a suite.")
    if args.list:
        print(*(each.name for each in [*workloads, *duels]), *checks, sep="\n")
        return

    sweeping = "sweep" in args.suite
    timeout = args.timeout or (SWEEP_TIMEOUT if sweeping else Rules.timeout)
    rules = Rules(args.budget, timeout, args.reuse_peers, args.all_peers, args.tight_glmnet)
    races, measurements = [], {}
    for workload in workloads:
        races.append(race(workload, rules))
        show_progress(report.race_row(races[-1]))
    for duel in duels:
        races.append(fight(duel, rules))
        show_progress(report.race_row(races[-1]))
    for name, (measure, workload) in checks.items():
        found = measure(workload)
        rows = {f"{name}: {part}": each for part, each in found.items()} if isinstance(found, dict) else {name: found}
        measurements |= rows
        for row in rows.items():
            show_progress(report.limit_row(*row))
    if sweeping:
        races.sort(key=lambda each: each.ratio or 0)

    print("\n" + report.render(races, measurements, "simple"))
    if args.markdown:
        args.markdown.write_text(report.render(races, measurements, "github"))
    if args.json:
        results = {
            "races": [{**asdict(each), "ratio": each.ratio} for each in races],
            "limits": {name: asdict(each) for name, each in measurements.items()},
        }
        args.json.write_text(json.dumps(results, indent=1))


if __name__ == "__main__":
    main()
