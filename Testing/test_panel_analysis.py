"""Tracing, isolating, measuring and exporting in the panel."""

import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import trimesh

from VesselSegLogic import VesselSegError, read_scan
from VesselSegLogic.metrics import dice
from VesselSegLogic.writing import write_image

from .scenes import add_volume, mask_of, paint, wait_until
from .shapes import GRIDS, drawn, rod
from .test_corrections import imaged, touching_pair


@pytest.fixture
def segmented(slicer, press_segment):
    def run(mask):
        volume = add_volume(slicer, imaged(mask, 100, 400, 6))
        return press_segment(), volume

    return run


def mark(widget, name, *lps_points):
    getattr(widget.ui, f"mark{'Ends' if name == 'Trace' else name}Button").click()
    for left, posterior, superior in lps_points:
        widget.panel.analysis.pointList(name).AddControlPoint(-left, -posterior, superior)


def test_a_trace_is_one_undoable_edit_and_a_gap_is_shown_instead(slicer, widget, ui, segmented):
    node, volume = segmented(
        drawn(lambda p: rod(lambda _: 1.2)(p) & (np.abs(p[:, 2] - 10) > 2.5), GRIDS["isotropic"], 22)
    )
    whole = mask_of(slicer, node, volume)
    broken = paint(slicer, node, volume, np.s_[20:40], 0)
    mark(widget, "Trace", (0, 0, -14), (0, 0, 0))
    ui.traceButton.click()
    assert dice(mask_of(slicer, node, volume)[20:40], whole[20:40]) > 0.8
    ui.segmentEditor.undo()
    np.testing.assert_array_equal(mask_of(slicer, node, volume), broken)

    mark(widget, "Trace", (0, 0, 3), (0, 0, 17))
    ui.traceButton.click()
    assert "no contrast" in ui.toolsStatusLabel.text
    assert slicer.util.getNode("No contrast").GetNthControlPointPosition(0)[2] == pytest.approx(10, abs=1)
    np.testing.assert_array_equal(mask_of(slicer, node, volume), broken)


def test_an_isolated_tree_is_a_new_segment_and_can_be_undone(slicer, widget, ui, segmented):
    artery, both = touching_pair()
    node, volume = segmented(both)
    whole = mask_of(slicer, node, volume)
    mark(widget, "Keep", (0, 0, -15))
    mark(widget, "Remove", (5, 12, 0))
    ui.isolateButton.click()
    tree = slicer.util.arrayFromSegmentBinaryLabelmap(node, ui.segmentEditor.currentSegmentID(), volume)
    assert dice(tree, artery.values) > 0.9
    np.testing.assert_array_equal(mask_of(slicer, node, volume) + (tree > 0), whole)
    ui.segmentEditor.undo()
    assert node.GetSegmentation().GetNumberOfSegments() == 1
    np.testing.assert_array_equal(mask_of(slicer, node, volume), whole)


def test_measuring_fills_tables_and_a_row_leads_to_its_branch(slicer, widget, ui, segmented):
    node, volume = segmented(touching_pair()[0])
    view = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSliceNode")

    def measured():
        ui.measureButton.click()
        wait_until(slicer, lambda: not widget.panel.analysis.task)
        table = slicer.util.getNode("*summary").GetTable()
        return table.GetValueByName(0, "length_mm").ToDouble(), table.GetValueByName(0, "edited").ToString()

    assert measured() == (pytest.approx(58, rel=0.06), "no")
    assert (ui.branchTable.rowCount, slicer.util.getNode("*branches").GetColumnUnitLabel("length_mm")) == (3, "mm")
    assert slicer.util.getNode("*centrelines").GetDisplayNode().GetActiveScalarName() == "Radius"
    ui.branchTable.setCurrentCell(1, 0)
    ui.curveButton.click()
    curve = slicer.util.getNode("Branch 2")
    assert curve.GetCurveLengthWorld() == pytest.approx(float(ui.branchTable.item(1, 1).text()), rel=0.02)
    centre = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 3]
    assert np.linalg.norm(slicer.util.arrayFromMarkupsControlPoints(curve).mean(axis=0) - centre) < 1

    paint(slicer, node, volume, np.s_[:2, :2, :2], 1)
    roi = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
    roi.SetCenter(0, 0, -10)
    roi.SetSize(30, 30, 10)
    ui.roiSelector.setCurrentNode(roi)
    assert measured() == (pytest.approx(10, abs=0.6), "yes")

    region = drawn(lambda p: np.abs(p[:, 2] + 10) < 3.5, GRIDS["anisotropic"]).values
    slicer.util.updateSegmentBinaryLabelmapFromArray(
        region, node, node.GetSegmentation().AddEmptySegment("slab"), volume
    )
    slicer.app.processEvents()
    ui.measureRegionBox.currentIndex = 1
    assert measured()[0] == pytest.approx(7, abs=0.6)


def test_any_segmentation_is_measured_in_world_space(slicer, widget):
    mask = drawn(rod(lambda _: 2), GRIDS["isotropic"])
    volume, node = add_volume(slicer, mask), slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    slicer.util.updateSegmentBinaryLabelmapFromArray(
        mask.values, node, node.GetSegmentation().AddEmptySegment("a"), volume
    )
    slicer.mrmlScene.RemoveNode(volume)
    parent = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    slicer.util.updateTransformMatrixFromArray(parent, np.diag([1.5, 1.5, 1.5, 1]))
    node.SetAndObserveTransformNodeID(parent.GetID())
    heights = widget.logic.measure(node, "a").pointsOf(1)[:, 2]
    assert (heights.min(), heights.max()) == pytest.approx((-30, 30), abs=0.5)


def test_export_writes_the_models_surface_and_hands_dicom_to_slicers_exporter(
    slicer, widget, ui, segmented, tmp_path, monkeypatch
):
    node, volume = segmented(drawn(rod(lambda _: 2), GRIDS["isotropic"], 22))
    ui.exportPath.currentPath = str(tmp_path / "vessels.stl")
    ui.exportButton.click()
    assert (
        len(trimesh.load(tmp_path / "vessels.stl").faces)
        == widget.logic.createModel(node).GetPolyData().GetNumberOfPolys()
    )

    def export(folder, name, _metadata, segmentIDs):  # noqa: N803 - Slicer's name
        Path(folder, name).write_text(segmentIDs[0])

    plugin = SimpleNamespace(DICOMSegmentationExporter=lambda _: SimpleNamespace(export=export, cleanup=lambda: None))
    monkeypatch.setitem(sys.modules, "DICOMSegmentationPlugin", plugin)
    with pytest.raises(VesselSegError, match="loaded from the DICOM database"):
        widget.logic.export(node, tmp_path / "seg.dcm")
    volume.SetAttribute("DICOM.instanceUIDs", "1.2.3")
    widget.logic.export(node, tmp_path / "seg.dcm")
    assert (tmp_path / "seg.dcm").read_text() == "vessels"


def test_a_reviewed_case_keeps_its_isolated_trees_in_the_saved_mask(slicer, widget, tmp_path):
    write_image(imaged(touching_pair()[1], 100, 400, 6), tmp_path / "in" / "a.nrrd")
    widget.logic.batch(tmp_path / "in", tmp_path / "out")
    review = widget.logic.openCase(tmp_path / "in", tmp_path / "out", "a")
    keep, remove = (slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsFiducialNode") for _ in range(2))
    keep.AddControlPoint(0, 0, -15)
    remove.AddControlPoint(-5, -12, 0)
    widget.logic.isolateTree(review.segmentationNode, keep, remove)
    review.saveEdits()
    assert not (tmp_path / "out" / "a" / "vessels-edited.nii.gz").exists()
    review.segmentationNode.RemoveSegment("vessels")
    review.close()
    assert dice(read_scan(tmp_path / "out" / "a" / "vessels-edited.nii.gz").values, touching_pair()[0].values) > 0.85
