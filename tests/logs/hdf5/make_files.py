"""Write the HDF5 files of test_hdf5.py with h5py, a writer that is independent of our reader.

Run it in this directory, with a Python for which h5py has a build.
"""

from pathlib import Path

import h5py
import numpy as np

K = np.arange(40)
TIME, U, Y = K / 100, K // 10 % 2 * 1.0, np.sin(K / 4)


def write_layouts(file):
    file.attrs["sample_rate"] = 250
    run = file.create_group("run")
    run.create_dataset("u", data=U.astype(">i2"), maxshape=(None,), chunks=(16,))
    run.create_dataset("y", data=Y, compression="gzip", shuffle=True, fletcher32=True)
    run["y"].attrs["units"] = "°C"
    run["loop"], run["alias"] = run, h5py.SoftLink("/run/y")
    file["records"] = np.rec.fromarrays([TIME[:20], Y[:20]], names="time,level")
    file["matrix"] = np.array([U[:30], Y[:30]])
    file["matrix"].attrs["columns"] = ["duty", "speed"]
    file["packed"] = np.array([0, 1, -99, 3], "i2")
    file["packed"].attrs.update(scale_factor=0.5, add_offset=10.0, _FillValue=-99)


def write_unsupported(file):
    file["y"] = Y
    file.create_dataset("lzf", data=U, compression="lzf")
    file.create_dataset("external", U.shape, "f8", external=[("other.bin", 0, U.nbytes)])
    file.create_dataset("unwritten", U.shape, "f8")
    file.create_dataset("partial", U.shape, "f8", chunks=(10,))[:10] = 1
    file["type"] = np.dtype("f4")
    file.create_dataset("committed", data=U, dtype=file["type"])
    twelve_bits = h5py.h5t.STD_I16LE.copy()
    twelve_bits.set_precision(12)
    h5py.h5d.create(file.id, b"twelve_bits", twelve_bits, h5py.h5s.create_simple(U.shape))
    file["twelve_bits"][:] = -K
    file.create_group("linked")["x"] = h5py.ExternalLink("layouts.h5", "/run/y")


def write_latest(file):
    file["y"] = Y
    file.create_dataset("chunked", data=U, chunks=(10,))
    layout = h5py.VirtualLayout(Y.shape, "f8")
    layout[:] = h5py.VirtualSource("layouts.h5", "/run/y", Y.shape)
    file.create_virtual_dataset("virtual", layout)


def write_matlab_array(group, name, value):
    if isinstance(value, str):
        array, kind = np.array([list(map(ord, value))], "u2"), "char"
    else:
        array, kind = np.atleast_2d(value), "double"
    dataset = group.create_dataset(name, data=array.T, chunks=(name == "time") or None)
    dataset.attrs["MATLAB_class"] = np.bytes_(kind)
    return dataset


def write_matlab(file):
    """As MATLAB saves `out.time`, `out.signals(1:2).label` and `.values`, and a 3-by-3 matrix."""
    cells, out, signals = map(file.create_group, ("#refs#", "out", "out/signals"))
    out.attrs["MATLAB_class"] = signals.attrs["MATLAB_class"] = np.bytes_("struct")
    write_matlab_array(out, "time", TIME)
    for field, values in {"label": ("duty", "speed"), "values": (U, Y)}.items():
        references = [write_matlab_array(cells, f"{field}{n}", v).ref for n, v in enumerate(values)]
        signals.create_dataset(field, data=[references], dtype=h5py.ref_dtype)
    write_matlab_array(file, "square", np.arange(9.0).reshape(3, 3) ** 2)


def write_oversized(file):
    file.create_dataset("y", (10**9,), "f8", chunks=(10,))[:10] = 1


if __name__ == "__main__":
    for name, write, options in (
        ("layouts.h5", write_layouts, {}),
        ("unsupported.h5", write_unsupported, {}),
        ("latest.h5", write_latest, {"libver": "latest"}),
        ("oversized.h5", write_oversized, {}),
        ("v73.mat", write_matlab, {"userblock_size": 512}),
    ):
        with h5py.File(name, "w", **options) as output:
            write(output)
    with Path("v73.mat").open("r+b") as output:
        output.write(b"MATLAB 7.3 MAT-file, HDF5 schema 1.00 .".ljust(116) + bytes(8) + b"\0\2IM")
