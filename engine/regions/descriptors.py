"""The built-in descriptors and the descriptor registry. Heavy imports are deferred, to keep `--help` fast."""

from __future__ import annotations

from numbers import Integral
from typing import TYPE_CHECKING, Any

from engine.networks import published
from engine.regions.descriptor import Descriptor, Part, PhotoContext
from engine.utils.errors import RegionlensError
from engine.utils.validation import parse_list

if TYPE_CHECKING:
    from PIL import Image

    from engine.regions.regions import Regions

DEFAULT_DESCRIPTOR = "dinov2"
DEFAULT_LEVELS = (4, 6, 8)
MAX_LEVEL = 32
MAX_SEGMENTS = 64


class Classic(Descriptor):
    name, recipe = "classic", "classic-2"
    summary = "The paper's 30 features of colour, texture and shape. Needs no download."
    estimated_seconds = 0.008

    def describe(self, image: Image.Image, levels: tuple[int, ...], analysis: PhotoContext) -> Regions:
        from engine.regions.classic import compute_classic_regions

        return compute_classic_regions(image, levels)


class Dinov2Descriptor(Descriptor):
    network = published.Dinov2Network()
    networks = (network,)
    name, recipe = "dinov2", f"dinov2-2-{network.weights.files[0].sha256[:12]}"
    summary = "Features from a pretrained network (an 88 MB download). Far more accurate than classic."
    working_pixels = 294 * 196
    estimated_seconds = 0.05

    def describe(self, image: Image.Image, levels: tuple[int, ...], analysis: PhotoContext) -> Regions:
        from engine.regions.dinov2 import compute_dinov2_regions

        return compute_dinov2_regions(image, levels, *analysis.run_network(self.network)[:2])

    @property
    def parts(self) -> tuple[Part, ...]:
        return DINOV2, PATCHES


class PatchTokens(Part):
    """The DINOv2 patch tokens, cached for computing per-pixel probability maps."""

    networks = Dinov2Descriptor.networks
    recipe = f"patches-1-of-{Dinov2Descriptor.recipe}"
    estimated_seconds = 0.003
    has_features = False

    def compute_bytes(self, analysis: PhotoContext) -> bytes:
        from engine.regions.patches import pack_patches

        (left, top, right, bottom), (width, height) = analysis.box, analysis.image.size
        box = left / width, top / height, right / width, bottom / height
        _, tokens, attention = analysis.run_network(Dinov2Descriptor.network)
        return pack_patches(tokens, attention, analysis.picture, box)

    def decode_fields(self, data: bytes, levels: tuple[int, ...]) -> dict[str, Any]:
        from engine.regions.patches import unpack_patches

        return {"patches": unpack_patches(data)}


DINOV2, PATCHES, CLASSIC = Dinov2Descriptor(), PatchTokens(), Classic()


class SiglipEmbeddings(Part):
    """The SigLIP 2 embeddings of a photo and of each of its `dinov2` segments."""

    network = published.SiglipImageNetwork()
    networks = (network,)
    recipe = f"meanings-1-{network.weights.files[0].sha256[:12]}-of-{DINOV2.recipe}"
    pixel_count = 336 * 224  # The short side of a 3:2 photo then matches the 224 × 224 input.
    estimated_seconds = 0.08

    def compute_bytes(self, analysis: PhotoContext) -> bytes:
        from engine.regions.semantic import compute_segment_means, pack_embeddings

        photo_embedding, patch_embeddings = analysis.run_network(self.network, self.pixel_count)
        return pack_embeddings(
            photo_embedding, compute_segment_means(patch_embeddings, analysis.maps, analysis.levels)
        )

    def decode_fields(self, data: bytes, levels: tuple[int, ...]) -> dict[str, Any]:
        from engine.regions.semantic import unpack_embeddings

        return unpack_embeddings(data)


class Semantic(Dinov2Descriptor):
    name, recipe = "semantic", f"semantic-1-{SiglipEmbeddings.network.weights.files[0].sha256[:12]}"
    summary = "dinov2, and what words mean (a 1.5 GB download). Needs no keywords, and finds any phrase."
    parts = (DINOV2, PATCHES, SiglipEmbeddings())
    max_jobs = 6  # Each worker needs about 0.5 GB, and the total should stay below 4 GB.
    text_network = published.SiglipTextNetwork()


SEMANTIC = Semantic()
_descriptors_by_recipe: dict[str, Descriptor] = {
    descriptor.recipe: descriptor for descriptor in (DINOV2, SEMANTIC, CLASSIC)
}


def register(descriptor: Descriptor) -> None:
    """Register a custom descriptor under its name and its recipe.

    If two have the same name, training uses the later one, and the earlier one still serves the spaces
    trained with its recipe. A class that worker processes cannot import, as in a notebook, runs on one core.
    """
    _descriptors_by_recipe[descriptor.recipe] = descriptor


def unregister(descriptor: Descriptor) -> None:
    del _descriptors_by_recipe[descriptor.recipe]


def get_descriptor_names() -> tuple[str, ...]:
    return tuple(_get_descriptors_by_name())


def get_descriptor(name: str) -> Descriptor:
    if not isinstance(name, str) or name not in _get_descriptors_by_name():
        *other_names, last_name = get_descriptor_names()
        raise RegionlensError(f"Unknown descriptor {name!r}: use {', '.join(other_names)} or {last_name}.")
    return _get_descriptors_by_name()[name]


def find_descriptor_by_recipe(recipe: str) -> Descriptor | None:
    return _descriptors_by_recipe.get(recipe)


def _get_descriptors_by_name() -> dict[str, Descriptor]:
    return {descriptor.name: descriptor for descriptor in _descriptors_by_recipe.values()}


def parse_levels(levels: Any) -> tuple[int, ...]:
    """Validate `levels`, and return them ascending without repeats."""
    parsed = tuple(sorted(set(map(int, parse_list("levels", levels, Integral)))))
    if not parsed or parsed[0] < 2 or parsed[-1] > MAX_LEVEL:
        raise RegionlensError(f"`levels` must contain integers between 2 and {MAX_LEVEL}; got {parsed}.")
    if sum(parsed) > MAX_SEGMENTS:
        raise RegionlensError(f"`levels` must add up to at most {MAX_SEGMENTS} segments; got {parsed}.")
    return parsed
