"""The speed of our image routines against their library equivalents."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import ResultRow, format_speedup, measure_seconds
from engine import load_image
from engine.export.coco import encode_masks
from engine.regions.classic import compute_classic_regions
from engine.regions.image_filters import blur_planes, to_lab
from engine.regions.superpixels import compute_superpixels
from engine.utils.arrays import resize_labels, resize_nearest
from engine.utils.threads import limit_to_one_thread
from engine.visualization.contours import trace_contours

_PHOTO_COUNT = 20
_LARGE_SIZE = 6000, 4000


def compare_with_libraries(data_directory: Path) -> Iterator[ResultRow]:
    from contourpy import contour_generator
    from pycocotools import mask as rle
    from skimage.color import rgb2lab
    from skimage.measure import find_contours
    from skimage.segmentation import slic

    paths = sorted((data_directory / "corel5k" / "images").iterdir())
    images = [load_image(path) for path in paths[:: len(paths) // _PHOTO_COUNT][:_PHOTO_COUNT]]
    pixels = [np.asarray(image) for image in images]
    labs = [blur_planes(to_lab(item.transpose(2, 0, 1))) for item in pixels]
    maps = [compute_classic_regions(image, (6,)).maps[0] for image in images]
    large_maps = [resize_labels(labels, (1500, 1000)) for labels in maps[:3]]

    yield _compare_timings(
        "L*a*b*, against `rgb2lab`",
        pixels,
        lambda rgb: to_lab(rgb.transpose(2, 0, 1)),
        lambda rgb: rgb2lab(rgb.astype(np.float32) / 255),
    )
    yield _compare_timings(
        "SLIC, 170 cells and 3 rounds, against scikit-image's",
        labs,
        lambda lab: compute_superpixels(lab, 170, 8),
        # It scales its input to 0..1, and so a compactness of 12 in L*a*b* becomes about 0.1.
        lambda lab: slic(lab, 170, 0.1, max_num_iter=3, convert2lab=False, channel_axis=0),
    )

    def encode_with_pycocotools(labels: np.ndarray) -> list[Any]:
        masks = [rle.encode((labels == label).view(np.uint8)) for label in range(6)]
        return [masks, rle.area(masks), rle.toBbox(masks)]

    yield _compare_timings(
        "Run lengths of six segments, against pycocotools",
        maps,
        lambda labels: list(encode_masks(labels)),
        lambda labels: encode_with_pycocotools(np.asfortranarray(labels)),
    )
    yield _compare_timings(
        "The same at 24 megapixels",
        large_maps,
        lambda labels: list(encode_masks(labels, _LARGE_SIZE)),
        lambda labels: encode_with_pycocotools(resize_nearest(labels.T, _LARGE_SIZE[::-1]).T),
    )
    # These leave staircases, and gaps where three segments meet; ours smooths and leaves none.
    for name, trace in (
        ("contourpy", lambda mask: contour_generator(z=mask).lines(0.5)),
        ("`find_contours`", lambda mask: find_contours(mask, 0.5)),
    ):
        for size, inputs in (("", maps), (" at 500 pixels", [labels[::3, ::3] for labels in large_maps])):
            yield _compare_timings(
                f"Outlines of six segments{size}, against {name}",
                inputs,
                trace_contours,
                lambda labels, trace=trace: [trace(np.pad(labels == label, 1)) for label in range(6)],
            )


def _compare_timings(name: str, inputs: Sequence[Any], *implementations: Callable[..., object]) -> ResultRow:
    with limit_to_one_thread():
        own_milliseconds, library_milliseconds = (
            1000 * np.mean([measure_seconds(partial(function, item), 5) for item in inputs])
            for function in implementations
        )
    return (
        name,
        format_speedup(own_milliseconds, library_milliseconds),
        "clearly faster",
    )
