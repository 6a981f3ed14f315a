import numpy as np
import pytest
from PIL import Image

from engine.datasets.ground_truth import load_ground_truth
from engine.datasets.load import load_dataset
from engine.utils.errors import RegionlensError
from tests.factories import make_xmp, save_photo


def load_with_mask(directory, values, classes="sky\r\nCow\r\n\r\n", photos=("images/a.jpg", "images/b.jpg")):
    for name in photos:
        save_photo(directory / name, size=(3, 1), xmp=make_xmp(["Sky"]))
    (directory / "masks").mkdir()
    Image.fromarray(np.array(values, np.uint8)).save(directory / "masks/a.png")
    (directory / "classes.txt").write_text(classes, encoding="utf-8-sig", newline="")
    dataset = load_dataset(directory)
    return load_ground_truth(dataset), dataset.photos


def test_ground_truth_pairs_masks_and_uses_keyword_spelling(tmp_path):
    truth, (masked_photo, unmasked_photo) = load_with_mask(tmp_path, [[0, 1, 255]])
    assert (truth.classes, truth.load_mask(masked_photo).tolist(), truth.load_mask(unmasked_photo)) == (
        ("Sky", "Cow"),
        [[0, 1, -1]],
        None,
    )


def test_ground_truth_ignores_mask_matching_two_photos(tmp_path):
    assert load_with_mask(tmp_path, [[0, 1, 255]], photos=("x/a.jpg", "y/a.jpg"))[0] is None


def test_ground_truth_is_none_without_masks(tmp_path):
    save_photo(tmp_path / "a.jpg")
    assert load_ground_truth(load_dataset(tmp_path)) is None


@pytest.mark.parametrize(
    ("values", "message"),
    [([[0, 1, 2]], "holds the value 2"), ([[0, 1]], "is 2×1"), ([[[0] * 3] * 3], "colours")],
)
def test_load_mask_rejects_invalid_mask(tmp_path, values, message):
    truth, (masked_photo, _) = load_with_mask(tmp_path, values)
    with pytest.raises(RegionlensError, match=message):
        truth.load_mask(masked_photo)


def test_class_list_rejects_empty_line(tmp_path):
    with pytest.raises(RegionlensError, match="line 2 is empty"):
        load_with_mask(tmp_path, [[0, 1, 255]], classes="sky\n\ncow\n")
