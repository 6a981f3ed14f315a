"""Definitions of the terms and metrics that the window shows, for tooltips and the help dialog."""

TERMS = {
    "Keyword": "A label given by a person, for a whole photo.",
    "Word": "A label predicted for a segment or a photo.",
    "K": "The number of segments that a photo is divided into. Each K is one level.",
    "Fused": "One label map that combines all levels. It is the map that is exported.",
    "Multi-Seg": "Prediction from the segments of all levels together.",
    "N-Seg": "Prediction from one level alone: 4-Seg uses only K = 4.",
    "Descriptor": "How a photo is segmented, and which features describe each segment.",
    "Rule": "The classifier that assigns words to segments.",
    "Space": "The model that is trained on the keyworded photos.",
    "Threshold": "How strict prediction is. Raising it usually trades recall for precision.",
    "Validation": "Photos from the training set, scored without their own keywords. Tune on these.",
    "Test": "Photos that training never sees. Look at them last: tuning on them inflates their scores.",
    "Precision": "The fraction of a word's predictions that are keywords of their photos.",
    "Recall": "The fraction of the photos with a keyword for which it is predicted.",
    "F1": "The harmonic mean of precision and recall.",
    "AP": "Average precision: the area under a word's precision-recall curve. Its mean over words is mAP.",
    "Macro, micro": "A macro score is a mean over words. A micro score pools all predictions.",
    "IoU": "Intersection over union of a word's pixels in the fused maps and in the ground-truth masks.",
    "mIoU": "The mean over classes of the intersection over union of fused maps and ground-truth masks.",
}

# By metric key: the title in the window, and the definition.
_METRICS = {
    "precision": (
        "Macro precision",
        "The fraction of a word's predictions that are correct, averaged over words.",
    ),
    "recall": (
        "Macro recall",
        "The fraction of a keyword's photos for which it is predicted, averaged over words.",
    ),
    "f1": ("F1", "The harmonic mean of macro precision and macro recall."),
    "micro_precision": ("Micro precision", "The fraction of all predicted words that are correct."),
    "micro_f1": ("Micro-F1", "F1 over all predictions pooled, so that frequent words count for more."),
    "words_recalled": (
        "Words with recall > 0",
        "The number of distinct words predicted correctly at least once.",
    ),
    "correct_words": (
        "Correct words",
        "The number of true positives: predictions that are keywords of their photos.",
    ),
    "labelled": ("Segments with a label", "The fraction of segments that get a word at the threshold."),
    "mean_iou": ("mIoU", TERMS["mIoU"]),
}
METRIC_TITLES = {metric: title for metric, (title, _) in _METRICS.items()}


def describe_terms(*terms: str) -> str:
    """Return one line of plain text for each key of `TERMS`."""
    return "\n".join(f"{term}: {TERMS[term]}" for term in terms)


def describe_metrics(*metrics: str) -> str:
    """Return one line of plain text for each key of `METRIC_TITLES`."""
    return "\n".join(": ".join(_METRICS[metric]) for metric in metrics)
