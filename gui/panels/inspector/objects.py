"""The Objects tab: the instances of the photo in the mask editor."""

from PySide6.QtCore import QItemSelection, QItemSelectionModel, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter
from PySide6.QtWidgets import QCheckBox

from engine.types.instances import is_countable
from gui.controllers.session import Session
from gui.rendering.instance_map import InstanceInfo
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.theme.text import ALIGN_RIGHT, draw_text, format_tooltip
from gui.theme.theme import get_theme
from gui.widgets.action_registry import ActionRegistry
from gui.widgets.controls import create_button, create_column, create_row
from gui.widgets.gallery import Gallery
from gui.widgets.panel import Panel

_COUNTABLE_TOOLTIP = (
    "On: each object of this word is an instance, as with “person”.\n"
    "Off: all its pixels are one region, as with “sky”.\nThis applies to every photo."
)


class ObjectsPanel(Panel):
    watched_fields = (AppState.instance_map, AppState.selected_instance_ids, ModelState.colors)

    def __init__(self, session: Session, action_registry: ActionRegistry) -> None:
        super().__init__(session)
        self.instances: list[InstanceInfo] = []
        self._is_refreshing = False
        line_height = self.fontMetrics().height()
        self.gallery = Gallery("Objects", self._draw_row, lambda _: line_height + 12)
        self.gallery.setSelectionMode(Gallery.SelectionMode.ExtendedSelection)
        self.gallery.setFocusPolicy(Qt.FocusPolicy.TabFocus)  # After a click, Enter still reaches the tool.
        self.gallery.selectionModel().selectionChanged.connect(self._on_rows_selected)
        self.gallery.doubleClicked.connect(lambda: action_registry["correct"].trigger())
        self.relabel_button, self.merge_button, self.delete_button = (
            create_button(text, action_registry.make_trigger(name), tooltip)
            for text, name, tooltip in (
                ("Relabel…", "correct", "Give the selected objects another word (C)"),
                ("Merge", "merge_instances", "Join the selected objects into the one selected first (J)"),
                ("Delete", "no_word", "Leave the selected objects’ pixels with no word (Delete)"),
            )
        )
        self.countable_checkbox = QCheckBox("Count objects of this word")
        self.countable_checkbox.setToolTip(format_tooltip(_COUNTABLE_TOOLTIP))
        self.countable_checkbox.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.countable_checkbox.clicked.connect(self._on_countable_clicked)
        buttons = create_row(self.relabel_button, self.merge_button, self.delete_button, None)
        controls = create_column(buttons, self.countable_checkbox, margins=(6, 4, 6, 10), spacing=8)
        self.setLayout(create_column(self.gallery, controls, margins=(6, 6, 0, 0), spacing=0))

    def refresh_view(self, changed: ChangedFields) -> None:
        state, instance_map = self.state, self.state.instance_map
        instances = instance_map.visible_instances if instance_map else []
        selected_instances = state.selected_instances
        self._is_refreshing = True
        words = [instance.word for instance in instances]
        if not words or words != [instance.word for instance in self.instances]:
            self.gallery.set_names(words, "No object yet. Paint one." if instance_map else "")
        self.instances, selection = instances, QItemSelection()
        for row, instance in enumerate(instances):
            if instance in selected_instances:
                selection.select(*[self.gallery.get_model_index(row)] * 2)
        self.gallery.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
        self._is_refreshing = False
        if AppState.selected_instance_ids in changed and selection.indexes():
            self.gallery.scrollTo(selection.indexes()[0])
        self.gallery.viewport().update()
        self.relabel_button.setEnabled(bool(selected_instances))
        self.delete_button.setEnabled(bool(selected_instances))
        self.merge_button.setEnabled(len(selected_instances) > 1)
        selected_words = {instance.word for instance in selected_instances}
        countable_words = state.dataset.countable_words if state.dataset else {}
        self.countable_checkbox.setEnabled(len(selected_words) == 1)
        self.countable_checkbox.setChecked(
            len(selected_words) == 1 and is_countable(selected_words.pop(), countable_words)
        )

    def _draw_row(self, painter: QPainter, rect: QRectF, row: int) -> None:
        if row >= len(self.instances):
            return
        theme, (_, word, is_edited, area_fraction) = get_theme(), self.instances[row]
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(QColor(self.state.get_edit_color(word)))
        painter.drawEllipse(QPointF(rect.left() + 9, rect.center().y()), 5, 5)
        column_width = self.fontMetrics().horizontalAdvance("100.0%") + 10
        rect = rect.adjusted(22, 0, -4, 0)
        status, status_color = ("edited", theme.accent) if is_edited else ("draft", theme.muted)
        draw_text(painter, rect, status, status_color, ALIGN_RIGHT)
        area = f"{area_fraction:.1%}" if area_fraction >= 0.001 else "<0.1%"
        draw_text(painter, rect.adjusted(0, 0, -column_width, 0), area, theme.muted, ALIGN_RIGHT)
        draw_text(painter, rect.adjusted(0, 0, -2 * column_width, 0), word, theme.text)

    def _on_rows_selected(self) -> None:
        if not self._is_refreshing:
            rows = [index.row() for index in self.gallery.selectionModel().selectedIndexes()]
            instance_ids = [self.instances[row].instance_id for row in rows]
            # Keep the order of selection, because the first instance is the target of a merge.
            kept_ids = [old_id for old_id in self.state.selected_instance_ids if old_id in instance_ids]
            self.session.editing.select_instances(list(dict.fromkeys(kept_ids + instance_ids)))

    def _on_countable_clicked(self, is_checked: bool) -> None:
        if instances := self.state.selected_instances:
            self.session.editing.set_countable(instances[0].word, is_checked)
