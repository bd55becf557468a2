import html
import json
import os
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import sysid2c
from support.compilers import require_program
from support.plants import KNOWN_TERMS, simulate_known_model, simulate_sensors
from sysid2c.cli import run_command_line
from sysid2c.verify.verdict import Costs

BUILD_COMMAND = "build log.csv --output y --lags 1 --degree 1 --terms all --to plant"
MARKUP_NAME = '<img src="x">&\x07</svg>'


@pytest.fixture
def run_cli(tmp_path, monkeypatch, capsys):
    """Run a command beside log.csv, assert its exit status, and return its output."""
    monkeypatch.chdir(tmp_path)
    pl.DataFrame(simulate_known_model(0, 300)).write_csv("log.csv")

    def run_command(line, *arguments, status=0):
        assert run_command_line([*line.split(), *map(str, arguments)]) == status
        return capsys.readouterr()

    return run_command


@pytest.fixture
def write_page(tmp_path):
    """Write a report to page.html and return its text."""

    def write_and_read(*arguments, **options):
        sysid2c.write_report(*arguments, tmp_path / "page.html", **options)
        return (tmp_path / "page.html").read_text(encoding="utf-8")

    return write_and_read


def find_texts(tag, text):
    """Return the unescaped content of each `tag` element in the HTML `text`."""
    return [html.unescape(part) for part in re.findall(rf"<{tag}\b[^>]*>(.*?)</{tag}>", text)]


def test_build_and_report_write_the_same_bytes_with_no_path(run_cli, tmp_path):
    assert json.loads(run_cli(BUILD_COMMAND, "--json").out)["verify"][0]["identical"]
    run_cli("report", tmp_path / "plant/plant.json", tmp_path / "log.csv", "--to", "again.html")
    text = (tmp_path / "plant/plant.html").read_text(encoding="utf-8")
    assert text == (tmp_path / "again.html").read_text(encoding="utf-8")
    assert find_texts("strong", text)[1] == "Identical"
    assert not re.search(r"<script|<link|src=|href=|url\(|https?:|log\.csv", text)

    # A change to the C is reported, and the earlier report is replaced.
    source = (tmp_path / "plant/plant.c").read_text()
    (tmp_path / "plant/plant.c").write_text(re.sub(r"(prediction = )", r"\g<1>1.0f + ", source))
    run_cli("report plant/plant.json", tmp_path / "log.csv", "--to", "again.html", status=1)
    text = (tmp_path / "again.html").read_text(encoding="utf-8")
    assert find_texts("strong", text)[1] == "Different"
    assert "of log.csv" in text
    assert str(tmp_path) not in text


def test_a_users_file_is_not_overwritten_and_the_verdict_is_still_printed(run_cli, tmp_path):
    (tmp_path / "plant").mkdir()
    (tmp_path / "plant/plant.html").write_text("mine")
    out, err = run_cli(BUILD_COMMAND, "--force")
    assert "Identical" in out
    assert "is not a report from sysid2c" in err
    shutil.copy("plant/plant.json", "alone.json")
    out, err = run_cli("report alone.json log.csv --to log.csv", status=2)
    assert "Identical" in out
    assert "log.csv" in err
    assert (tmp_path / "plant/plant.html").read_text() == "mine"
    assert (tmp_path / "log.csv").read_text().startswith("u,y")


def test_without_a_compiler_the_report_says_so(run_cli, tmp_path):
    run_cli(BUILD_COMMAND, "--cc", "no-such-compiler", "--no-report", status=3)
    assert not (tmp_path / "plant/plant.html").exists()
    run_cli(BUILD_COMMAND, "--cc", "no-such-compiler", status=3)
    assert "Not checked" in (tmp_path / "plant/plant.html").read_text(encoding="utf-8")


def test_a_log_without_the_output_writes_nothing(model, write_page, tmp_path):
    with pytest.raises(sysid2c.LogError, match="no column 'y'"):
        write_page(model, {"u": np.zeros(9)})
    assert not list(tmp_path.iterdir())


def test_a_report_is_replaced_unless_it_was_edited(model, write_page, tmp_path):
    path = tmp_path / "page.html"
    path.write_bytes(write_page(model, None).replace("\n", "\r\n").encode())
    path.write_bytes(
        write_page(model, simulate_known_model(1)).replace("<h1>", "<h1>Approved: ").encode()
    )
    with pytest.raises(sysid2c.ModelError, match="edited by hand"):
        write_page(model, None)


def test_the_headline_is_the_free_run_even_if_one_step_is_far_better(write_page):
    """An unmeasured load of variance 1 drives a pole at 0.95, so the free-run RMSE is 3.2."""
    u, load = np.random.default_rng(0).normal(size=(2, 20_000))
    log = {"u": u, "y": lfilter([0, 1], [1, -0.95], u + load)}
    model = sysid2c.fit(log, terms=["y[k-1]", "u[k-1]"], adapt=None)
    assert model.held_out.one_step_rmse == pytest.approx(1, rel=0.05)
    text = write_page(model, None)
    assert float(find_texts("strong", text)[0]) == pytest.approx((1 - 0.95**2) ** -0.5, rel=0.15)
    assert "Free-run RMSE of y" in text


def test_the_headline_error_is_on_held_out_rows_or_absent(write_page):
    log, other = simulate_known_model(0), simulate_known_model(1, noise=0.1)
    validated = sysid2c.fit(log, terms=list(KNOWN_TERMS), validate=other, adapt=None)
    assert float(find_texts("strong", write_page(validated, log))[0]) == pytest.approx(0.1, rel=0.1)
    short = simulate_known_model(0, 40)
    text = write_page(sysid2c.fit(short, terms=list(KNOWN_TERMS), adapt=None), short)
    assert find_texts("strong", text)[0] == "Not validated"
    assert "unseen by the fit" not in text


def test_the_costs_on_a_chip_are_listed(model, write_page):
    costs = Costs("update", 2345, 1200, 96, 72, 40, None, 310, 450, 330, 480)
    verdict = sysid2c.Verdict("m", "cortex-m4", "gcc", "-O2", 10, None, costs)
    cells = find_texts("td", write_page(model, None, verdicts=[verdict]))
    assert cells[1:14:2] == ["2,345", "1,200", "96", "72", "310", "450", "480"]


FIT_SECTIONS = ["On the log", "Residual tests", "Terms"]
OPTIONS_AND_SECTIONS = {
    "fir": (
        {"taps": 4, "precision": "q15"},
        [*FIT_SECTIONS, "Learning", "Step and frequency response"],
    ),
    "gmdh": ({"model": "gmdh", "lags": 2, "layers": 2, "adapt": None}, FIT_SECTIONS),
    "pcr": (
        {"model": "pcr", "label_delay": 2},
        ["On the log", "Residual tests", "Components", "Monitoring", "Learning"],
    ),
}


@pytest.mark.parametrize("kind", OPTIONS_AND_SECTIONS)
def test_each_kind_has_the_sections_that_apply(kind, write_page):
    options, expected_titles = OPTIONS_AND_SECTIONS[kind]
    log = simulate_sensors(0, 300) if kind == "pcr" else simulate_known_model(0, 300)
    text = write_page(sysid2c.fit(log, "y", **options), log)
    titles = find_texts("h2", text)
    assert titles[titles.index("Errors") + 1 :] == expected_titles
    assert not re.search(r"\b(nan|inf|None)\b", text)


@pytest.fixture(scope="module")
def model_with_markup_names():
    u, y = simulate_known_model(0, 300).values()
    log = {MARKUP_NAME: u, "<b>y": y}
    return sysid2c.fit(log, "<b>y", lags=2, degree=1, terms="all", adapt=sysid2c.RLS(0.99)), log


def test_names_stay_text_in_a_notebook(model_with_markup_names):
    model, log = model_with_markup_names
    view = ElementTree.fromstring(model._repr_html_())
    assert "<b>y[k-1]" in [cell.text for cell in view.iter("td")]
    assert not {"img", "b", "style"} & {node.tag for node in view.iter()}
    for plot in model.plots(log).values():
        assert ElementTree.fromstring(plot.svg())[0].text == plot.title.replace("\x07", " ")


# The report has no script, so an enclosing page measures it, at a phone's width.
LAYOUT_PROBE = """<iframe width="360" height="600" srcdoc="{}" onload="
const page = this.contentDocument, all = (query) => [...page.querySelectorAll(query)];
const box = (node) => node.getBoundingClientRect(), width = page.documentElement.clientWidth;
const SERIES = 'path:not([style*=currentColor])';
document.body.textContent = JSON.stringify({{
  title: page.querySelector('h1').textContent,
  inputs: page.querySelector('h1 + p').textContent,
  injected: all('img, h1 b').length,
  overflow: page.documentElement.scrollWidth - width,
  clipped: all('text').filter((node) => box(node).left < 0 || box(node).right > width).length,
  minTextHeight: Math.min(...all('text').map((node) => box(node).height)),
  seriesWidths: all('figure svg svg').map((node) => box(node.querySelector(SERIES)).width),
}})"></iframe>"""


def test_chromium_shows_every_plot_within_a_phones_width(
    model_with_markup_names, write_page, tmp_path
):
    probe = tmp_path / "probe.html"
    text = '<meta charset="utf-8">' + LAYOUT_PROBE.format(
        html.escape(write_page(*model_with_markup_names))
    )
    probe.write_text(text, encoding="utf-8")
    features = ("gpu", "quic", "background-networking", "component-update", "sync")
    flags = ["--headless", "--no-first-run", *(f"--disable-{name}" for name in features)]
    flags += ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    flags += [f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", probe.as_uri()]
    dom = subprocess.check_output(
        [require_program("chromium"), *flags], encoding="utf-8", timeout=120
    )
    layout = json.loads(find_texts("body", dom)[0])
    assert (layout["title"], layout["inputs"]) == ("Model of <b>y", 'From <img src="x">& </svg>')
    assert (layout["injected"], layout["overflow"], layout["clipped"]) == (0, 0, 0)
    assert layout["minTextHeight"] >= 10
    # The simulation and its error, two residual tests, ERR, six paths, and three responses.
    assert len(layout["seriesWidths"]) == 14
    assert min(layout["seriesWidths"]) > 150


def test_plots_bring_no_ids_or_style_sheets_and_follow_the_color_scheme(model, write_page):
    text = write_page(model, simulate_known_model(1))
    assert text.count("<figure") == text.count('role="img" aria-label=') > 5
    assert " id=" not in text
    assert text.count("<style") == 1
    # Only the style sheet, which has a dark variant, names the foreground color.
    assert "#1d2127" not in text.partition("</style>")[2]
    assert "stroke: currentColor" in text


def test_a_report_is_the_same_with_any_matplotlib_configuration(model, write_page, tmp_path):
    model.save(tmp_path / "model.json")
    (tmp_path / "matplotlibrc").write_text("text.usetex: True\nfont.size: 30\naxes.ymargin: 2\n")
    script = (
        "import os, sysid2c; sysid2c.write_report('model.json', None, 'other.html');"
        "print(os.environ['MPLBACKEND'])"
    )
    environment = os.environ | {"MPLBACKEND": "not-installed"}
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True
    )
    assert (result.stdout.strip(), result.stderr) == (b"not-installed", b"")
    assert (tmp_path / "other.html").read_text(encoding="utf-8") == write_page(model, None)


def test_only_drawing_imports_matplotlib_and_nothing_imports_pyplot(model, tmp_path):
    model.save(tmp_path / "model.json")
    script = """
import sys, sysid2c
model = sysid2c.load("model.json")
str(model), model.summary(), model._repr_html_(), repr(plot := model.plots()["err"])
assert "matplotlib" not in sys.modules
plot.svg(), plot.draw(), sysid2c.write_report(model, None, "report.html")
assert "matplotlib" in sys.modules and "matplotlib.pyplot" not in sys.modules
assert sys.modules["matplotlib"].get_backend() == "pdf"
"""
    environment = os.environ | {"MPLBACKEND": "pdf"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
