"""Dispatch of a manifest file to the reader for its format."""

from pathlib import Path

from engine.datasets.formats import coco, cvat, known_tables, label_lists, roboflow, workbook
from engine.datasets.formats.documents import convert_records_to_table, read_json, read_json_lines
from engine.datasets.formats.keyword_columns import NoKeywordsError
from engine.datasets.formats.table_columns import convert_table_to_manifest
from engine.datasets.formats.table_parser import ParsedTable, read_delimited_table
from engine.datasets.load_context import LoadContext, parse_split_directory
from engine.datasets.manifest import WORKBOOK_EXTENSIONS, Manifest, NoPhotosFoundError
from engine.io.directories import PHOTO_EXTENSIONS, ROBOFLOW_CLASSES_NAME
from engine.utils.errors import RegionlensError

_UNSUPPORTED_TABLE_EXTENSIONS = (".numbers", ".xlsb", ".parquet")


def read_manifest_file(path: Path, context: LoadContext) -> Manifest:
    extension, name = path.suffix.lower(), path.name.lower()
    if extension in _UNSUPPORTED_TABLE_EXTENSIONS:
        raise RegionlensError(
            f"{extension[1:].title()} files are not read. Save {path} as CSV, and open that."
        )
    if extension in PHOTO_EXTENSIONS:
        raise RegionlensError(f"{path} is one photo. Open its folder, or a table of photos and keywords.")
    if extension in (".yaml", ".yml", ".zip"):
        raise RegionlensError(f"{path} cannot be opened by itself. Open the dataset's folder, unpacked.")
    if extension in WORKBOOK_EXTENSIONS:
        return _read_workbook_manifest(path, context)
    if name in known_tables.CAMTRAP_FILES and (table := known_tables.read_camtrap_dp(path.parent, context)):
        return convert_table_to_manifest(table, context)
    if extension == ".json":
        return _read_json_manifest(path, context)
    if extension in (".jsonl", ".ndjson"):
        return _convert_table(read_json_lines(path, context.options.encoding), context)
    if extension == ".xml":
        return cvat.read_cvat(path, context)
    if name == ROBOFLOW_CLASSES_NAME and roboflow.has_mask_values(path):
        return roboflow.read_roboflow_masks(path, context)
    return _convert_table(read_delimited_table(path, context.options), context)


def _convert_table(table: ParsedTable, context: LoadContext) -> Manifest:
    return convert_table_to_manifest(known_tables.adapt_known_table(table, context), context)


def _read_workbook_manifest(path: Path, context: LoadContext) -> Manifest:
    """Merge all worksheets that have photos and keywords. One named `train` or `test` is that split."""
    manifest, errors = Manifest(), []
    for name, table in workbook.read_workbook(path, context.options).items():
        try:
            manifest.merge_manifest(_convert_table(table, context), parse_split_directory(name))
        except (NoKeywordsError, NoPhotosFoundError) as error:
            errors.append(error)
            manifest.description_lines.append(f"Its sheet {name} is not used.")
    if not manifest.keywords:
        raise errors[0]
    return manifest


def _read_json_manifest(path: Path, context: LoadContext) -> Manifest:
    document = read_json(path, context.options.encoding, coco.strip_segmentation)
    try:
        if isinstance(document, list) and document and isinstance(document[0], dict):
            return _convert_table(
                convert_records_to_table(path, "a JSON list", dict(enumerate(document, 1))), context
            )
        if "samples" in document:
            return label_lists.read_corel_json(path, document, context)
        if "shapes" in document:
            raise RegionlensError(f"{path} is labelme's file for one photo. Open its folder.")
        if "images" not in document and isinstance(document.get("labels"), dict):
            return label_lists.read_fiftyone_json(path, document, context)
        return coco.read_coco(path, document, context)
    except (KeyError, TypeError, AttributeError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else "a value is of the wrong type"
        raise RegionlensError(
            f"{path} is neither COCO JSON (images, annotations), Corel5k's (samples), FiftyOne's (labels) "
            f"nor a list of photos: {reason}."
        ) from error
