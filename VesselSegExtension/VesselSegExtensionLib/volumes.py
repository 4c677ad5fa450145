"""Between Slicer's volumes (RAS) and the engine's scans (LPS)."""

import itertools
from typing import Any

import numpy as np
import slicer
import vtk

from VesselSegLogic.errors import VesselSegError
from VesselSegLogic.modality import decide_modality
from VesselSegLogic.normalisation import brain_levels
from VesselSegLogic.scan import Scan, check_grid

RAS_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])  # its own inverse


def ijkToRas(volumeNode: Any) -> np.ndarray:
    matrix = vtk.vtkMatrix4x4()
    volumeNode.GetIJKToRASMatrix(matrix)
    return slicer.util.arrayFromVTKMatrix(matrix)


def scanOf(volumeNode: Any) -> Scan:
    """Return the volume in its own space, without parent transforms: the result is put under the same ones."""
    if volumeNode is None or not volumeNode.IsA("vtkMRMLScalarVolumeNode") or volumeNode.GetImageData() is None:
        raise VesselSegError("There is no image to segment; choose a loaded TOF-MRA or CTA volume.")
    if (channels := volumeNode.GetImageData().GetNumberOfScalarComponents()) > 1:
        raise VesselSegError(f"The volume holds {channels} time frames or colour channels; choose a single one.")
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    item = hierarchy.GetItemByDataNode(volumeNode)
    tag = hierarchy.GetItemAttribute(item, "DICOM.Modality") if item else None
    scan = Scan(slicer.util.arrayFromVolume(volumeNode), RAS_LPS @ ijkToRas(volumeNode), tag or None)
    check_grid(scan.values.shape, scan.spacing)
    return scan


def worldTo(node: Any) -> Any:
    """Return the transform from world RAS into the node's own space."""
    transform = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(None, node.GetParentTransformNode(), transform)
    return transform


def regionOf(roiNode: Any, volumeNode: Any) -> list[list[int]]:
    """Return the start and stop along (k, j, i) of the smallest block of voxels that holds the ROI."""
    roiToWorld = slicer.util.arrayFromVTKMatrix(roiNode.GetObjectToWorldMatrix())
    worldToVolume = worldTo(volumeNode)
    corners = [
        (*worldToVolume.TransformPoint((roiToWorld @ (*corner, 1))[:3]), 1)
        for corner in itertools.product(*((-size / 2, size / 2) for size in roiNode.GetSize()))
    ]
    indices = (np.linalg.inv(ijkToRas(volumeNode)) @ np.transpose(corners))[2::-1]
    return np.column_stack([np.ceil(indices.min(axis=1)), indices.max(axis=1) + 1]).clip(min=0).astype(int).tolist()


def showInSlices(volumeNode: Any) -> None:
    slicer.util.setSliceViewerLayers(background=volumeNode, fit=True)


def renderingOf(volumeNode: Any) -> Any:
    return slicer.modules.volumerendering.logic().GetFirstVolumeRenderingDisplayNode(volumeNode)


def createRendering(volumeNode: Any) -> Any:
    """Add a faint grey volume rendering of what is brighter than brain. Slicer's presets assume one MR scale."""
    scan = scanOf(volumeNode)
    modality = decide_modality(scan)
    if modality.name == "cta":
        low, high = modality.hu_offset + 110.0, modality.hu_offset + 700.0
    else:
        levels = brain_levels(scan.values)
        low, high = levels.offset + 1.3 * levels.scale, levels.offset + 4 * levels.scale
    display = slicer.modules.volumerendering.logic().CreateDefaultVolumeRenderingNodes(volumeNode)
    opacity, colour = vtk.vtkPiecewiseFunction(), vtk.vtkColorTransferFunction()
    for value, alpha, grey in ((low, 0.0, 0.5), (high, 0.08, 1.0)):
        opacity.AddPoint(value, alpha)
        colour.AddRGBPoint(value, grey, grey, grey)
    display.GetVolumePropertyNode().SetScalarOpacity(opacity)
    display.GetVolumePropertyNode().SetColor(colour)
    return display
