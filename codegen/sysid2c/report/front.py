"""The Pareto front of error against cost, as text and as plain data for JSON."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sysid2c.model.spec import ModelSpec
from sysid2c.report.text import format_table, replace_unprintable


class ResourceCost(NamedTuple):
    """The resources that a model's C needs. With several chips, each is the largest over them.

    Attributes
    ----------
    ram : int
        The size of the model's struct, in bytes.
    flash : int or None
        The size of the code and constants, in bytes. None if no chip was given.
    cycles : int or None
        The estimated cycles of one update. None if no chip was given.
    """

    ram: int
    flash: int | None = None
    cycles: int | None = None


@dataclass(frozen=True)
class FrontPoint[M]:
    """The best model of one size.

    Attributes
    ----------
    model : Model
        The fitted model.
    spec : ModelSpec
        The content of its model file.
    terms : int
        The value of `max_terms` with which `fit` returns this model.
    cost : ResourceCost
        Its RAM, flash and cycles.
    """

    model: M
    spec: ModelSpec
    terms: int
    cost: ResourceCost

    def get_errors(self, rows: Literal["held_out", "fitted"]) -> list[float | None]:
        """Return the free-run RMSE of each output.

        Parameters
        ----------
        rows : {"held_out", "fitted"}
            The rows on which the error was measured.

        Returns
        -------
        list of float or None
            One value for each output; None if there are no such rows.
        """
        scores = (getattr(output, rows) for output in self.spec.outputs)
        return [score and score.free_run_rmse for score in scores]


@dataclass(frozen=True)
class Front[M]:
    """The result of `front`: the best model of each size. Print it to see a table.

    Attributes
    ----------
    points : tuple of FrontPoint
        In order of increasing size. The last is the model that `fit` returns.
    targets : tuple of str
        The chips on which flash and cycles were measured.
    """

    points: tuple[FrontPoint[M], ...]
    targets: tuple[str, ...]

    def summary(self) -> dict[str, Any]:
        """Return the front as plain data for JSON, under the keys `targets` and `front`."""
        return {"targets": list(self.targets), "front": list(map(_summarize_point, self.points))}

    def __str__(self) -> str:
        header = ["--max-terms", "unseen", "fitted", "history", "RAM", "flash", "cycles"]
        rows = [header] + [
            [
                str(point.terms),
                _format_errors(point.get_errors("held_out")),
                _format_errors(point.get_errors("fitted")),
                *(f"{number or 0:,}" for number in (point.spec.history, *point.cost)),
            ]
            for point in self.points
        ]
        outputs = ", ".join(output.signal.name for output in self.points[0].spec.outputs)
        lines = [
            *format_table([row if self.targets else row[:-2] for row in rows], text_columns=0),
            "",
            f"unseen  the free-run RMSE of {outputs}, on rows that chose and fitted nothing",
            "fitted  the same, on the rows that were fitted",
            "RAM     bytes of the C struct",
        ]
        if self.targets:
            lines.append(f"flash and the cycles of one update are for {', '.join(self.targets)}")
        lines.append("To pick one, give its --max-terms to fit or build. The last is the default.")
        return replace_unprintable("\n".join(lines))


def _format_errors(errors: list[float | None]) -> str:
    """Join the `errors` of the outputs with commas, with a dash for each missing one."""
    return ", ".join("-" if error is None else f"{error:.4g}" for error in errors)


def _summarize_point(point: FrontPoint[Any]) -> dict[str, Any]:
    """Return `point` as plain data. An error is a number for one output, and a list for several."""
    held_out, fitted = point.get_errors("held_out"), point.get_errors("fitted")
    return {
        "terms": point.terms,
        "held_out_rmse": held_out if len(held_out) > 1 else held_out[0],
        "fitted_rmse": fitted if len(fitted) > 1 else fitted[0],
        "history": point.spec.history,
        "ram_bytes": point.cost.ram,
        "flash_bytes": point.cost.flash,
        "cycles": point.cost.cycles,
    }
