"""A stand-in for desktop Slicer: real MRML, the real `slicer.util` and real Qt widgets, offscreen.

`python -m Testing.slicer_host SCRIPT.py` runs a script as Slicer's `--python-script` would. Tests call `start`.
"""

import functools
import os
import sys
from pathlib import Path

MODULE_FOLDER = Path(__file__).resolve().parents[2] / "VesselSegExtension"


@functools.cache
def start():
    """Complete the `slicer` package, add `qt` and `ctk`, and load the VesselSeg module."""
    os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
    from . import application, mrml, scripted_module

    mrml.install()
    application.install()
    scripted_module.install()
    sys.path.append(str(MODULE_FOLDER))
    scripted_module.load(MODULE_FOLDER / "VesselSegExtension.py")
