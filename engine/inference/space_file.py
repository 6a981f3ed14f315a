"""Reading and writing of space files. See docs/spaces.md; each class declares its record with `stored`."""

import zipfile
from pathlib import Path

from engine.inference.migrations import FORMAT_VERSION, migrate_record
from engine.inference.space import Space
from engine.models import rule_types  # noqa: F401 - declares the stored forms of the rules
from engine.models.method import Method
from engine.regions.descriptors import find_descriptor_by_recipe, get_descriptor
from engine.utils.atomic_io import check_overwritable, write_atomically
from engine.utils.errors import RegionlensError
from engine.utils.serialization import (
    DOCUMENT_NAME,
    UnknownRecordError,
    decode_records,
    read_document,
    stored,
    write_archive,
)
from engine.utils.validation import check_type, parse_path

SPACE_SUFFIX = ".space"
FORMAT = "regionlens space"

stored("method", "descriptor rule levels")(Method)  # Declared here: its module must not import NumPy.


def save_space(space: Space, path: Path | str, *, overwrite: bool = False) -> None:
    """Write a space, with its threshold, as one file.

    Args:
        space: From `train` or `load_space`.
        path: Conventionally ends in `.space`. An existing space file is replaced.
        overwrite: Also replace a file that is not a space.
    """
    check_type("space", space, Space)
    path = parse_path("path", path)
    if not overwrite:
        check_overwritable(path, is_space_file)
    with write_atomically(path) as stream:
        write_archive(stream, {"format": FORMAT, "version": FORMAT_VERSION, "space": space})


def load_space(path: Path | str) -> Space:
    """Read the space at `path`, saved by this or any earlier version."""
    path = parse_path("path", path)
    try:
        is_space = is_space_file(path)
    except OSError as error:
        raise RegionlensError(f"Cannot read the space {path}: {error.strerror}.") from error
    if not is_space:
        raise RegionlensError(f"{path} is not a regionlens space. `regionlens train` makes one.")
    try:
        with zipfile.ZipFile(path) as archive:
            document = read_document(archive)
            if document["version"] > FORMAT_VERSION:
                raise RegionlensError(
                    f"{path} was saved by a newer regionlens (format {document['version']}; this one reads "
                    f"up to {FORMAT_VERSION}). Upgrade regionlens to open it."
                )
            space: Space = decode_records(migrate_record(document["space"], document["version"]), archive)
            recipe = get_descriptor(space.method.descriptor).recipe
    except RegionlensError:
        raise
    except UnknownRecordError as error:
        raise RegionlensError(
            f"{path} was saved by a newer regionlens, which stores more. Upgrade regionlens to open it."
        ) from error
    except Exception as error:  # The ZIP, JSON and array readers raise different types on corruption.
        raise RegionlensError(
            f"The space {path} is damaged. Restore it from a copy, or train it again."
        ) from error
    if not find_descriptor_by_recipe(space.recipe):
        raise RegionlensError(
            f"{path} was trained on descriptors made as {space.recipe!r}, but this regionlens makes "
            f"{recipe!r}, so its words would be wrong. Train it again."
        )
    return space


def is_space_file(path: Path) -> bool:
    """Check whether the file has the header of a space file, even if the rest is corrupt."""
    with path.open("rb") as stream:
        header = stream.read(128)
    return header.startswith(b"PK") and f'{DOCUMENT_NAME}{{"format": "{FORMAT}"'.encode() in header
