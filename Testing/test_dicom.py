import copy
import shutil

import gdcm
import numpy as np
import pytest
from pydicom import uid

from VesselSegLogic import Scan, VesselSegError, read_scan, segment

from .dicom_phantoms import enhanced, save, slices_of
from .helpers import agreement, resampled


@pytest.fixture
def slices(tof):
    return slices_of(tof)


def assert_same(scan, original, warning=None):
    np.testing.assert_array_equal(scan.values, original.values)
    np.testing.assert_allclose(scan.affine, original.affine, atol=0.006)
    assert [warning in text for text in scan.warnings] == ([True] if warning else [])


def extra_slice(slices, **tags):
    extra = copy.deepcopy(slices[5])
    extra.update({"SOPInstanceUID": uid.generate_uid(), "InstanceNumber": 999} | tags)
    return extra


@pytest.mark.parametrize("modality", ["MR", "CT"])
def test_a_clean_series_reads_exactly_with_its_modality(tmp_path, tof, cta, modality):
    original = tof if modality == "MR" else cta
    oblong = Scan(original.values, original.affine @ np.diag([1, 1.2, 1, 1]))
    scan = read_scan(save(slices_of(oblong, modality=modality), tmp_path))
    assert_same(scan, oblong)
    assert scan.dicom_modality == modality


def test_stray_files_copies_and_subfolders_do_not_matter(tmp_path, tof, slices):
    folder = save(slices, tmp_path / "study" / "series")
    (folder / "desktop.ini").write_text("[.ShellClassInfo]")
    (folder / "empty").touch()
    (folder / "noise").write_bytes(b"\x08\x00" + np.random.default_rng(0).bytes(500))
    shutil.copy(folder / "IM3", folder / "IM3 copy")
    assert_same(read_scan(tmp_path), tof)


def test_files_without_a_preamble_are_read(tmp_path, tof, slices):
    for number, data in enumerate(slices):
        del data.file_meta
        data.save_as(tmp_path / str(number), implicit_vr=True, little_endian=True)
    assert_same(read_scan(tmp_path), tof)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: {"SpacingBetweenSlices": -1, "SliceThickness": 5},
        lambda data: {"InstanceNumber": 1, "SOPInstanceUID": "1.2.3"},
        lambda data: {"SeriesInstanceUID": uid.generate_uid()},
        lambda data: {"AcquisitionNumber": data.InstanceNumber // 20, "SeriesNumber": None},
    ],
)
def test_positions_decide_whatever_the_other_tags_say(tmp_path, tof, slices, change):
    for data in slices:
        data.update(change(data))
    assert_same(read_scan(save(slices, tmp_path)), tof)


def test_rounded_positions_are_a_regular_grid(tmp_path, tof):
    original = Scan(tof.values, tof.affine @ np.diag([1, 1, 0.625 / 0.6, 1]))
    slices = slices_of(original)
    for data in slices:
        data.ImagePositionPatient = np.round(data.ImagePositionPatient, 2).tolist()
    assert_same(read_scan(save(slices, tmp_path)), original)


@pytest.mark.parametrize("tilt", [15, -25])
def test_a_tilted_gantry_is_put_on_a_square_grid(tmp_path, tof, tof_result, tilt):
    scan = read_scan(save(slices_of(tof, np.arange(-17, 56, 0.6), tilt), tmp_path))
    axes = scan.affine[:3, :3] / scan.spacing[::-1]
    np.testing.assert_allclose(axes.T @ axes, np.eye(3), atol=1e-5)
    assert f"sheared by {abs(tilt)}.0 degrees" in scan.warnings[0]
    back = resampled(scan, tof.affine, tof.values.shape)[:, 2:56]
    assert np.corrcoef(back.ravel(), tof.values[:, 2:56].ravel())[0, 1] > 0.985


@pytest.mark.parametrize("heights", [np.r_[0:18:0.6, 18:38:1.2], np.delete(np.arange(64) * 0.6, [30, 31, 50])])
def test_uneven_steps_and_missing_slices_are_placed_by_position(tmp_path, tof, tof_result, heights):
    result = segment(read_scan(save(slices_of(tof, heights), tmp_path)))
    assert "interpolated to a regular grid of 0.60 mm" in result.warnings[0]
    assert agreement(result, tof_result) > 0.92


def test_two_scans_that_an_anonymiser_gave_the_same_uids_are_never_merged(tmp_path, tof, slices):
    same_place, moved = (
        slices_of(tof, number=2),
        slices_of(Scan(tof.values, tof.affine + np.eye(4, k=3) * 9), np.arange(0.2, 38, 0.6)),
    )
    for data in slices + same_place + moved:
        data.update({"SOPInstanceUID": "1.2.3", "SeriesInstanceUID": "1.2.4"})
    with pytest.raises(VesselSegError, match="2 series"):
        read_scan(save(slices + same_place, tmp_path / "a"))
    with pytest.raises(VesselSegError, match="two scans share one series"):
        read_scan(save(slices + moved, tmp_path / "b"))


def test_a_wide_gap_stops(tmp_path, slices):
    with pytest.raises(VesselSegError, match=r"gap of 12\.6 mm"):
        read_scan(save(slices[:20] + slices[40:], tmp_path))


@pytest.mark.parametrize(
    "tags",
    [
        {"ImageOrientationPatient": [0, 1, 0, 0, 0, -1]},
        {"ImageType": ["DERIVED", "PRIMARY", "PROJECTION IMAGE", "M"], "InstanceNumber": 0},
        {"ImageType": ["DERIVED", "SECONDARY", "MIP_TRA"], "ImagePositionPatient": [0, 0, 0]},
    ],
)
def test_a_localiser_or_mip_inside_the_series_is_dropped_with_a_warning(tmp_path, tof, slices, tags):
    assert_same(read_scan(save([*slices, extra_slice(slices, **tags)], tmp_path)), tof, "dropped")


def test_overlapping_slabs_give_one_slice_per_place(tmp_path, tof, slices):
    assert_same(read_scan(save([*slices, extra_slice(slices, AcquisitionNumber=2)], tmp_path)), tof, "repeats")


def test_a_series_of_mips_is_skipped_and_alone_it_stops(tmp_path, tof, slices):
    mips = slices_of(tof, number=2)[:12]
    for data in mips:
        del data.ImagePositionPatient, data.ImageOrientationPatient
    with pytest.raises(VesselSegError, match="source images"):
        read_scan(save(mips, tmp_path))
    assert_same(read_scan(save(slices, tmp_path)), tof)


def test_several_series_are_listed_and_one_can_be_chosen(tmp_path, tof, cta, slices, vesselseg):
    folder = save(slices + slices_of(cta, modality="CT", number=7), tmp_path / "in")
    status, text = vesselseg("segment", folder, "--output", tmp_path / "mask.nrrd")
    assert status == 1
    assert "--series among 1 (MR, 64 slices of 76 x 68), 7 (CT, 64 slices" in text
    assert "Sentinel" not in text
    assert_same(read_scan(folder, series=7), cta)
    with pytest.raises(VesselSegError, match="no usable series 3"):
        read_scan(folder, series=3)


@pytest.mark.parametrize("tag", ["AcquisitionNumber", "EchoNumbers"])
def test_time_frames_or_echoes_in_one_series_are_never_mixed(tmp_path, tof, slices, tag):
    later = Scan(tof.values * 2, tof.affine)
    second = slices_of(later)
    for data in second:
        data.update({"SeriesInstanceUID": slices[0].SeriesInstanceUID, tag: 2})
    with pytest.raises(VesselSegError, match=r"1\.1 \(MR.*1\.2 \(MR"):
        read_scan(save(slices + second, tmp_path))
    assert_same(read_scan(tmp_path, series="1.2"), later)


def test_an_enhanced_file_with_shuffled_frames_is_sorted_by_position(tmp_path, tof, slices):
    save([enhanced([slices[index] for index in np.random.default_rng(1).permutation(len(slices))])], tmp_path)
    assert_same(read_scan(tmp_path), tof)
    assert_same(read_scan(tmp_path / "IM0"), tof)


def test_each_slice_and_frame_has_its_own_rescale(tmp_path, tof, slices):
    slopes = [0.5, 0.25, 1, 0.125] * 16
    assert_same(read_scan(save([enhanced(slices, slopes)], tmp_path / "enhanced")), tof)
    for data, slope in zip(slices, slopes, strict=True):
        data.set_pixel_data((data.pixel_array / slope).astype(np.uint16), "MONOCHROME2", 16)
        data.RescaleSlope, data.RescaleIntercept = slope, 0
    assert_same(read_scan(save(slices, tmp_path / "classic")), tof)


def recode(path, syntax):
    reader, change, writer = gdcm.ImageReader(), gdcm.ImageChangeTransferSyntax(), gdcm.ImageWriter()
    reader.SetFileName(str(path))
    assert reader.Read()
    change.SetTransferSyntax(gdcm.TransferSyntax(getattr(gdcm.TransferSyntax, syntax)))
    change.SetInput(reader.GetImage())
    assert change.Change()
    writer.SetFileName(str(path))
    writer.SetFile(reader.GetFile())
    writer.SetImage(change.GetOutput())
    assert writer.Write()


@pytest.mark.parametrize("syntax", ["JPEGLosslessProcess14_1", "JPEGLSLossless", "JPEG2000Lossless", "RLELossless"])
def test_compressed_slices_are_decoded(tmp_path, cta, syntax):
    for path in save(slices_of(cta, modality="CT"), tmp_path).iterdir():
        recode(path, syntax)
    assert_same(read_scan(tmp_path), cta)


@pytest.mark.parametrize("syntax", [None, "JPEGLosslessProcess14_1"])
def test_a_cut_off_slice_stops(tmp_path, slices, syntax):
    path = save(slices, tmp_path) / "IM7"
    if syntax:
        recode(path, syntax)
    path.write_bytes(path.read_bytes()[:-1500])
    with pytest.raises(VesselSegError, match="IM7 is cut short"):
        read_scan(tmp_path)


def test_one_slice_stops(tmp_path, slices):
    with pytest.raises(VesselSegError, match="single slices"):
        read_scan(save(slices[:1], tmp_path) / "IM0")


def test_tags_reveal_contrast_enhanced_mra_and_anatomical_sequences(tmp_path, slices):
    for data in slices:
        data.ContrastBolusAgent, data.ScanningSequence = "Gadolinium", ["SE", "IR"]
    scan = read_scan(save(slices, tmp_path))
    with pytest.raises(VesselSegError, match="spin-echo"):
        segment(scan)
    assert "contrast-enhanced MRA" in segment(scan, modality="tof").warnings[0]


def test_no_identity_reaches_any_output(tmp_path, slices, vesselseg):
    folder, output = save(slices, tmp_path / "in" / "case"), tmp_path / "out"
    printed = vesselseg("segment", folder, "--output", output / "mask.nrrd", "--save-scan", output / "scan.nii")[1]
    printed += vesselseg("batch", folder.parent, "--output", output)[1]
    written = [path.read_bytes() for path in output.rglob("*") if path.is_file()]
    assert len(written) == 8
    for content in (printed.encode(), *written):
        assert b"sentinel" not in content.lower()
        assert b"19870613" not in content


def test_a_real_tilted_and_uneven_series_lies_where_its_headers_say(real_data):
    import pydicom

    folder = real_data / "dicom" / "ge-tilted-uneven"
    scan = read_scan(folder)
    assert len(scan.warnings) == 2
    for path in sorted(folder.iterdir())[2::6]:
        data = pydicom.dcmread(path)
        across, down = np.reshape(data.ImageOrientationPatient, (2, 3)) * float(data.PixelSpacing[0])
        affine = np.eye(4)
        affine[:3] = np.column_stack([across, down, (0, 0, 1), data.ImagePositionPatient])
        assert np.corrcoef(resampled(scan, affine, (1, 512, 512)).ravel(), data.pixel_array.ravel())[0, 1] > 0.985
