"""The dialog that previews and exports figures."""

from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from PySide6.QtCore import QRectF, QSignalBlocker, QSizeF, Qt
from PySide6.QtGui import QColor, QGuiApplication, QImage, QPainter, QPaintEvent
from PySide6.QtWidgets import QCheckBox, QDoubleSpinBox, QSpinBox, QWidget

from engine.export import dispatch
from engine.export.figures import style
from engine.utils.errors import RegionlensError
from gui.dialogs import files
from gui.dialogs.dialog import Dialog, create_form_layout
from gui.dialogs.figure_options import PanelChooser, SpaceList
from gui.dialogs.scope import ScopeBox
from gui.main_window import MainWindow
from gui.theme.text import ALIGN_CENTER, create_label
from gui.theme.theme import get_theme
from gui.widgets.controls import ChoiceBox, create_button, create_column, create_row, wrap_layout

if TYPE_CHECKING:
    from engine.analysis.study import Study

_FIGURE_KINDS = (
    ("Regions: photos by levels", "regions"),
    ("Captions: photos and words", "captions"),
    ("Curves", "curves"),
)
_CUTOUTS_KIND = ("Cut-outs: transparent PNGs", "cutouts")
_COMPARISON_KIND = ("Comparison: maps", "comparison")
_COMPARISON_CURVES_KIND = ("Comparison: both curves", "comparison-curves")
_METRIC_SETS = (
    ("The paper's metrics", style.PAPER_MEASURES),
    ("Precision, recall and F1", ("precision", "recall", "f1")),
    ("All six metrics", (*style.PAPER_MEASURES, "labelled", "precision", "recall", "f1")),
)
_PREVIEW_WIDTH_PIXELS = 760


class FigureDialog(Dialog):
    def __init__(self, window: MainWindow) -> None:
        super().__init__(window, "Export figure")
        self._window, self._state, self._preview_cache = window, window.state, window.session.previews
        self._preview_key = object()  # Replaced for each request, so that a stale preview is ignored.
        state, space = window.state, window.state.main_model.space
        assert space
        if state.comparison_model:
            kinds = [_COMPARISON_KIND, _COMPARISON_CURVES_KIND, *_FIGURE_KINDS, _CUTOUTS_KIND]
        else:
            kinds = [*_FIGURE_KINDS, _COMPARISON_KIND, _CUTOUTS_KIND]
        self.kind_box = ChoiceBox("Figure", kinds, self._reset_panels)
        self.preset_box = ChoiceBox(
            "Preset", [(name.capitalize(), name) for name in style.PRESETS], self._on_preset_chosen
        )
        self._levels = space.method.levels
        self.panel_chooser = PanelChooser(self._levels, bool(state.ground_truth), self._on_options_changed)
        names = state.compared_names if state.comparison_model else [str(space.method)]
        self.space_list = SpaceList(window, names, self._on_options_changed)
        painted_words = (word for word in state.word_counts if word not in space.vocabulary)
        words = sorted([*space.vocabulary, *painted_words], key=str.casefold)
        self.word_box = ChoiceBox(
            "Word",
            [("Every word", None), *((word, word) for word in words)],
            self._on_options_changed,
            min_characters=12,
        )
        self.scope_box = ScopeBox(window.state, self._on_options_changed)
        self.metrics_box = ChoiceBox("Plots", _METRIC_SETS, self._on_options_changed)
        width_options: list[tuple[str, object]] = [
            (f"{name.capitalize()}, {inches:g} in", name) for name, inches in style.WIDTHS.items()
        ]
        width_options.append(("Slide, 13.3 in", style.PRESETS["slide"]["width"]))
        self.width_box = ChoiceBox("Width", width_options, self._on_options_changed)
        self.width_box.set_value(style.FigureStyle.width)
        self.font_size_box = QDoubleSpinBox(
            minimum=5, maximum=24, decimals=1, singleStep=0.5, suffix=" pt", value=8
        )
        self.font_size_box.valueChanged.connect(self._on_options_changed)
        self.format_box = ChoiceBox("Format", [(name.upper(), name) for name in style.FORMATS])
        self.dpi_box = QSpinBox(
            minimum=style.DPI_RANGE[0], maximum=style.DPI_RANGE[1], singleStep=50, suffix=" dpi"
        )
        self.dpi_box.setValue(style.FigureStyle.dpi)
        self.batch_checkbox = self._create_checkbox("A file for each photo")
        self.legend_checkbox = self._create_checkbox("A legend in place of labels")
        self.hatch_checkbox = self._create_checkbox("Hatch the fused map’s background")
        self.instances_checkbox = self._create_checkbox("A file for each object")
        self.names_checkbox = self._create_checkbox("Print file names")
        self.footer_checkbox = self._create_checkbox("Print method and threshold", True)
        self._format_row = create_row(self.format_box, self.dpi_box)
        self._form = create_form_layout(
            ("Figure", self.kind_box),
            ("Photos", self.scope_box),
            ("Spaces", self.space_list),
            ("Word", self.word_box),
            ("Preset", self.preset_box),
            ("Panels", self.panel_chooser),
            ("Plots", self.metrics_box),
            ("Width", self.width_box),
            ("Font size", self.font_size_box),
            ("Format", self._format_row),
        )
        checkbox_layout = create_column(
            self.batch_checkbox,
            self.legend_checkbox,
            self.hatch_checkbox,
            self.instances_checkbox,
            self.names_checkbox,
            self.footer_checkbox,
        )
        self._note_label = create_label(
            "Colours, opacity and outlines are as in the window.", "muted", wrap=True
        )
        options_widget = wrap_layout(create_column(self._form, 8, checkbox_layout, 4, self._note_label, None))
        options_widget.setFixedWidth(22 * self.fontMetrics().height() - 40)
        self.preview = _FigurePreview()
        body = create_row(options_widget, self.preview, spacing=16)
        body.setStretch(1, 1)
        self.copy_button = create_button(
            "Copy", self._copy_figure, "Copy the figure to the clipboard as an image."
        )
        self.export_button = create_button("Export…", self._export_figure, primary=True)
        self.set_content(body, self.copy_button, self.export_button, close="Close")
        self.resize(min(1100, window.width() - 60), min(640, window.height() - 60))
        self._preview_cache.loaded.connect(self._on_preview_loaded)
        self._reset_panels()

    def _on_preset_chosen(self) -> None:
        preset = style.FigureStyle.from_preset(self.preset_box.value)
        self.width_box.set_value(preset.width)
        self.dpi_box.setValue(preset.dpi)
        with QSignalBlocker(self.font_size_box), QSignalBlocker(self.footer_checkbox):
            self.font_size_box.setValue(preset.font_size)
            self.footer_checkbox.setChecked(preset.footer)
        self._reset_panels()

    def _reset_panels(self) -> None:
        default_panels: list[str | int] = ["fused"]
        if self.kind_box.value == "regions":
            default_panels = [*self._levels, *["fused"] * self._state.overlay.fused]
        self.panel_chooser.set_panels(style.PRESETS[self.preset_box.value].get("panels", default_panels))
        self._on_options_changed()

    def _create_checkbox(self, text: str, is_checked: bool = False) -> QCheckBox:
        checkbox = QCheckBox(text)
        checkbox.setChecked(is_checked)
        checkbox.toggled.connect(self._on_options_changed)
        return checkbox

    @property
    def _is_batch(self) -> bool:
        return self.kind_box.value in ("regions", "captions") and self.batch_checkbox.isChecked()

    @property
    def _has_panels(self) -> bool:
        return self.kind_box.value in ("regions", "comparison")

    def _build_request(self) -> dispatch.FigureRequest:
        state = self._state
        assert state.main_model.study
        kind = self.kind_box.value
        if self._has_panels and not self.panel_chooser.panels:
            raise RegionlensError("Choose at least one panel.")
        figure_style = style.FigureStyle.from_preset(
            self.preset_box.value,
            width=self.width_box.value,
            dpi=self.dpi_box.value(),
            font_size=self.font_size_box.value(),
            footer=self.footer_checkbox.isChecked(),
            names=self.names_checkbox.isChecked(),
            opacity=state.overlay.opacity,
            outlines_only=state.overlay.outlines_only,
            panels=self.panel_chooser.panels if self._has_panels else (),
            legend=self.legend_checkbox.isChecked(),
            hatch_background=self.hatch_checkbox.isChecked(),
            measures=self.metrics_box.value,
        )
        other_studies: list[Study | Path] = []
        if kind.startswith("comparison") and (comparison_model := state.comparison_model):
            if not comparison_model.study:
                raise RegionlensError("The second space is not ready yet.")
            other_space = comparison_model.study.space.with_threshold(comparison_model.threshold)
            other_studies.append(state.apply_refinement(comparison_model.study).with_space(other_space))
        if kind == "comparison":
            other_studies += self.space_list.paths
            if not other_studies:
                raise RegionlensError("Add a space to compare with.")
        study = state.main_model.study
        has_map = other_studies or kind == "cutouts" or {"fused", "errors"} & set(figure_style.panels)
        return dispatch.FigureRequest(
            state.apply_refinement(study) if has_map else study,
            self.scope_box.photos,
            state.main_model.threshold,
            kind=kind,
            style=figure_style,
            split=state.main_model.split,
            curves=state.main_model.curves,
            other_studies=other_studies,
            names=self.space_list.names[: 1 + len(other_studies)],
            comparison=state.comparison if other_studies else None,
            word=self.word_box.value,
            instances=self.instances_checkbox.isChecked(),
        )

    def _on_options_changed(self, *_: object) -> None:
        kind, photo_count = self.kind_box.value, len(self.scope_box.photos)
        self._form.setRowVisible(self.scope_box, not kind.endswith("curves"))
        self._form.setRowVisible(self.metrics_box, kind == "curves")
        is_figure = kind != "cutouts"
        self._form.setRowVisible(self.space_list, kind.startswith("comparison"))
        self._form.setRowVisible(self.word_box, not is_figure)
        self._form.setRowVisible(self.panel_chooser, self._has_panels)
        self._form.setRowVisible(self._format_row, is_figure)
        for field in (self.preset_box, self.width_box, self.font_size_box):
            self._form.setRowVisible(field, is_figure)
        self.legend_checkbox.setVisible(self._has_panels)
        self.hatch_checkbox.setVisible(self._has_panels)
        self.instances_checkbox.setVisible(not is_figure)
        self.names_checkbox.setVisible(is_figure and not kind.endswith("curves"))
        self.footer_checkbox.setVisible(is_figure)
        self._note_label.setVisible(is_figure)
        self.batch_checkbox.setVisible(kind in ("regions", "captions") and photo_count > 1)
        if photo_count == 1 or photo_count > style.MAX_PHOTOS:
            self.batch_checkbox.setChecked(photo_count > 1)
        self.batch_checkbox.setEnabled(photo_count <= style.MAX_PHOTOS)
        self._preview_key = object()
        self.preview.show_figure(self.preview.image, "Drawing…")
        try:
            request = self._build_request()
        except RegionlensError as error:
            self._show_preview(error)
            return
        dpi = round(_PREVIEW_WIDTH_PIXELS * self.devicePixelRatioF() * 1.5 / request.style.inches)
        photos = request.photos[:1] if self._is_batch else request.photos
        dpi = max(style.DPI_RANGE[0], min(dpi // (1 + len(photos) // 6), style.DPI_RANGE[1]))
        request = replace(request, photos=photos, style=replace(request.style, dpi=dpi))
        self._preview_cache.request_items(
            {self._preview_key: lambda: QImage.fromData(dispatch.render_png(request))}
        )

    def _on_preview_loaded(self, key: object) -> None:
        if key is self._preview_key:
            self._show_preview(self._preview_cache.get_item(key))

    def _show_preview(self, result: QImage | Exception) -> None:
        is_rendered = isinstance(result, QImage)
        self.preview.show_figure(*((result, "") if isinstance(result, QImage) else (None, str(result))))
        is_cutouts = self.kind_box.value == "cutouts"
        # The preview shows only the first photo, and others may have the word that it lacks.
        self.export_button.setEnabled(is_rendered or (is_cutouts and len(self.scope_box.photos) > 1))
        self.copy_button.setEnabled(is_rendered and not self._is_batch and not is_cutouts)

    def _copy_figure(self) -> None:
        state = self._state

        def on_rendered(png_bytes: bytes) -> None:
            QGuiApplication.clipboard().setImage(QImage.fromData(png_bytes))
            state.status_message.emit("Copied the figure.")

        task = partial(dispatch.render_png, self._build_request())
        self._window.session.jobs.start_job("copy", "Drawing the figure", task, on_rendered)
        self.accept()

    def _export_figure(self) -> None:
        request, file_format = self._build_request(), self.format_box.value
        if request.kind == "cutouts":
            is_started = files.start_export(self._window, partial(dispatch.write_cutout_batch, request))
        elif self._is_batch:
            is_started = files.start_export(
                self._window, partial(dispatch.write_figure_batch, request, file_format)
            )
        else:
            is_single = not request.kind.endswith("curves") and len(request.photos) == 1
            file_name = (
                f"{PurePosixPath(request.photos[0].name).stem}." * is_single + f"{request.kind}.{file_format}"
            )
            task = partial(dispatch.write_figure, request)
            is_started = files.start_export(
                self._window, task, file_name, f"{file_format.upper()} (*.{file_format})"
            )
        if is_started:
            self.accept()


class _FigurePreview(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.image: QImage | None = None
        self.message = ""
        self.setMinimumSize(320, 240)

    def show_figure(self, image: QImage | None, message: str) -> None:
        self.image, self.message = image, message
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        bounds, pixel_ratio = QRectF(self.rect()).adjusted(18, 18, -18, -18), self.devicePixelRatioF()
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(get_theme().stage))
            if self.image:
                size = QSizeF(self.image.size()).scaled(bounds.size(), Qt.AspectRatioMode.KeepAspectRatio)
                page_rect = QRectF(bounds.topLeft(), size)
                page_rect.moveCenter(bounds.center())
                painter.setOpacity(0.35 if self.message else 1)
                painter.fillRect(page_rect.adjusted(-8, -8, 8, 8), QColor("white"))
                scaling_mode = Qt.TransformationMode.SmoothTransformation
                painter.drawImage(
                    page_rect, self.image.scaled((size * pixel_ratio).toSize(), mode=scaling_mode)
                )
                painter.setOpacity(1)
            painter.setPen(QColor(get_theme().text))
            painter.drawText(bounds, int(ALIGN_CENTER) | int(Qt.TextFlag.TextWordWrap), self.message)
