"""`regionlens review`: decide keywords, store masks, finish photos and rename words."""

import argparse

from engine.analysis.study import Study
from engine.cli.shared import (
    log_skipped_files,
    logger,
    make_runtime_options,
    open_cache,
    open_dataset,
    open_space,
    require_photos,
    show_progress,
)
from engine.editing.review import Review
from engine.export.figures.selection import find_named_photos
from engine.inference.renaming import apply_renames
from engine.types.dataset import Dataset, Photo
from engine.types.vocabulary import normalize_word
from engine.utils.errors import Progress, RegionlensError


def run_command(args: argparse.Namespace) -> None:
    with show_progress() as progress:
        dataset = open_dataset(args, progress)
        review = Review.open(dataset, weights=args.weights, progress=progress)
        message = _record_action(args, dataset, review, progress)
    logger.info("%s", message)


def _record_action(args: argparse.Namespace, dataset: Dataset, review: Review, progress: Progress) -> str:
    """Record the action that `args` names, and return a description of it."""
    if args.undo:
        return "Took back the last decision." if review.undo() else "There is nothing to undo."
    if args.rename:
        review.rename_word(*args.rename)
        return "Renamed {!r} to {!r}.".format(*args.rename)
    word = args.accept or args.reject
    photos = (
        find_named_photos(dataset, args.photos, open_cache(args))
        if args.photos
        else _find_high_scoring_photos(args, word, dataset, progress)
    )
    if external_photos := set(photos).difference(dataset.photos):
        raise RegionlensError(
            f"{min(photo.path for photo in external_photos)} is not one of {args.dataset}'s photos."
        )
    if args.fully_keyworded:
        review.mark_fully_keyworded(photos)
        return f"Photos marked as fully keyworded: {len(photos)}."
    if args.reset:
        review.reset_edits(photos)
        return f"Photos whose masks were reset: {len(photos)}."
    if args.finish:
        study = Study(dataset, open_space(args), refine=args.refine, runtime=make_runtime_options(args))
        annotations = study.annotations(photos, progress=progress, known_words=True)
        log_skipped_files(annotations.skipped)
        require_photos(len(annotations))
        review.finish(annotations)
        return f"Photos finished: {len(annotations)}."
    region = {name: value for name in ("at", "box", "mask") if (value := getattr(args, name))}
    if args.no_word:
        review.no_word(photos, **region)
    else:
        (review.accept if args.accept else review.reject)(photos, word, **region)
    decision = f"{word!r} was {'accepted' if args.accept else 'rejected'}" if word else "no word belongs"
    message = f"Photos where {decision}{' in a region' if region else ''}: {len(photos)}."
    if (
        args.reject
        and not region
        and any(normalize_word(word) in map(normalize_word, photo.edits.words) for photo in photos)
    ):
        message += " Its stored masks stay; remove them with --reset, or with --reject and a region."
    return message


def _find_high_scoring_photos(
    args: argparse.Namespace, word: str, dataset: Dataset, progress: Progress
) -> list[Photo]:
    space = apply_renames(open_space(args), dataset)
    vocabulary_word = {normalize_word(entry): entry for entry in space.vocabulary}.get(normalize_word(word))
    if vocabulary_word is None:
        raise RegionlensError(f"{args.space} has not learned the word {word!r}.")
    if space.rule.is_calibrated:  # The space's own threshold would drop words that score below it.
        space = space.with_threshold(args.above)
    predictions = Study(dataset, space, runtime=make_runtime_options(args)).predict_dataset(progress)
    return [
        dataset.photos[index]
        for index in predictions.find_undecided_photos(vocabulary_word, args.above, space.threshold)
    ]
