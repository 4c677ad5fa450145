import numpy as np
import pytest

from VesselSegLogic import Scan, read_scan, segment
from VesselSegLogic.cli import main
from VesselSegLogic.samples import sample_paths

from . import slicer_host
from .helpers import CHECKOUT, cropped
from .scenes import wait_until

# Off centre, with a carotid, its branches and the aneurysm, so that no flip or shift goes unnoticed.
PHANTOM_BOX = np.s_[0:64, 16:84, 2:78]


def phantom(path):
    scan = cropped(read_scan(path), PHANTOM_BOX)
    moved = np.eye(4)
    moved[:3, 3] = (-31, 12, 140)
    return Scan(scan.values, moved @ scan.affine)


@pytest.fixture(scope="session")
def tof():
    return phantom(sample_paths("tof")[0])


@pytest.fixture(scope="session")
def cta():
    return phantom(sample_paths("cta")[0])


@pytest.fixture(scope="session")
def truth():
    return phantom(sample_paths("tof")[1]).values > 0


@pytest.fixture(scope="session")
def tof_result(tof):
    return segment(tof)


@pytest.fixture(scope="session")
def cta_result(cta):
    return segment(cta)


@pytest.fixture(scope="session")
def real_data():
    folder = CHECKOUT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real scans are not in ../shared/data")
    return folder


@pytest.fixture
def vesselseg(capfd):
    """Run the command in this process; return its status and all that it printed."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, "".join(capfd.readouterr())

    return run


@pytest.fixture
def slicer():
    """The host with an empty scene. An exception in a slot fails the test."""
    slicer_host.start()
    import slicer

    from .slicer_host.pythonqt import slot_errors

    slot_errors.clear()
    yield slicer
    slicer.mrmlScene.Clear(0)
    slicer.app.processEvents()
    assert not slot_errors


@pytest.fixture
def widget(slicer):
    widget = slicer.util.getModuleWidget("VesselSegExtension")
    widget.enter()
    yield widget
    widget.exit()


@pytest.fixture
def ui(widget):
    return widget.ui


@pytest.fixture
def press_segment(slicer, widget):
    def press():
        widget.ui.segmentButton.click()
        wait_until(slicer, lambda: not widget.panel.task)
        return widget.panel.result

    return press
