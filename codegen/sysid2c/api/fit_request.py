"""A request for a fit, whose data and keywords are read and checked once."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from os import process_cpu_count
from typing import Any

import msgspec
import numpy as np
from threadpoolctl import threadpool_limits

from sysid2c.api.decimation import decimate_log
from sysid2c.api.model import Model
from sysid2c.api.types import ColumnNames
from sysid2c.common.checks import check_count
from sysid2c.common.names import find_matching_names
from sysid2c.families.options import check_output_count, create_options, find_family
from sysid2c.identify.options import FitOptions
from sysid2c.identify.problem import DEFAULT_OUTPUT, FitData, build_single_output_problem
from sysid2c.logs.errors import LogError
from sysid2c.logs.log import Log
from sysid2c.logs.sources import LogData, to_logs
from sysid2c.logs.timing.resampling import resample_uniformly
from sysid2c.logs.timing.sample_time import get_sample_time
from sysid2c.logs.timing.time_column import is_time_or_counter
from sysid2c.logs.units import check_same_units
from sysid2c.model.decimation import Decimation, check_decimation_precision
from sysid2c.model.limits import MAX_DECIMATION

_DECIMATE = "decimate"  # the only keyword that is applied here, and not by a family


class FitRequest:
    """The problem that `sysid2c.fit` poses, which can be fitted again under other limits.

    Its fits share their structure searches. `keywords` are those of `fit` apart from the budget.

    Attributes
    ----------
    family
        The model family that `keywords["model"]` selects.
    logs
        The logs to fit, uniformly sampled at the model's rate.
    outputs
        The names of the outputs, as the user wrote them.
    problem
        What the family built from the logs.
    options
        The family's options.
    runs_search
        Whether a fit runs a structure search.
    """

    def __init__(
        self,
        data: LogData,
        output: ColumnNames | None,
        inputs: ColumnNames | None,
        keywords: Mapping[str, Any],
    ) -> None:
        keywords = dict(keywords)
        self._decimation = _parse_decimation(keywords.pop(_DECIMATE, None))
        has_validation_data = not isinstance(keywords.get("validate"), bool | int | None)
        validation_data = keywords.pop("validate") if has_validation_data else None
        options = create_options(keywords, other_keywords=(_DECIMATE,))
        self._precision = options.precision
        self._uniform_logs = _read_uniform_logs(data)

        named_outputs, named_inputs = _list_names(output) or [], _list_names(inputs)
        self.outputs = named_outputs or [DEFAULT_OUTPUT]
        check_output_count(options, len(self.outputs))
        required = [*self.outputs, *(named_inputs or ())]
        validation_logs = []
        if validation_data is not None:
            validation_logs = _read_uniform_logs(validation_data, references=self._uniform_logs)
            options = replace(options, validate=tuple(self._decimate_logs(validation_logs)))
        _check_units([*self._uniform_logs, *validation_logs], required, named_inputs is None)
        self.logs = self._decimate_logs(self._uniform_logs, required)

        fit_data = FitData(
            self.logs, named_outputs, named_inputs, _is_plain_array(data), self._read_further_logs
        )
        self.family = find_family(options.model)
        self.problem: Any
        if hasattr(self.family, "build_problem"):
            self.problem, options = self.family.build_problem(fit_data, options)
        else:
            self.problem = build_single_output_problem(fit_data, options)
        self.options: FitOptions = options
        options.check_effective(len(self.outputs), fit_data.has_inputs)
        self.runs_search = options.runs_search(len(self.outputs), fit_data.has_inputs)
        for log in options.validation_logs:  # the inputs that they need are known after the fit
            for name in self.outputs:
                if not name.isdecimal():  # a column number refers to the fitted log
                    log.get_column(name)

    def fit(self, **changes: Any) -> Model:
        """Fit the problem, with the options `changes` replaced."""
        options = replace(self.options, **changes) if changes else self.options
        spec, path = self.family.fit_model(self.problem, options)
        if self._decimation:
            spec = msgspec.structs.replace(spec, decimation=self._decimation)
        return Model(spec, path)

    @contextmanager
    def limit_library_threads(self) -> Iterator[None]:
        """Apply `jobs` to the threads of BLAS, unless a search runs.

        A search's result must not depend on `jobs`, and BLAS sums in another order on more threads.
        """
        jobs = self.options.jobs
        applies = jobs and not self.runs_search
        with threadpool_limits(count_threads(jobs)) if applies else nullcontext():
            yield

    def _read_further_logs(self, data: LogData, names: Sequence[str]) -> list[Log]:
        """Read `data` at the model's rate, and check the units of its columns `names`."""
        logs = _read_uniform_logs(data, names, references=self._uniform_logs)
        check_same_units([*self._uniform_logs, *logs], names)
        return self._decimate_logs(logs)

    def _decimate_logs(self, logs: list[Log], required: Sequence[str] = ()) -> list[Log]:
        """Return `logs` at the model's rate. Raise LogError if that empties a `required` column."""
        if not (decimation := self._decimation):
            return logs
        check_decimation_precision(self._precision)
        results = [decimate_log(log, decimation, self._precision, log.names) for log in logs]
        if max(map(len, results)) <= 1:  # the fit reports that the log is too short
            return results
        for name in required:
            if _has_samples(logs, name) and not _has_samples(results, name):
                raise LogError(
                    f"{name!r} is missing too often to decimate by {decimation.factor}: the filter "
                    f"needs {3 * decimation.factor - 2} samples in a row. Fit without decimate."
                )
        return results


def count_threads(jobs: int | None) -> int:
    """Return `jobs`, limited to the number of cores. None means all cores."""
    core_count = process_cpu_count() or 1
    return min(int(jobs or core_count), core_count)


def _list_names(names: ColumnNames | None) -> list[str] | None:
    return None if names is None else [names] if isinstance(names, str) else list(names)


def _parse_decimation(factor: Any) -> Decimation | None:
    check_count(_DECIMATE, factor, 1, MAX_DECIMATION)
    return None if factor is None or factor == 1 else Decimation(int(factor))


def _is_plain_array(data: Any) -> bool:
    """Return whether `data`, or its first log, is an array whose columns have no names."""
    first = data[0] if isinstance(data, list | tuple) else data
    return isinstance(first, list | tuple | np.ndarray) and not np.asarray(first).dtype.names


def _read_uniform_logs(
    data: LogData, names: Sequence[str] | None = None, references: Sequence[Log] = ()
) -> list[Log]:
    """Read `data`, and resample any nonuniform log.

    The sample time is that of the first log that has one, among `references` and then `data`.
    """
    logs = to_logs(data, names)
    period = next(filter(None, map(get_sample_time, [*references, *logs])), None)
    return [resample_uniformly(log, period) for log in logs]


def _check_units(logs: Sequence[Log], required: Sequence[str], selects_inputs: bool) -> None:
    """Raise LogError if `logs` disagree on the unit of a column that the model may read."""
    if len(logs) > 1:
        names = [match for name in required for match in find_matching_names(name, logs[0].names)]
        if selects_inputs:
            names += [c.name for c in logs[0].columns if c.is_numeric and not is_time_or_counter(c)]
        check_same_units(logs, names)


def _has_samples(logs: Sequence[Log], name: str) -> bool:
    """Return whether a log has two samples of `name`. The first always passes the filter."""
    return any(name in log and np.isfinite(log.get_column(name).values).sum() > 1 for log in logs)
