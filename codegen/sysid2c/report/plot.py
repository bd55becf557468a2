"""The public class of a plot, and the time axis that plots share."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
lazy from matplotlib.axes import Axes

from sysid2c.common.arrays import FloatArray
from sysid2c.common.atomic_write import write_files
from sysid2c.common.errors import ModelError
from sysid2c.model.description import PlotData, append_unit
from sysid2c.model.spec import ModelSpec
lazy from sysid2c.report.drawing import create_axes, draw_labels, draw_lines
lazy from sysid2c.report.svg import render_document


@dataclass(frozen=True, eq=False, repr=False)
class Plot(PlotData):
    """One plot of the report, as returned by `Model.plots`. A notebook displays it as an image.

    Attributes
    ----------
    title, x_label, y_label : str
        The title and the axis labels.
    series : tuple of Series
        The curves. Each has a `label`, and every point in the NumPy arrays `x` and `y`. A NaN in
        `y` breaks a line.
    guides : tuple of Guide
        Reference lines, such as confidence bands and limits. Each has a `label`, an `axis`
        (``"x"`` or ``"y"``) and its `values` on that axis.
    log_x, log_y : bool
        Whether each axis is logarithmic.
    y_floor : float
        Lower values are drawn at this value, so that they do not flatten the rest of the curve.
    wide : bool
        Whether the plot takes the full width of the report.
    """

    def draw(self, ax: Axes | None = None) -> Axes:
        """Draw every point of the plot with Matplotlib, in the current Matplotlib style.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. By default, those of a new figure that pyplot does not manage.

        Returns
        -------
        matplotlib.axes.Axes
            The axes, with the plot's title, labels, scales and legend. To write any image
            format, call ``figure.savefig`` on them.
        """
        axes = create_axes(8 if self.wide else 6, 3.5) if ax is None else ax
        draw_labels(self, axes, draw_lines(self, axes))
        return axes

    def svg(self) -> str:
        """Render the plot as an SVG document.

        Returns
        -------
        str
            The document, which is the same for the same plot. A long series is reduced to its
            minimum and maximum in each pixel column.
        """
        return render_document(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the plot to an SVG file.

        Parameters
        ----------
        path : str or os.PathLike
            The file to write. Its name must end in ``.svg``.

        Raises
        ------
        ModelError
            If `path` has another suffix. For other formats, see `draw`.
        """
        if Path(path).suffix.lower() != ".svg":
            raise ModelError(
                f"A plot is saved as SVG, and the path {os.fspath(path)} does not end in .svg. "
                "For another format, use plot.draw().figure.savefig(path)."
            )
        write_files({Path(path): self.svg()})

    def _repr_svg_(self) -> str:
        return self.svg()

    def __repr__(self) -> str:
        return f"<Plot {self.title!r} of {[series.label for series in self.series]}>"


def compute_time_axis(spec: ModelSpec, sample_numbers: ArrayLike) -> tuple[FloatArray, str]:
    """Return the times of `sample_numbers` and the axis label; in samples with no sample time."""
    samples = np.asarray(sample_numbers, np.float64)
    if not spec.sample_time:
        return samples, "sample"
    return samples * spec.sample_time.value, append_unit("time", spec.sample_time.unit)
