"""The configurations of the conformance suite, and random models for each.

A variant names a way to fit and adapt a model: a value of `adapt` for the default family, a key of
FAMILY_VARIANTS, or FAMILY/ADAPT. A configuration adds a precision and a number of outputs.
"""

import zlib
from typing import NamedTuple

import numpy as np
from hypothesis import assume, given, seed, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

import sysid2c
from sysid2c.estimators import list_adapt_choices
from sysid2c.families import FAMILIES
from sysid2c.families.options import DEFAULT_MODEL, create_options
from sysid2c.model.formats import FORMATS
from sysid2c.model.terms import parse_term

FLOATING_POINT = [name for name, number_format in FORMATS.items() if not number_format.is_fixed]
OUTPUT_NAMES = ("y", "z")
SIGNAL_LEVELS = [(0, 1), (0, 1e-4), (300, 1), (-1e4, 20), (0, 2000)]  # offset and amplitude
ROW_COUNT = 160

# The keywords of `fit` for each family but the default one.
FAMILY_VARIANTS = {kind: {"model": kind} for kind in FAMILIES if kind != DEFAULT_MODEL}
FAMILY_VARIANTS["gmdh"] |= {"adapt": "rls", "layers": 3}
FAMILY_VARIANTS["rank-one"] = {"model": "pcr", "method": "rank-one"}


class Configuration(NamedTuple):
    variant: str
    precision: str
    output_count: int = 1


def get_fit_keywords(variant):
    """Return the keywords of `fit` that select `variant`."""
    family, _, adapt = variant.partition("/")
    if family not in FAMILY_VARIANTS:
        return {"adapt": variant}
    return FAMILY_VARIANTS[family] | ({"adapt": adapt} if adapt else {})


def get_precisions(variant):
    """Return the precisions that the family and the estimator of `variant` both support."""
    keywords = get_fit_keywords(variant)
    try:
        options = create_options(keywords)
    except sysid2c.ModelError:  # the family does not take this estimator
        return []
    estimator = list_adapt_choices().get(keywords.get("adapt"))
    if options.supports_fixed_point and (not estimator or estimator().supports_fixed_point):
        return list(FORMATS)
    return FLOATING_POINT


def list_configurations():
    """Return every supported combination of family, estimator, precision and output count."""
    adapt_names = [*list_adapt_choices(), "none"]
    crossed = [f"{family}/{adapt}" for family in FAMILY_VARIANTS for adapt in adapt_names]
    return [
        Configuration(variant, precision, output_count)
        for variant in (*adapt_names, *FAMILY_VARIANTS, *crossed)
        for precision in get_precisions(variant)
        for output_count in (1, 2)
        if output_count == 1 or create_options(get_fit_keywords(variant)).supports_multiple_outputs
    ]


# The base matrix has every estimator and every family once, with one output.
VARIANTS = [*list_adapt_choices(), "none", *FAMILY_VARIANTS]
VARIANT_PRECISIONS = [(variant, p) for variant in VARIANTS for p in get_precisions(variant)]
# The rest: two outputs, and each further estimator of the other families.
EXTENDED_CONFIGURATIONS = [
    configuration
    for configuration in list_configurations()
    if configuration.output_count > 1 or configuration.variant not in VARIANTS
]


@st.composite
def draw_fitted_model(draw, variant, precision, output_count=1):
    """Draw a model with a random structure and random options, and the log that it is fitted on."""
    keywords = get_fit_keywords(variant) | {"precision": precision, "validate": False}
    is_default_family = "model" not in keywords
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    inputs = [f"u{i}" for i in range(draw(st.integers(int(not is_default_family), 3)))]
    outputs = list(OUTPUT_NAMES[:output_count])
    signals = {name: rng.uniform(-1, 1, ROW_COUNT) for name in inputs}
    for name in outputs:  # each is driven by the inputs and by the outputs before it
        drive = sum(signals.values()) + rng.normal(0, 0.1, ROW_COUNT)
        signals[name] = np.tanh(lfilter([0.3, 0.2], [1, -0.5], drive))
    levels = {name: draw(st.sampled_from(SIGNAL_LEVELS)) for name in signals}
    log = {name: levels[name][0] + levels[name][1] * values for name, values in signals.items()}
    if not is_default_family:
        return draw(_draw_family_model(log, outputs, keywords, "/" in variant)), log

    terms = []
    for output in outputs:
        prefix = f"{output}=" * (output_count > 1)
        terms += [prefix + term for term in draw(_draw_terms(levels, inputs, precision))]
    keywords |= {"terms": terms} | draw(_draw_adaptation(variant, precision, terms))
    try:
        return sysid2c.fit(log, outputs, inputs, **keywords), log
    except sysid2c.ModelError as error:
        # A model may overflow in fixed point, and a gain may not exist for its terms.
        assume(precision in FLOATING_POINT and "no gain" not in str(error))
        raise


@st.composite
def _draw_terms(draw, levels, inputs, precision):
    """Draw the terms of one output. `levels` has the offset and the amplitude of each signal."""

    @st.composite
    def draw_factor(draw):
        name = draw(st.sampled_from(list(levels)))
        lag = draw(st.integers(int(name not in inputs), 5))
        sample, (center, amplitude) = f"{name}[k-{lag}]", levels[name]
        offset = draw(st.sampled_from([center] * 3 + [center + amplitude / 3]))
        if precision in FLOATING_POINT and draw(st.integers(0, 3)) == 3:
            function = draw(st.sampled_from(["", "abs", "sign", "sqrt"]))
            subtrahend = draw(st.sampled_from([f"-{name}[k-{lag + 1}]", f"{-offset:+}"]))
            return f"{function}({sample}{subtrahend})"
        return f"({sample}{-offset:+})" if offset else sample

    def parse_factors(term):
        return frozenset(parse_term(term, list(levels)))

    term = st.lists(draw_factor(), max_size=3).map(lambda factors: "*".join(sorted(factors)) or "1")
    terms = draw(st.lists(term, min_size=1, max_size=9, unique_by=parse_factors))
    if inputs and draw(st.integers(0, 2)) == 2:  # a delay line has separate templates
        return [f"u0[k-{lag}]" for lag in range(draw(st.sampled_from([1, 2, 4, 7, 12, 18, 24])))]
    return terms


@st.composite
def _draw_adaptation(draw, adapt, precision, terms):
    """Draw the keywords for noise terms, coefficient bounds and the estimator `adapt`."""
    keywords, is_floating_point = {}, precision in FLOATING_POINT
    feature = draw(st.sampled_from([None, None, "noise", "bounds", "only", "output error", "all"]))
    if feature == "noise":
        keywords["noise_lags"] = draw(st.integers(1, 3))
    if feature in ("bounds", "all"):
        keywords["bounds"] = {terms[0]: draw(st.sampled_from([(None, 0.0), (0.0, None)]))}
    if adapt == "none":
        return keywords
    options = {"start": draw(st.sampled_from(["fit", "zero"])), "guards": draw(st.booleans())}
    if feature in ("only", "all"):
        has_gain = is_floating_point and any("u" in term for term in terms[1:])
        options |= {"start": "fit", "only": [terms[0], *["gain"] * has_gain]}
    if feature in ("output error", "all"):
        options["output_error"] = is_floating_point and adapt != "rels"
    return keywords | {"adapt": list_adapt_choices()[adapt](**options)}


@st.composite
def _draw_family_model(draw, log, outputs, keywords, keeps_adapt):
    """Draw a model of the family `keywords["model"]`, with random values of its own keywords."""
    family, input_lags = keywords["model"], draw(st.sampled_from([0, 1, 2, 6]))
    drawn = {"input_lags": input_lags}
    if family in ("gmdh", "pcr"):
        drawn["output_lags"] = draw(st.sampled_from([0, 0, 2]))
    if family == "gmdh":
        drawn["adapt"] = draw(st.sampled_from([None, "rls", "nlms", sysid2c.RLS(only="gain")]))
    if family in ("pcr", "pca"):
        choices = sysid2c.PCR(patience=20), sysid2c.PCR(0.9, guards=False), sysid2c.PCR(1), None
        drawn["adapt"] = draw(st.sampled_from(choices))
        drawn["components"] = draw(st.sampled_from([None, 1 + input_lags]))
    if family == "pcr" and draw(st.booleans()):
        log = log | {"y": np.where(np.arange(ROW_COUNT) % 7, log["y"], np.nan)}
    keywords = drawn | keywords if keeps_adapt else keywords | drawn
    return sysid2c.fit(log, outputs if len(outputs) > 1 else None, **keywords)


def draw_seeded_model(variant, precision, *salt, output_count=1):
    """Return a model of `draw_fitted_model`, its log and a value of `optimize`, repeatably."""
    examples = []

    @seed(zlib.crc32(repr((variant, precision, salt)).encode()))
    @settings(max_examples=4, derandomize=False)
    @given(draw_fitted_model(variant, precision, output_count), st.sampled_from(["speed", "size"]))
    def collect_example(model_and_log, optimize):
        examples.append((*model_and_log, optimize))

    collect_example()
    return examples[-1]  # the first is always the smallest model


def add_outputs(log, output_count):
    """Return `log`, with z[k] = 0.5 y[k-1] + 0.3 u[k-2] + noise if `output_count` is 2."""
    if output_count == 1:
        return log
    z = lfilter([0, 0.5], 1, log["y"]) + lfilter([0, 0, 0.3], 1, log["u"])
    return log | {"z": z + np.random.default_rng(99).normal(0, 0.005, len(z))}


def fit_variant(variant, log, precision="float32", **structure):
    """Fit `variant`, or an estimator's options, to each of OUTPUT_NAMES that `log` has.

    `structure` holds keywords of the default family; the others take lagged inputs instead. With
    two outputs, both get any named terms, so that z reads y.
    """
    keywords = get_fit_keywords(variant) if isinstance(variant, str) else {"adapt": variant}
    keywords |= {"input_lags": 3} if "model" in keywords else structure
    outputs = [name for name in OUTPUT_NAMES if name in log]
    if len(outputs) == 1:
        return sysid2c.fit(log, precision=precision, **keywords)
    if isinstance(terms := keywords.get("terms"), list):
        keywords["terms"] = [f"{output}={term}" for output in outputs for term in terms]
    return sysid2c.fit(log, outputs, precision=precision, **keywords)
