"""The panel: one scan to its vessels, and refining them."""

import time
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _

from VesselSegLogic.cleanup import DEFAULT_SENSITIVITY
from VesselSegLogic.errors import VesselSegError

from . import volumes
from .analysisPanel import AnalysisPanel
from .batchPanel import BatchPanel
from .dependencies import ensurePackages
from .editor import Editor
from .logic import MODALITY_ATTRIBUTE, WARNINGS_ATTRIBUTE
from .settings import Settings
from .status import Status
from .tasks import Task

SURFACE_DELAY_MILLISECONDS = 250  # after the slider, the slices are redrawn first


class Panel:
    def __init__(self, ui: Any, logic: Any) -> None:
        self.ui, self.logic = ui, logic
        self.task: Task | None = None
        self.result: Any = None
        self._resultObservers: list[int] = []
        self._describedVolume: Any = None
        self._isRefreshing = False
        self._startTime = 0.0
        for selector in (ui.volumeSelector, ui.roiSelector):
            selector.setMRMLScene(slicer.mrmlScene)
        self.status = Status(ui.statusLabel, ui.progressBar, ui.logView)
        self.editor = Editor(ui.segmentEditor)
        self.settings = Settings(ui, logic.getParameterNode, self.refresh)
        self.batch = BatchPanel(ui, logic, self.settings, self._select)
        self.analysis = AnalysisPanel(ui, logic, self.editor, self._showSurfaceSoon)

        self._surfaceTimer, self._refreshTimer = qt.QTimer(), qt.QTimer()
        for timer, slot in ((self._surfaceTimer, self._showSurface), (self._refreshTimer, self.refresh)):
            timer.setSingleShot(True)
            timer.connect("timeout()", slot)
        ui.sampleButton.connect("clicked()", self._loadSample)
        ui.segmentButton.connect("clicked()", self._segmentOrCancel)
        ui.sensitivitySlider.connect("valueChanged(double)", self._setSensitivity)
        ui.modelButton.connect("clicked()", self._createModel)
        ui.renderingButton.connect("clicked(bool)", self._showScanIn3D)
        ui.logButton.connect("toggled(bool)", ui.logView.setVisible)
        scene = slicer.mrmlScene
        handlers = {
            scene.StartCloseEvent: self._sceneWillClose,
            scene.StartImportEvent: self._sceneWillLoad,
            scene.EndCloseEvent: self._sceneChanged,
            scene.EndImportEvent: self._sceneChanged,
            scene.NodeAddedEvent: self._refreshSoon,
            scene.NodeRemovedEvent: self._refreshSoon,
        }
        self._sceneObservers = [scene.AddObserver(event, handler) for event, handler in handlers.items()]
        self.settings.restore()

    def cleanup(self) -> None:
        self.batch.saveEdits()
        self.editor.exit()
        self._follow(None)
        self.settings.isPaused = True
        self._surfaceTimer.stop()
        self._refreshTimer.stop()
        for observer in self._sceneObservers:
            slicer.mrmlScene.RemoveObserver(observer)

    def refresh(self) -> None:
        """Bring every widget in line with the scene."""
        if self.settings.isPaused:
            return
        ui, volume = self.ui, self.ui.volumeSelector.currentNode()
        self._describe(volume)
        self._follow(self.logic.resultOf(volume))
        self.editor.edit(self.result, volume)

        obstacle = "" if volume else _("Load a scan to segment")
        if self.batch.review and self.batch.review.volumeNode is volume:  # the verdict must be on the mask in view
            obstacle = _("This case is under review")
        ui.segmentButton.enabled = bool(self.task) or not obstacle
        ui.segmentButton.text = _("Cancel") if self.task else obstacle or _("Segment")
        for widget in (ui.volumeSelector, ui.sampleButton, ui.modalityBox, ui.roiSelector, ui.advancedSection):
            widget.enabled = not self.task
        sensitivity = self.logic.sensitivity(self.result)
        self._isRefreshing = True
        ui.sensitivitySlider.value = DEFAULT_SENSITIVITY if sensitivity is None else sensitivity
        self._isRefreshing = False
        canSlide = sensitivity is not None and not self.task
        _enable(ui.sensitivitySlider, canSlide, _("Takes in or leaves out faint branches. Your edits are kept."))
        _enable(ui.modelButton, bool(self.result) and not self.task, _("Makes a model node of the vessels' surface."))
        ui.renderingButton.enabled = bool(volume)
        ui.renderingButton.toolTip = _("Shows the scan behind the vessels.") if volume else _("Load a scan first.")
        rendering = volume and volumes.renderingOf(volume)
        ui.renderingButton.checked = bool(rendering and rendering.GetVisibility())
        self.batch.refresh()
        self.analysis.refresh(None if self.task else self.result)

    def _refreshSoon(self, _caller: Any = None, _event: str = "") -> None:
        self._refreshTimer.start(0)

    def _describe(self, volume: Any) -> None:
        if volume is self._describedVolume:
            return
        self._describedVolume = volume if volume and volume.GetImageData() else None
        try:
            text = _("Automatic: {modality}").format(modality=self.logic.detectModality(volume))
        except VesselSegError:  # Segment will give the reason
            text = _("Automatic")
        self.ui.modalityBox.setItemText(0, text)

    def _follow(self, result: Any) -> None:
        """Watch the result, because Undo and Redo change its sensitivity."""
        if result is self.result:
            return
        for observer in self._resultObservers:
            self.result.RemoveObserver(observer)
        self.result = result
        kinds = slicer.vtkSegmentation
        events = (kinds.SegmentModified, kinds.SegmentAdded, kinds.SegmentRemoved) if result else ()
        self._resultObservers = [result.AddObserver(event, self._refreshSoon) for event in events]

    def _select(self, volume: Any) -> None:
        self.ui.volumeSelector.setCurrentNode(volume)
        self.refresh()
        _centre3DView()

    def _loadSample(self) -> None:
        self._select(self.logic.loadSample("cta" if self.settings.modelOptions()["modality"] == "cta" else "tof"))

    def _segmentOrCancel(self) -> None:
        if self.task:
            self.task.cancel()
            return
        with self.status.reportingErrors():
            if not ensurePackages():
                self.status.say(_("VesselSeg cannot run without PyTorch; press Segment to install it."), isProblem=True)
                return
            self._startTime = time.monotonic()
            self.task = self.logic.startSegment(
                self.ui.volumeSelector.currentNode(),
                roiNode=self.ui.roiSelector.currentNode(),
                sensitivity=self.ui.sensitivitySlider.value,
                segmentationNode=self.result,
                beforeChange=self.editor.saveStateForUndo,
                onProgress=self.status.showProgress,
                onFinished=self._finished,
                **self.settings.modelOptions(),
            )
            self.status.showProgress(self.task)
            self.refresh()

    def _finished(self, task: Task) -> None:
        self.task = None
        if self.status.showEnd(task):
            summary = _("Segmented as {modality} in {seconds:.1f} s.").format(
                modality=task.result.GetAttribute(MODALITY_ATTRIBUTE), seconds=time.monotonic() - self._startTime
            )
            warnings = task.result.GetAttribute(WARNINGS_ATTRIBUTE)
            self.status.say(f"{summary} {warnings}".strip(), isProblem=bool(warnings))
            if task.result is not self.result:
                _centre3DView()
        self.refresh()

    def _setSensitivity(self, value: float) -> None:
        if self._isRefreshing or not self.result:
            return
        with self.status.reportingErrors():
            self.editor.saveStateForUndo()
            self.logic.setSensitivity(self.result, value, surface=False)
            self._showSurfaceSoon()

    def _showSurfaceSoon(self) -> None:
        self._surfaceTimer.start(SURFACE_DELAY_MILLISECONDS)

    def _showSurface(self) -> None:
        if self.result and self.result.GetScene():
            self.result.CreateClosedSurfaceRepresentation()

    def _createModel(self) -> None:
        with self.status.reportingErrors():
            self.task = self.logic.startCreateModel(self.result, self.editor.segmentId(), onFinished=self._modelMade)
            self.status.say(_("Making the model"))
            self.refresh()

    def _modelMade(self, task: Task) -> None:
        self.task = None
        if self.status.showEnd(task):
            self.status.say(_("Made the model {name}.").format(name=task.result.GetName()))
        self.refresh()

    def _showScanIn3D(self, visible: bool) -> None:
        with self.status.reportingErrors():
            self.logic.showScanIn3D(self.ui.volumeSelector.currentNode(), visible)
        self.refresh()

    def _sceneWillLoad(self, _scene: Any, _event: str) -> None:
        self.settings.isPaused = True

    def _sceneWillClose(self, _scene: Any, _event: str) -> None:
        self.settings.isPaused = True
        self.batch.saveEdits()
        self.editor.sceneWillClose()
        self._follow(None)
        self.status.say("")

    def _sceneChanged(self, _scene: Any, _event: str) -> None:
        self.editor.sceneChanged()
        self.settings.restore()


def _enable(widget: Any, enabled: bool, purpose: str) -> None:
    widget.enabled = enabled
    widget.toolTip = purpose if enabled else _("Segment the scan first.")


def _centre3DView() -> None:
    if layout := slicer.app.layoutManager():
        layout.resetThreeDViews()
