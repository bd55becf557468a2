"""The calls of a running model, and the status bits that they set in Python and in C alike."""

from enum import IntEnum, IntFlag


class Call(IntEnum):
    """A function of the generated C. Those up to UPDATE take one sample."""

    PREDICT = 0
    SIMULATE = 1
    OBSERVE = 2
    UPDATE = 3
    INIT = 4
    CLEAR_HISTORY = 5
    RESTORE_COEFFICIENTS = 6
    SET_COEFFICIENTS = 7
    GET_COEFFICIENTS = 8
    MONITOR = 9
    UPDATE_INPUTS = 10
    LEARN_LATE = 11
    DECIMATE = 12


class Status(IntFlag):
    """Flags that describe how a running model handled its last sample.

    They have the values of the C status bits, such as `NAME_LEARNT`.
    """

    LEARNT = 1
    AT_REST = 2
    REJECTED = 4
    CLAMPED = 8
    OUTSIDE = 16
    FAR_OUTSIDE = 32
    WAITING = 64
    RESTARTED = 128
    T2_ALARM = 256
    Q_ALARM = 512


STATUS_DESCRIPTIONS = {
    Status.LEARNT: "the estimator was updated from this sample",
    Status.AT_REST: "the plant is not excited: at most the constant term adapted",
    Status.REJECTED: "a value was not finite, or would overflow, and was replaced",
    Status.CLAMPED: "the prediction was clamped to a bound",
    Status.OUTSIDE: "a value was outside the fitted range",
    Status.FAR_OUTSIDE: "an outlier: used for prediction, but not for adaptation",
    Status.WAITING: "adaptation waits until the history holds only valid measurements",
    Status.RESTARTED: "the estimator overflowed and was reset to its initial state",
    Status.T2_ALARM: "T^2 exceeds its limit: an unusual operating point",
    Status.Q_ALARM: "Q exceeds its limit: the sensors break their usual correlations",
}
ALARM_FLAGS = Status.T2_ALARM | Status.Q_ALARM  # set only by a model that has Call.MONITOR
