"""Results as rows, and rows as text."""

from statistics import geometric_mean

from tabulate import tabulate


def race_row(race):
    peer = race.fastest_peer
    return {
        "workload": race.workload,
        "shrinkpath": _duration(race.ours.seconds) or "failed",
        "error": _number(race.ours.kkt, ".1e"),
        "fastest peer": _peer_name(race, peer),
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


def render(suites, measurements, target_means):
    """For each suite's races: every contender's entry, then the ratios against their targets. Then the limits."""
    sections = []
    for suite, races in suites.items():
        entries = [_entry_row(race, entry) for race in races for entry in [race.ours, *race.peers]]
        sections += [_table(entries), _table(map(race_row, races)), *_conclusions(races, target_means.get(suite))]
    if measurements:
        sections.append(_table(limit_row(*item) for item in measurements.items()))
    return "\n\n".join(sections) + "\n"


def markdown(suites, measurements):
    """Tables for docs/performance.md: readable names, each error in brackets after its time, and no targets."""
    sections = []
    for suite, races in suites.items():
        sections += [f"`--suite {suite}`", _pipe_table([_published_row(race) for race in races]), *_conclusions(races)]
    if measurements:
        rows = [limit_row(*item) for item in measurements.items()]
        sections.append(_pipe_table([{key: row[key] for key in ("check", "measured")} for row in rows]))
    return "\n\n".join(sections) + "\n"


def _conclusions(races, target_mean=None):
    rated = [race for race in races if race.ratio]
    sentences = []
    if rated:
        mean = geometric_mean(race.ratio for race in rated)
        sentences.append(
            f"Geometric mean of the ratio: {mean:.2f}, over the {len(rated)} of {len(races)} workloads that have one."
        )
        if target_mean:
            sentences[-1] += f" Target {target_mean:g}: {_verdict(mean >= target_mean)}."
    losses = [f"- {race.label}: {race.ours.note}" for race in races if not race.ours.counts]
    losses += [f"- {race.label}: {race.ratio:.2f}" for race in rated if race.ratio < 1]
    if losses:
        sentences += ["Behind a peer:", "\n".join(losses)]
    if any(race.reused_peers for race in races):
        sentences.append("Peers marked * have their times from an earlier run.")
    return sentences


def _published_row(race):
    peer = race.fastest_peer or next(iter(race.peers), None)
    return {
        "workload": race.label,
        "shrinkpath": _time_and_error(race.ours),
        "fastest peer": _peer_name(race, peer).replace(", 1 thread", "").replace(", 2 threads", ""),
        "its time": _time_and_error(peer) if peer else "",
        "ratio": _number(race.ratio, ".1f"),
    }


def _peer_name(race, peer):
    return peer.contender + ("*" if race.reused_peers else "") if peer else ""


def _time_and_error(entry):
    if not entry.counts:
        return entry.note
    if entry.kkt is None:
        return _duration(entry.seconds)
    error = f"{entry.kkt:.0e}".replace("e+00", "").replace("e-0", "e-").replace("e+0", "e")
    return f"{_duration(entry.seconds)} ({error})"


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


def _table(rows):
    return tabulate(list(rows), headers="keys", disable_numparse=True)


def _pipe_table(rows):
    """Without padding, so that a new figure changes one line of the page."""
    header, *body = (f"| {' | '.join(cells)} |" for cells in [rows[0], *(row.values() for row in rows)])
    return "\n".join([header, "|---" * len(rows[0]) + "|", *body])


def _number(value, spec):
    return "" if value is None else format(value, spec)


def _duration(seconds):
    if seconds is None:
        return ""
    return f"{seconds:.2f} s" if seconds >= 0.9995 else f"{seconds * 1000:.3g} ms"
