"""The charts' look, and the way from Matplotlib to an SVG that can stand in a page."""

import html
import io
import itertools
import math
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import matplotlib.style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

WIDTH = 4.2  # inches
INK, GREY, BAD = "#1f2933", "#7b8794", "#c0392b"
# Okabe and Ito's, which stay apart for the colour-blind. So do the markers.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#6b5b95", "#444444")
MARKERS = "osD^vPX*"
# Past these a chart is unreadable, and its table has the rest.
MOST_ROWS, MOST_SERIES = 40, 12

_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "text.hinting": "no_hinting",  # so that text is measured as wide as a browser draws it
    "text.parse_math": False,  # a $ in a name is a dollar sign
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 9,
    "text.color": INK,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.labelcolor": INK,
    "axes.edgecolor": "#cbd2d9",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e9ecef",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "legend.handletextpad": 0.3,
    "legend.columnspacing": 1.0,
}


def short(name: str, most: int = 24) -> str:
    """Names often differ at the end, so the middle goes."""
    return name if len(name) <= most else f"{name[: most // 2]}…{name[1 - most // 2 :]}"


def look(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def compact(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if size <= value < 1e12:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"


def log_ticks(axis: Axis, show: Callable[[float], str] = compact) -> None:
    """For a log axis whose limits are set."""
    low, high = sorted(axis.get_view_interval())
    decades = math.log10(high / low)
    steps = (
        (1, 1.5, 2, 3, 5) if decades < 1.1 else (1, 2, 5) if decades < 2.4 and low > 0.01 else (1,)
    )
    axis.set_major_locator(LogLocator(subs=steps, numticks=7))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(FuncFormatter(lambda value, _: show(value)))


class Panel:
    _serial = itertools.count()

    def __init__(self, title: str, height: float, width: float = WIDTH) -> None:
        self.figure = Figure((width, height), layout="constrained")
        self.title = title
        self.figure.suptitle(
            short(title, int(width * 10)), x=0.01, ha="left", size=10, weight="bold"
        )
        self._tips: list[str] = []

    @cached_property
    def axes(self) -> Axes:
        return self.figure.add_subplot()

    def tip(self, artist: Artist, text: str) -> None:
        """Shown where the pointer rests."""
        artist.set_gid(f"tip-{len(self._tips)}")
        self._tips.append(text)

    def legend(self, entries: Iterable[tuple[Artist, str]], columns: int = 2) -> None:
        handles, labels = zip(*entries, strict=True)
        self.figure.legend(handles, map(short, labels), loc="outside lower center", ncols=columns)

    def lay_out(self) -> None:
        """Once, since savefig would draw the whole figure an extra time to do it."""
        if engine := self.figure.get_layout_engine():
            engine.execute(self.figure)
            self.figure.set_layout_engine(None)

    def svg(self, salt: str | None = None) -> str:
        self.lay_out()
        text = io.StringIO()
        # Ids are hashed with the salt, and must differ between the charts of a page.
        with matplotlib.rc_context({"svg.hashsalt": salt or str(next(self._serial))}):
            blank = dict.fromkeys(("Creator", "Date", "Format", "Type"))
            self.figure.savefig(text, format="svg", metadata=blank)
        _, _, svg = text.getvalue().partition("<svg ")
        svg = re.sub(r'<g id="tip-(\d+)">', lambda m: f"<g>{self._title(int(m[1]))}", svg)
        svg = re.sub(r'<g id="[^"]*"', "<g", svg)
        svg = re.sub(
            "<[^>]*>", lambda tag: re.sub(r"(\.\d\d)\d+", r"\1", tag[0]), svg
        )  # to 0.01 pt
        return f'<svg role="img" aria-label="{html.escape(self.title)}" {svg}'

    def _title(self, index: int) -> str:
        return f"<title>{html.escape(self._tips[index])}</title>"


@contextmanager
def panel(title: str, height: float, width: float = WIDTH) -> Iterator[Panel]:
    """Draws in the report's style, whatever the user's matplotlibrc says."""
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        # The browser draws the text, with fonts of its own.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield Panel(title, height, width)
