"""The light and dark color themes."""

from dataclasses import asdict, dataclass
from pathlib import Path
from string import Template

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QGuiApplication, QPalette
from PySide6.QtWidgets import QApplication

THEME_NAMES = ("system", "light", "dark")
_THEME_DIRECTORY = Path(__file__).parent


@dataclass(frozen=True)
class Theme:
    panel: str
    stage: str
    field: str
    line: str
    hover: str
    text: str
    muted: str
    accent: str
    on_accent: str
    tint: str
    good: str
    bad: str
    warning: str


LIGHT = Theme(
    panel="#fbfbfc",
    stage="#eceef1",
    field="#ffffff",
    line="#d7dae0",
    hover="#e7e9ee",
    text="#1c2027",
    muted="#626a77",
    accent="#2563d9",
    on_accent="#ffffff",
    tint="#dde8fc",
    good="#17753f",
    bad="#c03221",
    warning="#9a6200",
)
DARK = Theme(
    panel="#212429",
    stage="#16181c",
    field="#2b2f36",
    line="#3a3f48",
    hover="#333841",
    text="#e7e9ed",
    muted="#9ba3b0",
    accent="#6ea4ff",
    on_accent="#0d1526",
    tint="#293a57",
    good="#5fd18c",
    bad="#ff8a7a",
    warning="#f0b84d",
)
_current_theme = LIGHT


def get_theme() -> Theme:
    return _current_theme


def apply_theme(theme_name: str) -> None:
    """Apply one of `THEME_NAMES` to the application's palette and style sheet."""
    global _current_theme
    system_is_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
    theme = DARK if theme_name == "dark" or (theme_name == "system" and system_is_dark) else LIGHT
    application = QApplication.instance()
    assert isinstance(application, QApplication)
    if not application.styleSheet():
        application.setStyle("Fusion")
    elif theme is _current_theme:
        return
    _current_theme = theme
    application.setPalette(_build_palette(theme))
    template = Template((_THEME_DIRECTORY / "style.qss").read_text("utf-8"))
    application.setStyleSheet(template.substitute(asdict(theme), icon_directory=_THEME_DIRECTORY.as_posix()))


def with_opacity(color: str, opacity: float) -> QColor:
    result = QColor(color)
    result.setAlphaF(opacity)
    return result


def _build_palette(theme: Theme) -> QPalette:
    role = QPalette.ColorRole
    palette = QPalette(QColor(theme.field), QColor(theme.panel))
    text_roles = (role.WindowText, role.Text, role.ButtonText, role.ToolTipText)
    for roles, color in (
        (text_roles, theme.text),
        ((role.Base, role.ToolTipBase), theme.field),
        ((role.PlaceholderText,), theme.muted),
        ((role.Highlight, role.Accent, role.Link), theme.accent),
        ((role.HighlightedText,), theme.on_accent),
    ):
        for color_role in roles:
            palette.setColor(color_role, QColor(color))
    for color_role in text_roles:
        palette.setColor(QPalette.ColorGroup.Disabled, color_role, with_opacity(theme.muted, 0.6))
    return palette
