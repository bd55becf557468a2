"""Linear algebra that both identification and the estimators use."""

from collections.abc import Iterable

import numpy as np
from scipy.linalg import lapack

from sysid2c.common.arrays import FloatArray


def compute_r_factor(blocks: Iterable[FloatArray], column_count: int) -> FloatArray:
    """Return the square factor R of the QR decomposition of the vertically stacked `blocks`.

    The accuracy of Householder QR does not depend on the scales of the columns.
    """
    r_factor = np.zeros((column_count, column_count), order="F")
    # Narrow panels keep BLAS from starting threads.
    panel_width = min(column_count, 4) if column_count < 256 else 32
    for block in blocks:
        r_factor = lapack.dtpqrt(0, panel_width, r_factor, block, overwrite_a=True)[0]
    return r_factor
