import csv
import math

import numpy as np
import pytest
import SimpleITK as sitk
import torch
from monai.losses.cldice import soft_skel
from monai.metrics import compute_hausdorff_distance
from scipy import ndimage, stats
from skimage.measure import label as numbered
from sklearn import metrics as reference

from VesselSegLogic import Scan
from VesselSegLogic.metrics import all_metrics, cl_dice, precision_recall
from VesselSegLogic.normalisation import bounding_box
from VesselSegLogic.writing import write_image

from .helpers import cropped, reordered, with_values

SPACING = np.array([0.9, 0.4, 0.55])


def probability_and_label(seed):
    rng = np.random.default_rng(seed)
    field, noise = (ndimage.gaussian_filter(rng.standard_normal((20, 26, 30)), sigma) for sigma in (1.5, 1))
    return np.clip(np.round(6 * field + 2 * noise, 2), 0, 1).astype(np.float32), field > 0.09


def image(values):
    return Scan(values.astype(np.uint8) if values.dtype == bool else values, np.diag([*SPACING[::-1], 1]))


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("seed", range(4))
def test_each_metric_equals_an_independent_librarys(seed):
    probability, label = probability_and_label(seed)
    mask = probability > 0.5
    flat = label.ravel(), mask.ravel()
    tensors = [torch.from_numpy(array)[None, None] for array in (mask, label)]

    def hausdorff(percentile):
        return compute_hausdorff_distance(*tensors, True, percentile=percentile, spacing=SPACING.tolist()).item()

    def millilitres(array):
        shapes, itk_image = sitk.LabelShapeStatisticsImageFilter(), sitk.GetImageFromArray(array.astype(np.uint8))
        itk_image.SetSpacing(SPACING[::-1].tolist())
        shapes.Execute(itk_image)
        return shapes.GetPhysicalSize(1) / 1000

    expected = {
        "dice": reference.f1_score(*flat),
        "iou": reference.jaccard_score(*flat),
        "precision": reference.precision_score(*flat),
        "recall": reference.recall_score(*flat),
        "specificity": reference.recall_score(*flat, pos_label=False),
        "pr_area": reference.average_precision_score(label.ravel(), probability.ravel()),
        "volume_difference_ml": millilitres(mask) - millilitres(label),
        "volume_difference_percent": 100 * (millilitres(mask) / millilitres(label) - 1),
        "hausdorff_mm": hausdorff(None),
        "hausdorff_95_mm": hausdorff(95),
        "pieces_error": abs(numbered(mask).max() - numbered(label).max()),
    }
    figures = all_metrics(mask, label, SPACING, precision_recall(probability, label))
    assert {name: figures[name] for name in figures if name != "cl_dice"} == pytest.approx(expected, rel=1e-5)
    precision, recall, thresholds = reference.precision_recall_curve(label.ravel(), probability.ravel())
    np.testing.assert_allclose(
        precision_recall(probability, label), [thresholds[::-1], precision[-2::-1], recall[-2::-1]]
    )


def test_cl_dice_counts_length_and_not_width_as_monais_does():
    label, mask = np.zeros((2, 16, 16, 128), bool)
    label[6:9, 6:9, 4:124], mask[5:10, 5:10, 4:64] = True, True
    one_hot = [torch.from_numpy(np.stack([~array, array])).float()[None] for array in (label, mask)]
    assert cl_dice(mask, label) == pytest.approx(2 / 3, abs=0.02)
    assert cl_dice(mask, label) == pytest.approx(soft_cl_dice(*(array[:, 1:] for array in one_hot)), abs=0.02)


def soft_cl_dice(first, second):
    shares = [
        (soft_skel(one, 5) * other).sum() / soft_skel(one, 5).sum() for one, other in ((first, second), (second, first))
    ]
    return stats.hmean(shares)


def test_empty_masks_have_defined_figures():
    empty, full = np.zeros((8, 8, 8), bool), np.pad(np.ones((4, 4, 4), bool), 2)
    overlaps = ("dice", "iou", "precision", "recall", "cl_dice")
    for mask, label, overlap, distance in (
        (empty, empty, 1, 0),
        (empty, full, 0, math.inf),
        (full, empty, 0, math.inf),
    ):
        figures = all_metrics(mask, label, SPACING)
        assert [figures[name] for name in overlaps] == [overlap] * len(overlaps)
        assert figures["hausdorff_mm"] == figures["hausdorff_95_mm"] == distance
        assert not np.isnan(list(figures.values())).any()
    assert all_metrics(full, full, SPACING)["cl_dice"] == 1


def test_a_pair_scores_the_same_cropped_or_stored_along_other_axes(tmp_path, vesselseg, tof, tof_result, truth):
    mask, label = with_values(tof, tof_result.mask), with_values(tof, truth.astype(np.uint8))
    images = {"mask": mask, "label": label, "turned": reordered(label, (1, 2, 0), (0, 2))}
    images |= {f"{name}-cut": cropped(images[name], bounding_box(images[name].values)) for name in ("mask", "label")}
    images["shifted"] = Scan(label.values, label.affine + 0.2 * np.eye(4, k=3))
    for name, content in images.items():
        write_image(content, tmp_path / f"{name}.nii")

    def evaluate(*names):
        return vesselseg("evaluate", *(tmp_path / f"{name}.nii" for name in names))

    status, text = evaluate("mask", "label")
    assert (status, float(text.split()[1])) == (
        0,
        pytest.approx(reference.f1_score(truth.ravel(), mask.values.ravel()), abs=1e-4),
    )
    assert evaluate("mask", "turned") == evaluate("mask", "label-cut") == evaluate("mask-cut", "label") == (0, text)
    status, text = evaluate("mask", "shifted")
    assert status == 1 and "same grid" in text


def test_two_methods_are_compared_case_by_case(tmp_path, vesselseg):
    for seed in range(5):
        probability, label = probability_and_label(seed)
        write_image(image(label), tmp_path / f"labels/case{seed}.nii.gz")
        write_image(image(probability), tmp_path / f"ours/case{seed}_0000.nrrd")
        write_image(image(probability > 0.7), tmp_path / f"theirs/Case{seed}-seg.nii")
    command = ("evaluate", tmp_path / "ours", tmp_path / "labels", "--compare", tmp_path / "theirs")
    assert vesselseg(*command, "--output", tmp_path / "out")[0] == 0
    cases, summary = table(tmp_path / "out/cases.csv"), table(tmp_path / "out/metrics.csv")[0]
    ours, theirs = ([float(row["dice"]) for row in cases if row["method"] == method] for method in ("mask", "other"))
    test = stats.ttest_rel(ours, theirs)
    expected = [*stats.ttest_1samp(ours, 0).confidence_interval(), *test.confidence_interval(), test.pvalue]
    assert [
        float(summary[name]) for name in ("low", "high", "difference_low", "difference_high", "p")
    ] == pytest.approx(expected)
    assert len(table(tmp_path / "out/precision-recall.csv")) > 300

    for seed in (1, 3):
        (tmp_path / f"ours/case{seed}_0000.nrrd").unlink()
    status, text = vesselseg(*command)
    assert status == 1 and text.count("has no mask") == 2
