"""Telling the modality, and what real angiograms bring with them."""

import numpy as np
import pytest
from scipy import ndimage

from VesselSegLogic import Scan, VesselSegError, read_scan, segment
from VesselSegLogic.metrics import dice
from VesselSegLogic.modality import decide_modality

from .helpers import agreement, cropped, resampled, with_values


def noise(scan, sigma):
    return np.random.default_rng(0).normal(0, sigma, scan.values.shape)


@pytest.fixture(scope="module")
def plain(cta, truth):
    return with_values(cta, np.where(ndimage.maximum_filter(truth, 3), 42 + noise(cta, 9), cta.values))


def test_tags_decide_before_values_and_a_request_before_tags(tof, cta):
    assert str(decide_modality(cta)) == "CTA (from the values)"
    assert str(decide_modality(Scan(cta.values, cta.affine, "MR"))) == "TOF-MRA (from the DICOM tags)"
    assert str(decide_modality(Scan(cta.values, cta.affine, "MR"), "cta")) == "CTA (as requested)"
    assert str(decide_modality(tof)) == "TOF-MRA (from the values)"


@pytest.mark.parametrize("brain", [20, 40, 70, 1060])
def test_a_tof_is_not_taken_for_ct_when_its_brain_has_a_cts_value(tof, brain):
    assert decide_modality(with_values(tof, np.rint(tof.values * (brain / 100)))).name == "tof"


@pytest.mark.parametrize("lowest", [0, -3])
def test_a_tof_is_not_taken_for_ct_when_its_air_has_the_values_of_soft_tissue(tof, lowest):
    values = np.pad(tof.values * 4.0, 12)
    values = np.hypot(values, np.random.default_rng(0).rayleigh(28, values.shape))
    values[::2, 0] = lowest  # interpolation can leave a few below zero
    assert decide_modality(with_values(tof, values)).name == "tof"


def test_a_cta_cropped_free_of_bone_and_air_is_still_a_cta(cta):
    soft = cropped(cta, np.s_[24:, :, :])
    soft.values[:, -12:] -= 32  # a cistern
    assert decide_modality(soft).name == "cta"


@pytest.mark.parametrize("offset", [1024, 32768])
def test_a_ct_that_lost_its_rescale_is_corrected(cta, cta_result, offset):
    result = segment(with_values(cta, (cta.values.astype(int) + offset).astype(np.uint16)))
    np.testing.assert_array_equal(result.mask, cta_result.mask)
    assert f"{offset} too high" in result.warnings[0]


def test_values_that_cannot_be_hu_stop_a_cta_run(tof, cta):
    for values in (tof.values * 4, (cta.values - cta.values.mean()) / cta.values.std()):
        with pytest.raises(VesselSegError, match="not the Hounsfield units"):
            segment(with_values(cta, values), modality="cta")


@pytest.mark.parametrize("tag", [None, "CT"])
@pytest.mark.parametrize("zeroed", [False, True])
def test_a_subtracted_cta_runs_as_tof_and_says_so(cta, plain, truth, tag, zeroed):
    difference = cta.values - plain.values + noise(cta, 10)
    result = segment(Scan(difference * (difference > 60) if zeroed else difference, cta.affine, tag))
    assert result.modality.name == "tof"
    assert "subtracted CTA" in result.warnings[0]
    assert result.mask[truth].mean() > 0.75  # zeroing cuts off the dim rims that the truth includes
    assert result.mask[~ndimage.maximum_filter(truth, 3)].mean() < 0.001


def test_a_ct_without_contrast_is_almost_empty_and_says_why(plain):
    result = segment(plain)
    assert result.volume_ml < 0.01
    assert "contrast may be missing" in result.warnings[0]


def test_arteries_are_followed_through_bone_and_the_bone_is_left_out(cta_result, plain, truth):
    pieces, _ = ndimage.label(cta_result.mask, np.ones((3, 3, 3)))
    assert set(pieces[0].ravel()) & set(pieces[45].ravel()) - {0}
    assert cta_result.mask[(plain.values > 200) & ~ndimage.maximum_filter(truth, 3)].mean() < 0.002


def test_a_head_holder_is_left_out(cta, cta_result):
    values = np.pad(cta.values, ((0, 0), (0, 0), (0, 60)), constant_values=-1000)
    values[..., -22:-14] = 380
    assert dice(segment(with_values(cta, values)).mask, np.pad(cta_result.mask, ((0, 0), (0, 0), (0, 60)))) > 0.97


def test_metal_on_a_vessel_is_reported_and_changes_nothing_far_away(cta, cta_result, truth):
    centre = np.unravel_index(ndimage.distance_transform_edt(truth).argmax(), truth.shape)
    z, y, x = np.indices(truth.shape) - np.reshape(centre, (3, 1, 1, 1))
    rays = 300 * np.cos(8 * np.arctan2(y, x)) / (1 + np.hypot(y, x) / 4) * (np.abs(z) < 4)
    result = segment(with_values(cta, np.where(z**2 + y**2 + x**2 < 16, 3000, cta.values + rays)))
    far = np.abs(z) > 8
    assert "metal" in result.warnings[0]
    assert dice(result.mask[far], cta_result.mask[far]) > 0.95


def test_the_cut_edge_of_a_stripped_scan_is_no_vessel(tof, tof_result):
    kept = np.linalg.norm(np.indices(tof.values.shape) - np.reshape((40, 30, 40), (3, 1, 1, 1)), axis=0) < 28
    assert dice(segment(with_values(tof, tof.values * kept)).mask, tof_result.mask * kept) > 0.94


def test_fading_slabs_break_no_vessel_and_add_no_sheet(tof, tof_result):
    fading = 1 - 0.4 * (np.arange(len(tof.values)) % 16) / 15
    assert dice(segment(with_values(tof, tof.values * fading[:, None, None])).mask, tof_result.mask) > 0.92


def test_a_7_tesla_scan_keeps_its_vessels_and_warns_of_downsampling(tof, tof_result):
    affine = tof.affine @ np.diag([*(0.25 / tof.spacing)[::-1], 1])
    values = resampled(tof, affine, tuple((tof.values.shape * tof.spacing / 0.25).astype(int)))
    values *= 1 + np.sin(np.linspace(0, np.pi, values.shape[2]))
    result = segment(Scan(values, affine))
    assert "downsampled" in result.warnings[0]
    assert agreement(result, tof_result) > 0.9


def test_a_label_map_is_refused_unless_the_modality_is_given(tof, truth):
    labels = with_values(tof, truth * np.arange(1, 65, dtype=np.uint8)[:, None, None])
    with pytest.raises(VesselSegError, match="label map"):
        segment(labels)
    assert segment(labels, modality="tof").mask.any()


def test_a_blank_scan_gives_an_empty_mask_and_a_warning(tof):
    result = segment(with_values(tof, np.zeros_like(tof.values)))
    assert not result.mask.any()
    assert "No vessels" in result.warnings[-1]


def test_a_real_t1_is_refused(real_data):
    with pytest.raises(VesselSegError, match="does not look like an angiogram"):
        segment(read_scan(real_data / "mr/t1-head.nii.gz"))


@pytest.mark.parametrize("name", ["cta/avm-subtracted", "evaluation-only/tof-background-zeroed"])
def test_real_scans_on_a_zero_background_run_as_tof_with_a_warning(real_data, name):
    scan = read_scan(real_data / f"{name}.nii.gz")
    result = segment(scan)
    assert "background is zero" in result.warnings[0]
    assert result.mask[scan.values > 0.75 * scan.values.max()].mean() > 0.9


def test_the_real_labelled_tof_is_found_whole(real_data):
    result = segment(read_scan(real_data / "tof/icbm-0656.nii.gz"))
    label = read_scan(real_data / "tof/icbm-0656-label.nii.gz").values > 0
    assert ndimage.maximum_filter(result.mask, 3)[label].mean() > 0.95
    assert result.mask.sum() < 2.8 * label.sum()


@pytest.mark.parametrize("seed", range(10))
def test_crops_of_real_scans_get_their_modality_or_a_warning(real_data, seed):
    rng = np.random.default_rng(seed)
    path, name = (("tof/icbm-0590", "tof"), ("ct/visible-female-head", "cta"))[seed % 2]
    scan = read_scan(real_data / f"{path}.nii.gz")
    starts = np.array(scan.values.shape) // 2 + rng.integers(-40, 10, 3)
    modality = decide_modality(cropped(scan, tuple(slice(start, start + 50) for start in starts)))
    assert modality.name == name or "fit both" in modality.warnings[0]
