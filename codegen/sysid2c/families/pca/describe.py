"""Describe a soft sensor (PCR) or a process monitor (PCA) for its summary and its report."""

from dataclasses import replace

import numpy as np

from sysid2c.families.narx.describe import build_summary_fields, compute_weights_if_linear
from sysid2c.families.pca.spec import ComponentSpec, Pca
from sysid2c.model.description import (
    Description,
    MonitoringStatistic,
    PlotData,
    Section,
    Series,
    Table,
    build_output_description,
)

_SUMMARY_FIELDS = ("method", "components", "eigenvalues", "t2_limit", "q_limit", "label_delay")


def describe_model(spec: ComponentSpec) -> Description:
    """Return the principal components and the limits of the T^2 and Q statistics."""
    output, pca = spec.output, spec.output.pca
    last_label = f"last label, {pca.label_delay} late" if pca.label_delay else "last label"
    score_columns = {"tracking_rmse": "learning"} if output.adaptation else {}
    description = replace(
        build_output_description(spec, 0),
        parameter_table=Table(),
        parameter_section=_build_component_section(pca),
        score_columns=score_columns | {"one_step_rmse": "frozen", "last_label_rmse": last_label},
        facts=_list_facts(spec),
        is_soft_sensor=True,
    )
    return Description(
        [description],
        build_summary_fields(pca={name: getattr(pca, name) for name in _SUMMARY_FIELDS}),
        statistics=(
            MonitoringStatistic("t2", "T²", "an unusual operating point", pca.t2_limit),
            MonitoringStatistic("q", "Q", "sensors that disagree", pca.q_limit),
        ),
        linear_weights=compute_weights_if_linear(spec) if spec.has_output else None,
    )


def _list_facts(spec: ComponentSpec) -> list[str]:
    """Return lines on the sensors of a monitor, the explained variance and the limits."""
    pca, sensors = spec.output.pca, ", ".join(signal.name for signal in spec.inputs)
    explained_fraction = sum(pca.eigenvalues[: pca.components]) / (sum(pca.eigenvalues) or 1)
    return [
        *([] if spec.has_output else [f"Sensors: {sensors}"]),
        f"The components hold {explained_fraction:.1%} of the standardised variance",
        f"Limits: T^2 {pca.t2_limit:.4g}, Q {pca.q_limit:.4g}",
    ]


def _build_component_section(pca: Pca) -> Section:
    """Return the section with the scree plot, which marks the retained components."""
    eigenvalues, retained_count = np.array(pca.eigenvalues), pca.components
    numbers = np.arange(1.0, len(eigenvalues) + 1)
    series = (
        Series("kept", numbers[:retained_count], eigenvalues[:retained_count], "bars"),
        Series("left out", numbers[retained_count:], eigenvalues[retained_count:], "bars", "gray"),
    )
    plot = PlotData("Variance of each component", "component", "", series)
    text = "The eigenvalues of the sensors' correlation matrix."
    return Section("Components", text, {"eigenvalues": plot})
