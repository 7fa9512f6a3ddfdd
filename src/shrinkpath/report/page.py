"""HTML, from templates that escape everything they are given."""

import base64
import functools
import io
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from shrinkpath.report.canvas import SIZE

if TYPE_CHECKING:
    from jinja2 import Environment
    from matplotlib.axes import Axes


@functools.cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader  # slow to import

    loader = PackageLoader("shrinkpath.report")
    return Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)


def fragment(title: str, facts: Sequence[Any], tables: Sequence[Any], notes: Sequence[str]) -> str:
    return _templates().get_template("summary.html").render(title=title, facts=facts, tables=tables, notes=notes)


def whole(title: str, summary_html: str, plots: Mapping[str, Callable[["Axes"], object]]) -> str:
    """One page that loads nothing. Each plot draws on the axes that it is given."""
    images = {caption: _png(draw) for caption, draw in plots.items()}
    return _templates().get_template("report.html").render(title=title, summary=summary_html, images=images)


def _png(draw: Callable[["Axes"], object]) -> str:
    from matplotlib.figure import Figure  # without pyplot, so no window opens and no figure lingers

    figure, image = Figure(SIZE, layout="constrained"), io.BytesIO()
    draw(figure.subplots())
    figure.savefig(image, format="png", dpi=140)
    return base64.b64encode(image.getvalue()).decode()
