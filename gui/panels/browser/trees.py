"""The directory tree and the keyword hierarchy, which filter the browser."""

from dataclasses import replace
from functools import partial

from engine.analysis.photo_trees import PhotoTrees, TreeNode, TreePath, build_photo_trees
from gui.controllers.session import Session
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.widgets.controls import create_column
from gui.widgets.panel import Panel
from gui.widgets.path_tree import PathTree
from gui.workers.async_cache import AsyncCache


class TreePanel(Panel):
    """Builds the trees in the background, and only while it is visible."""

    watched_fields = (AppState.dataset, AppState.source, AppState.query)

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._trees = PhotoTrees(None, None)
        self._dataset_revision = 0
        self._cache = AsyncCache(1, session)  # The session closes its child caches.
        self._cache.loaded.connect(self._on_trees_built)
        self.directory_tree = PathTree("Directories", "All directories")
        self.directory_tree.path_chosen.connect(self._on_directory_chosen)
        self.keyword_tree = PathTree("Keyword hierarchy", "All keywords")
        self.keyword_tree.path_chosen.connect(self._on_keyword_path_chosen)
        self.setLayout(create_column(self.directory_tree, self.keyword_tree, margins=(8, 0, 8, 0), spacing=4))

    def refresh_view(self, changed: ChangedFields) -> None:
        if AppState.source in changed:
            self._trees = PhotoTrees(None, None)
        if changed - {AppState.query} and self.state.dataset:
            self._dataset_revision += 1
            task = partial(build_photo_trees, self.state.dataset)
            self._cache.request_items({self._dataset_revision: task})
        self._show_trees()

    def _show_trees(self) -> None:
        query, dataset = self.state.query, self.state.dataset
        for tree, root, path in (
            (self.directory_tree, self._trees.directories, query.directory),
            (self.keyword_tree, self._trees.keywords, query.keyword_path),
        ):
            # Review can empty a tree whose filter is active. Its root stays visible, to clear the filter.
            tree.setVisible(bool(root or path))
            tree.set_root(root or TreeNode(len(dataset.photos) if dataset else 0))
            tree.select_path(path)

    def _on_trees_built(self, dataset_revision: int) -> None:
        if dataset_revision != self._dataset_revision:
            return
        result = self._cache.get_item(dataset_revision)
        if isinstance(result, PhotoTrees):
            self._trees = result
            self._show_trees()
        else:
            self.state.failed.emit(result)

    def _on_directory_chosen(self, path: TreePath) -> None:
        self.session.browser.set_query(replace(self.state.query, directory=path))

    def _on_keyword_path_chosen(self, path: TreePath) -> None:
        self.session.browser.set_query(replace(self.state.query, keyword_path=path))
