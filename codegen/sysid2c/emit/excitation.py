"""Rendering an excitation signal as a C header with a lookup table."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from sysid2c.common.errors import ModelError
from sysid2c.emit.rendering import render_template
from sysid2c.emit.text import make_macro_names, sanitize_model_name

MAX_TABLE_VALUES = 65_536


def render_excitation_header(
    requested_name: str,
    inputs: Sequence[str],
    values: NDArray[np.float64],
    hold: int,
    length: int,
    description: str,
) -> str:
    """Return the text of a header whose function NAME_at gives the signal at any sample.

    `values` is one period, with a column for each of `inputs` and a row for every `hold` samples.
    `length` is the number of samples in the experiment.
    """
    if values.size > MAX_TABLE_VALUES:
        raise ModelError(
            f"The signal needs a C table of {values.size:,} values, and the limit is "
            f"{MAX_TABLE_VALUES:,}. Use a shorter period or a longer hold."
        )
    name = sanitize_model_name(requested_name)
    context = {
        "name": name,
        "NAME": name.upper(),
        "description": description.splitlines(),
        "inputs": list(zip(make_macro_names(inputs), inputs, values.T.tolist(), strict=True)),
        "count": len(values),
        "hold": hold,
        "period": len(values) * hold,
        "length": length,
    }
    return render_template("excitation.h.j2", "float32", context)
