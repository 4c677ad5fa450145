"""Surfaces and centrelines as VTK objects and as files. Every file says that it is in LPS."""

from pathlib import Path

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
from vtkmodules.vtkCommonCore import vtkPoints, vtkStringArray
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData

from ..errors import VesselSegError
from ..files import replacing
from .surface import Surface

STATEMENT = "VesselSeg output, in mm. SPACE=LPS"  # Slicer looks for the last word
RADIUS_ARRAY = "Radius"


def surface_polydata(surface: Surface) -> vtkPolyData:
    data = _with_points(surface.points)
    data.SetPolys(_cells(np.arange(0, surface.triangles.size + 1, 3), surface.triangles.ravel()))
    return data


def centreline_polydata(curves: np.ndarray, sizes: np.ndarray) -> vtkPolyData:
    """Return a numbered line for each branch, with the radius at each point. See `Measurements.curves`."""
    data, radii, offsets = _with_points(curves[:, :3]), curves[:, 3].copy(), np.r_[0, sizes.cumsum()]
    data.SetLines(_cells(offsets, np.arange(offsets[-1])))
    for attributes, name, values in (
        (data.GetPointData(), RADIUS_ARRAY, radii),
        (data.GetCellData(), "Branch", np.arange(1, len(sizes) + 1)),
    ):
        array = numpy_to_vtk(values, deep=True)
        array.SetName(name)
        attributes.SetScalars(array)
    return data


def write_surface(surface: Surface, path: Path) -> None:
    """Write binary STL, binary PLY, OBJ or VTP, by the path's ending."""
    if path.suffix == ".vtp":
        write_vtp(surface_polydata(surface), path)
        return
    points, triangles = surface.points.astype("<f4"), surface.triangles
    # Written as arrays, because VTK's writers go a facet at a time, and that for OBJ cannot state the space.
    with replacing(path) as draft, draft.open("wb") as file:
        if path.suffix == ".stl":
            facets = np.zeros(len(triangles), [("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])
            facets["corners"] = corners = points.take(triangles, axis=0)
            normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
            facets["normal"] = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-20)
            file.writelines([STATEMENT.encode().ljust(80), len(facets).to_bytes(4, "little"), facets.data])
        elif path.suffix == ".ply":
            faces = np.zeros(len(triangles), [("count", "u1"), ("corners", "<i4", 3)])
            faces["count"], faces["corners"] = 3, triangles
            header = (
                f"ply\nformat binary_little_endian 1.0\ncomment {STATEMENT}\nelement vertex {len(points)}\n"
                "property float x\nproperty float y\nproperty float z\n"
                f"element face {len(faces)}\nproperty list uchar int vertex_indices\nend_header\n"
            )
            file.writelines([header.encode(), points.tobytes(), faces.data])
        else:
            np.savetxt(file, points, "v %.5f %.5f %.5f", header=STATEMENT)
            np.savetxt(file, triangles + 1, "f %d %d %d")


def write_vtp(data: vtkPolyData, path: Path) -> None:
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    space = vtkStringArray()
    space.SetName("SPACE")
    space.InsertNextValue("LPS")
    data.GetFieldData().AddArray(space)
    writer = vtkXMLPolyDataWriter()
    writer.SetInputData(data)
    writer.SetCompressionLevel(1)
    writer.WriteToOutputStringOn()
    if not writer.Write():
        raise VesselSegError(f"Could not write {path}; check that there is enough memory.")
    with replacing(path) as draft:
        draft.write_text(writer.GetOutputString(), encoding="ascii")


def _with_points(points: np.ndarray) -> vtkPolyData:
    data, holder = vtkPolyData(), vtkPoints()
    holder.SetData(numpy_to_vtk(points.astype(np.float32, order="C"), deep=True))
    data.SetPoints(holder)
    return data


def _cells(offsets: np.ndarray, connectivity: np.ndarray) -> vtkCellArray:
    cells = vtkCellArray()
    cells.SetData(*(numpy_to_vtkIdTypeArray(part.astype(np.int64), deep=True) for part in (offsets, connectivity)))
    return cells
