"""scikit-image equivalents of `regionlens segment`. Arguments: PEER OUTPUT_DIRECTORY PHOTO..."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from skimage.color import rgb2lab
from skimage.segmentation import slic

LEVELS = (4, 6, 8)


def run_spectral_clustering(pixels: np.ndarray, iteration_count: int = 10) -> list[np.ndarray]:
    """Cluster SLIC superpixels spectrally. `iteration_count` is SLIC's, whose default is 10."""
    from scipy.spatial.distance import cdist
    from sklearn.cluster import spectral_clustering

    superpixels = slic(pixels, 200, max_num_iter=iteration_count, start_label=0)
    planes = [
        *np.moveaxis(rgb2lab(pixels), 2, 0) / 20,
        *np.indices(superpixels.shape) / (0.3 * max(superpixels.shape)),
    ]
    points = np.stack([np.bincount(superpixels.ravel(), plane.ravel()) for plane in planes], axis=1)
    points /= np.bincount(superpixels.ravel())[:, None]
    affinity = np.exp(-cdist(points, points, "sqeuclidean")) + 1e-6
    solver_options = {"assign_labels": "cluster_qr", "eigen_tol": 1e-3, "random_state": 0}
    return [
        spectral_clustering(affinity, n_clusters=min(k, len(points) - 1), **solver_options)[superpixels]
        for k in LEVELS
    ]


def run_cut_normalized(
    pixels: np.ndarray, superpixel_count: int = 200, compactness: int = 10
) -> list[np.ndarray]:
    """Segment at one level only: `cut_normalized` takes a threshold, not a segment count."""
    from skimage import graph

    superpixels = slic(pixels, superpixel_count, compactness, start_label=0)
    return [
        graph.cut_normalized(superpixels, graph.rag_mean_color(pixels, superpixels, mode="similarity"), rng=0)
    ]


PEERS = {
    "spectral": run_spectral_clustering,
    "spectral-3": partial(run_spectral_clustering, iteration_count=3),  # As many as ours.
    "normalized": run_cut_normalized,
    "gallery": partial(
        run_cut_normalized, superpixel_count=400, compactness=30
    ),  # As in scikit-image's own example.
}

if __name__ == "__main__":
    peer, output_directory, *photos = sys.argv[1:]
    for photo in map(Path, photos):
        maps = PEERS[peer](np.asarray(Image.open(photo).convert("RGB")))
        for level, labels in zip(LEVELS, maps, strict=False):
            Image.fromarray(labels.astype(np.uint8)).save(
                Path(output_directory, f"{photo.stem}.k{level}.png"), compress_level=1
            )
