"""The window's actions by name, shared by menus, buttons and notices."""

from collections.abc import Callable
from functools import partial

from PySide6.QtGui import QAction, QKeySequence
from PySide6.QtWidgets import QMenu, QWidget

from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.theme.icons import get_icon
from gui.theme.text import format_tooltip

Key = QKeySequence.StandardKey
Keys = str | QKeySequence.StandardKey | tuple[str | QKeySequence.StandardKey, ...]
Condition = Callable[[], object]
# These change many times a second, and no action's state depends on them.
_HIGH_FREQUENCY_FIELDS: ChangedFields = {
    ModelState.threshold,
    ModelState.annotation,
    ModelState.fused_overlay,
    AppState.hover_path,
    AppState.viewport,
    AppState.hovered_instance_id,
    AppState.preview_mask,
    AppState.pending_masks,
    AppState.evidence,
}


class ActionRegistry(dict[str, QAction]):
    """Actions by name. `gui.actions` fills it after the panels exist, so they use `make_trigger`."""

    def __init__(self, window: QWidget, state: AppState) -> None:
        self.window = window
        self.enabled: dict[QAction, Condition] = {}
        self.checked: dict[QAction, Condition] = {}
        state.main_model.changed.connect(
            lambda changed_fields: None if changed_fields <= _HIGH_FREQUENCY_FIELDS else self.update_actions()
        )

    def make_trigger(self, name: str) -> Callable[[], None]:
        return lambda: self[name].trigger()

    def update_actions(self) -> None:
        for action, condition in self.enabled.items():
            action.setEnabled(bool(condition()))
        for action, condition in self.checked.items():
            action.setChecked(bool(condition()))


class MenuBuilder:
    """Adds actions to one menu. Without a menu, the actions run only from shortcuts and buttons."""

    def __init__(
        self, registry: ActionRegistry, menu: QMenu | None = None, enabled_condition: Condition | None = None
    ) -> None:
        self._registry, self._menu, self._enabled_condition = registry, menu, enabled_condition

    def with_condition(self, condition: Condition) -> "MenuBuilder":
        """Return a builder for the same menu whose actions are enabled only while `condition` is true."""
        return MenuBuilder(self._registry, self._menu, condition)

    def with_hidden_actions(self) -> "MenuBuilder":
        return MenuBuilder(self._registry, None, self._enabled_condition)

    def add_submenu(
        self, name: str, title: str, populate_menu: Callable[[QMenu], object] | None = None
    ) -> "MenuBuilder":
        """Add a submenu and return its builder. `populate_menu` is called each time it opens."""
        assert self._menu
        menu = self._menu.addMenu(title)
        self._registry[name] = menu.menuAction()
        if populate_menu:
            menu.aboutToShow.connect(partial(populate_menu, menu))
        return MenuBuilder(self._registry, menu, self._enabled_condition)

    def add_separator(self) -> None:
        assert self._menu
        self._menu.addSeparator()

    def add_action(
        self,
        name: str,
        text: str,
        on_triggered: Callable[[], object],
        keys: Keys = (),
        icon_name: str = "",
        *,
        checked: bool | Condition | None = None,
    ) -> QAction:
        """Add an action. `checked` makes it checkable: an initial value, or a condition to
        track.
        """
        registry = self._registry
        registry[name] = action = QAction(text, registry.window, iconVisibleInMenu=False)
        action.setShortcuts([QKeySequence(key) for key in (keys if isinstance(keys, tuple) else (keys,))])
        action.triggered.connect(lambda: on_triggered())
        action.setCheckable(checked is not None)
        if callable(checked):
            registry.checked[action] = checked
        elif checked:
            action.setChecked(True)
        if icon_name:
            action.setIcon(get_icon(icon_name))
            shortcut = action.shortcut().toString(QKeySequence.SequenceFormat.NativeText)
            action.setToolTip(format_tooltip(f"{action.iconText().rstrip('…')} ({shortcut})"))
        if self._menu:
            self._menu.addAction(action)
        if self._enabled_condition:
            registry.enabled[action] = self._enabled_condition
        registry.window.addAction(action)
        return action
