"""Applying a dataset's renamed and merged keywords to a space that was trained before them."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from engine.inference.space import Space
from engine.models.diagnostics import Note
from engine.models.learned.adapter_renaming import rename_adapter_words
from engine.models.renamed_rule import RenamedRule
from engine.models.threshold_curves import ThresholdCurves
from engine.types.dataset import Dataset
from engine.types.keyword_matrix import KeywordMatrix
from engine.types.thresholds import NO_WORD_THRESHOLDS
from engine.types.vocabulary import normalize_word, rename_classes


def apply_renames(space: Space, dataset: Dataset) -> Space:
    """Return `space` with the words of `dataset.renamed_words` renamed, or itself if none applies."""
    if _has_renames(space, dataset.renamed_words) or not (new_names := _find_new_names(space, dataset)):
        return space
    names = [new_names.get(word, word) for word in space.vocabulary]
    spellings = {normalize_word(name): name for name in names}
    spellings |= {normalize_word(word): word for word in space.vocabulary if word not in new_names}
    vocabulary, index_by_key = tuple(spellings.values()), {key: index for index, key in enumerate(spellings)}
    word_map = np.array([index_by_key[normalize_word(name)] for name in names], np.int32)
    new_names = {word: spellings.get(normalize_word(name), name) for word, name in new_names.items()}
    index, keywords = space.training_index, space.training_index.keywords
    rule = RenamedRule(
        space.rule,
        word_map,
        tuple(sorted(dataset.renamed_words.items())),
        space.vocabulary,
        index,
        space.validation,
        space.classes,
        space.notes,
        space.saved_colors,
        space.mask_adapter,
    )
    notes = [
        replace(note, words=tuple(dict.fromkeys(new_names.get(word, word) for word in note.words)))
        for note in space.notes
    ]
    if merged_words := tuple(vocabulary[word_index] for word_index in np.flatnonzero(rule.is_merged)):
        text = f"Validation omits merged words until the next training: {', '.join(merged_words)}."
        notes.append(Note("merged", text, merged_words))
    saved_colors = {
        new_names.get(word, word): color
        for word, color in space.saved_colors
        if word not in new_names or new_names[word] not in merged_words  # A merge keeps the target's color.
    }
    merged_keywords = KeywordMatrix.from_pairs(
        keywords.photo_indices, word_map[keywords.word_indices], len(keywords), len(vocabulary)
    )
    # A merge keeps the target's threshold.
    moved_thresholds = {
        name: space.word_thresholds[word]
        for word, name in new_names.items()
        if word in space.word_thresholds and name not in merged_words
    }
    word_thresholds = space.word_thresholds.with_values(dict.fromkeys(new_names)).with_values(
        moved_thresholds
    )
    return replace(
        space,
        vocabulary=vocabulary,
        rule=rule,
        training_index=replace(index, keywords=merged_keywords),
        validation={
            name: _rename_curves(curves, rule, vocabulary) for name, curves in space.validation.items()
        },
        classes=rename_classes(space.classes, {normalize_word(old): new for old, new in new_names.items()}),
        notes=tuple(notes),
        mask_adapter=space.mask_adapter and rename_adapter_words(space.mask_adapter, new_names),
        saved_colors=tuple(sorted(saved_colors.items())),
    ).replace_word_thresholds(word_thresholds)


def revert_renames(space: Space, renamed_words: Mapping[str, str]) -> Space:
    """Reverse `apply_renames` for a dataset with `renamed_words`. Renames from another dataset stay."""
    rule = space.rule
    if not (isinstance(rule, RenamedRule) and _has_renames(space, renamed_words)):
        return space
    source_thresholds = {
        word: space.word_thresholds.get(space.vocabulary[word_index])
        for word, word_index in zip(rule.vocabulary, rule.word_map.tolist(), strict=True)
    }
    return replace(
        space,
        vocabulary=rule.vocabulary,
        rule=rule.rule,
        training_index=rule.training_index,
        validation=rule.validation,
        classes=rule.classes,
        notes=rule.notes,
        saved_colors=rule.saved_colors,
        mask_adapter=rule.mask_adapter,
    ).replace_word_thresholds(NO_WORD_THRESHOLDS.with_values(source_thresholds))


def _has_renames(space: Space, renamed_words: Mapping[str, str]) -> bool:
    return isinstance(space.rule, RenamedRule) and dict(space.rule.renames) == renamed_words


def _find_new_names(space: Space, dataset: Dataset) -> dict[str, str]:
    """Map the space's outdated words to their new names.

    A former name may have been reused before training. Its training photos then have it at least as often
    as the new name.
    """
    new_names = {
        word: name
        for word in (space.label_vocabulary if dataset.renamed_words else ())
        if (name := dataset.renamed_words.get(normalize_word(word), word)) != word
    }
    keywords_by_digest = {photo.digest: photo.keywords for photo in dataset.photos} if new_names else {}
    index = space.training_index

    def is_reused(word: str) -> bool:
        is_entry = index.keywords.word_indices == space.label_vocabulary.index(word)
        digests = (
            index.digests[photo_index] for photo_index in index.keywords.photo_indices[is_entry].tolist()
        )
        counts = Counter(
            normalize_word(keyword) for digest in digests for keyword in keywords_by_digest.get(digest, ())
        )
        key, new_key = normalize_word(word), normalize_word(new_names[word])
        return key != new_key and counts[key] >= max(counts[new_key], 1)

    return {word: name for word, name in new_names.items() if not is_reused(word)}


def _rename_curves(
    curves: ThresholdCurves, rule: RenamedRule, vocabulary: tuple[str, ...]
) -> ThresholdCurves:
    """Reindex `curves`. A merged word gets zero counts, because those of a union cannot be derived."""
    indices, is_scored = rule.source_indices, ~rule.is_merged
    return replace(
        curves,
        vocabulary=vocabulary,
        keyword_counts=curves.keyword_counts[indices] * is_scored,
        predicted_counts=curves.predicted_counts[:, indices] * is_scored,
        correct_counts=curves.correct_counts[:, indices] * is_scored,
        unverified_indices=tuple(sorted(set(rule.word_map[list(curves.unverified_indices)].tolist()))),
    )
