"""A mask's surface: watertight, manifold, facing outwards, and smooth without shrinking or losing thin branches."""

import itertools
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkFiltersGeneral import vtkDiscreteFlyingEdges3D

from ..errors import VesselSegError
from ..grid import WHOLE, Box, only_within
from ..scan import Scan
from .voxels import NEIGHBOURHOOD, Voxels, to_patient

AVERAGING_PASSES, SPREADING_PASSES = 3, 28
ROUNDS = 2  # on cubic voxels; terraces between thick slices are wider, and get more
FREEDOM_VOXELS = 0.49  # a vertex starts halfway between an inside and an outside voxel, and passes neither


@dataclass(frozen=True, eq=False)
class Surface:
    points: np.ndarray
    triangles: np.ndarray  # rows of three point numbers, anticlockwise from outside

    @classmethod
    def empty(cls) -> "Surface":
        return cls(np.empty((0, 3)), np.empty((0, 3), int))


def make_surface(
    mask: Scan, *, region: Box = WHOLE, piece: np.ndarray | str | None = None, open_ends: bool = False
) -> Surface:
    """Return the surface of a mask's non-zero voxels.

    Args:
        region: slices (k, j, i). Vessels are cut flat at its faces, as they are at the scan's.
        piece: keep one connected piece: "largest", or the one nearest to a point.
        open_ends: leave the cuts open, for flow simulation, instead of capping them.
    """
    voxels = Voxels(Scan(only_within(mask.values, region), mask.affine))
    if not len(voxels.all):
        raise VesselSegError("There are no vessels here to make a surface of; check the mask and the region.")
    if piece is not None:
        pieces = voxels.pieces(voxels.all)
        distances = None if isinstance(piece, str) else np.linalg.norm(voxels.points(voxels.all) - piece, axis=1)
        chosen = np.bincount(pieces).argmax() if distances is None else pieces[distances.argmin()]
        voxels.array.ravel()[voxels.all[pieces != chosen]] = False
    _bridge_diagonals(voxels)
    indices, triangles = _contour(voxels.array)
    indices += voxels.corner
    limits = np.array([part.indices(size)[:2] for part, size in zip(region, mask.values.shape, strict=True)]) - 0.5
    on_cut = indices[:, :, None] == limits  # point, axis, side
    indices = _smoothed(indices, triangles, mask.spacing, on_cut.any(axis=2))
    if open_ends:
        triangles = triangles[~on_cut[triangles].all(axis=1).any(axis=(1, 2))]
        used, triangles = np.unique(triangles, return_inverse=True)
        indices, triangles = indices[used], triangles.reshape(-1, 3)
    is_mirrored = np.linalg.det(mask.affine[:3, :3]) < 0
    return Surface(to_patient(mask.affine, indices), triangles[:, ::-1] if is_mirrored else triangles)


def _bridge_diagonals(voxels: Voxels) -> None:
    """Join voxels that touch only by an edge or a corner, or a thin oblique branch would become a string of beads."""
    solid = voxels.array.ravel()
    start = np.flatnonzero(solid)
    for offset in sorted(NEIGHBOURHOOD[14:], key=np.count_nonzero)[3:]:
        steps = (offset * voxels.strides)[offset != 0]
        routes = np.array([np.cumsum(order)[:-1] for order in itertools.permutations(steps)])
        pairs = start[solid[start + steps.sum()]]
        filled = solid[pairs[:, None, None] + routes].sum(axis=2)
        lacking = filled.max(axis=1, initial=0) < routes.shape[1]
        solid[pairs[lacking, None] + routes[filled[lacking].argmax(axis=1)]] = True


def _contour(array: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return vertices as (k, j, i), and triangles that face outwards when the axes are taken as (i, j, k)."""
    image = vtkImageData()
    image.SetDimensions(array.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(array.ravel().view(np.uint8)))
    contour = vtkDiscreteFlyingEdges3D()
    contour.SetInputData(image)
    contour.SetValue(0, 1)
    contour.ComputeNormalsOff()
    contour.ComputeScalarsOff()
    contour.Update()
    mesh = contour.GetOutput()
    triangles = vtk_to_numpy(mesh.GetPolys().GetConnectivityArray()).reshape(-1, 3).astype(np.int32)
    return vtk_to_numpy(mesh.GetPoints().GetData())[:, ::-1].astype(float), triangles


def _smoothed(indices: np.ndarray, triangles: np.ndarray, spacing: np.ndarray, pinned: np.ndarray) -> np.ndarray:
    """Average neighbouring vertices, then push each out along its normal by what its neighbourhood has lost."""
    count = len(indices)
    # In a closed mesh each edge is walked once in each direction.
    edges = triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()
    ones = np.ones(triangles.size, np.float32)
    mean = sparse.csr_array((ones / np.bincount(edges[0])[edges[0]].astype(np.float32), edges), shape=(count, count))
    corners = sparse.csr_array((ones, (edges[0], np.arange(triangles.size) // 3)), shape=(count, len(triangles)))
    start = (indices * spacing).astype(np.float32)
    freedom = (FREEDOM_VOXELS * spacing * ~pinned).astype(np.float32)
    low, high = start - freedom, start + freedom

    points = start
    for _ in range(round(ROUNDS * min(spacing.max() / spacing.min(), 4) ** 1.5)):
        for _ in range(AVERAGING_PASSES):
            points = 0.3 * points + 0.7 * (mean @ points)
        points = np.minimum(np.maximum(points, low), high)
        first, second, third = (points.take(corner, axis=0) for corner in triangles.T)
        normals = mean @ (corners @ np.cross(second - first, third - first))
        normals /= np.sqrt(np.einsum("ij,ij->i", normals, normals))[:, None] + 1e-12
        lost = np.einsum("ij,ij->i", start - points, normals)
        for _ in range(SPREADING_PASSES):
            lost = mean @ lost
        points = np.minimum(np.maximum(points + lost[:, None] * normals, low), high)
    return np.where(pinned, indices, points / spacing)
