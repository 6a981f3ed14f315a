"""The keyword audit in a grid: suspect keywords by descending score, then near-duplicates across splits."""

from functools import partial
from math import ceil

from engine.analysis.audit import CrossSplitDuplicate, KeywordAudit, KeywordIssue, audit_keywords
from engine.utils.errors import Cancelled
from gui.controllers.downloads import create_extractor
from gui.dialogs import files
from gui.dialogs.paged_grid import PagedGridDialog
from gui.dialogs.tiles import PAGE_SIZE, MarkScheme, Tile, TileMark
from gui.main_window import MainWindow
from gui.rendering.overlays import load_qimage
from gui.state.fields import ChangedFields
from gui.theme.text import format_count
from gui.widgets.controls import create_button
from gui.widgets.thumbnails import ImageResult, render_review_segment
from gui.workers.execution import Task
from gui.workers.workload import is_large_study

_INSTRUCTIONS = "A click or a letter fixes a keyword. With Shift, an addition is rejected."
_SCHEMES = {
    "wrong": MarkScheme(TileMark.SKIP, TileMark.REJECT, TileMark.SKIP),
    "missing": MarkScheme(TileMark.SKIP, TileMark.ACCEPT, TileMark.REJECT),
}
_VERBS = {"wrong": "Remove", "missing": "Add"}
_READ_ONLY_SCHEME = MarkScheme(TileMark.SKIP, TileMark.SKIP, TileMark.SKIP)
_PAIRS_PER_PAGE = 4  # Eight tiles form an even number of columns, so that a pair stays in one row.


class AuditDialog(PagedGridDialog):
    """The pages are fixed when the audit finishes, so that a decision never changes the order."""

    _JOB_KIND = "audit"

    def __init__(self, window: MainWindow) -> None:
        export_button = create_button(
            "Export keywords…", partial(files.export_keywords, window), "Save the corrected keyword table"
        )
        super().__init__(window, "Audit keywords", _INSTRUCTIONS, export_button)
        self.export_button, self._method = export_button, self._model.displayed_method
        self.mark_all_button.setText("Fix all")
        self.tiles.setAccessibleName("Suspect keywords")
        self._audit = KeywordAudit((), ())
        self._pages: list[list[Tile]] = []
        self._issues_by_tile_id: dict[int, KeywordIssue] = {}
        self._page_index = 0
        self._history: list[tuple[int, bool]] = []  # The undo stack of (page index, has decisions).
        self._placeholder_text = "Auditing the keywords…"
        self._show_page(0)
        assert self._model.study and self._state.dataset
        task = partial(audit_keywords, self._state.dataset, self._method, runtime=self._state.options)
        self._model.jobs.start_job(
            self._JOB_KIND,
            "Auditing",
            task,
            self._on_audited,
            self._on_failed,
            use_process=partial(is_large_study, self._model.study),
        )
        self.finished.connect(self._on_closed)

    def _on_audited(self, audit: KeywordAudit) -> None:
        issue_tiles = list(map(_make_issue_tile, audit.issues))
        pair_tiles = [tile for duplicate in audit.duplicates for tile in _make_pair_tiles(duplicate)]
        self._audit = audit
        self._issues_by_tile_id = dict(zip(map(id, issue_tiles), audit.issues, strict=True))
        self._pages = [
            tiles[start : start + page_size]
            for tiles, page_size in ((issue_tiles, PAGE_SIZE), (pair_tiles, 2 * _PAIRS_PER_PAGE))
            for start in range(0, len(tiles), page_size)
        ]
        self._placeholder_text = "That is the end of the list." if self._pages else "No keyword is suspect."
        self._show_page(0)

    def _on_closed(self) -> None:
        self._model.jobs.discard_jobs(self._JOB_KIND)

    def _on_failed(self, error: Exception) -> None:
        self.reject()
        if not isinstance(error, Cancelled):
            self._state.failed.emit(error)

    def _on_model_changed(self, changed: ChangedFields) -> None:
        """Ignore the space, since the audit fits its own model."""

    def _get_issue(self, tile: Tile) -> KeywordIssue | None:
        return self._issues_by_tile_id.get(id(tile))

    def _get_thumbnail(self, tile: Tile) -> ImageResult:
        return self._tile_cache.get_item(id(tile))

    def _make_render_task(self, tile: Tile, size: int) -> Task:
        photo = self._state.get_photo(tile.photo_index)
        if not self._get_issue(tile):
            return partial(load_qimage, photo, size)
        extractor = create_extractor(self._state, self._method)
        return partial(render_review_segment, extractor, size, photo, *tile.segment_id)

    def _show_page(self, page_index: int) -> None:
        self._page_index = page_index
        tiles, following_tiles = [*self._pages, [], []][page_index : page_index + 2]
        has_issues = bool(tiles and self._get_issue(tiles[0]))
        self.tiles.show_tiles(tiles, self._placeholder_text)
        self.tiles.setFocus()
        question = (
            "Which keywords should change?" if has_issues else "Near-duplicates: give each pair one split."
        )
        self.question.set_text(question if tiles else "")
        self.mark_all_button.setEnabled(has_issues)
        if self._pages:
            self.remaining_label.set_text(
                f"{format_count(len(self._audit.issues), 'suspect keyword')}, "
                f"{format_count(len(self._audit.duplicates), 'near-duplicate')}"
                + f"  ·  page {page_index + 1} of {len(self._pages)}"
                * bool(tiles)
            )
        size = ceil(self.width() / 4 * self.devicePixelRatioF())
        self._tile_cache.request_items(
            {id(tile): self._make_render_task(tile, size) for tile in (*tiles, *following_tiles)}
        )
        self._update_controls()

    def _get_decisions(self) -> list[tuple[int, str, bool]]:
        """Return (photo index, word, is_accepted) for each marked tile."""
        return [
            (tile.photo_index, issue.word, tile.mark == TileMark.ACCEPT)
            for tile in self.tiles.visible_tiles
            if tile.mark != TileMark.SKIP and (issue := self._get_issue(tile))
        ]

    def _update_controls(self, *_: object) -> None:
        decision_count = len(self._get_decisions())
        self.accept_button.setText(f"Apply {decision_count}" if decision_count else "Next page")
        self.accept_button.setEnabled(bool(self.tiles.tiles) and self.tiles.is_loaded)
        self.skip_button.setEnabled(bool(self.tiles.tiles))
        self.undo_button.setEnabled(bool(self._history))
        self.export_button.setToolTip(
            "Apply the marks first" if decision_count else "Save the corrected keyword table"
        )
        self.export_button.setEnabled(not decision_count)
        self.tiles.update()

    def _accept_page(self) -> None:
        review, decisions = self._session.review, self._get_decisions()
        if not decisions or (review.check_idle() and review.record_keyword_decisions(decisions)):
            self._advance_page(has_decisions=bool(decisions))

    def _skip_page(self) -> None:
        self._advance_page(has_decisions=False)

    def _advance_page(self, *, has_decisions: bool) -> None:
        self._history.append((self._page_index, has_decisions))
        self._show_page(self._page_index + 1)

    def _undo_page(self) -> None:
        page_index, has_decisions = self._history.pop()
        if has_decisions:
            self._session.review.undo_decision()
        self._show_page(page_index)


def _make_issue_tile(issue: KeywordIssue) -> Tile:
    caption, segment_id = f"{_VERBS[issue.kind]} “{issue.word}”", (issue.level, issue.segment)
    description = f"{caption}: {issue.photo.name} has {', '.join(issue.photo.keywords) or 'no keyword'}"
    return Tile(issue.photo_index, description, issue.score, segment_id, caption, _SCHEMES[issue.kind])


def _make_pair_tiles(duplicate: CrossSplitDuplicate) -> list[Tile]:
    members = (duplicate.photo_index, duplicate.photo), (duplicate.other_index, duplicate.other_photo)
    return [
        Tile(
            index,
            photo.name,
            duplicate.similarity,
            caption=f"{photo.split or 'train'}: {photo.name}",
            scheme=_READ_ONLY_SCHEME,
        )
        for index, photo in members
    ]
