"""The square root that is used on a chip with no instruction for it."""

import numpy as np
import pytest

from support.compilers import WARNINGS, run_command


@pytest.mark.parametrize(("c_type", "bits"), [("float", 32), ("double", 64)])
def test_the_integer_root_is_correctly_rounded(c_type, bits, root, tmp_path):
    dtype, unsigned = np.dtype(f"f{bits // 8}"), np.dtype(f"u{bits // 8}")
    random, infinity = np.random.default_rng(0), np.array(np.inf, dtype).view(unsigned)
    patterns = random.integers(0, infinity, 200_000, unsigned) >> random.integers(
        0, 2, 200_000, unsigned
    ) * random.integers(0, bits, 200_000, unsigned)
    squares = (random.integers(1, 4000, 2000) ** 2).astype(dtype)
    edges = [
        0.0,
        -0.0,
        np.inf,
        np.finfo(dtype).max,
        np.finfo(dtype).tiny,
        np.finfo(dtype).smallest_subnormal,
    ]
    neighbors = [np.nextafter(squares, dtype.type(direction)) for direction in (0, np.inf)]
    values = np.concatenate([patterns.view(dtype), squares, *neighbors, np.array(edges, dtype)])
    values.tofile(tmp_path / "in")
    (tmp_path / "main.c").write_text(
        f"""#include <stdio.h>
        #include "sysid2c_sqrt.h"
        int main(void) {{
            FILE *in = fopen("in", "rb"), *out = fopen("out", "wb");
            for ({c_type} x; fread(&x, sizeof x, 1, in); fwrite(&x, sizeof x, 1, out))
                x = sysid2c_sqrt{bits}(x);
            return fclose(out);
        }}"""
    )
    flags = "-DSYSID2C_SOFT_SQRT", "-fsanitize=undefined", "-fno-sanitize-recover", *WARNINGS
    run_command("gcc", *flags, f"-I{root / 'runtime_c'}", "main.c", "-o", "main", cwd=tmp_path)
    run_command(tmp_path / "main", cwd=tmp_path)
    assert (tmp_path / "out").read_bytes() == np.sqrt(values).tobytes()
