"""The C that scales, validates and stores the samples of one signal."""

from sysid2c.c_code.symbols import Macro
from sysid2c.c_code.writer import SubmodelWriter
from sysid2c.model.channels import Channel
from sysid2c.model.spec import Signal


class ChannelCode:
    """The named constants of `channel`, and the expressions that use them.

    `index` is the C index of an input in u.
    """

    def __init__(
        self, c: SubmodelWriter, channel: Channel, signal: Signal, index: object = None
    ) -> None:
        self._c, self._channel, self._signal = c, channel, signal
        self._macro = c.signal_macros.get(signal.name, "INTERNAL")
        self.index, self.label = index, signal.name
        self.history_index, self.buffer_length = channel.history_index, channel.buffer_length
        self.max_lag = channel.max_lag
        self.is_scaled = not c.format.is_fixed and bool(channel.offset or channel.gain != 1)

        label = signal.name
        self.offset = self._define("offset", channel.offset, f"the offset of {label}, in its units")
        self.gain = self._define("gain", channel.gain, f"scaled units per unit of {label}")
        self.unit = self._define("scale", channel.scale, f"units of {label} per scaled unit")
        self.fitted_min = self.define_level("fitted_min", channel.low, f"the lowest fitted {label}")
        self.fitted_max = self.define_level(
            "fitted_max", channel.high, f"the highest fitted {label}"
        )
        self.learning_limit = self.define_distance(
            "learning_limit", channel.learning_limit, f"a larger |{label}| is not learned from"
        )
        self.valid_limit = self.define_distance(
            "valid_limit", channel.limit, f"the largest valid |{label}|"
        )

    def define_level(self, name: str, value: float, description: str) -> Macro:
        """Return a macro for the scaled sample `value`, with its value in the user's units."""
        level = value * self._channel.scale + self._channel.offset
        return self._define(name, value, self._describe(description, level))

    def define_distance(self, name: str, value: float, description: str) -> Macro:
        """Return a macro for the scaled difference `value`, with its value in the user's units."""
        distance = value * self._channel.scale
        return self._define(name, value, self._describe(description, distance))

    def _define(self, name: str, value: float, description: str) -> Macro:
        return self._c.define_macro(f"{name}_{self._macro}", value, description)

    def _describe(self, description: str, value: float) -> str:
        """Return `description` with the unit, and with `value` if scaling has changed it."""
        unit = self._signal.unit
        if self.is_scaled or self._c.format.is_fixed:
            return f"{description}: {value:.6g} {unit or 'before scaling'}"
        return f"{description}, in {unit or 'its own units'}"

    def scale(self, value: str) -> str:
        """Return `value` converted from the user's units to scaled units."""
        if not self.is_scaled:
            return value
        centered = f"{value} - {self.offset}" if self._channel.offset else value
        return centered if self._channel.gain == 1 else f"SYSID2C_MUL({centered}, {self.gain})"

    def unscale(self, value: str) -> str:
        """Return `value` converted from scaled units to the user's units."""
        if not self.is_scaled:
            return value
        product = value if self._channel.scale == 1 else f"SYSID2C_MUL({value}, {self.unit})"
        return f"{product} + {self.offset}" if self._channel.offset else product

    def validate(self, variable: str, fallback: str = "") -> str:
        """Return a call that gives the status bits of the sample in `variable`.

        In floating point, it replaces an invalid sample with `fallback`.
        """
        c, adaptation = self._c, self._c.submodel.spec.output.adaptation
        has_learning_limit = bool(adaptation and adaptation.skip_far_samples)
        limits = [self.fitted_min, self.fitted_max, *[self.learning_limit] * has_learning_limit]
        function = "validate_learning_sample" if has_learning_limit else "validate_sample"
        if c.format.is_fixed:
            return c.call(function, variable, constants=limits)
        pointer = variable[1:] if variable.startswith("*") else f"&{variable}"
        return c.call(function, pointer, fallback, constants=[*limits, self.valid_limit])

    def is_outside(self, value: str) -> str:
        """Return the condition that `value` is outside the fitted range, or NaN."""
        return f"{self._c.call('is_outside', value, self.fitted_min, self.fitted_max)} != 0"

    def has_outside_sample(self, history: str) -> str:
        """Return a call that gives 1 if a sample in `history` is outside the fitted range."""
        samples, count = f"&{history}[{self.history_index}]", f"{self.buffer_length}u"
        limits = self.fitted_min, self.fitted_max
        return self._c.call("has_outside_sample", samples, count, constants=limits)

    def push(self, history: str, value: str, started: str) -> str:
        """Return a statement that makes `value` the signal's newest sample in `history`."""
        return self._c.push(history, self.history_index, self.buffer_length, value, started)
