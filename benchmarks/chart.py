"""Draw the ratios in saved results: python -m benchmarks.chart results.json docs/images/speed.png"""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure


def main(results, picture):
    races = [race for race in json.loads(Path(results).read_text())["races"] if race["ratio"]]
    races.sort(key=lambda race: race["ratio"])
    names, ratios = [race["label"] for race in races], [race["ratio"] for race in races]
    figure = Figure(figsize=(8, 1 + 0.24 * len(races)), layout="constrained")
    ax = figure.subplots()
    ax.hlines(names, 1, ratios, color="0.75")
    ax.plot(ratios, names, "o")
    ax.axvline(1, color="0.4", linewidth=0.8)
    ax.set(xscale="log", xlabel="fastest peer's time / shrinkpath's time", ymargin=0.03)
    ticks = [0.5, 1, 2, 5, 10, 20, 50]
    ax.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    figure.savefig(picture, dpi=90)


if __name__ == "__main__":
    main(*sys.argv[1:])
