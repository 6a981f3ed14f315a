"""End to end: train on partly keyworded photos, review the suggestions and write them to XMP sidecars."""

from pathlib import Path

import pytest

from engine.regions.extractor import Extractor
from tests.export.factories import snapshot_directory
from tests.factories import make_xmp, read_tags_with_exiftool
from tests.synthetic_data import make_two_color_photo

KEYWORDED_COUNT, PHOTO_COUNT = 30, 45


@pytest.fixture(name="photo_directory")
def create_photo_directory(tmp_path):
    """Keywords are embedded in a third of the keyworded photos, and in sidecars of both namings otherwise."""
    directory = tmp_path / "Obrázky"
    for seed in range(PHOTO_COUNT):
        image, words, _ = make_two_color_photo(seed)
        path = directory / ("done" if seed < KEYWORDED_COUNT else "new") / f"{seed:02}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        is_embedded = seed < KEYWORDED_COUNT and seed % 3 == 0
        image.save(path, quality=95, xmp=make_xmp(words) if is_embedded else b"")
        if seed < KEYWORDED_COUNT and not is_embedded:
            hierarchical_keywords = [f"Colours|{word}" for word in words] + ["darktable|format|jpg"]
            path.with_suffix(".xmp" if seed % 3 == 1 else ".jpg.xmp").write_bytes(
                make_xmp(tree=hierarchical_keywords)
            )
    (directory / "new/broken.jpg").write_bytes(b"\xff\xd8\xff")
    return directory


def test_keywords_are_learned_reviewed_and_written_back(regionlens, photo_directory, monkeypatch):
    def run_and_index_by_seed(*arguments):
        return {
            int(Path(record["path"]).stem): record
            for record in regionlens(*arguments, "--json", "-").json["images"]
        }

    def read_keywords():
        return {
            seed: set(record["keywords"])
            for seed, record in run_and_index_by_seed("inspect", photo_directory).items()
        }

    def predict_suggestions():
        records = run_and_index_by_seed("annotate", "my.space", photo_directory / "new")
        return {seed: {word["word"] for word in record["words"]} for seed, record in records.items()}

    originals = snapshot_directory(photo_directory)
    true_words = {seed: set(make_two_color_photo(seed)[1]) for seed in range(PHOTO_COUNT)}
    expected = {seed: words if seed < KEYWORDED_COUNT else set() for seed, words in true_words.items()}
    assert read_keywords() == expected

    train_arguments = ("train", photo_directory, "--descriptor", "classic", "--out", "my.space")
    assert "broken.jpg" in regionlens(*train_arguments).err
    assert predict_suggestions() == {seed: true_words[seed] for seed in range(KEYWORDED_COUNT, PHOTO_COUNT)}

    monkeypatch.setattr(Extractor, "_describe", lambda *_: pytest.fail("A photo was segmented again."))
    rejected_seed, *accepted_seeds = (
        seed for seed in range(KEYWORDED_COUNT, PHOTO_COUNT) if "red" in true_words[seed]
    )
    regionlens("review", photo_directory, "--reject", "red", "--photos", f"{rejected_seed}.jpg")
    regionlens("review", photo_directory, "--accept", "Red", "--space", "my.space", "--above", "0.6")
    regionlens("review", photo_directory, "--accept", "mistake", "--photos", photo_directory / "new")
    regionlens("review", photo_directory, "--undo")
    expected |= {seed: {"red"} for seed in accepted_seeds}
    assert accepted_seeds
    assert read_keywords() == expected
    assert f"photos: {KEYWORDED_COUNT + len(accepted_seeds)}," in regionlens(*train_arguments).err
    assert predict_suggestions()[rejected_seed] == true_words[rejected_seed] - {"red"}

    before = snapshot_directory(photo_directory)
    assert (
        f"{accepted_seeds[0]}.jpg.xmp"
        in regionlens("annotate", "my.space", photo_directory, "--xmp", "--dry-run").out
    )
    assert snapshot_directory(photo_directory) == before
    regionlens("annotate", "my.space", photo_directory, "--xmp")
    written = snapshot_directory(photo_directory)
    assert "Sidecars changed: 0." in regionlens("annotate", "my.space", photo_directory, "--xmp").err
    assert snapshot_directory(photo_directory) == written
    assert read_keywords() == expected
    sidecar, (other_word,) = f"new/{accepted_seeds[0]}.jpg.xmp", true_words[accepted_seeds[0]] - {"red"}
    assert f"regionlens|{other_word}".encode() in written[sidecar]

    regionlens("unannotate", photo_directory)
    after = snapshot_directory(photo_directory)
    assert not any(b"regionlens|" in content for content in after.values())
    assert all(after[name] == content for name, content in originals.items() if name.endswith(".jpg"))
    (photo_directory / "regionlens-review.jsonl").unlink()
    assert read_keywords() == expected
    assert read_tags_with_exiftool(photo_directory / sidecar)["Subject"] == "red"
