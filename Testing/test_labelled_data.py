import csv
import json

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

from training import cli
from training.data.cohort import Cohort
from training.data.folds import folds_of
from training.data.pairs import Pair, find_pairs, patient_of
from training.recipe import load_recipe
from training.simulation.scene import Emphasis
from VesselSegLogic import Scan, VesselSegError, run_batch, segment
from VesselSegLogic.batch.records import record_verdict
from VesselSegLogic.metrics import dice
from VesselSegLogic.model import load_model
from VesselSegLogic.normalisation import bounding_box
from VesselSegLogic.writing import write_image

from .helpers import cropped, reordered, with_values

SETTINGS = load_recipe("tof").model


@pytest.fixture
def label(tof, truth):
    return with_values(tof, truth.astype(np.uint8))


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def prepare(folder, **options):
    return Cohort.prepare(folder, folder / ".store", SETTINGS, report=lambda _: None, **options)


@pytest.mark.parametrize(
    ("scan", "label_name"),
    [
        ("imagesTr/vessel_{}_0000.nii.gz", "labelsTr/vessel_{}.nii.gz"),
        ("imagesTr/case_{}.nii.gz", "labelsTr/case_{}.nii.gz"),
        ("images/{}.nii", "masks/{}.nrrd"),
        ("Head {}.nrrd", "Head {} vessels.seg.nrrd"),
        ("Head {}.nrrd", "Head {} vessels_1.seg.nrrd"),
        ("p{}.nii.gz", "p{}-label.nii.gz"),
        ("p{}_image.mha", "P{}_Mask.mha"),
        ("p{}/tof.nii.gz", "p{}/Segmentation.seg.nrrd"),
    ],
)
def test_each_layout_pairs_a_scan_with_its_own_label(tmp_path, scan, label_name):
    numbers = ("0000", "1", "11")
    touch(tmp_path, *(name.format(number) for name in (scan, label_name) for number in numbers))
    touch(tmp_path, "notes.txt", "Head 1 vessel probability.nrrd", "._p1.nii.gz")
    pairs, faults = find_pairs(tmp_path)
    assert not faults
    assert {(pair.scan, pair.label) for pair in pairs} == {
        (tmp_path / scan.format(number), tmp_path / label_name.format(number)) for number in numbers
    }
    assert len({pair.patient for pair in pairs}) == 3


def test_all_faults_are_listed_at_once_and_nothing_is_trained(tmp_path, tof, cta, label, capsys):
    coarser = Scan(label.values, label.affine @ np.diag([1.3, 1, 1, 1]))
    cases = {
        "good": (tof, label),
        "unlabelled": (tof, None),
        "orphan": (None, label),
        "offgrid": (tof, coarser),
        "blank": (tof, with_values(tof, 0 * label.values)),
        "inverted": (tof, with_values(tof, 1 - label.values)),
        "ct": (cta, label),
        "damaged": (tof, label),
    }
    for name, images in cases.items():
        for image, ending in zip(images, (".nii", "-label.nii"), strict=True):
            if image:
                write_image(image, tmp_path / "data" / f"{name}{ending}")
    (tmp_path / "data/damaged.nii").write_bytes(b"not an image")
    assert (
        cli.main(["fit", "--recipe", "tof", "--data", str(tmp_path / "data"), "--output", str(tmp_path / "run")]) == 1
    )
    heading, *lines = capsys.readouterr().err.splitlines()
    assert "7 things" in heading
    causes = ("has no label", "fits no scan", "same grid", "no vessel", "inverted", "is CTA", "is damaged")
    for name, cause in zip(list(cases)[1:], causes, strict=True):
        assert any(name in line and cause in line for line in lines)
    assert not list((tmp_path / "run").iterdir())


def test_labels_are_merged_selected_or_ignored(tmp_path, tof, label):
    values = label.values.copy()
    values[32:] *= 2
    values[:4] = 3
    write_image(tof, tmp_path / "imagesTr/a_0000.nii")
    write_image(reordered(with_values(tof, values), (2, 0, 1), (0,)), tmp_path / "labelsTr/a.nii")
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "ICA": 1, "MCA": 2, "ignore": 3}}))
    for chosen, wanted in (([], (1, 2)), (["mca"], (2,)), (["1"], (1,))):
        cohort = prepare(tmp_path, labels=chosen)
        _, vessels, unknown, _ = cohort.read(cohort.pairs[0])
        assert np.array_equal(vessels, np.isin(values, wanted))
        assert np.array_equal(unknown, values == 3)
    patch = cohort.stored["a"].patch(np.random.default_rng(0), (80, 80, 80), SETTINGS, Emphasis())
    assert np.count_nonzero(patch.weight == 0) == np.count_nonzero(values == 3)
    assert patch.image[patch.label > 0.5].mean() > 2.5
    with pytest.raises(VesselSegError, match=r"none of the labels veins.*ICA, MCA"):
        prepare(tmp_path, labels=["veins"])


def test_a_segmentation_saved_by_slicer_with_overlapping_segments(tmp_path, slicer, tof, label):
    write_image(tof, tmp_path / "head.nrrd")
    volume = slicer.util.loadVolume(str(tmp_path / "head.nrrd"))
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    sac = np.zeros_like(label.values)
    sac[30:50, 20:40, 10:30] = 1
    for name, mask in (("Arteries", label.values), ("Sac", sac)):
        node.GetSegmentation().AddEmptySegment(name, name)
        slicer.util.updateSegmentBinaryLabelmapFromArray(mask, node, name, volume)
    storage = node.CreateDefaultStorageNode()
    storage.SetCropToMinimumExtent(True)
    storage.SetFileName(str(tmp_path / "head.seg.nrrd"))
    assert storage.WriteData(node)
    assert sitk.ReadImage(tmp_path / "head.seg.nrrd").GetNumberOfComponentsPerPixel() == 2
    for chosen, expected in (([], label.values | sac), (["sac"], sac)):
        cohort = prepare(tmp_path, labels=chosen)
        assert np.array_equal(cohort.read(cohort.pairs[0])[1], expected)


def test_a_batch_gives_its_accepted_cases_with_their_edits(tmp_path, tof, label):
    for name in "abc":
        write_image(tof, tmp_path / f"study/scans/{name}.nii")
    run_batch(tmp_path / "study/scans", tmp_path / "study/results")
    assert "No case" in find_pairs(tmp_path / "study/results")[1][0]
    results = (tmp_path / "study").rename(tmp_path / "moved") / "results"
    for name, verdict in (("a", "accepted"), ("b", "rejected")):
        record_verdict(results, name, verdict)
    write_image(cropped(label, bounding_box(label.values)), results / "a/vessels-edited.nii.gz")
    cohort = prepare(results)
    assert [pair.case for pair in cohort.pairs] == ["a"]
    assert np.array_equal(cohort.read(cohort.pairs[0])[1], label.values)
    write_image(tof, tmp_path / "moved/namesakes/a.nii")
    assert "--scans" in find_pairs(results)[1][0]
    assert len(find_pairs(results, tmp_path / "moved/scans")[0]) == 1


def test_folds_keep_a_patient_together_and_are_seeded_and_saved(tmp_path):
    names = [form.format(n) for n in range(6) for form in ("sub-{}_ses-1_angio", "sub-{}_ses-2", "p{}_pre", "p{}_post")]
    pairs = [Pair(name, patient_of(name), tmp_path, tmp_path) for name in names]
    folds = folds_of(pairs, 1, tmp_path / "folds.json")
    patients = [{patient_of(case) for case in fold} for fold in folds]
    assert sorted(map(len, patients)) == [2, 2, 2, 3, 3]
    assert len(set.union(*patients)) == 12
    assert folds == folds_of(pairs, 1, tmp_path / "same.json") == folds_of(pairs, 2, tmp_path / "folds.json")
    assert folds != folds_of(pairs, 2, tmp_path / "other.json")
    with pytest.raises(VesselSegError, match="other cases"):
        folds_of(pairs[1:], 1, tmp_path / "folds.json")


@pytest.mark.parametrize(
    "text", ["case,patient\na,X\nb,x\n", "\ufeffOur study;\r\nPatient; Case\r\nX; a.nii\r\nX; b\r\n;\r\n"]
)
def test_a_table_says_which_cases_share_a_patient(tmp_path, text):
    touch(tmp_path, "a.nii", "a-label.nii", "b.nii", "b-label.nii", "c.nii", "c-label.nii")
    (tmp_path / "patients.csv").write_bytes(text.encode())
    pairs, faults = find_pairs(tmp_path)
    assert [pair.patient for pair in pairs] == ["x", "x"]
    assert faults == ["patients.csv has no patient for c."]


def write_wider_cohort(folder, tof, label, count):
    wider = with_values(tof, ndimage.binary_dilation(label.values).astype(np.uint8))
    for number in range(count):
        box = np.s_[number : 40 + number, :, :]
        write_image(cropped(tof, box), folder / f"Smith{number}.nii")
        write_image(cropped(wider, box), folder / f"Smith{number}-label.nii")
    return wider


def test_fine_tuning_learns_a_sites_wider_labels_and_keeps_no_patient_in_the_run(tmp_path, tof, tof_result, label):
    wider, run = write_wider_cohort(tmp_path / "data", tof, label, 3), tmp_path / "run"
    options = ["--init", "bundled", "--steps", "30", "--patch", "32", "--simulated", "0.1"]
    assert cli.main(["fit", "--recipe", "tof", "--data", str(tmp_path / "data"), "--output", str(run), *options]) == 0
    unseen = np.s_[42:]
    before, after = tof_result.mask, segment(tof, weights=run / "model.pt").mask
    assert dice(after[unseen], wider.values[unseen]) > dice(before[unseen], wider.values[unseen]) + 0.05
    assert sorted(path.name for path in run.iterdir()) == [
        "checkpoint.pt",
        "curves.png",
        "folds.json",
        "history.csv",
        "model.pt",
        "overlays.png",
    ]
    assert b"Smith" not in (run / "model.pt").read_bytes()


def test_cross_validation_scores_each_case_once_by_a_model_that_never_saw_it(tmp_path, tof, label, monkeypatch):
    monkeypatch.setattr("training.validation.PATCHES", 2)
    write_wider_cohort(tmp_path / "data", tof, label, 5)
    options = [
        "--recipe",
        "tof",
        "--init",
        "bundled",
        "--steps",
        "1",
        "--patch",
        "32",
        "--data",
        str(tmp_path / "data"),
    ]
    assert cli.main(["cross-validate", *options, "--output", str(tmp_path / "run")]) == 0
    rows = list(csv.DictReader((tmp_path / "run/cases.csv").read_text().splitlines()))
    assert [[row["case"]] for row in rows] == json.loads((tmp_path / "run/folds.json").read_text())["folds"]
    assert all(0.4 < float(row["dice"]) < 0.9 for row in rows)
    assert load_model(tmp_path / "run/fold-5/model.pt").provenance["labelled_scans"] == 4
    assert cli.main(["fit", *options, "--fold", "2", "--output", str(tmp_path / "one")]) == 0
    assert (tmp_path / "one/validation.csv").read_text().count(rows[1]["case"]) == 2
