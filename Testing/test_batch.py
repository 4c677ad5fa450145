import csv
import os
import shutil
import signal
import subprocess
import sys
import time

import distributed
import numpy as np
import pytest

from VesselSegLogic import VesselSegError, read_scan, run_batch
from VesselSegLogic.batch.records import record_verdict
from VesselSegLogic.writing import write_image

from .dicom_phantoms import save, slices_of
from .helpers import CHECKOUT, with_values


@pytest.fixture
def cohort(tmp_path, tof, cta):
    write_image(tof, tmp_path / "in" / "a.nii.gz")
    write_image(cta, tmp_path / "in" / "b.nrrd")
    return tmp_path / "in", tmp_path / "out"


def summary(output):
    with (output / "summary.csv").open(newline="", encoding="utf-8") as file:
        return {row["case"]: row for row in csv.DictReader(file)}


def mask_times(output):
    return {path.parent.name: path.stat().st_mtime_ns for path in output.glob("*/vessels.nii.gz")}


def test_each_file_and_dicom_folder_is_a_case_and_a_failure_stops_no_other(cohort, tof, tof_result, vesselseg):
    folder, output = cohort
    save(slices_of(tof, np.delete(np.arange(64) * 0.6, 9)), folder / "patient 3" / "tof")
    (folder / "a0.nii").write_text("broken")
    (folder / "notes.txt").touch()
    status, text = vesselseg("batch", folder, "--output", output)
    rows = summary(output)
    assert status == 1
    assert "Skipped notes.txt (not a scan)" in text
    assert {case: (row["status"], row["modality"]) for case, row in rows.items()} == {
        "a": ("done", "tof"),
        "a0": ("failed", ""),
        "b": ("done", "cta"),
        "patient 3_tof": ("done", "tof"),
    }
    assert "damaged" in rows["a0"]["error"]
    assert "missing" in rows["patient 3_tof"]["warnings"]
    assert float(rows["a"]["volume_ml"]) == pytest.approx(tof_result.volume_ml, abs=0.001)
    np.testing.assert_array_equal(read_scan(output / "a" / "vessels.nii.gz").values, tof_result.mask)


def test_include_narrows_the_cases_and_outputs_are_never_cases(cohort):
    folder, _ = cohort
    assert run_batch(folder, folder / "first", include="*.nrrd").skipped == ["a.nii.gz (not included)"]
    for _ in range(2):
        assert [record.case for record in run_batch(folder, folder / "second").records] == ["a", "b"]
    with pytest.raises(VesselSegError, match="is the input folder"):
        run_batch(folder, folder)


def test_namesakes_do_not_collide_and_keep_their_folders_when_others_arrive(cohort, tof):
    folder, output = cohort
    run_batch(folder, output)
    write_image(tof, folder / "B.mha")
    write_image(tof, folder / "b.nii")
    run_batch(folder, output)
    sources = {case: row["source"] for case, row in summary(output).items()}
    assert sources == {"a": "a.nii.gz", "b": "b.nrrd", "B-2": "B.mha", "b-3": "b.nii"}


def test_a_rerun_does_only_what_is_missing_or_stale(cohort, tof):
    folder, output = cohort
    run_batch(folder, output)
    first = mask_times(output)
    assert run_batch(folder, output).up_to_date == 2
    record_verdict(output, "a", "accepted")
    write_image(with_values(tof, tof.values[::-1].copy()), folder / "a.nii.gz")
    run_batch(folder, output)
    assert [mask_times(output)[case] == first[case] for case in "ab"] == [False, True]
    assert summary(output)["a"]["verdict"] == ""  # it was given for another mask
    (output / "b" / "vessels.nii.gz").unlink()
    assert run_batch(folder, output).up_to_date == 1
    assert run_batch(folder, output, sensitivity=80).up_to_date == 0


def test_an_edited_or_foreign_mask_is_never_overwritten(cohort, tof):
    folder, output = cohort
    run_batch(folder, output, include="a*")
    for case in "ab":
        write_image(with_values(tof, np.ones(tof.values.shape, np.uint8)), output / case / "vessels.nii.gz")
    before = mask_times(output)
    for sensitivity in (80, 80, 20):
        run_batch(folder, output, sensitivity=sensitivity)
    assert mask_times(output) == before
    assert [(row["edited"], row["warnings"].count("was kept")) for row in summary(output).values()] == [("yes", 1)] * 2


def test_names_stay_text_in_the_summary(cohort):
    folder, output = cohort
    (folder / "a.nii.gz").rename(folder / '=SUM(1,"ü").nii.gz')
    run_batch(folder, output, include="=*")
    assert list(summary(output)) == ['\'=SUM(1,"ü")']


def test_after_a_kill_a_rerun_finishes_the_rest(cohort):
    folder, output = cohort
    for number in range(10):
        shutil.copy(folder / "b.nrrd", folder / f"c{number}.nrrd")
    with subprocess.Popen(
        [sys.executable, "-m", "VesselSegLogic", "batch", folder, "--output", output], cwd=CHECKOUT
    ) as run:
        while not mask_times(output) and run.poll() is None:
            time.sleep(0.005)
        run.kill()
    finished = mask_times(output)
    assert 0 < len(finished) < 12
    run_batch(folder, output)
    assert finished.items() <= mask_times(output).items()
    assert [row["status"] for row in summary(output).values()] == ["done"] * 12
    assert not list(output.rglob(".*"))


def test_a_dask_cluster_gives_the_same_outputs_though_a_worker_is_killed(cohort, tmp_path):
    folder, output = cohort
    for number in range(6):
        shutil.copy(folder / "b.nrrd", folder / f"c{number}.nrrd")
    (folder / "broken.nii").touch()
    run_batch(folder, tmp_path / "local")
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard": False}}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=0, **options) as cluster:
        victims = [cluster.workers[0].pid]

        def kill_one(record):
            if record.status == "done" and victims:
                os.kill(victims.pop(), signal.SIGKILL)

        result = run_batch(folder, output, scheduler=cluster.scheduler_address, on_record=kill_one)
    assert not victims
    assert [record.case for record in result.failed] == ["broken"]
    for case, row in summary(tmp_path / "local").items():
        assert summary(output)[case] | {"seconds": ""} == row | {"seconds": ""}
    for case in mask_times(tmp_path / "local"):
        np.testing.assert_array_equal(
            *(read_scan(at / case / "vessels.nii.gz").values for at in (output, tmp_path / "local"))
        )


def test_measuring_follows_an_edited_mask_without_segmenting_again(cohort, tof, tof_result):
    folder, output = cohort
    run_batch(folder, output)
    before = mask_times(output)
    run_batch(folder, output, measure=True)
    whole = float(summary(output)["a"]["length_mm"])
    write_image(
        with_values(tof, tof_result.mask * (np.arange(64) < 30)[:, None, None]), output / "a" / "vessels-edited.nii.gz"
    )
    assert run_batch(folder, output, measure=True).up_to_date == 1
    assert 0 < float(summary(output)["a"]["length_mm"]) < 0.6 * whole
    assert mask_times(output) == before
    assert (output / "a" / "branches.csv").exists()
    assert "from before this run" in run_batch(folder, output, sensitivity=0).records[0].warnings[0]


def test_the_report_is_self_contained_keeps_names_as_text_and_names_mixtures(cohort):
    folder, output = cohort
    (folder / "<img src=x onerror=alert(1)>.nii").touch()
    run_batch(folder, output)
    page = (output / "report.html").read_text(encoding="utf-8")
    assert page.count("<img") == page.count('src="data:image/png;base64,') == 2
    assert "&lt;img src=x" in page
    assert "mixes modality: cta; tof" in page
    assert "mixes voxel size" not in page
