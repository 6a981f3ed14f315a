"""The status of point and box prompts, and the buttons of Extend to Similar."""

from gui.controllers.session import Session
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.theme.text import create_label
from gui.widgets.controls import create_row, create_text_button
from gui.widgets.panel import Panel


class PromptBar(Panel):
    watched_fields = (
        AppState.tool,
        AppState.prompt_status,
        AppState.missing_sam_megabytes,
        AppState.extension,
    )

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.status_label = create_label()
        self.download_button = create_text_button(
            "Get SAM…",
            session.encodings.offer_download,
            "Outline whole objects, instead of selecting segments",
        )
        self.apply_button = create_text_button("Apply", session.extension.apply_extension, "Enter")
        self.cancel_button = create_text_button("Cancel", session.extension.cancel_extension, "Esc")
        buttons = self.download_button, self.apply_button, self.cancel_button
        self.setLayout(create_row(self.status_label, *buttons, spacing=6))
        self.setFixedHeight(
            self.apply_button.sizeHint().height()
        )  # The photo must not move under the pointer.

    def refresh_view(self, changed: ChangedFields) -> None:
        state, status = self.state, self.state.prompt_status
        text = ""
        if status.is_encoding:
            text = "Encoding the photo…"
        elif status.candidate_count > 1:
            noun = "Cut" if status.is_cutting else "Mask"
            text = f"{noun} {status.candidate_number} of {status.candidate_count} (Tab)"
        self.status_label.setText(text)
        self.download_button.setVisible(
            state.tool == "points" and state.missing_sam_megabytes > 0 and not state.extension
        )
        for button in (self.apply_button, self.cancel_button):
            button.setVisible(state.extension is not None)
