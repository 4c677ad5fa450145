"""VesselSeg's engine: the brain's vessels from TOF-MRA and CTA.

    from VesselSegLogic import read_scan, segment

    result = segment(read_scan("head.nii.gz"))
    result.save("vessels.nii.gz")

Each name is imported on first use, so importing the package loads neither torch nor SimpleITK.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .batch.runner import run_batch
    from .errors import Cancelled, VesselSegError
    from .pipeline import Segmentation, segment
    from .reading import read_scan
    from .scan import Scan

__version__ = "0.4.0"
__all__ = ["Cancelled", "Scan", "Segmentation", "VesselSegError", "read_scan", "run_batch", "segment"]

_HOMES = {
    "Cancelled": "errors",
    "VesselSegError": "errors",
    "Segmentation": "pipeline",
    "segment": "pipeline",
    "read_scan": "reading",
    "run_batch": "batch.runner",
    "Scan": "scan",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)
