import numpy as np
import pytest
from msgspec.structs import replace
from scipy import signal

import sysid2c
from support.plants import simulate_known_model, simulate_noisy_log, simulate_sensors
from sysid2c.api import replaying

TERMS = ["y[k-1]", "y[k-2]", "u[k-1]", "u[k-2]"]


def simulate_linear_log(seed, rows=500):
    random = np.random.default_rng(seed)
    return simulate_noisy_log(random, random.normal(size=rows))


def build_model(terms, coefficients):
    """Return a frozen model of `terms` that has exactly `coefficients`."""
    spec = sysid2c.fit(simulate_linear_log(0), terms=terms, adapt=None).spec
    pairs = zip(spec.output.terms, coefficients, strict=True)
    return sysid2c.Model(spec.with_output(terms=tuple(replace(t, coefficient=c) for t, c in pairs)))


def assert_responses_match(plots, name, b, a, sample_time=1.0):
    """Assert that the step and Bode plots named by the format `name` are those of b / a."""
    step, gain, phase = (plots[name.format(kind)].series[0] for kind in ("step", "gain", "phase"))
    assert step.x == pytest.approx(sample_time * np.arange(len(step.x)))
    assert step.y == pytest.approx(signal.lfilter(b, a, np.ones(len(step.x))), rel=1e-6, abs=1e-9)
    response = signal.freqz(b, a, gain.x, fs=1 / sample_time)[1]
    assert 10 ** (gain.y / 20) * np.exp(1j * np.radians(phase.y)) == pytest.approx(response)


def test_responses_match_scipy_in_seconds_and_hertz():
    model = sysid2c.fit(simulate_linear_log(0) | {"time (ms)": 10.0 * np.arange(500)}, terms=TERMS)
    (a1, a2, b1, b2), plots = model.coefficients, model.plots()
    step, gain = plots["step from u"].series[0], plots["gain from u"].series[0]
    assert (plots["step from u"].x_label, step.x[1]) == ("time (ms)", 10)
    assert step.y[-1] == pytest.approx(1, abs=0.01)  # it has settled at the plant's gain
    response = signal.freqz([0, b1, b2], [1, -a1, -a2], gain.x, fs=100)[1]
    assert gain.y == pytest.approx(20 * np.log10(abs(response)))


@pytest.mark.parametrize(
    ("terms", "coefficients", "b", "a"),
    [
        (TERMS, [1.5, -0.7, 0.12, 0.08], [0, 0.12, 0.08], [1, -1.5, 0.7]),
        (
            ["(y[k-1]-3)", "(y[k-1]-y[k-2])", "(u[k]-u[k-1])", "u[k-1]", "1"],
            [0.8, 0.5, 2, 0.3, 7],
            [2, -1.7],
            [1, -1.3, 0.5],
        ),
        (["y[k-1]", "u[k]"], [1, 0.1], [0.1], [1, -1]),
        (["y[k-1]", "u[k]"], [1.2, 0.1], [0.1], [1, -1.2]),
        (["u[k]", "u[k-1]"], [0.5, 0.5], [0.5, 0.5], [1]),
    ],
    ids=["resonant", "differences and offsets", "integrator", "unstable", "fir"],
)
def test_responses_match_scipy(terms, coefficients, b, a):
    plots = build_model(terms, coefficients).plots()
    assert_responses_match(plots, "{} from u", b, a)
    assert all("nan" not in plot.svg() for plot in plots.values())


def test_the_phase_of_a_long_delay_is_unwrapped():
    phase = build_model(["u[k-150]"], [1]).plots()["phase from u"].series[0]
    assert phase.y == pytest.approx(-360 * 150 * phase.x)


def test_noise_terms_do_not_affect_a_response():
    model = sysid2c.fit(
        simulate_linear_log(0), terms=TERMS, estimator="els", noise_lags=2, adapt=None
    )
    assert len(model.terms) == 6
    a1, a2, b1, b2 = (model.coefficients[model.terms.index(term)] for term in TERMS)
    assert_responses_match(model.plots(), "{} from u", [0, b1, b2], [1, -a1, -a2])


def test_an_input_reaches_an_output_through_another():
    u, v, a, b = np.random.default_rng(0).normal(size=(4, 300))
    a = 0.01 * a + signal.lfilter([0, 1], [1, -0.5], u)
    b = 0.01 * b + signal.lfilter([1], [1, -0.8], np.roll(a, 1) + v)
    terms = ["a=a[k-1]", "a=u[k-1]", "b=b[k-1]", "b=a[k-1]", "b=v[k]"]
    log = {"u": u, "v": v, "a": a, "b": b}
    model = sysid2c.fit(log, ["a", "b"], terms=terms)
    (aa, au, bb, ba, bv), plots = model.coefficients, model.plots(log)
    assert_responses_match(plots, "b: {} from u", [0, 0, au * ba], np.convolve([1, -aa], [1, -bb]))
    assert_responses_match(plots, "b: {} from v", [bv], [1, -bb])
    assert "a: step from v" not in plots
    assert np.nanstd(plots["b: error"].series[0].y) < 0.05
    assert plots["b: path of b[k-1]"].series[0].y[-1] == pytest.approx(0.8, abs=0.01)


@pytest.mark.parametrize("term", ["u[k-1]^2", "abs(u[k-1])", "y[k-1]*u[k-1]"])
def test_a_nonlinear_model_has_no_response(term):
    assert (
        "step from u"
        not in sysid2c.fit(simulate_linear_log(0), terms=[*TERMS, term], adapt=None).plots()
    )


@pytest.mark.parametrize("boundary", ["a join", "a gap"])
def test_the_free_run_restarts_from_measurements(boundary):
    model = build_model(["y[k-1]", "u[k]"], [0.5, 1])
    data = [{"u": np.zeros(30), "y": np.full(30, start)} for start in (1.0, -2.0)]
    if boundary == "a gap":
        time = np.append(np.arange(30.0), 100 + np.arange(30.0))
        data = {"time": time, "u": np.zeros(60), "y": np.repeat([1.0, -2.0], 30)}
    plot = model.plots(data)["simulation"]
    decay = np.append(np.nan, 0.5 ** np.arange(1, 30))
    assert plot.series[1].y == pytest.approx(np.hstack([decay, np.nan, -2 * decay]), nan_ok=True)
    assert plot.guides[0].values == (29,)


def test_a_path_follows_a_change_of_gain_across_chunks(monkeypatch):
    u = np.random.default_rng(0).normal(size=1000)
    log = {"u": u, "y": np.repeat([200, 300], 500) * u}
    model = sysid2c.fit(log, terms=["u[k]"], adapt=sysid2c.RLS(0.9, guards=False))
    monkeypatch.setattr(replaying, "_MAX_CHUNK_VALUES", 900)
    path = model.plots(log)["path of u[k]"].series[0].y
    assert path[200:500] == pytest.approx(200, rel=1e-4)
    assert path[700:] == pytest.approx(300, rel=1e-4)


def test_q_exceeds_its_limit_after_a_sensor_fault():
    log = {name: values for name, values in simulate_sensors(0, 400).items() if name != "y"}
    model = sysid2c.fit(log, model="pca", adapt=None)
    log["x3"] = log["x3"] + 5 * (np.arange(400) >= 300)
    plots = model.plots(log)
    assert list(plots) == ["eigenvalues", "t2", "q"]
    exceeds_limit = plots["q"].series[0].y > plots["q"].guides[0].values[0]
    assert exceeds_limit[300:].all()
    assert exceeds_limit[:300].mean() < 0.05


def test_the_front_marks_the_chosen_size(model):
    front = ((1, 0.5), (2, 0.1), (5, 0.001))
    plot = sysid2c.Model(model.spec.with_output(front=front)).plots()["front"]
    assert list(zip(plot.series[1].x, plot.series[1].y, strict=True)) == list(front)
    assert plot.guides[0].values == (3,)
    assert "front" not in sysid2c.Model(model.spec.with_output(front=())).plots()


def test_a_plot_is_saved_as_a_notebook_shows_it(model, tmp_path):
    plot = model.plots(simulate_known_model(1))["simulation"]
    plot.save(tmp_path / "plot.svg")
    assert (tmp_path / "plot.svg").read_text(encoding="utf-8") == plot._repr_svg_()
    with pytest.raises(sysid2c.ModelError, match=r"does not end in \.svg"):
        plot.save(tmp_path / "plot.png")
    assert not (tmp_path / "plot.png").exists()


def test_a_soft_sensor_with_lags_has_the_response_of_its_coefficients():
    model = sysid2c.fit(simulate_linear_log(0), model="pcr", input_lags=2, adapt=None)
    b = [model.coefficients[model.terms.index(term)] for term in ("u[k]", "u[k-1]", "u[k-2]")]
    assert_responses_match(model.plots(), "{} from u", b, [1])
