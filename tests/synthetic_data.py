"""Small synthetic photos and features with known ground truth."""

import csv
from pathlib import Path

import numpy as np
from PIL import Image

from engine.models.training_set import TrainingSet
from engine.regions.features import Features
from engine.regions.regions import Regions
from engine.types.dataset import Photo
from engine.types.keyword_matrix import KeywordMatrix

COLORS = {
    "red": (210, 40, 40),
    "green": (40, 170, 60),
    "blue": (50, 80, 220),
    "yellow": (235, 220, 60),
    "white": (240, 240, 240),
}


def make_two_color_photo(seed, size=(72, 48)):
    """Make a noisy photo of two adjacent colors. Returns it, its two words and the boundary column."""
    rng = np.random.default_rng(seed)
    words = rng.choice(list(COLORS), 2, replace=False).tolist()
    edge_column = int(size[0] * rng.uniform(0.35, 0.65))
    pixels = np.empty((size[1], size[0], 3))
    pixels[:, :edge_column], pixels[:, edge_column:] = COLORS[words[0]], COLORS[words[1]]
    pixels += rng.normal(0, 5, pixels.shape)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), words, edge_column


def write_dataset(directory, count=30, test=0, masks=False):
    """Write `count` two-color photos and their keywords.csv; the last `test` photos are the test split."""
    directory.mkdir(parents=True, exist_ok=True)
    rows = [("image", "keywords", "split")]
    for seed in range(count):
        image, words, edge_column = make_two_color_photo(seed)
        image.save(directory / f"{seed:03}.png")
        rows.append((f"{seed:03}.png", ";".join(words), "test" if seed >= count - test else ""))
        if masks:
            left, right = (list(COLORS).index(word) for word in words)
            mask = np.where(np.arange(image.width) < edge_column, left, right).astype(np.uint8)
            (directory / "masks").mkdir(exist_ok=True)
            Image.fromarray(np.tile(mask, (image.height, 1))).save(directory / "masks" / f"{seed:03}.png")
            (directory / "classes.txt").write_text("\n".join(COLORS))
    write_manifest(directory, rows)
    return directory


def strip_png_metadata(directory):
    """Re-save each PNG without metadata, so that exported label maps count as the user's masks."""
    for path in directory.rglob("*.png"):
        with Image.open(path) as image:
            image.copy().save(path)


def write_manifest(directory, rows):
    with (directory / "keywords.csv").open("w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows(rows)


def make_photo(index, keywords=(), **fields):
    return Photo(Path(f"{index}.png"), f"{index}.png", f"{index:08}", 8, 8, tuple(keywords), **fields)


def make_features(descriptors, levels=None):
    descriptors = np.asarray(descriptors, np.float32)
    photo_count, segment_count, _ = descriptors.shape
    levels = levels or (segment_count,)
    areas = np.concatenate([np.full(level, 1 / level, np.float32) for level in levels])
    return Features(levels, descriptors, descriptors.mean(axis=1), np.tile(areas, (photo_count, 1)))


def make_training_set(descriptors, keywords, levels=None):
    vocabulary = tuple(sorted({word for words in keywords for word in words}))
    photos = tuple(make_photo(index, words) for index, words in enumerate(keywords))
    features = make_features(descriptors, levels)
    return TrainingSet(
        photos,
        vocabulary,
        KeywordMatrix.from_keywords(keywords, vocabulary),
        features,
        np.arange(len(photos)),
    )


def make_regions(descriptors):
    """Make one level of equally wide stripes from descriptors of shape (segment_count, feature_count)."""
    descriptors = np.asarray(descriptors, np.float32)
    stripes = np.arange(len(descriptors), dtype=np.uint8).reshape(1, 1, -1)
    return Regions((len(descriptors),), stripes, descriptors, descriptors.mean(axis=0))


def make_noisy_descriptors(count, seed, words=8, noise=0.5, width=160):
    """Make descriptors, shape (count, 4, width), and keywords. A photo has two words, two segments each."""
    prototypes = np.random.default_rng(0).normal(size=(words, width))
    rng = np.random.default_rng(seed)
    word_indices = np.array([rng.choice(words, 2, replace=False) for _ in range(count)])
    descriptors = prototypes[np.repeat(word_indices, 2, axis=1)] + rng.normal(0, noise, (count, 4, width))
    return descriptors, [[f"w{word}" for word in pair] for pair in word_indices]
