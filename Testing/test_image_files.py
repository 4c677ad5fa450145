import struct

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from VesselSegLogic import Scan, VesselSegError, read_scan, segment
from VesselSegLogic.metrics import dice
from VesselSegLogic.writing import ENDINGS, write_image

from .helpers import agreement, reordered, resampled, with_values

LPS_TO_RAS = np.diag([-1, -1, 1, 1])


def save_nifti(path, values, affine, *, qform=None, units="mm"):
    image = nibabel.Nifti1Image(values.T, None)
    image.header.set_xyzt_units(units)
    image.set_qform(None if qform is None else LPS_TO_RAS @ qform, code=int(qform is not None))
    image.set_sform(LPS_TO_RAS @ affine, code=1)
    image.header["pixdim"][1:4] = np.linalg.norm(affine[:3, :3], axis=0)
    nibabel.save(image, path)
    return path


def patch_header(path, offset, layout, *values):
    content = bytearray(path.read_bytes())
    struct.pack_into(layout, content, offset, *values)
    path.write_bytes(content)


def sheared(scan, amount, axes=(1, 2)):
    shear = np.eye(4)
    shear[axes] = amount
    return scan.affine @ shear


@pytest.mark.parametrize("ending", ENDINGS)
def test_the_mask_has_exactly_the_grid_of_an_oblique_left_handed_input(tmp_path, tof, vesselseg, ending):
    affine = np.diag([0.47, 0.47, 0.83, 1])
    affine[:3] = Rotation.from_rotvec([0.2, -0.1, 0.3]).as_matrix() @ affine[:3] + [0, 0, 0, 17.3]
    paths = tmp_path / f"スキャン 1{ending}", tmp_path / "ü folder" / f"マスク{ending}"
    write_image(reordered(Scan(tof.values[1:, 1:, 1:].astype(np.float32), affine), (0, 1, 2), [0]), paths[0])
    assert vesselseg("segment", paths[0], "--output", paths[1])[0] == 0
    scan, mask = map(sitk.ReadImage, paths)
    for part in ("GetSize", "GetSpacing", "GetOrigin", "GetDirection"):
        np.testing.assert_allclose(getattr(mask, part)(), getattr(scan, part)(), atol=1e-5)
    assert mask.GetPixelID() == sitk.sitkUInt8
    assert np.unique(sitk.GetArrayFromImage(mask)).tolist() == [0, 1]


def test_geometry_agrees_with_an_independent_reader(tmp_path, tof, tof_result):
    np.testing.assert_allclose(
        read_scan(save_nifti(tmp_path / "a.nii", tof.values, tof.affine)).affine, tof.affine, atol=1e-5
    )
    tof_result.save(tmp_path / "mask.nii.gz")
    np.testing.assert_allclose(nibabel.load(tmp_path / "mask.nii.gz").affine, LPS_TO_RAS @ tof.affine, atol=1e-5)


def test_a_slight_skew_is_rounding(tmp_path, tof):
    scan = read_scan(save_nifti(tmp_path / "a.nii", tof.values, sheared(tof, 0.001)))
    np.testing.assert_array_equal(scan.values, tof.values)
    np.testing.assert_allclose(scan.affine, tof.affine, atol=0.002)


@pytest.mark.parametrize("kind", ["sform", "with qform", "nrrd"])
def test_sheared_slices_are_resampled_in_place(tmp_path, tof, tof_result, kind):
    affine = sheared(tof, 0.2)
    affine[1, 3] -= 7
    values = resampled(tof, affine, (64, 84, 76))
    if kind == "nrrd":
        write_image(reordered(Scan(values, affine), (0, 1, 2), [0]), path := tmp_path / "a.nrrd")
    else:
        path = save_nifti(tmp_path / "a.nii", values, affine, qform=tof.affine if kind == "with qform" else None)
    result = segment(read_scan(path))
    assert "sheared" in result.warnings[0]
    assert agreement(result, tof_result) > 0.9


def test_a_shear_within_the_slices_stops(tmp_path, tof):
    with pytest.raises(VesselSegError, match=r"sheared by 11\.3 degrees"):
        read_scan(save_nifti(tmp_path / "a.nii", tof.values, sheared(tof, 0.2, (0, 1))))


def test_one_time_frame_is_a_volume_and_several_stop(tmp_path, tof):
    np.testing.assert_array_equal(
        read_scan(save_nifti(tmp_path / "a.nii", tof.values[None], tof.affine)).values, tof.values
    )
    with pytest.raises(VesselSegError, match="3 time frames"):
        read_scan(save_nifti(tmp_path / "b.nii", np.stack([tof.values] * 3), tof.affine))


@pytest.mark.parametrize(("units", "per_mm"), [("meter", 0.001), ("micron", 1000)])
def test_other_units_become_millimetres(tmp_path, tof, units, per_mm):
    affine = np.diag([per_mm] * 3 + [1]) @ tof.affine
    scan = read_scan(save_nifti(tmp_path / "a.nii", tof.values, affine, qform=affine, units=units))
    np.testing.assert_allclose(scan.spacing, tof.spacing, rtol=1e-5)


@pytest.mark.parametrize(("slope", "factor"), [(0, 1), (np.nan, 1), (2, 2)])
def test_a_slope_of_zero_or_nan_means_no_scaling(tmp_path, tof, slope, factor):
    patch_header(path := save_nifti(tmp_path / "a.nii", tof.values, tof.affine), 112, "<ff", slope, 0)
    np.testing.assert_array_equal(read_scan(path).values, factor * tof.values)


def test_nan_and_infinity_are_taken_as_empty(tmp_path, tof, tof_result):
    values = tof.values.astype(np.float32)
    values[60, 60, 3:6] = np.nan, np.inf, -np.inf
    write_image(with_values(tof, values), tmp_path / "a.nrrd")
    result = segment(read_scan(tmp_path / "a.nrrd"))
    assert result.warnings == ("3 voxels are NaN or infinite, and were taken as empty.",)
    assert dice(result.mask, tof_result.mask) > 0.99


@pytest.mark.parametrize("ending", ENDINGS)
@pytest.mark.parametrize("damage", [lambda b: b[: len(b) * 3 // 4], lambda b: b"", lambda b: b"not an image\n" * 99])
def test_a_damaged_file_gets_one_sentence(tmp_path, tof, vesselseg, ending, damage):
    write_image(tof, path := tmp_path / f"a{ending}")
    path.write_bytes(damage(path.read_bytes()))
    status, text = vesselseg("segment", path, "--output", tmp_path / "mask.nrrd")
    assert status == 1
    assert (
        text == f"vesselseg: error: {path} is damaged, cut short or not the format that its name says; "
        "copy or export it again.\n"
    )
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("size", "step", "cause"),
    [
        ("30000 30000 30000", 0.5, "over the limit"),
        ("64 64 64", 0.0005, "voxel size"),
        ("64 64 64", 500, "voxel size"),
        ("512 512 512", 9, "span more than"),
        ("512 512 1", 0.5, "not a volume"),
    ],
)
def test_a_header_past_the_limits_is_refused_without_its_data(tmp_path, size, step, cause):
    header = f"NRRD0004\ntype: uchar\ndimension: 3\nsizes: {size}\nspacings: {step} {step} {step}\nencoding: raw\n\n"
    (tmp_path / "a.nrrd").write_text(header)
    with pytest.raises(VesselSegError, match=cause):
        read_scan(tmp_path / "a.nrrd")


def test_what_is_no_scan_at_all_is_named(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    for path, cause in {"gone.nii": "no file or folder", "notes.txt": "not an image", ".": "no DICOM images"}.items():
        with pytest.raises(VesselSegError, match=cause):
            read_scan(tmp_path / path)
