"""The help dialog, with shortcuts and terms, and the About dialog."""

from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QTabWidget, QWidget

from engine.utils import resource_paths
from gui.dialogs.dialog import Dialog, create_form_layout
from gui.panels.frame.welcome import ICON_PATH
from gui.theme.text import create_label, scale_font
from gui.widgets.controls import create_column, create_row, wrap_layout
from gui.widgets.glossary import TERMS

_SHORTCUTS = (
    ("← →", "Previous and next photo"),
    ("S, ↑ ↓", "Step through the segments"),
    ("1 to 9", "Heat map of a predicted word"),
    ("Esc", "Deselect"),
    ("Backspace", "Back from a training photo"),
    ("[ ]", "Lower and raise the threshold"),
    ("A, R, W", "Accept, reject or add a word"),
    ("Ctrl+G", "Review in a grid"),
    ("Ctrl+Shift+G", "Finish in a grid"),
    ("F2", "Rename or merge a keyword"),
    ("C, X", "Give the selected region a word, or none"),
    ("K", "Check the next uncertain point"),
    ("Ctrl+arrows", "Move the marked point"),
    ("H, Shift+H, O", "Hide overlay; hide labels; outlines only"),
    ("Z", "Enlarge a panel"),
    ("Ctrl+M", "Masks on thumbnails"),
    ("F, G, E", "Fused map; ground truth; error map"),
    ("B", "Compare two methods"),
    ("+, −, 0", "Zoom in, out and back"),
    ("Shift+arrows", "Pan"),
    ("Ctrl+1 to 4", "Tuning, Why, Words, Review"),
)
_EDITOR_SHORTCUTS = (
    ("D", "Open or close the editor"),
    ("V, T", "Select; points and box"),
    ("U, I, Y", "Brush; eraser; polygon"),
    (", .", "Smaller and larger brush"),
    ("1 to 9", "Choose the word"),
    ("Enter", "Fill the polygon; next object"),
    ("Backspace", "Take a vertex back"),
    ("Tab", "Next candidate mask"),
    ("Q", "Extend to similar regions"),
    ("C, J, Delete", "Relabel, merge or delete"),
    ("Right-drag", "Pan"),
    ("Shift+Enter", "Finish the photo"),
)
_DEFINITION_WIDTH = 620
_PAGE_MARGINS = (6, 12, 6, 0)


class HelpDialog(Dialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, "Keys and terms")
        shortcuts, editor_shortcuts = (
            [(keys, create_label(text)) for keys, text in rows] for rows in (_SHORTCUTS, _EDITOR_SHORTCUTS)
        )
        terms = [(term, create_label(definition, wrap=True)) for term, definition in TERMS.items()]
        for _, label in terms:
            label.setFixedWidth(_DEFINITION_WIDTH)
        tabs = QTabWidget()
        key_columns = (
            create_column(create_label(title, "heading"), create_form_layout(*rows), None, spacing=10)
            for title, rows in (("Window", shortcuts), ("Mask editor", editor_shortcuts))
        )
        tabs.addTab(wrap_layout(create_row(*key_columns, margins=_PAGE_MARGINS, spacing=36)), "Keys")
        tabs.addTab(wrap_layout(create_column(create_form_layout(*terms), margins=_PAGE_MARGINS)), "Terms")
        self.set_content(create_row(tabs), close="Close")


class AboutDialog(Dialog):
    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent, "About regionlens")
        logo_label, name_label = create_label(), create_label("regionlens")
        logo_label.setPixmap(QIcon(str(ICON_PATH)).pixmap(72, 72))
        name_label.setFont(scale_font(name_label.font(), 1.5, bold=True))
        description_label = create_label(
            "Learns from whole-photo keywords which region of a photo each word belongs to, after Tang and "
            "Lewis (CIVR 2007).\n\nMIT licence. The demo's keywords are model-labelled, and its photos keep "
            f"their own licences: see the credits in {resource_paths.DEMO_DIRECTORY}.",
            wrap=True,
        )
        description_label.setFixedWidth(400)
        self.set_content(
            create_row(
                create_column(logo_label, None), create_column(name_label, description_label), spacing=16
            ),
            close="Close",
        )
