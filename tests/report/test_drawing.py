"""Drawing a plot with Matplotlib: as SVG, for the report, and on the user's axes."""

import re
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.figure import Figure

from sysid2c import Plot
from sysid2c.model.description import Guide, Series
from sysid2c.report.svg import render_inline

pytestmark = pytest.mark.filterwarnings("error")

SVG = "{http://www.w3.org/2000/svg}"
BLUE = "#2b7de9"


def build_plot(y, style="line", **options):
    """Return a plot of the values `y` against their indices."""
    series = Series("y", np.arange(len(y), dtype=float), np.array(y, float), style)
    return Plot("title", "x", "y", (series,), **options)


def parse_series_points(markup):
    """Return the x and y coordinates, in SVG pixels, of the blue path in `markup`."""
    paths = (node for node in ElementTree.fromstring(markup).iter() if node.tag.endswith("path"))
    (path,) = (node for node in paths if BLUE in node.get("style", ""))
    return np.array(re.findall(r"[ML] (\S+) (\S+)", path.get("d")), float).T


def render_markup(plot):
    """Return the SVG element that the report has for `plot`."""
    return render_inline(plot).markup


@pytest.mark.parametrize("render", [Plot.svg, render_markup])
def test_a_long_line_is_reduced_and_keeps_its_peaks(render):
    y = np.random.default_rng(0).uniform(-0.1, 0.1, 1_000_000)
    y[[250_001, 750_001]] = 1, -1
    svg = render(build_plot(y))
    assert len(svg) < 50_000
    x, depth = parse_series_points(svg)
    peak_positions = (x[[depth.argmin(), depth.argmax()]] - x.min()) / np.ptp(x)
    assert peak_positions == pytest.approx([0.25, 0.75], abs=0.01)
    assert np.ptp(depth) > 9 * np.ptp(np.sort(depth)[1:-1])
    assert len(render(build_plot(np.where(abs(y) == 1, y, 0)))) < 20_000


@pytest.mark.parametrize("style", ["dots", "bars", "steps"])
def test_the_size_is_bounded_in_every_style_and_with_many_guides(style):
    y = np.random.default_rng(0).normal(size=200_000)
    guides = (Guide("gap", "x", tuple(range(0, len(y), 4))),)
    assert len(render_markup(build_plot(y, style, guides=guides, wide=True))) < 120_000


@pytest.mark.parametrize("log_y", [False, True])
@pytest.mark.parametrize(
    "y",
    [
        [],
        [7],
        [0, 0],
        [5, 5],
        [1, 1 + 2e-16],
        [np.nan, np.inf],
        [1e-100, 3e-100],
        [-1e308, 1e200],
        [300.001, 300.002],
    ],
)
def test_any_values_get_distinct_ticks(y, log_y):
    root = ElementTree.fromstring(build_plot(y, log_y=log_y).svg())
    labels = [n.text for n in root.iter(f"{SVG}text") if "text-anchor: end" in n.get("style")]
    assert len(set(labels)) == len(labels) >= 2


def test_tick_labels_are_level_with_their_values():
    markup = render_markup(build_plot([0, 30, 10]))
    texts = ElementTree.fromstring(markup).findall("text[@text-anchor='end']")
    baselines = {text.text: float(text.get("y")) for text in texts}
    # A label is centered on its tick, so its baseline is about 4 pixels lower.
    expected = [baselines[label] - 4 for label in ("0", "30", "10")]
    assert parse_series_points(markup)[1] == pytest.approx(expected, abs=1)


def test_a_sample_between_two_missing_ones_is_a_dot():
    root = ElementTree.fromstring(render_markup(build_plot([0, np.nan, 5, np.nan, 1], wide=True)))
    assert [dot.get("cx") for dot in root.iter("circle")] == ["0.00%", "50.00%", "100.00%"]


def test_an_image_does_not_depend_on_earlier_or_concurrent_plots():
    plots = [
        build_plot([-5, 2, 3]),
        build_plot([1e-3, 1, 50], "bars", log_y=True),
        build_plot([np.nan, np.nan], wide=True),
        build_plot([3, 2, 1, 0], log_x=True, guides=(Guide("limit", "y", (9,)),)),
    ]
    expected = [render_markup(plot) for plot in plots]
    assert [render_markup(plot) for plot in reversed(plots)] == expected[::-1]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(render_markup, plots * 2)) == expected * 2


def test_svg_neither_reads_nor_changes_the_users_settings():
    plot = build_plot([1, 2, 3], "dots")
    expected = plot.svg()
    with matplotlib.rc_context({"font.size": 30, "svg.fonttype": "path", "text.usetex": True}):
        settings = matplotlib.rcParams.copy()
        assert plot.svg() == expected
        assert repr(matplotlib.rcParams.copy()) == repr(settings)


@pytest.mark.parametrize("name", [r"$\nothing^$ and $5", "_hidden", "温度 🌡", "</text><b>&amp;"])
def test_names_stay_literal_text(name):
    x = np.arange(3.0)
    plot = Plot(name, name, name, (Series(name, x, x), Series("other", x, -x)))
    texts = [node.text for node in ElementTree.fromstring(plot.svg()).iter(f"{SVG}text")]
    assert texts.count(name) == 4  # the title, both axis labels and the legend
    inline = render_inline(plot)
    root = ElementTree.fromstring(inline.markup)
    assert name == root.get("aria-label") == inline.legend[0].label
    assert name in [node.text for node in root.iter("text")]


def test_draw_puts_every_point_on_the_users_axes(tmp_path):
    y = np.random.default_rng(0).uniform(1, 2, 5000)
    plot = build_plot(y, log_y=True, guides=(Guide("limit", "y", (50,)),))
    axes, other_axes = Figure().subplots(2)
    (own_line,) = axes.plot([0, 1], [1, 1])
    assert plot.draw(axes) is axes
    assert axes.lines[0] is own_line
    assert not other_axes.lines
    assert np.array_equal(axes.lines[1].get_ydata(), y)
    assert (axes.get_title(), axes.get_xlabel(), axes.get_yscale()) == ("title", "x", "log")
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["y", "limit"]
    assert axes.get_ylim()[1] > 50
    plot.draw().figure.savefig(tmp_path / "plot.png")
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")
