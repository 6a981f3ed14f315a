"""`regionlens segment`: a segment map for each photo and level."""

import argparse

from engine.cli.shared import (
    build_method,
    logger,
    make_runtime_options,
    open_photos,
    require_photos,
    show_progress,
)
from engine.export.destination import make_output_stems
from engine.export.masks import check_segment_maps, write_segment_maps
from engine.regions.extractor import Extractor
from engine.utils.errors import PhotoError


def run_command(args: argparse.Namespace) -> None:
    method = build_method(args)
    segmented_count = 0
    with show_progress() as progress:
        photos = open_photos(args, progress, use_manifest=False).photos
        check_segment_maps(photos, method.levels, args.out, overwrite=args.overwrite)
        stems = make_output_stems(photos)
        extractor = Extractor(method.descriptor, method.levels, runtime=make_runtime_options(args))
        for index, result in extractor.iterate_regions(photos, progress):
            if isinstance(result, PhotoError):
                logger.warning("Skipped %s: %s", photos[index].path, result)
                continue
            regions = result.unpack_regions()
            write_segment_maps(photos[index], regions, args.out, stems[index], overwrite=args.overwrite)
            segmented_count += 1
    require_photos(segmented_count)
    logger.info("Photos segmented: %d. The maps are in %s.", segmented_count, args.out)
