import numpy as np
import pytest
from scipy import ndimage

from training.partial_labels import BACKGROUND, UNKNOWN, VESSEL, label_by_rule
from training.simulation.anatomy import random_vessels
from training.simulation.brava import tree_from_swc
from training.simulation.cta import CtaSimulator
from training.simulation.fields import blur, smooth_noise
from training.simulation.real_lumen import TRUNK, Angiogram
from training.simulation.render import render
from training.simulation.scene import Block, Emphasis
from training.simulation.tof import TofSimulator
from training.simulation.vessels import Kind, Vessel, evenly_spaced, occluded, recalibred
from training.sources import Sources, gather, load_sources, pack
from VesselSegLogic import Scan, read_scan
from VesselSegLogic.writing import write_image

SPACING = np.array([0.6, 0.45, 0.45])


def straight(radius):
    points = evenly_spaced(np.array([[-8, 6.0, 7.0], [32, 15.0, 13.0]]), 0.01)
    return Vessel(points, np.full(len(points), radius), np.ones(len(points)))


def lumen_of(vessel):
    return render(np.random.default_rng(0), [vessel], (40, 48, 48), SPACING)


@pytest.mark.parametrize("radius", [0.15, 0.3, 0.6, 1.5, 5.0])
def test_partial_volume_adds_up_to_the_tubes_volume(radius):
    length = 24 * np.linalg.norm([40, 9, 6]) / 40
    assert lumen_of(straight(radius)).fraction().sum() * SPACING.prod() == pytest.approx(
        np.pi * radius**2 * length, rel=0.15
    )


@pytest.mark.parametrize("radius", [0.5, 1.0, 2.5])
def test_the_label_lies_at_half_the_blurred_contrast(radius):
    lumen, block = lumen_of(straight(radius)), Block((40, 48, 48), SPACING, 0.8)
    image = blur(lumen.fraction(), block.blur_voxels)
    at_half = image > 0.5 * np.median(image.max(axis=(1, 2)))
    assert np.sum(lumen.label(block.blur_mm) > 0.5) == pytest.approx(at_half.sum(), rel=0.15)


def test_a_stenosis_stays_connected_and_an_occlusion_does_not():
    def pieces(vessel):
        return ndimage.label(lumen_of(vessel).label(0.3) > 0.5, np.ones((3, 3, 3)))[1]

    assert pieces(recalibred(straight(1.5), 80, 0.15, 6)) == 1
    assert pieces(occluded(straight(1.5), 80, 3)) == 2


def test_a_rough_wall_moves_both_ways_and_leaves_the_vessel_whole():
    smooth = lumen_of(straight(1.5))
    for seed in range(5):
        before, after = smooth.distance < 0, smooth.roughened(np.random.default_rng(seed)).distance < 0
        assert (before & ~after).any()
        assert (after & ~before).any()
        assert after.sum() == pytest.approx(before.sum(), rel=0.25)
        assert after[smooth.distance < -1].all()


@pytest.mark.parametrize("seed", range(4))
def test_a_lumen_cut_from_an_angiogram_is_a_shrunken_tube_with_true_distances(seed):
    spacing = np.array([1.0, 0.55, 0.55])
    z, y = np.ogrid[-40:40, -72:72]
    section = np.clip(0.5 + 3 - np.hypot(z * spacing[0], y * spacing[1]), 0, 1)  # 3 mm in radius
    angiogram = Angiogram(np.repeat(np.uint8(TRUNK * section)[..., None], 144, axis=2), spacing)
    lumen = angiogram.lumen(np.random.default_rng(seed), Block((40, 48, 48), SPACING, 0.5), Kind.VEIN)
    inside = lumen.distance < 0
    assert ndimage.label(inside)[1] == 1
    assert 3 / 1.8 - 0.4 < np.median(lumen.radius[inside]) < 3.1
    beside = (lumen.distance > 0.6) & (lumen.distance < 2)
    slope = np.linalg.norm(np.gradient(lumen.distance, *SPACING), axis=0)
    assert np.median(slope[beside]) == pytest.approx(1, abs=0.15)

    both = lumen_of(straight(1.0)).joined(lumen)
    np.testing.assert_array_equal(both.distance < 0, inside | (lumen_of(straight(1.0)).distance < 0))
    assert set(both.kind[both.distance < 0]) == {Kind.ARTERY, Kind.VEIN}


def test_the_generator_spans_the_calibres_and_kinds():
    rng = np.random.default_rng(0)
    block = Block((80, 80, 80), SPACING, 0.5)
    vessels = [one for _ in range(60) for one in random_vessels(rng, block, [], carotid_share=0.3, thin_trees=2)]
    diameters = 2 * np.concatenate([vessel.radii for vessel in vessels if vessel.kind != Kind.SAC])
    assert diameters.min() == pytest.approx(0.3)
    assert diameters.max() > 8
    assert {vessel.kind for vessel in vessels} == set(Kind)


@pytest.mark.parametrize("simulator", [TofSimulator, CtaSimulator])
def test_patches_follow_their_seed_and_vessels_are_brighter_than_what_is_beside_them(simulator):
    def patch(seed):
        rng, made = np.random.default_rng(seed), simulator(Sources(), Emphasis(thin_weight=1, bone_weight=1))
        return made.patch(rng, made.scene(rng, Block.random(rng, (48, 48, 48), [0.4, 0.6])), (40, 40, 40))

    patches = [patch(seed) for seed in range(12)]
    np.testing.assert_array_equal(patch(3), patches[3])
    assert np.isfinite(patches).all()
    brighter = [
        np.median(image[label > 0.9]) > np.percentile(image[ndimage.maximum_filter(label, 7) - label > 0.99], 30)
        for image, label, _ in patches
        if (label > 0.9).sum() > 50
    ]
    assert len(brighter) > 6
    assert np.mean(brighter) > 0.8


def test_partial_labels_mark_a_vessels_core_leave_its_edge_and_call_brain_background():
    lumen = lumen_of(straight(1.2))
    brains = np.pad(
        1 + 0.06 * smooth_noise(np.random.default_rng(0), (40, 48, 48), 0.4) + 4 * blur(lumen.fraction(), 0.6), 2
    )
    labels = label_by_rule(np.minimum(brains, 2.1))[2:-2, 2:-2, 2:-2][4:-4]
    distance = lumen.distance[4:-4]
    assert np.mean(labels[distance < -0.6] == VESSEL) > 0.95
    assert np.mean(labels[(distance > 0.3) & (distance < 0.6)] == UNKNOWN) > 0.8
    assert np.mean(labels[distance > 3] == BACKGROUND) > 0.9


def test_every_traced_tree_gives_unbroken_chains_with_positive_radii(real_data):
    for path in sorted(real_data.glob("trees/*.swc")):
        tree = tree_from_swc(np.loadtxt(path))
        steps = np.linalg.norm(np.diff(tree.spheres[:, :3], axis=0), axis=1)[np.diff(tree.chains) == 0]
        assert steps.max() < 0.3
        assert tree.spheres[:, 3].min() > 0.3


def test_a_labelled_scan_is_held_out_and_the_packed_file_equals_the_folder(tmp_path, tof):
    for name in ("free", "yardstick", "yardstick-label"):
        write_image(tof, tmp_path / "tof" / f"{name}.nii.gz")
    arrays = gather(tmp_path)
    pack(arrays, tmp_path / "packed.npz")
    assert set(arrays) == {"tof/free", "tof-labels/free"}
    np.testing.assert_array_equal(load_sources(tmp_path / "packed.npz").tof_heads[0].values, arrays["tof/free"])


def test_only_a_subtracted_cta_gives_lumens(tmp_path, cta):
    write_image(cta, tmp_path / "cta" / "whole.nii.gz")
    write_image(Scan(400 * lumen_of(straight(2)).fraction(), np.diag([*SPACING[::-1], 1])), tmp_path / "cta/cut.nii.gz")
    (angiogram,) = load_sources(tmp_path).angiograms
    assert angiogram.values.max() == pytest.approx(TRUNK, abs=2)
    np.testing.assert_allclose(angiogram.spacing, SPACING, rtol=1e-5)


def test_a_real_ct_gives_sharp_skull_base_blocks(real_data):
    from training.simulation.real_ct import CtHead

    head = CtHead(read_scan(real_data / "ct/visible-female-head.nii.gz").values[70:, 150:340, 180:335])
    tissue = head.tissue(np.random.default_rng(0), Block((48, 48, 48), SPACING, 0.5), skull_base_share=1)
    assert np.mean(tissue.hu > 300) > 0.05
    assert np.abs(np.diff(tissue.hu)).max() > 800  # from soft tissue to cortex within a voxel or two
