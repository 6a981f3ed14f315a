"""The tool that is active while Extend to Similar shows its preview."""

from PySide6.QtCore import Qt

from gui.canvas.tools.tool import KeyEvent, Tool


class ExtensionTool(Tool):
    """Enter applies the preview and Esc cancels it. The pointer only pans and zooms."""

    @property
    def is_enabled(self) -> bool:
        return self.state.extension is not None

    def handle_key(self, event: KeyEvent) -> bool:
        if event.key in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.session.extension.apply_extension()
        elif event.key == Qt.Key.Key_Escape:
            self.session.extension.cancel_extension()
        else:
            return False
        return True
