"""The type aliases and keyword sets that appear in public signatures."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, TypedDict

lazy from numpy.typing import ArrayLike

lazy from sysid2c.estimators.options import Auto, Recursive
lazy from sysid2c.families.pca.options import PCR
lazy from sysid2c.identify.batch_settings import Batch
lazy from sysid2c.logs.sources import LogData

type FilePath = str | os.PathLike[str]
type ColumnNames = str | Sequence[str]
type Terms = int | Literal["all"] | Sequence[str]
type Bounds = Mapping[str, tuple[float | None, float | None]]
type OfflineEstimator = str | Batch | Recursive
type OnlineEstimator = str | Recursive | Auto | PCR | None
# The inputs or the outputs of one sample: in order, by name, or as a scalar. None is missing.
type SampleValues = ArrayLike | Sequence[float | None] | Mapping[str, float | None] | None
type ProgressCallback = Callable[[str, float], None]


class _RegressionKeywords(TypedDict, total=False):
    """The keywords of `fit` that both `front` and `compare` take."""

    model: str | None
    lags: int | None
    output_lags: int | None
    input_lags: int | tuple[int, int] | None
    noise_lags: int | None
    degree: int | None
    terms: Terms | None
    taps: int | None
    criterion: str
    estimator: OfflineEstimator | None
    bounds: Bounds | None
    precision: str
    scaling: bool
    decimate: int | None
    max_terms: int | None
    optimize: str | None
    selftest: bool
    cflags: str | None
    time_budget: float | None
    jobs: int | None
    scheduler: str | None
    progress: ProgressCallback | None


class CompareKeywords(_RegressionKeywords, total=False):
    """The keywords of `fit` that `compare` takes with the same meaning."""

    beam: int | None
    layers: int | None


class FrontKeywords(_RegressionKeywords, total=False):
    """The keywords of `fit` that `front` takes."""

    adapt: OnlineEstimator
    validate: bool | LogData
    target: str | Sequence[str] | None
    cc: str | None
