"""The sample time and gaps of a log, and the comparison of its sample time with a model's."""

from sysid2c.logs.errors import LogError
from sysid2c.logs.log import Log
from sysid2c.logs.timing.period import SECONDS_PER_UNIT, Period, parse_time_unit

_RATE_TOLERANCE = 0.05  # relative
_NONUNIFORM_RATE_TOLERANCE = 0.25  # relative to the mean step of a log that is resampled anyway


def get_sample_time(log: Log) -> Period | None:
    """Return the nominal step of the time column, or else the declared sample time, or None."""
    return log.timebase.period


def get_gap_rows(log: Log) -> list[int]:
    """Return the indices of the rows that follow a gap."""
    return list(log.timebase.gaps)


def check_sample_time(log: Log, value: float, unit: str | None, owner: str = "the model") -> None:
    """Raise LogError if the sample time of `log` is not `value`. A log with no time passes.

    `unit` is the unit of `value`, or None if it is unknown. `owner` names the origin of `value` in
    the message.
    """
    actual, expected = get_sample_time(log), Period(value, unit)
    if not actual or match_sample_time(log, expected) is not None:
        return
    timebase = log.timebase
    actual_text = (
        str(actual)
        if timebase.is_uniform
        else f"{Period(timebase.mean_step or 0, actual.unit)} on average"
    )
    if not actual.unit:
        remedy = "The log's time has no unit: --sample-time states its step with one, as in 10ms."
    elif not unit:
        remedy = f"The time of {owner} has no unit: fit with --sample-time to give it one."
    else:
        remedy = "If the log's time is wrong, give --sample-time."
    raise LogError(
        f"{log.source} has a sample every {actual_text}, and {owner} every {expected}. "
        f"One model needs one sample time. {remedy}"
    )


def match_sample_time(log: Log, expected: Period) -> float | None:
    """Return `expected` in the time unit of `log`, or None if the log has a different rate.

    A time with no unit may be in seconds, or in the unit of the other time.
    """
    timebase = log.timebase
    if (actual := timebase.period) is None:
        return None
    in_seconds = expected.seconds or expected.value
    candidate_steps = [in_seconds / SECONDS_PER_UNIT[parse_time_unit(actual.unit) or "s"]]
    if not (actual.seconds and expected.seconds):
        candidate_steps.append(expected.value)
    mean_step = None if timebase.is_uniform else timebase.mean_step
    for step in candidate_steps:
        is_same = abs(actual.value / step - 1) <= _RATE_TOLERANCE
        if is_same or (mean_step and abs(step / mean_step - 1) <= _NONUNIFORM_RATE_TOLERANCE):
            return float(f"{step:.12g}")  # without the conversion's rounding error
    return None


def describe_assumed_unit(log: Log, expected: Period) -> str | None:
    """Return a note if `log` matches `expected` only by assuming a unit other than seconds."""
    actual = get_sample_time(log)
    if not actual or bool(actual.seconds) == bool(expected.seconds):
        return None
    unit = parse_time_unit(actual.unit) or parse_time_unit(expected.unit)
    if unit == "s" or match_sample_time(log, expected) != float(f"{expected.value:.12g}"):
        return None
    return (
        f"The {'model' if actual.seconds else 'log'}'s time has no unit, and is taken to be in "
        f"{unit}. --sample-time states a sample time with its unit."
    )
