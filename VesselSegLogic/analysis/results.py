"""A mask's measurements as a folder of files."""

from pathlib import Path

from ..masks import METHOD_COLUMNS, Provenance
from ..scan import Scan
from ..tables import write_table
from .measurements import BRANCH_COLUMNS, TREE_COLUMNS, Measurements, measure
from .polydata import centreline_polydata, write_surface, write_vtp
from .surface import Surface, make_surface
from .voxels import Voxels, values_at

FILES = BRANCHES, SUMMARY, CENTRELINES, SURFACE = "branches.csv", "summary.csv", "centrelines.vtp", "vessels.stl"


def write_measurements(mask: Scan, provenance: Provenance, folder: Path, region: Scan | None = None) -> Measurements:
    measured, method = measure(mask, region), provenance.columns(mask)
    inside = within(mask, region) if region else mask
    write_table(folder / BRANCHES, BRANCH_COLUMNS, measured.branch_rows)
    write_table(folder / SUMMARY, TREE_COLUMNS + METHOD_COLUMNS, (row | method for row in measured.tree_rows))
    write_vtp(centreline_polydata(*measured.curves()), folder / CENTRELINES)
    write_surface(make_surface(inside) if inside.values.any() else Surface.empty(), folder / SURFACE)
    return measured


def within(mask: Scan, region: Scan) -> Scan:
    """Return the part of the mask where the region, on any grid, is set."""
    voxels = Voxels(mask)
    return Scan(voxels.as_mask(voxels.all[values_at(region, voxels.points(voxels.all)) > 0.5]), mask.affine)
