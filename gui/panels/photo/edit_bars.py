"""The mask editor's tool bar above the photo, and its word picker and hint below."""

from PySide6.QtCore import QSignalBlocker, QSize, Qt
from PySide6.QtWidgets import QSpinBox, QToolButton

from gui.controllers.editing import MAX_BRUSH_SIZE
from gui.controllers.session import Session
from gui.panels.photo.prompt_bar import PromptBar
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.theme.text import ElidedLabel, create_label, format_count, format_tooltip
from gui.widgets.action_registry import ActionRegistry
from gui.widgets.chips import Chip, ChipRow
from gui.widgets.controls import create_button, create_column, create_row, create_text_button
from gui.widgets.panel import Panel

_TOOL_ACTION_NAMES = ("tool_select", "tool_points", "tool_brush", "tool_eraser", "tool_polygon")
_OTHER_ACTION_NAMES = ("extend_similar", "undo", "redo")
_NUMBERED_WORD_COUNT = 9


class EditToolBar(Panel):
    watched_fields = (AppState.tool, AppState.brush_size, AppState.dataset, AppState.photo_index)

    def __init__(self, session: Session, action_registry: ActionRegistry) -> None:
        super().__init__(session)
        self.set_style_name("edit_bar")
        self._action_registry = action_registry
        self.buttons = {name: QToolButton() for name in (*_TOOL_ACTION_NAMES, *_OTHER_ACTION_NAMES)}
        for button in self.buttons.values():
            button.setIconSize(QSize(20, 20))
            button.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.size_box = QSpinBox(minimum=1, maximum=MAX_BRUSH_SIZE, suffix=" px")
        self.size_box.setKeyboardTracking(False)
        self.size_box.setAccessibleName("Brush size")
        self.size_box.setToolTip("Diameter of the brush and the eraser, in pixels of the photo ( , and . )")
        self.size_box.valueChanged.connect(session.editing.set_brush_size)
        self.reset_button = create_text_button(
            "Reset to draft", action_registry.make_trigger("reset_edits"), "Discard this photo’s edits"
        )
        self.finish_button = create_button(
            "Finish",
            action_registry.make_trigger("finish_photo"),
            "Store this whole map, and go to the next unfinished photo (Shift+Enter)",
            primary=True,
        )
        self.close_button = create_button(
            "Close", session.editing.stop_editing, "Back to the panels. Every edit is already saved (D)"
        )
        self.row_layout = create_row(
            *(self.buttons[name] for name in _TOOL_ACTION_NAMES),
            4,
            self.size_box,
            10,
            *(self.buttons[name] for name in _OTHER_ACTION_NAMES),
            None,
            self.reset_button,
            self.finish_button,
            2,
            self.close_button,
            margins=(10, 4, 10, 4),
            spacing=2,
        )
        self.setLayout(self.row_layout)
        self.setMinimumWidth(1)  # Its buttons must not widen the window.
        self.hide()

    def refresh_view(self, changed: ChangedFields) -> None:
        state, photo = self.state, self.state.photo
        for name, button in self.buttons.items():
            if not button.defaultAction():  # The actions are created after the panels.
                button.setDefaultAction(self._action_registry[name])
        with QSignalBlocker(self.size_box):
            self.size_box.setValue(state.brush_size)
        self.size_box.setEnabled(state.tool in ("brush", "eraser"))
        self.reset_button.setEnabled(bool(photo and photo.edits))
        self.finish_button.setText("Next" if photo and photo.edits.is_finished else "Finish")


class WordPicker(Panel):
    """The words to paint with, above a line that says what a click does."""

    watched_fields = (
        AppState.tool,
        AppState.edit_word,
        AppState.edit_hint,
        AppState.extension,
        AppState.word_choices,
        AppState.selected_instance_ids,
        AppState.instance_map,
        ModelState.colors,
    )

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.word_chips, self.hint_label = ChipRow("Words to paint with"), ElidedLabel("muted")
        self.word_chips.chip_chosen.connect(session.editing.choose_numbered_word)
        self.other_button = create_text_button(
            "Other word…",
            lambda: session.editing.word_requested.emit(lambda: None),
            "Paint with any known word, or a new one (C, with nothing selected)",
        )
        heading = create_label("Word", "muted")
        heading.setToolTip(format_tooltip("The word of the next mask. The photo’s keywords come first."))
        row = create_row(heading, self.word_chips, self.other_button, spacing=10)
        hint_row = create_row(self.hint_label, PromptBar(session), spacing=10)
        hint_row.setStretch(0, 1)
        self.setLayout(create_column(row, hint_row, margins=(12, 6, 10, 6), spacing=5))
        self.hide()

    def refresh_view(self, changed: ChangedFields) -> None:
        state = self.state
        chips = [
            Chip(
                word,
                self.state.get_edit_color(word),
                score=str(number) if number <= _NUMBERED_WORD_COUNT else "",
                tooltip=f"Paint “{word}”" + (f" ({number})" if number <= _NUMBERED_WORD_COUNT else ""),
                is_current=word == state.edit_word,
            )
            for number, word in enumerate(state.word_choices, 1)
        ]
        self.word_chips.set_chips(chips, "None yet. The first mask asks for one.")
        self.hint_label.set_text(state.edit_hint or self._describe_tool())

    def _describe_tool(self) -> str:
        state, selected_count = self.state, len(self.state.selected_instance_ids)
        if state.extension:
            return "The highlighted regions resemble this object. Enter gives them its word; Esc cancels."
        if state.tool == "eraser":
            return "Drag to leave pixels with no word. Keys , and . change the size. Right-drag pans."
        if state.tool == "select":
            if not selected_count:
                return (
                    "Click an object to select it; Shift+click adds another. U paints, T outlines by clicks."
                )
            merge_hint = "J merges" if selected_count > 1 else "U paints into it"
            return f"{format_count(selected_count, 'object')}: C relabels, Delete deletes, {merge_hint}."
        word = f"“{state.edit_word}”" if state.edit_word else "an object"
        goal = f"add to this {word}" if selected_count == 1 else f"paint {word}"
        next_hint = (
            "Enter starts the next object." if selected_count == 1 else "Ctrl+click selects an object."
        )
        if state.tool == "brush":
            return f"Drag to {goal}; with Shift, to erase. {next_hint}"
        if state.tool == "polygon":
            return f"Click vertices, then press Enter to {goal}. {next_hint}"
        return f"Click or drag a box to {goal}; right-click excludes. {next_hint}"
