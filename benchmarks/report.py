"""Results as rows, and rows as text."""

from statistics import geometric_mean

from tabulate import tabulate


def race_row(race):
    peer = race.fastest_peer
    return {
        "workload": race.workload,
        "shrinkpath": _duration(race.ours.seconds) or "failed",
        "error": _number(race.ours.kkt, ".1e"),
        "fastest peer": peer.contender + ("*" if race.reused_peers else "") if peer else "",
        "its time": _duration(peer and peer.seconds),
        "its error": _number(peer and peer.kkt, ".1e"),
        "ratio": _number(race.ratio, ".2f"),
        "target": _number(race.target, "g"),
        "verdict": _race_verdict(race),
    }


def limit_row(name, measurement):
    show = {"s": _duration, "MB": "{:.0f} MB".format, "×": "{:.1f}×".format}[measurement.unit]
    return {
        "check": name,
        "measured": show(measurement.value),
        "limit": show(measurement.limit),
        "verdict": _verdict(measurement.value <= measurement.limit) if measurement.limit else "",
    }


def render(races, measurements, style):
    """Every contender's entry, then the races against their targets, then the limits."""
    sections = []
    if races:
        entries = [_entry_row(race, entry) for race in races for entry in [race.ours, *race.peers]]
        sections += [_table(entries, style), _table(map(race_row, races), style)]
    if ratios := [race.ratio for race in races if race.ratio]:
        sections.append(
            f"Geometric mean of the ratio: {geometric_mean(ratios):.2f}, "
            f"over the {len(ratios)} of {len(races)} workloads that have one."
        )
    if any(race.reused_peers for race in races):
        sections.append("* The peers' times and the grid were taken from an earlier run.")
    if measurements:
        sections.append(_table((limit_row(*item) for item in measurements.items()), style))
    return "\n\n".join(sections) + "\n"


def _entry_row(race, entry):
    return {
        "workload": race.workload if entry is race.ours else "",
        "contender": entry.contender,
        "time": _duration(entry.seconds),
        "error": _number(entry.kkt, ".1e"),
        "note": entry.note,
    }


def _race_verdict(race):
    if not race.ours.counts:
        return _verdict(False)
    return "" if None in (race.ratio, race.target) else _verdict(race.ratio >= race.target)


def _verdict(met):
    return "met" if met else "MISSED"


def _table(rows, style):
    return tabulate(list(rows), headers="keys", tablefmt=style, disable_numparse=True)


def _number(value, spec):
    return "" if value is None else format(value, spec)


def _duration(seconds):
    if seconds is None:
        return ""
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"
