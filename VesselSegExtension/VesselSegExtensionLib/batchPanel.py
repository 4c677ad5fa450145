"""The panel's batch section: a folder of cases, a live table, and their review."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import ctk
import qt
from slicer.i18n import tr as _

from VesselSegLogic.batch.records import Record, load_records, summary_row

from .dependencies import ensurePackages
from .review import CaseReview
from .settings import Settings
from .status import Status
from .tasks import Task

COLUMNS = ("case", "status", "volume_ml", "verdict", "edited")  # then the notes


class BatchPanel:
    def __init__(self, ui: Any, logic: Any, settings: Settings, select: Callable[[Any], None]) -> None:
        self.ui, self.logic, self._settings, self._select = ui, logic, settings, select
        self.status = Status(ui.batchStatusLabel, ui.batchProgressBar, ui.logView)
        self.task: Task | None = None
        self.opening: Task | None = None
        self.review: CaseReview | None = None
        self._records: list[Record] = []
        self._rows: dict[str, int] = {}
        self._folders = ("", "")  # input and output, as the table shows them
        ui.batchInputPath.filters = ui.batchOutputPath.filters = ctk.ctkPathLineEdit.Dirs
        ui.batchButton.connect("clicked()", self._runOrCancel)
        ui.caseTable.connect("cellClicked(int,int)", self._open)
        ui.acceptButton.connect("clicked()", lambda: self._judge(CaseReview.accept))
        ui.rejectButton.connect("clicked()", lambda: self._judge(CaseReview.reject))
        ui.nextButton.connect("clicked()", self._openNext)

    def refresh(self) -> None:
        ui = self.ui
        folders = (ui.batchInputPath.currentPath, ui.batchOutputPath.currentPath)
        if folders != self._folders and not self.task:
            self._showEarlierRun(folders)
        ui.batchButton.enabled = bool(self.task or all(folders))
        ui.batchButton.text = _("Cancel") if self.task else _("Run batch") if all(folders) else _("Choose both folders")
        ui.batchInputPath.enabled = ui.batchOutputPath.enabled = not self.task
        isReviewing = bool(self.review and self.review.isOpen and not self.opening)
        for button in (ui.acceptButton, ui.rejectButton):
            button.enabled = isReviewing
            button.toolTip = (
                _("Saves the verdict and your edits.") if isReviewing else _("Click a finished case first.")
            )
        ui.nextButton.enabled = self._nextRow() is not None and not self.opening
        ui.nextButton.toolTip = (
            _("Saves your edits and opens the next case.") if ui.nextButton.enabled else _("No finished case follows.")
        )

    def saveEdits(self) -> None:
        if self.review:
            with self.status.reportingErrors():
                self.review.saveEdits()

    def _showEarlierRun(self, folders: tuple[str, str]) -> None:
        self._folders, self._records, self._rows = folders, [], {}
        self.ui.caseTable.rowCount = 0
        with self.status.reportingErrors():
            for record in load_records(Path(folders[1])) if folders[1] else ():
                self._showRow(record)

    def _showRecord(self, record: Record) -> None:
        self._showRow(record)
        if record.status != "pending":  # a whole cohort arrives as pending, and changes no button
            self.refresh()

    def _showRow(self, record: Record) -> None:
        row = self._rows.setdefault(record.case, len(self._rows))
        self._records[row : row + 1] = [record]
        self.ui.caseTable.rowCount = len(self._rows)
        summary = summary_row(Path(self._folders[1]), record)
        for column, text in enumerate([*(summary[name] for name in COLUMNS), summary["error"] or summary["warnings"]]):
            self.ui.caseTable.setItem(row, column, qt.QTableWidgetItem(text))

    def _runOrCancel(self) -> None:
        if self.task:
            self.task.cancel()
            return
        with self.status.reportingErrors():
            if ensurePackages():
                self.task = self.logic.startBatch(
                    *self._folders,
                    measure=self.ui.batchMeasureBox.checked,
                    onRecord=self._showRecord,
                    onProgress=self.status.showProgress,
                    onFinished=self._finished,
                    **self._settings.modelOptions(),
                )
                self.status.showProgress(self.task)
                self.refresh()

    def _finished(self, task: Task) -> None:
        self.task = None
        if self.status.showEnd(task):
            result = task.result
            counts = {"done": len(result.records) - len(result.failed), "failed": len(result.failed)}
            text = _("{done} done, {failed} failed. Click a case to review it.").format(**counts)
            if result.skipped:
                text += " " + _("{count} skipped; the log lists them.").format(count=len(result.skipped))
                self.ui.logView.plainText = "\n".join([*result.skipped, task.log])
            self.status.say(text, isProblem=bool(result.failed))
        self.refresh()

    def _nextRow(self) -> int | None:
        start = self._rows.get(self.review.case, -1) + 1 if self.review else 0
        return next((row for row in range(start, len(self._records)) if self._records[row].status == "done"), None)

    def _openNext(self) -> None:
        if (row := self._nextRow()) is not None:
            self.ui.caseTable.selectRow(row)
            self._open(row)

    def _open(self, row: int) -> None:
        if self.opening:
            self.opening.cancel()
        with self.status.reportingErrors():
            if self.review:
                self.review.close()
                self._showReviewedRow()
                self.review = None
            self.opening = self.logic.startOpenCase(*self._folders, self._records[row].case, onFinished=self._opened)
            self.status.say(_("Opening {case}").format(case=self._records[row].case))
        self.refresh()

    def _opened(self, task: Task) -> None:
        self.opening = None
        if self.status.showEnd(task):
            self.review = review = task.result
            row = self._rows.get(review.case)
            warnings = [] if row is None else self._records[row].warnings
            self.status.say(" ".join([_("Reviewing {case}.").format(case=review.case), *warnings]))
            self._select(review.volumeNode)
        self.refresh()

    def _judge(self, verdict: Callable[[CaseReview], None]) -> None:
        if self.review:
            with self.status.reportingErrors():
                verdict(self.review)
                self._showReviewedRow()

    def _showReviewedRow(self) -> None:
        if self.review and self.review.case in self._rows:
            self._showRecord(self._records[self._rows[self.review.case]])
