"""Surfaces and other exports, each read back by a reader that did not write it."""

import nibabel
import numpy as np
import pydicom
import pytest
import trimesh
from scipy import ndimage
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from VesselSegLogic import Scan, read_scan
from VesselSegLogic.analysis.surface import make_surface
from VesselSegLogic.analysis.voxels import values_at
from VesselSegLogic.writing import write_image

from .dicom_phantoms import save, slices_of
from .shapes import GRIDS, around, drawn, helix, length_of, line, rod


def mesh_of(mask, **options):
    surface = make_surface(mask, **options)
    return trimesh.Trimesh(surface.points, surface.triangles, process=False)


def read_vtp(path):
    reader = vtkXMLPolyDataReader()
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutput()


@pytest.mark.parametrize("axes", GRIDS.values(), ids=GRIDS)
def test_a_surface_is_closed_outward_smooth_and_of_the_true_volume(axes):
    mesh = mesh_of(drawn(around(helix(), 1.4), axes))
    assert mesh.is_volume
    assert mesh.volume == pytest.approx(np.pi * 1.4**2 * (length_of(helix()) + 1.4 * 4 / 3), rel=0.05)
    assert np.percentile(np.degrees(mesh.face_adjacency_angles), 90) < 30


@pytest.mark.parametrize("seed", range(6))
def test_any_mask_gives_a_closed_manifold_also_once_equal_points_are_merged(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal((20, 20, 20)), seed / 4)
    mesh = mesh_of(Scan(noise > noise.std(), np.diag([0.4, 0.5, 1.1, 1])))
    assert mesh.is_volume
    assert trimesh.Trimesh(mesh.vertices.astype(np.float32), mesh.faces).is_watertight


def test_an_oblique_branch_one_voxel_wide_stays_one_piece():
    mask = np.zeros((40, 40, 40), np.uint8)
    mask[range(5, 35), range(5, 35), range(5, 35)] = 1
    mesh = mesh_of(Scan(mask, np.eye(4)))
    assert mesh.body_count == 1
    assert 15 < mesh.volume < 75


def test_thick_slices_leave_no_terraces():
    mesh = mesh_of(drawn(lambda p: np.linalg.norm(p, axis=1) < 10, np.diag([0.4, 0.4, 1.5]), 14))
    outward = mesh.triangles_center / np.linalg.norm(mesh.triangles_center, axis=1, keepdims=True)
    errors = np.degrees(np.arccos(np.clip((mesh.face_normals * outward).sum(axis=1), -1, 1)))
    assert np.average(errors, weights=mesh.area_faces) < 6


def test_a_region_and_a_piece_limit_the_export_and_its_ends_are_flat_and_capped_or_open(tmp_path, vesselseg):
    other = around(line((9, 0, -20), (9, 0, 20)), 1)
    write_image(drawn(lambda p: rod(lambda _: 2)(p) | other(p), GRIDS["isotropic"]), tmp_path / "mask.nrrd")
    write_image(drawn(lambda p: np.abs(p[:, 2]) < 10, np.eye(3)), tmp_path / "box.nrrd")

    def exported(*options):
        arguments = ("--region", tmp_path / "box.nrrd", "--output", tmp_path / "part.stl", *options)
        assert vesselseg("export", tmp_path / "mask.nrrd", *arguments)[0] == 0
        return trimesh.load(tmp_path / "part.stl")

    capped, opened = exported("--largest"), exported("--piece", -1, 0, 0, "--open-ends")
    assert (capped.is_volume, capped.body_count) == (True, 1)
    assert capped.volume == pytest.approx(np.pi * 4 * 20, rel=0.05)
    assert capped.area_faces[np.abs(capped.face_normals[:, 2]) > 0.9999].sum() > 1.2 * np.pi * 4
    rims = opened.outline().discrete
    assert sorted(np.ptp(rim[:, 2]) + rim[0, 2] for rim in rims) == pytest.approx([-10, 10])
    assert exported("--piece", 9, 0, 0).bounds[0, 0] > 7


@pytest.mark.parametrize("ending", [".stl", ".ply", ".obj", ".vtp"])
def test_surface_files_state_lps_and_slicer_loads_them_onto_the_mask(tmp_path, tof_result, vesselseg, slicer, ending):
    tof_result.save(tmp_path / "mask.nrrd")
    path, expected = tmp_path / f"vessels{ending}", mesh_of(Scan(tof_result.mask, tof_result.affine))
    assert vesselseg("export", tmp_path / "mask.nrrd", "--output", path)[0] == 0
    if ending == ".vtp":
        assert read_vtp(path).GetFieldData().GetAbstractArray("SPACE").GetValue(0) == "LPS"
    else:
        assert b"SPACE=LPS" in path.read_bytes()[:100]
        assert trimesh.load(path).volume == pytest.approx(expected.volume, rel=1e-3)
    points = slicer.util.arrayFromModelPoints(slicer.util.loadModel(str(path)))
    np.testing.assert_allclose(points.max(axis=0), (expected.vertices * (-1, -1, 1)).max(axis=0), atol=1e-3)


def test_centrelines_come_as_lines_with_radii(tmp_path, vesselseg):
    write_image(drawn(rod(lambda _: 2), GRIDS["isotropic"]), tmp_path / "mask.nrrd")
    vesselseg("measure", tmp_path / "mask.nrrd", "--output", tmp_path)
    lines = read_vtp(tmp_path / "centrelines.vtp")
    assert lines.GetNumberOfLines() == 1
    np.testing.assert_allclose(vtk_to_numpy(lines.GetPointData().GetArray("Radius")), 2, rtol=0.05)
    assert trimesh.load(tmp_path / "vessels.stl").is_volume


def test_a_seg_nrrd_a_probability_map_and_a_picture(tmp_path, tof, tof_result, vesselseg, slicer):
    write_image(tof, tmp_path / "scan.nii")
    extras = ("--save-probability", tmp_path / "p.nii.gz", "--picture", tmp_path / "mips.png")
    assert vesselseg("segment", tmp_path / "scan.nii", "--output", tmp_path / "v.seg.nrrd", *extras)[0] == 0
    node, volume = (
        slicer.util.loadSegmentation(str(tmp_path / "v.seg.nrrd")),
        slicer.util.loadVolume(str(tmp_path / "scan.nii")),
    )
    segment = node.GetSegmentation().GetSegment("vessels")
    assert (segment.GetName(), "59820001" in segment.GetTerminology()) == ("Vessels (arteries and veins)", True)
    np.testing.assert_array_equal(slicer.util.arrayFromSegmentBinaryLabelmap(node, "vessels", volume), tof_result.mask)
    np.testing.assert_allclose(
        nibabel.load(tmp_path / "p.nii.gz").get_fdata().T, tof_result.probability / 255, atol=1e-6
    )
    assert (tmp_path / "mips.png").stat().st_size > 10_000


@pytest.mark.parametrize("tilt", [0, 12])
def test_a_dicom_seg_belongs_to_its_series_and_lies_on_the_mask(tmp_path, tof, vesselseg, tilt):
    slices = slices_of(tof, tilt_degrees=tilt)
    source, mask_path, path = save(slices, tmp_path / "dicom"), tmp_path / "mask.nii.gz", tmp_path / "seg.dcm"
    vesselseg("segment", source, "--output", mask_path)
    assert vesselseg("export", mask_path, "--source", source, "--output", path) == (0, f"Wrote {path}.\n")
    seg, mask = pydicom.dcmread(path), read_scan(mask_path)
    assert (seg.PatientID, seg.ReferencedSeriesSequence[0].SeriesInstanceUID) == (
        "SENTINEL-ID",
        slices[0].SeriesInstanceUID,
    )
    assert seg.SegmentSequence[0].SegmentedPropertyTypeCodeSequence[0].CodeValue == "59820001"
    shared = seg.SharedFunctionalGroupsSequence[0]
    steps = np.reshape(shared.PlaneOrientationSequence[0].ImageOrientationPatient, (2, 3))[::-1] * 0.5
    points = [
        np.argwhere(frame) @ steps + np.array(groups.PlanePositionSequence[0].ImagePositionPatient)
        for frame, groups in zip(seg.pixel_array, seg.PerFrameFunctionalGroupsSequence, strict=True)
    ]
    assert values_at(mask, np.vstack(points)).sum() == sum(map(len, points)) == mask.values.sum()

    other = save(slices_of(tof)[:40], tmp_path / "other")
    assert "does not lie on the series" in vesselseg("export", mask_path, "--source", other, "--output", path)[1]
