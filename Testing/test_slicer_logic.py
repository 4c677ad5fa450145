import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from VesselSegLogic import Cancelled, VesselSegError, segment
from VesselSegLogic.metrics import dice
from VesselSegLogic.writing import write_image

from .helpers import CHECKOUT, reordered, with_values
from .scenes import RAS_LPS, add_volume, mask_of, paint, wait_until


@pytest.fixture
def logic(slicer):
    from VesselSegExtension import VesselSegExtensionLogic

    return VesselSegExtensionLogic()


@pytest.fixture
def tasks(slicer):
    from VesselSegExtensionLib import tasks

    tasks.stopAll()
    yield tasks
    tasks.stopAll()


def surface_of(node):
    return node.GetClosedSurfaceInternalRepresentation("vessels")


def run_in_host(tmp_path, script, **environment):
    (tmp_path / "script.py").write_text(script)
    command = [sys.executable, "-m", "Testing.slicer_host", tmp_path / "script.py"]
    return subprocess.run(command, cwd=CHECKOUT, env=os.environ | environment, capture_output=True, text=True)


@pytest.mark.parametrize("modality", ["tof", "cta"])
def test_the_scene_gets_the_engines_mask_with_a_surface_and_terminology(slicer, logic, request, modality):
    volume = add_volume(slicer, request.getfixturevalue(modality))
    node = logic.segment(volume)
    np.testing.assert_array_equal(mask_of(slicer, node, volume), request.getfixturevalue(f"{modality}_result").mask)
    assert surface_of(node).GetNumberOfPolys() > 1000
    entry = slicer.vtkSlicerTerminologyEntry()
    text = node.GetSegmentation().GetSegment("vessels").GetTerminology()
    assert slicer.modules.terminologies.logic().DeserializeTerminologyEntry(text, entry)
    assert entry.GetTypeObject().GetCodeValue() == "59820001"


def test_a_left_handed_file_loaded_by_slicer_gets_its_mask_in_place(slicer, logic, tmp_path, tof, tof_result):
    write_image(reordered(tof, (0, 1, 2), [0]), tmp_path / "left.nii.gz")
    node = logic.segment(slicer.util.loadVolume(str(tmp_path / "left.nii.gz")))
    np.testing.assert_array_equal(mask_of(slicer, node, add_volume(slicer, tof)), tof_result.mask)


@pytest.mark.parametrize("warped", [False, True])
def test_the_result_and_its_model_follow_the_parent_transform(slicer, logic, tof, tof_result, warped):
    import vtk

    volume, parent = add_volume(slicer, tof), slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    transform = vtk.vtkTransform()
    transform.RotateZ(30)
    transform.Translate(40, 0, 5)
    if warped:
        transform, corners = vtk.vtkThinPlateSplineTransform(), np.indices((2, 2, 2)).reshape(3, -1).T * 300.0
        for setter, points in (
            (transform.SetSourceLandmarks, corners),
            (transform.SetTargetLandmarks, corners + 9 * np.eye(8, 3)),
        ):
            setter(landmarks := vtk.vtkPoints())
            for point in points:
                landmarks.InsertNextPoint(point)
    parent.SetAndObserveTransformToParent(transform)
    volume.SetAndObserveTransformNodeID(parent.GetID())
    node = logic.segment(volume)
    assert node.GetParentTransformNode() is logic.createModel(node).GetParentTransformNode() is parent
    np.testing.assert_array_equal(mask_of(slicer, node, volume), tof_result.mask)


def test_a_branch_one_voxel_wide_shows_in_3d(slicer, tof):
    import vtk

    from VesselSegExtensionLib.vesselSegment import VesselSegment

    mask, volume = np.zeros(tof.values.shape, np.uint8), add_volume(slicer, tof)
    mask[range(10, 50), range(10, 50), range(10, 50)] = 1
    vessels = VesselSegment.create(volume)
    vessels.write(mask, volume)
    vessels.showSurface()
    volume_of = vtk.vtkMassProperties()
    volume_of.SetInputData(surface_of(vessels.node))
    assert volume_of.GetVolume() > 0.15 * 40 * tof.voxel_mm3


def test_an_roi_limits_the_work_also_under_a_transform(slicer, logic, tof, tof_result):
    volume, parent = add_volume(slicer, tof), slicer.mrmlScene.AddNewNodeByClass("vtkMRMLTransformNode")
    slicer.util.updateTransformMatrixFromArray(parent, np.eye(4) + 50 * np.eye(4, k=3))
    volume.SetAndObserveTransformNodeID(parent.GetID())
    roi = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
    roi.SetCenter((RAS_LPS @ tof.affine @ (29.5, 24.5, 44.5, 1))[:3] + np.array([50, 0, 0]))
    roi.SetSize(40 * 0.5, 30 * 0.5, 20 * 0.6)
    expected = np.zeros_like(tof_result.mask)
    expected[35:55, 10:40, 10:50] = tof_result.mask[35:55, 10:40, 10:50]
    assert dice(mask_of(slicer, logic.segment(volume, roiNode=roi), volume), expected) > 0.98


def test_edits_outlast_the_slider_a_second_run_and_a_saved_scene(slicer, logic, tof, tof_result, tmp_path):
    volume = add_volume(slicer, tof)
    node = logic.segment(volume)
    added, erased = np.s_[:, 60:, ::3], np.s_[40:44]
    paint(slicer, node, volume, added, 1)
    paint(slicer, node, volume, erased, 0)

    def assert_edited(automatic):
        mask = mask_of(slicer, node, volume)
        assert not mask[erased][tof_result.mask[erased] > 0].any()
        assert mask[:40, 60:, ::3].all()
        np.testing.assert_array_equal(mask[:40, :60], automatic[:40, :60])

    for sensitivity in (0, 100, 50):
        logic.setSensitivity(node, sensitivity)
        assert_edited(tof_result.rule.apply(tof_result.probability, tof.voxel_mm3, sensitivity))
    assert logic.segment(volume, segmentationNode=node, sensitivity=70) is node
    assert slicer.util.saveScene(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear(0)
    slicer.util.loadScene(str(tmp_path / "scene.mrb"))
    volume = slicer.util.getNode("scan")
    node = logic.resultOf(volume)
    assert logic.sensitivity(node) == 70
    logic.setSensitivity(node, 10)
    assert_edited(tof_result.rule.apply(tof_result.probability, tof.voxel_mm3, 10))


def test_the_slider_leaves_the_users_other_segments_alone(slicer, logic, tof):
    volume = add_volume(slicer, tof)
    node = logic.segment(volume)
    other = np.zeros(tof.values.shape, np.uint8)
    other[30:50, 10:40, 10:40] = 1
    slicer.util.updateSegmentBinaryLabelmapFromArray(
        other, node, node.GetSegmentation().AddEmptySegment("mine"), volume
    )
    node.GetSegmentation().CollapseBinaryLabelmaps(False)
    logic.setSensitivity(node, 100)
    np.testing.assert_array_equal(slicer.util.arrayFromSegmentBinaryLabelmap(node, "mine", volume), other)


def test_a_result_moved_off_its_grid_is_left_alone(slicer, logic, tof):
    import vtk

    volume = add_volume(slicer, tof)
    node, turn = logic.segment(volume), vtk.vtkTransform()
    turn.RotateX(10)
    node.ApplyTransform(turn)
    with pytest.raises(VesselSegError, match="segment the volume again"):
        logic.setSensitivity(node, 80)
    assert logic.segment(volume, segmentationNode=node) is not node


def test_errors_have_the_engines_words_and_add_no_node(slicer, logic, tof, truth):
    labels = with_values(tof, truth.astype(np.uint8))
    with pytest.raises(VesselSegError) as engine:
        segment(labels)
    with pytest.raises(VesselSegError, match=re.escape(str(engine.value))):
        logic.segment(add_volume(slicer, labels))
    with pytest.raises(VesselSegError, match="no image to segment"):
        logic.segment(None)
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")


def test_the_worker_stays_warm_holds_no_scan_and_goes_when_idle(slicer, logic, tasks, tof, monkeypatch):
    volume = add_volume(slicer, tof)
    logic.segment(volume)
    worker = tasks._pool.idle
    assert worker.folder.stat().st_mode & 0o077 == 0
    assert not list(worker.folder.glob("*.npy"))
    monkeypatch.setattr(tasks, "IDLE_MILLISECONDS", 50)
    logic.segment(volume)
    assert tasks._pool.idle is worker
    wait_until(slicer, lambda: not worker.isRunning)
    assert not worker.folder.exists()


@pytest.fixture
def launcher(tmp_path, monkeypatch):
    """Like PythonSlicer, it runs the interpreter as its child. It also prints a byte that is not UTF-8."""
    path = tmp_path / "bin ü" / "PythonSlicer"
    path.parent.mkdir()
    path.write_text(f'#!/bin/sh\nprintf "gr\\374n\\n"\n"{sys.executable}" "$@"\nexit $?\n')
    path.chmod(0o755)
    monkeypatch.setenv("PATH", f"{path.parent}{os.pathsep}{os.environ['PATH']}")
    (tmp_path / "一時 folder").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "一時 folder"))
    return path


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("event", ["cancel", "delete", "close", "quit", "crash"])
def test_an_interrupted_run_leaves_no_process_file_or_node(slicer, logic, tasks, launcher, tof, event):
    volume = add_volume(slicer, tof)
    task = logic.startSegment(volume)
    pid_file = task._worker.folder / "pid"
    wait_until(slicer, lambda: pid_file.exists() and pid_file.read_text())
    pid = int(pid_file.read_text())
    {
        "cancel": task.cancel,
        "delete": lambda: slicer.mrmlScene.RemoveNode(volume),
        "close": lambda: slicer.mrmlScene.Clear(0),
        "quit": tasks.stopAll,
        "crash": lambda: os.kill(pid, 9),
    }[event]()
    with pytest.raises(VesselSegError if event == "crash" else Cancelled):
        task.wait()
    wait_until(slicer, lambda: not is_alive(pid))
    assert not list(pid_file.parent.parent.iterdir())
    assert not slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    assert "gr\ufffdn" in task.log


def test_a_launcher_that_cannot_start_is_named(slicer, logic, tasks, launcher, tof):
    launcher.write_bytes(b"\0")
    with pytest.raises(VesselSegError, match="bin ü"):
        logic.segment(add_volume(slicer, tof))


def test_a_broken_torch_gets_a_sentence(slicer, logic, tasks, tof, tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("import torchgen_is_missing")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(VesselSegError, match="PyTorch cannot be loaded"):
        logic.segment(add_volume(slicer, tof))


def test_the_docs_console_examples_run_without_torch_in_slicer_and_leave_no_file(tmp_path, tof):
    write_image(tof, tmp_path / "scans" / "first.nii.gz")
    examples = re.findall(r"```python\n(.*?)```", (CHECKOUT / "docs" / "slicer.md").read_text(), re.DOTALL)
    ending = "assert 'torch' not in sys.modules\nlogic.startSegment(volume)\nslicer.util.exit(7)"
    (tmp_path / "temp").mkdir()
    script = "\n".join([f"import os, sys; os.chdir({str(tmp_path)!r})", *examples, ending])
    run = run_in_host(tmp_path, script, TMPDIR=str(tmp_path / "temp"))
    assert (len(examples), run.returncode) == (5, 7), run.stderr
    assert (tmp_path / "results" / "first" / "review.json").exists()
    assert not list((tmp_path / "temp").iterdir())


def test_the_host_fails_a_script_whose_slot_raises(tmp_path):
    assert run_in_host(tmp_path, "qt.QTimer.singleShot(1, lambda: 1 / 0)").returncode == 1


def test_the_host_behaves_as_pythonqt(slicer):
    import qt

    button = qt.QPushButton("a")
    button.text = "b"
    assert button.real.text() == "b"
    assert qt.Qt.Checked == 2
    for error, misuse in (
        (TypeError, lambda: button.text()),
        (AttributeError, lambda: setattr(button, "txet", 1)),
        (ValueError, lambda: qt.QLabel("x", parent=button)),
        (AttributeError, lambda: slicer.qMRMLNodeComboBox().setNodeTypes([])),
    ):
        with pytest.raises(error):
            misuse()


def test_the_self_test_passes(slicer):
    slicer.modules.VesselSegExtensionInstance.runTest()
    assert len(slicer.util.getNodesByClass("vtkMRMLSegmentationNode")) == 1
