"""Time the panel on one scan: `python -m Testing.slicer_host benchmarks/panel.py SCAN`."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np
import slicer


def timed(action: Callable[[], object], is_done: Callable[[], object] = lambda: True) -> str:
    """Do the action and run the event loop to its end; report the time and the loop's longest stall."""
    started = time.perf_counter()
    action()
    longest = time.perf_counter() - started
    while not is_done():
        time.sleep(0.01)
        before = time.perf_counter()
        slicer.app.processEvents()
        longest = max(longest, time.perf_counter() - before)
    return f"{time.perf_counter() - started:.2f} s, longest stall {longest:.2f} s"


def main(path: str) -> None:
    print("Loading the module and its panel:", timed(lambda: slicer.util.getModuleWidget("VesselSegExtension")))
    widget = slicer.util.getModuleWidget("VesselSegExtension")
    ui, panel, volume = widget.ui, widget.panel, slicer.util.loadVolume(path)

    def has_surface() -> bool:
        return not panel.task and panel.result.GetSegmentation().ContainsRepresentation("Closed surface")

    print("Click to surface:", timed(ui.segmentButton.click, has_surface))
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "VesselSegLogic", "segment", path, "--output", f"{folder}/mask.nii.gz"]
        print("Command line:", timed(lambda: subprocess.run(command, check=True, capture_output=True)).split(",")[0])
        written = slicer.util.arrayFromVolume(slicer.util.loadVolume(f"{folder}/mask.nii.gz"))
    in_scene = slicer.util.arrayFromSegmentBinaryLabelmap(panel.result, "vessels", volume)
    print("Voxels that differ between the two:", np.count_nonzero(in_scene != written))
    print("Click to surface, worker warm:", timed(ui.segmentButton.click, has_surface))
    for value in (100, 0, 50):
        print(f"Slider to {value}, mask:", timed(lambda: ui.sensitivitySlider.setProperty("value", value)))  # noqa: B023
        print("  then its surface:", timed(lambda: None, has_surface))

    print("Create model:", timed(ui.modelButton.click, lambda: not panel.task))
    print("Measure:", timed(ui.measureButton.click, lambda: not panel.analysis.task))
    measured = widget.logic.measure(panel.result)
    lengths = slicer.util.arrayFromTableColumn(measured.branches, "length_mm")
    ends = measured.pointsOf(int(np.abs(lengths - 40).argmin()) + 1)[[2, -3]].astype(float)
    slicer.util.updateMarkupsControlPointsFromArray(panel.analysis.pointList("Trace", create=True), ends)
    print("Trace of 40 mm:", timed(ui.traceButton.click), ui.toolsStatusLabel.text)

    roi = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLMarkupsROINode")
    volume.GetRASBounds(bounds := [0.0] * 6)
    roi.SetCenter(np.reshape(bounds, (3, 2)).mean(axis=1))
    roi.SetSize(40, 40, 40)
    ui.roiSelector.setCurrentNode(roi)
    print("40 mm region, worker warm:", timed(ui.segmentButton.click, has_surface))
    roi.SetCenter(np.add(roi.GetCenter(), 10))
    print("  then moved by 10 mm:", timed(ui.segmentButton.click, has_surface))
    ui.segmentButton.click()
    time.sleep(0.1)
    print("Cancel:", timed(ui.segmentButton.click))


if __name__ == "__main__":
    main(sys.argv[1])
