"""Synchronization of one sidecar with its photo's metadata, review decisions and current suggestions."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from engine.export.sidecars.photo_metadata import PhotoMetadata
from engine.export.sidecars.xmp_editing import XmpDocument
from engine.export.sidecars.xmp_properties import XmpProperty
from engine.io import xmp
from engine.io.sidecar_provenance import (
    PROVENANCE_PROPERTY,
    UNMODIFIED_0_1_DIGEST,
    SidecarProvenance,
    hash_keyword,
    hash_keywords,
    hash_text,
)
from engine.io.tags import (
    PREDICTION_BRANCH,
    KeywordPath,
    Tags,
    collect_normal_forms,
    is_legacy_prediction,
    is_prediction,
    is_suggestion,
)
from engine.types.vocabulary import normalize_word


class SidecarTarget(NamedTuple):
    """The target state of all of a photo's sidecars. Keywords are in normal form."""

    digest: str
    keywords: frozenset[str]  # Every keyword that the photo should have.
    added_paths: Mapping[str, tuple[KeywordPath, ...]]
    removed_keywords: frozenset[str]
    suggestions: tuple[KeywordPath, ...]


class SidecarUpdate:
    """Applies `target` to `sidecar` in memory on construction, and records the changes."""

    def __init__(self, sidecar: XmpDocument, metadata: PhotoMetadata, target: SidecarTarget) -> None:
        self._sidecar, self._metadata, self._target = sidecar, metadata, target
        self._old_provenance = old_provenance = sidecar.provenance
        self.fields: list[str] = []  # Such as "+xmp:Rating".
        self.ambiguous_keywords: list[str] = []
        self._fields_are_copies = False
        embedded_hashes = hash_keywords(metadata.tags.get_leaf_keywords())
        has_changes = bool(
            target.suggestions
            or target.added_paths
            or embedded_hashes & hash_keywords(target.removed_keywords)
        )
        hides_metadata = old_provenance.fields is None and self._is_hiding_metadata()
        copied_hashes = set(old_provenance.copied) - hash_keywords(
            target.added_paths.keys() - _normalize_words(metadata.tags.get_leaf_keywords())
        )
        if old_provenance.digest == UNMODIFIED_0_1_DIGEST and not sidecar.is_new:
            copied_hashes = set(embedded_hashes)

        self._drop_suggestions()
        self._drop_keywords()
        follows_photo = old_provenance.follows or hides_metadata or (has_changes and not sidecar.user_tags)
        copied_tags = self._find_missing_keywords() if follows_photo else Tags()
        promoted_hashes = old_provenance.promoted | self._add_keywords(copied_tags)
        promoted_hashes = self._prune_promoted_keywords(promoted_hashes)
        fields = (
            self._sync_properties(old_provenance.fields or {})
            if hides_metadata or old_provenance.fields is not None
            else None
        )

        flat_hashes = hash_keywords(sidecar.user_tags.flat)
        copied_hashes = (
            (copied_hashes | hash_keywords(copied_tags.get_leaf_keywords())) & embedded_hashes & flat_hashes
        )
        provenance = SidecarProvenance(
            target.digest,
            follows_photo,
            promoted=promoted_hashes & flat_hashes,
            fields=fields,
            revisions=old_provenance.revisions,
        )
        withheld_hashes = embedded_hashes - hash_keywords(target.keywords)
        if (
            follows_photo
            or provenance.promoted
            or withheld_hashes
            & (old_provenance.withheld | old_provenance.shared | hash_keywords(target.removed_keywords))
        ):
            provenance = provenance._replace(
                copied=frozenset(copied_hashes),
                shared=embedded_hashes & flat_hashes - copied_hashes,
                withheld=withheld_hashes,
            )
        self.provenance = (
            provenance if provenance != SidecarProvenance(target.digest) else SidecarProvenance()
        )
        if self.provenance != old_provenance:
            sidecar.set_property(
                xmp.qualify_name(PROVENANCE_PROPERTY),
                XmpProperty(PROVENANCE_PROPERTY, str(provenance)) if str(provenance) else None,
            )

    @property
    def is_redundant(self) -> bool:
        """True if regionlens generated the sidecar and it only duplicates the photo's metadata."""
        sidecar = self._sidecar
        return (
            sidecar.is_generated
            and self._fields_are_copies
            and not (sidecar.has_comments or self.provenance.withheld)
            and set(sidecar.tags.get_keyword_paths()) == set(self._metadata.tags.get_keyword_paths())
        )

    def _is_hiding_metadata(self) -> bool:
        """Return True if the sidecar may hide embedded metadata and no photo manager chose to omit it."""
        sidecar = self._sidecar
        has_legacy_suggestions = any(map(is_legacy_prediction, sidecar.tags.tree))
        return sidecar.is_generated or (
            has_legacy_suggestions
            and not xmp.is_saved_by_manager(sidecar.rdf)
            and bool(self._metadata.properties)
        )

    def _drop_suggestions(self) -> None:
        """Remove outdated suggestions. Keep a legacy one whose flat word may be a copy or a user keyword."""
        sidecar, target = self._sidecar, self._target
        tags = sidecar.tags
        if not tags:
            return
        legacy_branches = [branch for branch in tags.tree if is_legacy_prediction(branch)]
        flat_copies = collect_normal_forms(branch[1:] for branch in legacy_branches) & _normalize_words(
            tags.flat
        )
        flat_copies -= (
            _normalize_words(sidecar.user_tags.flat) | target.removed_keywords | target.added_paths.keys()
        )
        is_flattened = PREDICTION_BRANCH in _normalize_words(tags.flat) and xmp.is_saved_by_manager(
            sidecar.rdf
        )
        is_unambiguous = is_flattened and collect_normal_forms(legacy_branches) <= _normalize_words(tags.flat)
        ambiguous_keys = set() if is_unambiguous else flat_copies
        self.ambiguous_keywords = [word for word in tags.flat if normalize_word(word) in ambiguous_keys]
        kept_branches = [
            *target.suggestions,
            *(branch for branch in legacy_branches if collect_normal_forms([branch]) & ambiguous_keys),
        ]
        kept_keys = {tuple(map(normalize_word, branch)) for branch in kept_branches}
        suggestion_keys = _normalize_words(word for word in tags.flat if is_suggestion(word)) | {
            PREDICTION_BRANCH
        }
        sidecar.remove_tags(
            lambda branch: is_prediction(branch) and tuple(map(normalize_word, branch)) not in kept_keys,
            (suggestion_keys | flat_copies) - collect_normal_forms(kept_branches) - ambiguous_keys,
        )

    def _drop_keywords(self) -> None:
        sidecar, target, old_provenance = self._sidecar, self._target, self._old_provenance
        tracked_hashes = old_provenance.copied | old_provenance.shared | old_provenance.promoted
        tags = sidecar.user_tags
        stale_keys = (
            _normalize_words(
                word for word in tags.get_leaf_keywords() if hash_keyword(word) in tracked_hashes
            )
            - target.keywords
        )
        if not (removed_keys := target.removed_keywords | stale_keys):
            return
        removed_branches = [branch for branch in tags.tree if normalize_word(branch[-1]) in removed_keys]
        # Otherwise a parent that a photo manager copied to the flat list would remain as a keyword.
        parent_keys = collect_normal_forms(branch[:-1] for branch in removed_branches) - target.keywords
        kept_keys = collect_normal_forms(
            branch for branch in sidecar.tags.tree if branch not in removed_branches
        )
        sidecar.remove_tags(removed_branches.__contains__, (removed_keys | parent_keys) - kept_keys)

    def _find_missing_keywords(self) -> Tags:
        if not (
            missing_keys := self._target.keywords
            - _normalize_words(self._sidecar.user_tags.get_leaf_keywords())
        ):
            return Tags()
        return _fill_flat_and_tree(
            self._metadata.tags.remove_keywords(lambda word: normalize_word(word) not in missing_keys)
        )

    def _add_keywords(self, copied_tags: Tags) -> frozenset[str]:
        """Add copied keywords, accepted keywords and suggestions.

        Returns the hashes of the flat-only keywords that had to be promoted to the hierarchy.
        """
        sidecar, target = self._sidecar, self._target
        existing_keys = _normalize_words(
            (*sidecar.user_tags.get_leaf_keywords(), *copied_tags.get_leaf_keywords())
        )
        branches = [
            branch
            for key, paths in target.added_paths.items()
            if key not in existing_keys
            for branch in paths
        ]
        # A keyword that becomes a parent stays a keyword only as a branch of its own.
        flat_only_keys = (
            _normalize_words(self._metadata.tags.get_flat_only_keywords()) & target.keywords - existing_keys
        )
        branches += [
            (word,) for branch in branches for word in branch[:-1] if normalize_word(word) in flat_only_keys
        ]
        added_words = [paths[0][-1] for paths in target.added_paths.values()]
        new_tags = copied_tags + Tags.from_lists(
            [*added_words, *(branch[-1] for branch in branches)], [*branches, *target.suggestions]
        )
        if not new_tags:
            return frozenset()
        # Photo managers ignore the flat list if a hierarchy exists.
        promoted = sidecar.user_tags.get_flat_only_keywords()
        sidecar.add_tags(
            Tags.from_lists(tree=[(word,) for word in promoted]) + new_tags,
            self._metadata.hierarchy_properties,
        )
        return hash_keywords(promoted)

    def _prune_promoted_keywords(self, promoted: frozenset[str]) -> frozenset[str]:
        """Remove a hierarchy that holds only promoted keywords. Return the hashes that remain promoted."""
        sidecar = self._sidecar
        if not promoted or sidecar.hierarchy_properties != [xmp.HIERARCHY_PROPERTY]:
            return promoted
        if all(len(branch) == 1 and hash_keyword(branch[0]) in promoted for branch in sidecar.tags.tree):
            sidecar.remove_tags(lambda _: True, ())
            return frozenset()
        return promoted

    def _sync_properties(self, base_hashes: Mapping[str, str]) -> dict[str, str]:
        """Synchronize the photo's properties by three-way merge, keeping the user's edits to the sidecar.

        `base_hashes` and the result map hashed property names to the photo's content hashes, at the previous
        update and at this one.
        """
        photo_properties, sidecar_properties = self._metadata.properties, self._sidecar.properties
        # If an editor stripped the photo's metadata, the sidecar holds the only copy.
        is_stripped = not self._metadata.has_xmp and self._old_provenance.digest != self._target.digest
        photo_hashes = {tag: xmp_property.content_hash for tag, xmp_property in photo_properties.items()}
        self._fields_are_copies = True
        for tag in dict.fromkeys((*photo_properties, *sidecar_properties)):
            sidecar_hash, photo_hash = (
                sidecar_properties[tag].content_hash if tag in sidecar_properties else None,
                photo_hashes.get(tag),
            )
            if sidecar_hash == photo_hash:
                continue
            if sidecar_hash == base_hashes.get(hash_text(tag)) and (photo_hash or not is_stripped):
                self._sidecar.set_property(tag, photo_properties.get(tag))
                sign = "+" if sidecar_hash is None else "-" if photo_hash is None else "~"
                self.fields.append(sign + (photo_properties.get(tag) or sidecar_properties[tag]).name)
            else:
                self._fields_are_copies = False
        return {hash_text(tag): content_hash for tag, content_hash in photo_hashes.items()}


def _normalize_words(words: Iterable[str]) -> set[str]:
    return set(map(normalize_word, words))


def _fill_flat_and_tree(tags: Tags) -> Tags:
    return Tags.from_lists([*tags.flat, *tags.get_leaf_keywords()], tags.get_keyword_paths())
