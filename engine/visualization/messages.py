"""The wording of diagnostics and metrics for users. No model imports this module."""

from collections.abc import Sequence

from engine.models.diagnostics import (
    Diagnostic,
    Note,
    OutOfDistributionPhotos,
    PartialLabels,
    UninformativeKeywords,
    UnlabeledCause,
    UnlabeledReason,
    ZeroShotScores,
)
from engine.models.threshold_curves import ThresholdCurves
from engine.models.threshold_tuning import ThresholdTuning
from engine.types.thresholds import Thresholds

_MAX_LISTED_WORDS = 8
_MIN_PHOTO_COUNT = 10  # Metrics on fewer held-out photos are not reported.
_MIN_NEGATIVE_COUNT = 10  # Precision needs at least this many negative (photo, word) pairs.
_MIN_THRESHOLD_CHANGE = 0.05
_UNLABELED_TEMPLATES = {
    UnlabeledCause.CORRECTED: "You said that it is not one of these words.",
    UnlabeledCause.NO_MATCH: "It matches no training photo at this threshold.",
    UnlabeledCause.CONTEXT: "The photo has “{word}”, but this looks more like what is around it.",
    UnlabeledCause.NO_SIMILAR_WORD: "It looks like none of the words.",
    UnlabeledCause.BELOW_THRESHOLD: "Its best word, “{word}”, is under the threshold.",
    UnlabeledCause.BACKGROUND: "It looks more like no word than like any.",
}


def describe_unlabeled_reason(reason: UnlabeledReason | None) -> str:
    return _UNLABELED_TEMPLATES[reason.cause].format(word=reason.best_word) if reason else ""


def describe_diagnostic(diagnostic: Diagnostic) -> Note | None:
    """Convert a training diagnostic to a note, or to None if there is nothing to report."""
    match diagnostic:
        case PartialLabels():
            return Note(
                "partial",
                "No photos are fully keyworded, so precision cannot be measured for a word that is "
                "unreviewed on some.",
            )
        case OutOfDistributionPhotos(fraction):
            return Note(
                "partial",
                f"About {round(fraction, 1):.0%} of the photos without keywords seem to show none of the "
                "words. Held-out photos all show one, so their figures leave out mistakes on such photos.",
            )
        case ZeroShotScores(photo_count, vocabulary, _) if photo_count < _MIN_PHOTO_COUNT:
            text = (
                "Scores are estimates from the words' meanings. Accept or reject words on "
                f"{_MIN_PHOTO_COUNT} or more photos and train again, to check them."
            )
            return Note("estimates", text, vocabulary)
        case ZeroShotScores(_, _, words) if words:
            text = f"Scores are estimates for words that no photo has as a keyword {summarize_words(words)}."
            return Note("estimates", text, words)
        case UninformativeKeywords(words) if words:
            return Note(
                "uninformative",
                f"Keywords that say nothing about the picture are not learned {summarize_words(words)}. "
                "A photo that has no others counts as having no keywords.",
                words,
            )
    return None


def summarize_words(words: Sequence[str]) -> str:
    """Format the word count and the first `_MAX_LISTED_WORDS` words."""
    return (
        f"({len(words)}): "
        + ", ".join(words[:_MAX_LISTED_WORDS])
        + (", ..." if len(words) > _MAX_LISTED_WORDS else "")
    )


def find_unsupported_metrics(curves: ThresholdCurves) -> dict[str, str]:
    """Map each metric that these photos cannot support to the reason, which is shown instead."""
    metric_names: tuple[str, ...]
    support = curves.keyword_counts[curves.is_scored]
    if curves.photo_count < _MIN_PHOTO_COUNT:
        reason = (
            f"There are too few photos to check against ({curves.photo_count}; it takes {_MIN_PHOTO_COUNT})."
        )
        metric_names = ("precision", "recall", "f1")
    elif not curves.is_precision_known:
        reason = (
            f"Precision cannot be measured: mark {_MIN_PHOTO_COUNT} photos as fully keyworded, "
            "and train again."
        )
        metric_names = ("precision", "f1")
    elif curves.photo_count * int((support > 0).sum()) - int(support.sum()) < _MIN_NEGATIVE_COUNT:
        reason = "Precision cannot be measured, since next to none of the checked photos lacks a word."
        metric_names = ("precision", "f1")
    else:
        return {}
    return {prefix + metric_name: reason for metric_name in metric_names for prefix in ("", "micro_")}


def describe_held_out_metrics(curves: ThresholdCurves, threshold: float) -> str:
    """Describe precision and recall in a sentence, or the reason that they are unavailable."""
    metrics, reasons = curves.get_metrics_at(threshold), find_unsupported_metrics(curves)
    if "recall" in reasons:
        return reasons["recall"]
    keyword_count = curves.keyword_counts[curves.is_scored].sum()
    recall_text = (
        f"{metrics['correct_words']} of {keyword_count} keywords on {curves.photo_count} held-out photos"
    )
    if "precision" in reasons:
        return f"It finds {recall_text}. {reasons['precision']}"
    return (
        f"It finds {recall_text}. The held-out precision is {metrics['micro_precision']:.2f} and recall "
        f"{metrics['micro_recall']:.2f} over all words given, or {metrics['precision']:.2f} and "
        f"{metrics['recall']:.2f} as means per word."
    )


def describe_word_thresholds(word_thresholds: Thresholds) -> str:
    """Return a phrase such as "own thresholds for 3 words", or "" if there are none."""
    if not (word_count := len(word_thresholds)):
        return ""
    return "own threshold for 1 word" if word_count == 1 else f"own thresholds for {word_count:,} words"


def describe_tuning(tuning: ThresholdTuning) -> list[str]:
    """Return sentences on the outcome of `tuning`, with the words that may miss the target."""
    sentences = [f"Each word now has its own threshold, for a precision of {tuning.target_precision:g}."]
    for text, words in (
        ("Too few held-out examples to check it", tuning.untunable_words),
        ("No threshold reliably reaches it", tuning.unreachable_words),
    ):
        if words:
            sentences.append(f"{text} {summarize_words(words)}.")
    return sentences


def describe_threshold_change(name: str, old_threshold: float, new_threshold: float) -> Note | None:
    """Describe a threshold change after retraining. Returns None below `_MIN_THRESHOLD_CHANGE`."""
    if abs(new_threshold - old_threshold) < _MIN_THRESHOLD_CHANGE:
        return None
    return Note(
        "threshold",
        f"The {name} moved from {old_threshold:g} to {new_threshold:g}, "
        "which changes all words' suggestions.",
    )
