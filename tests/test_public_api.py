"""The public Python API, as notebooks and other programs use it."""

import doctest
import gc
import inspect
import io
import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import engine
from app import main
from engine import Extractor, Method, RegionlensError, Study, load_dataset, train
from engine.training.train import find_trained_space
from engine.visualization.colors import get_word_colors
from tests.synthetic_data import make_two_color_photo, write_dataset, write_manifest

ROOT = Path(__file__).parents[1]
CLASSIC = Method("classic", "learned")
PUBLIC_OBJECTS = {name: getattr(engine, name) for name in engine.__all__}
COMMON_PARAMETERS = {"self", "progress", "cache", "jobs", "weights", "overwrite", "annotations"}


@pytest.fixture(name="space")
def make_trained_space(tmp_path):
    return train(str(write_dataset(tmp_path / "photos", 20, masks=True)), CLASSIC)


def test_annotate_treats_path_image_and_array_equally(space, tmp_path):
    image, words, _ = make_two_color_photo(99)
    image.save(tmp_path / "new.png")
    rotated, exif = image.transpose(Image.Transpose.ROTATE_90), Image.Exif()
    exif[274] = 6
    rotated.save(tmp_path / "turned.png", exif=exif)
    pixels = np.asarray(image)
    expected = space.annotate(tmp_path / "new.png")
    assert {word.word for word in expected.words} == set(words)
    with Image.open(tmp_path / "turned.png") as opened:
        for equivalent_input in (
            str(tmp_path / "new.png"),
            image,
            image.convert("RGBA"),
            opened,
            pixels,
            pixels / 255,
        ):
            actual = space.annotate(equivalent_input)
            assert actual.words == expected.words
            assert np.array_equal(actual.fused(image.size), expected.fused(image.size))


@pytest.mark.parametrize("mode", Image.MODES)
def test_annotate_accepts_every_image_mode(mode):
    space = find_trained_space(load_dataset("demo"), Method("classic", "paper"))
    assert space.annotate(Image.new(mode, (24, 16))).fused((24, 16)).shape == (16, 24)


def test_review_accepts_dataset_path(tmp_path):
    directory = write_dataset(tmp_path / "photos", 2)
    review = engine.Review.open(directory)
    review.accept(load_dataset(directory).photos[0], "heron")
    assert "heron" in review.apply(directory).photos[0].keywords


def test_annotation_renders_preview_and_deletes_temporary_file(space):
    image, words, _ = make_two_color_photo(99)
    annotation = space.annotate(image)
    assert all(word in repr(annotation) for word in words)
    preview = Image.open(io.BytesIO(annotation._repr_png_()))
    drawn_colors = {"#{:02x}{:02x}{:02x}".format(*rgb) for _, rgb in preview.getcolors(10**6)}
    assert {get_word_colors(space.word_usage)[word] for word in words} <= drawn_colors
    path = Path(annotation.photo.path)
    del annotation
    gc.collect()
    assert not path.parent.exists()


def test_errors_name_invalid_argument(space, tmp_path):
    study = Study(tmp_path / "photos", space)
    photo = study.dataset.photos[0]
    annotation = space.annotate(photo)
    calls = [
        ("dataset", lambda: train(["a.jpg"])),
        ("method", lambda: train("demo", "classic")),
        ("levels[0]", lambda: Method(levels=(4.5, 6))),
        ("space", lambda: Study(study.dataset, None)),
        ("image", lambda: space.annotate(None)),
        ("image", lambda: space.annotate(tmp_path)),
        ("image", lambda: space.annotate(tmp_path / "absent.jpg")),
        ("image", lambda: space.annotate(np.zeros((3, 40, 40), np.uint8))),
        ("image", lambda: space.annotate(np.full((40, 40, 3), 255.0))),
        ("threshold", lambda: space.annotate(photo, threshold=50)),
        ("top", lambda: study.annotations(top=0)),
        ("photos[0]", lambda: study.annotations(["a.jpg"])),
        ("photo", lambda: study.place("a.jpg")),
        ("regions", lambda: space.predict_photo(photo, Extractor("classic", (3, 12)).regions(photo))),
        ("regions", lambda: space.predict_photo(photo, Extractor().regions(load_dataset("demo").photos[0]))),
        ("size", lambda: annotation.fused((0, 3))),
        ("size", lambda: annotation.fused(40)),
        ("size", lambda: annotation.regions.segment_map(4, (40.5, 30))),
        ("study", lambda: engine.check_next("demo")),
        ("count", lambda: engine.check_next(study, -1)),
        ("among", lambda: engine.check_next(study, among=[999])),
        ("before", lambda: engine.changed_photos(space, study)),
        ("after", lambda: engine.changed_photos(study, Study("demo", space))),
        ("space", lambda: engine.save_space("a.space", space)),
        ("annotations", lambda: engine.write_csv("words.csv", [annotation])),
        ("folder", lambda: engine.write_masks(annotation, None)),
        ("style", lambda: engine.regions_figure(annotation, space, "column")),
        ("figure", lambda: engine.save_figure(annotation, "a.png")),
    ]
    for name, call in calls:
        with pytest.raises(RegionlensError, match=re.escape(f"`{name}`")):
            call()
    with pytest.raises(RegionlensError, match="Did you mean 'green'"):
        annotation.compute_heat_map("gren")


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_public_docstring_covers_parameters(name):
    public_object = PUBLIC_OBJECTS[name]
    docstring = inspect.getdoc(public_object) or ""
    assert docstring and not docstring.startswith(f"{name}(")  # A dataclass's generated docstring.
    if inspect.isfunction(public_object) and "arguments" not in docstring:
        assert [
            parameter
            for parameter in inspect.signature(public_object).parameters
            if parameter not in COMMON_PARAMETERS and parameter not in docstring
        ] == []


@pytest.mark.parametrize("name", ["train", "evaluate", "compare", "Study", "Space"])
def test_docstring_examples_run(name):
    public_object, runner = PUBLIC_OBJECTS[name], doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(public_object, name):
        runner.run(example)
    assert runner.tries and not runner.failures


def test_import_preserves_global_state_and_tolerates_module_name_clashes(tmp_path):
    for name in ("app", "resources"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('the user’s own module')", "utf-8")
    command = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["scripts"]["regionlens"]
    script = f"""
import logging, pkgutil, warnings
import matplotlib.figure, numpy, scipy.linalg, scipy.ndimage, scipy.sparse
from PIL import Image

def get_global_state():
    return (
        Image.MAX_IMAGE_PIXELS, warnings.filters[:], dict(matplotlib.rcParams), numpy.geterr(),
        numpy.random.get_state()[1].tolist(), logging.root.handlers[:], logging.root.level,
    )

before = get_global_state()
from engine import *
space = train("demo", Method("classic", "paper"))
annotation = space.annotate(load_image(load_dataset("demo").test[0].path))
save_figure(regions_figure(annotation, space, FigureStyle(dpi=40)), "a.png")
assert get_global_state() == before, [pair for pair in zip(before, get_global_state()) if pair[0] != pair[1]]
assert pkgutil.resolve_name({command!r})(["inspect", "demo"]) == 0
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, (tmp_path, ROOT)))}
    process = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True
    )
    assert process.returncode == 0, process.stderr.decode()[-2000:]
    assert (ROOT / "engine" / "py.typed").is_file()


def test_write_masks_preserves_dataset_class_indices(tmp_path):
    directory = write_dataset(tmp_path / "photos", 20)
    (directory / "classes.txt").write_text("background\nYellow\nunused\nred\ngreen\nblue\n")
    engine.save_space(train(directory, CLASSIC), tmp_path / "a.space")
    image, words, _ = make_two_color_photo(99)
    (tmp_path / "new").mkdir()
    image.save(tmp_path / "new" / "a.png")
    study = Study(tmp_path / "new", tmp_path / "a.space")
    names = ["background", "Yellow", "unused", "red", "green", "blue", "white"]
    for threshold, expected in ((None, words), (1, ["background"] * 2)):
        engine.write_masks(study.annotations(threshold=threshold), tmp_path / "out")
        assert (tmp_path / "out" / "classes.txt").read_text().split() == names
        with Image.open(tmp_path / "out" / "a.png") as mask:
            assert [names[mask.getpixel((x, 24))].lower() for x in (5, 66)] == expected


def test_known_words_restricts_label_maps_to_photo_keywords(space, tmp_path):
    directory = tmp_path / "photos"
    dataset = load_dataset(directory)
    first_photo, last_photo = dataset.photos[0], dataset.photos[-1]
    engine.save_space(space, tmp_path / "a.space")
    write_manifest(
        directory, [("image", "keywords"), (first_photo.name, first_photo.keywords[0]), (last_photo.name, "")]
    )

    def export_mask_words(photo, *options):
        arguments = ["annotate", tmp_path / "a.space", directory, "--masks", tmp_path / "out", *options]
        assert main(list(map(str, arguments))) == 0
        names = (tmp_path / "out" / "classes.txt").read_text().split()
        with Image.open(tmp_path / "out" / photo.name) as mask:
            return {names[value] for value in np.unique(mask) if value != 255}

    assert export_mask_words(first_photo) == set(first_photo.keywords)
    assert export_mask_words(first_photo, "--known-words") == {first_photo.keywords[0]}
    assert export_mask_words(last_photo, "--known-words") == set(last_photo.keywords)
