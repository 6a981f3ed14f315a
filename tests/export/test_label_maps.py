from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from engine import load_dataset, train
from engine.export import label_maps
from engine.utils.arrays import resize_nearest


@pytest.mark.parametrize("core_count", [1, 3])
def test_iterate_label_maps_preserves_order_and_matches_full_size_maps(tmp_path, monkeypatch, core_count):
    monkeypatch.setattr(label_maps, "count_available_cores", lambda: core_count)
    space, annotations = train("demo"), []
    sizes = [(2301, 700), (900, 600), (60, 40), (900, 601), (60, 40), (60, 40), (700, 2301)]
    for index, (photo, size) in enumerate(zip(load_dataset("demo").test, sizes, strict=False)):
        resized_photo = replace(photo, path=tmp_path / f"{index}.jpg", width=size[0], height=size[1])
        Image.open(photo.path).resize(size).save(resized_photo.path)
        annotations.append(
            space.extract_and_predict(resized_photo, space.create_extractor()).annotate(space.threshold)
        )
    results = list(label_maps.iterate_label_maps(annotations))
    assert [annotation for annotation, _ in results] == annotations
    assert results[0][1].shape == (350, 1151)
    for (annotation, labels), size in zip(results, sizes, strict=True):
        assert np.array_equal(resize_nearest(labels, size), annotation.fused(size))
