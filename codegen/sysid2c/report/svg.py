"""Render a plot to reproducible SVG: a whole document, or a fluid-width image for the report."""

import io
import re
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any, NamedTuple, cast
from xml.etree import ElementTree

# Before Matplotlib itself, since this module makes that import safe.
from sysid2c.report.drawing import draw_labels, draw_lines, has_integer_x, make_literal

# isort: split
import matplotlib
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from sysid2c.model.description import PlotData
from sysid2c.report.text import replace_unprintable

_WIDTH, _FULL_HEIGHT = 600, 240  # of the axes, in pixels; the report stretches the width
_PIXELS_PER_INCH = 72  # Matplotlib's SVG backend has no other resolution
_FONT_SIZE = 11
_CHARACTER_WIDTH = 0.65 * _FONT_SIZE  # an upper estimate, as the browser chooses the font
_MAX_X_INTERVALS, _MAX_Y_INTERVALS = 5, 6  # between ticks, so that the labels fit on a phone
_MIN_RELATIVE_RANGE = 1e-7  # a smaller variation is rounding error, and is drawn flat
_FOREGROUND = "#1d2127"
_SVG = "{http://www.w3.org/2000/svg}"
_NO_METADATA = dict.fromkeys(("Date", "Creator", "Format", "Type"))
_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",  # text stays text, which is selectable and uses the browser's fonts
    "svg.hashsalt": "sysid2c",  # element ids are otherwise random
    "font.size": _FONT_SIZE,
    "font.sans-serif": ["DejaVu Sans"],
    "text.color": _FOREGROUND,
    "axes.labelcolor": _FOREGROUND,
    "axes.edgecolor": f"{_FOREGROUND}24",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,  # a fixed position needs no layout pass
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.ymargin": 0.07,
    "grid.color": _FOREGROUND,
    "grid.alpha": 0.14,
    "xtick.bottom": False,
    "ytick.left": False,
    "xtick.color": _FOREGROUND,
    "ytick.color": _FOREGROUND,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 6,
    "ytick.major.pad": 6,
}
# It guards the shared axes, and rcParams, which are global, between their change and restoration.
_STYLE_LOCK = threading.Lock()


class LegendEntry(NamedTuple):
    """A label, with the CSS color and the CSS class of its swatch."""

    label: str
    color: str
    shape: str


class InlineSvg(NamedTuple):
    """A plot's axes as an SVG element. The page adds the title, y label and legend, which wrap."""

    markup: str
    left_margin: int  # in pixels, for the y tick labels
    legend: list[LegendEntry]


def render_document(plot: PlotData) -> str:
    """Return `plot` as a complete SVG document with a white background."""
    stream = io.StringIO()
    with _use_style():
        axes = _create_full_axes()
        draw_labels(plot, axes, draw_lines(plot, axes, _WIDTH))
        _set_ticks(plot, axes)
        metadata = _NO_METADATA | {"Title": replace_unprintable(plot.title)}
        _get_figure(axes).savefig(stream, format="svg", bbox_inches="tight", metadata=metadata)
    # Without the XML prolog and DOCTYPE, the document can also be pasted into HTML.
    return '<svg role="img" ' + stream.getvalue().partition("<svg ")[2]


def render_inline(plot: PlotData) -> InlineSvg:
    """Return `plot` for the report, where it fills any width and follows the color scheme."""
    height = (_FULL_HEIGHT if len(plot.series) > 1 else 130) if plot.wide else 150
    stream = io.StringIO()
    with _use_style():
        axes = _get_shared_axes()
        _reset_axes(axes, height)
        lines = draw_lines(plot, axes, _WIDTH if plot.wide else _WIDTH // 2)
        for line in axes.lines:
            line.set_clip_on(False)
        _set_ticks(plot, axes)
        make_literal(axes.set_xlabel(plot.x_label))
        axes.xaxis.set_label_coords(0.5, -22 / height)
        _get_figure(axes).savefig(stream, format="svg", metadata=_NO_METADATA)
    document = ElementTree.fromstring(stream.getvalue())
    y_labels = [text for text in document.iter(f"{_SVG}text") if _get_text_anchor(text) == "end"]
    character_count = max((len(text.text or "") for text in y_labels), default=0)
    return InlineSvg(
        _make_fluid(document, height, plot.title),
        max(48, round(8 + _CHARACTER_WIDTH * character_count)),
        [_build_legend_entry(line, is_guide=line in lines.guides) for line in lines.legend],
    )


@contextmanager
def _use_style() -> Iterator[None]:
    """Apply _STYLE over Matplotlib's defaults, whatever the user's are, and restore them after."""
    with _STYLE_LOCK, matplotlib.rc_context(), warnings.catch_warnings():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(_STYLE)
        # Matplotlib's font only measures the text. The browser draws it, with fallback fonts.
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from font", UserWarning)
        yield


def _create_full_axes() -> Axes:
    """Return axes of _WIDTH by _FULL_HEIGHT pixels that fill their figure. Labels lie outside."""
    size = (_WIDTH / _PIXELS_PER_INCH, _FULL_HEIGHT / _PIXELS_PER_INCH)
    return Figure(size, _PIXELS_PER_INCH).add_axes((0, 0, 1, 1))


def _get_figure(axes: Axes) -> Figure:
    """Return the figure of `axes`, which is not in a subfigure."""
    return cast("Figure", axes.figure)


@cache
def _get_shared_axes() -> Axes:
    """Return the axes for all inline plots. Creating axes and ticks would double a plot's cost."""
    axes = _create_full_axes()
    axes.yaxis.set_label_coords(0, 0)  # a fixed position needs no layout pass
    return axes


def _reset_axes(axes: Axes, height: int) -> None:
    """Undo the previous plot and set the `height` in pixels. Unlike `clear`, keep the ticks."""
    for line in list(axes.lines):
        line.remove()
    axes.relim()
    axes.set(xscale="linear", yscale="linear")
    axes.set_xlim(0, 1, auto=True)
    axes.set_ylim(0, 1, auto=True)
    _get_figure(axes).set_figheight(height / _PIXELS_PER_INCH)


def _set_ticks(plot: PlotData, axes: Axes) -> None:
    """Give `axes` a few ticks at round numbers, labeled in plain text with no common offset."""
    is_integer = has_integer_x(plot)
    axes.set_xmargin(0.05 * is_integer)
    low, high = axes.get_ylim()
    if high - low < _MIN_RELATIVE_RANGE * abs(high):
        axes.set_ylim(low - 0.1 * abs(low), high + 0.1 * abs(high))
    for axis, (low, high), interval_count in (
        (axes.xaxis, axes.get_xlim(), _MAX_X_INTERVALS),
        (axes.yaxis, axes.get_ylim(), _MAX_Y_INTERVALS),
    ):
        locator: ticker.Locator
        if axis.get_scale() == "log" and high > 10 * low:
            multiples = (1,) if high > 100 * low else (1, 3)
            locator = ticker.LogLocator(subs=multiples, numticks=interval_count + 1)
        else:
            locator = ticker.MaxNLocator(interval_count, steps=[1, 2, 5, 10])
            locator.set_params(integer=is_integer and axis is axes.xaxis)
        tolerance = 0 if axis.get_scale() == "log" else 1e-9 * (high - low)
        ticks = [
            0.0 if abs(tick) < tolerance else tick
            for tick in locator.tick_values(low, high)
            if low - tolerance <= tick <= high + tolerance
        ]
        axis.set_major_locator(ticker.FixedLocator(ticks))
        axis.set_major_formatter(ticker.FixedFormatter(_format_ticks(ticks)))
        axis.set_minor_locator(ticker.NullLocator())


def _format_ticks(ticks: Sequence[float]) -> list[str]:
    """Format `ticks` with six significant digits, or with as many as tell them apart."""
    labels: list[str] = []
    for digit_count in range(6, 18):
        labels = [f"{tick:.{digit_count}g}" for tick in ticks]
        if len(set(labels)) == len(labels):
            break
    return [re.sub(r"e\+?(-?)0?", r"e\1", text).replace("-", "\N{MINUS SIGN}") for text in labels]


def _make_fluid(document: ElementTree.Element, height: int, title: str) -> str:
    """Rearrange Matplotlib's SVG `document` so that it stretches while text and dots keep size.

    Paths go into an inner viewport that stretches. Text and dots are positioned in percent of the
    width. No id or style sheet is copied, so any number of plots can share a page.
    """
    root = ElementTree.Element("svg", width="100%", height=str(height + 36), role="img")
    root.set("aria-label", title)
    viewport = ElementTree.SubElement(root, "svg", width="100%", height=str(height))
    viewport.attrib |= {"viewBox": f"0 0 {_WIDTH} {height}", "preserveAspectRatio": "none"}
    marker_radius = ""
    for element in document.iter():
        style = element.get("style", "").replace(_FOREGROUND, "currentColor")
        if element.tag == f"{_SVG}path" and element.get("id"):
            marker_radius = f"{float(element.attrib['d'].split()[2]):g}"  # it starts "M 0 radius"
        elif element.tag == f"{_SVG}path" and "stroke" in style and element.get("d"):
            # A tenth of a pixel is enough, and makes the file less than half the size.
            points = " ".join(re.sub(r"(?<=\.\d)\d+", "", element.attrib["d"]).split())
            ElementTree.SubElement(viewport, "path", d=points, style=style)
        elif element.tag == f"{_SVG}use":
            x, y = _get_fluid_position(element)
            ElementTree.SubElement(root, "circle", cx=x, cy=y, r=marker_radius, style=style)
        elif element.tag == f"{_SVG}text":
            x, y = _get_fluid_position(element)
            attributes = {"x": x, "y": y, "text-anchor": _get_text_anchor(element)}
            ElementTree.SubElement(root, "text", attributes).text = element.text
    return ElementTree.tostring(root, encoding="unicode")


def _get_fluid_position(element: ElementTree.Element) -> tuple[str, str]:
    """Return the x of `element` in percent, or in pixels if it is in the left margin, and its y."""
    x, y = float(element.attrib["x"]), float(element.attrib["y"])
    return f"{x:.1f}" if x < 0 else f"{x / _WIDTH:.2%}", f"{y:.1f}"


def _get_text_anchor(text: ElementTree.Element) -> str:
    """Return the horizontal alignment in the style of the SVG element `text`."""
    return text.get("style", "").partition("text-anchor: ")[2].partition(";")[0] or "start"


def _build_legend_entry(line: Line2D, *, is_guide: bool) -> LegendEntry:
    """Return the label of `line`, with the color and shape of its swatch."""
    shape = "guide" if is_guide else "dots" if line.get_linestyle() == "None" else "line"
    color = str(line.get_color()).replace(_FOREGROUND, "currentColor")
    return LegendEntry(str(line.get_label()), color, shape)
