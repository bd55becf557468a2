"""The values that `templates/common/guards.c.j2` prints for one submodel."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from sysid2c.c_code.channels import ChannelCode
from sysid2c.c_code.symbols import Macro
from sysid2c.c_code.writer import SubmodelWriter


class MonitoredChannel(NamedTuple):
    """A signal whose movement counts as excitation."""

    history_index: int
    jump_threshold: Macro
    drift_threshold: Macro


class BoundedCoefficient(NamedTuple):
    """The index of a coefficient, and its bounds in scaled units."""

    position: int
    low: Macro
    high: Macro


class GuardContext:
    """Which guards the submodel of `c` has, and their thresholds as named constants."""

    def __init__(
        self, c: SubmodelWriter, inputs: Sequence[ChannelCode], output: ChannelCode
    ) -> None:
        self._c, self._inputs, self._output = c, inputs, output
        self.has_holdoff = bool(self._c.read_field("has_holdoff"))
        self.input_holdoff = c.define_count(
            "input_holdoff",
            self._c.read_field("max_input_lag") + 1,
            "samples without adaptation, from an invalid input",
        )
        self.output_holdoff = c.define_count(
            "output_holdoff",
            output.max_lag + 1,
            "samples without adaptation, from an invalid output",
        )
        self.detects_spikes = bool(self._c.read_field("detects_spikes"))
        if self.detects_spikes:
            self.unusual_error = output.define_distance(
                "unusual_error",
                self._c.read_field("unusual_error"),
                f"a larger error of {output.label} is remembered",
            )
            self.spike_error = output.define_distance(
                "spike_error",
                self._c.read_field("spike_error"),
                f"a larger error of {output.label} can be a spike",
            )
        self.monitored_channels = self._define_monitored_channels()
        self.has_detectors = self.detects_spikes or bool(self.monitored_channels)
        self.adapts_offset = bool(self._c.read_field("adapts_offset"))

    def adapt_offset(self, error: str) -> str:
        """Return the statement that adapts only the constant term to `error`, at rest."""
        c = self._c
        offset, step = f"m->theta[{c.read_field('offset_index')}]", c.constants["offset_step"]
        if not c.format.is_fixed:
            return f"{offset} += SYSID2C_MUL({step}, {error});"
        adapted = c.call("adapt_offset", offset, error, step, c.constants["offset_shift"])
        return f"{offset} = ({c.real})SYSID2C_SATURATE_BITS({adapted}, {c.coefficient_bits});"

    @property
    def spike_inputs(self) -> Sequence[ChannelCode]:
        """The inputs to test after a spike: none, unless they stay longer than the output."""
        is_longer = self._c.read_field("input_spike_holdoff") > self._c.read_field("spike_holdoff")
        return self._inputs if is_longer else ()

    @cached_property
    def bounds(self) -> list[BoundedCoefficient]:
        """The coefficients that have bounds."""
        if not self._c.read_field("bounded_count"):
            return []
        c, fields = self._c, ("bounded_indices", "lower_bounds", "upper_bounds")
        bounds = []
        for index, low, high in zip(*map(self._c.read_field, fields), strict=True):
            subject = f"bound on the coefficient of {c.parameter_names[index]}, in scaled units"
            lower = c.define_macro(f"min_theta_{index}", low, f"the lower {subject}")
            upper = c.define_macro(f"max_theta_{index}", high, f"the upper {subject}")
            bounds.append(BoundedCoefficient(index, lower, upper))
        return bounds

    def _define_monitored_channels(self) -> list[MonitoredChannel]:
        if not self._c.read_field("monitored_count"):
            return []
        channels = {code.history_index: code for code in (*self._inputs, self._output)}
        fields = ("monitored_indices", "jump_thresholds", "drift_thresholds")
        monitored = []
        for index, jump, drift in zip(*map(self._c.read_field, fields), strict=True):
            code, meaning = channels[index], f"of {channels[index].label} is excitation"
            jump_macro = code.define_distance("jump_threshold", jump, f"a larger jump {meaning}")
            drift_macro = code.define_distance(
                "drift_threshold", drift, f"a larger drift {meaning}"
            )
            monitored.append(MonitoredChannel(index, jump_macro, drift_macro))
        return monitored
