"""The specification of a soft sensor (PCR) or a process monitor (PCA).

The variables of the principal components are the model's terms, except the constant. All values
are in scaled units.
"""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import msgspec

from sysid2c.families.narx.spec import NarxOutput, NarxSpec
from sysid2c.model.adaptation import Adaptation, Countdown, Rule
from sysid2c.model.limits import MAX_RANK_ONE_VARIABLES, MAX_VARIABLES
from sysid2c.model.struct import (
    Count,
    ForgettingFactor,
    FrozenStruct,
    NonNegative,
    Positive,
    require_condition,
)
from sysid2c.model.terms import CONSTANT, format_sample, get_degree


class Moments(FrozenStruct, frozen=True):
    """The mean and the covariance of the variables, and then of the output if there is one."""

    rows: Annotated[int, msgspec.Meta(ge=1)]
    mean: tuple[float, ...]
    covariance: tuple[float, ...]  # on and below the diagonal, row by row


class Pca(FrozenStruct, frozen=True, rename={"std": "spread", "label_moments": "labelled"}):
    """The fitted principal components, and the control limits."""

    method: Literal["subspace", "rank-one"]
    components: Annotated[int, msgspec.Meta(ge=1)]
    std: Annotated[tuple[Positive, ...], msgspec.Meta(min_length=1, max_length=MAX_VARIABLES)]
    eigenvalues: tuple[NonNegative, ...]  # all those of the correlation matrix, the largest first
    loadings: tuple[tuple[float, ...], ...]  # of the components; for the rank-one method, all
    moments: Moments
    label_moments: Moments | None  # of the labelled rows alone, if some rows have no label
    t2_limit: Positive
    q_limit: Positive
    label_delay: Count = 0

    @property
    def variable_count(self) -> int:
        """The number of variables."""
        return len(self.std)

    @property
    def is_rank_one(self) -> bool:
        """Whether adaptation tracks the whole eigendecomposition, by rank-one updates."""
        return self.method == "rank-one"

    def matches_terms(self, term_count: int) -> bool:
        """Return whether all sizes agree with each other and with `term_count`."""
        n, all_moments = self.variable_count, (self.moments, self.label_moments or self.moments)
        loading_shape = (n if self.is_rank_one else self.components), {n}
        return (
            self.components <= len(self.eigenvalues) == n
            and (1 < n <= MAX_RANK_ONE_VARIABLES or not self.is_rank_one)
            and (len(self.loadings), set(map(len, self.loadings))) == loading_shape
            and all(len(m.mean) == term_count for m in all_moments)
            and all(len(m.covariance) == term_count * (term_count + 1) // 2 for m in all_moments)
        )


class FaultGate(FrozenStruct, frozen=True):
    """A sample beyond `t2` or `q` is not adapted to until the fault counter reaches `fault_limit`.

    Such a sample adds `fault_increment` to the counter, or `setpoint_increment` if it keeps the
    sensors' correlations. Any other sample subtracts 1. With `fitted`, a sample must also be beyond
    those limits on T^2 and Q under the fitted components.
    """

    t2: Positive
    q: Positive
    fault_limit: Countdown
    fault_increment: Countdown
    setpoint_increment: Countdown
    fitted: tuple[Positive, Positive] | None = None


class PcaRule(Rule, FrozenStruct, frozen=True, tag="pca", tag_field="rule"):
    """The settings of recursive PCA, and of the regression on its components."""

    forgetting: ForgettingFactor
    label_forgetting: ForgettingFactor  # once the labelled samples have their own moments
    min_std: Annotated[float, msgspec.Meta(ge=1e-6, le=1)]  # as a fraction of the fitted one
    gate: FaultGate | None = None

    def describe(self, method_name: str = "PCA") -> str:
        """Return the forgetting factors, as a phrase about recursive `method_name`."""
        text = f"recursive {method_name}, forgetting factor {self.forgetting:g}"
        differs = self.label_forgetting != self.forgetting
        return text + f" ({self.label_forgetting:g} for each label)" * differs


class PcaAdaptation(Adaptation, frozen=True):
    """An adaptation by this family's own rule, which is not in ESTIMATORS."""

    rule: PcaRule


class PcaOutput(NarxOutput, frozen=True, kw_only=True):
    """An output with principal components. That of a monitor is the alarm index."""

    adaptation: PcaAdaptation | None = None
    pca: Pca

    def build_signature(self, signal_indices: Mapping[str, int]) -> list[Any]:
        pca = self.pca
        fitted = list(map(float, (*pca.moments.mean, *pca.std)))
        return [*super().build_signature(signal_indices), pca.method, pca.components, fitted]


class ComponentSpec(NarxSpec, frozen=True, kw_only=True):
    """What soft sensors and monitors share."""

    outputs: Annotated[tuple[PcaOutput, ...], msgspec.Meta(min_length=1, max_length=1)]

    @property
    def output(self) -> PcaOutput:
        return self.outputs[0]

    @property
    def variable_columns(self) -> list[int]:
        """The index in `signals` of each variable's signal."""
        columns = {signal.name: column for column, signal in enumerate(self.signals)}
        variables = self.output.terms[: self.output.pca.variable_count]
        return [columns[term.factors[0].signal] for term in variables]

    def describe_rule(self, adaptation: Adaptation) -> str:
        assert isinstance(adaptation, PcaAdaptation)
        rule = adaptation.rule.describe(self.kind.upper())
        return rule + ", by rank-one updates" * self.output.pca.is_rank_one

    def validate(self) -> None:
        output, kind = self.output, self.kind
        require_condition(
            not (output.filter or output.noise),
            f"a {kind} model cannot have a filter or noise terms",
        )
        super().validate()
        n, terms = output.pca.variable_count, [term.factors for term in output.terms]
        require_condition(
            terms[n:] == [CONSTANT] * self.has_output and len(terms) >= n,
            f"kind is {kind!r}, so the terms must be the {n} variables of `pca`"
            + ", and then 1" * self.has_output,
        )
        require_condition(
            output.pca.matches_terms(len(terms)), "the sizes in `pca` do not match the terms"
        )
        require_condition(
            all(get_degree(term) == 1 and term[0].is_plain for term in terms[:n]),
            "a variable of `pca` is not a linear term",
        )
        is_past_output = [term[0].signal == output.signal.name for term in terms[:n]]
        require_condition(
            is_past_output == sorted(is_past_output) and not is_past_output[0],
            "the terms of the inputs must come before those of the output",
        )
        if adaptation := output.adaptation:
            spikes = adaptation.spikes if self.has_output else None
            expected = PcaAdaptation(
                adaptation.rule, "fit", adaptation.skip_far_samples, adaptation.excitation, spikes
            )
            require_condition(
                adaptation == expected, "recursive PCA adapts all coefficients, from the fit"
            )


class PcrSpec(ComponentSpec, frozen=True, kw_only=True, tag="pcr"):
    """A soft sensor: principal component regression."""

    has_sparse_labels: ClassVar[bool] = True


class PcaSpec(ComponentSpec, frozen=True, kw_only=True, tag="pca"):
    """A process monitor, whose prediction is an alarm index."""

    has_output: ClassVar[bool] = False

    def format_equation(self) -> list[str]:
        name = format_sample(self.output.signal.name, 0)
        return [f"{name} = max(T^2 / its limit, Q / its limit)"]
