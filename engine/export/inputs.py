"""Validation of an export's annotations, and provenance text for figure footers and tables."""

from collections.abc import Sequence
from typing import Any

from engine.analysis.annotations import Annotations, WordsAndLabels
from engine.inference.annotation import Annotation
from engine.models.method import Method
from engine.types.thresholds import NO_WORD_THRESHOLDS, Thresholds
from engine.utils.validation import parse_list
from engine.visualization.messages import describe_word_thresholds


def check_annotations(annotations: Any) -> Sequence[Annotation]:
    """Convert one annotation or an iterable of them to a sequence. Lazy `Annotations` stay lazy."""
    return (
        annotations
        if isinstance(annotations, Annotations)
        else parse_list("annotations", annotations, Annotation)
    )


def check_word_annotations(annotations: Any) -> Sequence[Annotation | WordsAndLabels]:
    """Convert as `check_annotations` does, but also accept a list of `WordsAndLabels`, which has no maps."""
    if isinstance(annotations, list) and all(isinstance(item, WordsAndLabels) for item in annotations):
        return annotations
    return check_annotations(annotations)


def describe_method(
    method: Method, *thresholds: float, word_thresholds: Thresholds = NO_WORD_THRESHOLDS
) -> list[str]:
    """Return phrases such as "dinov2 + learned", "levels 4, 6, 8" and "confidence threshold 0.3"."""
    phrases = [str(method), f"levels {', '.join(map(str, method.levels))}"]
    if thresholds:
        phrases.append(
            f"{method.threshold_name} {', '.join(f'{value:g}' for value in sorted(set(thresholds)))}"
        )
    return [*phrases, describe_word_thresholds(word_thresholds)] if word_thresholds else phrases


def describe_split(split: str, photo_count: int) -> str:
    return f"{split} split, {photo_count:,} photo{'s' * (photo_count != 1)}"
