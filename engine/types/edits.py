"""A photo's stored mask edits, and the instance map that replaying them gives. No model takes part."""

import hashlib
import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from engine.types.mask import Mask, SampleGrid

NOT_EDITED = -2  # In an instance map: the model's draft shows here.
NO_WORD = -1  # In an instance map: the user said that no word belongs here.


def new_instance_id() -> str:
    return secrets.token_hex(6)


class MaskEdit(NamedTuple):
    """One operation on a photo's label map.

    paint: The pixels of `mask` join `instance_id`, whose word becomes `word`. With no word, they have none.
    exclude: The pixels of `mask` leave the instances of `word`, and no draft may give them that word.
    assign: `instance_id` gets `word`, and joins `target_id` if given. With no word, its pixels have none.
    finish: Earlier edits are dropped, and every pixel has no word. The paints that follow hold the map.
    reset: Earlier edits are dropped, so the draft shows again.
    """

    action: Literal["paint", "exclude", "assign", "finish", "reset"]
    word: str | None = None
    mask: Mask | None = None
    instance_id: str = ""
    target_id: str = ""
    # Of paints that share a `prompt_id`, only the last counts: each further click refines the same mask.
    prompt_id: str = ""
    covered_ids: tuple[
        str, ...
    ] = ()  # The instances that this edit leaves with no pixel. Set when it is stored.


class EditMap(NamedTuple):
    """A photo's edits on one `SampleGrid`."""

    indices: np.ndarray  # Shape (height, width): an index into `instance_ids`, NO_WORD or NOT_EDITED.
    instance_ids: tuple[str, ...]  # In order of creation. One may have no pixel left.
    words: tuple[str, ...]  # Of each instance.
    exclusions: dict[str, np.ndarray]  # By word: bool, shape (height, width), where a draft may not give it.


@dataclass(frozen=True, eq=False)
class PhotoEdits:
    """The edits that are in effect for one photo, oldest first. False if there are none."""

    edits: tuple[MaskEdit, ...] = ()

    @classmethod
    def from_history(cls, history: Iterable[MaskEdit]) -> "PhotoEdits":
        """Drop the edits that a later finish, reset or refinement supersedes."""
        edits: list[MaskEdit] = []
        for edit in history:
            if edit.action in ("finish", "reset"):
                edits.clear()
            elif edit.prompt_id:
                edits = [earlier for earlier in edits if earlier.prompt_id != edit.prompt_id]
            if edit.action != "reset":
                edits.append(edit)
        return cls(tuple(edits))

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, PhotoEdits) and bool(self) == bool(other) and self.edits == other.edits
        )

    def __hash__(self) -> int:
        return hash(self.content_key)

    def __bool__(self) -> bool:
        return bool(self.edits)

    @property
    def is_finished(self) -> bool:
        """Whether every pixel is stored. Later edits keep a photo finished."""
        return bool(self.edits) and self.edits[0].action == "finish"

    @cached_property
    def instance_words(self) -> dict[str, str]:
        """The word of each instance by its id, in the order of `EditMap`, without decompressing a mask."""
        edit_map = self.render_map(SampleGrid(np.empty(0), np.empty(0)))
        return dict(zip(edit_map.instance_ids, edit_map.words, strict=True))

    @cached_property
    def words(self) -> tuple[str, ...]:
        """The words of the instances, without decompressing a mask."""
        return tuple(dict.fromkeys(self.instance_words.values()))

    @property
    def visible_words(self) -> set[str]:
        """The `words` that have an instance which no later edit covers."""
        covered_ids: set[str] = set()
        for edit in self.edits:
            covered_ids -= {edit.instance_id if edit.action == "paint" else edit.target_id}
            covered_ids.update(edit.covered_ids)
        return {word for instance_id, word in self.instance_words.items() if instance_id not in covered_ids}

    @cached_property
    def named_words(self) -> tuple[str, ...]:
        """Every word that an edit names, including excluded words and those of deleted instances."""
        return tuple(dict.fromkeys(edit.word for edit in self.edits if edit.word))

    def replace_words(self, replacements: Mapping[str, str]) -> "PhotoEdits":
        """Return these edits with each word that is a key of `replacements` replaced by its value."""
        if all(replacements.get(word, word) == word for word in self.named_words):
            return self
        return PhotoEdits(
            tuple(
                edit._replace(word=edit.word and replacements.get(edit.word, edit.word))
                for edit in self.edits
            )
        )

    @cached_property
    def content_key(self) -> str:
        """A digest of the edits, for cache keys."""
        digest = hashlib.sha256()
        for action, word, mask, instance_id, target_id, *_ in self.edits:
            geometry = mask and (*mask.to_json(), *mask.transform)
            digest.update(repr((action, word, geometry, instance_id, target_id)).encode())
        return digest.hexdigest()[:32]

    def get_covering_masks(self, word: str | None) -> list[Mask]:
        """Return the masks under which a draft's `word` is hidden: all paints, and its exclusions."""
        return [
            edit.mask for edit in self.edits if edit.mask and (edit.action == "paint" or edit.word == word)
        ]

    def get_window(self, grid: SampleGrid) -> tuple[slice, slice]:
        """Return the part of `grid` that contains every mask, as (row slice, column slice)."""
        windows = [edit.mask.get_window(grid) for edit in self.edits if edit.mask]
        bounds = [(y.start, x.start, y.stop, x.stop) for y, x in windows if y.stop and x.stop]
        tops, lefts, bottoms, rights = zip(*(bounds or [(0, 0, 0, 0)]), strict=True)
        return slice(min(tops), max(bottoms)), slice(min(lefts), max(rights))

    def render_map(self, grid: SampleGrid, dtype: DTypeLike = np.int32) -> EditMap:
        """Replay the edits on `grid`. A coarse grid gives a nearest-neighbor sample of the full map."""
        indices = np.full(grid.shape, NO_WORD if self.is_finished else NOT_EDITED, dtype)
        index_by_id: dict[str, int] = {}
        words: list[str | None] = []  # By index; None once the instance is merged or deleted.
        exclusions: dict[str, np.ndarray] = {}
        for edit in self.edits:
            index = index_by_id.get(edit.instance_id)
            if edit.action == "assign" and index is not None:
                target_index = index_by_id.get(edit.target_id, index) if edit.word else NO_WORD
                if target_index != index:
                    np.copyto(indices, target_index, where=indices == index)
                    words[index_by_id.pop(edit.instance_id)] = None
                if edit.word:
                    words[target_index] = edit.word
            elif edit.mask:
                window, pixels = edit.mask.sample_window(grid)
                if edit.action == "exclude" and edit.word:
                    exclusions.setdefault(edit.word, np.zeros(grid.shape, bool))[window] |= pixels
                    excluded_indices = [index for index, word in enumerate(words) if word == edit.word]
                    indices[window][pixels & np.isin(indices[window], excluded_indices)] = NO_WORD
                elif edit.word:
                    if index is None:
                        index = index_by_id[edit.instance_id] = len(words)
                        words.append(None)
                    words[index] = edit.word
                    np.copyto(indices[window], index, where=pixels)
                else:
                    np.copyto(indices[window], NO_WORD, where=pixels)
        if len(index_by_id) < len(words):
            compact_indices = np.cumsum([word is not None for word in words]) - 1
            indices = np.array([*compact_indices, NOT_EDITED, NO_WORD], dtype)[indices]
        return EditMap(indices, tuple(index_by_id), tuple(filter(None, words)), exclusions)
