import io
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.patches import FancyBboxPatch
from matplotlib.transforms import Bbox
from PIL import Image

from engine.editing.operations import paint_mask
from engine.export.cutouts import write_cutouts
from engine.export.figures import fonts
from engine.export.figures.captions import captions_figure
from engine.export.figures.curves import curves_figure
from engine.export.figures.regions import regions_figure
from engine.export.figures.save import figure_bytes, save_batch, save_figure
from engine.export.figures.style import FORMATS, FigureStyle
from engine.inference.annotation import Annotation, PredictedWord
from engine.io.generator_marker import is_generated_image_file
from engine.models.method import Method
from engine.models.threshold_curves import METRIC_NAMES, ThresholdCurves
from engine.models.training_index import WordUsage
from engine.regions.regions import Regions
from engine.types.dataset import Photo
from engine.types.keyword_matrix import KeywordMatrix
from engine.types.thresholds import NO_WORD_THRESHOLDS
from engine.utils.errors import Cancelled, OverwriteError, PhotoError, RegionlensError
from engine.visualization.colors import WORD_PALETTE, get_word_colors

WORDS = ("$5 & <b>50%_off", "Výlet", "a $b$ c", "sky")
METHOD = Method(levels=(2, 4))
PROVENANCE = "dinov2 + learned; levels 2, 4; confidence threshold 0.25"
LOW_DPI_STYLE = FigureStyle(dpi=72)


def make_space(words=WORDS):
    usage = WordUsage(
        words, KeywordMatrix.from_keywords([], words), tuple(zip(words, WORD_PALETTE, strict=False))
    )
    return SimpleNamespace(
        vocabulary=words,
        word_usage=usage,
        method=METHOD,
        unverified_words=frozenset(),
        word_thresholds=NO_WORD_THRESHOLDS,
    )


@pytest.fixture(name="annotation_factory")
def create_annotation_factory(tmp_path):
    """Annotate a white photo with 2 and 4 vertical stripes. Stripe i has word i; the fourth has none."""

    def create_annotation(name="a.png", size=(120, 80), words=WORDS, **photo_fields):
        path = tmp_path / "photos" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, "white").save(path)
        maps = np.array([[np.arange(60) * level // 60] * 40 for level in METHOD.levels], np.uint8)
        regions = Regions(METHOD.levels, maps, np.zeros((6, 1)), np.zeros(1))
        scores = np.eye(4)[[0, 1, 0, 1, 2, 3]] * np.array([[0.9]] * 5 + [[0.1]])
        predicted_words = tuple(PredictedWord(word, 0.9, 2, 0) for word in words[1::2])
        return Annotation(
            Photo(path, name, name, *size, **photo_fields),
            regions,
            words,
            0.25,
            predicted_words,
            scores,
            0.25,
        )

    return create_annotation


@pytest.fixture(name="curves")
def create_curves():
    correct = np.array([[3, 3, 2, 1], [2, 1, 0, 0], [0, 0, 0, 0]])
    threshold_curves = ThresholdCurves(
        np.array([0, 0.25, 0.5]), WORDS, 7, np.full(4, 3), correct + 1, correct, np.ones(3)
    )
    return dict.fromkeys(METHOD.approaches, threshold_curves)


@pytest.fixture(name="figure_factory", params=["regions", "captions", "curves"])
def create_figure_factory(request, annotation_factory, curves):
    annotations = [annotation_factory(keywords=("sky",))]
    return {
        "regions": lambda style=LOW_DPI_STYLE: regions_figure(annotations, make_space(), style),
        "captions": lambda style=LOW_DPI_STYLE: captions_figure(annotations, make_space(), style),
        "curves": lambda style=LOW_DPI_STYLE: curves_figure(curves, make_space(), "test", 0.25, style),
    }[request.param]


def extract_svg_texts(figure):
    svg = ElementTree.fromstring(figure_bytes(figure, "svg"))
    return [text.text.replace("\xa0", " ") for text in svg.iter("{http://www.w3.org/2000/svg}text")]


def assert_no_overlap(boxes):
    assert not any(
        first.padded(-0.1).overlaps(second.padded(-0.1)) for first, second in combinations(boxes, 2)
    )


def test_regions_figure_draws_words_literally(annotation_factory):
    svg_texts = extract_svg_texts(
        regions_figure([annotation_factory()], make_space(), FigureStyle(dpi=72, original=True, fused=True))
    )
    assert {"Photo", "K = 2", "K = 4", "Fused"} < set(svg_texts)
    assert [svg_texts.count(word) for word in WORDS] == [3, 3, 2, 0]
    assert svg_texts[-1].startswith("Hatched: no word")


@pytest.mark.parametrize("outlines_only", [False, True])
def test_regions_figure_fills_segments_with_word_colors(annotation_factory, outlines_only):
    style = FigureStyle(dpi=72, opacity=1, outlines_only=outlines_only)
    image = Image.open(
        io.BytesIO(figure_bytes(regions_figure([annotation_factory()], make_space(), style), "png"))
    )
    pixel_colors = [f"#{bytes(image.getpixel((x, 40))[:3]).hex()}" for x in (60, 180)]
    colors = get_word_colors(make_space().word_usage)
    assert pixel_colors == (["#ffffff"] * 2 if outlines_only else [colors[WORDS[0]], colors[WORDS[1]]])


@pytest.mark.parametrize(
    ("options", "expected_headings"),
    [
        ({"panels": "fused, 4,original"}, ["Fused", "K = 4", "Photo"]),
        ({"panels": (2,), "original": True, "fused": True}, ["Photo", "K = 2", "Fused"]),
        ({"panels": ("fused",)}, []),
    ],
)
def test_regions_figure_draws_chosen_panels_in_order(annotation_factory, options, expected_headings):
    figure = regions_figure(
        [annotation_factory()], make_space(), FigureStyle(dpi=72, footer=False, **options)
    )
    assert [
        text for text in extract_svg_texts(figure) if text.startswith(("Photo", "K =", "Fused"))
    ] == expected_headings
    assert len(figure.axes[0].images) == max(1, len(expected_headings))


def test_regions_figure_rejects_unknown_level(annotation_factory):
    with pytest.raises(RegionlensError, match="no level 3: its levels are 2, 4"):
        regions_figure([annotation_factory()], make_space(), FigureStyle(panels=(3,)))


@pytest.mark.parametrize("options", [{}, {"hatch_background": True}])
def test_fused_background_is_plain_by_default(annotation_factory, options):
    annotation = replace(annotation_factory(), segment_threshold=1)
    figure = regions_figure([annotation], make_space(), FigureStyle(dpi=72, panels=("fused",), **options))
    assert any(patch.get_hatch() for patch in figure.axes[0].patches) == bool(options)


def test_legend_replaces_labels_and_lists_each_word_once(annotation_factory):
    figure = regions_figure([annotation_factory()], make_space(), FigureStyle(dpi=72, legend=True))
    assert [extract_svg_texts(figure).count(word) for word in WORDS] == [1, 1, 1, 0]
    assert not any(isinstance(patch, FancyBboxPatch) for patch in figure.axes[0].patches)


@pytest.mark.parametrize("photo_count", [1, 5])
def test_slide_preset_fits_slide(annotation_factory, photo_count):
    style = FigureStyle.from_preset("slide", dpi=30, legend=True, names=True, footer=True)
    figure = regions_figure([annotation_factory(size=(80, 120))] * photo_count, make_space(), style)
    assert 6.5 < figure.get_figheight() <= 7.5
    assert_no_overlap([image.get_window_extent().frozen() for image in figure.axes[0].images])


@pytest.mark.parametrize("side", [3, 9, 12])
def test_small_region_is_labeled_beside_it_with_leader_line(annotation_factory, side):
    annotation = annotation_factory(words=("a", "a rather long word for a small region", "b", "c"))
    annotation.regions.maps[0] = 0
    annotation.regions.maps[0, 15 : 15 + side, 25 : 25 + side] = 1
    style = FigureStyle("column", dpi=72, panels=(2,))
    (axes,) = regions_figure([annotation], make_space(annotation.vocabulary), style).axes
    region = Bbox.from_bounds(*np.array([25, 15, side, side]) * 3.25 * 72 / 60)
    boxes = [patch.get_bbox() for patch in axes.patches if isinstance(patch, FancyBboxPatch)]
    overlaps = [overlap for box in boxes if (overlap := Bbox.intersection(box, region))]
    assert len(boxes) == 2
    assert sum(overlap.width * overlap.height for overlap in overlaps) <= region.width * region.height / 4
    (leader_line,) = axes.lines
    assert region.contains(*leader_line.get_xydata()[0])


def test_cutouts_hold_only_their_pixels_at_full_resolution(annotation_factory, tmp_path):
    annotation = annotation_factory(size=(600, 400))
    ring, square = np.zeros((2, 400, 600), bool)
    ring[10:110, 20:220], ring[30:50, 40:60], square[300:330, 500:530] = True, False, True
    for mask in (square, ring):
        annotation = annotation.with_edits(paint_mask(annotation, mask, "kite"))
    (path,) = write_cutouts([annotation], tmp_path / "out", word="Kite").written
    assert path.name == "a.kite.png" and is_generated_image_file(path)
    with Image.open(path) as image:
        assert np.array_equal(image, np.dstack([(ring | square)[10:330, 20:530] * 255] * 4))
    paths = write_cutouts([annotation], tmp_path / "out", word="kite", instances=True).written
    assert [path.name for path in paths] == ["a.kite.1.png", "a.kite.2.png"]
    with Image.open(paths[1]) as image:
        assert image.size == (30, 30)
    with pytest.raises(RegionlensError, match="nothing to cut out"):
        write_cutouts([annotation], tmp_path / "out", word="zebra")


def test_cutouts_have_safe_names_and_replace_only_generated_files(annotation_factory, tmp_path):
    annotation = annotation_factory(words=("../a", "..:a", "b" * 300, "c"))
    paths = write_cutouts([annotation], tmp_path / "out").written
    assert len(set(paths)) == 3 and {path.parent for path in paths} == {tmp_path / "out"}
    assert write_cutouts([annotation], tmp_path / "out").written == paths
    paths[1].write_text("mine")
    with pytest.raises(OverwriteError):
        write_cutouts([annotation], tmp_path / "out")
    assert paths[1].read_text() == "mine"


@pytest.mark.skipif(not fonts._find_font_family("空"), reason="no installed font has Chinese letters")
@pytest.mark.parametrize("make_figure", [regions_figure, captions_figure])
def test_figure_uses_fallback_font(annotation_factory, make_figure):
    words = ("a", "空", "b", "c")
    figure = make_figure(
        [annotation_factory(words=words, keywords=("空",))], make_space(words), LOW_DPI_STYLE
    )
    for format in FORMATS:
        figure_bytes(figure, format)  # A missing glyph warns, which fails the test.
    assert "空" in extract_svg_texts(figure)


@pytest.mark.filterwarnings("ignore:Glyph")
def test_missing_glyph_is_logged_once_and_kept_in_svg(annotation_factory, caplog):
    words = ("a", "b\U000e0fff", "c", "d")  # Unassigned in Unicode.
    assert words[1] in extract_svg_texts(
        regions_figure([annotation_factory(words=words)], make_space(words), LOW_DPI_STYLE)
    )
    assert caplog.text.count("No font was found for \U000e0fff") == 1


@pytest.mark.parametrize("width", ["column", "page"])
@pytest.mark.parametrize("make_figure", [regions_figure, captions_figure])
def test_figure_layout_has_no_overlap_or_overflow(annotation_factory, make_figure, width):
    words = ("a" * 300, "several words that go on and on " * 3, "b", "c")
    sizes = [(120, 80), (80, 120), (4000, 10), (10, 4000), (500, 100), (1, 1)]
    annotations = [
        annotation_factory(f"{'n' * 90}{index}.png", size, words, keywords=words)
        for index, size in enumerate(sizes)
    ]
    figure = make_figure(annotations, make_space(words), FigureStyle(width, dpi=72, names=True))
    (axes,) = figure.axes
    photo_boxes = [image.get_window_extent().frozen() for image in axes.images]
    label_boxes = [patch.get_window_extent() for patch in axes.patches if isinstance(patch, FancyBboxPatch)]
    assert_no_overlap(photo_boxes)
    assert_no_overlap(label_boxes)
    assert all(
        any(photo_box.count_contains(label_box.corners()) == 4 for photo_box in photo_boxes)
        for label_box in label_boxes
    )
    assert len(label_boxes) == (30 if make_figure is regions_figure else 0)
    with matplotlib.rc_context({"text.hinting": "none"}):
        text_boxes = [text.get_window_extent() for text in axes.texts]
    assert_no_overlap(text_boxes)
    assert all(figure.bbox.padded(1).count_contains(box.corners()) == 4 for box in photo_boxes + text_boxes)


@pytest.mark.parametrize(
    ("photo_fields", "expected"),
    [
        ({"keywords": ("Sky", "sea")}, ["✗ Výlet", "✓ sky"]),
        ({}, ["Výlet,", "sky"]),
        ({"keywords": ("sky",), "accepted": ("sky",)}, ["Výlet,", "✓ sky"]),
    ],
)
def test_captions_figure_marks_only_verifiable_words(annotation_factory, photo_fields, expected):
    svg_texts = extract_svg_texts(
        captions_figure([annotation_factory(**photo_fields)], make_space(), LOW_DPI_STYLE)
    )
    assert svg_texts[svg_texts.index("Predicted") + 1 :][:2] == expected
    assert ("Keywords" in svg_texts) == bool(photo_fields)


def test_curves_figure_plots_paper_metrics_by_default(curves):
    figure = curves_figure(curves, make_space(), "test", 0.25, LOW_DPI_STYLE)
    recalled, correct = figure.axes[0].child_axes
    assert [list(line.get_ydata()) for line in recalled.lines[:-1]] == [[4, 2, 0]] * 3
    assert [list(line.get_ydata()) for line in correct.lines[:-1]] == [[9, 3, 0]] * 3
    assert list(correct.lines[-1].get_xdata()) == [0.25, 0.25]
    assert {"Multi-Seg", "2-Seg", "4-Seg", "threshold 0.25"} < set(extract_svg_texts(figure))
    assert any(text.endswith("test split, 7 photos") for text in extract_svg_texts(figure))


def test_curves_figure_rejects_curves_without_photos(curves):
    empty_curves = {
        name: replace(threshold_curves, photo_count=0) for name, threshold_curves in curves.items()
    }
    with pytest.raises(RegionlensError, match="no photo has a keyword to check against"):
        curves_figure(empty_curves, make_space(), "validation", 0.25, LOW_DPI_STYLE)


def test_curves_figure_plots_any_known_metric(curves):
    figure = curves_figure(curves, make_space(), "test", 0.25, FigureStyle(measures=tuple(METRIC_NAMES)))
    assert set(METRIC_NAMES.values()) < set(extract_svg_texts(figure))
    with pytest.raises(RegionlensError, match=r"'speed'.*precision"):
        curves_figure(curves, make_space(), "test", 0.25, FigureStyle(measures=("speed",)))


def test_png_has_requested_size_and_provenance(figure_factory):
    image = Image.open(
        io.BytesIO(figure_bytes(figure_factory(FigureStyle("101.6mm", dpi=100, footer=False)), "png"))
    )
    assert image.width == 400
    assert image.info["dpi"] == pytest.approx((100, 100), abs=0.1)
    assert image.info["Software"] == "regionlens"
    assert image.info["Description"].startswith(PROVENANCE)


@pytest.mark.skipif(not shutil.which("pdftotext"), reason="needs Poppler")
def test_pdf_contains_extractable_text(annotation_factory, tmp_path):
    path = tmp_path / "a.pdf"
    save_figure(regions_figure([annotation_factory()], make_space(), LOW_DPI_STYLE), path)
    text = subprocess.check_output(["pdftotext", "-enc", "UTF-8", path, "-"], encoding="utf-8")
    assert all(phrase in text for phrase in (*WORDS[:3], "dinov2 + learned", "threshold 0.25"))
    assert b"/CIDFontType2" in path.read_bytes()
    assert b"/Type3" not in path.read_bytes()


def test_figure_bytes_is_independent_of_thread_and_rc_params(figure_factory):
    def export_figure(format):
        return figure_bytes(figure_factory(FigureStyle("column", dpi=50, outlines_only=True)), format)

    expected = list(map(export_figure, FORMATS))
    with matplotlib.rc_context({"text.usetex": True, "savefig.bbox": "tight", "font.size": 30}):
        settings = matplotlib.rcParams.copy()
        with ThreadPoolExecutor(3) as pool:
            assert list(pool.map(export_figure, FORMATS)) == expected
        assert dict.__eq__(matplotlib.rcParams, settings)


@pytest.mark.parametrize("format", FORMATS)
def test_save_figure_overwrites_only_generated_files(annotation_factory, tmp_path, format):
    figure, path = (
        captions_figure([annotation_factory()], make_space(), LOW_DPI_STYLE),
        tmp_path / f"figure.{format.upper()}",
    )
    figure.savefig(path)
    user_content = path.read_bytes()
    with pytest.raises(OverwriteError):
        save_figure(figure, path)
    assert path.read_bytes() == user_content
    save_figure(figure, path, overwrite=True)
    save_figure(figure, path, dpi=40)
    assert path.read_bytes() == figure_bytes(figure, format, 40)


def test_save_figure_protects_edited_svg(annotation_factory, tmp_path):
    figure, path = (
        captions_figure([annotation_factory()], make_space(), LOW_DPI_STYLE),
        tmp_path / "figure.svg",
    )
    save_figure(figure, path)
    path.write_bytes(path.read_bytes().replace(b"Predicted", b"Ours"))
    with pytest.raises(OverwriteError):
        save_figure(figure, path)


def test_save_batch_disambiguates_names_and_skips_missing_photos(annotation_factory, tmp_path):
    annotations = [annotation_factory(name) for name in ("a.png", "a.jpg", "lost.png", "trip/b.png")]
    annotations[2].photo.path.unlink()
    batch = save_batch("regions", annotations, make_space(), tmp_path / "out", "svg", LOW_DPI_STYLE)
    names = [path.relative_to(tmp_path / "out").as_posix() for path in batch.written if path.exists()]
    assert names == ["a.png.regions.svg", "a.jpg.regions.svg", "trip/b.regions.svg"]
    assert [(skipped_file.path.name, skipped_file.reason[:7]) for skipped_file in batch.skipped] == [
        ("lost.png", "missing")
    ]
    with pytest.raises(PhotoError, match=r"lost\.png"):
        regions_figure(annotations, make_space(), LOW_DPI_STYLE)


def test_save_batch_writes_nothing_if_any_path_is_protected(annotation_factory, tmp_path):
    (tmp_path / "b.captions.png").write_text("mine")
    with pytest.raises(OverwriteError):
        save_batch(
            "captions",
            [annotation_factory("a.png"), annotation_factory("b.png")],
            make_space(),
            tmp_path,
            "png",
            LOW_DPI_STYLE,
        )
    assert not (tmp_path / "a.captions.png").exists()


def test_save_batch_leaves_no_partial_file_when_canceled(annotation_factory, tmp_path):
    def cancel_after_first_figure(stage, done, total):
        if (stage, done) == ("Drawing figures", 1):
            raise Cancelled

    annotations, output_directory = (
        [annotation_factory("a.png"), annotation_factory("b.png")],
        tmp_path / "out",
    )
    with pytest.raises(Cancelled):
        save_batch(
            "captions",
            annotations,
            make_space(),
            output_directory,
            "png",
            LOW_DPI_STYLE,
            progress=cancel_after_first_figure,
        )
    assert [path.name for path in output_directory.iterdir()] == ["a.captions.png"]


@pytest.mark.parametrize(("width", "inches"), [("Column", 3.25), (5, 5), ("12,7 cm", 5), ("289.08pt", 4)])
def test_figure_style_parses_width_units(width, inches):
    assert FigureStyle(width).inches == pytest.approx(inches)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"width": "wide"}, "column, text, page"),
        ({"width": 1200}, "between 2 and 48"),
        ({"width": "nan"}, "between 2 and 48"),
        ({"dpi": 30000}, "between 30 and 1200"),
        ({"opacity": 40}, "between 0 and 1"),
        ({"width": "column", "font_size": 40}, "too large"),
    ],
)
def test_figure_style_rejects_invalid_values(options, message):
    with pytest.raises(RegionlensError, match=message):
        FigureStyle(**options)


@pytest.mark.parametrize("make_figure", [regions_figure, captions_figure])
def test_figure_rejects_invalid_photo_count(annotation_factory, make_figure):
    with pytest.raises(RegionlensError, match=r"40 photos at most.*batch"):
        make_figure([annotation_factory()] * 300, make_space())
    with pytest.raises(RegionlensError, match="no photo"):
        make_figure([], make_space())


def test_figure_rejects_excessive_pixel_count(figure_factory):
    with pytest.raises(RegionlensError, match="megapixels"):
        figure_factory(FigureStyle(48, dpi=1200, font_size=40))
    with pytest.raises(RegionlensError, match="megapixels"):
        figure_bytes(figure_factory(FigureStyle(48, dpi=30, font_size=40)), "png", 1200)
