"""The panel's sections for tracing, isolating, measuring and exporting. They work on the editor's selected segment."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ctk
import qt
import slicer
from slicer.i18n import tr as _

from VesselSegLogic.masks import SEGMENT_ID

from .dependencies import ensurePackages
from .editor import Editor
from .status import Status
from .tasks import Task

POINT_LISTS = {"Trace": (0.3, 0.8, 1.0), "Keep": (0.3, 0.9, 0.3), "Remove": (0.5, 0.5, 1.0)}
BRANCH_COLUMNS = ("branch", "length_mm", "mean_radius_mm", "min_radius_mm", "tortuosity", "narrowing_percent")


class AnalysisPanel:
    def __init__(self, ui: Any, logic: Any, editor: Editor, showSurfaceSoon: Callable[[], None]) -> None:
        self.ui, self.logic, self._editor, self._showSurfaceSoon = ui, logic, editor, showSurfaceSoon
        self.task: Task | None = None
        self._result: Any = None
        self._measured: Any = None
        self._regions: list[tuple[Any, str] | None] = []
        self.toolsStatus, self.exportStatus = Status(ui.toolsStatusLabel), Status(ui.exportStatusLabel)
        self.measureStatus = Status(ui.measureStatusLabel, ui.measureProgressBar, ui.logView)
        ui.exportPath.filters = ctk.ctkPathLineEdit.Files | ctk.ctkPathLineEdit.Writable
        self._actions = {
            "markEndsButton": (lambda: self._place("Trace"), _("Then click on both ends of the missed vessel.")),
            "traceButton": (self._trace, _("Adds the vessel between the two points, unless it has a gap.")),
            "markKeepButton": (lambda: self._place("Keep"), _("Then click on the tree that you want.")),
            "markRemoveButton": (lambda: self._place("Remove"), _("Then click on what touches it and should go.")),
            "isolateButton": (self._isolate, _("Moves the tree into a new segment, cut at its narrowest contacts.")),
            "measureButton": (self._measure, _("Finds centrelines and measures every branch.")),
            "exportButton": (self._export, _("Writes the selected segment. Surfaces are limited to the region.")),
        }
        for name, (action, _purpose) in self._actions.items():
            getattr(ui, name).connect("clicked()", action)
        ui.branchTable.connect("currentCellChanged(int,int,int,int)", self._jump)
        ui.curveButton.connect("clicked()", self._createCurve)

    def refresh(self, result: Any) -> None:
        self._result = result
        for name, (_action, purpose) in self._actions.items():
            button = getattr(self.ui, name)
            button.enabled = bool(result) and not self.task
            button.toolTip = purpose if result else _("Segment the scan first.")
        self._listRegions()
        measured = None
        if result and result.GetNodeReference("VesselSeg.branches"):
            from .measurementNodes import MeasurementNodes

            measured = MeasurementNodes.of(result)
        if measured != self._measured:
            self._showBranches(measured)

    def pointList(self, name: str, *, create: bool = False) -> Any:
        role = f"VesselSeg.{name}Points"
        if create and not self._result.GetNodeReference(role):
            node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", name)
            node.CreateDefaultDisplayNodes()
            node.GetDisplayNode().SetSelectedColor(POINT_LISTS[name])
            node.SetMaximumNumberOfControlPoints(2 if name == "Trace" else -1)
            self._result.SetNodeReferenceID(role, node.GetID())
        return self._result.GetNodeReference(role)

    def _listRegions(self) -> None:
        box = self.ui.measureRegionBox
        nodes = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
        others = [(node, segmentId) for node in nodes for segmentId in node.GetSegmentation().GetSegmentIDs()]
        regions = [None, *(other for other in others if other[1] != SEGMENT_ID)]
        if regions == self._regions:
            return
        chosen = self._regions[box.currentIndex] if self._regions else None
        self._regions = regions
        box.clear()
        for region in regions:
            box.addItem(
                region[0].GetSegmentation().GetSegment(region[1]).GetName()
                if region
                else _("The region, or the whole scan")
            )
        box.currentIndex = regions.index(chosen) if chosen in regions else 0

    def _place(self, name: str) -> None:
        points = self.pointList(name, create=True)
        if name == "Trace":
            points.RemoveAllControlPoints()
        slicer.modules.markups.logic().SetActiveList(points)
        slicer.modules.markups.logic().StartPlaceMode(True)

    def _edited(self, message: str, *pointLists: Any) -> None:
        for points in filter(None, pointLists):
            points.RemoveAllControlPoints()
        slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()
        self.toolsStatus.say(message)
        self._showSurfaceSoon()

    def _trace(self) -> None:
        with self.toolsStatus.reportingErrors():
            if ensurePackages():
                ends, modality = self.pointList("Trace"), self.logic.getParameterNode().GetParameter("Modality")
                self.logic.traceVessel(
                    self._result,
                    ends,
                    self._editor.segmentId(),
                    modality=modality,
                    beforeChange=self._editor.saveStateForUndo,
                    surface=False,
                )
                self._edited(_("The vessel was added."), ends)

    def _isolate(self) -> None:
        with self.toolsStatus.reportingErrors():
            lists = self.pointList("Keep"), self.pointList("Remove")
            tree = self.logic.isolateTree(
                self._result,
                *lists,
                self._editor.segmentId(),
                beforeChange=self._editor.saveStateForUndo,
                surface=False,
            )
            self._editor.select(tree)
            self._edited(_("The tree is now a segment of its own, and is selected."), *lists)

    def _measure(self) -> None:
        with self.measureStatus.reportingErrors():
            self.task = self.logic.startMeasure(
                self._result,
                self._editor.segmentId(),
                roiNode=self.ui.roiSelector.currentNode(),
                regionSegment=self._regions[self.ui.measureRegionBox.currentIndex],
                onFinished=self._finished,
            )
            self.measureStatus.say(_("Measuring"))
            self.refresh(self._result)

    def _finished(self, task: Task) -> None:
        self.task = None
        if self.measureStatus.showEnd(task):
            self._showBranches(task.result)
        self.refresh(self._result if self._result and self._result.GetScene() else None)

    def _showBranches(self, measured: Any) -> None:
        self._measured, table = measured, self.ui.branchTable
        table.rowCount = 0
        self._jump(-1)
        if not measured:
            self.measureStatus.say("")
            return
        source, summary = measured.branches.GetTable(), measured.summary.GetTable()
        table.rowCount = source.GetNumberOfRows()
        for column, name in enumerate(BRANCH_COLUMNS):
            for row in range(table.rowCount):
                value = source.GetValueByName(row, name).ToDouble()
                table.setItem(row, column, qt.QTableWidgetItem("" if math.isnan(value) else f"{value:g}"))
        names = ("volume_ml", "length_mm", "branches", "junctions", "pieces")
        figures = {name: summary.GetValueByName(0, name).ToDouble() for name in names}
        text = _(
            "{volume_ml:g} ml, {length_mm:g} mm; {branches:g} branches, {junctions:g} junctions, {pieces:g} pieces."
        )
        self.measureStatus.say(text.format(**figures))

    def _jump(self, row: int) -> None:
        self.ui.curveButton.enabled = row >= 0
        self.ui.curveButton.toolTip = "" if row >= 0 else _("Choose a branch in the table first.")
        if row >= 0 and self._measured:
            self._measured.jumpTo(row + 1)

    def _createCurve(self) -> None:
        self._measured.createCurve(self.ui.branchTable.currentRow() + 1)

    def _export(self) -> None:
        ui, path = self.ui, self.ui.exportPath.currentPath
        if not path:
            self.exportStatus.say(_("Choose a file first; its ending decides the format."), isProblem=True)
        elif not Path(path).exists() or slicer.util.confirmOkCancelDisplay(_("Replace {path}?").format(path=path)):
            with self.exportStatus.reportingErrors():
                options = {"largestPiece": ui.largestPieceBox.checked, "openEnds": ui.openEndsBox.checked}
                self.logic.export(
                    self._result, path, self._editor.segmentId(), roiNode=ui.roiSelector.currentNode(), **options
                )
                self.exportStatus.say(_("Wrote {path}.").format(path=path))
