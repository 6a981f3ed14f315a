import html

from PySide6.QtCore import QEvent, QPoint, Qt
from PySide6.QtGui import QHelpEvent
from PySide6.QtWidgets import QApplication, QToolTip

from gui.actions.tool_bar import ToolBar
from gui.plots.lazy_plot import LazyPlot
from gui.widgets.glossary import TERMS


def get_tooltip(widget):
    """Return the tooltip that Qt shows with the pointer at the top left corner of `widget`."""
    position = QPoint(1, 1)
    QApplication.sendEvent(widget, QHelpEvent(QEvent.Type.ToolTip, position, widget.mapToGlobal(position)))
    return html.unescape(QToolTip.text())


def test_tooltips_define_terms_and_metrics(driver):
    window = driver.window
    tool_bar, plots = window.findChild(ToolBar), window.plots
    expected_texts = [
        (window.view_grid.views[4], ["K = 4", "4 segments"]),
        (window.view_grid.views["fused"], [TERMS["Fused"]]),
        (tool_bar.widgetForAction(window.action_registry["fused"]), [TERMS["Fused"]]),
        (tool_bar.descriptor_box, [TERMS["Descriptor"], "classic: "]),
        (tool_bar.rule_box, [TERMS["Rule"], "learned: ", "paper: "]),
        (window.threshold_bar.slider, [window.state.main_model.method.threshold_description]),
        (window.threshold_bar.scores_label, ["Micro precision: ", "Macro recall: ", "F1: ", TERMS["mIoU"]]),
        (plots.split_box, [TERMS["Validation"], TERMS["Test"]]),
        (plots.plots[1].plot, ["true positives", TERMS["Multi-Seg"], TERMS["N-Seg"]]),
        (window.score_tabs.errors_panel.plot, [TERMS["mIoU"]]),
    ]
    for widget, texts in expected_texts:
        tooltip = get_tooltip(widget)
        assert [text for text in texts if text not in tooltip] == []

    table_model = window.inspector.word_table.table.row_model
    for column, term in enumerate(("Precision", "Recall", "F1", "IoU", "AP"), 2):
        tooltip = table_model.headerData(column, Qt.Orientation.Horizontal, Qt.ItemDataRole.ToolTipRole)
        assert TERMS[term] in html.unescape(tooltip)

    all_plots = window.findChildren(LazyPlot)
    assert len(all_plots) == 10
    assert all(plot.toolTip() for plot in all_plots)
    QToolTip.hideText()
