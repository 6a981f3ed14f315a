"""Selecting instances in the mask editor."""

from PySide6.QtCore import Qt

from gui.canvas.tools.tool import PointerEvent, Tool

_TOGGLE_MODIFIERS = Qt.KeyboardModifier.ShiftModifier | Qt.KeyboardModifier.ControlModifier


class InstanceSelectTool(Tool):
    @property
    def is_enabled(self) -> bool:
        return self.state.tool is not None

    def handle_hover(self, event: PointerEvent | None) -> None:
        instance_map, instance = self.state.instance_map, None
        if event and event.is_on_photo and instance_map:
            instance = instance_map.get_instance_at(*event.point)
        self.session.editing.set_hovered_instance(instance.instance_id if instance else "")

    def cancel_gesture(self) -> None:
        self.handle_hover(None)

    def handle_click(self, event: PointerEvent) -> bool:
        editing = self.session.editing
        if not event.is_on_photo:
            editing.select_instances(())
        elif event.button == Qt.MouseButton.LeftButton:
            editing.select_instance_at(event.point, bool(event.modifiers & _TOGGLE_MODIFIERS))
        elif event.button == Qt.MouseButton.RightButton:
            if self.state.hovered_instance_id not in self.state.selected_instance_ids:
                editing.select_instance_at(event.point)
            self.menu_requested.emit(event.global_position)
        return True
