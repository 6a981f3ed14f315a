import pytest

from engine.utils.resource_paths import DEMO_DIRECTORY


def test_search_by_text_lists_paths_and_scores_best_first(regionlens):
    images = regionlens("search", "penguin", "--json", "-", DEMO_DIRECTORY / "photos").json["images"]
    assert images[0]["path"] == str(DEMO_DIRECTORY / "photos" / "penguin.jpg")
    assert len(images) == len(list((DEMO_DIRECTORY / "photos").iterdir()))
    assert images == sorted(images, key=lambda image: -image["score"])
    lines = regionlens("search", "penguin", DEMO_DIRECTORY / "photos", "--top", 2).out.splitlines()
    assert len(lines) == 2
    assert "penguin.jpg  (at {},{} size {}×{})".format(*images[0]["box"]) in lines[0]


def test_search_by_photo_or_pixel(regionlens, photos):
    options = ("--descriptor", "classic", "--json", "-", "--top", 3)
    command = ("search", "--like", photos / "003.png", photos, *options)
    assert regionlens(*command).json["images"][0]["name"] == "003.png"
    x, y, width, height = regionlens(*command, "--at", "70,40").json["images"][0]["box"]
    assert 20 < x <= 70 < x + width
    assert y <= 40 < y + height
    assert "outside 003.png, which is 72×48" in regionlens(*command, "--at", "72,0").err
    assert "outside 003.png" in regionlens(*command, "--at", "nan,0").err


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("photos", 2, "needs a phrase"),
        ("red photos --at 1,1", 2, "--at goes with --like"),
        ("red photos --bogus", 2, "unrecognized"),
        ("red photos --descriptor classic", 1, "--descriptor semantic"),
        ("--like photos photos", 1, "is a folder"),
    ],
)
def test_search_reports_invalid_arguments(regionlens, photos, command, status, message):
    result = regionlens("search", *command.split())
    assert result.status == status
    assert message in result.err
