"""The conformance suite on the host. Its cases come from the registries, in support.structures.

The default suite runs a rotation of the base matrix, and a smaller one of the extended matrix.
"""

import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sysid2c
from support.compilers import require_program
from support.conformance import (
    check_bit_exact,
    check_on_host,
    check_results_are_finite,
    check_uncompiled_reference,
    find_uncovered_lines,
    measure_coverage,
)
from support.plants import (
    generate_steps,
    simulate_known_model,
    simulate_noisy_log,
    simulate_sensors,
)
from support.rotation import cross_cases, make_case, select_every_nth
from support.structures import (
    EXTENDED_CONFIGURATIONS,
    FAMILY_VARIANTS,
    VARIANT_PRECISIONS,
    VARIANTS,
    Configuration,
    add_outputs,
    draw_fitted_model,
    draw_seeded_model,
    fit_variant,
    get_precisions,
    list_configurations,
)

BASE_CONFIGURATIONS = [Configuration(*pair) for pair in VARIANT_PRECISIONS]
# The extended configurations that the default suite runs. They need only reference kernels that
# other tests also compile. test_chips.py adds two outputs in Q31.
DEFAULT_EXTENDED = [
    ("rels", "float32", 2),
    ("rls", "float64", 2),
    ("normalized-leaky", "q15", 2),
    ("gmdh/sign-error", "float32", 1),
]
RLS_WITH_EVERY_OPTION = sysid2c.RLS(0.99, only=["gain", "y[k-1]", "offset"], output_error=True)
# -Ofast itself also links code that makes the whole process flush subnormals to zero.
FAST_MATH = (
    "-O3 -march=native -ffinite-math-only -fassociative-math -freciprocal-math "
    "-fno-signed-zeros -fno-trapping-math"
)
OPTIMIZATION_LEVELS = ["-O0", "-O2", "-Os", "-O3 -march=native"]
OTHER_BUILDS = [
    ("gcc", FAST_MATH),
    ("g++", "-O2 -march=native"),
    ("clang++", "-O2 -march=native -xc++"),
    ("clang", "-O3 -march=native -ffp-contract=fast"),
    ("gcc", "-O2 -fsanitize=undefined -fno-sanitize-recover"),
]


def select_representative(configurations):
    """Return each estimator in float32, and the plain ones in every precision."""
    return [
        configuration
        for configuration in configurations
        if configuration.precision == "float32"
        or configuration.variant in ("rls", "lms", "nlms", "none")
    ]


def select_default(configurations, *defaults):
    """Return `configurations` as cases, of which the default suite runs only `defaults`."""
    assert set(defaults) <= set(configurations)
    return [make_case(*each, default=each in defaults) for each in configurations]


def generate_compiler_cases():
    """Yield each configuration with each compiler.

    In the default suite they alternate, so that each compiles each estimator and each precision.
    """
    for variant, precision in VARIANT_PRECISIONS:
        parity = (VARIANTS.index(variant) + get_precisions(variant).index(precision)) % 2
        for index, cc in enumerate(["gcc", "clang"]):
            yield make_case(variant, precision, 1, cc, default=index == parity)
    for row, configuration in enumerate(EXTENDED_CONFIGURATIONS):
        for index, cc in enumerate(["gcc", "clang"]):
            yield make_case(
                *configuration, cc, default=configuration in DEFAULT_EXTENDED and index == row % 2
            )


def test_the_matrix_crosses_families_estimators_precisions_and_output_counts():
    configurations = set(list_configurations())
    assert configurations == {*BASE_CONFIGURATIONS, *EXTENDED_CONFIGURATIONS}
    assert configurations >= {
        ("rls", "float64", 2),
        ("sign-sign", "q15", 2),
        ("none", "q31", 1),
        ("gmdh/affine", "float32", 1),
        ("pcr/none", "float64", 1),
    }
    unsupported = {("rls", "q15", 1), ("pca", "float32", 2), ("pcr/rls", "float32", 1)}
    assert configurations.isdisjoint(unsupported)


@pytest.mark.parametrize(
    ("variant", "precision", "output_count", "cc"), list(generate_compiler_cases())
)
def test_random_structures_compile_cleanly_and_are_bit_exact(variant, precision, output_count, cc):
    """The two compilers divide the optimization levels, so that each configuration gets all."""
    index = [*BASE_CONFIGURATIONS, *EXTENDED_CONFIGURATIONS].index(
        (variant, precision, output_count)
    )
    parity = (index + (require_program(cc) == "gcc")) % 2
    model, log, optimize = draw_seeded_model(
        variant, precision, cc, parity, output_count=output_count
    )
    check_on_host(model, log, cc, OPTIMIZATION_LEVELS[parity::2], optimize)


@pytest.mark.parametrize(
    ("variant", "output_count", "cc", "flags"),
    [
        *cross_cases([(variant, 1) for variant in VARIANTS], OTHER_BUILDS, one_in=2),
        *(
            make_case(variant, count, *build, default=False)
            for variant, precision, count in EXTENDED_CONFIGURATIONS
            if precision == "float32"
            for build in OTHER_BUILDS
        ),
    ],
)
def test_other_flags_and_cplusplus_are_bit_exact(variant, output_count, cc, flags, tmp_path):
    log = add_outputs(simulate_known_model(1), output_count)
    source = sysid2c.emit_c(fit_variant(variant, log, lags=2, degree=2, terms=8), tmp_path, "plant")
    check_bit_exact(source, log, cc=require_program(cc), cflags=flags)


@pytest.mark.parametrize(
    Configuration._fields,
    [
        *select_every_nth(select_representative(BASE_CONFIGURATIONS), 3),
        *select_default(select_representative(EXTENDED_CONFIGURATIONS)),
    ],
)
def test_a_million_samples_are_bit_exact(variant, precision, output_count, tmp_path):
    rng = np.random.default_rng(2)
    u = generate_steps(rng, 1_000_000)
    u[400_000:500_000] = 0.3
    log = add_outputs(simulate_noisy_log(rng, u, gain=np.linspace(1, 1.4, len(u))), output_count)
    log["u"][rng.integers(3000, len(u), 50)] = np.nan
    log["y"][rng.integers(3000, len(u), 50)] = 1e30
    head = {name: values[:3000] for name, values in log.items()}
    model = fit_variant(variant, head, precision, lags=2, degree=2, terms=6)
    assert check_bit_exact(sysid2c.emit_c(model, tmp_path, "plant"), log).samples > 2_000_000


@pytest.mark.parametrize(
    Configuration._fields,
    [*BASE_CONFIGURATIONS, *select_default(EXTENDED_CONFIGURATIONS, *DEFAULT_EXTENDED)],
)
@settings(max_examples=8)
@given(st.data())
def test_state_and_results_stay_finite(variant, precision, output_count, data):
    check_results_are_finite(data.draw(draw_fitted_model(variant, precision, output_count))[0])


@pytest.mark.parametrize(
    Configuration._fields,
    [
        *select_representative(BASE_CONFIGURATIONS),
        ("normalized-leaky", "q15", 1),
        ("sign-sign", "q31", 1),
        (RLS_WITH_EVERY_OPTION, "float32", 1),
        *select_default(select_representative(EXTENDED_CONFIGURATIONS), ("nlms", "q15", 2)),
    ],
)
def test_the_reference_gives_the_same_bits_uncompiled(variant, precision, output_count):
    terms = ["1", "y[k-1]", "u[k-2]", "(u[k-1]-0.1)*y[k-1]"]
    variant = sysid2c.RLS(0.9) if variant == "rls" else variant
    log = add_outputs(simulate_known_model(3), output_count)
    check_uncompiled_reference(fit_variant(variant, log, precision, terms=terms))


def select_for_branch_coverage(configurations):
    """Return the representative configurations of the default family in float32 and Q15."""
    return [
        configuration
        for configuration in select_representative(configurations)
        if configuration.precision in ("float32", "q15")
        and configuration.variant.partition("/")[0] not in FAMILY_VARIANTS
    ]


@pytest.mark.parametrize(
    Configuration._fields,
    [
        *select_for_branch_coverage(BASE_CONFIGURATIONS),
        *select_default(select_for_branch_coverage(EXTENDED_CONFIGURATIONS), ("rls", "float32", 2)),
    ],
)
def test_synthetic_vectors_cover_every_branch(variant, precision, output_count, tmp_path):
    """No single structure can cover them all: with a constant term, RLS cannot overflow."""
    log, lines = add_outputs(simulate_known_model(4), output_count), []
    for terms in (
        ["1", "y[k-1]", "u[k-2]", "y[k-1]*u[k-1]"],
        ["y[k-1]", "u[k-2]", "y[k-1]*u[k-1]"],
        ["u[k]", "u[k-1]", "u[k-2]", "u[k-3]"],
    ):
        model = fit_variant(variant, log, precision, terms=terms)
        lines += measure_coverage(model, tmp_path / str(len(lines)))
    assert not find_uncovered_lines(lines)


@pytest.mark.parametrize("variant", FAMILY_VARIANTS)
def test_synthetic_vectors_cover_the_lines_of_the_other_families(variant, tmp_path):
    """The exceptions are for a numerical breakdown, and for a wrong label at rare inputs."""
    keywords, lines = FAMILY_VARIANTS[variant], []
    if keywords["model"] in ("pcr", "pca"):
        log = simulate_sensors(0, 600)
        estimators = sysid2c.PCR(0.9, patience=9), sysid2c.PCR(0.5, guards=False)
        keyword_sets = [{"lags": 1, "adapt": estimator} for estimator in estimators]
    else:
        log, keyword_sets = simulate_known_model(0), [{"lags": 2}]
    for extra_keywords in keyword_sets:
        model = sysid2c.fit(log, **keywords | extra_keywords)
        lines += measure_coverage(model, tmp_path / str(len(lines)), with_branches=False)
    defensive = r"restart|limit|CLAMPED|has_outside_sample = |INPUT_SPIKE_HOLDOFF"
    assert not [line for line in find_uncovered_lines(lines) if not re.search(defensive, line)]
