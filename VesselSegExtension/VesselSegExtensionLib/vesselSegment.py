"""The vessel segment in the scene: the network's mask at some sensitivity, with the user's edits on top.

All its state is in a tag of the segment, so that it is saved with the scene and follows Undo and Redo.
"""

import base64
import json
import zlib
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from VesselSegLogic.cleanup import MaskRule
from VesselSegLogic.errors import VesselSegError
from VesselSegLogic.masks import COLOUR, SEGMENT_ID, SEGMENT_NAME, TERMINOLOGY, Provenance
from VesselSegLogic.normalisation import bounding_box
from VesselSegLogic.scan import Scan

from .volumes import ijkToRas

FORMAT_VERSION = 1
STATE_TAG = "VesselSeg.State"
SENSITIVITY_TAG = "VesselSeg.Sensitivity"
MODEL_TAG = "VesselSeg.ModelHash"
VERSION_TAG = "VesselSeg.Version"


@dataclass(frozen=True)
class State:
    """`probabilityRole` names a node reference of the segmentation. Edits are packed flat indices of voxels."""

    probabilityRole: str
    rule: dict[str, Any]
    added: str = ""
    removed: str = ""
    formatVersion: int = FORMAT_VERSION


class VesselSegment:
    # The network's mask as last drawn, which a move of the slider would otherwise have to work out again.
    _lastDrawn: tuple[tuple[Any, ...], np.ndarray] | None = None

    def __init__(self, node: Any, segmentId: str) -> None:
        self.node, self.segmentId = node, segmentId

    @classmethod
    def create(cls, volumeNode: Any) -> Self:
        """Add a segmentation with one empty vessel segment, on the volume's grid and under its transform."""
        name = slicer.mrmlScene.GenerateUniqueName(f"{volumeNode.GetName()} vessels")
        node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode", name)
        node.CreateDefaultDisplayNodes()
        node.SetReferenceImageGeometryParameterFromVolumeNode(volumeNode)
        node.SetAndObserveTransformNodeID(volumeNode.GetTransformNodeID())
        # Any smoothing at all erases branches that are one voxel wide.
        node.GetSegmentation().SetConversionParameter("Smoothing factor", "0.0")
        return cls.addTo(node, SEGMENT_ID, SEGMENT_NAME, COLOUR)

    @classmethod
    def addTo(cls, node: Any, segmentId: str, name: str, colour: tuple[float, ...]) -> Self:
        vessels = cls(node, node.GetSegmentation().AddEmptySegment(segmentId, name, colour))
        vessels.segment.SetTerminology(TERMINOLOGY)
        return vessels

    @classmethod
    def within(cls, node: Any) -> Self | None:
        """Return the segmentation's vessel segment if it can be redrawn: on its probability's grid, with its data."""
        for segmentId in node.GetSegmentation().GetSegmentIDs() if node else ():
            vessels = cls(node, segmentId)
            if vessels.segment.HasTag(STATE_TAG) and vessels._state.formatVersion <= FORMAT_VERSION:
                probability = vessels.probabilityNode
                if probability and probability.GetImageData() and vessels.liesOn(probability):
                    return vessels
        return None

    @property
    def segment(self) -> Any:
        return self.node.GetSegmentation().GetSegment(self.segmentId)

    @property
    def sensitivity(self) -> float:
        return float(self._tag(SENSITIVITY_TAG))

    @property
    def probabilityNode(self) -> Any:
        return self.node.GetNodeReference(self._state.probabilityRole)

    def recordMethod(self, provenance: Provenance) -> None:
        for name, text in {
            "DICOM.SegmentAlgorithmType": "AUTOMATIC" if provenance.edited == "no" else "SEMIAUTOMATIC",
            "DICOM.SegmentAlgorithmName": f"VesselSeg {provenance.version}".strip(),
            VERSION_TAG: provenance.version,
            MODEL_TAG: provenance.model_hash,
            SENSITIVITY_TAG: provenance.sensitivity,
        }.items():
            self.segment.SetTag(name, text)

    def provenance(self) -> Provenance:
        """Whether it was edited is known only while it can be compared with its probability."""
        edited, redrawable = "", self.within(self.node)
        if redrawable and redrawable.segmentId == self.segmentId:
            state = self._stateWithNewEdits()
            edited = "yes" if len(_unpacked(state.added)) or len(_unpacked(state.removed)) else "no"
        elif self._tag("DICOM.SegmentAlgorithmType") == "SEMIAUTOMATIC":
            edited = "yes"
        return Provenance(self._tag(VERSION_TAG), self._tag(MODEL_TAG), self._tag(SENSITIVITY_TAG), edited)

    def liesOn(self, volumeNode: Any) -> bool:
        """Tell whether the segment's voxels are the volume's. On any other grid, edits would be resampled."""
        labelmap = self.segment.GetRepresentation("Binary labelmap")
        if labelmap is None or self.node.GetSegmentation().GetSourceRepresentationName() != "Binary labelmap":
            return False
        offset = _offset(labelmap, volumeNode)
        return labelmap.IsEmpty() or offset is not None

    def showRun(
        self, volumeNode: Any, probability: np.ndarray, rule: MaskRule, mask: np.ndarray, sensitivity: float
    ) -> None:
        """Show a run's result, with the edits that were made to an earlier one."""
        isRerun = self.segment.HasTag(STATE_TAG)
        state = self._stateWithNewEdits() if isRerun else State("", {})
        if not (isRerun and np.array_equal(probability, slicer.util.arrayFromVolume(self.probabilityNode))):
            # An earlier probability stays in the scene, because Undo leads back to it.
            name = slicer.mrmlScene.GenerateUniqueName(f"{volumeNode.GetName()} vessel probability")
            stored = slicer.util.addVolumeFromArray(probability, ijkToRas(volumeNode), name)
            stored.SetAndObserveTransformNodeID(volumeNode.GetTransformNodeID())
            state = replace(state, probabilityRole=f"VesselSegProbability{stored.GetID()}")
            self.node.SetNodeReferenceID(state.probabilityRole, stored.GetID())
        self._draw(replace(state, rule=asdict(rule)), sensitivity, mask)

    def setSensitivity(self, sensitivity: float) -> None:
        mask = self._automaticMask(sensitivity)
        self._draw(self._stateWithNewEdits(), sensitivity, mask)

    def write(self, mask: np.ndarray, volumeNode: Any) -> None:
        """Replace the voxels by a uint8 mask on the volume's grid. The surface is dropped until `showSurface`."""
        box = bounding_box(mask)
        block = np.ascontiguousarray(mask[box])
        extent = [
            end
            for part, size in zip(box[::-1], block.shape[::-1], strict=True)
            for end in (part.start, part.start + size - 1)
        ]
        labelmap = slicer.vtkOrientedImageData()
        labelmap.SetExtent(extent)
        labelmap.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(ijkToRas(volumeNode)))
        labelmap.GetPointData().SetScalars(numpy_support.numpy_to_vtk(block.ravel(), deep=True))
        self.node.RemoveClosedSurfaceRepresentation()
        logic = slicer.modules.segmentations.logic()
        if not logic.SetBinaryLabelmapToSegment(labelmap, self.node, self.segmentId, logic.MODE_REPLACE):
            raise VesselSegError("Slicer could not store the mask; check that there is enough memory.")

    def showSurface(self) -> None:
        self.node.CreateClosedSurfaceRepresentation()

    def _tag(self, name: str) -> str:
        value = vtk.reference("")
        self.segment.GetTag(name, value)
        return str(value)

    @property
    def _state(self) -> State:
        content = json.loads(base64.b64decode(self._tag(STATE_TAG)))  # Slicer's files reserve ":" and "|" in tags
        return State(**{name: content[name] for name in State.__annotations__})

    def _drawnKey(self, sensitivity: float) -> tuple[Any, ...]:
        return self.probabilityNode.GetImageData().GetMTime(), self._state.rule, sensitivity

    def _automaticMask(self, sensitivity: float) -> np.ndarray:
        probability = Scan(slicer.util.arrayFromVolume(self.probabilityNode), ijkToRas(self.probabilityNode))
        return MaskRule(**self._state.rule).apply(probability.values, probability.voxel_mm3, sensitivity)

    def _voxels(self) -> np.ndarray:
        """Return the flat indices, on the probability's grid, of what is in the segment now."""
        labelmap = self.segment.GetRepresentation("Binary labelmap")
        if labelmap.IsEmpty():
            return np.empty(0, int)
        found = np.flatnonzero(
            numpy_support.vtk_to_numpy(labelmap.GetPointData().GetScalars()) == self.segment.GetLabelValue()
        )
        corner = (np.array(labelmap.GetExtent()[::2]) + _offset(labelmap, self.probabilityNode))[::-1]
        indices = np.unravel_index(found, labelmap.GetDimensions()[::-1]) + corner[:, None]
        try:
            return np.ravel_multi_index(tuple(indices), slicer.util.arrayFromVolume(self.probabilityNode).shape)
        except ValueError as error:
            raise VesselSegError(
                "The segment reaches outside the scan, and redrawing it would lose that part; move it to a new segment."
            ) from error

    def _stateWithNewEdits(self) -> State:
        """Whatever differs from the last drawing is an edit. One that restores the network's answer is forgotten."""
        state, last = self._state, VesselSegment._lastDrawn
        if last and last[0] == self._drawnKey(self.sensitivity):
            automatic = last[1]
        else:
            automatic = np.flatnonzero(self._automaticMask(self.sensitivity).view(bool))
        present = self._voxels()
        added, removed = _unpacked(state.added), _unpacked(state.removed)
        added = np.union1d(np.intersect1d(added, present, assume_unique=True), _without(present, automatic))
        removed = np.union1d(_without(removed, present), _without(automatic, present))
        return replace(state, added=_packed(added), removed=_packed(removed))

    def _draw(self, state: State, sensitivity: float, mask: np.ndarray) -> None:
        self.segment.SetTag(STATE_TAG, base64.b64encode(json.dumps(asdict(state)).encode()).decode())
        self.segment.SetTag(SENSITIVITY_TAG, f"{sensitivity:g}")
        VesselSegment._lastDrawn = self._drawnKey(sensitivity), np.flatnonzero(mask.view(bool))
        mask.flat[_unpacked(state.added)] = 1
        mask.flat[_unpacked(state.removed)] = 0
        self.write(mask, self.probabilityNode)


def _offset(labelmap: Any, volumeNode: Any) -> np.ndarray | None:
    """Return what to add to the label map's (i, j, k) to get the volume's, or None if their voxels differ."""
    matrix = vtk.vtkMatrix4x4()
    labelmap.GetImageToWorldMatrix(matrix)
    relative = np.linalg.solve(ijkToRas(volumeNode), slicer.util.arrayFromVTKMatrix(matrix))
    shift = np.rint(relative[:3, 3])
    isShift = np.allclose(relative[:3, :3], np.eye(3), atol=1e-4) and np.allclose(relative[:3, 3], shift, atol=0.01)
    return shift.astype(int) if isShift else None


def _without(voxels: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.setdiff1d(voxels, others, assume_unique=True)  # fifty times faster when told so


def _packed(indices: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(np.diff(indices, prepend=0).astype("<u4").tobytes())).decode()


def _unpacked(text: str) -> np.ndarray:
    return np.frombuffer(zlib.decompress(base64.b64decode(text)) if text else b"", "<u4").cumsum(dtype=int)
