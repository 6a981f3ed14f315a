import pytest

from engine.types.vocabulary import parse_keyword_input


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("trees, flowers", ["trees", "flowers"]),
        (" trees;flowers ;, Trees,", ["trees", "flowers"]),
        ("山、川\uff0c海", ["山", "川", "海"]),
        ("polar bear", ["polar bear"]),
        ("SKY", ["sky"]),
        ("paris, france", ["Paris, France"]),
        ("tower; paris, france", ["tower", "Paris, France"]),
        ('"Rome, Italy", sky', ["Rome, Italy", "sky"]),
        ('12" record', ['12" record']),
        (" , ", []),
    ],
)
def test_parse_keyword_input_splits_and_respells(text, expected):
    assert parse_keyword_input(text, known=["sky", "Paris, France"]) == expected
