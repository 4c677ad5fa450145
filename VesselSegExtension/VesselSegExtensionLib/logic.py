"""All that the panel does, for the console too. Nothing here shows a dialog or needs a main window."""

import logging
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import slicer

from VesselSegLogic.batch.records import BatchResult, Record, current_mask, load_records, write_summary
from VesselSegLogic.cleanup import DEFAULT_SENSITIVITY, MaskRule
from VesselSegLogic.errors import VesselSegError
from VesselSegLogic.files import remove_drafts
from VesselSegLogic.masks import SEGMENT_ID, Provenance
from VesselSegLogic.modality import Modality, decide_modality
from VesselSegLogic.samples import sample_paths
from VesselSegLogic.scan import Scan

from . import volumes
from .analysisLogic import AnalysisLogic
from .review import CaseReview
from .segments import referenceVolume
from .tasks import Task
from .vesselSegment import VesselSegment

MODALITY_ATTRIBUTE = "VesselSeg.Modality"
WARNINGS_ATTRIBUTE = "VesselSeg.Warnings"

PathLike = str | os.PathLike[str]
Callback = Callable[[Task], None] | None


class Logic(AnalysisLogic):
    """Each `start...` method returns a `Task` at once; its namesake without the prefix waits for the result."""

    def loadSample(self, modality: str = "tof") -> Any:
        """Load the shipped simulated scan, "tof" or "cta", and return its volume node."""
        return slicer.util.loadVolume(str(sample_paths(modality)[0]), {"name": f"Simulated {modality.upper()}"})

    def detectModality(self, volumeNode: Any) -> Modality:
        return decide_modality(volumes.scanOf(volumeNode))

    def segment(self, volumeNode: Any, **options: Any) -> Any:
        """Return a segmentation node with the volume's vessels. The options are those of `startSegment`."""
        return self.startSegment(volumeNode, **options).wait()

    def startSegment(
        self,
        volumeNode: Any,
        *,
        modality: str = "auto",
        roiNode: Any = None,
        sensitivity: float = DEFAULT_SENSITIVITY,
        weights: PathLike | None = None,
        device: str = "auto",
        segmentationNode: Any = None,
        beforeChange: Callable[[], None] | None = None,
        onProgress: Callback = None,
        onFinished: Callback = None,
    ) -> Task:
        """Start segmenting a volume.

        Args:
            roiNode: a markups ROI to which the work is limited.
            segmentationNode: an earlier result to update, keeping its edits. If it no longer lies on the volume's
                grid, it is left alone and a new node is made.
            beforeChange: called just before that earlier result changes, to save an undo state.
        """
        scan = volumes.scanOf(volumeNode)

        def finish(answer: dict[str, Any], arrays: dict[str, np.ndarray]) -> Any:
            if slicer.util.arrayFromVolume(volumeNode).shape != arrays["mask"].shape:
                raise VesselSegError("The volume was replaced during the run; segment it again.")
            vessels = _updatable(segmentationNode, volumeNode)
            if vessels and beforeChange:
                beforeChange()
            vessels = vessels or VesselSegment.create(volumeNode)
            vessels.showRun(volumeNode, arrays["probability"], MaskRule(**answer["rule"]), arrays["mask"], sensitivity)
            vessels.recordMethod(Provenance(**answer["provenance"]))
            vessels.showSurface()
            vessels.node.SetAttribute(MODALITY_ATTRIBUTE, answer["modality"])
            vessels.node.SetAttribute(WARNINGS_ATTRIBUTE, " ".join(answer["warnings"]))
            for warning in answer["warnings"]:
                logging.warning("VesselSeg: %s", warning)
            return vessels.node

        options = _modelOptions(modality, weights, sensitivity, device) | {
            "dicom_modality": scan.dicom_modality,
            "region": volumes.regionOf(roiNode, volumeNode) if roiNode else None,
        }
        arrays = {"values": scan.values, "affine": scan.affine}
        return Task(
            "segment", options, finish, arrays=arrays, nodes=[volumeNode], onProgress=onProgress, onFinished=onFinished
        )

    def resultOf(self, volumeNode: Any) -> Any:
        """Return the newest segmentation that has this volume as its reference and a vessel segment, or None."""
        for node in reversed(slicer.util.getNodesByClass("vtkMRMLSegmentationNode")) if volumeNode else ():
            if referenceVolume(node) is volumeNode and node.GetSegmentation().GetSegment(SEGMENT_ID):
                return node
        return None

    def sensitivity(self, segmentationNode: Any) -> float | None:
        """Return the result's sensitivity, or None if it cannot be changed."""
        vessels = VesselSegment.within(segmentationNode)
        return vessels.sensitivity if vessels else None

    def setSensitivity(self, segmentationNode: Any, sensitivity: float, *, surface: bool = True) -> None:
        """Redraw the mask from the stored probability, from 0 (sure branches only) to 100. Edits are kept."""
        vessels = VesselSegment.within(segmentationNode)
        if not vessels:
            raise VesselSegError("This segmentation has no probability on its grid; segment the volume again.")
        vessels.setSensitivity(sensitivity)
        if surface:
            vessels.showSurface()

    def showScanIn3D(self, volumeNode: Any, visible: bool = True) -> Any:
        """Show or hide a volume rendering of the scan, and return its display node."""
        display = volumes.renderingOf(volumeNode) or volumes.createRendering(volumeNode)
        display.SetVisibility(visible)
        return display

    def batch(self, inputFolder: PathLike, outputFolder: PathLike, **options: Any) -> BatchResult:
        """Do what `vesselseg batch` does. The options are those of `startBatch`."""
        return self.startBatch(inputFolder, outputFolder, **options).wait()

    def startBatch(
        self,
        inputFolder: PathLike,
        outputFolder: PathLike,
        *,
        include: str | Sequence[str] = (),
        modality: str = "auto",
        sensitivity: float = DEFAULT_SENSITIVITY,
        weights: PathLike | None = None,
        device: str = "auto",
        measure: bool = False,
        scheduler: str | None = None,
        onRecord: Callable[[Record], None] = lambda _: None,
        onProgress: Callback = None,
        onFinished: Callback = None,
    ) -> Task:
        """Start a batch. `onRecord` is called for each case when it is found, and again when it ends."""
        output = Path(outputFolder).absolute()

        def tidyUp() -> None:
            remove_drafts(output)
            if load_records(output):
                write_summary(output)

        options = _modelOptions(modality, weights, sensitivity, device) | {
            "folder": str(Path(inputFolder).absolute()),
            "output": str(output),
            "include": include,
            "measure": measure,
            "scheduler": scheduler,
        }
        return Task(
            "batch",
            options,
            lambda answer, _: BatchResult([Record(**record) for record in answer.pop("records")], **answer),
            onEvent=lambda event: onRecord(Record(**event["record"])),
            onStopped=tidyUp,
            onProgress=onProgress,
            onFinished=onFinished,
        )

    def openCase(self, inputFolder: PathLike, outputFolder: PathLike, case: str) -> CaseReview:
        """Load a batch's case with its mask, the edited one if there is one."""
        return self.startOpenCase(inputFolder, outputFolder, case).wait()

    def startOpenCase(
        self, inputFolder: PathLike, outputFolder: PathLike, case: str, *, onFinished: Callback = None
    ) -> Task:
        output = Path(outputFolder).absolute()
        record = next((record for record in load_records(output) if record.case == case), None)
        if not record or record.status != "done":
            raise VesselSegError(record.error if record else f"The case {case} has no result yet; run the batch.")
        options = {
            "source": str(Path(inputFolder, record.source).absolute()),
            "mask": str(current_mask(output / case)),
        }

        def finish(answer: dict[str, Any], arrays: dict[str, np.ndarray]) -> CaseReview:
            return CaseReview(
                output, case, Scan(arrays["values"], arrays["affine"]), arrays["mask"], Provenance(**answer)
            )

        return Task("read_case", options, finish, onFinished=onFinished)


def _modelOptions(modality: str, weights: PathLike | None, sensitivity: float, device: str) -> dict[str, Any]:
    path = str(Path(weights).absolute()) if weights else None
    return {"modality": modality, "weights": path, "sensitivity": float(sensitivity), "device": device}


def _updatable(segmentationNode: Any, volumeNode: Any) -> VesselSegment | None:
    vessels = VesselSegment.within(segmentationNode) if segmentationNode and segmentationNode.GetScene() else None
    if not vessels or vessels.node.GetTransformNodeID() != volumeNode.GetTransformNodeID():
        return None
    return vessels if volumes.scanOf(vessels.probabilityNode).has_grid_of(volumes.scanOf(volumeNode)) else None
