"""Roboflow's semantic masks: `a_mask.png` beside `a.jpg`, with their values in `_classes.csv`."""

from pathlib import Path

from engine.datasets.formats.per_photo_files import add_masks, exclude_predictions, find_photo_by_name
from engine.datasets.formats.table_cells import parse_number
from engine.datasets.formats.table_parser import read_delimited_table
from engine.datasets.load_context import LoadContext
from engine.datasets.manifest import Manifest, NoPhotosFoundError
from engine.datasets.mask_files import build_class_list, normalize_class_name
from engine.io.generator_marker import read_file_head
from engine.types.dataset import get_relative_name

_MASK_SUFFIX = "_mask.png"


def has_mask_values(path: Path) -> bool:
    return b"pixel value" in read_file_head(path).replace(b"\0", b"").lower()


def read_roboflow_masks(path: Path, context: LoadContext) -> Manifest:
    directory = path.parent
    mask_paths = [
        directory / name
        for name in sorted(context.listings.get_listing(directory).names)
        if name.endswith(_MASK_SUFFIX)
    ]
    masks_by_photo = {
        photo: file
        for file in exclude_predictions(mask_paths, context)
        if (photo := find_photo_by_name(str(directory), [file.name.removesuffix(_MASK_SUFFIX)], context))
    }
    if not masks_by_photo:
        raise NoPhotosFoundError(
            f"{path} names the values in masks, but no photo beside it has a {_MASK_SUFFIX}."
        )
    table = read_delimited_table(path, context.options, "Pixel Value")
    names_by_value = {
        int(value): normalize_class_name(name)
        for value, name in zip(
            map(parse_number, table.get_named_column("pixelvalue")),
            table.get_named_column("class"),
            strict=True,
        )
        if value is not None and value.is_integer() and name
    }
    description = (
        f"Read {get_relative_name(context.root_directory, path)} as Roboflow's masks: "
        "keywords are the classes in each."
    )
    manifest = Manifest(description_lines=[description, f"Its photos were found in {directory}."])
    source_name = get_relative_name(context.root_directory, directory / f"*{_MASK_SUFFIX}")
    add_masks(manifest, source_name, masks_by_photo, build_class_list(names_by_value, path), context)
    return manifest
