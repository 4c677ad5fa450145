"""Installing what Slicer lacks. This is the panel's only use of the network."""

import importlib
import importlib.util
import subprocess
import sys

import slicer
import slicer.packaging
from slicer.i18n import tr as _

from VesselSegLogic.errors import VesselSegError

# The files of torch 2.13 have paths too long for Windows under Slicer's folder.
TORCH_VERSIONS = ">=2.2,<2.13" if sys.platform == "win32" else ">=2.2"


def isInstalled(name: str) -> bool:
    importlib.invalidate_caches()
    spec = importlib.util.find_spec(name)
    return spec is not None and spec.origin is not None  # without an origin, it is a leftover folder


def ensurePackages() -> bool:
    """Ask once, and install what is missing or half installed. Return whether all is there."""
    hasTorch = isInstalled("torch") and isInstalled("torchgen")
    if hasTorch and isInstalled("skimage"):
        return True
    question = _(
        "VesselSeg needs PyTorch and scikit-image. What is missing is downloaded once (up to 3 GB), and after that "
        "no network is needed. Install it now?"
    )
    if not slicer.util.confirmOkCancelDisplay(question):
        return False
    try:
        if not hasTorch:
            _installTorch()
        if not isInstalled("skimage"):
            slicer.packaging.pip_install(["scikit-image>=0.22"], requester="VesselSeg")
    except (subprocess.CalledProcessError, OSError, RuntimeError, ImportError) as error:
        if "WinError 206" in f"{error} {getattr(error, 'output', '')}":
            raise VesselSegError(
                _("PyTorch's paths are too long for Windows here; enable long paths, or move Slicer to C:\\Slicer.")
            ) from error
        raise VesselSegError(
            _("The packages could not be installed; check the network and the free disk space, then try again.")
        ) from error
    return True


def _installTorch() -> None:
    if isInstalled("torch"):
        slicer.packaging.pip_uninstall(["torch"])
    if isInstalled("PyTorchUtils"):  # Slicer's PyTorch extension picks the build that suits the GPU's driver
        logic = importlib.import_module("PyTorchUtils").PyTorchUtilsLogic()
        logic.installTorch(askConfirmation=False, torchVersionRequirement=TORCH_VERSIONS)
    else:
        slicer.packaging.pip_install([f"torch{TORCH_VERSIONS}"], requester="VesselSeg")
