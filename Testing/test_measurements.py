import csv

import numpy as np
import pytest
from scipy import ndimage
from skimage.measure import euler_number

from VesselSegLogic import Scan
from VesselSegLogic.analysis.measurements import measure
from VesselSegLogic.analysis.thinning import skeleton
from VesselSegLogic.analysis.voxels import Voxels
from VesselSegLogic.writing import write_image

from .shapes import GRIDS, around, drawn, helix, length_of, line, rod, traced_tree

FORK = [line((0, 0, 0), end) for end in ((0, 0, -22), (13, 0, 17), (-13, 3, 17))]
SLANT = line((-10, -9, -15), (10, 8, 15))
SHAPES = {  # the shape, its branches, its length and its radius
    "rod of even width": (rod(lambda _: 1.5), 1, 40, 1.5),
    "rod across": (rod(lambda _: 3, axis=0), 1, 40, 3),
    "slanted with round ends": (around(SLANT, 2), 1, length_of(SLANT), 2),
    "helix": (around(helix(), 1.5), 1, length_of(helix()), 1.5),
    "ring": (around(helix(1, 12, 0), 1.5), 1, 24 * np.pi, 1.5),
    "fork": (around(np.vstack(FORK), 1.5), 3, sum(map(length_of, FORK)), 1.5),
}
on_each_grid = pytest.mark.parametrize("axes", GRIDS.values(), ids=GRIDS)


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@on_each_grid
@pytest.mark.parametrize(("shape", "branches", "length", "radius"), SHAPES.values(), ids=SHAPES)
def test_analytic_shapes_get_their_branches_length_and_radius(axes, shape, branches, length, radius):
    measured = measure(drawn(shape, axes))
    tree = measured.tree_rows[0]
    assert (tree["branches"], tree["junctions"], tree["pieces"]) == (branches, branches // 3, 1)
    assert tree["length_mm"] == pytest.approx(length, rel=0.03)
    for row in measured.branch_rows:
        assert row["mean_radius_mm"] == pytest.approx(radius, rel=0.07)
        assert row["narrowing_percent"] < 15


def test_the_centreline_is_in_patient_space_within_a_fraction_of_a_voxel():
    points = measure(drawn(around(helix(), 1.5), GRIDS["left-handed"])).branches[0].points
    assert np.linalg.norm(points[:, None] - helix(), axis=2).min(axis=1).mean() < 0.1


def test_tortuosity_of_a_line_a_helix_and_a_ring():
    expected = {"rod across": 1, "helix": length_of(helix()) / 28, "ring": np.pi / 2}
    for name, tortuosity in expected.items():
        assert measure(drawn(SHAPES[name][0], GRIDS["isotropic"])).branch_rows[0]["tortuosity"] == pytest.approx(
            tortuosity, rel=0.03
        )


@on_each_grid
def test_a_stenosis_is_measured_and_a_taper_or_a_sac_is_none(axes):
    def narrowings(shape):
        return [row["narrowing_percent"] or 0 for row in measure(drawn(shape, axes)).branch_rows]

    assert narrowings(rod(lambda z: 3 - 1.5 * np.exp(-((z / 3) ** 2)))) == [pytest.approx(50, abs=5)]
    assert max(narrowings(rod(lambda z: 2.3 - z / 25))) < 15
    for size in (2, 3.5):
        assert max(narrowings(lambda p, r=size: rod(lambda _: 2)(p) | (np.linalg.norm(p - (r, 0, 0), axis=1) < r))) < 15


def test_a_thin_vessel_is_flagged_and_gets_no_narrowing():
    (row,) = measure(drawn(around(SLANT, 0.6), GRIDS["isotropic"])).branch_rows
    assert (row["below_resolution"], row["narrowing_percent"]) == ("yes", None)


def test_bumps_pinholes_and_specks_add_no_branch():
    mask = drawn(rod(lambda _: 2.5), GRIDS["isotropic"])
    rng = np.random.default_rng(0)
    mask.values[ndimage.binary_dilation(mask.values) & (rng.random(mask.values.shape) < 0.1)] = 1
    mask.values[50, 53, 53], mask.values[3, 3, 3] = 0, 1
    assert measure(mask).tree_rows[0]["branches"] == 1


@pytest.mark.parametrize("seed", range(8))
def test_thinning_keeps_pieces_and_loops_and_any_mask_can_be_measured(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal((30, 30, 30)), 0.5 + seed / 4)
    mask = Scan(ndimage.binary_fill_holes(noise > noise.std()).astype(np.uint8), np.diag([0.4, 0.5, 0.9, 1]))
    voxels = Voxels(mask)
    thin = voxels.as_mask(skeleton(voxels))
    assert euler_number(thin, 3) == euler_number(mask.values, 3)
    assert ndimage.label(thin, np.ones((3, 3, 3)))[1] == measure(mask).tree_rows[0]["pieces"]
    assert all(
        np.isfinite([row["length_mm"], row["mean_radius_mm"], row["tortuosity"]]).all()
        for row in measure(mask).branch_rows
    )


def test_real_traced_trees_keep_their_length(real_data):
    for path in sorted(real_data.glob("trees/*.swc"))[::30]:
        mask, length = traced_tree(path)
        assert measure(mask).tree_rows[0]["length_mm"] == pytest.approx(length, rel=0.1)


def test_a_label_map_on_another_grid_gives_a_row_per_label(tmp_path, vesselseg):
    write_image(drawn(rod(lambda _: 2), GRIDS["isotropic"]), tmp_path / "mask.nrrd")
    region = drawn(lambda p: 3 * (p[:, 2] > 10) + 7 * (p[:, 2] < 0) + 9 * (p[:, 2] > 24), np.diag([2.0, 2, 2]), 28)
    write_image(region, tmp_path / "labels.nrrd")
    assert (
        vesselseg("measure", tmp_path / "mask.nrrd", "--region", tmp_path / "labels.nrrd", "--output", tmp_path)[0] == 0
    )
    lengths = {row["region"]: float(row["length_mm"]) for row in rows_of(tmp_path / "summary.csv")}
    assert lengths == pytest.approx({"3": 10, "7": 20, "12": 0}, abs=0.6)
    assert sorted(row["region"] for row in rows_of(tmp_path / "branches.csv")) == ["3", "7"]


@pytest.mark.parametrize("ending", [".nii.gz", ".seg.nrrd", ".mha"])
def test_the_summary_says_how_the_mask_was_made_and_whether_it_was_edited(tmp_path, tof_result, vesselseg, ending):
    import SimpleITK as sitk

    def method():
        vesselseg("measure", tmp_path / f"mask{ending}", "--output", tmp_path)
        (row,) = rows_of(tmp_path / "summary.csv")
        return [row[name] for name in ("spacing_mm", "coverage_mm", "model_hash", "sensitivity", "edited")]

    tof_result.save(tmp_path / f"mask{ending}")
    assert method() == ["0.50 x 0.50 x 0.60", "38 x 34 x 38", tof_result.provenance.model_hash, "50", "no"]
    image = sitk.ReadImage(tmp_path / f"mask{ending}")
    image[1, 1, 1] = 1
    sitk.WriteImage(image, tmp_path / f"mask{ending}")
    assert method()[-1] == "yes"


def test_an_empty_or_float_mask_is_measured_and_a_scan_is_refused(tmp_path, tof, vesselseg):
    mask = drawn(rod(lambda _: 2), GRIDS["isotropic"])
    for factor, branches in ((0, "0"), (0.9999, "1")):
        write_image(Scan(mask.values * np.float32(factor), mask.affine), tmp_path / "mask.nii")
        assert vesselseg("measure", tmp_path / "mask.nii", "--output", tmp_path)[0] == 0
        assert rows_of(tmp_path / "summary.csv")[0]["branches"] == branches
    write_image(tof, tmp_path / "scan.nii")
    assert "many values of a scan" in vesselseg("measure", tmp_path / "scan.nii", "--output", tmp_path)[1]
