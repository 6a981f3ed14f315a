"""Factories for test photos and metadata, in the formats that cameras and photo managers write."""

import json
import shutil
import subprocess
import zlib
from xml.sax.saxutils import escape

import numpy as np
import pytest
from PIL import Image

from engine.io.xmp import NAMESPACES


def make_image(seed=0, size=(24, 16)):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (size[1], size[0], 3), np.uint8))


def save_photo(path, seed=None, size=(24, 16), **options):
    """Save a noise image. `seed` defaults to a hash of the file name."""
    path.parent.mkdir(parents=True, exist_ok=True)
    seed = zlib.crc32(path.name.encode(errors="replace")) if seed is None else seed
    make_image(seed, size).save(path, **options)
    return path


def make_xmp(flat=(), tree=(), more="", attributes=""):
    declarations = " ".join(f'xmlns:{prefix}="{uri}"' for prefix, uri in NAMESPACES.items())
    lists = make_bag("dc:subject", flat) + make_bag("lr:hierarchicalSubject", tree)
    return (
        f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF {declarations}>'
        f'<rdf:Description rdf:about="" {attributes}>{lists}{more}</rdf:Description></rdf:RDF></x:xmpmeta>'
    ).encode()


def make_bag(name, words):
    items = "".join(f"<rdf:li>{escape(word)}</rdf:li>" for word in words)
    return f"<{name}><rdf:Bag>{items}</rdf:Bag></{name}>" if words else ""


def run_exiftool(*arguments):
    if not shutil.which("exiftool"):
        pytest.skip("needs ExifTool")
    command = ["exiftool", "-q", "-overwrite_original", *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True).stdout


def read_tags_with_exiftool(path):
    return json.loads(run_exiftool("-json", "-validate", "-warning", "-XMP:all", path))[0]


def get_keywords(dataset):
    return {photo.name: set(photo.keywords) for photo in dataset.photos}


def get_skip_reasons(dataset):
    return {skip.path.name: skip.reason for skip in dataset.skipped}
