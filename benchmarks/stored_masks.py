"""Whether stored masks ever change, and the speed of operations on them at 24 megapixels."""

import json
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.common import ResultRow, measure_seconds
from engine import Annotation, Method, Review, Study, load_dataset, train
from engine.editing.operations import delete_instance, finish_photo, paint_mask, relabel_instance
from engine.editing.shapes import rasterize_polygon, rasterize_stroke
from engine.types.mask import SampleGrid
from engine.utils.resource_paths import DEMO_DIRECTORY

_EDITED_PHOTO_COUNT = 30
_LARGE_SIZE = 6000, 4000
_METHODS = [Method(descriptor, rule) for descriptor in ("dinov2", "classic") for rule in ("learned", "paper")]


def count_changed_pixels() -> Iterator[ResultRow]:
    """Edit a copy of the demo, then reopen it with the same space, and with each method retrained."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = shutil.copytree(DEMO_DIRECTORY, Path(temporary_directory, "demo"))
        study = Study(directory, train(directory))
        review, expected = Review.open(study.dataset), {}
        for index, annotation in enumerate(study.annotations(study.dataset.training[:_EDITED_PHOTO_COUNT])):
            width, height = size = annotation.photo.width, annotation.photo.height
            edits = [
                edit
                for instance_id in annotation.get_instances().ids[:1]
                for edit in relabel_instance(annotation, instance_id, "relabeled")
            ]
            edits += paint_mask(annotation, rasterize_stroke([(0, 0), (width, height)], 3, size), "painted")
            if index % 2:
                edits += finish_photo(annotation.with_edits(edits))
            review.record_edits(annotation.photo, edits)
            edited = annotation.with_edits(edits)
            is_edited = edited.photo.edits.render_map(SampleGrid.from_size(size)).indices >= -1
            expected[edited.photo.name] = is_edited, _get_words(edited)[is_edited]
        changed_count = total_count = 0
        for space in (study.space, *(train(directory, method) for method in _METHODS)):
            reopened = Study(directory, space)
            photos = [photo for photo in reopened.dataset.photos if photo.name in expected]
            for threshold in (0.1, 0.9):
                for annotation in reopened.annotations(photos, threshold):
                    is_edited, words = expected[annotation.photo.name]
                    changed_count += np.count_nonzero(_get_words(annotation)[is_edited] != words)
                    total_count += len(words)
    measure = "Edited pixels that change after reopening, retraining or switching space"
    yield measure, f"{changed_count:,} of {total_count:,}", "0"


def measure_operations() -> Iterator[ResultRow]:
    """Time each operation on a demo photo that is enlarged to 24 megapixels, once its draft is traced."""
    photo = next(photo for photo in load_dataset("demo").photos if photo.path.stem == "camels")
    stroke = rasterize_stroke([(1000, 1000), (2000, 1800), (2600, 1500)], 60, _LARGE_SIZE)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "large.jpg")
        Image.open(photo.path).resize(_LARGE_SIZE).save(path)
        large_photo = replace(photo, path=path, width=_LARGE_SIZE[0], height=_LARGE_SIZE[1])
        space = train("demo")
        regions = space.create_extractor().regions(photo)
        draft = space.predict_photo(large_photo, regions).annotate(space.threshold)
        instances = draft.sample_instances(SampleGrid.from_size((300, 200)))
    instance_id = instances.ids[instances.areas.argmax()]
    edited = draft.with_edits(paint_mask(draft, stroke, "painted"))
    finished = draft.with_edits(finish_photo(edited))
    operations = {
        "Brush step of 500 pixels": lambda: rasterize_stroke([(500, 500), (900, 800)], 200, _LARGE_SIZE),
        "Polygon over half the photo": lambda: rasterize_polygon(
            [[(0, 0), (6000, 0), (0, 4000)]], _LARGE_SIZE
        ),
        "Paint a mask": lambda: paint_mask(edited.with_edits([]), stroke, "other"),
        "Delete the largest instance": lambda: delete_instance(draft.with_edits([]), instance_id),
        "The same, if it overlaps an edit": lambda: delete_instance(edited.with_edits([]), instance_id),
        "Finish": lambda: finish_photo(edited.with_edits([])),
        "Instances for a 1500 × 1000 view": lambda: edited.sample_instances(
            SampleGrid.from_size((1500, 1000))
        ),
        "Full-size map, edited": lambda: edited.fused(_LARGE_SIZE),
        "Full-size map, finished": lambda: finished.fused(_LARGE_SIZE),
        "Full-size instances, finished": lambda: finished.get_instances(_LARGE_SIZE),
    }
    for name, operation in operations.items():
        yield f"{name}, 24 megapixels", f"{1000 * measure_seconds(operation, 5):.1f} ms", ""
    stored = json.dumps([edit.mask.to_json() for edit in finished.photo.edits.edits if edit.mask])
    yield "Masks of that finished photo", f"{len(stored) / 1000:.0f} kB", ""


def _get_words(annotation: Annotation) -> np.ndarray:
    size = annotation.photo.width, annotation.photo.height
    return np.array([*annotation.vocabulary, ""])[annotation.fused(size)]
