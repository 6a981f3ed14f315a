"""Reading and building the top-level XMP properties other than keywords."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from lxml import etree

from engine.io import sidecar_provenance, xmp

_RDF = f"{{{xmp.NAMESPACES['rdf']}}}"
_XML = "{http://www.w3.org/XML/1998/namespace}"
_EXCLUDED_PROPERTIES = frozenset(
    map(
        xmp.qualify_name,
        (
            xmp.SUBJECT_PROPERTY,
            *xmp.TREE_SEPARATORS,
            xmp.CATEGORIES_PROPERTY,
            sidecar_provenance.PROVENANCE_PROPERTY,
        ),
    )
)
_INVALID_XML_CHARACTERS = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


class XmpProperty(NamedTuple):
    name: str  # With its prefix, as in "xmp:Rating".
    value: str | etree._Element

    @property
    def content_hash(self) -> str:
        """A hash of the text content that is independent of the XML serialization."""
        if isinstance(self.value, str):
            return sidecar_provenance.hash_text(self.value.strip())
        texts = [text.strip() for text in map(str, self.value.itertext()) if text.strip()]
        for element in self.value.iter("*"):
            texts += [
                value.strip()
                for name, value in _get_attributes(element)
                if name == f"{_RDF}resource" or not name.startswith((_RDF, _XML))
            ]
        return sidecar_provenance.hash_text("\n".join(sorted(filter(None, texts))))


def read_properties(rdf: etree._Element) -> dict[str, XmpProperty]:
    """Read the top-level properties by qualified name, except for keywords and provenance."""
    properties = {}
    for description in xmp.get_descriptions(rdf):
        prefixes = {namespace: prefix for prefix, namespace in description.nsmap.items()}
        for tag, text in _get_attributes(description):
            namespace, _, local_name = tag[1:].partition("}")
            if local_name and not tag.startswith((_RDF, _XML)):
                properties[tag] = XmpProperty(f"{prefixes.get(namespace) or 'ns'}:{local_name}", text)
        for element in description.iterchildren("*"):
            properties[element.tag] = XmpProperty(
                f"{element.prefix or 'ns'}:{element.tag.partition('}')[2]}", element
            )
    return {
        tag: xmp_property
        for tag, xmp_property in properties.items()
        if tag not in _EXCLUDED_PROPERTIES and tag.startswith("{")
    }


def _get_attributes(element: etree._Element) -> list[tuple[str, str]]:
    return [(str(name), str(value)) for name, value in element.items()]


def make_text_property(name: str, container_type: str, values: Sequence[str]) -> XmpProperty:
    """Make a text property. `container_type` is "Alt", "Seq" or "Bag", or empty for a simple value."""
    texts = [_INVALID_XML_CHARACTERS.sub("", value) for value in values]
    if not container_type:
        return XmpProperty(name, texts[0])
    prefix = name.partition(":")[0]
    element = etree.Element(
        xmp.qualify_name(name), nsmap={key: xmp.NAMESPACES[key] for key in (prefix, "rdf")}
    )
    container = etree.SubElement(element, f"{_RDF}{container_type}")
    for text in texts[:1] if container_type == "Alt" else texts:
        attributes = {f"{_XML}lang": "x-default"} if container_type == "Alt" else {}
        etree.SubElement(container, f"{_RDF}li", attributes).text = text
    return XmpProperty(name, element)
