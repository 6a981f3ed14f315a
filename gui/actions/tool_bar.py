"""The toolbar: the most used actions and the method selectors."""

from dataclasses import replace

from PySide6.QtCore import QSignalBlocker, QSize, Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QSizePolicy, QSlider, QToolBar, QToolButton, QWidget

from engine.models.method import RULES
from engine.regions.descriptors import get_descriptor, get_descriptor_names
from gui.controllers.session import Session
from gui.state.app_state import AppState
from gui.state.model_state import ModelState
from gui.theme.text import create_label, format_tooltip
from gui.widgets.action_registry import ActionRegistry
from gui.widgets.controls import ChoiceBox, create_row, wrap_layout
from gui.widgets.glossary import describe_terms

_RULE_SUMMARIES = (
    "learned: fitted to your keywords, with calibrated confidence scores. The most accurate.",
    "paper: the equations of Tang and Lewis (2007), exactly.",
)


class ToolBar(QToolBar):
    def __init__(self, session: Session, action_registry: ActionRegistry) -> None:
        super().__init__("Tools", movable=False, iconSize=QSize(18, 18))
        self._session = session
        self.toggleViewAction().setVisible(False)
        descriptor_names = get_descriptor_names()
        self.descriptor_box = ChoiceBox(
            "Descriptor", zip(descriptor_names, descriptor_names, strict=True), self._on_method_chosen
        )
        self.rule_box = ChoiceBox("Rule", zip(RULES, RULES, strict=True), self._on_method_chosen)
        summaries = (f"{name}: {get_descriptor(name).summary}" for name in descriptor_names)
        self.descriptor_box.setToolTip(format_tooltip("\n".join((describe_terms("Descriptor"), *summaries))))
        self.rule_box.setToolTip(format_tooltip("\n".join((describe_terms("Rule"), *_RULE_SUMMARIES))))
        self.opacity_slider = QSlider(Qt.Orientation.Horizontal)
        self.opacity_slider.setMaximum(100)
        self.opacity_slider.setSingleStep(5)
        self.opacity_slider.setFixedWidth(84)
        self.opacity_slider.setAccessibleName("Overlay opacity")
        self.opacity_slider.setToolTip("Overlay opacity")
        self.opacity_slider.valueChanged.connect(
            lambda percent: session.view.set_overlay(
                replace(session.state.overlay, opacity=percent / 100, is_visible=True, outlines_only=False)
            )
        )

        self._add_button(action_registry["open_directory"], "Open")
        self.addSeparator()
        for name in ("back", "previous", "next"):
            self._add_button(action_registry[name])
        self.addSeparator()
        self._add_labeled_control("Descriptor", self.descriptor_box)
        self._add_labeled_control("Rule", self.rule_box)
        self._add_button(action_registry["compare"], "Compare")
        self.addSeparator()
        self._add_button(action_registry["edit_masks"], "Edit masks")
        spacer = QWidget()
        spacer.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        self.addWidget(spacer)
        self._add_button(action_registry["overlay"], "Overlay")
        self._add_button(action_registry["outlines"], "Outlines")
        self._add_labeled_control("Opacity", self.opacity_slider)
        self.addSeparator()
        self._add_button(action_registry["fused"], "Fused", describe_terms("Fused"))
        self._add_button(
            action_registry["truth"], "Truth", "The dataset's own mask for this photo, if it has one."
        )
        self.addSeparator()
        self._add_button(action_registry["figure"], "Figure")
        session.state.watch_fields(self._update_controls, ModelState.method, AppState.overlay)
        self._update_controls()

    def _add_button(self, action: QAction, text: str = "", explanation: str = "") -> None:
        action.setIconText(text or action.iconText())
        action.setToolTip(action.toolTip() + format_tooltip(explanation))
        self.addAction(action)
        button = self.widgetForAction(action)
        if text and isinstance(button, QToolButton):
            button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)

    def _add_labeled_control(self, text: str, control: QWidget) -> None:
        label = create_label(text, "muted")
        label.setToolTip(control.toolTip())
        group = wrap_layout(create_row(label, control, margins=(6, 0, 4, 0)))
        group.setSizePolicy(QSizePolicy.Policy.Fixed, QSizePolicy.Policy.Fixed)
        self.addWidget(group)

    def _update_controls(self) -> None:
        state = self._session.state
        self.descriptor_box.set_value(state.main_model.method.descriptor)
        self.rule_box.set_value(state.main_model.method.rule)
        with QSignalBlocker(self.opacity_slider):
            self.opacity_slider.setValue(round(100 * state.overlay.opacity))

    def _on_method_chosen(self) -> None:
        method = replace(
            self._session.state.main_model.method,
            descriptor=self.descriptor_box.value,
            rule=self.rule_box.value,
        )
        self._session.training.switch_method(method)
