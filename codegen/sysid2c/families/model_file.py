"""The model file: versioned JSON that keeps every bit, and is validated on loading.

Its `model` is a union of the families' specifications, tagged by `kind`.
"""

from pathlib import Path
from typing import Annotated, Any, Literal, Union

import msgspec

from sysid2c.common.errors import ModelError
from sysid2c.estimators import ESTIMATORS, get_estimator
from sysid2c.families import FAMILIES, build_plan, get_family
from sysid2c.families.migrations import migrate_document
from sysid2c.model.adaptation import Rule
from sysid2c.model.spec import LegacyFingerprints, ModelSpec
from sysid2c.model.struct import FrozenStruct

VERSION = 5
_OMITTED_IF_NULL = ("decimation", "selection", "legacy_fingerprints")


class _Header(msgspec.Struct):
    format: Literal["sysid2c-model"]
    version: Annotated[int, msgspec.Meta(ge=1)]


class _Document[Spec](FrozenStruct, frozen=True):
    format: str
    version: int
    model: Spec


class _Tag(msgspec.Struct):
    kind: str


def encode_model(spec: ModelSpec) -> str:
    """Return the text of the model file of `spec`."""
    model = msgspec.to_builtins(spec)
    for key in _OMITTED_IF_NULL:
        if model[key] is None:
            del model[key]
    compact = msgspec.json.encode(_Document("sysid2c-model", VERSION, model))
    return msgspec.json.format(compact, indent=1).decode() + "\n"


def read_model(path: Path) -> ModelSpec:
    """Read the model file `path`, of any released version. Raise ModelError if it is invalid."""
    try:
        text = path.read_text(encoding="utf-8-sig")
        version = msgspec.json.decode(text, type=_Header).version
    except OSError as error:
        raise ModelError(f"Cannot read {path}: {error.strerror}.") from error
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ModelError(f"{path} is not a sysid2c model file: {error}.") from error
    if version > VERSION:
        raise ModelError(
            f"{path} has format version {version}, and this sysid2c reads up to version "
            f"{VERSION}. Upgrade sysid2c."
        )
    try:
        document = msgspec.json.decode(text)
        earlier_fingerprints = migrate_document(document, VERSION)
        spec = _convert_document(document)
        spec.validate()
        plan = build_plan(spec)
    except (msgspec.DecodeError, msgspec.ValidationError, ModelError) as error:
        raise ModelError(f"{path} is not a valid model: {str(error).rstrip('.')}.") from error
    if not earlier_fingerprints:
        return spec
    legacy = LegacyFingerprints(plan.fingerprint, earlier_fingerprints)
    return msgspec.structs.replace(spec, legacy_fingerprints=legacy)


def _convert_document(document: Any) -> ModelSpec:
    """Decode with the type that the tag names, so that only that family is imported."""
    kind = msgspec.convert(document, _Document[_Tag]).model.kind
    if kind not in FAMILIES:
        raise ModelError(f"kind is {kind!r}; expected one of {', '.join(FAMILIES)}")
    spec_type = get_family(kind).SPEC_TYPES[kind]
    return msgspec.convert(document, _Document[spec_type], dec_hook=_convert_rule).model  # type: ignore[valid-type]


def _convert_rule(expected: type, value: Any) -> Rule:
    """Decode an adaptation's rule as the union of the registered estimators' rules."""
    rule_types = tuple(get_estimator(name).RULE_TYPE for name in ESTIMATORS)
    try:
        rule: Rule = msgspec.convert(value, Union[rule_types])  # noqa: UP007
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from error  # msgspec then adds the rule's path
    return rule
