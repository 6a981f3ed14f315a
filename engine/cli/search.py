"""`regionlens search`: retrieve photos by text or by example."""

import argparse
from pathlib import Path

from engine.analysis.search.matches import BACKGROUND_PROMPTS, Match
from engine.analysis.search.search import DEFAULT_RESULT_COUNT, Search
from engine.cli.shared import make_runtime_options, open_photos, show_progress
from engine.export.results import check_json, round_score, write_report
from engine.inference.image_input import resolve_photo
from engine.models.method import Method
from engine.regions.extractor import Extractor
from engine.regions.text_embeddings import embed_texts
from engine.types.dataset import Photo, normalize_pixel
from engine.utils.arrays import to_pixel_index
from engine.utils.errors import RegionlensError


def run_command(args: argparse.Namespace) -> None:
    if args.json:
        check_json(args.json, overwrite=args.overwrite)
    descriptor = args.descriptor or (Method.descriptor if args.like else "semantic")
    levels, runtime = args.levels or Method.levels, make_runtime_options(args)
    extractor = Extractor(descriptor, levels, runtime=runtime)
    top = args.top or (None if args.json else DEFAULT_RESULT_COUNT)
    with show_progress() as progress:
        dataset = open_photos(args, progress)
        # Validate the query before the slow indexing of the photos.
        if args.like:
            example = _load_example_photo(args.like, extractor)
            if not extractor.is_ready(example):
                extractor.prepare_networks(progress)
            segment = args.at and _find_segment_at(example, args.at, extractor)
            search = Search(dataset, descriptor, levels, runtime=runtime, progress=progress)
            matches = search.like(example, segment, top)
        else:
            embed_texts([args.text, *BACKGROUND_PROMPTS], extractor, progress)
            matches = Search(dataset, descriptor, levels, runtime=runtime, progress=progress).find(
                args.text, top
            )
    if args.json:
        write_report({"images": map(_serialize_match, matches)}, args.json, overwrite=args.overwrite)
    else:
        for match in matches:
            print("{:6.3f}  {}  (at {},{} size {}×{})".format(match.score, match.photo.path, *match.box))


def _load_example_photo(path: Path, extractor: Extractor) -> Photo:
    if not path.is_file():
        raise RegionlensError(
            f"--like needs one photo, and {path} is {'a folder' if path.is_dir() else 'missing'}."
        )
    return resolve_photo(path, extractor.cache)


def _find_segment_at(photo: Photo, at: tuple[float, float], extractor: Extractor) -> tuple[int, int]:
    """Return (level, segment) at pixel `at` on the middle level, whose segments best match objects."""
    x, y = normalize_pixel(photo, at)
    level = extractor.levels[len(extractor.levels) // 2]
    segment_map = extractor.regions(photo).segment_map(level)
    return level, int(segment_map[to_pixel_index(x, y, segment_map.shape)])


def _serialize_match(match: Match) -> dict[str, object]:
    location = {"level": match.level, "segment": match.segment, "box": match.box}
    return {
        "path": str(match.photo.path),
        "name": match.photo.name,
        "score": round_score(match.score),
        **location,
    }
