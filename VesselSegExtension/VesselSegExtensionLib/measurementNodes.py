"""Measurements in the scene: two tables, and the centrelines as a model coloured by radius. All are in world space."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import slicer
import vtk
from vtk.util import numpy_support

from VesselSegLogic.analysis.measurements import BRANCH_COLUMNS, TREE_COLUMNS
from VesselSegLogic.analysis.polydata import RADIUS_ARRAY, centreline_polydata
from VesselSegLogic.masks import METHOD_COLUMNS

from .segments import LPS_SIGNS

NODES = {"branches": "vtkMRMLTableNode", "summary": "vtkMRMLTableNode", "centrelines": "vtkMRMLModelNode"}
UNITS = {"mm": "mm", "ml": "ml", "percent": "%"}
CURVE_STEP_MM = 1.0


@dataclass(frozen=True)
class MeasurementNodes:
    branches: Any
    summary: Any
    centrelines: Any

    @classmethod
    def of(cls, segmentationNode: Any) -> Self | None:
        nodes = [segmentationNode.GetNodeReference(f"VesselSeg.{name}") for name in NODES]
        return cls(*nodes) if all(nodes) else None

    @classmethod
    def show(
        cls, segmentationNode: Any, answer: dict[str, Any], arrays: dict[str, np.ndarray], method: dict[str, str]
    ) -> Self:
        """Fill the segmentation's nodes, making those that it does not have yet."""
        for name, className in NODES.items():
            if not segmentationNode.GetNodeReference(f"VesselSeg.{name}"):
                node = slicer.mrmlScene.AddNewNodeByClass(className, f"{segmentationNode.GetName()} {name}")
                segmentationNode.SetNodeReferenceID(f"VesselSeg.{name}", node.GetID())
        nodes = cls(*(segmentationNode.GetNodeReference(f"VesselSeg.{name}") for name in NODES))
        _fill(nodes.branches, BRANCH_COLUMNS, answer["branches"])
        _fill(nodes.summary, TREE_COLUMNS + METHOD_COLUMNS, [row | method for row in answer["trees"]])
        nodes.centrelines.SetAndObservePolyData(
            centreline_polydata(arrays["curves"] * (*LPS_SIGNS, 1), arrays["sizes"])
        )
        nodes.centrelines.CreateDefaultDisplayNodes()
        display = nodes.centrelines.GetDisplayNode()
        display.SetActiveScalar(RADIUS_ARRAY, vtk.vtkAssignAttribute.POINT_DATA)
        display.SetAndObserveColorNodeID("vtkMRMLColorTableNodeRainbow")
        display.SetScalarVisibility(True)
        display.SetLineWidth(3)
        segmentationNode.CreateDefaultDisplayNodes()
        segmentationNode.GetDisplayNode().SetOpacity3D(0.3)  # the lines lie inside the surface
        return nodes

    def pointsOf(self, branch: int) -> np.ndarray:
        """Return the RAS points of a branch, numbered from 1 as in the table."""
        return numpy_support.vtk_to_numpy(
            self.centrelines.GetPolyData().GetCell(branch - 1).GetPoints().GetData()
        ).copy()

    def jumpTo(self, branch: int) -> None:
        points = self.pointsOf(branch)
        slicer.modules.markups.logic().JumpSlicesToLocation(*points[len(points) // 2].tolist(), True)

    def createCurve(self, branch: int) -> Any:
        points = self.pointsOf(branch).astype(float)
        length = np.linalg.norm(np.diff(points, axis=0), axis=1).sum()
        chosen = np.unique(np.rint(np.linspace(0, len(points) - 1, int(length / CURVE_STEP_MM) + 2)).astype(int))
        curve = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsCurveNode", f"Branch {branch}")
        curve.SetCurveTypeToLinear()
        slicer.util.updateMarkupsControlPointsFromArray(curve, points[chosen])
        return curve


def _fill(table: Any, columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    table.RemoveAllColumns()
    for name in columns:
        cells = [row[name] for row in rows]
        isText = any(isinstance(cell, str) for cell in cells)
        column = vtk.vtkStringArray() if isText else vtk.vtkDoubleArray()
        column.SetName(name)
        for cell in cells:
            column.InsertNextValue(np.nan if cell is None else cell)
        table.AddColumn(column)
        if unit := UNITS.get(name.rpartition("_")[2]):
            table.SetColumnUnitLabel(name, unit)
    table.SetUseColumnTitleAsColumnHeader(True)
