"""Serialization of dataclasses and arrays as a ZIP of one JSON document and .npy files, without pickle."""

import dataclasses
import io
import json
import zipfile
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO, NamedTuple, TypeVar

import numpy as np

DOCUMENT_NAME = "regionlens.json"
RECORD_KEY, ARRAY_KEY = "$record", "$array"

_Class = TypeVar("_Class", bound=type)


class UnknownRecordError(ValueError):
    """A valid file contains a record type or a field that this version does not define."""


class Schema(NamedTuple):
    name: str
    record_type: type
    attributes: dict[str, str]  # Attribute name by stored field name.
    added: Mapping[str, Any]


SCHEMAS: dict[str, Schema] = {}
_SCHEMAS_BY_CLASS: dict[type, Schema] = {}


def stored(
    name: str, fields: str, *, added: Mapping[str, Any] = {}, attributes: Mapping[str, str] = {}
) -> Callable[[_Class], _Class]:
    """Register a dataclass's serialization schema. Its names are the file format; attributes can be renamed.

    A field may hold JSON values, tuples, arrays and other registered classes.

    Args:
        name: The stored name of the record type.
        fields: The stored field names, separated by spaces.
        added: Fields added to the format later, each with its value for files that lack it.
        attributes: Maps a stored field name to its attribute name, where they differ.
    """

    def register_schema(record_type: _Class) -> _Class:
        schema = Schema(
            name, record_type, {key: attributes.get(key, key) for key in (*fields.split(), *added)}, added
        )
        if mismatched_names := {field.name for field in dataclasses.fields(record_type)} ^ set(
            schema.attributes.values()
        ):
            raise TypeError(
                f"{record_type.__name__} and its stored form {name!r} differ in {sorted(mismatched_names)}."
            )
        SCHEMAS[name] = _SCHEMAS_BY_CLASS[record_type] = schema
        return record_type

    return register_schema


def write_archive(stream: BinaryIO, document: Any) -> None:
    """Write `document` as an uncompressed ZIP archive. The output is deterministic."""
    arrays: list[np.ndarray] = []

    def encode_value(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays.append(value)
            return {ARRAY_KEY: f"{len(arrays)}.npy"}
        schema = _SCHEMAS_BY_CLASS[type(value)]
        return {
            RECORD_KEY: schema.name,
            **{key: getattr(value, name) for key, name in schema.attributes.items()},
        }

    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr(zipfile.ZipInfo(DOCUMENT_NAME), json.dumps(document, default=encode_value))
        for number, array in enumerate(arrays, 1):
            with archive.open(zipfile.ZipInfo(f"{number}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.ascontiguousarray(array), allow_pickle=False)


def read_document(archive: zipfile.ZipFile) -> Any:
    # `write_archive` never compresses, so rejecting compression rules out decompression bombs.
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError("The archive contains a compressed member; expected ZIP_STORED.")
    return json.loads(archive.read(DOCUMENT_NAME))


def decode_records(value: Any, archive: zipfile.ZipFile) -> Any:
    """Decode a JSON value of `archive`'s document into arrays, tuples and registered classes."""
    if isinstance(value, list):
        return tuple(
            decode_records(item, archive) if isinstance(item, list | dict) else item for item in value
        )
    if not isinstance(value, dict):
        return value
    if ARRAY_KEY in value:
        return np.lib.format.read_array(io.BytesIO(archive.read(value[ARRAY_KEY])), allow_pickle=False)
    fields = {key: decode_records(field, archive) for key, field in value.items()}
    if RECORD_KEY not in fields:
        return fields
    name = fields.pop(RECORD_KEY)
    if name not in SCHEMAS or fields.keys() - SCHEMAS[name].attributes.keys():
        raise UnknownRecordError(name)
    schema = SCHEMAS[name]
    fields = {**schema.added, **fields}
    return schema.record_type(**{attribute: fields[key] for key, attribute in schema.attributes.items()})


def serialize_document(document: Any) -> bytes:
    stream = io.BytesIO()
    write_archive(stream, document)
    return stream.getvalue()


def deserialize_document(data: bytes | None) -> Any:
    """Invert `serialize_document`. Return None if `data` is empty, corrupt or from another version."""
    if not data:
        return None
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            return decode_records(read_document(archive), archive)
    except (KeyError, ValueError, zipfile.BadZipFile):
        return None
