"""`regionlens embed`: export the vectors of segments or photos, or their projection."""

import argparse

from engine.analysis.embeddings import compute_embeddings
from engine.analysis.projection import compute_projection
from engine.analysis.scatter import build_scatter
from engine.analysis.study import Study
from engine.cli.shared import (
    get_trained_space,
    logger,
    make_runtime_options,
    open_dataset,
    open_space,
    show_progress,
)
from engine.export.embeddings import write_embeddings, write_scatter_csv
from engine.export.results import check_csv
from engine.utils.errors import RegionlensError


def run_command(args: argparse.Namespace) -> None:
    suffix = args.out.suffix.lower()
    if suffix not in (".npz", ".csv"):
        raise RegionlensError(f"End the name {args.out} with .npz for vectors, or .csv for their projection.")
    check_csv(args.out, overwrite=args.overwrite)
    with show_progress() as progress:
        dataset = open_dataset(args, progress)
        space = open_space(args) if args.space else get_trained_space(dataset, args, progress)
        study = Study(dataset, space, runtime=make_runtime_options(args))
        if suffix == ".npz":
            write_embeddings(
                compute_embeddings(study, args.unit, progress), args.out, overwrite=args.overwrite
            )
        else:
            scatter = build_scatter(compute_projection(study, args.unit, progress), study)
            write_scatter_csv(scatter, args.out, overwrite=args.overwrite)
    logger.info("Wrote %s", args.out)
