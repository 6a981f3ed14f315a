"""`regionlens audit`."""

import shutil

from engine import load_dataset
from tests.synthetic_data import COLORS, make_two_color_photo, write_dataset


def test_audit_lists_planted_errors_until_they_are_fixed_and_exported(regionlens, tmp_path):
    photos = write_dataset(tmp_path / "photos", 60, test=5)
    _, (left_word, right_word), edge_column = make_two_color_photo(0)
    wrong_word = next(word for word in COLORS if word not in (left_word, right_word))
    table = photos / "keywords.csv"
    content = table.read_text().replace(
        f"000.png,{left_word};{right_word}", f"000.png,{left_word};{wrong_word}"
    )
    table.write_text(content)
    shutil.copy(photos / "001.png", photos / "059.png")
    table.write_text(content := content[: content.index("059.png")] + "059.png,,test\n")
    arguments = "audit", photos, "--descriptor", "classic", "--jobs", 1

    report = regionlens(*arguments, "--json", "-").json
    scores = [issue["score"] for issue in report["issues"]]
    assert scores == sorted(scores, reverse=True)
    issues = {issue["kind"]: issue for issue in report["issues"][:2]}
    assert {kind: (issue["path"], issue["word"]) for kind, issue in issues.items()} == {
        "wrong": (str(photos / "000.png"), wrong_word),
        "missing": (str(photos / "000.png"), right_word),
    }
    assert issues["missing"]["region"]["box"][0] >= edge_column - 3
    duplicate = report["duplicates"][0]
    assert (duplicate["path"], duplicate["other_path"]) == (str(photos / "059.png"), str(photos / "001.png"))
    assert f"missing  {right_word}  {photos / '000.png'}" in regionlens(*arguments).out

    regionlens("review", photos, "--reject", wrong_word, "--photos", "000.png")
    regionlens("review", photos, "--accept", right_word, "--photos", "000.png")
    assert "000.png" not in [issue["name"] for issue in regionlens(*arguments, "--json", "-").json["issues"]]
    refused = regionlens(*arguments, "--export-keywords", table)
    assert (refused.status, table.read_text()) == (1, content)
    assert regionlens(*arguments, "--export-keywords", "corrected.csv").status == 0
    assert load_dataset("corrected.csv", apply_review=False).photos[0].keywords == (left_word, right_word)
