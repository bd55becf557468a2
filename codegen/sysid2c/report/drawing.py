"""Draw plot data on Matplotlib axes. Importing this module imports Matplotlib."""

import os
import sys
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from sysid2c.common.arrays import FloatArray
from sysid2c.model.description import Guide, PlotData, Series
from sysid2c.report.text import replace_unprintable

# Matplotlib's first import fails if MPLBACKEND is not installed, as when a notebook runs a command
# in another environment. Nothing here uses that backend, so it is applied only if it is valid.
_backend = None if "matplotlib" in sys.modules else os.environ.pop("MPLBACKEND", None)
try:
    import matplotlib
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D
    from matplotlib.text import Text
finally:
    if _backend is not None:
        os.environ["MPLBACKEND"] = _backend
if _backend:
    with suppress(ValueError):
        matplotlib.rcParams["backend"] = _backend

# Each color is legible on both a light and a dark background.
_COLORS = {"blue": "#2b7de9", "orange": "#e06c00", "gray": "#9aa0a8"}
_MAX_MAGNITUDE = 1e200  # beyond it, the axis margins and tick positions could overflow
_MAX_LARGE_DOTS = 40


class Lines(NamedTuple):
    """The Matplotlib lines of a plot's series and of its guides."""

    series: list[Line2D]
    guides: list[Line2D]

    @property
    def legend(self) -> list[Line2D]:
        """The lines that the legend lists. A single line has none, as the title names it."""
        labeled = [
            line
            for line in (*self.series, *self.guides)
            if line.get_label() and np.isfinite(line.get_ydata()).any()
        ]
        return labeled if len(labeled) > 1 else []


def create_axes(width: float, height: float) -> Axes:
    """Return the axes of a new figure of `width` by `height` inches, which pyplot does not own."""
    return Figure((width, height), layout="constrained").add_subplot()


def draw_lines(plot: PlotData, axes: Axes, column_count: int | None = None) -> Lines:
    """Draw the series and guides of `plot` on `axes`, and set the axis scales.

    With `column_count`, long series are reduced to their envelope in that many pixel columns.
    """
    lines = Lines(
        [_draw_series(series, plot, axes, column_count) for series in plot.series],
        [_draw_guide(guide, plot, axes, column_count) for guide in plot.guides],
    )
    # The scales are set last: a logarithmic axis warns if it is autoscaled with no data.
    for is_log, name, limits in (
        (plot.log_x, "x", axes.dataLim.intervalx),
        (plot.log_y, "y", axes.dataLim.intervaly),
    ):
        if is_log and np.isfinite(limits).all():
            axes.set(**{f"{name}scale": "log"})
    if has_integer_x(plot):
        axes.locator_params("x", integer=True, min_n_ticks=1)
    return lines


def draw_labels(plot: PlotData, axes: Axes, lines: Lines) -> None:
    """Add the title, the axis labels and the legend of `plot` to `axes`."""
    texts = [axes.set_title(plot.title), axes.set_xlabel(plot.x_label)]
    texts.append(axes.set_ylabel(plot.y_label))
    if handles := lines.legend:
        # Explicit labels are kept even if they start with an underscore. The default location,
        # "best", would search all the points of a long series.
        labels = [str(line.get_label()) for line in handles]
        texts += axes.legend(handles, labels, loc="upper right").get_texts()
    for text in texts:
        make_literal(text)


def make_literal(text: Text) -> None:
    """Make Matplotlib print `text` as it is, with no mathtext or TeX: it may hold users' names."""
    text.set(text=replace_unprintable(text.get_text()), parse_math=False, usetex=False)


def has_integer_x(plot: PlotData) -> bool:
    """Return whether the x axis of `plot` counts something, such as lags or terms."""
    styles = {series.style for series in plot.series}
    return not plot.log_x and ("bars" in styles or styles == {"steps", "dots"})


def compute_envelope(
    x: FloatArray, y: FloatArray, column_count: int, is_log_x: bool
) -> tuple[FloatArray, FloatArray]:
    """Reduce a long series to its minimum and maximum in each pixel column, keeping all peaks."""
    if len(x) <= 2 * column_count:
        return x, y
    starts = _find_column_starts(np.log10(x) if is_log_x else x, column_count)
    extremes = np.column_stack([np.fmin.reduceat(y, starts), np.fmax.reduceat(y, starts)])
    return np.repeat(x[starts], 2), extremes.ravel()


def _find_column_starts(x: FloatArray, column_count: int) -> list[int]:
    """Return the index of the first of the sorted values `x` in each pixel column that has one."""
    edges = np.linspace(x[0], x[-1], column_count, endpoint=False)
    return sorted(set(np.searchsorted(x, edges).tolist()))


def _mask_undrawable(values: ArrayLike, is_log: bool) -> FloatArray:
    """Return `values` with NaN for each that a linear or logarithmic axis cannot show."""
    array = np.asarray(values, np.float64)
    lower_limit = 1 / _MAX_MAGNITUDE if is_log else -_MAX_MAGNITUDE
    return np.where((lower_limit <= array) & (array <= _MAX_MAGNITUDE), array, np.nan)


def _draw_series(series: Series, plot: PlotData, axes: Axes, column_count: int | None) -> Line2D:
    """Draw `series` in its style, and return the line that represents it in the legend."""
    x = _mask_undrawable(series.x, plot.log_x)
    y = _mask_undrawable(np.maximum(series.y, plot.y_floor), plot.log_y)
    x, y = x[~np.isnan(x)], y[~np.isnan(x)]
    if series.style == "steps":
        x, y = np.repeat(x, 2)[1:], np.repeat(y, 2)[:-1]
    if column_count:
        x, y = compute_envelope(x, y, column_count, plot.log_x)
    color, is_finite = _COLORS[series.color], ~np.isnan(y)
    if series.style == "bars":
        line = _draw_bars(x[is_finite], y[is_finite], plot, axes)
    elif series.style == "dots":
        size = 7 if is_finite.sum() < _MAX_LARGE_DOTS else 4
        (line,) = axes.plot(x, y, "o", markersize=size, markeredgewidth=0, zorder=3, color=color)
        color = matplotlib.rcParams["text.color"] if series.color == "gray" else color
    else:
        # Measurements are gray and wider, so that they still show under an accurate simulation.
        width = 3 if series.color == "gray" else 1.3
        (line,) = axes.plot(x, y, "-", linewidth=width, solid_capstyle="round", color=color)
        # A line does not show a point whose neighbors are both missing.
        padded = np.pad(is_finite, 1)
        if (isolated := is_finite & ~padded[:-2] & ~padded[2:]).any():
            line.set(marker="o", markevery=isolated, markersize=width + 1, markeredgewidth=0)
    line.set(color=color, label=series.label)
    return line


def _draw_bars(x: FloatArray, y: FloatArray, plot: PlotData, axes: Axes) -> Line2D:
    """Draw the bars as the segments of one line, which is far faster than a patch for each."""
    all_x = np.concatenate([series.x for series in plot.series])
    width = np.clip(150 / (np.ptp(all_x) + 1), 1, 14) if len(all_x) else 1
    baseline = y.min() / 10 if plot.log_y and len(y) else 0
    ends = np.column_stack([np.full(len(y), baseline), y, np.full(len(y), np.nan)])
    (line,) = axes.plot(np.repeat(x, 3), ends.ravel(), "-", linewidth=width, solid_capstyle="butt")
    if plot.log_y:
        line.sticky_edges.y.append(baseline)
    return line


def _draw_guide(guide: Guide, plot: PlotData, axes: Axes, column_count: int | None) -> Line2D:
    """Draw all the reference lines of `guide` as the segments of one line."""
    is_vertical = guide.axis == "x"
    values = np.sort(_mask_undrawable(guide.values, plot.log_x if is_vertical else plot.log_y))
    values = values[~np.isnan(values)]
    if column_count and len(values) > column_count:
        values = values[_find_column_starts(values, column_count)]
    positions, extents = np.repeat(values, 3), np.tile([0, 1, np.nan], len(values))
    (line,) = axes.plot(
        *((positions, extents) if is_vertical else (extents, positions)),
        transform=axes.get_xaxis_transform() if is_vertical else axes.get_yaxis_transform(),
        color=matplotlib.rcParams["text.color"],
        linewidth=1,
        linestyle=(0, (1, 3) if is_vertical else (6, 3)),
    )
    line.set_label(guide.label)
    return line
