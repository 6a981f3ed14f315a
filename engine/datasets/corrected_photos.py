"""Adding the photos that have point prompts to a dataset that holds only part of a collection."""

from dataclasses import replace

from engine.datasets.load import load_photos
from engine.review.reader import ReviewReader
from engine.types.dataset import Dataset, get_relative_name


def add_corrected_photos(dataset: Dataset) -> Dataset:
    """Append the other photos that have point prompts in the dataset's review files.

    Point prompts adapt the model, so without these photos a label map would depend on which other photos were
    loaded with it.
    """
    corrected_paths = (
        ReviewReader(dataset).find_corrected_paths().difference(photo.path for photo in dataset.photos)
    )
    if not (paths := sorted(path for path in corrected_paths if path.is_file())):
        return dataset
    loaded_photos = load_photos(
        paths, cache=dataset.cache, jobs=1, encoding=dataset.origin.options.encoding
    ).photos
    renamed_photos = (
        replace(photo, name=get_relative_name(dataset.root, photo.path)) for photo in loaded_photos
    )
    return replace(dataset, photos=(*dataset.photos, *renamed_photos))
