import subprocess
import sys

import numpy as np
import pytest
import torch
from scipy import ndimage
from scipy.spatial.transform import Rotation

from VesselSegLogic import Cancelled, Scan, VesselSegError, read_scan, segment
from VesselSegLogic.devices import cpu_threads
from VesselSegLogic.inference import vessel_probability
from VesselSegLogic.metrics import dice
from VesselSegLogic.model import load_model
from VesselSegLogic.networks import int8
from VesselSegLogic.samples import sample_paths
from VesselSegLogic.tiles import plan_tiles
from VesselSegLogic.weights import bundled_path

from .helpers import CHECKOUT, agreement, cropped, reordered, resampled, with_values

CPU = torch.device("cpu")


@pytest.fixture(params=["tof", "cta"])
def case(request):
    return request.getfixturevalue(request.param), request.getfixturevalue(f"{request.param}_result")


def test_the_mask_is_right_binary_and_on_the_scans_grid(case, truth):
    scan, result = case
    assert dice(result.mask, truth) > 0.87
    assert (result.mask.dtype, result.mask.shape, result.mask.max()) == (np.uint8, scan.values.shape, 1)
    assert not result.warnings


@pytest.mark.parametrize("seed", range(6))
def test_axis_order_handedness_and_tilt_change_no_voxel(case, seed):
    scan, result = case
    rng = np.random.default_rng(seed)
    order, flips = tuple(rng.permutation(3)), np.flatnonzero(rng.random(3) < 0.5)
    tilt = np.eye(4)
    tilt[:3, :3] = Rotation.from_rotvec(rng.uniform(-0.3, 0.3, 3)).as_matrix()
    stored = reordered(scan, order, flips)
    mask = segment(Scan(stored.values, tilt @ stored.affine)).mask
    np.testing.assert_array_equal(mask, reordered(with_values(scan, result.mask), order, flips).values)


@pytest.mark.parametrize("seed", range(4))
def test_any_spacing_gives_the_same_vessels_in_the_same_place(case, seed):
    scan, result = case
    spacing = np.random.default_rng(seed).uniform(0.25, (0.95, 0.7, 0.7))
    affine = scan.affine @ np.diag([*(spacing / scan.spacing)[::-1], 1])
    shape = tuple((scan.values.shape * scan.spacing / spacing).astype(int))
    other = segment(Scan(resampled(scan, affine, shape, order=3), affine))
    assert other.mask.shape == shape
    assert agreement(other, result) > 0.88


@pytest.mark.parametrize("seed", range(3))
def test_padding_changes_nothing(case, seed):
    scan, result = case
    widths = np.random.default_rng(seed).integers(0, 20, (3, 2))
    fill = 0 if result.modality.name == "tof" else (-1024, -2000, -3024)[seed]
    mask = segment(with_values(scan, np.pad(scan.values, widths, constant_values=fill))).mask
    np.testing.assert_array_equal(mask, np.pad(result.mask, widths))


def test_a_tof_padded_with_a_negative_value_keeps_its_contrast(tof, tof_result):
    mask = segment(with_values(tof, np.pad(tof.values, 5, constant_values=-2000))).mask
    assert dice(mask, np.pad(tof_result.mask, 5)) > 0.99


@pytest.mark.parametrize("dtype", ["uint16", "int32", "int64", "float32", "float64", ">i2"])
def test_the_pixel_type_changes_nothing(tof, tof_result, dtype):
    np.testing.assert_array_equal(segment(with_values(tof, tof.values.astype(dtype))).mask, tof_result.mask)


@pytest.mark.parametrize("change", [lambda v: v * 0.001, lambda v: v * 1000.0, lambda v: (v - v.mean()) / v.std()])
def test_the_mr_intensity_scale_does_not_matter(tof, tof_result, change):
    result = segment(with_values(tof, change(tof.values)))
    assert result.modality.name == "tof"
    assert dice(result.mask, tof_result.mask) > 0.98


@pytest.mark.parametrize("modality", ["tof", "cta"])
def test_tiles_and_fast_precision_agree_with_one_dense_float32_pass(modality):
    scan, model = read_scan(sample_paths(modality)[0]), load_model(bundled_path(modality))
    dense = vessel_probability(scan, model, CPU, precision=torch.float32)
    assert dice(vessel_probability(scan, model, CPU, tile_voxels=64**3) > 127, dense > 127) > 0.98


@pytest.mark.parametrize("modality", ["tof", "cta"])
@pytest.mark.parametrize("precision", [torch.int8, torch.float16])
def test_each_number_format_gives_the_mask_of_float32(modality, precision):
    if precision == torch.int8 and not int8.is_available():
        pytest.skip("this torch or CPU has no fast int8")
    scan, model = (
        cropped(read_scan(sample_paths(modality)[0]), np.s_[24:56, 24:72, 8:56]),
        load_model(bundled_path(modality)),
    )
    exact, fast = (vessel_probability(scan, model, CPU, precision=kind) for kind in (torch.float32, precision))
    assert not np.array_equal(exact, fast)
    assert dice(exact > 127, fast > 127) > 0.99


@pytest.mark.parametrize("seed", range(20))
def test_cores_cover_the_tissue_once_inside_aligned_windows(seed):
    rng = np.random.default_rng(seed)
    tissue = ndimage.maximum_filter(rng.random(rng.integers(4, 90, 3)) < 0.0005, 5)
    covered = np.zeros(tissue.shape, int)
    for tile in plan_tiles(tissue, 8, most_voxels=56**3):
        covered[tile.core] += 1
        assert all(part.start % 8 == part.stop % 8 == 0 for part in tile.window)
        assert np.zeros(tile.shape)[tile.core_in_window].shape == covered[tile.core].shape
        assert np.prod(tile.shape) <= 64**3
    assert covered.max() <= 1
    assert covered[tissue].all()


def test_a_region_agrees_with_the_whole_run_and_is_empty_outside(case):
    scan, result = case
    region = np.s_[21:60, 3:40, 5:47]
    mask = segment(scan, region=region).mask
    assert dice(mask[region], result.mask[region]) > 0.98
    assert mask.sum() == mask[region].sum()
    with pytest.raises(VesselSegError, match="outside the scan"):
        segment(scan, region=np.s_[500:600, :, :])


@pytest.mark.parametrize("box", [np.s_[36:48, :, :], np.s_[34:47, 0:19, 25:46]])
def test_a_thin_slab_or_tiny_crop_runs_with_a_warning(tof, tof_result, box):
    result = segment(cropped(tof, box))
    assert "covers only" in result.warnings[0]
    assert dice(result.mask, tof_result.mask[box]) > 0.85


def test_progress_rises_to_the_end_and_cancel_stops_the_run(tof):
    shares = []
    segment(tof, progress=lambda _, share: shares.append(share))
    assert shares == sorted(shares)
    assert shares[-1] == 1
    shares.clear()
    with pytest.raises(Cancelled):
        segment(tof, progress=lambda _, share: shares.append(share), cancelled=lambda: bool(shares))
    assert shares == [0]


def test_sensitivity_adds_and_drops_faint_branches_and_leaves_thick_ones_as_wide(tof_result):
    def tube(y, radius, peak):
        return peak / (1 + np.exp(2.5 * (np.hypot(*(np.ogrid[-y : 60 - y, -10:10])) - radius)))

    section = tube(10, 4, 255) + tube(30, 1.6, 200)
    probability = np.repeat(section[None], 60, axis=0)
    probability[30, 14:55, 10] = np.maximum(probability[30, 14:55, 10], 70)  # a faint branch of the thick tube
    low, usual, high = (tof_result.rule.apply(probability.astype(np.uint8), 0.2, value) for value in (0, 50, 100))
    assert [mask[30, 50, 10] for mask in (low, usual, high)] == [0, 0, 1]
    assert [mask[10, 30, 10] for mask in (low, usual, high)] == [0, 0, 1]
    assert low[10, :20].sum() == usual[10, :20].sum() == high[10, :20].sum()


def test_over_its_whole_range_sensitivity_moves_thick_vessels_by_under_half_a_voxel(case):
    scan, result = case
    thick = ndimage.binary_opening(result.mask, ndimage.iterate_structure(ndimage.generate_binary_structure(3, 1), 2))
    around = ndimage.maximum_filter(thick, 5)
    low, high = (result.rule.apply(result.probability, scan.voxel_mm3, value)[around].sum() for value in (0, 100))
    wall_voxels = (ndimage.binary_dilation(thick) & ~thick).sum()
    assert 0 <= 2 * (high - low) / wall_voxels < 0.5


def test_importing_the_package_loads_no_torch():
    code = "import sys; from VesselSegLogic import read_scan, run_batch; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], cwd=CHECKOUT).returncode == 0


@pytest.mark.parametrize(("quota", "most"), [("50000 100000", 1), ("max 100000", torch.get_num_threads())])
def test_threads_keep_within_a_containers_quota(tmp_path, monkeypatch, quota, most):
    (tmp_path / "cpu.max").write_text(quota)
    monkeypatch.setattr("VesselSegLogic.devices.CPU_QUOTA", tmp_path / "cpu.max")
    with cpu_threads(None):
        assert torch.get_num_threads() == most
