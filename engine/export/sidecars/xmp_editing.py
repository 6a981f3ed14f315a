"""In-place editing of an XMP document's keywords and properties, preserving all other content."""

import copy
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property

from lxml import etree

from engine.export.sidecars.xmp_properties import XmpProperty, read_properties
from engine.io import xmp
from engine.io.generator_marker import GENERATOR_NAME
from engine.io.sidecar_provenance import SidecarProvenance
from engine.io.tags import KeywordPath, Tags
from engine.types.vocabulary import clean_word, normalize_word

_EMPTY_DOCUMENT = f"""<?xml version="1.0" encoding="UTF-8"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="{GENERATOR_NAME}">
 <rdf:RDF xmlns:rdf="{xmp.NAMESPACES["rdf"]}">
  <rdf:Description rdf:about="">
  </rdf:Description>
 </rdf:RDF>
</x:xmpmeta>""".encode()
_ITEM = xmp.qualify_name("rdf:li")
_ABOUT = xmp.qualify_name("rdf:about")


class XmpDocument:
    """An XMP document. Empty `data` starts a new one."""

    def __init__(self, data: bytes) -> None:
        self.is_new = not data.strip()
        self._data = _EMPTY_DOCUMENT if self.is_new else data
        self.rdf = xmp.parse_rdf(self._data)
        self.is_modified = False

    @cached_property
    def tags(self) -> Tags:
        """All keywords, including suggestions."""
        return xmp.read_tags(self.rdf)

    @cached_property
    def user_tags(self) -> Tags:
        return xmp.read_user_tags(self.rdf, self.tags)

    @cached_property
    def provenance(self) -> SidecarProvenance:
        """The provenance record at the time of reading."""
        return SidecarProvenance.from_json(SidecarProvenance.read_json(self.rdf))

    @property
    def is_generated(self) -> bool:
        """True if regionlens created the document and no other program has saved it since."""
        return xmp.get_toolkit(self.rdf) == GENERATOR_NAME

    @property
    def has_comments(self) -> bool:
        return b"<!--" in self._data

    @property
    def hierarchy_properties(self) -> list[str]:
        """The names of the properties present that hold a keyword hierarchy."""
        existing_names = xmp.get_property_names(self.rdf)
        return [
            name
            for name in (*xmp.TREE_SEPARATORS, xmp.CATEGORIES_PROPERTY)
            if xmp.qualify_name(name) in existing_names
        ]

    @property
    def properties(self) -> dict[str, XmpProperty]:
        return read_properties(self.rdf)

    def to_bytes(self) -> bytes:
        has_declaration = b"<?xml " in self._data[:16]
        return (
            etree.tostring(self.rdf.getroottree(), encoding="UTF-8", xml_declaration=has_declaration) + b"\n"
        )

    def set_property(self, tag: str, replacement: XmpProperty | None) -> None:
        """Replace the property with the qualified name `tag`, or remove it if `replacement` is None."""
        for description in xmp.get_descriptions(self.rdf):
            if tag in description.attrib:
                del description.attrib[tag]
            for element in list(description.iterchildren(tag)):
                _remove_element(element)
        if replacement and isinstance(replacement.value, str):
            _create_child(self._ensure_description(), replacement.name, tag).text = replacement.value
        elif replacement and not isinstance(replacement.value, str):
            _append_element(self._ensure_description(), copy.deepcopy(replacement.value))
        self.is_modified = True

    def remove_tags(self, should_remove: Callable[[KeywordPath], bool], flat_words: Collection[str]) -> None:
        """Remove matching branches from every hierarchy, and the normalized `flat_words` from dc:subject."""
        branches = [branch for branch in self.tags.tree if should_remove(branch)]
        if not branches and all(normalize_word(word) not in flat_words for word in self.tags.flat):
            return
        hierarchy_properties = self.hierarchy_properties
        for name, separator in (
            (xmp.SUBJECT_PROPERTY, "|"),
            *(item for item in xmp.TREE_SEPARATORS.items() if item[0] in hierarchy_properties),
        ):
            texts = {_normalize_item(separator.join(branch), separator) for branch in branches}
            if name == xmp.SUBJECT_PROPERTY:  # Some programs write whole paths to dc:subject.
                texts = {text for text in texts if separator in text}.union(flat_words)
            self._remove_items(name, separator, texts)
        categories = (
            Tags.from_lists(tree=xmp.read_categories(self.rdf)).tree
            if xmp.CATEGORIES_PROPERTY in hierarchy_properties
            else ()
        )
        if any(map(should_remove, categories)):
            self._set_categories([branch for branch in categories if not should_remove(branch)])
        self._mark_modified()

    def add_tags(self, tags: Tags, required_properties: Iterable[str] = ()) -> None:
        """Add flat keywords to dc:subject and branches to each hierarchy, creating any missing ones."""
        if not tags:
            return
        existing_names, all_branches = self.hierarchy_properties, (*self.tags.tree, *tags.tree)
        self._append_items(xmp.SUBJECT_PROPERTY, "|", tags.flat)
        for name in dict.fromkeys((xmp.HIERARCHY_PROPERTY, *existing_names, *required_properties)):
            # A photo manager reads only its preferred hierarchy, so a new one must be complete.
            branches = tags.tree if name in existing_names else all_branches
            if name == xmp.CATEGORIES_PROPERTY:
                categories = Tags.from_lists(tree=xmp.read_categories(self.rdf)).tree
                if not set(branches) <= set(categories):
                    self._set_categories([*categories, *branches])
            else:
                self._append_items(
                    name, xmp.TREE_SEPARATORS[name], map(xmp.TREE_SEPARATORS[name].join, branches)
                )

    def _mark_modified(self) -> None:
        self.is_modified = True
        vars(self).pop("tags", None)
        vars(self).pop("user_tags", None)

    def _ensure_description(self) -> etree._Element:
        if not (descriptions := xmp.get_descriptions(self.rdf)):
            descriptions = [_create_child(self.rdf, "rdf:Description")]
            descriptions[0].set(_ABOUT, "")
        return descriptions[0]

    def _ensure_array_elements(self, name: str) -> list[etree._Element]:
        """Return the property's elements, after converting an attribute or simple value to an RDF array."""
        tag, elements = xmp.qualify_name(name), []
        for description in xmp.get_descriptions(self.rdf):
            if tag in description.attrib:
                _create_child(description, name).text = description.get(tag)
                del description.attrib[tag]
            elements += list(description.iterchildren(tag))
        for element in elements:
            if next(element.iterchildren("*"), None) is None:
                text, element.text = element.text or "", None
                container = _create_child(element, "rdf:Seq" if name == "digiKam:TagsList" else "rdf:Bag")
                if text.strip():
                    _create_child(container, "rdf:li").text = text
        return elements

    def _remove_items(self, name: str, separator: str, keys: Collection[str]) -> None:
        if not any(
            _normalize_item(value, separator) in keys for value in xmp.get_property_values(self.rdf, name)
        ):
            return
        for element in self._ensure_array_elements(name):
            for item in list(element.iter(_ITEM)):
                if _normalize_item(item.text or "", separator) in keys:
                    _remove_element(item)
            if next(element.iter(_ITEM), None) is None:
                _remove_element(element)

    def _append_items(self, name: str, separator: str, values: Iterable[str]) -> None:
        existing_keys = {
            _normalize_item(value, separator) for value in xmp.get_property_values(self.rdf, name)
        }
        new_values = {
            key: value for value in values if (key := _normalize_item(value, separator)) not in existing_keys
        }
        if not new_values:
            return
        if not self._ensure_array_elements(name):
            _create_child(self._ensure_description(), name)
        container = next(self._ensure_array_elements(name)[0].iterchildren("*"))
        for value in new_values.values():
            _create_child(container, "rdf:li").text = value
        self._mark_modified()

    def _set_categories(self, branches: Sequence[KeywordPath]) -> None:
        if not xmp.read_categories(self.rdf) and 'Assigned="1"' in "".join(
            xmp.get_property_values(self.rdf, xmp.CATEGORIES_PROPERTY)
        ):
            return  # Never overwrite categories that could not be parsed.
        nodes: dict[KeywordPath, etree._Element] = {(): etree.Element("Categories")}
        for branch in branches:
            for path in (branch[:depth] for depth in range(1, len(branch) + 1)):
                if path not in nodes:
                    nodes[path] = etree.SubElement(nodes[path[:-1]], "Category", Assigned="0")
                    nodes[path].text = path[-1]
            nodes[branch].set("Assigned", "1")
        text = etree.tostring(nodes[()], encoding="unicode")
        self.set_property(
            xmp.qualify_name(xmp.CATEGORIES_PROPERTY),
            XmpProperty(xmp.CATEGORIES_PROPERTY, text) if branches else None,
        )
        self._mark_modified()


def _normalize_item(value: str, separator: str) -> str:
    """Normalize a keyword path as `Tags` does, without spaces around the separators."""
    if separator not in value:
        return normalize_word(value)
    return normalize_word(separator.join(filter(None, map(clean_word, value.split(separator)))))


def _create_child(parent: etree._Element, name: str, tag: str = "") -> etree._Element:
    """Append a new child element on its own line."""
    tag = tag or xmp.qualify_name(name)
    prefix, namespace = name.partition(":")[0], tag[1:].partition("}")[0]
    tail = _start_line(parent)
    is_declared = prefix == "rdf" or namespace in parent.nsmap.values()
    child = etree.SubElement(parent, tag, nsmap=None if is_declared else {prefix: namespace})
    child.tail = tail
    return child


def _append_element(parent: etree._Element, element: etree._Element) -> None:
    element.tail = _start_line(parent)
    parent.append(element)


def _start_line(parent: etree._Element) -> str:
    """Start an indented line at the end of `parent`, and return the tail for the next child."""
    last_child = next(parent.iterchildren(reversed=True), None)
    tail = (last_child is not None and last_child.tail) or "\n" + " " * len(list(parent.iterancestors()))
    if last_child is None:
        parent.text = tail + " "
    else:
        last_child.tail = tail + " "
    return tail


def _remove_element(element: etree._Element) -> None:
    parent, previous = element.getparent(), element.getprevious()
    assert parent is not None
    if previous is None:
        parent.text = element.tail
    else:
        previous.tail = element.tail
    parent.remove(element)
