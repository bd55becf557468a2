"""Designing the excitation signal of an experiment, and saving it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sysid2c.api.csv_files import write_csv
from sysid2c.api.types import ColumnNames, FilePath
from sysid2c.common.arrays import FloatArray
from sysid2c.common.atomic_write import write_files
from sysid2c.common.checks import check_count
from sysid2c.common.errors import ModelError, check_choice
from sysid2c.identify.arguments import Range, parse_range, parse_sample_time, parse_signal_names
from sysid2c.identify.excitation import generate_multisine, generate_prbs, generate_staircase
from sysid2c.report.text import replace_unprintable
lazy from sysid2c.emit.excitation import render_excitation_header

MAX_LENGTH = 1_000_000  # samples
MAX_INPUTS = 16
MAX_VALUES = 4_000_000  # samples times inputs
_MAX_MAGNITUDE = 1e30  # of a level or a sample time; well within float32
_MIN_VALUES_PER_INPUT = 3  # in one period
_DEFAULT_BANDWIDTH = 0.4  # of a multisine, as a fraction of the rate at which its value changes


class _Defaults(NamedTuple):
    value_count: int  # in one period
    hold: int


_DEFAULTS_BY_KIND = {
    "prbs": _Defaults(1023, 1),
    "multisine": _Defaults(1024, 1),
    "steps": _Defaults(20, 50),
}


class Excitation(Mapping[str, FloatArray]):
    """An excitation signal, as `excite` returns it.

    It maps column names to arrays, so it is accepted wherever a log is. The first column is the
    time or the sample index, and the inputs follow. Printing it gives each input's range and crest
    factor.

    Attributes
    ----------
    inputs : list of str
        The names of the inputs.
    length : int
        The number of samples.
    period : int
        The number of samples after which the signal repeats.
    hold : int
        The number of samples for which each value is held.
    sample_time : float or None
        The sample time in seconds, if one was given.
    """

    def __init__(
        self,
        title: str,
        inputs: Sequence[str],
        period_values: FloatArray,
        hold: int,
        length: int,
        sample_time: float | None,
    ) -> None:
        """`period_values` has one row per held value of a period, and one column per input."""
        self.inputs = list(inputs)
        self.hold, self.length, self.period = hold, length, len(period_values) * hold
        self.sample_time = sample_time
        self._title, self._period_values = title, period_values
        time_name = "time (s)" if sample_time else "sample"
        if time_name in inputs:
            raise ModelError(f"The first column is {time_name!r}, so no input can have that name.")
        indices = np.arange(length)
        self._columns: dict[str, Any] = {time_name: indices}
        if sample_time:  # rounded, so that the file shows 0.3 and not 0.30000000000000004
            decimals = 8 - math.floor(math.log10(sample_time))
            self._columns[time_name] = np.round(indices * sample_time, decimals)
        self._columns |= zip(inputs, period_values[indices % self.period // hold].T, strict=True)

    def __getitem__(self, name: str) -> FloatArray:
        return np.asarray(self._columns[name])

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)

    def __eq__(self, other: object) -> bool:
        if not (isinstance(other, Mapping) and list(self) == list(other)):
            return False
        return all(np.array_equal(self[name], other[name]) for name in self)

    def __repr__(self) -> str:
        return f"<Excitation of {self.inputs}, {self.length} samples>"

    def __str__(self) -> str:
        lines = [
            self._title,
            f"Samples: {self.length}, with a period of {self.period} and a hold of {self.hold}",
        ]
        if self.sample_time:
            duration = self.sample_time * self.length
            lines.append(f"Sample time: {self.sample_time:g} s, so it takes {duration:g} s")
        for name, values in zip(self.inputs, self._period_values.T, strict=True):
            crest_factor = np.abs(values - values.mean()).max() / values.std()
            lines.append(
                f"{name}: {values.min():g} to {values.max():g}, crest factor {crest_factor:.2f}"
            )
        if len(self.inputs) > 1:
            correlation = np.abs(np.triu(np.corrcoef(self._period_values.T), 1)).max()
            lines.append(f"Largest correlation of two inputs over a period: {correlation:.3f}")
        if self.length % self.period:
            lines.append("Note: the last period is incomplete.")
        return replace_unprintable("\n".join(lines))

    def save(self, to: FilePath, name: str | None = None, *, force: bool = False) -> None:
        """Write the signal as a CSV file or as a C table.

        Parameters
        ----------
        to : str or path-like
            The file to write. Its suffix, `.csv` or `.h`, selects the format.
        name : str, optional
            The prefix of the C names. The default is the file's stem.
        force : bool, default False
            Whether to overwrite an existing file.

        Raises
        ------
        ModelError
            If the file exists, or the format cannot hold the signal or its names.
        """
        path = Path(to)
        if (suffix := path.suffix.lower()) not in (".csv", ".h"):
            raise ModelError(f"The file name must end with .csv or .h; got {path}.")
        if not force and path.is_file() and path.stat().st_size:
            raise ModelError(f"{path} exists, and may be a log. Use --force to overwrite it.")
        if suffix == ".h":
            signal = (self.inputs, self._period_values, self.hold, self.length, str(self))
            write_files({path: render_excitation_header(name or path.stem, *signal)})
            return
        if name is not None:
            raise ModelError(f"name {name!r} is the prefix of a C table, and a CSV file has none.")
        # The header must read back unchanged, so no prefix can guard against formula injection.
        for label in self.inputs:
            if not (label[0].isalpha() and label.isprintable() and label == label.strip()):
                raise ModelError(
                    f"In a CSV file, {label!r} might not stay text. Start it with a letter, and "
                    "leave out control characters and trailing spaces."
                )
        write_csv(path, self._columns)


def excite(
    kind: str = "prbs",
    *,
    inputs: ColumnNames = "u",
    levels: Range | Sequence[Range] = (-1.0, 1.0),
    length: int | None = None,
    period: int | None = None,
    hold: int | None = None,
    sample_time: float | str | None = None,
    band: Range | None = None,
    seed: int = 0,
) -> Excitation:
    """Design a periodic excitation signal for an identification experiment.

    Parameters
    ----------
    kind : {"prbs", "multisine", "steps"}, default "prbs"
        A maximal-length pseudorandom binary sequence, a multisine with a low crest factor, or
        steps to evenly spaced levels in a shuffled order.
    inputs : str or sequence of str, default "u"
        The names of the inputs. The signals of several inputs are uncorrelated.
    levels : (float, float) or a sequence of them, default (-1.0, 1.0)
        The lowest and highest value, for all inputs or for each.
    length : int, optional
        The number of samples. The default is one period.
    period : int, optional
        The number of samples in a period. The default is the longest that fits in `length`.
    hold : int, optional
        The number of samples for which each value is held. The default is 1, or 50 for steps.
    sample_time : float or str, optional
        In seconds, or as text such as "10 ms" or "100 Hz".
    band : (float, float), optional
        The frequency band of a multisine: in Hz, or without `sample_time` in cycles per sample.
    seed : int, default 0
        Selects one of the signals that have these properties.

    Returns
    -------
    Excitation
        The signal, as columns by name.

    Raises
    ------
    ModelError
        If an argument is out of range, or the arguments contradict each other.

    Examples
    --------
    >>> signal = sysid2c.excite("prbs", inputs="pwm", levels=(0.2, 0.8), hold=5)
    >>> signal.period
    5115
    """
    check_choice("The kind", kind, tuple(_DEFAULTS_BY_KIND))
    names = parse_signal_names(inputs)
    check_count("The number of inputs", len(names), 1, MAX_INPUTS)
    for label, value in (("The length", length), ("The period", period), ("The hold", hold)):
        check_count(label, value, 1, MAX_LENGTH)
    check_count("The seed", -1 if seed is None else seed, 0, 2**32 - 1)
    if band is not None and kind != "multisine":
        raise ModelError(f"Only a multisine has a band. The hold sets the bandwidth of {kind}.")
    ranges, sample_period = _parse_levels(levels, names), parse_sample_time(sample_time)
    seconds = sample_period.seconds if sample_period else None
    if seconds and not 1 / _MAX_MAGNITUDE <= seconds <= _MAX_MAGNITUDE:
        raise ModelError(
            f"The sample time must be from {1 / _MAX_MAGNITUDE:g} to {_MAX_MAGNITUDE:g} s; "
            f"got {seconds:g} s."
        )

    defaults = _DEFAULTS_BY_KIND[kind]
    hold = int(hold or defaults.hold)
    length = int(length or period or max(defaults.value_count, 4 * len(names)) * hold)
    if length > (max_length := min(MAX_LENGTH, MAX_VALUES // len(names))):
        raise ModelError(f"The length is {length:,} samples, and the limit is {max_length:,}.")
    value_count = _count_period_values(kind, length, period, hold, len(names))
    if kind == "prbs":
        title = f"PRBS of {value_count.bit_length()} bits"
        normalized = generate_prbs(value_count.bit_length(), len(names), seed)
    elif kind == "steps":
        title = f"Steps to {value_count} levels"
        normalized = generate_staircase(value_count, len(names), seed)
    else:
        duration = value_count * hold * (seconds or 1)
        unit = "Hz" if seconds else "cycles per sample"
        harmonics = _select_harmonics(band, value_count, duration, len(names), unit)
        first, last = harmonics[0] / duration, harmonics[-1] / duration
        title = f"Multisine of {len(harmonics)} lines, from {first:.4g} to {last:.4g} {unit}"
        normalized = generate_multisine(value_count, harmonics, len(names), seed)
    columns = [
        _scale_to_range(column, low, high)
        for column, (low, high) in zip(normalized.T, ranges, strict=True)
    ]
    return Excitation(title, names, np.column_stack(columns), hold, length, seconds)


def _parse_levels(levels: Any, input_names: list[str]) -> list[Range]:
    """Return one range per input, from `levels`: a single (low, high) pair or a list of them."""
    is_nested = np.iterable(levels) and all(hasattr(item, "__len__") for item in levels)
    pairs = list(levels) if is_nested and not isinstance(levels, str) else [levels]
    if len(pairs) not in (1, len(input_names)):
        raise ModelError(
            f"Give the levels once, or once for each of {input_names}; got {len(pairs)}."
        )
    ranges = [parse_range("The levels", pair, _MAX_MAGNITUDE) for pair in pairs]
    return ranges * (len(input_names) // len(ranges))


def _count_period_values(
    kind: str, length: int, period: int | None, hold: int, input_count: int
) -> int:
    """Return how many held values make up `period`, or if that is None, fit in `length`."""
    if period and period > length:
        raise ModelError(f"The period, {period}, is longer than the length, {length}.")
    count, min_count = int(period or length) // hold, _MIN_VALUES_PER_INPUT * input_count
    if kind == "prbs":  # a maximal-length sequence has 2^n - 1 values
        count, min_count = 2 ** ((count + 1).bit_length() - 1) - 1, 2 ** min_count.bit_length() - 1
    if count < min_count:
        raise ModelError(
            f"With these inputs and a hold of {hold}, a period of {kind} needs at least "
            f"{min_count * hold} samples; got {period or length}."
        )
    if period and period != count * hold:
        multiple = "2^n - 1" if kind == "prbs" else "a whole number"
        next_count = 2 * count + 1 if kind == "prbs" else count + 1
        raise ModelError(
            f"The period must be {multiple} times the hold, such as {count * hold} or "
            f"{next_count * hold}; got {period}."
        )
    return count


def _select_harmonics(
    band: Range | None, value_count: int, duration: float, input_count: int, unit: str
) -> range:
    """Return the harmonics of a period of `duration` that lie in `band`, which is in `unit`.

    The Nyquist frequency is excluded, because a sinusoid there has no free phase.
    """
    nyquist = value_count / 2 / duration
    default_band = (0, 2 * _DEFAULT_BANDWIDTH * nyquist)
    low, high = default_band if band is None else parse_range("The band", band)
    if low < 0 or high > nyquist * (1 + 1e-9):
        raise ModelError(
            f"The band must be within 0 to {nyquist:g} {unit}, half the rate at which the signal "
            f"changes; got {low:g} to {high:g}."
        )
    last = min(math.floor(high * duration + 1e-6), (value_count - 1) // 2)
    harmonics = range(max(math.ceil(low * duration - 1e-6), 1), last + 1)
    if len(harmonics) < input_count:
        raise ModelError(
            f"Each input needs a spectral line of its own, and the band holds {len(harmonics)}: "
            f"they are {1 / duration:g} {unit} apart. Widen it, or use a longer period."
        )
    return harmonics


def _scale_to_range(normalized: FloatArray, low: float, high: float) -> FloatArray:
    """Map `normalized` from [-1, 1] to [low, high].

    Values are rounded to a millionth of the span to keep files short; `low` and `high` stay exact.
    """
    decimals = 6 - math.floor(math.log10(high - low))
    values = np.clip(np.round(low + (normalized + 1) / 2 * (high - low), decimals), low, high)
    # Adding 0.0 turns -0.0 into 0.0.
    return np.asarray(np.select([normalized <= -1, normalized >= 1], [low, high], values) + 0.0)
