"""A tree view of named nodes with photo counts, whose rows are created when their parent is expanded."""

from PySide6.QtCore import QSignalBlocker, Qt, Signal
from PySide6.QtWidgets import QHeaderView, QTreeWidget, QTreeWidgetItem

from engine.analysis.photo_trees import TreeNode, TreePath
from gui.theme.text import ALIGN_RIGHT, format_tooltip

_MAX_VISIBLE_ROWS = 6


class _NodeItem(QTreeWidgetItem):
    def __init__(self, path: TreePath, node: TreeNode, text: str) -> None:
        super().__init__([text, f"{node.photo_count:,}"])
        self.path, self.node = path, node
        self.setToolTip(0, format_tooltip(text))
        self.setData(1, Qt.ItemDataRole.TextAlignmentRole, ALIGN_RIGHT)
        if node.children:
            self.setChildIndicatorPolicy(QTreeWidgetItem.ChildIndicatorPolicy.ShowIndicator)


class PathTree(QTreeWidget):
    path_chosen = Signal(object)  # A `TreePath`. Emitted only for a selection by the user.

    def __init__(self, accessible_name: str, root_text: str) -> None:
        super().__init__()
        self.items_by_path: dict[TreePath, _NodeItem] = {}  # Only the rows created so far.
        self._root_text = root_text
        self._root: TreeNode | None = None
        self.setObjectName("path_tree")
        self.setAccessibleName(accessible_name)
        self.setColumnCount(2)
        self.setHeaderHidden(True)
        self.setRootIsDecorated(False)
        self.setUniformRowHeights(True)
        self.setIndentation(12)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.header().setStretchLastSection(False)
        self.header().setMinimumSectionSize(1)
        self.header().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.itemExpanded.connect(self._on_item_expanded)
        self.itemCollapsed.connect(self._update_height)
        self.itemSelectionChanged.connect(self._on_selection_changed)

    def set_root(self, root: TreeNode) -> None:
        """Show `root`, keeping the expanded nodes and the scroll position."""
        if root == self._root:
            return
        expanded_paths = [path for path, item in self.items_by_path.items() if item.isExpanded()]
        scroll_value = self.verticalScrollBar().value()
        with QSignalBlocker(self):
            self.clear()
            self._root, self.items_by_path = root, {(): _NodeItem((), root, self._root_text)}
            self.addTopLevelItem(self.items_by_path[()])
            for path in ((), *expanded_paths):  # Parents precede their children.
                if item := self.items_by_path.get(path):
                    self._add_children(item)
                    item.setExpanded(True)
        self.setColumnWidth(1, self.fontMetrics().horizontalAdvance(f"{root.photo_count:,}") + 12)
        self._update_height()
        self.executeDelayedItemsLayout()
        self.verticalScrollBar().setValue(scroll_value)

    def select_path(self, path: TreePath) -> None:
        """Select the row of `path`, or no row if it has none, without emitting `path_chosen`."""
        item = self.items_by_path.get(path)
        with QSignalBlocker(self):
            if item is None:
                self.clearSelection()
            elif not item.isSelected():
                self.setAutoScroll(False)
                self.setCurrentItem(item)
                self.setAutoScroll(True)

    def keyboardSearch(self, search: str) -> None:
        """Disable type-ahead search, because letter keys are the window's shortcuts."""

    def _add_children(self, item: _NodeItem) -> None:
        if not item.childCount():
            # An absolute path starts with an empty name.
            children = [
                _NodeItem((*item.path, name), node, name or "/") for name, node in item.node.children.items()
            ]
            self.items_by_path |= {child.path: child for child in children}
            item.addChildren(children)

    def _update_height(self) -> None:
        row_count, item = 0, self.topLevelItem(0)
        while item is not None and row_count < _MAX_VISIBLE_ROWS:
            row_count, item = row_count + 1, self.itemBelow(item)
        self.setFixedHeight(row_count * self.sizeHintForRow(0) + 2 * self.frameWidth())

    def _on_item_expanded(self, item: _NodeItem) -> None:
        self._add_children(item)
        self._update_height()

    def _on_selection_changed(self) -> None:
        item = next(iter(self.selectedItems()), None)
        self.path_chosen.emit(item.path if isinstance(item, _NodeItem) else ())
