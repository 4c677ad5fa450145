"""Any segment as a mask for the engine, and markups as points."""

from dataclasses import replace
from typing import Any

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from VesselSegLogic.errors import VesselSegError
from VesselSegLogic.scan import Scan

from .volumes import RAS_LPS, ijkToRas, worldTo

LPS_SIGNS = np.array([-1, -1, 1])


def referenceVolume(node: Any) -> Any:
    return node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())


def maskOf(node: Any, segmentId: str) -> Scan:
    """Return a segment in the segmentation's own space: on its volume's grid, or on its own if it has no volume."""
    if not node or not node.GetSegmentation().GetSegment(segmentId):
        raise VesselSegError("There is no such segment; segment a volume first, or select one in the editor.")
    volume = referenceVolume(node)
    if volume and volume.GetTransformNodeID() == node.GetTransformNodeID():
        values = slicer.util.arrayFromSegmentBinaryLabelmap(node, segmentId, volume)
        return Scan((values > 0).view(np.uint8), RAS_LPS @ ijkToRas(volume))
    labelmap, matrix, corner = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4(), np.eye(4)
    node.CreateBinaryLabelmapRepresentation()
    node.GetBinaryLabelmapRepresentation(segmentId, labelmap)
    if labelmap.IsEmpty():
        raise VesselSegError("The segment is empty; select another.")
    labelmap.GetImageToWorldMatrix(matrix)
    corner[:3, 3] = np.array(labelmap.GetExtent()[::2]) - 2
    values = numpy_support.vtk_to_numpy(labelmap.GetPointData().GetScalars()).reshape(labelmap.GetDimensions()[::-1])
    return Scan(np.pad(values > 0, 2).view(np.uint8), RAS_LPS @ slicer.util.arrayFromVTKMatrix(matrix) @ corner)


def inWorld(image: Scan, node: Any) -> Scan:
    """Apply the node's parent transforms, because lengths and files must be those that the views show."""
    matrix = vtk.vtkMatrix4x4()
    parent = node.GetParentTransformNode()
    if parent and not parent.IsTransformToWorldLinear():
        raise VesselSegError("The segmentation is under a warping transform; harden it on the scan, and segment again.")
    slicer.vtkMRMLTransformNode.GetMatrixTransformBetweenNodes(parent, None, matrix)
    return replace(image, affine=RAS_LPS @ slicer.util.arrayFromVTKMatrix(matrix) @ RAS_LPS @ image.affine)


def roiMask(roiNode: Any) -> Scan:
    """Return an ROI, turned or not, as one large voxel in world space."""
    toWorld = slicer.util.arrayFromVTKMatrix(roiNode.GetObjectToWorldMatrix())
    return Scan(np.ones((1, 1, 1), np.uint8), RAS_LPS @ toWorld @ np.diag([*roiNode.GetSize(), 1]))


def pointsIn(markupsNode: Any, node: Any) -> np.ndarray:
    """Return the placed control points as rows of LPS in another node's own space."""
    transform, count = worldTo(node), markupsNode.GetNumberOfControlPoints() if markupsNode else 0
    placed = [n for n in range(count) if markupsNode.GetNthControlPointPositionStatus(n) == markupsNode.PositionDefined]
    points = [transform.TransformPoint(markupsNode.GetNthControlPointPositionWorld(n)) for n in placed]
    return np.reshape(points, (-1, 3)) * LPS_SIGNS


def toWorld(point: np.ndarray, node: Any) -> tuple[float, ...]:
    return worldTo(node).GetInverse().TransformPoint(point * LPS_SIGNS)
