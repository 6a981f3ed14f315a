"""Masks from a photo's regions, with no further network: a segment, or whatever resembles a mask."""

import numpy as np

from engine.inference.annotation import Annotation
from engine.inference.label_trace import LabelTrace
from engine.inference.photo_prediction import PhotoPrediction
from engine.inference.probability_map import ProbabilityMap
from engine.models.rule import PatchLogits, fit_z_scores
from engine.regions.regions import Patches, Regions
from engine.types.edits import NO_WORD, PhotoEdits
from engine.types.mask import Mask, SampleGrid, Size
from engine.utils.arrays import interpolate_labels, l2_normalize, to_pixel_index
from engine.utils.threads import limit_to_one_thread

# A region is similar if its cosine to the mask's mean feature reaches this fraction of the mask's own.
_MIN_PATCH_SIMILARITY, _MIN_SEGMENT_SIMILARITY = 0.2, 0.6  # Chosen on VOC 2007 and MSRC-21 val photos.
_LOGIT_SCALE = 20.0
_SAMPLES_PER_PATCH = 8  # Along each axis, to measure how much of a patch a mask covers.


def select_segment(regions: Regions, level: int, x: float, y: float, photo_size: Size) -> Mask:
    """Select the segment of `level` at (x, y), in pixels of an upright photo of `photo_size`."""
    labels = interpolate_labels(regions.segment_map(level), photo_size)[0]
    return Mask.from_array(
        labels == labels[to_pixel_index(x / photo_size[0], y / photo_size[1], labels.shape)]
    )


def select_region(annotation: Annotation, x: float, y: float) -> Mask:
    """Select the connected region of the label map at (x, y), in pixels of the upright photo.

    Where the map has no word, that may be most of the photo, so only the finest segment's part is selected.
    """
    from scipy import ndimage

    size, regions = (annotation.photo.width, annotation.photo.height), annotation.regions
    index_map = annotation.sample_instance_map(SampleGrid.from_size(annotation.traced_size))
    pixel = to_pixel_index(x / size[0], y / size[1], index_map.shape)
    pixels = index_map == index_map[pixel]
    if index_map[pixel] == NO_WORD:
        pixels &= select_segment(regions, max(regions.levels), x, y, size).to_array(annotation.traced_size)
    components = ndimage.label(pixels, np.ones((3, 3)))[0]
    return Mask.from_array(components == components[pixel]) if pixels[pixel] else Mask.from_array(pixels)


def find_similar_regions(prediction: PhotoPrediction, mask: Mask) -> Mask:
    """Find the photo's regions that resemble `mask`, by cosine similarity to its mean feature.

    The features are patch tokens or, without them, segment descriptors. Pixels that the user has painted or
    erased are left out, unless the photo is finished.
    """
    photo, regions = prediction.photo, prediction.regions
    size = photo.width, photo.height
    if mask.is_empty:
        return mask
    with limit_to_one_thread():
        if regions.patches:
            labels = _compare_patches(prediction, regions.patches, mask).trace_labels(size, 0)
        else:
            labels = interpolate_labels(_compare_segments(regions, mask), size)[0]
    edits = PhotoEdits() if photo.edits.is_finished else photo.edits
    return LabelTrace.from_nearest(labels, size).create_mask(labels == 0, edits)


def find_extension(prediction: PhotoPrediction, annotation: Annotation, instance_id: str) -> Mask:
    """Find the pixels that resemble an instance and lack its word.

    If the user has painted part of the instance, only that part is the example.
    """
    photo, layout = annotation.photo, annotation.instance_layout
    size, index = (photo.width, photo.height), layout.ids.index(instance_id)
    grid = SampleGrid.from_size(size)
    index_map = annotation.sample_instance_map(grid)
    example = index_map == index
    painted = example & (photo.edits.render_map(grid).indices >= 0)
    example_mask = Mask.from_array(painted if painted.any() else example)
    pixels = find_similar_regions(prediction.with_photo(photo), example_mask).to_array(size)
    lacks_word = np.array([word != layout.words[index] for word in (*layout.words, None)])
    return Mask.from_array(pixels & lacks_word[index_map])


def _compare_patches(prediction: PhotoPrediction, patches: Patches, mask: Mask) -> ProbabilityMap:
    """Build an edge-aligned probability map in which word 0 means "similar"."""
    (row_count, column_count), (left, top, right, bottom) = patches.clusters.shape, patches.box
    x, y = SampleGrid.from_size((column_count * _SAMPLES_PER_PATCH, row_count * _SAMPLES_PER_PATCH))
    pixels = _sample_mask(mask, SampleGrid(left + x * (right - left), top + y * (bottom - top)))
    coverage = pixels.reshape(row_count, _SAMPLES_PER_PATCH, column_count, -1).mean(axis=(1, 3)).ravel()
    vectors = l2_normalize(patches.tokens - patches.tokens.mean(axis=0))
    margins = _compute_similarities(vectors, coverage) - _MIN_PATCH_SIMILARITY
    logits = np.array([_LOGIT_SCALE * margins, 0 * margins], np.float32)
    patch_logits = PatchLogits(np.zeros(1, int), np.ones(1, np.float32), logits, vectors)
    config = prediction.config.probability_map
    return ProbabilityMap(prediction.photo, prediction.regions, patches, lambda: patch_logits, config)


def _compare_segments(regions: Regions, mask: Mask) -> np.ndarray:
    """Return 0 for the similar pixels and 1 for the others: uint8, (height, width) at the working size."""
    intersection_map, segment_indices = regions.level_intersection
    mean, scale = fit_z_scores(regions.descriptors)
    vectors = l2_normalize(l2_normalize((regions.descriptors - mean) * scale)[segment_indices].mean(axis=1))
    pixels = _sample_mask(mask, SampleGrid.from_size(regions.size))
    coverage = np.bincount(intersection_map[pixels], minlength=len(vectors))
    is_different = _compute_similarities(vectors, coverage) < _MIN_SEGMENT_SIMILARITY
    return is_different.view(np.uint8)[intersection_map]


def _sample_mask(mask: Mask, grid: SampleGrid) -> np.ndarray:
    """Sample `mask` on `grid`: bool, `grid.shape`. A mask that misses every sample sets the nearest one."""
    pixels = np.zeros(grid.shape, bool)
    window, values = mask.sample_window(grid)
    pixels[window] = values
    if not values.any():
        mask = mask.apply_transform()
        x, y = np.reshape(mask.box, (2, 2)).mean(axis=0) / mask.canvas_size
        pixels[abs(grid.y - y).argmin(), abs(grid.x - x).argmin()] = True
    return pixels


def _compute_similarities(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Compute each unit vector's cosine to the weighted mean, relative to the weighted mean of the cosines.

    `vectors` has shape (count, feature_count); `weights` and the result have shape (count,).
    """
    cosines = vectors @ l2_normalize(weights @ vectors)
    return cosines / max(np.average(cosines, weights=weights), 1e-6)
