"""The screen that is shown while no dataset is open."""

from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QWidget

from engine.utils import resource_paths
from gui.theme.text import ALIGN_CENTER, create_label, scale_font
from gui.widgets.action_registry import ActionRegistry
from gui.widgets.controls import create_button, create_column, create_row

ICON_PATH = resource_paths.RESOURCE_DIRECTORY / "icon.svg"


class WelcomeScreen(QWidget):
    def __init__(self, action_registry: ActionRegistry) -> None:
        super().__init__()
        logo_label = create_label()
        logo_label.setPixmap(QIcon(str(ICON_PATH)).pixmap(88, 88))
        title_label = create_label("Find which part of a photo each keyword belongs to")
        title_label.setFont(scale_font(title_label.font(), 1.5, bold=True))
        hint_label = create_label(
            "Open or drop a folder of photos, some of them keyworded, or a table of keywords.", "muted"
        )
        for label in (logo_label, title_label, hint_label):
            label.setAlignment(ALIGN_CENTER)
        button_layout = create_row(
            None,
            create_button("Open a folder…", action_registry.make_trigger("open_directory"), primary=True),
            create_button("Open a manifest…", action_registry.make_trigger("open_manifest")),
            create_button("Try the demo", action_registry.make_trigger("demo")),
            None,
        )
        self.setLayout(
            create_column(None, logo_label, 8, title_label, hint_label, 12, button_layout, None, 60)
        )
