"""Migrations of a model file's JSON document from each released format version to the next."""

import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import msgspec

_LAST_VERSION_WITH_FILE_CRC = 4  # up to here, a state's fingerprint was the CRC of the whole file

# The optional keys of an output, by the version that added them.
_OUTPUT_DEFAULTS: dict[int, dict[str, Any]] = {
    2: {"noise": None, "estimator": "least squares", "nodes": [], "pca": None},
    3: {"filter": None, "front": []},
}
# The order of the keys in each kind of object, and the keys of integers, up to version 4.
_KEY_ORDERS = [
    line.split()
    for line in """
        format version model
        kind precision inputs outputs sample_time notes decimation selection
        name unit offset scale low high initial
        signal terms bounds adaptation fitted held_out unquantised noise estimator nodes pca \
            filter front
        factors coefficient standard_error err
        signal lag power offset function difference
        rule start skip_far_samples rest spikes adapted followers feedback bounds far
        rule forgetting diagonal upper cap leak
        rule step epsilon sign_error sign_regressor leak weight knee order
        rule forgetting label_forgetting least_spread gate
        t2 q patience rise haste fitted
        movements hold constant_step unusual spike
        signal threshold slow_threshold
        term low high
        rows free_run_rmse one_step_rmse mean_rmse tracking_rmse last_label_rmse separate \
            correlations
        signal first_lag values band
        name left right coefficients
        method components spread eigenvalues loadings moments labelled t2_limit q_limit label_delay
        rows mean covariance
        signal terms settling
        value unit
        factor filter
        excluded closed_loop
        name reason
    """.splitlines()
]
_INTEGER_KEYS = {
    *("adapted", "components", "factor", "first_lag", "followers", "haste", "hold", "label_delay"),
    *("lag", "order", "patience", "power", "rise", "rows", "settling", "term", "version"),
}
# The keys of an adaptation that version 5 renamed, by the path of the object that holds them.
_RENAMED_IN_VERSION_5 = {
    ("rule",): {"cap": "diagonal_cap", "knee": "max_squared_error", "least_spread": "min_std"},
    ("rule", "gate"): {
        "patience": "fault_limit",
        "rise": "fault_increment",
        "haste": "setpoint_increment",
    },
    ("rest",): {"movements": "thresholds", "hold": "hold_samples", "constant_step": "offset_step"},
    ("spikes",): {"unusual": "unusual_error", "spike": "spike_error"},
}


def migrate_document(document: dict[str, Any], target: int) -> tuple[tuple[int, int], ...]:
    """Migrate `document` in place to the format version `target`.

    Return each earlier version with the fingerprint that its release gave the model's states. A
    release computed that from the file as it would have written it, in its own format.
    """
    fingerprints: dict[int, int] = {}
    for version in range(document["version"], target):
        _apply_to_outputs(document, partial(_add_missing_keys, version=version))
        # The release of version 4 wrote a model that has no `selection` as version 3.
        is_written = version != _LAST_VERSION_WITH_FILE_CRC or not fingerprints
        if version <= _LAST_VERSION_WITH_FILE_CRC and is_written:
            text = msgspec.json.format(msgspec.json.encode(_restore_spelling(document)), indent=1)
            fingerprints[version] = zlib.crc32(text + b"\n")
        if version in _OUTPUT_MIGRATIONS:
            _apply_to_outputs(document, _OUTPUT_MIGRATIONS[version])
        document["version"] = version + 1
    return tuple(fingerprints.items())


def _apply_to_outputs(document: dict[str, Any], change: Callable[[dict[str, Any]], None]) -> None:
    with suppress(LookupError, TypeError, AttributeError):  # decoding names what is malformed
        for output in document["model"]["outputs"]:
            change(output)


def _add_missing_keys(output: dict[str, Any], version: int) -> None:
    """Add the optional keys that the release of `version` wrote."""
    for first_version, defaults in _OUTPUT_DEFAULTS.items():
        if first_version <= version:
            output |= defaults | output


def _restore_spelling(value: Any, key: str = "") -> Any:
    """Undo what a JSON formatter may do to `value`: reorder its keys, and write 1.0 as 1."""
    if isinstance(value, dict):
        order = next((keys for keys in _KEY_ORDERS if value.keys() <= set(keys)), value)
        return {name: _restore_spelling(value[name], name) for name in order if name in value}
    if isinstance(value, list):
        if key == "front" and all(isinstance(pair, list) for pair in value):
            return [pair[:1] + _restore_spelling(pair[1:]) for pair in value]  # a count, an error
        return [_restore_spelling(item, key) for item in value]
    is_float = type(value) is int and key not in _INTEGER_KEYS and abs(value) < sys.float_info.max
    return float(value) if is_float else value


def _migrate_from_version_1(output: dict[str, Any]) -> None:
    """Move the spike thresholds out of the rest guard."""
    if (adaptation := output["adaptation"]) and (rest := adaptation["rest"]):
        adaptation["spikes"] = {name: rest.pop(name) for name in ("unusual", "spike")}


def _migrate_from_version_4(output: dict[str, Any]) -> None:
    """Drop the empty keys of other families, and rename the keys of the guards."""
    for key in ("nodes", "pca"):
        if key in output and output[key] in (None, []):
            del output[key]
    for path, new_names in _RENAMED_IN_VERSION_5.items():
        parent = output.get("adaptation") or {}
        for key in path:
            parent = parent.get(key) or {}
        for old_name in new_names.keys() & parent.keys():
            parent[new_names[old_name]] = parent.pop(old_name)


_OUTPUT_MIGRATIONS: dict[int, Callable[[dict[str, Any]], None]] = {
    1: _migrate_from_version_1,
    4: _migrate_from_version_4,
}
