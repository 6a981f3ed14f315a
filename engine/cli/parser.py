"""The argument parser. Each command is the module of the same name, with a `run_command(args)`."""

import argparse
from contextlib import suppress
from pathlib import Path
from typing import Any

from engine.cli import figure_arguments
from engine.cli.shared import parse_nonempty, parse_output_path
from engine.models.method import DESCRIPTORS, RULES, Method
from engine.utils.errors import RegionlensError


def _parse_levels(text: str) -> tuple[int, ...]:
    try:
        return Method(levels=tuple(map(int, text.replace(",", " ").split()))).levels
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list such as 4,6,8") from None
    except RegionlensError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _parse_fraction(text: str) -> float:
    try:
        if 0 <= (value := float(text.replace(",", "."))) <= 1:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1")


def _parse_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def _parse_pixel(text: str) -> tuple[float, float]:
    try:
        x, y = map(float, text.strip("()[] ").replace(",", " ").split())
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a pixel such as 120,80") from None
    return x, y


def _parse_box(text: str) -> tuple[float, float, float, float]:
    with suppress(ValueError):
        left, top, right, bottom = map(float, text.strip("()[] ").replace(",", " ").split())
        if left < right and top < bottom:
            return left, top, right, bottom
    raise argparse.ArgumentTypeError(f"{text!r} is not a box such as 40,30,200,120, with X0 < X1 and Y0 < Y1")


def _make_option(help: str, metavar: str | None = None, **settings: Any) -> dict[str, Any]:
    return {"help": help, **({"metavar": metavar} if metavar else {}), **settings}


_ARGUMENTS = {
    "dataset": _make_option(
        "a folder of photos, a manifest, or the word demo", "DATASET", type=parse_nonempty
    ),
    "images": _make_option("photos, or folders of them", "IMAGES", nargs="+", type=parse_nonempty),
    "space": _make_option("a space file, or a dataset that has a space from the window", "SPACE", type=Path),
    "--space": _make_option("use this trained space", "SPACE", type=Path),
    "--descriptor": _make_option(
        f"segment feature extractor (default: {Method.descriptor})", choices=DESCRIPTORS, type=str.lower
    ),
    "--rule": _make_option(
        f"model that assigns words to segments (default: {Method.rule})", choices=RULES, type=str.lower
    ),
    "--levels": _make_option(
        "number of segments at each level (default: 4,6,8)", "K,K,K", type=_parse_levels
    ),
    "--threshold": _make_option(
        "score threshold, 0 to 1 (default: tuned on held-out photos)", "T", type=_parse_fraction
    ),
    "--target-precision": _make_option(
        "give each word its own threshold, for this precision on new photos", "P", type=_parse_fraction
    ),
    "--jobs": _make_option("number of worker processes (default: one per core)", "N", type=_parse_count),
    "--cache-dir": _make_option(
        "cache for features and results (default: your cache folder)", "DIR", type=Path
    ),
    "--weights": _make_option(
        "a folder with the networks' weights, in place of a download", "DIR", type=Path
    ),
    "--leave-out": _make_option("ignore this keyword; may be repeated", "WORD", action="append", default=[]),
    "--words": _make_option(
        "zero-shot vocabulary, one word per line; implies --descriptor semantic", "FILE", type=Path
    ),
    "--refine": _make_option(
        "take the label maps' outlines from SAM 2.1 (a 156 MB download)", action="store_true"
    ),
    "--use-masks": _make_option(
        "also learn from the dataset's masks, except those of test rows", action="store_true"
    ),
    "--image-column": _make_option("manifest column with the photo paths", "NAME", type=parse_nonempty),
    "--keyword-column": _make_option(
        "manifest column with the keywords, or several, comma-separated", "NAME", type=parse_nonempty
    ),
    "--separator": _make_option(
        "keyword delimiter within a cell: a character, or space, tab or none", "MARK"
    ),
    "--encoding": _make_option(
        "encoding of text that declares none, such as cp1250", "NAME", type=parse_nonempty
    ),
    "--photos-in": _make_option("base folder of the manifest's relative paths", "DIR", type=parse_nonempty),
    "--keywords-from": _make_option(
        "keyword source: folders (folder names), photos (metadata), or a file", "SOURCE", type=parse_nonempty
    ),
    "--json": _make_option("write JSON to this file; - is standard output", "FILE", type=parse_nonempty),
    "--overwrite": _make_option("replace files that regionlens did not write", action="store_true"),
    "--dry-run": _make_option("list the changes to sidecars without making them", action="store_true"),
}
_READ_OPTIONS = "--image-column --keyword-column --separator --encoding --photos-in --keywords-from"
_RUNTIME_OPTIONS = "--jobs --cache-dir --weights"
_METHOD_OPTIONS = f"--descriptor --rule --levels --threshold {_RUNTIME_OPTIONS}"


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="regionlens",
        description="Learn from whole-photo keywords which region of a photo each word belongs to. "
        "With no command, the window opens on the last dataset, or at first on the bundled demo.",
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def add_command(name: str, summary: str, shared_arguments: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name == "figure":
            figure_arguments.add_arguments(command)
        for argument in shared_arguments.split():
            command.add_argument(argument, **_ARGUMENTS[argument])
        if name == "open" or {"dataset", "images"} & set(shared_arguments.split()):
            read_group = command.add_argument_group("keyword input (overrides automatic detection)")
            for argument in _READ_OPTIONS.split():
                read_group.add_argument(argument, **_ARGUMENTS[argument])
        return command

    add_option = add_command(
        "open", "open a dataset in the window", f"--space {_METHOD_OPTIONS}"
    ).add_argument
    add_option("dataset", **_ARGUMENTS["dataset"], nargs="?")

    add_command(
        "inspect",
        "list what was read and what was skipped",
        f"dataset --json --leave-out {_RUNTIME_OPTIONS} --overwrite",
    )

    segment_arguments = f"images --descriptor --levels {_RUNTIME_OPTIONS} --overwrite"
    add_option = add_command("segment", "segment photos at each level", segment_arguments).add_argument
    add_option(
        "--out",
        metavar="DIR",
        type=parse_output_path,
        required=True,
        help="output folder for <stem>.k4.png, .k6.png and .k8.png",
    )

    add_option = add_command(
        "train",
        "train a space from keywords or a word list",
        f"dataset {_METHOD_OPTIONS} --target-precision --words --use-masks --leave-out --overwrite",
    ).add_argument
    add_option("--out", metavar="SPACE", type=parse_output_path, required=True, help="output space file")

    annotate_arguments = f"space images {_METHOD_OPTIONS} --refine --json --dry-run --overwrite"
    add_option = add_command(
        "annotate", "predict words for photos and their segments", annotate_arguments
    ).add_argument
    add_option("--top", metavar="N", type=_parse_count, help="predict the N highest-scoring words")
    add_option("--csv", metavar="FILE", type=parse_nonempty, help="write a row for each photo and word")
    add_option(
        "--masks",
        metavar="DIR",
        type=parse_output_path,
        help="write a label map for each photo, and classes.txt",
    )
    add_option("--coco", metavar="FILE", type=parse_nonempty, help="write the label maps as COCO JSON")
    add_option(
        "--known-words",
        action="store_true",
        help="restrict label maps to a photo's keywords, if it has any (pseudo-labels)",
    )
    add_option("--xmp", action="store_true", help="write the words to XMP sidecars")
    add_option(
        "--accepted-only", action="store_true", help="with --xmp: write review decisions, and no suggestions"
    )

    search_arguments = f"images --levels --json {_RUNTIME_OPTIONS} --overwrite"
    search = add_command("search", "retrieve photos by text or by an example photo", search_arguments)
    search.usage = "regionlens search (TEXT | --like PHOTO) IMAGES... [options]"
    add_option = search.add_argument
    add_option("--like", metavar="PHOTO", type=Path, help="query by this photo instead of TEXT")
    add_option("--at", metavar="X,Y", type=_parse_pixel, help="query by the segment at this pixel of PHOTO")
    add_option(
        "--top", metavar="N", type=_parse_count, help="number of results (default: 20, or all with --json)"
    )
    add_option(
        "--descriptor",
        choices=DESCRIPTORS,
        type=str.lower,
        help="feature extractor (default: semantic; --like: dinov2)",
    )

    add_command(
        "evaluate",
        "score each approach on held-out photos",
        f"dataset {_METHOD_OPTIONS} --target-precision --words --use-masks "
        "--refine --json --leave-out --overwrite",
    )
    add_command(
        "figure",
        "draw a figure or write a table",
        f"dataset --space {_METHOD_OPTIONS} --refine --leave-out --overwrite",
    )

    add_option = add_command(
        "embed",
        "export the vectors of segments or photos",
        f"dataset --space {_METHOD_OPTIONS} --leave-out --overwrite",
    ).add_argument
    add_option(
        "--out",
        metavar="FILE",
        type=parse_output_path,
        required=True,
        help=".npz for the vectors, or .csv for their t-SNE projection",
    )
    add_option(
        "--unit", choices=("segments", "photos"), default="segments", help="what to embed (default: segments)"
    )

    audit = add_command(
        "audit",
        "list keywords that are probably wrong or missing",
        f"dataset --descriptor --levels {_RUNTIME_OPTIONS} --leave-out --overwrite",
    )
    audit.add_argument(
        "--top", metavar="N", type=_parse_count, help="number of results (default: 20, or all with --json)"
    )
    add_option = audit.add_mutually_exclusive_group().add_argument
    add_option("--json", **_ARGUMENTS["--json"])
    add_option(
        "--export-keywords",
        metavar="FILE",
        type=parse_output_path,
        help="instead of auditing, write the keywords after review as CSV",
    )

    review = add_command(
        "review",
        "decide keywords, store masks or rename a word",
        f"dataset --space {_RUNTIME_OPTIONS} --refine",
    )
    add_option = review.add_mutually_exclusive_group(required=True).add_argument
    add_option("--accept", metavar="WORD", type=parse_nonempty, help="make this word a keyword")
    add_option(
        "--reject", metavar="WORD", type=parse_nonempty, help="never predict this word for these photos"
    )
    add_option("--no-word", action="store_true", help="mark a region as having no word")
    add_option("--finish", action="store_true", help="store the whole label map that --space gives --photos")
    add_option("--reset", action="store_true", help="discard the stored masks of --photos")
    add_option(
        "--rename",
        metavar=("OLD", "NEW"),
        nargs=2,
        type=parse_nonempty,
        help="rename a word; merges if NEW exists",
    )
    add_option("--fully-keyworded", action="store_true", help="--photos show no word besides their keywords")
    add_option("--undo", action="store_true", help="undo the last decision")
    add_option = review.add_mutually_exclusive_group().add_argument
    add_option("--photos", metavar="FILE", nargs="+", help="for these photos: paths, or names in the dataset")
    add_option(
        "--above",
        metavar="SCORE",
        type=_parse_fraction,
        help="for every photo where --space gives the word at least this score",
    )
    add_option = review.add_argument_group("region, in pixels of the upright photo").add_argument
    add_option("--at", metavar="X,Y", type=_parse_pixel, help="the object at this pixel")
    add_option("--box", metavar="X0,Y0,X1,Y1", type=_parse_box, help="the object in this box")
    add_option(
        "--mask",
        metavar="FILE",
        type=parse_nonempty,
        help="the nonzero pixels of an image of the photo's size",
    )

    add_command(
        "unannotate", "remove all unreviewed words from XMP sidecars", "images --dry-run --jobs --cache-dir"
    )
    add_option = add_command("cache", "show the cache's path and size", "--cache-dir").add_argument
    add_option("--clear", action="store_true", help="delete all cache entries")
    add_option = add_command("shortcut", "add regionlens to the application menu", "").add_argument
    add_option("--remove", action="store_true", help="remove the menu entry")
    return parser


def _extract_query_text(
    parser: argparse.ArgumentParser, args: argparse.Namespace, unparsed: list[str]
) -> list[str]:
    """Set `args.text` from the first positional argument, and return the unrecognized arguments.

    Options may come between the positional arguments, which then arrive in `unparsed`.
    """
    args.images += [name for name in unparsed if name.strip() and not name.startswith("-")]
    args.text = None if args.like else args.images.pop(0)
    if not args.images:
        parser.error("search needs a phrase or --like PHOTO, and then the photos to search")
    if args.at and not args.like:
        parser.error("--at goes with --like")
    return [name for name in unparsed if name not in args.images]


def parse_arguments(arguments: list[str]) -> argparse.Namespace:
    """Parse and validate `arguments`. A usage error exits with status 2."""
    parser = build_parser()
    if not arguments or (arguments[0].startswith("--") and arguments[0] not in ("--help", "--version")):
        arguments = ["open", *arguments]
    args, unparsed = parser.parse_known_args(arguments)
    if args.command == "search":
        unparsed = _extract_query_text(parser, args, unparsed)
    if unparsed:
        parser.error(f"unrecognized arguments: {' '.join(unparsed)}")
    if args.command == "annotate":
        if args.dry_run and not args.xmp:
            parser.error("--dry-run goes with --xmp")
        if args.accepted_only and not args.xmp:
            parser.error("--accepted-only goes with --xmp")
        output_paths = [
            name if name == "-" else Path(name).resolve() for name in (args.json, args.csv, args.coco) if name
        ]
        if len(set(output_paths)) < len(output_paths):
            parser.error("--json, --csv and --coco each need a file of their own")
    if args.command == "review":
        _check_review_arguments(parser, args)
    return args


def _check_review_arguments(parser: argparse.ArgumentParser, args: argparse.Namespace) -> None:
    has_region, has_word = args.at or args.box or args.mask, args.accept or args.reject
    if has_region and not (args.photos and (has_word or args.no_word)):
        parser.error("--at, --box and --mask need --photos, with --accept, --reject or --no-word")
    if args.mask and (args.at or args.box):
        parser.error("--mask takes no --at or --box")
    if args.no_word and not has_region:
        parser.error("--no-word needs --at, --box or --mask")
    if args.rename and (args.photos or args.above is not None):
        parser.error("--rename applies to all photos, and takes no --photos or --above")
    if args.refine and not args.finish:
        parser.error("--refine goes with --finish")
    if args.finish and not args.space:
        parser.error("--finish needs --space")
    if (args.finish or args.reset or args.fully_keyworded) and not args.photos:
        parser.error("--finish, --reset and --fully-keyworded need --photos")
    if has_word and not (args.photos or (args.space and args.above is not None)):
        parser.error("name the photos with --photos, or with --space and --above")
