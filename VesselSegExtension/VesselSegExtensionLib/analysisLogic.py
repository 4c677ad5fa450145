"""The logic for any segment, edited or not: models, measurements, tracing, isolating and export.

The engine's analysis is imported on first use, which keeps it out of Slicer's start-up.
"""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import slicer
import vtk

from VesselSegLogic.errors import VesselSegError
from VesselSegLogic.files import SURFACE_ENDINGS, replacing
from VesselSegLogic.masks import SEGMENT_ID, SEGMENT_NAME

from . import segments, volumes
from .tasks import Task
from .vesselSegment import VesselSegment

ISOLATED_COLOUR = (0.95, 0.7, 0.2)


class AnalysisLogic:
    def createModel(self, segmentationNode: Any, segmentId: str = SEGMENT_ID) -> Any:
        """Return a new model node with the segment's smooth surface, the same that `export` writes."""
        return self.startCreateModel(segmentationNode, segmentId).wait()

    def startCreateModel(
        self, segmentationNode: Any, segmentId: str = SEGMENT_ID, *, onFinished: Callable[[Task], None] | None = None
    ) -> Task:
        from VesselSegLogic.analysis.polydata import surface_polydata
        from VesselSegLogic.analysis.surface import Surface

        mask = segments.maskOf(segmentationNode, segmentId)
        colour = segmentationNode.GetSegmentation().GetSegment(segmentId).GetColor()

        def finish(_answer: dict[str, Any], arrays: dict[str, Any]) -> Any:
            mesh = surface_polydata(Surface(arrays["points"] * segments.LPS_SIGNS, arrays["triangles"]))
            model = slicer.modules.models.logic().AddModel(_withNormals(mesh))
            model.SetName(slicer.mrmlScene.GenerateUniqueName(f"{segmentationNode.GetName()} model"))
            model.SetAndObserveTransformNodeID(segmentationNode.GetTransformNodeID())
            model.GetDisplayNode().SetColor(colour)
            return model

        arrays = {"mask": mask.values, "affine": mask.affine}
        return Task("surface", {}, finish, arrays=arrays, nodes=[segmentationNode], onFinished=onFinished)

    def measure(self, segmentationNode: Any, segmentId: str = SEGMENT_ID, **options: Any) -> Any:
        """Return `MeasurementNodes`. The options are those of `startMeasure`."""
        return self.startMeasure(segmentationNode, segmentId, **options).wait()

    def startMeasure(
        self,
        segmentationNode: Any,
        segmentId: str = SEGMENT_ID,
        *,
        roiNode: Any = None,
        regionSegment: tuple[Any, str] | None = None,
        onFinished: Callable[[Task], None] | None = None,
    ) -> Task:
        """Start measuring, within another segment (its node and ID) if one is given, or else within an ROI."""
        from .measurementNodes import MeasurementNodes

        mask = segments.inWorld(segments.maskOf(segmentationNode, segmentId), segmentationNode)
        method = VesselSegment(segmentationNode, segmentId).provenance().columns(mask)
        arrays = {"mask": mask.values, "mask_affine": mask.affine}
        if regionSegment or roiNode:
            region = (
                segments.inWorld(segments.maskOf(*regionSegment), regionSegment[0])
                if regionSegment
                else segments.roiMask(roiNode)
            )
            if not region.values.any():
                raise VesselSegError("The segment to measure within is empty; choose another.")
            arrays |= {"region": region.values, "region_affine": region.affine}
        return Task(
            "measure",
            {"has_region": "region" in arrays},
            lambda answer, results: MeasurementNodes.show(segmentationNode, answer, results, method),
            arrays=arrays,
            nodes=[segmentationNode],
            onFinished=onFinished,
        )

    def traceVessel(
        self,
        segmentationNode: Any,
        pointsNode: Any,
        segmentId: str = SEGMENT_ID,
        *,
        modality: str = "auto",
        beforeChange: Callable[[], None] = lambda: None,
        surface: bool = True,
    ) -> None:
        """Add the vessel between a markups node's two points. At a gap, mark the place and raise instead."""
        from VesselSegLogic.analysis.trace import NoContrastError, trace

        vessels, volume = _editable(segmentationNode, segmentId)
        points, scan = segments.pointsIn(pointsNode, volume), volumes.scanOf(volume)
        if len(points) != 2:
            raise VesselSegError("Tracing needs exactly two points; mark one at each end of the missed vessel.")
        redrawable = VesselSegment.within(segmentationNode)
        stored = volumes.scanOf(redrawable.probabilityNode) if redrawable else None
        try:
            found = trace(
                scan, points[0], points[1], stored.values if stored and stored.has_grid_of(scan) else None, modality
            )
        except NoContrastError as error:
            place = segments.toWorld(error.place, volume)
            slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode", "No contrast").AddControlPoint(
                place, "No contrast"
            )
            slicer.modules.markups.logic().JumpSlicesToLocation(*place, True)
            raise
        mask = segments.maskOf(segmentationNode, segmentId).values
        mask[found.box] |= found.mask
        beforeChange()
        vessels.write(mask, volume)
        if surface:
            vessels.showSurface()

    def isolateTree(
        self,
        segmentationNode: Any,
        keepNode: Any,
        removeNode: Any = None,
        segmentId: str = SEGMENT_ID,
        *,
        beforeChange: Callable[[], None] = lambda: None,
        surface: bool = True,
    ) -> str:
        """Move what belongs to the points of `keepNode` into a new segment, and return its ID."""
        from VesselSegLogic.analysis.isolate import isolate

        vessels, volume = _editable(segmentationNode, segmentId)
        mask = segments.maskOf(segmentationNode, segmentId)
        kept = isolate(mask, segments.pointsIn(keepNode, volume), segments.pointsIn(removeNode, volume))
        provenance = replace(vessels.provenance(), edited="yes")
        beforeChange()
        vessels.write(mask.values - kept, volume)
        tree = VesselSegment.addTo(segmentationNode, "", "Isolated tree", ISOLATED_COLOUR)
        tree.recordMethod(provenance)
        tree.write(kept, volume)
        if surface:
            tree.showSurface()
        return tree.segmentId

    def export(
        self,
        segmentationNode: Any,
        path: str | os.PathLike[str],
        segmentId: str = SEGMENT_ID,
        *,
        roiNode: Any = None,
        largestPiece: bool = False,
        openEnds: bool = False,
    ) -> None:
        """Write a surface, a mask or a DICOM SEG, by the path's ending. The keyword options are for surfaces."""
        from VesselSegLogic.analysis.polydata import write_surface
        from VesselSegLogic.analysis.surface import make_surface
        from VesselSegLogic.writing import ENDINGS, check_output, write_mask

        path, mask = Path(path), segments.maskOf(segmentationNode, segmentId)
        stores = slicer.util.getNodesByClass("vtkMRMLVolumeArchetypeStorageNode")
        inputs = [Path(store.GetFileName()) for store in stores if store.GetFileName()]
        check_output(path, *inputs, endings=(*SURFACE_ENDINGS, ".seg.nrrd", ".dcm", *ENDINGS))
        if path.suffix == ".dcm":
            _exportDicom(segmentationNode, segmentId, path)
        elif path.suffix in SURFACE_ENDINGS:
            options: dict[str, Any] = {"piece": "largest" if largestPiece else None, "open_ends": openEnds}
            mask = segments.inWorld(mask, segmentationNode)
            if roiNode:
                from VesselSegLogic.analysis.voxels import box_on

                options["region"] = box_on(mask, segments.roiMask(roiNode))
            write_surface(make_surface(mask, **options), path)
        else:
            write_mask(mask, VesselSegment(segmentationNode, segmentId).provenance(), path)


def _editable(segmentationNode: Any, segmentId: str) -> tuple[VesselSegment, Any]:
    vessels, volume = VesselSegment(segmentationNode, segmentId), segments.referenceVolume(segmentationNode)
    isBeside = volume and volume.GetTransformNodeID() == segmentationNode.GetTransformNodeID()
    if not (isBeside and vessels.segment and vessels.liesOn(volume)):
        raise VesselSegError("The segment does not lie on the grid of a loaded scan; segment the scan again.")
    return vessels, volume


def _withNormals(mesh: Any) -> Any:
    normals = vtk.vtkTriangleMeshPointNormals()
    normals.SetInputData(mesh)
    normals.Update()
    return normals.GetOutput()


def _exportDicom(segmentationNode: Any, segmentId: str, path: Path) -> None:
    from DICOMSegmentationPlugin import DICOMSegmentationExporter

    volume = segments.referenceVolume(segmentationNode)
    if not volume or not volume.GetAttribute("DICOM.instanceUIDs"):
        raise VesselSegError("A DICOM SEG needs a scan that was loaded from the DICOM database; export a .seg.nrrd.")
    exporter = DICOMSegmentationExporter(segmentationNode)
    try:
        with replacing(path) as draft:
            exporter.export(str(draft.parent), draft.name, {"SeriesDescription": SEGMENT_NAME}, segmentIDs=[segmentId])
    except (ValueError, RuntimeError) as error:
        raise VesselSegError(
            "Slicer could not write the SEG; check that the scan is still in the DICOM database."
        ) from error
    finally:
        exporter.cleanup()
