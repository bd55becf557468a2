"""The function with which the examples write their figures."""

import sys
from pathlib import Path

from matplotlib.figure import Figure


def save_figure(figure: Figure, script: str) -> None:
    """Write `figure` to the path on the command line, or else to out/, named after `script`."""
    path = Path(sys.argv[1]) if sys.argv[1:] else Path("out", f"{Path(script).stem}.png")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
    print(f"Wrote {path}.")
