"""JSON that lists each photo's labels: Corel5k's and FiftyOne's."""

from pathlib import Path
from typing import Any

from engine.datasets.formats.documents import read_json
from engine.datasets.load_context import LoadContext
from engine.datasets.manifest import Manifest, ManifestRow, resolve_manifest_rows
from engine.utils.errors import RegionlensError

_COREL_FILES = ("train.json", "val.json", "test.json")


def read_corel_json(path: Path, document: Any, context: LoadContext) -> Manifest:
    """Read Corel5k JSON. train.json, val.json and test.json form one dataset, whichever is opened."""
    documents_by_split: dict[str | None, Any] = {None: document}
    if path.name in _COREL_FILES:
        files = (file for name in _COREL_FILES if (file := path.with_name(name)).is_file())
        documents_by_split = {
            file.stem: document if file == path else read_json(file, context.options.encoding)
            for file in files
        }
    rows = [
        ManifestRow(sample["image_name"].strip(), _parse_labels(sample["image_labels"]), split)
        for split, split_document in documents_by_split.items()
        for sample in split_document["samples"]
    ]
    splits_note = (
        f", with the splits {', '.join(map(str, documents_by_split))}"
        if None not in documents_by_split
        else ""
    )
    return resolve_manifest_rows(path, rows, context, f"Corel5k JSON{splits_note}.")


def _parse_labels(value: Any) -> list[str]:
    if isinstance(value, str):
        return value.split(";")
    return [str(label) for label in value or () if label is not None]


def read_fiftyone_json(path: Path, document: Any, context: LoadContext) -> Manifest:
    """Read classifications or detections: each a name, an index in `classes`, or an object with either."""
    classes, rows = document.get("classes"), []
    for image, value in document["labels"].items():
        keywords: list[str] = []
        rejected: list[str] = []
        for entry in value if isinstance(value, list) else [value]:
            label = entry["label"] if isinstance(entry, dict) else entry
            if classes and isinstance(label, int):
                if not 0 <= label < len(classes):
                    raise RegionlensError(f"{path}: {image} has class {label}, which is not in `classes`.")
                label = classes[label]
            if label is not None:
                is_absent = isinstance(entry, dict) and entry.get("confidence") == 0
                (rejected if is_absent else keywords).append(str(label))
        rows.append(ManifestRow(image, keywords, rejected=rejected))
    return resolve_manifest_rows(path, rows, context, "FiftyOne's labels.")
