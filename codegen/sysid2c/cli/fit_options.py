"""The options that `fit`, `build`, `front` and `compare` share."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

import sysid2c
from sysid2c.cli import parsers
from sysid2c.cli.log_options import LogReader, add_log_options
from sysid2c.cli.options import (
    ADAPTATION,
    BUDGET,
    COMPONENTS,
    ESTIMATION,
    NETWORK,
    SEARCH,
    SIGNALS,
    STRUCTURE,
    add_option_group,
)
from sysid2c.cli.progress import record_search_progress, show_progress


class FitArguments(NamedTuple):
    """The arguments of `sysid2c.fit` from a command line. The logs to fit are not yet read."""

    log_paths: list[Path]
    reader: LogReader
    output: list[str] | None
    inputs: list[str] | None
    keywords: dict[str, Any]
    input_paths: list[Path]  # every file that is read: with `--validate` and `--limits-from`

    def read_logs(self) -> list[sysid2c.Log]:
        """Read the logs to fit."""
        return [self.reader.read(path) for path in self.log_paths]

    def fit_model(self, logs: list[sysid2c.Log], **cost_keywords: Any) -> sysid2c.Model:
        """Fit a model to `logs`. `cost_keywords` set the target on which costs are measured."""
        with show_progress("Fitting the model"):
            return sysid2c.fit(logs, self.output, self.inputs, **self.keywords, **cost_keywords)


def _collect_structure_keywords(
    model: Annotated[
        str | None,
        STRUCTURE.declare_choice("KIND", "The model: narx, fir, pcr, pca or gmdh. Default: narx."),
    ] = None,
    lags: Annotated[
        int | None, STRUCTURE.declare_option("N", "The maximum lag of every signal.")
    ] = None,
    output_lags: Annotated[
        int | None, STRUCTURE.declare_option("N", "The maximum lag of the output.")
    ] = None,
    input_lags: Annotated[
        str | None, STRUCTURE.declare_option("A:B", "Use inputs from u[k-A] to u[k-B].")
    ] = None,
    noise_lags: Annotated[
        int | None, STRUCTURE.declare_option("N", "Past residuals as terms, for els and rels.")
    ] = None,
    degree: Annotated[
        int | None, STRUCTURE.declare_option("N", "The maximum polynomial degree of a term.")
    ] = None,
    terms: Annotated[str | None, STRUCTURE.declare_option("N|all", "The number of terms.")] = None,
    term: Annotated[
        list[str] | None,
        STRUCTURE.declare_option("TERM", "A term, such as 'y[k-1]*u[k]'; repeatable.", "--term"),
    ] = None,
    taps: Annotated[
        int | None, STRUCTURE.declare_option("N", "A FIR model with N taps, from u[k] on.")
    ] = None,
    criterion: Annotated[
        str,
        STRUCTURE.declare_choice(
            "NAME", "Selects the model size: auto (default), ebic, bic, aic, aicc, fpe or lilc."
        ),
    ] = "auto",
) -> dict[str, Any]:
    """Return the keywords of `fit` that define the model structure."""
    if term and terms:
        raise typer.BadParameter("--term names the terms, so leave out --terms.")
    return {
        "model": model,
        "lags": lags,
        "output_lags": output_lags,
        "input_lags": None if input_lags is None else parsers.parse_lag_range(input_lags),
        "noise_lags": noise_lags,
        "degree": degree,
        "terms": term or (None if terms is None else parsers.parse_term_count(terms)),
        "taps": taps,
        "criterion": criterion,
    }


def _collect_estimator_settings(
    estimator: Annotated[
        str | None,
        ESTIMATION.declare_choice(
            "NAME",
            "Estimates the coefficients: ls, free-run, ridge, tls, els, wiener, steepest, "
            "line-search, newton, batch, mini-batch, stochastic, or any rule of --adapt.",
        ),
    ] = None,
    iterations: Annotated[
        int | None, ESTIMATION.declare_option("N", "The iterations of els or a descent.")
    ] = None,
    batch_size: Annotated[
        int | None, ESTIMATION.declare_option("N", "The rows in a mini-batch.")
    ] = None,
    alpha: Annotated[float | None, ESTIMATION.declare_option("X", "The ridge penalty.")] = None,
    noise: Annotated[
        list[str] | None,
        ESTIMATION.declare_option("COL=X", "A column's noise level, for tls; repeatable."),
    ] = None,
    adapt: Annotated[
        str | None,
        ADAPTATION.declare_choice(
            "NAME",
            "The recursive estimator on the device: rls, rels, lms, nlms, sign-error, "
            "sign-regressor, sign-sign, leaky, those four with the prefix normalized-, fourth, "
            "mixed-norm, affine or none. Default: a form of rls; in fixed point, nlms.",
        ),
    ] = None,
    adapt_only: Annotated[
        list[str] | None,
        ADAPTATION.declare_option(
            "TERM",
            "Adapt only this term, or gain, or offset; repeatable. With several outputs, write "
            "OUTPUT=TERM.",
        ),
    ] = None,
    output_error: Annotated[
        bool, ADAPTATION.declare_flag("--output-error", "Adapt on the simulation error.")
    ] = False,
    forgetting: Annotated[
        float | None, ADAPTATION.declare_option("X", "The forgetting factor of RLS or PCR.")
    ] = None,
    delta: Annotated[
        float | None, ADAPTATION.declare_option("X", "Start RLS from the covariance I / X.")
    ] = None,
    step: Annotated[
        float | None,
        ADAPTATION.declare_option("X", "The step size of an LMS rule, affine or a descent."),
    ] = None,
    epsilon: Annotated[
        float | None, ADAPTATION.declare_option("X", "The regularization of NLMS or affine.")
    ] = None,
    leak: Annotated[
        float | None, ADAPTATION.declare_option("X", "The leakage of a leaky rule.")
    ] = None,
    weight: Annotated[
        float | None, ADAPTATION.declare_option("X", "The weight of plain LMS in mixed-norm.")
    ] = None,
    order: Annotated[
        int | None, ADAPTATION.declare_option("N", "The projection order of affine.")
    ] = None,
    start: Annotated[
        str | None, ADAPTATION.declare_choice("fit|zero", "The initial coefficients. Default: fit.")
    ] = None,
    no_guards: Annotated[
        bool, ADAPTATION.declare_flag("--no-guards", "Run the textbook estimator, with no guards.")
    ] = False,
    label_forgetting: Annotated[
        float | None,
        COMPONENTS.declare_option("X", "The forgetting factor per label, if labels are sparse."),
    ] = None,
    patience: Annotated[
        int | None,
        COMPONENTS.declare_option("N", "Samples after which PCR adapts to an apparent fault."),
    ] = None,
) -> dict[str, Any]:
    """Return the arguments of `estimators_named`. A setting that was not given is None."""
    return {
        "estimator": estimator,
        "iterations": iterations,
        "batch_size": batch_size,
        "alpha": alpha,
        "noise": parsers.collect_unique(map(parsers.parse_noise_level, noise or ()), "--noise"),
        "adapt": adapt,
        "only": adapt_only or None,
        "output_error": output_error or None,
        "forgetting": forgetting,
        "delta": delta,
        "step": step,
        "epsilon": epsilon,
        "leak": leak,
        "weight": weight,
        "order": order,
        "start": start,
        "guards": False if no_guards else None,
        "label_forgetting": label_forgetting,
        "patience": patience,
    }


@add_log_options
@add_option_group("structure", _collect_structure_keywords)
@add_option_group("estimator_settings", _collect_estimator_settings)
def _build_fit_arguments(
    *,
    logs: Annotated[
        list[Path],
        typer.Argument(metavar="LOG", help="One log per experiment; - is standard input."),
    ],
    output: Annotated[
        list[str] | None,
        SIGNALS.declare_option("COL", "A column to model; repeatable. PCA needs none."),
    ] = None,
    inputs: Annotated[
        list[str] | None,
        SIGNALS.declare_option(
            "COL", "An input column; repeatable. Default: selected from the data.", "--input"
        ),
    ] = None,
    no_input: Annotated[
        bool, SIGNALS.declare_flag("--no-input", "Use only past outputs (an AR model).")
    ] = False,
    validate: Annotated[
        list[Path] | None,
        SIGNALS.declare_option("LOG", "Report the error on this log, not on the last rows."),
    ] = None,
    decimate: Annotated[
        int | None,
        SIGNALS.declare_option("N", "Low-pass filter and keep every Nth sample, in the C too."),
    ] = None,
    no_scaling: Annotated[
        bool, SIGNALS.declare_flag("--no-scaling", "Do not offset or scale the signals.")
    ] = False,
    structure: dict[str, Any],
    estimator_settings: dict[str, Any],
    bound: Annotated[
        list[str] | None,
        ESTIMATION.declare_option(
            "TERM=LOW:HIGH",
            "Bounds on a coefficient, also during adaptation; repeatable. LOW or HIGH may be "
            "empty. With several outputs, write OUTPUT=TERM=LOW:HIGH.",
        ),
    ] = None,
    components: Annotated[
        int | None, COMPONENTS.declare_option("N", "The number of principal components.")
    ] = None,
    method: Annotated[
        str | None,
        COMPONENTS.declare_choice(
            "NAME", "Tracks the components: subspace (default), or rank-one for all eigenvalues."
        ),
    ] = None,
    label_delay: Annotated[
        int | None, COMPONENTS.declare_option("N", "Rows until a lab value is available.")
    ] = None,
    confidence: Annotated[
        float | None,
        COMPONENTS.declare_option("X", "The confidence of the T^2 and Q limits. Default: 0.99."),
    ] = None,
    limits_from: Annotated[
        Path | None,
        COMPONENTS.declare_option("LOG", "Set those limits from this log of normal operation."),
    ] = None,
    beam: Annotated[
        int | None, NETWORK.declare_option("N", "The nodes to keep in each layer.")
    ] = None,
    layers: Annotated[
        int | None, NETWORK.declare_option("N", "The maximum number of layers.")
    ] = None,
    precision: Annotated[
        str, BUDGET.declare_choice("NAME", "float32 (default), float64, q15 or q31.")
    ] = "float32",
    max_terms: Annotated[
        int | None, BUDGET.declare_option("N", "The maximum number of terms.")
    ] = None,
    max_ram: Annotated[
        int | None, BUDGET.declare_option("BYTES", "The maximum size of the model's struct.")
    ] = None,
    max_flash: Annotated[
        int | None, BUDGET.declare_option("BYTES", "The maximum code size on the --target.")
    ] = None,
    max_cycles: Annotated[
        int | None, BUDGET.declare_option("N", "The maximum cycles per update on the --target.")
    ] = None,
    time_budget: Annotated[
        float | None, SEARCH.declare_option("SECONDS", "The time limit of the search.")
    ] = None,
    jobs: Annotated[
        int | None,
        SEARCH.declare_option(
            "N", "The maximum threads. Default: every core; for a search, from 2,000 rows up."
        ),
    ] = None,
    scheduler: Annotated[
        str | None, SEARCH.declare_option("ADDRESS", "Run the search on this Dask cluster.")
    ] = None,
    reader: LogReader,
) -> FitArguments:
    """Check how the options combine, and convert them to the arguments of `fit`."""
    if inputs and no_input:
        raise typer.BadParameter("give --input or --no-input, not both.")
    has_components = structure["model"] in ("pcr", "pca")
    if not (output or has_components):
        raise typer.BadParameter("name the column to model with --output.")
    # The implied estimators are named here so that settings such as --iterations reach them.
    estimator, adapt = estimator_settings.pop("estimator"), estimator_settings.pop("adapt")
    estimators = sysid2c.estimators_named(
        estimator or ("els" if structure["noise_lags"] or adapt == "rels" else None),
        adapt or ("pcr" if has_components else None),
        in_fixed_point=precision.startswith("q"),
        **estimator_settings,
    )
    keywords = {
        **structure,
        **estimators,
        "validate": [reader.read(path) for path in validate] if validate else True,
        "decimate": decimate,
        "scaling": not no_scaling,
        "bounds": parsers.collect_unique(map(parsers.parse_bound, bound or ()), "--bound"),
        "components": components,
        "method": method,
        "label_delay": label_delay,
        "confidence": confidence,
        "limits_from": limits_from and reader.read(limits_from),
        "beam": beam,
        "layers": layers,
        "precision": precision,
        "max_terms": max_terms,
        "max_ram": max_ram,
        "max_flash": max_flash,
        "max_cycles": max_cycles,
        "time_budget": time_budget,
        "jobs": jobs,
        "scheduler": scheduler,
        "progress": record_search_progress,
    }
    input_paths = [*logs, *(validate or ()), *filter(None, [limits_from])]
    inputs = [] if no_input else inputs or None
    return FitArguments(logs, reader, output, inputs, keywords, input_paths)


# Decorates a command that has the parameter `arguments: FitArguments`.
add_fit_options = add_option_group("arguments", _build_fit_arguments)
