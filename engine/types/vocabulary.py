"""Word normalization, keyword parsing and counting, and the keywords' verification of predictions."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import lru_cache
from typing import Literal

from engine.types.dataset import Dataset, Photo
from engine.utils.validation import ArgumentError, check_type

VOID = -1  # The class index of ground-truth pixels that are not scored.
BACKGROUND = "background"
MIN_EXAMPLE_COUNT = 5  # A word on fewer training photos than this is flagged.

_CONTROL_CHARACTERS = dict.fromkeys((*range(0x20), *range(0x7F, 0xA0)), " ")
_INVISIBLE_CHARACTERS = dict.fromkeys(
    (0xAD, 0x200B, 0x200E, 0x200F, 0x2060, 0xFEFF, 0xFFFE, 0xFFFF, *range(0xD800, 0xE000))
)
_CLEANUP_TABLE = {**_CONTROL_CHARACTERS, **_INVISIBLE_CHARACTERS}


@lru_cache(maxsize=2**16)
def clean_word(word: str) -> str:
    """Normalize to Unicode NFC, collapse whitespace and remove invisible characters."""
    return unicodedata.normalize("NFC", " ".join(word.translate(_CLEANUP_TABLE).split()))


@lru_cache(maxsize=2**16)
def normalize_word(word: str) -> str:
    """Return the comparison key: equal for `Sky` and ` sky`, and for composed and decomposed accents."""
    # Not casefold(), which would make one word of "Maße" and "Masse".
    return unicodedata.normalize("NFC", clean_word(word).lower())


def find_common_spellings(words: Iterable[str]) -> dict[str, str]:
    """Map each normalized word to its most frequent spelling. Lowercase wins a tie."""
    counts: Counter[str] = Counter()
    for word, count in Counter(words).items():
        counts[clean_word(word)] += count
    return {normalize_word(word): word for word in sorted(counts, key=lambda word: (counts[word], word))}


def respell_keywords(vocabulary: Iterable[str], dataset: Dataset) -> Dataset:
    """Respell the dataset's keywords as in `vocabulary` (`Sky` to `sky`). Review keeps those spellings."""
    words = tuple(vocabulary)
    if words == dataset.spellings:
        return dataset
    spellings = {normalize_word(word): word for word in words}
    used_words = {word for photo in dataset.photos for word in _get_photo_words(photo)}
    changes = {
        word: spellings[key]
        for word in used_words
        if spellings.get(key := normalize_word(word), word) != word
    }

    def respell_words(words: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(changes.get(word, word) for word in words)

    def respell_photo(photo: Photo) -> Photo:
        if changes.keys().isdisjoint(_get_photo_words(photo)):
            return photo
        return replace(
            photo,
            keywords=respell_words(photo.keywords),
            accepted=respell_words(photo.accepted),
            rejected=respell_words(photo.rejected),
            keywords_from_masks=respell_words(photo.keywords_from_masks),
            rejected_before_masks=respell_words(photo.rejected_before_masks),
            edits=photo.edits.replace_words(changes),
        )

    photos = tuple(map(respell_photo, dataset.photos)) if changes else dataset.photos
    return replace(dataset, photos=photos, spellings=words)


def _get_photo_words(photo: Photo) -> tuple[str, ...]:
    return photo.keywords + photo.accepted + photo.rejected + photo.edits.named_words


def rename_classes(classes: Sequence[str], renamed_words: Mapping[str, str]) -> tuple[str, ...]:
    """Apply `Dataset.renamed_words` to a class list. A merged class stays, so that no index changes."""
    names = list(classes)
    used_keys = {key for key in map(normalize_word, classes) if key not in renamed_words}
    for index, name in enumerate(classes):
        if (new_name := renamed_words.get(normalize_word(name))) and normalize_word(
            new_name
        ) not in used_keys:
            names[index] = new_name
            used_keys.add(normalize_word(new_name))
    return tuple(names)


def count_keywords(photos: Iterable[Photo]) -> Counter[str]:
    """Count the photos that have each keyword."""
    return Counter(word for photo in photos for word in photo.keywords)


def find_rare_keywords(dataset: Dataset) -> list[str]:
    """Find the keywords on fewer than `MIN_EXAMPLE_COUNT` training photos, in alphabetical order."""
    counts = count_keywords(dataset.training)
    return sorted(
        (word for word in count_keywords(dataset.photos) if counts[word] < MIN_EXAMPLE_COUNT),
        key=normalize_word,
    )


_QUOTED = re.compile(r'["“”]([^"“”]+)["“”]')
_SEMICOLONS = re.compile("[;\uff1b\t\r\n]")
_COMMAS = re.compile("[,\uff0c\u3001\u060c]")  # Includes the Chinese, Japanese and Arabic commas.


def parse_keyword_input(text: str, known: Iterable[str] = ()) -> list[str]:
    """Split at commas and semicolons, except within quotes or a known keyword, whose spelling is kept."""
    spellings = {normalize_word(word): word for word in known}

    def split_text(text: str, *separators: re.Pattern[str]) -> list[str]:
        if normalize_word(text) in spellings or not separators:
            return [text]
        return [word for part in separators[0].split(text) for word in split_text(part, *separators[1:])]

    words: dict[str, str] = {}
    parts = [text] if normalize_word(text) in spellings else _QUOTED.split(text)
    for index, part in enumerate(parts):
        for word in [part] if index % 2 else split_text(part, _SEMICOLONS, _COMMAS):
            if key := normalize_word(word):
                words.setdefault(key, spellings.get(key, clean_word(word)))
    return list(words.values())


PredictionOutcome = Literal["right", "wrong", ""]


def has_complete_keywords(photo: Photo) -> bool:
    """Check whether a word missing from the photo's keywords can be treated as absent."""
    return photo.is_fully_keyworded or (bool(photo.keywords) and not photo.is_partly_keyworded)


def find_unverified_words(
    scored_photos: Iterable[Photo], vocabulary: Sequence[str], all_photos: Iterable[Photo]
) -> tuple[int, ...]:
    """Find the indices of the words that some of `scored_photos` is not known either to show or to lack.

    A missing keyword means absence on a photo that is marked as fully keyworded. It also does on a photo that
    came with keywords, but only for words that some of `all_photos` came with: the others were not in use.
    """
    original_words = {word for photo in all_photos for word in photo.keywords if word not in photo.accepted}
    original_keys = set(map(normalize_word, original_words))
    unmarked = [photo for photo in scored_photos if not photo.is_fully_keyworded]
    partly_keyworded = [photo for photo in unmarked if not has_complete_keywords(photo)]

    def count_labels(photos: list[Photo]) -> Counter[str]:
        return Counter(
            key for photo in photos for key in set(map(normalize_word, photo.keywords + photo.rejected))
        )

    partial_counts, unmarked_counts = count_labels(partly_keyworded), count_labels(unmarked)
    return tuple(
        index
        for index, key in enumerate(map(normalize_word, vocabulary))
        if (
            partial_counts[key] < len(partly_keyworded)
            if key in original_keys
            else unmarked_counts[key] < len(unmarked)
        )
    )


def classify_prediction(word: str, photo: Photo, unverified_words: Collection[str]) -> PredictionOutcome:
    """Classify a predicted word as a true positive ("right"), a false positive ("wrong") or unknown ("")."""
    if normalize_word(word) in map(normalize_word, photo.keywords):
        return "right"
    is_absent = photo.is_fully_keyworded if word in unverified_words else has_complete_keywords(photo)
    return "wrong" if is_absent else ""


def get_rejected_indices(photo: Photo, vocabulary: tuple[str, ...]) -> list[int]:
    """Return the sorted indices of the words that must never be predicted for `photo`."""
    if not photo.rejected:
        return []
    word_indices = index_vocabulary(vocabulary)
    return sorted({word_indices[key] for key in map(normalize_word, photo.rejected) if key in word_indices})


@lru_cache(maxsize=4)
def index_vocabulary(vocabulary: tuple[str, ...]) -> dict[str, int]:
    """Map each normalized word to its index."""
    return {normalize_word(word): index for index, word in enumerate(vocabulary)}


def get_word_index(word: str, vocabulary: Sequence[str]) -> int:
    """Return the index of `word`, in any spelling, or raise `ArgumentError` with the closest match."""
    check_type("word", word, str)
    if word in vocabulary:
        return vocabulary.index(word)
    if (index := index_vocabulary(tuple(vocabulary)).get(normalize_word(word))) is None:
        hint = "".join(
            f" Did you mean {close_match!r}?" for close_match in get_close_matches(word, vocabulary, n=1)
        )
        raise ArgumentError(f"The space has not learned the word {word!r}.{hint}")
    return index
