"""The Errors tab's learning curve: held-out IoU against the number of finished photos."""

from engine.analysis.learning_curve import LearningCurve
from gui.controllers.session import Session
from gui.plots.curve_plot import CurvePlot
from gui.plots.curves import Curve, CurveSet
from gui.state.app_state import AppState
from gui.state.fields import ChangedFields
from gui.state.model_state import ModelState
from gui.theme.text import ElidedLabel, format_count, format_tooltip
from gui.widgets.controls import ChoiceBox, create_column, create_row
from gui.widgets.panel import Panel

_TOOLTIP = (
    "Each finished photo is scored by models that learned from more and more of the others, on a sample of "
    "its patches. While the curve rises, finishing more photos helps."
)


class LearningCurvePanel(Panel):
    watched_fields = (
        AppState.learning_curve,
        AppState.has_finished_photos,
        ModelState.study,
        ModelState.debounced_threshold,
    )

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.title_label = ElidedLabel(bold=True)
        self.title_label.set_text("Learning curve")
        self.word_box = ChoiceBox(
            "Word of the learning curve", on_chosen=self._update_plot, min_characters=14
        )
        self.plot = CurvePlot(session, "Held-out IoU against finished photos", "Finished photos")
        self.plot.setFixedHeight(160)
        self.plot.setToolTip(format_tooltip(_TOOLTIP))
        self.plot.marker_dragged.connect(lambda _, photo_count: self._move_marker(photo_count))
        self.setLayout(create_column(create_row(self.title_label, self.word_box), self.plot))

    def refresh_view(self, changed: ChangedFields) -> None:
        if changed - {AppState.learning_curve}:
            self.session.learning_curve.request_curve()
        curve, space = self.state.learning_curve, self.model.space
        has_masks = self.state.has_finished_photos or (space and space.mask_adapter)
        is_shown = bool(space and space.rule.has_patch_logits and has_masks)
        self.title_label.setVisible(is_shown)
        self.plot.setVisible(is_shown)
        self.word_box.setVisible(isinstance(curve, LearningCurve))
        if AppState.learning_curve not in changed:
            return
        if isinstance(curve, LearningCurve):
            words = sorted(curve.word_ious, key=lambda word: curve.word_ious[word][-1])  # Worst first.
            options = [
                (f"{word} ({format_count(curve.word_photo_counts[word], 'photo')})", word) for word in words
            ]
            self.word_box.set_options([("All words", None), *options])
        self._update_plot()

    def _update_plot(self) -> None:
        curve, word = self.state.learning_curve, self.word_box.value
        if isinstance(curve, str):
            self.plot.show_placeholder(curve)
            self.plot.set_curves(None)
            return
        curves = [Curve("mIoU", curve.photo_counts, curve.mean_iou)]
        if word:
            curves.append(Curve(word, curve.photo_counts, curve.word_ious[word]))
        self.plot.set_curves(CurveSet(curves, "Held-out IoU"))
        self._move_marker(curve.photo_counts[-1])

    def _move_marker(self, photo_count: float) -> None:
        """Snap the marker, whose values the legend shows, to the point nearest to `photo_count`."""
        if isinstance(curve := self.state.learning_curve, LearningCurve):
            self.plot.set_markers(
                min(curve.photo_counts.tolist(), key=lambda count: abs(count - photo_count))
            )
