"""What the tests of the Slicer module share."""

import time

import numpy as np

RAS_LPS = np.diag([-1.0, -1, 1, 1])


def add_volume(slicer, scan, name="scan"):
    return slicer.util.addVolumeFromArray(scan.values, RAS_LPS @ scan.affine, name)


def mask_of(slicer, node, volume):
    return slicer.util.arrayFromSegmentBinaryLabelmap(node, "vessels", volume).copy()


def paint(slicer, node, volume, box, value):
    mask = mask_of(slicer, node, volume)
    mask[box] = value
    slicer.util.updateSegmentBinaryLabelmapFromArray(mask, node, "vessels", volume)
    return mask


def wait_until(slicer, condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        slicer.app.processEvents()
        time.sleep(0.005)
    slicer.app.processEvents()
