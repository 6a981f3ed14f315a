"""The arguments of `regionlens figure`."""

import argparse

from engine.cli.shared import (
    parse_nonempty,
    parse_output_path,
)
from engine.export.figures.style import (
    FORMATS,
    PANEL_NAMES,
    PAPER_MEASURES,
    PRESETS,
    WIDTHS,
    FigureStyle,
)

TABLE_KINDS = ("approach-table", "word-table", "comparison-table")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(exit_with_usage_error=parser.error)
    add_argument = parser.add_argument
    add_argument(
        "kind",
        metavar="KIND",
        choices=(
            "regions",
            "curves",
            "captions",
            "projection",
            "comparison",
            "comparison-curves",
            *TABLE_KINDS,
            "cutouts",
        ),
        help="regions, curves, captions, projection, comparison or comparison-curves (.png, .svg, .pdf); "
        "approach-table, word-table or comparison-table (.csv, .tex); cutouts (a folder of .png)",
    )
    add_argument(
        "--out",
        metavar="FILE",
        type=parse_output_path,
        required=True,
        help="output file, or output folder with --batch",
    )
    add_argument(
        "--split",
        choices=("validation", "test"),
        help="the photos to score or choose from (default: test, if the dataset has that split)",
    )
    add_argument(
        "--against",
        metavar="OTHER",
        type=parse_nonempty,
        action="append",
        default=[],
        help="comparison baseline: a space file, or a method such as dinov2+paper (default: classic+paper); "
        "the comparison figure takes up to three",
    )
    add_argument(
        "--space-names", metavar="NAME", nargs="+", help="a name for each compared space, the main one first"
    )

    add_argument = parser.add_argument_group("photos, for regions and captions").add_argument
    add_argument(
        "--photos", metavar="NAME", nargs="+", help="names in the dataset, or paths (default: a few held out)"
    )
    add_argument(
        "--batch", action="store_true", help="one figure for each of --photos, of --split, or of all photos"
    )
    add_argument("--format", type=str.lower, choices=FORMATS, help="file format with --batch (default: png)")
    add_argument("--top", metavar="N", type=int, help="caption each photo with its N best words")
    add_argument("--names", action="store_true", help="print each photo's name under it")

    add_argument = parser.add_argument_group("points, for projection").add_argument
    add_argument("--unit", choices=("segments", "photos"), help="what a point is (default: segments)")
    add_argument(
        "--colour-by",
        "--color-by",
        choices=("word", "keyword", "error", "level", "directory"),
        help="what a point's colour shows (default: word)",
    )
    add_argument(
        "--word", type=parse_nonempty, help="colour only this word's points; cutouts: cut out only this word"
    )

    add_argument = parser.add_argument_group("cutouts").add_argument
    add_argument("--instances", action="store_true", help="a file for each object, instead of each word")

    default_style = FigureStyle()
    presets = ", ".join(f"{name} ({inches:g}in)" for name, inches in WIDTHS.items())
    add_argument = parser.add_argument_group("appearance").add_argument
    add_argument(
        "--preset",
        choices=tuple(PRESETS),
        default="paper",
        help="slide: the fused map alone, in large type, within 1920 x 1080 pixels (default: %(default)s)",
    )
    add_argument(
        "--panels",
        metavar="A,B",
        help=f"regions, comparison: any of {', '.join(PANEL_NAMES)} and levels such as 8, in order",
    )
    add_argument("--legend", action="store_true", help="regions, comparison: a legend instead of labels")
    add_argument(
        "--hatch-background", action="store_true", help="hatch what has no word in the fused map too"
    )
    add_argument(
        "--max-height", metavar="INCHES", type=float, help="regions, comparison: shrink the panels to fit"
    )
    add_argument(
        "--width",
        help=f"{presets}, or a length such as 84mm (default: {default_style.width})",
    )
    add_argument(
        "--dpi",
        type=int,
        help=f"resolution of PNG output and embedded photos (default: {default_style.dpi})",
    )
    add_argument(
        "--font-size",
        metavar="PT",
        type=float,
        help=f"font size in points (default: {default_style.font_size:g})",
    )
    add_argument(
        "--footer",
        action=argparse.BooleanOptionalAction,
        help="print the line that names the method (default: yes)",
    )
    add_argument(
        "--opacity",
        type=float,
        default=default_style.opacity,
        help="regions: overlay opacity, 0 to 1 (default: %(default)s)",
    )
    add_argument("--outlines-only", action="store_true", help="regions: leave the segments unfilled")
    add_argument("--original", action="store_true", help="regions: add a column with the original photo")
    add_argument("--fused", action="store_true", help="regions: add a column with all levels fused")
    add_argument(
        "--truth", action="store_true", help="regions, comparison: add a column with the ground truth"
    )
    add_argument("--errors", action="store_true", help="regions, comparison: add a column with the error map")
    add_argument(
        "--colour",
        "--color",
        metavar="WORD=COLOUR",
        action="append",
        default=[],
        help="such as sky=#87ceeb or grass=green; may be repeated",
    )
    add_argument(
        "--measures",
        metavar="A,B",
        type=lambda text: tuple(text.lower().replace("-", "_").replace(",", " ").split()),
        default=PAPER_MEASURES,
        help=f"curves: metrics such as precision,recall,f1,labelled (default: {','.join(PAPER_MEASURES)})",
    )
