"""Calls and status bits as plain integers, since Numba compiles no arithmetic on enums."""

from sysid2c.model.calls import Call, Status

PREDICT = Call.PREDICT.value
SIMULATE = Call.SIMULATE.value
OBSERVE = Call.OBSERVE.value
UPDATE = Call.UPDATE.value

LEARNT = Status.LEARNT.value
AT_REST = Status.AT_REST.value
REJECTED = Status.REJECTED.value
CLAMPED = Status.CLAMPED.value
OUTSIDE = Status.OUTSIDE.value
FAR_OUTSIDE = Status.FAR_OUTSIDE.value
WAITING = Status.WAITING.value
RESTARTED = Status.RESTARTED.value
T2_ALARM = Status.T2_ALARM.value
Q_ALARM = Status.Q_ALARM.value
INVALID = REJECTED | FAR_OUTSIDE  # a sample that must not be used for adaptation
