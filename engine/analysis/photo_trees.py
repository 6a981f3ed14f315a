"""The directory tree and the keyword hierarchy of a dataset's photos, with photo counts."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple

from engine.io.tags import KeywordPath, find_common_parents
from engine.types.dataset import Dataset, Photo
from engine.types.vocabulary import normalize_word

TreePath = tuple[str, ...]  # The node names below the root. The root's path is empty.


@dataclass
class TreeNode:
    photo_count: int = 0  # Includes the descendants' photos, each counted once.
    children: dict[str, "TreeNode"] = field(default_factory=dict)  # By name, in alphabetical order.


class PhotoTrees(NamedTuple):
    directories: TreeNode | None  # None if all photos are in one directory.
    keywords: TreeNode | None  # None if no keyword has a parent.


def build_photo_trees(dataset: Dataset) -> PhotoTrees:
    directory_counts = Counter[tuple[TreePath, ...]](
        (tuple(photo.name.split("/")[:-1]),) for photo in dataset.photos
    )
    keyword_counts = Counter(list_keyword_paths(dataset.photos, dataset.renamed_words))
    has_hierarchy = any(len(path) > 1 for path in chain.from_iterable(keyword_counts))
    return PhotoTrees(
        _build_tree(directory_counts) if len(directory_counts) > 1 else None,
        _build_tree(keyword_counts) if has_hierarchy else None,
    )


def list_keyword_paths(
    photos: Sequence[Photo], renamed_words: Mapping[str, str]
) -> list[tuple[KeywordPath, ...]]:
    """Return each photo's paths in the keyword hierarchy, after review.

    A rejected keyword's path is dropped, and a renamed keyword keeps its parents. An accepted word without
    a path gets its most frequent parents in `photos`.
    """
    paths_by_photo = [photo.file_keywords.tree if photo.file_keywords else () for photo in photos]
    if not any(paths_by_photo):
        return paths_by_photo

    def rename_leaf(path: KeywordPath) -> KeywordPath:
        return (*path[:-1], renamed_words.get(normalize_word(path[-1]), path[-1]))

    renamed_paths = {path: rename_leaf(path) for path in set(chain.from_iterable(paths_by_photo))}
    leaf_keys = {path: normalize_word(path[-1]) for path in renamed_paths.values()}
    common_parents = find_common_parents(
        [map(renamed_paths.__getitem__, chain.from_iterable(paths_by_photo))]
    )
    common_paths = {key: path for path, key in leaf_keys.items() if common_parents.get(key) == path[:-1]}
    for index, photo in enumerate(photos):
        if photo.keywords_before_review is not None:
            keys = set(map(normalize_word, photo.keywords))
            paths = [renamed_paths[path] for path in paths_by_photo[index]]
            accepted_keys = set(map(normalize_word, photo.accepted)).difference(map(leaf_keys.get, paths))
            paths += [common_paths[key] for key in sorted(accepted_keys) if key in common_paths]
            paths_by_photo[index] = tuple(path for path in paths if leaf_keys[path] in keys)
    return paths_by_photo


def find_photos_by_path(
    paths_by_photo: Sequence[tuple[KeywordPath, ...]], is_match: Callable[[KeywordPath], bool]
) -> set[int]:
    """Return the indices of the photos with a matching path. `is_match` runs once for each distinct path."""
    matches = set(filter(is_match, set(chain.from_iterable(paths_by_photo))))
    if not matches:
        return set()
    return {index for index, paths in enumerate(paths_by_photo) if not matches.isdisjoint(paths)}


def _build_tree(photo_counts: Mapping[tuple[TreePath, ...], int]) -> TreeNode:
    """Build a prefix tree from the number of photos that have each combination of paths."""
    counts_by_path: Counter[TreePath] = Counter()
    for paths, photo_count in photo_counts.items():
        for prefix in {path[: depth + 1] for path in paths for depth in range(len(path))}:
            counts_by_path[prefix] += photo_count
    nodes: dict[TreePath, TreeNode] = {(): TreeNode(sum(photo_counts.values()))}
    for path in sorted(counts_by_path, key=lambda path: (len(path), path[-1].casefold(), path[-1])):
        nodes[path] = nodes[path[:-1]].children[path[-1]] = TreeNode(counts_by_path[path])
    return nodes[()]
