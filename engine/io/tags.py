"""Keywords as photo managers store them: a flat list and a hierarchy."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from engine.types.vocabulary import clean_word, normalize_word

PREDICTION_BRANCH = "regionlens"
# Photo managers copy a tree's leaves into flat lists, so the marker must be part of the leaf.
SUGGESTION_SUFFIX = f" ({PREDICTION_BRANCH})"
IPTC_MAX_KEYWORD_BYTES = 64  # Writers truncate longer keywords.
_INTERNAL_TAG_ROOTS = ("darktable", "_digikam_internal_tags_")
# Photo managers split keywords at these characters, so a suggestion has a Unicode homoglyph for each.
_SEPARATORS = str.maketrans("|/\\,;", "\u2223\u2215\u2216\uff0c\uff1b")

KeywordPath = tuple[str, ...]  # From the top of the tree down to one keyword.


@dataclass(frozen=True)
class Tags:
    flat: tuple[str, ...] = ()
    tree: tuple[KeywordPath, ...] = ()

    @classmethod
    def from_lists(cls, flat: Iterable[str] = (), tree: Iterable[Sequence[str]] = ()) -> "Tags":
        """Clean and deduplicate keywords. A flat entry such as `Animals|heron` becomes a path in the tree."""
        words = [clean_word(word) for word in flat]
        paths = [*tree, *(word.split("|") for word in words if "|" in word)]
        keyword_paths = (tuple(filter(None, map(clean_word, path))) for path in paths)
        return cls(
            tuple(dict.fromkeys(word for word in words if word and "|" not in word)),
            tuple(dict.fromkeys(filter(None, keyword_paths))),
        )

    def __add__(self, other: "Tags") -> "Tags":
        return (
            Tags.from_lists(self.flat + other.flat, self.tree + other.tree)
            if self and other
            else self or other
        )

    def __bool__(self) -> bool:
        return bool(self.flat or self.tree)

    def filter_user_tags(self, *, trust_flat_list: bool = False) -> "Tags":
        """Remove our suggestions and photo managers' internal tags. Apply it to one file at a time.

        Version 0.1 wrote `regionlens|heron`, so a flat `heron` in the same file may be a photo manager's
        copy. It is kept only if `trust_flat_list`.
        """
        kept_paths = tuple(path for path in self.tree if not (is_prediction(path) or _is_internal_tag(path)))
        dropped_paths = (
            path
            for path in self.tree
            if _is_internal_tag(path) or (is_legacy_prediction(path) and not trust_flat_list)
        )
        flat_copy_keys = collect_normal_forms(dropped_paths) - collect_normal_forms(kept_paths) | {
            PREDICTION_BRANCH
        }
        flat = (
            word
            for word in self.flat
            if normalize_word(word) not in flat_copy_keys and not is_suggestion(word)
        )
        return Tags(tuple(flat), kept_paths)

    def remove_keywords(self, should_remove: Callable[[str], bool]) -> "Tags":
        """Remove the matching keywords, and the flat copies of parents that no remaining path contains."""
        kept_paths = tuple(path for path in self.tree if not should_remove(path[-1]))
        kept_keys = collect_normal_forms(kept_paths)
        orphan_keys = collect_normal_forms(self.tree) - kept_keys
        flat = (
            word
            for word in self.flat
            if normalize_word(word) in kept_keys
            or not (normalize_word(word) in orphan_keys or should_remove(word))
        )
        return Tags(tuple(flat), kept_paths)

    def get_flat_only_keywords(self) -> list[str]:
        """Return the flat keywords that are not in the tree."""
        tree_keys = collect_normal_forms(self.tree)
        return [word for word in self.flat if normalize_word(word) not in tree_keys]

    def get_keyword_paths(self) -> list[KeywordPath]:
        return [*self.tree, *((word,) for word in self.get_flat_only_keywords())]

    def get_leaf_keywords(self) -> list[str]:
        """Return the keywords to learn. A parent is included only if a path ends at it."""
        return (
            list(dict.fromkeys(path[-1] for path in self.get_keyword_paths()))
            if self.tree
            else list(self.flat)
        )


def collect_normal_forms(keyword_paths: Iterable[KeywordPath]) -> set[str]:
    return set(map(normalize_word, chain.from_iterable(keyword_paths)))


def make_suggestion_path(word: str) -> KeywordPath:
    """Make `regionlens|heron (regionlens)`, escaped and shortened so that no program splits or cuts it."""
    max_bytes = IPTC_MAX_KEYWORD_BYTES - len(SUGGESTION_SUFFIX)
    leaf = clean_word(word.translate(_SEPARATORS)).encode()[:max_bytes].decode(errors="ignore")
    return PREDICTION_BRANCH, (leaf.rstrip() or "?") + SUGGESTION_SUFFIX


def is_suggestion(word: str) -> bool:
    return normalize_word(word).endswith(SUGGESTION_SUFFIX)


def is_prediction(path: Sequence[str]) -> bool:
    return normalize_word(path[0]) == PREDICTION_BRANCH or is_suggestion(path[-1])


def is_legacy_prediction(path: Sequence[str]) -> bool:
    """Check for a prediction of version 0.1, whose leaf has no suffix to distinguish it from a keyword."""
    return len(path) > 1 and normalize_word(path[0]) == PREDICTION_BRANCH and not is_suggestion(path[-1])


def find_common_parents(trees: Iterable[Iterable[KeywordPath]]) -> dict[str, KeywordPath]:
    """Find each word's most frequent parent path, by normalized word. Omit words with a tie."""
    parent_counts: dict[str, Counter[KeywordPath]] = {}
    for path, count in Counter(chain.from_iterable(trees)).items():
        for depth in range(1, len(path)):
            parent_counts.setdefault(normalize_word(path[depth]), Counter())[path[:depth]] += count
    ranked = {key: [*counts.most_common(2), ((), 0)] for key, counts in parent_counts.items()}
    return {key: first[0] for key, (first, second, *_) in ranked.items() if first[1] > second[1]}


def _is_internal_tag(path: KeywordPath) -> bool:
    return normalize_word(path[0]) in _INTERNAL_TAG_ROOTS
