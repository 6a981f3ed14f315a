"""Reading keywords from XMP, in a photo or in a sidecar."""

import re
from contextlib import suppress
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import TYPE_CHECKING

from engine.io.tags import PREDICTION_BRANCH, Tags, is_legacy_prediction
from engine.types.vocabulary import clean_word, normalize_word
from engine.utils.errors import PhotoError

if TYPE_CHECKING:
    from lxml.etree import _Element

MAX_SIDECAR_BYTES = 16 * 2**20

NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "MicrosoftPhoto": "http://ns.microsoft.com/photo/1.0/",
    "mediapro": "http://ns.iview-multimedia.com/mediapro/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "crs": "http://ns.adobe.com/camera-raw-settings/1.0/",
    "xmpMM": "http://ns.adobe.com/xap/1.0/mm/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "acdsee": "http://ns.acdsee.com/iptc/1.0/",
    "darktable": "http://darktable.sf.net/",
    "regionlens": "urn:regionlens:xmp/1.0/",
}
SUBJECT_PROPERTY = "dc:subject"
HIERARCHY_PROPERTY = "lr:hierarchicalSubject"
# The hierarchical properties, and the separator between parent and child in each.
TREE_SEPARATORS = {
    HIERARCHY_PROPERTY: "|",
    "mediapro:CatalogSets": "|",
    "acdsee:keywords": "|",
    "digiKam:TagsList": "/",
    "MicrosoftPhoto:LastKeywordXMP": "/",
}
CATEGORIES_PROPERTY = "acdsee:categories"  # A tree too, as XML within one value.
_UNESCAPED_AMPERSAND = re.compile(r"&(?!(amp|lt|gt|quot|apos|#\w+);)")  # As in "Black & White".
_SOURCE_FILE_PROPERTIES = ("photoshop:SidecarForExtension", "crs:RawFileName", "xmpMM:DerivedFrom")
TOOLKIT = "{adobe:ns:meta/}xmptk"
# Programs that change only the requested properties. Photo managers also copy the tree to the flat list.
_METADATA_EDITORS = ("regionlens", "Image::ExifTool")


@cache
def qualify_name(name: str) -> str:
    """Convert "prefix:local" to Clark notation, "{namespace}local"."""
    prefix, local = name.split(":")
    return f"{{{NAMESPACES[prefix]}}}{local}"


def parse_rdf(data: bytes) -> "_Element":
    """Parse XMP and return its rdf:RDF element. Raise `PhotoError` with the reason if it is invalid."""
    for rdf in parse_xml(data).iter(qualify_name("rdf:RDF")):
        return rdf
    raise PhotoError("XML, but not XMP")


def parse_xml(data: bytes) -> "_Element":
    """Parse XML without expanding or fetching entities."""
    from lxml import etree

    # Entities need a DOCTYPE. Dropping zero bytes finds it in UTF-16 too.
    if b"<!DOCTYPE" in data.replace(b"\0", b""):
        raise PhotoError("it has a DOCTYPE, which XMP does not allow")
    parser = etree.XMLParser(resolve_entities=False, no_network=True, load_dtd=False, huge_tree=True)
    try:
        return etree.fromstring(data, parser)
    except etree.XMLSyntaxError as error:
        raise PhotoError(f"not well-formed XML ({error.msg})") from error


def read_sidecar(path: Path | str) -> bytes:
    with Path(path).open("rb") as stream:
        data = stream.read(MAX_SIDECAR_BYTES + 1)
    if len(data) > MAX_SIDECAR_BYTES:
        raise PhotoError(f"larger than the limit of {MAX_SIDECAR_BYTES // 2**20} MB")
    return data


def get_descriptions(rdf: "_Element") -> list["_Element"]:
    return list(rdf.iterchildren(qualify_name("rdf:Description")))


def get_property_values(rdf: "_Element", name: str) -> list[str]:
    """Return a property's values, whether it is a list, a single element or an attribute."""
    tag, values = qualify_name(name), []
    for description in rdf.iterchildren(qualify_name("rdf:Description")):
        values.append(description.get(tag, ""))
        for element in description.iterchildren(tag):
            values += [item.text or "" for item in (element, *element.iter(qualify_name("rdf:li")))]
    return list(filter(None, map(clean_word, values)))


def get_property_names(rdf: "_Element") -> set[object]:
    """Return the qualified names of all properties."""
    return {
        tag
        for description in get_descriptions(rdf)
        for tag in (*description.keys(), *[child.tag for child in description])
    }


def get_toolkit(rdf: "_Element") -> str:
    """Return the name of the program that last saved the document."""
    return str(rdf.getroottree().getroot().get(TOOLKIT, ""))


def is_saved_by_manager(rdf: "_Element") -> bool:
    return not (get_toolkit(rdf) or _METADATA_EDITORS[0]).startswith(_METADATA_EDITORS)


def read_categories(rdf: "_Element") -> list[list[str]]:
    """Read ACDSee's assigned category paths. It also lists their parents, as unassigned."""
    keyword_paths = []
    for text in get_property_values(rdf, CATEGORIES_PROPERTY):
        with suppress(PhotoError):
            for category in parse_xml(_UNESCAPED_AMPERSAND.sub("&amp;", text).encode()).iter("Category"):
                if category.get("Assigned") == "1":
                    ancestry = [category, *category.iterancestors("Category")]
                    keyword_paths.append([element.text or "" for element in reversed(ancestry)])
    return keyword_paths


def read_tags(rdf: "_Element") -> Tags:
    property_names = get_property_names(rdf)
    flat = (
        get_property_values(rdf, SUBJECT_PROPERTY) if qualify_name(SUBJECT_PROPERTY) in property_names else []
    )
    tree: list[list[str]] = []
    for name, separator in TREE_SEPARATORS.items():
        if qualify_name(name) not in property_names:
            continue
        # "AC/DC" is one keyword if a property with another separator contains it whole.
        unsplit_values = {*flat, *("/".join(path) for path in tree)} if separator == "/" else set()
        tree_words = {word for path in tree for word in path}
        for value in get_property_values(rdf, name):
            if separator not in value or value not in unsplit_values:
                tree.append(value.split(separator))
            elif value in flat and value not in tree_words:
                tree.append([value])
    return Tags.from_lists(
        flat, tree + read_categories(rdf) if qualify_name(CATEGORIES_PROPERTY) in property_names else tree
    )


def read_user_tags(rdf: "_Element", tags: Tags | None = None) -> Tags:
    """Read the user's keywords from a sidecar. Pass `tags` if `read_tags` was already called."""
    tags = read_tags(rdf) if tags is None else tags
    if get_toolkit(rdf).startswith("Adobe"):  # Lightroom may keep a keyword out of the flat list on purpose.
        tags += Tags.from_lists(path[-1] for path in tags.filter_user_tags().tree)
    is_flattened = any(map(is_legacy_prediction, tags.tree)) and (
        is_saved_by_manager(rdf)
        or PREDICTION_BRANCH in map(normalize_word, tags.flat)
        or any(
            is_legacy_prediction(value.split("/")) for value in get_property_values(rdf, "digiKam:TagsList")
        )
    )
    return tags.filter_user_tags(trust_flat_list=not is_flattened)


def get_described_extension(rdf: "_Element") -> str:
    """Return the extension of the file that a sidecar declares it describes, such as ".jpg", or ""."""
    extensions, *names = (get_property_values(rdf, name) for name in _SOURCE_FILE_PROPERTIES)
    file_names = [*(f"photo.{extension}" for extension in extensions), *names[0], *names[1]]
    return PureWindowsPath(file_names[0]).suffix.lower() if file_names else ""
