"""Tracing a missed vessel, and isolating a tree."""

import numpy as np
import pytest
from scipy import ndimage

from VesselSegLogic import Scan, VesselSegError, read_scan
from VesselSegLogic.analysis.isolate import isolate
from VesselSegLogic.analysis.trace import NoContrastError, trace
from VesselSegLogic.analysis.voxels import values_at
from VesselSegLogic.metrics import dice
from VesselSegLogic.writing import write_image

from .shapes import GRIDS, around, drawn, helix, line

ARC = helix(turns=0.4, radius=10, pitch=20)


def imaged(mask, tissue, contrast, noise):
    values = tissue + contrast * ndimage.gaussian_filter(mask.values.astype(float), 0.35 / mask.spacing)
    return Scan(values + np.random.default_rng(0).normal(0, noise, values.shape), mask.affine)


@pytest.mark.parametrize("axes", GRIDS.values(), ids=GRIDS)
@pytest.mark.parametrize(("radius", "modality", "tissue", "contrast"), [(0.7, "tof", 100, 90), (2, "cta", 40, 300)])
def test_a_curved_vessel_is_traced_at_its_calibre(axes, radius, modality, tissue, contrast):
    vessel = drawn(around(ARC, radius), axes, 18)
    found, mask = (
        trace(imaged(vessel, tissue, contrast, 9), ARC[0], ARC[-1], modality=modality),
        np.zeros_like(vessel.values),
    )
    mask[found.box] = found.mask
    assert dice(mask, vessel.values) > 0.8


@pytest.mark.parametrize("noise", [0, 9])
def test_a_gap_of_four_millimetres_stops_the_trace_and_is_shown_and_one_of_one_does_not(noise):
    def with_gap(mm):
        tube = around(ARC, 1.2)
        return imaged(
            drawn(lambda p: tube(p) & (np.linalg.norm(p - ARC[1000], axis=1) > mm / 2 + 0.15), GRIDS["isotropic"], 18),
            100,
            300,
            noise,
        )

    with pytest.raises(NoContrastError) as stop:
        trace(with_gap(4), ARC[0], ARC[-1])
    assert np.linalg.norm(stop.value.place - ARC[1000]) < 1.5
    assert trace(with_gap(1), ARC[0], ARC[-1]).mask.any()


def test_nothing_is_traced_through_plain_tissue_or_along_bone():
    plate = drawn(lambda p: np.abs(p[:, 1]) < 2, GRIDS["isotropic"], 18)
    for scan, modality in ((imaged(plate, 100, 0, 9), "tof"), (imaged(plate, 40, 1400, 9), "cta")):
        with pytest.raises(NoContrastError):
            trace(scan, (-8, 2.2, 0), (8, 2.2, 0), modality=modality)
    with pytest.raises(VesselSegError, match="outside the scan"):
        trace(scan, (0, 0, 0), (0, 0, 40))


def touching_pair():
    artery = np.vstack([line((0, 0, -20), (0, 0, 20)), line((0, 0, 5), (-15, 0, 15))])
    shapes = around(artery, 1.5), around(line((5, -20, 0), (5, 20, 0)), 2.5), around(line((0, 0, 0), (5, 0, 0)), 0.6)
    return [
        drawn(shape, GRIDS["anisotropic"])
        for shape in (shapes[0], lambda p: shapes[0](p) | shapes[1](p) | shapes[2](p))
    ]


def test_a_tree_is_cut_from_a_vein_at_their_contact_wherever_the_points_are():
    artery, both = touching_pair()
    for keep, remove in (((1.4, 0, -19), (5, 1, 2.3)), ((0, 0, 1), (5, 19, 0))):
        assert dice(isolate(both, keep, remove), artery.values) > 0.99
    with pytest.raises(VesselSegError, match="from any vessel"):
        isolate(both, (20, 20, 20), ())


def test_both_work_from_the_command_line(tmp_path, vesselseg):
    artery, both = touching_pair()
    write_image(both, tmp_path / "both.nrrd")
    assert (
        vesselseg(
            "isolate", tmp_path / "both.nrrd", "--keep", 0, 0, -15, "--remove", 5, 9, 0, "--output", tmp_path / "a.nrrd"
        )[0]
        == 0
    )
    assert dice(read_scan(tmp_path / "a.nrrd").values, artery.values) > 0.99

    write_image(imaged(both, 100, 400, 9), tmp_path / "scan.nrrd")
    points = ("--from", 5, -18, 0, "--to", 5, -4, 0)
    assert (
        vesselseg(
            "trace", tmp_path / "a.nrrd", "--scan", tmp_path / "scan.nrrd", *points, "--output", tmp_path / "b.nrrd"
        )[0]
        == 0
    )
    assert values_at(read_scan(tmp_path / "b.nrrd"), np.array([(5, -10, 1.5), (5, 10, 0), (0, 0, 15)])).tolist() == [
        1,
        0,
        1,
    ]
