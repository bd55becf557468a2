"""The reader of HDF5 files and MAT-files of version 7.3.

pyfive returns wrong numbers for a few kinds of dataset, and its public objects do not show which.
Each object header is therefore checked first, through pyfive's private `DataObjects`.
"""

import io
import math
import struct
import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
import pyfive

from sysid2c.logs.errors import LogError, describe_error, translate_reader_errors
from sysid2c.logs.limits import Limit, check_limit, check_shape
from sysid2c.logs.log import Log
from sysid2c.logs.options import ReadOptions
from sysid2c.logs.tree.conversion import build_log_from_tree
from sysid2c.logs.tree.variables import Variable, stack_records

# From the HDF5 File Format Specification, IV.A.2
_DATATYPE, _EXTERNAL_FILES, _LAYOUT = 0x03, 0x07, 0x08  # message types
_SHARED = 0x02  # a message flag
_INTEGER, _FLOAT, _STRING, _COMPOUND, _REFERENCE, _VARIABLE_LENGTH = 0, 1, 3, 6, 7, 9
_CONTIGUOUS, _CHUNKED, _VIRTUAL = 1, 2, 3
_UNDEFINED_ADDRESS = 2**64 - 1
_SUPPORTED_FILTERS = {1, 2, 3}  # gzip, shuffle and Fletcher-32
_IEEE_EXPONENT_BITS = {2: 5, 4: 8, 8: 11}  # by size in bytes
_REPACK_HINT = "To convert the file, run: h5repack -l CONTI old.h5 new.h5"
_SPLIT_HINT = "To convert it, read it with h5py and save each field as a dataset"
_RESAVE_HINT = "To convert it, read it with h5py and save it as float64 with h5py's defaults"


class _Buffer(io.BytesIO):
    """An in-memory file. pyfive reopens a real file by path, and then ignores its user block."""

    path = ""


def read_hdf5(file: BinaryIO, source: str, options: ReadOptions) -> Log:
    """Return the largest table in `file`. No other file is opened.

    `source` names the file in messages, and `options` may pick a dataset or a group.
    """
    content = file.read()
    format_name = "a MAT-file" if content.startswith(b"MATLAB") else "HDF5"
    with translate_reader_errors(source, format_name), warnings.catch_warnings(action="ignore"):
        reader = _Reader(content, source)
        try:
            handle = pyfive.File(_Buffer(content))
        except AssertionError as error:
            raise ValueError("it is damaged, or its root has a link to another file") from error
        if len(content) < handle._superblock._contents["end_of_file_address"]:
            raise ValueError("it is truncated")
        root = reader.read_group(handle)
    return build_log_from_tree(stack_records(root), source, options)


class _Reader:
    """Converts the objects of the HDF5 file `content` to a tree of variables."""

    def __init__(self, content: bytes, source: str) -> None:
        self._content, self._source = content, source
        self._visited: set[int] = set()
        self._byte_count = 0
        self._cell_group: Any = None
        self._cell_names: dict[int, str] = {}  # by address

    def read_group(self, group: Any) -> Variable:
        """Return the attributes and members of `group`, skipping objects that were already read."""
        self._visited.add(group._dataobjects.offset)
        variable = Variable(members=_read_attributes(group._dataobjects))
        # A soft link, whose target is a string, only gives an object a second name.
        for name, address in group._links.items():
            is_internal = name in ("#refs#", "#subsystem#")
            if not isinstance(address, str) and address not in self._visited and not is_internal:
                variable.members[name] = self._read_member(group, name)
        if _get_matlab_class(group._dataobjects) == "struct":
            return _transpose_struct_array(variable, group)
        return variable

    def _read_member(self, group: Any, name: str) -> Variable:
        """Return the member `name` of `group`, or a placeholder with a `read_error`."""
        header = None
        try:
            header = group.file._get_dataobjects(group._links[name])
            if header.is_dataset:
                return self._read_dataset(group, name, header)
            if header.find_msg_type(_DATATYPE):
                return Variable()
            if "MATLAB_sparse" in header.get_attributes():
                return Variable(np.empty(0))
            return self.read_group(group.get_lazy_view(name))
        except LogError:
            raise
        except Exception as error:  # an unreadable dataset is an error only if it is used
            cause = describe_error(error) if str(error) else "it is damaged, or links to a file"
            if isinstance(error, KeyError):
                cause = "it is damaged, or was only partly written"
            return Variable(_make_placeholder(header), read_error=f"cannot be read: {cause}")

    def _read_dataset(self, group: Any, name: str, header: Any) -> Variable:
        """Return the dataset `name` of `group`; an empty array unless it is at most a matrix."""
        shape, attributes = header.shape, header.get_attributes()
        if shape is None or "MATLAB_empty" in attributes or "MATLAB_object_decode" in attributes:
            return Variable(np.empty(0))
        if not math.prod(shape) or sum(length > 1 for length in shape) > 2:
            return Variable(np.empty(0))
        check_shape(self._source, shape)
        if cause := _describe_unsupported(header):
            return Variable(_make_placeholder(header), read_error=f"cannot be read: {cause}")
        dataset = group.get_lazy_view(name)
        self._byte_count += math.prod(shape) * max(dataset.dtype.itemsize, 8)
        check_limit(self._source, self._byte_count, Limit.BYTES)
        storage = dataset.id
        if storage.layout_class == _CHUNKED and not storage.get_num_chunks():
            raise ValueError("it was never written")
        if storage.layout_class == _CONTIGUOUS:
            if storage.data_offset == _UNDEFINED_ADDRESS:
                raise ValueError("it was never written")
            # Pseudo-chunks pad a truncated file with zeros, and misplace the rows of wide matrices.
            storage.set_pseudo_chunk_size(0)
        if _get_type_class(header) == _REFERENCE:
            return self._read_cells(dataset)
        values = np.asarray(dataset[()])
        if _get_matlab_class(header) == "char":
            rows = np.ascontiguousarray(values.T, "<u2")
            values = np.array(
                [r.tobytes().decode("utf-16-le", "replace").rstrip("\0 ") for r in rows]
            )
        elif _get_matlab_class(header):
            values = values["real"] + 1j * values["imag"] if values.dtype.names else values.T
        variable = Variable.from_array(_unpack_values(_to_fixed_strings(values), attributes))
        variable.members = _read_attributes(header) | variable.members
        return variable

    def _read_cells(self, dataset: Any) -> Variable:
        """Return MATLAB's cells as numbered members."""
        if "#refs#" not in dataset.file._links:
            return Variable()
        if self._cell_group is None:
            self._cell_group = dataset.file["#refs#"]
            self._cell_names = {address: n for n, address in self._cell_group._links.items()}
        group, storage = self._cell_group, dataset.id
        if storage.layout_class == _CONTIGUOUS:  # pyfive would need a real file for these
            offset = dataset.file.userblock_size + storage.data_offset
            addresses = np.frombuffer(self._content, "<u8", int(dataset.size), offset).tolist()
        elif storage.layout_class == _CHUNKED:
            addresses = [int(r.address_of_reference) for r in dataset[()].ravel()]
        else:
            addresses = np.frombuffer(dataset[()].tobytes(), "<u8").tolist()
        cells = {}
        for number, address in enumerate(addresses, 1):
            is_new = address not in self._visited  # the empty cell is shared, and a cycle must end
            self._visited.add(address)
            name = self._cell_names[address]
            cells[str(number)] = self._read_member(group, name) if is_new else Variable(np.empty(0))
        return Variable(members=cells)


def _describe_unsupported(header: Any) -> str | None:
    """Return why pyfive cannot read the dataset correctly, and how to convert it; or None."""
    version, layout = _get_message(header, _LAYOUT)[:2]
    if header.find_msg_type(_EXTERNAL_FILES) or (version >= 4 and layout == _VIRTUAL):
        return f"its data are in other files. {_RESAVE_HINT}"
    if version >= 4 and layout == _CHUNKED:
        return f'it is chunked, and was saved with libver="latest". {_REPACK_HINT}'
    if any(entry["filter_id"] not in _SUPPORTED_FILTERS for entry in header.filter_pipeline or ()):
        return f"its compression, such as LZF or SZIP, is not supported. {_RESAVE_HINT}"
    if header.find_msg_type(_DATATYPE)[0]["flags"] & _SHARED:
        return f"its type is a committed datatype, which is not supported. {_RESAVE_HINT}"
    message, type_class = _get_message(header, _DATATYPE), _get_type_class(header)
    size, bit_offset, precision = struct.unpack_from("<IHH", message.ljust(12), 4)
    if type_class in (_INTEGER, _FLOAT) and (bit_offset or precision != 8 * size):
        return f"its {precision}-bit numbers are not supported. {_RESAVE_HINT}"
    if type_class == _FLOAT and message[13] != _IEEE_EXPONENT_BITS.get(size):
        return f"its floating-point format is not supported. {_RESAVE_HINT}"
    if type_class == _COMPOUND and message[0] >> 4 > 3:
        return f'it is a compound that was saved with libver="latest". {_SPLIT_HINT}'
    if type_class == _COMPOUND and message[2]:
        return f"it has more than 255 fields. {_SPLIT_HINT}"
    if type_class == _VARIABLE_LENGTH and header.filter_pipeline:
        return "compressed strings of variable length are not supported. Save them uncompressed"
    with suppress(NotImplementedError, KeyError, pyfive.core.InvalidHDF5File):
        dtype = header.ptype.dtype
        if not (dtype.names and dtype.hasobject):
            return None
    return f"its fields are not all numbers or fixed-length strings. {_SPLIT_HINT}"


def _get_message(header: Any, message_type: int) -> bytes:
    """Return the bytes of the first message of `message_type` in the object `header`."""
    message = header.find_msg_type(message_type)[0]
    return bytes(header.msg_data[message["offset_to_message"] :][: message["size"]])


def _get_type_class(header: Any) -> int:
    """Return the HDF5 datatype class, such as _FLOAT, in the object `header`."""
    return _get_message(header, _DATATYPE)[0] & 0x0F


def _get_matlab_class(header: Any) -> str:
    """Return the MATLAB_class attribute in the object `header`, or an empty string."""
    return bytes(header.get_attributes().get("MATLAB_class", b"")).decode()


def _make_placeholder(header: Any) -> np.ndarray | None:
    """Return NaNs in the shape of an unreadable dataset, so that using it is an error."""
    if header is None or not header.is_dataset:
        return None
    is_shared = header.find_msg_type(_DATATYPE)[0]["flags"] & _SHARED
    if not is_shared and _get_type_class(header) in (_STRING, _VARIABLE_LENGTH):
        return None
    return np.squeeze(np.broadcast_to(np.nan, header.shape))


def _read_attributes(header: Any) -> dict[str, Variable]:
    """Return the scalars and the strings among the attributes, which describe the samples."""
    return dict(_convert_attributes(header.get_attributes()))


def _convert_attributes(attributes: dict[str, Any]) -> Iterator[tuple[str, Variable]]:
    """Yield the string and scalar `attributes` as variables, except those internal to a writer."""
    for name, value in attributes.items():
        array = _to_fixed_strings(np.asarray(value))
        is_description = array.dtype.kind in "SU" or (array.size == 1 and array.dtype.kind in "iuf")
        if is_description and not name.startswith(("MATLAB_", "H5PATH", "NAME", "Python.")):
            yield name, Variable.from_array(array)


def _to_fixed_strings(values: np.ndarray) -> np.ndarray:
    """Return `values` as fixed-length byte strings if they are variable-length ones."""
    is_text = values.dtype == object and all(isinstance(item, bytes) for item in values.flat)
    return values.astype(bytes) if is_text else values


def _unpack_values(values: np.ndarray, attributes: dict[str, Any]) -> np.ndarray:
    """Apply netCDF's attributes for packed and missing values."""
    keys = ("scale_factor", "add_offset", "_FillValue", "missing_value")
    if values.dtype.kind not in "iuf" or attributes.keys().isdisjoint(keys):
        return values
    missing = [np.ravel(attributes[key]) for key in keys[2:] if key in attributes]
    unpacked = values.astype(float) * attributes.get(keys[0], 1) + attributes.get(keys[1], 0)
    return np.where(np.isin(values, np.concatenate([[], *missing])), np.nan, unpacked)


def _transpose_struct_array(variable: Variable, group: Any) -> Variable:
    """Reorder the MATLAB struct array `variable` from `field.1`, as stored, to `1.field`.

    A struct array is recognized by the datasets of `group` having no MATLAB class.
    """
    headers = [group.file._get_dataobjects(address) for address in group._links.values()]
    if not headers or any(_get_matlab_class(header) for header in headers):
        return variable
    transposed = Variable()
    for field, cells in variable.members.items():
        if cells.read_error:
            return variable
        for number, cell in cells.members.items():
            transposed.add_member((number, field), cell)
    return transposed
