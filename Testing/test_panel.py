"""The panel, driven as a user would drive it."""

import subprocess

import numpy as np

from VesselSegLogic import read_scan
from VesselSegLogic.writing import write_image

from .helpers import cropped, with_values
from .scenes import add_volume, mask_of, paint, wait_until
from .test_batch import summary


def test_disabled_controls_say_what_is_missing(slicer, ui):
    assert (ui.segmentButton.enabled, ui.segmentButton.text) == (False, "Load a scan to segment")
    assert (ui.modelButton.enabled, ui.modelButton.toolTip) == (False, "Segment the scan first.")
    assert (ui.batchButton.enabled, ui.batchButton.text) == (False, "Choose both folders")
    assert not ui.sensitivitySlider.enabled


def test_two_clicks_lead_from_nothing_to_vessels_and_two_more_to_a_model_and_a_rendering(slicer, ui, press_segment):
    ui.sampleButton.click()
    assert ui.modalityBox.currentText == "Automatic: TOF-MRA (from the values)"
    assert press_segment() is ui.segmentEditor.segmentationNode() is not None
    assert ui.statusLabel.text.startswith("Segmented as TOF-MRA")
    ui.modelButton.click()
    wait_until(slicer, lambda: ui.modelButton.enabled)
    assert slicer.util.getNode("*model").GetPolyData().GetNumberOfPolys() > 1000
    for is_shown in (True, False):
        ui.renderingButton.click()
        assert slicer.util.getNodesByClass("vtkMRMLVolumeRenderingDisplayNode")[0].GetVisibility() == is_shown


def test_progress_shows_and_cancel_ends_the_run(slicer, widget, ui, tof):
    add_volume(slicer, tof)
    ui.segmentButton.click()
    assert (ui.segmentButton.text, ui.volumeSelector.enabled, ui.progressBar.isHidden()) == ("Cancel", False, False)
    ui.segmentButton.click()
    assert (ui.segmentButton.text, ui.statusLabel.text, widget.panel.result) == ("Segment", "Cancelled.", None)


def test_an_error_is_a_sentence_with_the_log_behind_a_button(slicer, ui, tof, press_segment, tmp_path):
    add_volume(slicer, tof)
    ui.weightsPath.currentPath = str(tmp_path / "gone.pt")
    assert press_segment() is None
    assert ui.statusLabel.text == f"There is no model file at {tmp_path / 'gone.pt'}; check the path."
    assert ui.logView.isHidden()
    ui.logButton.click()
    assert (ui.logView.isHidden(), "Traceback" in ui.logView.plainText) == (False, True)


def test_the_modality_can_be_overridden_and_warnings_show(slicer, ui, tof, press_segment):
    add_volume(slicer, cropped(tof, np.s_[36:48, :, :]))
    ui.modalityBox.currentIndex = 1
    press_segment()
    assert "(as requested)" in ui.statusLabel.text
    assert "covers only" in ui.statusLabel.text


def test_the_slider_and_a_second_run_keep_edits_and_can_be_undone(slicer, widget, ui, tof, press_segment):
    noise = np.random.default_rng(0).normal(0, 30, tof.values.shape)  # makes some branches doubtful
    volume = add_volume(slicer, with_values(tof, np.abs(tof.values + noise).astype(np.int16)))
    node = press_segment()
    states = [paint(slicer, node, volume, np.s_[55:, 55:, :9], 1)]
    ui.sensitivitySlider.value = 0
    wait_until(slicer, lambda: node.GetSegmentation().ContainsRepresentation("Closed surface"))
    states.append(mask_of(slicer, node, volume))
    roi = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
    roi.SetCenter(10, -35, 165)
    roi.SetSize(20, 20, 20)
    ui.roiSelector.setCurrentNode(roi)
    assert press_segment() is node
    last = mask_of(slicer, node, volume)
    assert last[55:, 55:, :9].all()
    assert last.sum() < states[1].sum() < states[0].sum()
    for state, sensitivity in zip(states[::-1], (0, 50), strict=True):
        ui.segmentEditor.undo()
        slicer.app.processEvents()
        np.testing.assert_array_equal(mask_of(slicer, node, volume), state)
        assert ui.sensitivitySlider.value == sensitivity
    ui.sensitivitySlider.value = 0
    np.testing.assert_array_equal(mask_of(slicer, node, volume), states[1])


def test_settings_and_the_result_come_back_with_the_scene(slicer, widget, ui, tof, cta, press_segment, tmp_path):
    add_volume(slicer, tof, "first")
    ui.volumeSelector.setCurrentNode(add_volume(slicer, cta, "second"))
    ui.modalityBox.currentIndex, ui.deviceBox.currentIndex = 2, 1
    press_segment()
    ui.sensitivitySlider.value = 75
    slicer.util.saveScene(str(tmp_path / "scene.mrb"))
    ui.segmentButton.click()
    slicer.mrmlScene.Clear(0)
    assert (widget.panel.task, ui.modalityBox.currentIndex, ui.segmentButton.enabled) == (None, 0, False)
    slicer.util.loadScene(str(tmp_path / "scene.mrb"))
    slicer.app.processEvents()
    assert (ui.volumeSelector.currentNode().GetName(), ui.modalityBox.currentIndex, ui.deviceBox.currentIndex) == (
        "second",
        2,
        1,
    )
    assert (ui.sensitivitySlider.enabled, ui.sensitivitySlider.value) == (True, 75)


def test_a_batch_is_run_reviewed_and_corrected(slicer, widget, ui, tof, cta, tof_result, tmp_path):
    batch, output = widget.panel.batch, tmp_path / "out"
    write_image(tof, tmp_path / "in" / "a.nii.gz")
    (tmp_path / "in" / "b.nii").touch()
    write_image(cta, tmp_path / "in" / "c.nii.gz")
    ui.batchInputPath.currentPath, ui.batchOutputPath.currentPath = str(tmp_path / "in"), str(output)

    def column(number):
        return [ui.caseTable.item(row, number).text() for row in range(ui.caseTable.rowCount)]

    def click_row(row):
        ui.caseTable.real.cellClicked.emit(row, 0)
        wait_until(slicer, lambda: not batch.opening)

    ui.batchButton.click()
    wait_until(slicer, lambda: not batch.task)
    assert column(1) == ["done", "failed", "done"]
    click_row(1)
    assert "damaged" in ui.batchStatusLabel.text

    click_row(0)
    assert ui.segmentEditor.segmentationNode() is batch.review.segmentationNode
    assert (ui.segmentButton.enabled, ui.segmentButton.text) == (False, "This case is under review")
    edited = paint(slicer, batch.review.segmentationNode, batch.review.volumeNode, np.s_[:5], 1)
    ui.acceptButton.click()
    assert (column(3)[0], column(4)[0]) == ("accepted", "yes")
    np.testing.assert_array_equal(read_scan(output / "a" / "vessels-edited.nii.gz").values, edited)
    np.testing.assert_array_equal(read_scan(output / "a" / "vessels.nii.gz").values, tof_result.mask)

    ui.nextButton.click()
    wait_until(slicer, lambda: not batch.opening)
    assert [node.GetName() for node in slicer.util.getNodesByClass("vtkMRMLScalarVolumeNode")] == ["c"]
    ui.rejectButton.click()
    paint(slicer, batch.review.segmentationNode, batch.review.volumeNode, np.s_[:5], 1)
    click_row(0)  # leaving a case saves its edits, and coming back shows them
    np.testing.assert_array_equal(mask_of(slicer, batch.review.segmentationNode, batch.review.volumeNode), edited)
    paint(slicer, batch.review.segmentationNode, batch.review.volumeNode, np.s_[:9], 1)
    slicer.mrmlScene.Clear(0)  # and so does closing the scene
    assert read_scan(output / "a" / "vessels-edited.nii.gz").values[:9].all()
    verdicts = [(row["verdict"], row["edited"]) for row in summary(output).values()]
    assert verdicts == [("accepted", "yes"), ("", ""), ("rejected", "yes")]


def test_torch_is_asked_for_once_and_a_half_installed_one_is_replaced(slicer, ui, tof, press_segment, monkeypatch):
    installed, answers, calls = {"skimage"}, [True, True, False], []

    def install(requirements, **_):
        calls.append(requirements[0])
        installed.add("torch")
        if len(calls) == 1:
            raise subprocess.CalledProcessError(1, "pip", "[WinError 206] The filename or extension is too long")
        installed.add("torchgen")

    monkeypatch.setattr("VesselSegExtensionLib.dependencies.isInstalled", installed.__contains__)
    monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", lambda _: answers.pop())
    monkeypatch.setattr(slicer.packaging, "pip_install", install)
    monkeypatch.setattr(slicer.packaging, "pip_uninstall", lambda _: calls.append("uninstall"))
    add_volume(slicer, tof)
    press_segment()
    assert (calls, "cannot run without PyTorch" in ui.statusLabel.text) == ([], True)
    press_segment()
    assert "too long for Windows" in ui.statusLabel.text
    assert press_segment() is press_segment() is not None
    assert calls == ["torch>=2.2", "uninstall", "torch>=2.2"]
